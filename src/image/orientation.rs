//! EXIF orientation: where each stored pixel belongs in the upright photo.

use super::Size;
use super::tags::Directory;

const ORIENTATION_TAG: u16 = 274;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Orientation {
    reverse_columns: bool,
    reverse_rows: bool,
    transposed: bool,
}

impl Orientation {
    /// Cameras write values outside 1 to 8 too. They mean upright, as in every viewer.
    pub(super) fn from_tags(directory: &Directory) -> Self {
        let value = directory.field(ORIENTATION_TAG).and_then(|field| field.integer(0)).unwrap_or(1);
        Self {
            reverse_columns: matches!(value, 2 | 3 | 7 | 8),
            reverse_rows: matches!(value, 3 | 4 | 6 | 7),
            transposed: matches!(value, 5..=8),
        }
    }

    /// Damaged metadata does not spoil the pixels.
    pub(super) fn from_exif(exif: &[u8]) -> Self {
        // Some writers carry JPEG's segment prefix over into WebP and PNG.
        let directory = exif.strip_prefix(b"Exif\0\0").unwrap_or(exif);
        Directory::first(directory).as_ref().map(Self::from_tags).unwrap_or_default()
    }

    /// Whether the columns are reversed, whether the rows are, and whether they then change places.
    pub(super) fn flags(self) -> [bool; 3] {
        [self.reverse_columns, self.reverse_rows, self.transposed]
    }

    /// Turns a stored size into the upright one, and back.
    pub(super) fn turn(self, size: Size) -> Size {
        if self.transposed { Size { width: size.height, height: size.width } } else { size }
    }

    /// The index of each pixel of a stored row in an upright canvas that is `canvas_width` pixels wide.
    pub(super) fn places(self, stored: Size, row: usize, canvas_width: usize) -> impl Iterator<Item = usize> {
        let (column_step, row_step) = if self.transposed { (canvas_width, 1) } else { (1, canvas_width) };
        let start = row_step * if self.reverse_rows { stored.height - 1 - row } else { row };
        (0..stored.width).map(move |column| {
            start + column_step * if self.reverse_columns { stored.width - 1 - column } else { column }
        })
    }
}
