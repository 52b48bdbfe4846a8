//! Quantised models run on integers, and give what their steps give one by one in floats.
//!
//! The scales are powers of two, so that floats are exact too and the results must be equal.

use std::collections::HashMap;

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use remx::cpu::{Cpu, Isa};
use remx::onnx::OnnxFile;
use remx::plan::Model;
use remx::tensor::Tensor;

use super::writing::{self, Bytes, FLOAT, field, input, integer, node, number, output};
use crate::support::compare;

const UINT8: u64 = 2;
const INT8: u64 = 3;
const INT32: u64 = 6;
const INT64: u64 = 7;

/// A model under construction, whose input is `x`.
struct Net {
    parts: Vec<Bytes>,
    random: Pcg64,
    /// The types of activations and of weights.
    types: [u64; 2],
}

fn list(name: &str, values: &[u64]) -> Bytes {
    let values = values.iter().flat_map(|&value| number(8, value)).collect();
    field(5, [field(1, name), values, number(20, 7)].concat())
}

impl Net {
    fn add(&mut self, operator: &str, inputs: &str, attributes: &[Bytes]) -> String {
        let name = format!("v{}", self.parts.len());
        self.parts.push(node(operator, inputs, &name, attributes));
        name
    }

    fn constant(&mut self, data_type: u64, shape: &[u64], bytes: Bytes) -> String {
        let (name, shape) =
            (format!("c{}", self.parts.len()), shape.iter().flat_map(|&extent| number(1, extent)));
        self.parts.push(field(
            5,
            [shape.collect(), number(2, data_type), field(8, &name), field(9, bytes)].concat(),
        ));
        name
    }

    fn floats(&mut self, shape: &[u64], values: &[f32]) -> String {
        self.constant(FLOAT, shape, values.iter().flat_map(|value| value.to_le_bytes()).collect())
    }

    fn integers(&mut self, values: &[i64]) -> String {
        self.constant(
            INT64,
            &[values.len() as u64],
            values.iter().flat_map(|value| value.to_le_bytes()).collect(),
        )
    }

    /// Bytes that lie up to `spread` from the middle of their range.
    fn bytes(&mut self, data_type: u64, shape: &[u64], spread: i8) -> String {
        let middle = if data_type == UINT8 { 0x80 } else { 0 };
        let bytes = (0..shape.iter().product())
            .map(|_: u64| self.random.random_range(-spread..=spread) as u8 ^ middle)
            .collect();
        self.constant(data_type, shape, bytes)
    }

    fn scales(&mut self, shape: &[u64], exponent: i32) -> String {
        let count = shape.iter().product();
        let scales = Vec::from_iter((0..count).map(|at: u64| 2_f32.powi(exponent - at as i32 % 2)));
        self.floats(shape, &scales)
    }

    /// A scale and a zero point for activations.
    fn grid(&mut self, exponent: i32) -> String {
        format!("{} {}", self.scales(&[], exponent), self.bytes(self.types[0], &[], 60))
    }

    fn round(&mut self, floats: &str, exponent: i32) -> String {
        let grid = self.grid(exponent);
        self.round_to(floats, &grid)
    }

    fn round_to(&mut self, floats: &str, grid: &str) -> String {
        let bytes = self.add("QuantizeLinear", &format!("{floats} {grid}"), &[]);
        self.add("DequantizeLinear", &format!("{bytes} {grid}"), &[])
    }

    /// Bytes with their scales and zero points, of which there are `count` or, with an empty shape, one.
    fn stored_weight(&mut self, shape: &[u64], count: &[u64]) -> String {
        let (weight, scales) = (self.bytes(self.types[1], shape, 127), self.scales(count, -9));
        format!(
            "{weight} {scales} {}",
            self.bytes(self.types[1], count, if self.types[1] == UINT8 { 9 } else { 0 })
        )
    }

    fn weight(&mut self, shape: &[u64], axis: usize) -> String {
        let stored = self.stored_weight(shape, &[shape[axis]]);
        self.add("DequantizeLinear", &stored, &[integer("axis", axis as u64)])
    }

    fn bias(&mut self, shape: &[u64]) -> String {
        let count = shape.iter().product();
        let values = Vec::from_iter((0..count).map(|_: u64| self.random.random_range(-64..64) as f32 / 64.0));
        self.floats(shape, &values)
    }

    fn conv(&mut self, data: &str, shape: &[u64], attributes: &[Bytes]) -> String {
        let (weight, bias) = (self.weight(shape, 0), self.bias(&shape[..1]));
        self.add("Conv", &format!("{data} {weight} {bias}"), attributes)
    }
}

