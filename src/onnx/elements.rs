//! Tensors from their descriptions. A size is checked against the file before it is allocated.

use prost::encoding::decode_varint;

use super::proto::{self, Encoding};
use super::storage::Storage;
use crate::Result;
use crate::memory::Block;
use crate::tensor::{DType, Shape, Spec, Tensor, show};

/// The dtype that ONNX gives this number.
pub fn dtype(data_type: i64) -> Result<DType> {
    let lacking = match data_type {
        1 => return Ok(DType::F32),
        2 => return Ok(DType::U8),
        3 => return Ok(DType::I8),
        4 => return Ok(DType::U16),
        5 => return Ok(DType::I16),
        6 => return Ok(DType::I32),
        7 => return Ok(DType::I64),
        9 => return Ok(DType::Bool),
        10 => return Ok(DType::F16),
        11 => return Ok(DType::F64),
        12 => return Ok(DType::U32),
        13 => return Ok(DType::U64),
        16 => return Ok(DType::BF16),
        8 => "string",
        14 | 15 => "complex",
        17..=20 | 24 => "float8",
        21 | 22 => "4-bit integer",
        23 => "float4",
        25 | 26 => "2-bit integer",
        _ => bail!("the element type {data_type} is unknown"),
    };
    bail!("{lacking} tensors are not supported")
}

fn shape(dims: &[i64]) -> Result<Shape> {
    let extent =
        |&extent: &i64| usize::try_from(extent).map_err(|_| failure!("a shape has the extent {extent}"));
    dims.iter().map(extent).collect()
}

impl Storage<'_> {
    pub fn tensor(&self, tensor: &proto::Tensor) -> Result<Tensor> {
        let spec = Spec::new(&shape(&tensor.header.dims)?, dtype(tensor.header.data_type.into())?)?;
        let runs = Vec::from_iter(tensor.runs.iter().filter(|run| !run.bytes_left.is_empty()));
        let encoding = runs.first().map_or(Encoding::Raw, |run| run.encoding);
        let typed = match spec.dtype() {
            DType::F32 => Encoding::Floats,
            DType::F64 => Encoding::Doubles,
            _ => Encoding::Varints,
        };
        ensure!(
            [Encoding::Raw, typed].contains(&encoding) && runs.iter().all(|run| run.encoding == encoding),
            "the elements are not stored as {} ones are",
            spec.dtype()
        );
        let mut bytes = match encoding {
            _ if tensor.header.is_external => self.external_bytes(&tensor.header, &spec)?,
            Encoding::Varints => from_varints(&self.joined(&runs)?, &spec)?,
            _ => self.joined(&runs)?,
        };
        check_len(bytes.len(), &spec)?;
        if spec.dtype() == DType::Bool {
            bytes.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
        }
        Tensor::from_bytes(bytes, spec)
    }

    pub fn sparse_tensor(&self, sparse: &proto::SparseTensor) -> Result<Tensor> {
        let (values, indices) = (self.tensor(&sparse.values)?, self.tensor(&sparse.indices)?);
        let spec = Spec::new(&shape(&sparse.dims)?, values.dtype())?;
        let (count, size) = (values.spec().count(), values.dtype().size());
        // An index is either flat or has a coordinate for each axis.
        let extents = if indices.shape() == [count] { &[spec.count()] } else { spec.shape() };
        ensure!(
            !extents.is_empty() && (indices.shape() == [count] || indices.shape() == [count, extents.len()]),
            "a sparse tensor of {count} values has indices of the shape {}",
            show(indices.shape())
        );
        let mut dense = Block::<u8>::zeroed(spec.byte_len())?;
        let indices = indices.to_block::<i64>()?;
        values.read(|values| {
            for (index, value) in indices.chunks(extents.len()).zip(values.bytes.chunks(size)) {
                let position = index.iter().zip(extents).try_fold(0, |position, (&at, &extent)| {
                    usize::try_from(at).ok().filter(|&at| at < extent).map(|at| position * extent + at)
                });
                let Some(position) = position else { bail!("the index {} lies outside {spec}", show(index)) };
                dense[position * size..][..size].copy_from_slice(value);
            }
            Ok(())
        })?;
        Tensor::from_bytes(dense, spec)
    }

    fn joined(&self, runs: &[&proto::Run]) -> Result<Block<u8>> {
        let mut bytes = Block::for_overwrite(runs.iter().map(|run| run.bytes_left.len()).sum())?;
        let mut filled = 0;
        for proto::Run { bytes_left, .. } in runs {
            self.model
                .read_at(self.model.len() - bytes_left.end, &mut bytes[filled..][..bytes_left.len()])?;
            filled += bytes_left.len();
        }
        Ok(bytes)
    }

    fn external_bytes(&self, header: &proto::TensorHeader, spec: &Spec) -> Result<Block<u8>> {
        let number = |key: &str| {
            let parse = |text: &str| {
                text.parse::<usize>().map_err(|_| failure!("the external data's {key} is '{text}'"))
            };
            header.external(key).map(|text| parse(&text)).transpose()
        };
        let location = header.external("location").unwrap_or_default();
        let (contents, offset, len) =
            (self.external(&location)?, number("offset")?.unwrap_or(0), spec.byte_len());
        // Some writers give 0 for a length that they do not know.
        check_len(number("length")?.filter(|&stated| stated > 0).unwrap_or(len), spec)?;
        ensure!(
            offset.checked_add(len).is_some_and(|end| end <= contents.len()),
            "the external data '{location}' is truncated or another model's: it has {} bytes, and {len} are needed from \
             byte {offset}",
            contents.len()
        );
        let mut bytes = Block::for_overwrite(len)?;
        contents.read_at(offset, &mut bytes)?;
        Ok(bytes)
    }
}

fn check_len(len: usize, spec: &Spec) -> Result<()> {
    let needed = spec.byte_len();
    ensure!(len == needed, "the file is truncated or corrupt: {spec} needs {needed} bytes and has {len}");
    Ok(())
}

/// Each number holds an element's bits in its lowest bytes.
fn from_varints(mut encoded: &[u8], spec: &Spec) -> Result<Block<u8>> {
    let corrupt = || failure!("the file is truncated or corrupt: the stored numbers do not make {spec}");
    if spec.count() > encoded.len() {
        return Err(corrupt());
    }
    let mut bytes = Block::<u8>::for_overwrite(spec.byte_len())?;
    for element in bytes.chunks_mut(spec.dtype().size()) {
        let number = decode_varint(&mut encoded).map_err(|_| corrupt())?;
        element.copy_from_slice(&number.to_le_bytes()[..element.len()]);
    }
    if encoded.is_empty() { Ok(bytes) } else { Err(corrupt()) }
}
