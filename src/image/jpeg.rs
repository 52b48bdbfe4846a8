//! JPEG, decoded a row at a time.

use zune_jpeg::errors::DecodeErrors;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;
use zune_jpeg::{JpegDecoder, ScanlineReadStatus};

use super::orientation::Orientation;
use super::pixels::Header;
use super::{PixelFormat, Size, damaged};
use crate::memory::{Block, Reservation};
use crate::{Error, Result};

/// A 16-bit coefficient, and the copy of it from which an interrupted scan restarts.
const BYTES_PER_COEFFICIENT: usize = 4;
/// An upper bound on the rows of samples that the decoder keeps while it streams.
const STREAMED_ROWS: usize = 128;

pub(super) struct Jpeg<'a> {
    decoder: Box<JpegDecoder<ZCursor<&'a [u8]>>>,
    size: Size,
}

impl<'a> Jpeg<'a> {
    pub(super) fn open(bytes: &'a [u8]) -> Result<Self> {
        // Strict mode would refuse the harmless quirks of real cameras. A short file fails even without it.
        let options = DecoderOptions::default()
            .set_strict_mode(false)
            .set_max_width(usize::MAX)
            .set_max_height(usize::MAX);
        let mut decoder = Box::new(JpegDecoder::new_with_options(ZCursor::new(bytes), options));
        decoder.decode_headers().map_err(fault)?;
        let (width, height) = decoder.dimensions().unwrap_or_default();
        Ok(Self { decoder, size: Size { width, height } })
    }

    pub(super) fn header(&self) -> Header {
        let orientation = self.decoder.exif().map(|exif| Orientation::from_exif(exif));
        Header { size: self.size, orientation: orientation.unwrap_or_default() }
    }

    /// Settles the format of the rows. Grey comes from the file's own luma plane where it has one.
    pub(super) fn choose_format(&mut self, grey_suffices: bool) -> PixelFormat {
        let (space, format) = match self.decoder.input_colorspace() {
            Some(ColorSpace::Luma) => (ColorSpace::Luma, PixelFormat::Grey),
            Some(ColorSpace::YCbCr) if grey_suffices => (ColorSpace::Luma, PixelFormat::Grey),
            _ => (ColorSpace::RGB, PixelFormat::Rgb),
        };
        self.decoder.set_options(self.decoder.options().jpeg_set_out_colorspace(space));
        format
    }

    pub(super) fn for_each_row(
        mut self,
        format: PixelFormat,
        visit: &mut dyn FnMut(usize, &[u8]),
    ) -> Result<()> {
        let _decoder_memory = Reservation::new(self.decoder_bytes()?)?;
        let row_len = self.size.width * format.channels();
        let mut row = Block::for_overwrite(row_len)?;
        let mut session = self.decoder.scanline_output();
        for index in 0..self.size.height {
            match session.read_scanlines(&mut row, row_len).map_err(fault)? {
                ScanlineReadStatus::RowsProcessed { rows: 1 } => visit(index, &row),
                _ => return Err(damaged("JPEG", "it ends before its last row")),
            }
        }
        Ok(())
    }

    fn decoder_bytes(&self) -> Result<usize> {
        let components = self.decoder.input_colorspace().map_or(4, |space| space.num_components());
        let buffered_rows =
            if self.decoder.buffers_all_coefficients() == Some(true) { self.size.height } else { 0 };
        Size { height: buffered_rows + STREAMED_ROWS, ..self.size }.values(components * BYTES_PER_COEFFICIENT)
    }
}

fn fault(error: DecodeErrors) -> Error {
    damaged("JPEG", error)
}