/// Checks the model that `build` makes, for each type of bytes, and that its plan has these steps beside movements.
#[track_caller]
fn check(shape: &[usize], steps: &[&str], build: impl Fn(&mut Net) -> String) {
    for (seed, types) in (0..).zip([[UINT8, INT8], [INT8, INT8], [UINT8, UINT8]]) {
        let mut net = Net { parts: vec![input("x", FLOAT)], random: Pcg64::seed_from_u64(seed), types };
        let result = build(&mut net);
        net.parts.push(output(&result));
        let bytes = writing::model(&net.parts);
        let graph = || OnnxFile::from_bytes("test.onnx", &bytes, HashMap::new()).unwrap().graph().unwrap();
        // Its range is 255 sixteenths, which gives dynamic quantisation an exact scale too.
        let mut values = Vec::from_iter(
            (0..shape.iter().product()).map(|_: usize| net.random.random_range(-100..=155) as f32 / 16.0),
        );
        values[..2].copy_from_slice(&[-100.0 / 16.0, 155.0 / 16.0]);
        let x = Tensor::from_slice(shape, &values).unwrap();
        let expected = graph().run_plain(&[&x], Cpu::configured()).unwrap().remove(0);
        let values = expected.to_block::<f64>().unwrap();
        assert!(values.iter().filter(|&&value| value != values[0]).count() > values.len() / 8);
        for isa in Isa::available() {
            let model = Model::open(graph(), &Cpu::new(isa, 2).unwrap()).unwrap();
            let planned = model.steps(&[shape]).unwrap().into_iter().map(|step| step.operator);
            assert_eq!(Vec::from_iter(planned.filter(|step| step != "Transpose")), steps, "{types:?}");
            compare(&model.run(&[&x]).unwrap()[0], &expected, 0.0, 0.0)
                .unwrap_or_else(|how| panic!("{isa:?}, {types:?}: {how}"));
        }
    }
}

#[test]
fn a_convolutional_network_stays_in_bytes() {
    let steps = [
        "Quantise",
        "Integer Conv 3x3 + Quantise",
        "IntegerPool",
        "Integer Depthwise 3x3 + Quantise + LookUp",
        "Integer Conv 1x1 + Quantise + residual",
        "IntegerPool",
        "IntegerArithmetic",
        "LookUp",
        "Concat",
        "IntegerPool",
        "Integer Dense + Quantise",
        "Dequantise",
    ];
    check(&[2, 3, 8, 7], &steps, |net| {
        let (x, grid, padded) = (net.round("x", -4), net.grid(-4), list("pads", &[1, 1, 1, 1]));
        let first = net.conv(&x, &[36, 3, 3, 3], std::slice::from_ref(&padded));
        let first = net.add("Relu", &first, &[]);
        let first = net.round_to(&first, &grid);
        let window = [list("kernel_shape", &[3, 3]), list("strides", &[2, 2]), padded.clone()];
        let pooled = net.add("MaxPool", &first, &window);
        let pooled = net.round_to(&pooled, &grid);
        let deep = net.conv(&pooled, &[36, 1, 3, 3], &[integer("group", 36), padded]);
        let deep = net.round(&deep, -4);
        let gate = net.add("Sigmoid", &deep, &[]);
        let gate = net.round(&gate, -6);
        let gated = net.add("Mul", &format!("{deep} {gate}"), &[]);
        let gated = net.round(&gated, -4);
        let mixed = net.conv(&gated, &[36, 9, 1, 1], &[integer("group", 4)]);
        let mixed = net.round(&mixed, -5);
        let sum = net.add("Add", &format!("{pooled} {mixed}"), &[]);
        let bounds = format!("{} {}", net.floats(&[], &[0.3]), net.floats(&[], &[4.0]));
        let sum = net.add("Clip", &format!("{sum} {bounds}"), &[]);
        let sum = net.round(&sum, -4);
        let mean = net.add("GlobalAveragePool", &sum, &[]);
        let mean = net.round(&mean, -4);
        let (excited, grid) = (net.add("Mul", &format!("{sum} {mean}"), &[]), net.grid(-3));
        let excited = net.round_to(&excited, &grid);
        let joined = net.add("Concat", &format!("{excited} {sum}"), &[integer("axis", 1)]);
        let joined = net.round_to(&joined, &grid);
        let window = [
            list("kernel_shape", &[4, 4]),
            list("strides", &[3, 3]),
            list("pads", &[0, 0, 3, 3]),
            integer("count_include_pad", 1),
        ];
        let coarse = net.add("AveragePool", &joined, &window);
        let coarse = net.round_to(&coarse, &grid);
        let flat = net.add("Flatten", &coarse, &[]);
        let flat = net.round_to(&flat, &grid);
        let (weight, bias) = (net.weight(&[9, 288], 0), net.bias(&[9]));
        let scores = net.add("Gemm", &format!("{flat} {weight} {bias}"), &[integer("transB", 1)]);
        net.round(&scores, -1)
    });
}

