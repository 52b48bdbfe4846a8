//! Weights in Hugging Face's safetensors format.

use std::path::Path;

use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};

use super::params::Params;
use super::read_file;
use crate::Result;
use crate::memory::Block;
use crate::tensor::{DType, Spec, Tensor};

pub fn load(path: &Path) -> Result<Params> {
    read_file(path, parse)
}

pub fn parse(bytes: &[u8]) -> Result<Params> {
    let file =
        SafeTensors::deserialize(bytes).map_err(|error| failure!("not a whole safetensors file: {error}"))?;
    let mut params = Params::default();
    for (name, stored) in file.iter() {
        params.arrays.push(tensor(&stored).map_err(|error| error.within(name))?.into());
        params.names.push(name.to_owned());
    }
    Ok(params)
}

fn tensor(stored: &TensorView<'_>) -> Result<Tensor> {
    let dtype = match stored.dtype() {
        Dtype::F32 => DType::F32,
        Dtype::F64 => DType::F64,
        Dtype::F16 => DType::F16,
        Dtype::U8 => DType::U8,
        Dtype::I8 => DType::I8,
        Dtype::I32 => DType::I32,
        Dtype::I64 => DType::I64,
        Dtype::BOOL => DType::Bool,
        Dtype::BF16 => {
            let values =
                stored.data().as_chunks().0.iter().map(|&bytes| half::bf16::from_le_bytes(bytes).to_f32());
            return Tensor::from_block(stored.shape(), Block::collect(values)?);
        }
        other => bail!("the dtype {other:?} is not supported"),
    };
    Tensor::from_bytes(Block::copy_of(stored.data())?, Spec::new(stored.shape(), dtype)?)
}
