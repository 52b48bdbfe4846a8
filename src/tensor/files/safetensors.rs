//! Hugging Face's safetensors: the length of a JSON header, the header, and the elements without gaps.

use std::cmp::Reverse;
use std::io::{self, BufReader, Write};
use std::path::Path;

use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};

use super::{Contents, Source, with_file};
use crate::Result;
use crate::tensor::{DType, Spec, Tensor};

/// The format's own limit.
const MAX_HEADER_BYTES: u64 = 100_000_000;
const METADATA_KEY: &str = "__metadata__";

pub fn load(path: &Path) -> Result<Contents> {
    with_file(path, |file, len| read(&mut Source::new(&mut BufReader::new(file), len)))
}

pub fn parse(bytes: &[u8]) -> Result<Contents> {
    read(&mut Source::new(&mut &*bytes, bytes.len() as u64))
}

/// Each array goes straight to its own memory, so the file is never held whole.
fn read(source: &mut Source<'_>) -> Result<Contents> {
    let header = read_header(source).map_err(|error| error.within("not a whole safetensors file"))?;
    let names = header.offset_keys();
    let mut tensor = |stored: &TensorInfo| {
        let dtype = DType::ALL.into_iter().find(|&dtype| stored_as(dtype) == stored.dtype);
        let dtype = dtype.ok_or_else(|| failure!("the dtype {} is not supported", stored.dtype))?;
        source.tensor(Spec::new(&stored.shape, dtype)?)
    };
    let tensors = names
        .iter()
        .map(|name| {
            tensor(header.info(name).expect("it listed the name")).map_err(|error| error.within(name))
        })
        .collect::<Result<_>>()?;
    Ok((names, tensors))
}

fn read_header(source: &mut Source<'_>) -> Result<Metadata> {
    let len: u64 = source.number()?;
    ensure!(len <= MAX_HEADER_BYTES, "its header claims {len} bytes, and the limit is {MAX_HEADER_BYTES}");
    let header: Metadata = serde_json::from_slice(&source.block(len as usize)?)
        .map_err(|error| failure!("its header: {error}"))?;
    let (stated, held) = (header.data_len() as u64, source.remaining());
    ensure!(stated == held, "its header describes {stated} bytes of arrays, and {held} follow");
    Ok(header)
}

pub(super) fn write(sink: &mut dyn Write, names: &[String], tensors: &[Tensor]) -> io::Result<()> {
    if names.len() != tensors.len() {
        return Err(io::Error::other("a safetensors file needs a name for each array"));
    }
    if names.iter().any(|name| name == METADATA_KEY) {
        return Err(io::Error::other(format!("safetensors reserves the name {METADATA_KEY}")));
    }
    // The widest come first, which aligns every array for readers that map the file.
    let mut named = Vec::from_iter(names.iter().zip(tensors));
    named.sort_by_key(|(_, tensor)| Reverse(tensor.dtype().size()));
    let mut end = 0;
    let entries = named.iter().map(|&(name, tensor)| {
        let start = end;
        end += tensor.spec().byte_len();
        let (dtype, shape) = (stored_as(tensor.dtype()), tensor.shape().to_vec());
        (name.clone(), TensorInfo { dtype, shape, data_offsets: (start, end) })
    });
    let mut header = serde_json::to_vec(&Metadata::new(None, entries.collect()).map_err(io::Error::other)?)?;
    header.resize(header.len().next_multiple_of(size_of::<u64>()), b' ');
    if header.len() as u64 > MAX_HEADER_BYTES {
        return Err(io::Error::other(format!("the names and shapes take over {MAX_HEADER_BYTES} bytes")));
    }
    sink.write_all(&(header.len() as u64).to_le_bytes())?;
    sink.write_all(&header)?;
    named.iter().try_for_each(|(_, tensor)| tensor.read(|view| sink.write_all(view.bytes)))
}

fn stored_as(dtype: DType) -> Dtype {
    match dtype {
        DType::F32 => Dtype::F32,
        DType::F64 => Dtype::F64,
        DType::F16 => Dtype::F16,
        DType::BF16 => Dtype::BF16,
        DType::I8 => Dtype::I8,
        DType::I16 => Dtype::I16,
        DType::I32 => Dtype::I32,
        DType::I64 => Dtype::I64,
        DType::U8 => Dtype::U8,
        DType::U16 => Dtype::U16,
        DType::U32 => Dtype::U32,
        DType::U64 => Dtype::U64,
        DType::Bool => Dtype::BOOL,
    }
}
