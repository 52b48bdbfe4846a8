//! Each operator that has a GPU kernel, on seeded values of each floating-point dtype.

use std::collections::BTreeSet;
use std::path::Path;

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use remx::mxnet::{Operation, declarations};
use remx::ops::Arrays;
use remx::tensor::files::ArrayFormat;
use remx::tensor::{Array, DType, Tensor};

use crate::support::compare;
use crate::{Gpu, context, fallbacks};

const TOLERANCES: [(DType, f64); 3] = [(DType::F32, 1e-4), (DType::F64, 1e-6), (DType::F16, 1e-2)];

struct Call {
    operation: Operation,
    shapes: Vec<Vec<usize>>,
}

impl Call {
    fn parse(line: &str) -> remx::Result<Self> {
        let (call, shapes) = line.split_once('|').unwrap();
        let shape = |text: &str| text.split('x').map(|extent| extent.parse().unwrap()).collect();
        let shapes: Vec<_> = shapes.split_whitespace().map(shape).collect();
        let mut words = call.split_whitespace();
        let name = words.next().unwrap();
        let settings = Vec::from_iter(words.map(|word| word.split_once('=').unwrap()));
        Ok(Self { operation: Operation::new(name, &settings, shapes.len())?, shapes })
    }

    /// Half of the values are multiples of a quarter, so that there are ties and zeros.
    fn inputs(&self, dtype: DType) -> Vec<Array> {
        let mut random = Pcg64::seed_from_u64(7);
        let mut value = |index: usize| match random.random_range(-2.0..2.0_f64) {
            value if index.is_multiple_of(2) => (value * 4.0).round() / 4.0,
            value => value,
        };
        let input = |shape: &Vec<usize>| {
            let values = Vec::from_iter((0..shape.iter().product()).map(&mut value));
            Tensor::from_slice(shape, &values).unwrap().cast(dtype).unwrap().into()
        };
        self.shapes.iter().map(input).collect()
    }

    fn on_cpu(&self, dtype: DType) -> remx::Result<Arrays> {
        self.operation.call(&Vec::from_iter(&self.inputs(dtype)), &context())
    }

    fn check(&self, gpu: Gpu, dtype: DType, tolerance: f64) -> Result<(), Box<dyn std::error::Error>> {
        let inputs = Vec::from_iter(self.inputs(dtype).iter().map(|input| input.placed(Some(gpu)).unwrap()));
        let results = match &inputs[..] {
            [] => self.operation.create_on(gpu, &context())?,
            inputs => self.operation.call(&Vec::from_iter(inputs), &context())?,
        };
        let wanted = self.on_cpu(dtype)?;
        assert_eq!(results.len(), wanted.len());
        for (got, want) in results.iter().zip(&wanted) {
            compare(&got.to_dense()?, &want.to_dense()?, tolerance, tolerance)?;
        }
        fallbacks::warnings().pop().map_or(Ok(()), |warning| Err(warning.into()))
    }
}

fn listed() -> impl Iterator<Item = String> {
    include_str!("calls.txt").lines().filter(|line| line.contains('|')).map(String::from)
}

/// Every operator that has a GPU kernel and takes equal shapes, with no attribute or only a scalar.
fn plain() -> impl Iterator<Item = String> {
    let lines = declarations().iter().flat_map(|declaration| {
        let scalar = if declaration.has_attribute("scalar") { "scalar=0.75" } else { "" };
        ["7x45", "7x45 7x45"].map(|shapes| format!("{} {scalar} | {shapes}", declaration.name))
    });
    let applies = |call: Call| call.operation.has_gpu_kernel() && call.on_cpu(DType::F32).is_ok();
    lines.filter(move |line| Call::parse(line).is_ok_and(applies))
}

fn pooling() -> Vec<String> {
    let layouts = [
        ("NCW kernel=(3,) stride=(2,) pad=(1,)", "2x3x10"),
        ("NWC kernel=(3,) stride=(2,) pad=(1,)", "2x10x3"),
        ("NCHW kernel=(3,2) stride=(2,3) pad=(1,0)", "2x3x8x9"),
        ("NHWC kernel=(3,2) stride=(2,3) pad=(1,0)", "2x8x9x3"),
        ("NCDHW kernel=(2,3,2) stride=(2,1,2) pad=(0,1,1)", "2x3x5x4x6"),
        ("NDHWC kernel=(2,3,2) stride=(2,1,2) pad=(0,1,1)", "2x5x4x6x3"),
    ];
    let mut lines = vec!["Pooling kernel=(3,) stride=(2,) pooling_convention=same | 2x3x10".to_owned()];
    for (layout, shape) in layouts {
        for kind in ["max", "avg", "avg count_include_pad=False", "sum", "lp p_value=1", "lp p_value=2"] {
            let windows = ["pooling_convention=valid", "pooling_convention=full", "global_pool=True"];
            lines.extend(
                windows.map(|window| format!("Pooling layout={layout} pool_type={kind} {window} | {shape}")),
            );
        }
    }
    lines
}

pub fn match_the_cpu(gpu: Gpu) -> String {
    let (mut names, mut calls, mut failures) = (BTreeSet::new(), 0, Vec::new());
    for line in listed().chain(plain()).chain(pooling()) {
        let call = Call::parse(&line).unwrap();
        names.insert(call.operation.name());
        for (dtype, tolerance) in TOLERANCES {
            // Some operators do not take every dtype.
            if dtype == DType::F32 || call.on_cpu(dtype).is_ok() {
                calls += 1;
                failures.extend(
                    call.check(gpu, dtype, tolerance).err().map(|how| format!("{line} in {dtype}: {how}")),
                );
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    format!("{calls} calls of {} operators", names.len())
}

/// A line of `calls.txt` is a tolerance and a call. Its inputs are `LINE.0`, `LINE.1` and so on.
pub fn record(folder: &Path) -> String {
    let (mut lines, mut names, mut tensors) = (Vec::new(), Vec::new(), Vec::new());
    for line in listed().chain(plain()).chain(pooling()) {
        let (call, words) = (Call::parse(&line).unwrap(), line.split_once('|').unwrap().0);
        for (dtype, tolerance) in TOLERANCES.into_iter().filter(|&(dtype, _)| call.on_cpu(dtype).is_ok()) {
            for (index, input) in call.inputs(dtype).iter().enumerate() {
                names.push(format!("{}.{index}", lines.len()));
                tensors.push(input.to_dense().unwrap());
            }
            lines.push(format!("{tolerance} {}", Vec::from_iter(words.split_whitespace()).join(" ")));
        }
    }
    std::fs::write(folder.join("calls.txt"), lines.join("\n")).unwrap();
    ArrayFormat::Safetensors.save(&folder.join("inputs.safetensors"), &names, &tensors).unwrap();
    format!("{} calls", lines.len())
}
