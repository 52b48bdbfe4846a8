//! NumPy's `.npy`: a magic string, a version, a header that is a Python dict, and the elements.

use std::io::{self, Write};

use super::Source;
use crate::Result;
use crate::tensor::{DType, Shape, Spec, Tensor, View};

const MAGIC: [u8; 6] = *b"\x93NUMPY";
const HEADER_ALIGNMENT: usize = 64;
/// Only arrays of records have longer ones.
const MAX_HEADER_BYTES: u32 = u16::MAX as u32;

/// Each `numpy.save` to an open file appends an array.
pub(super) fn read_all(source: &mut Source<'_>) -> Result<Vec<Tensor>> {
    let mut tensors = vec![read(source)?];
    while source.remaining() > 0 {
        let within = |error: crate::Error| error.within(format_args!("what follows array {}", tensors.len()));
        tensors.push(read(source).map_err(within)?);
    }
    Ok(tensors)
}

pub(super) fn read(source: &mut Source<'_>) -> Result<Tensor> {
    ensure!(source.number().is_ok_and(|magic: [u8; 6]| magic == MAGIC), "this is not a NumPy array");
    let len: u32 = match source.number::<[u8; 2]>()? {
        [1, 0] => source.number::<u16>()?.into(),
        [2 | 3, 0] => source.number()?,
        [major, minor] => bail!("version {major}.{minor} of the npy format is not supported"),
    };
    ensure!(len <= MAX_HEADER_BYTES, "the header claims {len} bytes, and the limit is {MAX_HEADER_BYTES}");
    let text = String::from_utf8_lossy(&source.block(len as usize)?).into_owned();
    let Some(header) = Header::parse(&text) else {
        ensure!(!text.contains("[("), "arrays of records are not supported");
        bail!("the header is corrupt: {:.200}", text.trim_end().escape_debug().to_string());
    };
    let (dtype, is_big_endian) = element_type(header.descr)?;
    let tensor = source.tensor(Spec::new(&header.shape, dtype)?)?;
    if is_big_endian {
        tensor.write(|view| view.bytes.chunks_exact_mut(dtype.size()).for_each(<[u8]>::reverse));
    }
    if header.is_column_major { tensor.read(row_major) } else { Ok(tensor) }
}

struct Header<'a> {
    descr: &'a str,
    is_column_major: bool,
    shape: Shape,
}

impl<'a> Header<'a> {
    /// Reads `{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }`, in any order and spacing.
    fn parse(text: &'a str) -> Option<Self> {
        let mut rest = text.trim().strip_prefix('{')?.strip_suffix('}')?.trim();
        let (mut descr, mut is_column_major, mut shape) = (None, None, None);
        while !rest.is_empty() {
            let (key, after_key) = rest.split_once(':')?;
            let after_key = after_key.trim_start();
            let end = if after_key.starts_with('(') { after_key.find(')')? + 1 } else { 0 };
            let end = after_key[end..].find(',').map_or(after_key.len(), |comma| end + comma);
            let value = after_key[..end].trim_end();
            match (unquoted(key.trim_end())?, value) {
                ("descr", _) => descr = Some(unquoted(value)?),
                ("fortran_order", "True" | "False") => is_column_major = Some(value == "True"),
                ("shape", _) => shape = Some(extents(value)?),
                _ => return None,
            }
            rest = after_key.get(end + 1..).unwrap_or_default().trim_start();
        }
        Some(Self { descr: descr?, is_column_major: is_column_major?, shape: shape? })
    }
}

fn unquoted(text: &str) -> Option<&str> {
    ['\'', '"'].into_iter().find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote))
}

fn extents(tuple: &str) -> Option<Shape> {
    let items = tuple.strip_prefix('(')?.strip_suffix(')')?.trim().split_terminator(',');
    // Python 2 wrote long integers as `3L`.
    items.map(|item| item.trim().trim_end_matches('L').parse().ok()).collect()
}

/// The dtype, and whether it is big-endian.
fn element_type(descr: &str) -> Result<(DType, bool)> {
    let code = descr.strip_prefix(['<', '>', '|', '=']).unwrap_or(descr);
    if let Some(dtype) = DType::ALL.into_iter().find(|&dtype| type_code(dtype) == Some(code)) {
        return Ok((dtype, descr.starts_with('>')));
    }
    let kind = match code.chars().next() {
        Some('O') => "pickled Python objects",
        Some('U' | 'S') => "text",
        Some('c') => "complex numbers",
        Some('M' | 'm') => "dates or durations",
        Some('V') => "bytes of a type that the file does not name",
        _ => "unknown elements",
    };
    bail!("the dtype '{}' ({kind}) is not supported", descr.escape_debug())
}

fn type_code(dtype: DType) -> Option<&'static str> {
    Some(match dtype {
        DType::F16 => "f2",
        DType::F32 => "f4",
        DType::F64 => "f8",
        DType::I8 => "i1",
        DType::I16 => "i2",
        DType::I32 => "i4",
        DType::I64 => "i8",
        DType::U8 => "u1",
        DType::U16 => "u2",
        DType::U32 => "u4",
        DType::U64 => "u8",
        DType::Bool => "b1",
        DType::BF16 => return None,
    })
}

/// Reorders elements that are stored with the first axis running fastest.
fn row_major(stored: View<'_>) -> Result<Tensor> {
    let (shape, size) = (stored.shape, stored.dtype.size());
    let strides: Shape =
        (0..shape.len()).map(|axis| size * shape[..axis].iter().product::<usize>()).collect();
    Tensor::build(Spec::new(shape, stored.dtype)?, |ordered| {
        let (mut position, mut offset) = (Shape::from_elem(0, shape.len()), 0);
        for element in ordered.bytes.chunks_exact_mut(size) {
            element.copy_from_slice(&stored.bytes[offset..][..size]);
            for axis in (0..shape.len()).rev() {
                position[axis] += 1;
                offset += strides[axis];
                if position[axis] < shape[axis] {
                    break;
                }
                position[axis] = 0;
                offset -= strides[axis] * shape[axis];
            }
        }
        Ok(())
    })
}

/// `numpy.load` would silently pass over a second array.
pub(super) fn write_only(sink: &mut dyn Write, tensors: &[Tensor]) -> io::Result<()> {
    match tensors {
        [tensor] => write(sink, tensor),
        _ => Err(io::Error::other(format!("an npy file holds one array, not {}: use .npz", tensors.len()))),
    }
}

pub(super) fn write(sink: &mut dyn Write, tensor: &Tensor) -> io::Result<()> {
    let dtype = tensor.dtype();
    let code = type_code(dtype).ok_or_else(|| {
        io::Error::other(format!("NumPy has no {dtype}: convert the array to float32, or use .safetensors"))
    })?;
    let order = if dtype.size() == 1 { '|' } else { '<' };
    let extents = Vec::from_iter(tensor.shape().iter().map(usize::to_string)).join(", ");
    let comma = if tensor.shape().len() == 1 { "," } else { "" };
    let header =
        format!("{{'descr': '{order}{code}', 'fortran_order': False, 'shape': ({extents}{comma}), }}");
    let preamble = MAGIC.len() + 2 + size_of::<u16>();
    let len = (preamble + header.len() + 1).next_multiple_of(HEADER_ALIGNMENT) - preamble;
    sink.write_all(&[&MAGIC[..], &[1, 0], &(len as u16).to_le_bytes()].concat())?;
    sink.write_all(format!("{header:0$}\n", len - 1).as_bytes())?;
    tensor.read(|view| sink.write_all(view.bytes))
}
