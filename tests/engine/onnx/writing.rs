//! Just enough of ONNX's wire format to write models that no exporter would.

use std::collections::HashMap;

use remx::cpu::Cpu;
use remx::onnx::OnnxFile;
use remx::plan::Model;

pub type Bytes = Vec<u8>;

pub const FLOAT: u64 = 1;
pub const BOOL: u64 = 9;

pub fn varint(mut number: u64) -> Bytes {
    let mut bytes = Bytes::new();
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    [bytes, vec![number as u8]].concat()
}

pub fn number(tag: u64, value: u64) -> Bytes {
    [varint(tag << 3), varint(value)].concat()
}

/// What comes before `len` bytes of a field.
pub fn heading(tag: u64, len: u64) -> Bytes {
    [varint(tag << 3 | 2), varint(len)].concat()
}

pub fn field(tag: u64, contents: impl AsRef<[u8]>) -> Bytes {
    [&heading(tag, contents.as_ref().len() as u64), contents.as_ref()].concat()
}

/// A field for each of the names, which have spaces between them. `-` is an empty name.
pub fn names(tag: u64, names: &str) -> Bytes {
    names.split_whitespace().flat_map(|name| field(tag, name.replace('-', ""))).collect()
}

pub fn node_fields(operator: &str, inputs: &str, outputs: &str, attributes: &[Bytes]) -> Bytes {
    let (domain, operator) = operator.rsplit_once('.').unwrap_or(("", operator));
    [names(1, inputs), names(2, outputs), field(4, operator), field(7, domain), attributes.concat()].concat()
}

pub fn node(operator: &str, inputs: &str, outputs: &str, attributes: &[Bytes]) -> Bytes {
    field(1, node_fields(operator, inputs, outputs, attributes))
}

pub fn integer(name: &str, value: u64) -> Bytes {
    field(5, [field(1, name), number(3, value), number(20, 2)].concat())
}

pub fn body(name: &str, parts: &[Bytes]) -> Bytes {
    field(5, [field(1, name), field(6, parts.concat()), number(20, 5)].concat())
}

pub fn input(name: &str, data_type: u64) -> Bytes {
    field(11, [field(1, name), field(2, field(1, number(1, data_type)))].concat())
}

pub fn output(name: &str) -> Bytes {
    field(12, field(1, name))
}

/// A vector named `w`.
pub fn weight(data_type: u64, len: u64, elements: &[Bytes]) -> Bytes {
    field(5, [number(1, len), number(2, data_type), field(8, "w"), elements.concat()].concat())
}

pub fn external(entries: &[(&str, &str)]) -> Bytes {
    let entries =
        entries.iter().flat_map(|(key, value)| field(13, [field(1, key), field(2, value)].concat()));
    entries.chain(number(14, 1)).collect()
}

pub fn model_of_opset(opset: u64, graph: &[Bytes]) -> Bytes {
    [field(7, graph.concat()), field(8, number(2, opset))].concat()
}

pub fn model(graph: &[Bytes]) -> Bytes {
    model_of_opset(21, graph)
}

pub fn open(bytes: &[u8]) -> remx::Result<Model> {
    Model::open(OnnxFile::from_bytes("test.onnx", bytes, HashMap::new())?.graph()?, Cpu::configured())
}

#[track_caller]
pub fn assert_refused<T>(outcome: remx::Result<T>, reason: &str) {
    let error = outcome.err().expect("it was accepted").to_string();
    assert!(error.contains(reason), "{error}");
}
