//! The fields of onnx.proto that bear on running a model. The decoder skips all others.

use std::borrow::Cow;
use std::collections::HashSet;
use std::ops::Range;

use prost::bytes::{Buf, BufMut};
use prost::encoding::{DecodeContext, WireType, decode_varint, skip_field};
use prost::{DecodeError, Message};

#[derive(Message)]
pub struct Model {
    #[prost(string, tag = "2")]
    pub producer_name: String,
    #[prost(string, tag = "3")]
    pub producer_version: String,
    #[prost(message, optional, tag = "7")]
    pub graph: Option<Graph>,
    #[prost(message, repeated, tag = "8")]
    pub opsets: Vec<Opset>,
    #[prost(message, repeated, tag = "14")]
    pub metadata: Vec<Entry>,
    #[prost(message, repeated, tag = "25")]
    pub functions: Vec<Function>,
}

#[derive(Message)]
pub struct Opset {
    #[prost(string, tag = "1")]
    pub domain: String,
    #[prost(int64, tag = "2")]
    pub version: i64,
}

/// Bytes, since some writers put binary data into a model's metadata.
#[derive(Message)]
pub struct Entry {
    #[prost(string, tag = "1")]
    pub key: String,
    #[prost(bytes = "vec", tag = "2")]
    pub value: Vec<u8>,
}

#[derive(Message)]
pub struct Function {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, repeated, tag = "4")]
    pub inputs: Vec<String>,
    #[prost(string, repeated, tag = "5")]
    pub outputs: Vec<String>,
    #[prost(message, repeated, tag = "7")]
    pub nodes: Vec<Node>,
    #[prost(message, repeated, tag = "9")]
    pub opsets: Vec<Opset>,
    #[prost(string, tag = "10")]
    pub domain: String,
    #[prost(message, repeated, tag = "11")]
    pub defaults: Vec<Attribute>,
    #[prost(string, tag = "13")]
    pub overload: String,
}

#[derive(Message)]
pub struct Graph {
    #[prost(message, repeated, tag = "1")]
    pub nodes: Vec<Node>,
    #[prost(message, repeated, tag = "5")]
    pub initializers: Vec<Tensor>,
    #[prost(message, repeated, tag = "11")]
    pub inputs: Vec<ValueInfo>,
    #[prost(message, repeated, tag = "12")]
    pub outputs: Vec<ValueInfo>,
    #[prost(message, repeated, tag = "15")]
    pub sparse_initializers: Vec<SparseTensor>,
}

#[derive(Message)]
pub struct Node {
    /// An empty name leaves out an optional input or output.
    #[prost(string, repeated, tag = "1")]
    pub inputs: Vec<String>,
    #[prost(string, repeated, tag = "2")]
    pub outputs: Vec<String>,
    #[prost(string, tag = "3")]
    pub name: String,
    #[prost(string, tag = "4")]
    pub operator: String,
    #[prost(message, repeated, tag = "5")]
    pub attributes: Vec<Attribute>,
    #[prost(string, tag = "7")]
    pub domain: String,
    #[prost(string, tag = "8")]
    pub overload: String,
}

#[derive(Message)]
pub struct Attribute {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(float, tag = "2")]
    pub float: f32,
    #[prost(int64, tag = "3")]
    pub integer: i64,
    #[prost(bytes = "vec", tag = "4")]
    pub text: Vec<u8>,
    #[prost(message, optional, boxed, tag = "5")]
    pub tensor: Option<Box<Tensor>>,
    #[prost(message, optional, boxed, tag = "6")]
    pub graph: Option<Box<Graph>>,
    #[prost(float, repeated, tag = "7")]
    pub floats: Vec<f32>,
    #[prost(int64, repeated, tag = "8")]
    pub integers: Vec<i64>,
    #[prost(bytes = "vec", repeated, tag = "9")]
    pub texts: Vec<Vec<u8>>,
    #[prost(int32, tag = "20")]
    pub kind: i32,
    /// In a function: the attribute of the calling node that gives the value.
    #[prost(string, tag = "21")]
    pub reference: String,
    #[prost(message, optional, boxed, tag = "22")]
    pub sparse_tensor: Option<Box<SparseTensor>>,
}

/// The values of [`Attribute::kind`].
pub mod kind {
    pub const FLOAT: i32 = 1;
    pub const INTEGER: i32 = 2;
    pub const TEXT: i32 = 3;
    pub const FLOATS: i32 = 6;
    pub const INTEGERS: i32 = 7;
    pub const TEXTS: i32 = 8;
}

#[derive(Message)]
pub struct ValueInfo {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, optional, tag = "2")]
    pub kind: Option<Type>,
}

#[derive(Message)]
pub struct Type {
    /// Absent for a sequence, a map or an optional.
    #[prost(message, optional, tag = "1")]
    pub tensor: Option<TensorType>,
}