#[test]
fn layers_that_give_floats_take_their_residual_and_activation() {
    check(&[2, 20, 9], &["Quantise", "Integer Conv 1x3 + residual + Relu"], |net| {
        let x = net.round("x", -4);
        let conv = net.conv(&x, &[20, 20, 3], &[list("pads", &[4, 0]), list("dilations", &[2])]);
        let sum = net.add("Add", &format!("x {conv}"), &[]);
        net.add("Relu", &sum, &[])
    });
    check(&[3, 3, 70], &["Quantise", "Integer Dense + Relu + residual"], |net| {
        let (x, weight) = (net.round("x", -4), net.weight(&[70, 70], 0));
        let weight = net.add("Transpose", &weight, &[]);
        let product = net.add("MatMul", &format!("{x} {weight}"), &[]);
        let product = net.add("Relu", &product, &[]);
        net.add("Add", &format!("{product} x"), &[])
    });
}

#[test]
fn dynamic_quantisation_ends_in_one_step() {
    let layer = |operator: &'static str, shape: &'static [u64], vector: &'static [u64]| {
        move |net: &mut Net| {
            net.parts.push(node("DynamicQuantizeLinear", "x", "q scale zero", &[]));
            let (weight, zero) = (net.bytes(net.types[1], shape, 127), net.bytes(net.types[1], &[], 9));
            let sums = net.add(operator, &format!("q {weight} zero {zero}"), &[]);
            let (sums, scales) = (net.add("Cast", &sums, &[integer("to", FLOAT)]), net.scales(vector, -9));
            let scales = net.add("Mul", &format!("scale {scales}"), &[]);
            let (scaled, bias) = (net.add("Mul", &format!("{sums} {scales}"), &[]), net.bias(vector));
            net.add("Add", &format!("{bias} {scaled}"), &[])
        }
    };
    let steps = |layer| ["FitScale", "Quantise", "Multiply", layer];
    check(&[2, 4, 33], &steps("Integer Dense"), layer("MatMulInteger", &[33, 17], &[17]));
    check(&[1, 5, 6, 6], &steps("Integer Conv 2x2"), layer("ConvInteger", &[5, 5, 2, 2], &[5, 1, 1]));
    // These run along the width, which is as long as there are channels.
    let apart = ["FitScale", "Quantise", "Integer Conv 2x2", "Multiply", "Multiply", "Add"];
    check(&[1, 5, 6, 6], &apart, layer("ConvInteger", &[5, 5, 2, 2], &[5]));
}

#[test]
fn operators_on_integers_stay_in_bytes() {
    let steps = ["Quantise", "Integer Conv 2x2 + Quantise", "IntegerPool", "Integer Dense + Quantise"];
    check(&[2, 4, 5, 5], &steps, |net| {
        let grids = [-4, -4, -4].map(|exponent| net.grid(exponent));
        let x = net.add("QuantizeLinear", &format!("x {}", grids[0]), &[]);
        let bias =
            net.constant(INT32, &[6], (0..6_i32).flat_map(|at| (at * 999 - 2000).to_le_bytes()).collect());
        let weight = net.stored_weight(&[6, 4, 2, 2], &[6]);
        let conv = net.add("QLinearConv", &format!("{x} {} {weight} {} {bias}", grids[0], grids[1]), &[]);
        let pooled = net.add("MaxPool", &conv, &[list("kernel_shape", &[2, 2])]);
        let (shape, weight) = (net.integers(&[0, -1]), net.stored_weight(&[54, 7], &[]));
        let flat = net.add("Reshape", &format!("{pooled} {shape}"), &[]);
        net.add("QLinearMatMul", &format!("{flat} {} {weight} {}", grids[1], grids[2]), &[])
    });
}

#[test]
fn scales_that_cannot_leave_the_sums_are_applied_in_floats() {
    check(&[4, 8], &["Quantise", "Dequantise", "Dense"], |net| {
        let (x, weight) = (net.round("x", -4), net.weight(&[8, 8], 0));
        net.add("MatMul", &format!("{x} {weight}"), &[])
    });
    check(&[4, 8], &["Quantise", "Dequantise", "Dense"], |net| {
        let grid = format!("{} {}", net.scales(&[8], -3), net.bytes(net.types[0], &[8], 9));
        let (x, weight) = (net.round_to("x", &grid), net.weight(&[8, 8], 1));
        net.add("MatMul", &format!("{x} {weight}"), &[])
    });
}

#[test]
fn embeddings_are_gathered_as_bytes() {
    check(&[9], &["Cast", "Gather", "Dequantise"], |net| {
        let (table, rows) = (net.stored_weight(&[12, 5], &[]), net.add("Cast", "x", &[integer("to", INT64)]));
        let table = net.add("DequantizeLinear", &table, &[]);
        net.add("Gather", &format!("{table} {rows}"), &[])
    });
}
