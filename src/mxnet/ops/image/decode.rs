//! From encoded photos to `(height, width, channels)` bytes.

use std::fs::File;
use std::io::{self, Read};

use smallvec::smallvec;

use crate::image::{ChannelOrder, DEFAULT_MAX_PIXELS, DecodeOptions, Photo};
use crate::memory::Block;
use crate::mxnet::Registry;
use crate::ops::{Context, DTypes, Operator, Shapes};
use crate::tensor::{DType, ShapeMode, Spec, Tensor, View, ViewMut};
use crate::{Error, ErrorKind, Result};

attributes! {
    struct FromBytes {
        flag: usize = "1",
        to_rgb: bool = "true",
        max_pixels: Option<u64> = "None",
        upright: bool = "false",
    }
    struct FromFile {
        filename: String,
        flag: usize = "1",
        to_rgb: bool = "true",
        max_pixels: Option<u64> = "None",
    }
}

pub(super) fn declare(registry: &mut Registry) {
    registry
        .declare(
            "_cvimdecode",
            "Decodes a photo from its bytes, without alpha, and upright if it is a camera's JPEG.",
        )
        .inputs(&["buf"])
        .unlisted(&["max_pixels", "upright"])
        .build(|how| Decode::new(None, &how));
    registry
        .declare(
            "_cvimread",
            "Decodes a photo from a file, without alpha, and upright if it is a camera's JPEG.",
        )
        .inputs(&[])
        .unlisted(&["max_pixels"])
        .build(|FromFile { filename, flag, to_rgb, max_pixels }| {
            Decode::new(Some(filename), &FromBytes { flag, to_rgb, max_pixels, upright: false })
        });
}

struct Decode {
    file: Option<String>,
    order: ChannelOrder,
    options: DecodeOptions,
}

impl Decode {
    fn new(file: Option<String>, how: &FromBytes) -> Result<Self> {
        let order = match (how.flag, how.to_rgb) {
            (0, _) => ChannelOrder::Grey,
            (1, true) => ChannelOrder::Rgb,
            (1, false) => ChannelOrder::Bgr,
            (flag, _) => bail!("flag is {flag}, not 0 (grey) or 1 (colour)"),
        };
        let max_pixels = how.max_pixels.unwrap_or(DEFAULT_MAX_PIXELS);
        Ok(Self { file, order, options: DecodeOptions { max_pixels, upright: how.upright } })
    }

    fn decode(&self, bytes: &[u8]) -> Result<Tensor> {
        let photo = Photo::open(bytes, self.options)?;
        let spec = Spec::new(&[photo.size().height, photo.size().width, self.order.channels()], DType::U8)?;
        Tensor::build(spec, |pixels| photo.write_pixels(self.order, pixels.bytes))
    }
}

impl Operator for Decode {
    fn shapes(&self, _: &[&[usize]], _: ShapeMode) -> Result<Shapes> {
        bail!("the size of a photo is not known before it is decoded")
    }

    fn run(&self, _: &Context<'_>, _: &[View<'_>], _: &mut [ViewMut<'_>]) -> Result<()> {
        bail!("a photo cannot be decoded into an array that was planned ahead")
    }

    fn dtypes(&self, _: &[DType]) -> Result<DTypes> {
        Ok(smallvec![DType::U8])
    }

    fn is_deterministic(&self) -> bool {
        self.file.is_none()
    }

    fn has_data_dependent_shape(&self) -> bool {
        true
    }

    fn run_unplanned(&self, _: &Context<'_>, inputs: &[View<'_>]) -> Result<Vec<Tensor>> {
        let pixels = if let Some(file) = &self.file {
            read_file(file).and_then(|bytes| self.decode(&bytes)).map_err(|error| error.within(file))?
        } else {
            ensure!(inputs[0].dtype.size() == 1, "the buffer is {}, not uint8", inputs[0].dtype);
            self.decode(inputs[0].bytes)?
        };
        Ok(vec![pixels])
    }
}

fn read_file(path: &str) -> Result<Block<u8>> {
    let unreadable = |error: io::Error| Error::new(ErrorKind::UnreadablePhoto, error);
    let mut file = File::open(path).map_err(unreadable)?;
    let len = file.metadata().map_err(unreadable)?.len();
    let mut bytes = Block::for_overwrite(usize::try_from(len).unwrap_or(usize::MAX))?;
    file.read_exact(&mut bytes).map_err(unreadable)?;
    Ok(bytes)
}