#[derive(Message)]
pub struct TensorType {
    #[prost(int32, tag = "1")]
    pub data_type: i32,
    #[prost(message, optional, tag = "2")]
    pub shape: Option<Shape>,
}

#[derive(Message)]
pub struct Shape {
    #[prost(message, repeated, tag = "1")]
    pub dimensions: Vec<Dimension>,
}

#[derive(Message)]
pub struct Dimension {
    #[prost(int64, optional, tag = "1")]
    pub value: Option<i64>,
    #[prost(string, tag = "2")]
    pub symbol: String,
}

#[derive(Message)]
pub struct SparseTensor {
    #[prost(message, required, tag = "1")]
    pub values: Tensor,
    #[prost(message, required, tag = "2")]
    pub indices: Tensor,
    #[prost(int64, repeated, tag = "3")]
    pub dims: Vec<i64>,
}

#[derive(Message)]
pub struct TensorHeader {
    #[prost(int64, repeated, tag = "1")]
    pub dims: Vec<i64>,
    #[prost(int32, tag = "2")]
    pub data_type: i32,
    #[prost(string, tag = "8")]
    pub name: String,
    #[prost(message, repeated, tag = "13")]
    pub external_data: Vec<Entry>,
    #[prost(bool, tag = "14")]
    pub is_external: bool,
}

/// Its elements stay in the file, so that they can be read straight to their own memory, or not at all.
#[derive(Debug, Default)]
pub struct Tensor {
    pub header: TensorHeader,
    pub runs: Vec<Run>,
}

/// Some of a tensor's elements.
#[derive(Debug)]
pub struct Run {
    pub encoding: Encoding,
    /// The decoder knows only how much of the file is left: here after the run, and before it.
    pub bytes_left: Range<usize>,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Encoding {
    Raw,
    Floats,
    Doubles,
    Varints,
}

impl Message for Tensor {
    fn merge_field(
        &mut self,
        tag: u32,
        wire_type: WireType,
        file: &mut impl Buf,
        context: DecodeContext,
    ) -> Result<(), DecodeError> {
        let encoding = match tag {
            4 => Encoding::Floats,
            5 | 7 | 11 => Encoding::Varints,
            9 => Encoding::Raw,
            10 => Encoding::Doubles,
            _ => return self.header.merge_field(tag, wire_type, file, context),
        };
        let mut before = file.remaining();
        if wire_type == WireType::LengthDelimited {
            let len = decode_varint(file)?;
            before = file.remaining();
            // A run that is cut short is refused later, since it does not fill its tensor.
            file.advance(len.min(before as u64) as usize);
        } else {
            skip_field(wire_type, tag, file, context)?;
        }
        self.runs.push(Run { encoding, bytes_left: file.remaining()..before });
        Ok(())
    }

    fn clear(&mut self) {
        *self = Self::default();
    }

    fn encode_raw(&self, _: &mut impl BufMut) {
        unreachable!("models are only read")
    }

    fn encoded_len(&self) -> usize {
        unreachable!("models are only read")
    }
}

/// ONNX's own domain has two spellings.
pub fn domain(spelled: &str) -> &str {
    if spelled == "ai.onnx" { "" } else { spelled }
}

impl Node {
    pub fn bodies(&self) -> impl Iterator<Item = &Graph> {
        self.attributes.iter().filter_map(|attribute| attribute.graph.as_deref())
    }

    /// The operator, after its domain unless that is ONNX's own.
    pub fn title(&self) -> String {
        match domain(&self.domain) {
            "" => self.operator.clone(),
            domain => format!("{domain}.{}", self.operator),
        }
    }

    /// Many exporters name only the outputs.
    pub fn label(&self) -> &str {
        [&self.name].into_iter().chain(&self.outputs).find(|name| !name.is_empty()).map_or("", |name| name)
    }
}

impl Graph {
    /// The inputs that have no initializer.
    pub fn fed_inputs(&self) -> impl Iterator<Item = &ValueInfo> {
        let weights: HashSet<_> = self.weight_names().collect();
        self.inputs.iter().filter(move |input| !weights.contains(&*input.name))
    }

    pub fn weight_names(&self) -> impl Iterator<Item = &str> {
        let sparse = self.sparse_initializers.iter().map(|sparse| &sparse.values);
        self.initializers.iter().chain(sparse).map(|tensor| &*tensor.header.name)
    }
}

impl ValueInfo {
    pub fn tensor_type(&self) -> Option<&TensorType> {
        self.kind.as_ref()?.tensor.as_ref()
    }
}

impl TensorHeader {
    pub fn external(&self, key: &str) -> Option<Cow<'_, str>> {
        let entry = self.external_data.iter().find(|entry| entry.key == key)?;
        Some(String::from_utf8_lossy(&entry.value))
    }
}
