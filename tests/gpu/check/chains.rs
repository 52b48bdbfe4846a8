//! Plans of core operators: generated kernels, faults, and steps that are planned as they run.

use std::sync::Arc;

use remx::cuda::Precision;
use remx::graph::{Graph, Origin};
use remx::ops::nn::{BoxFormat, PRelu, SelectBoxes};
use remx::ops::tensor::Arithmetic::*;
use remx::ops::tensor::*;
use remx::ops::{Op, Operator, ValueId};
use remx::plan::Model;
use remx::tensor::DType::{self, *};
use remx::tensor::{ShapeMode, Tensor};

use crate::kernels::Bench;
use crate::support::compare;
use crate::{Gpu, context, fallbacks};

struct Sketch(Graph, Vec<Tensor>);

impl Sketch {
    fn new() -> Self {
        Self(Graph::new(ShapeMode::NumPy), Vec::new())
    }

    fn input(&mut self, tensor: Tensor) -> ValueId {
        let id = self.0.add_input(format!("input{}", self.1.len()), tensor.spec().into());
        self.1.push(tensor);
        id
    }

    fn step(&mut self, operator: impl Operator, inputs: &[ValueId]) -> ValueId {
        let name = format!("step{}", self.0.steps.len());
        self.0.add_step(Origin::new(name, "Core"), Arc::new(operator), inputs)[0]
    }

    fn open(&self, gpu: Option<Gpu>) -> Model {
        Model::open_on(gpu.map(|gpu| (gpu, Precision::Float32)), self.0.clone(), context().cpu).unwrap()
    }

    /// Compares a plain call, a recorded one and a replay with the CPU, and gives the plan's steps.
    fn check(mut self, gpu: Gpu, outputs: &[ValueId], tolerance: f64) -> Vec<String> {
        self.0.outputs = outputs.to_vec();
        let (on_gpu, inputs) = (self.open(Some(gpu)), Vec::from_iter(&self.1));
        let wanted = self.open(None).run(&inputs).unwrap();
        for _ in 0..3 {
            for (got, want) in on_gpu.run(&inputs).unwrap().iter().zip(&wanted) {
                assert_eq!(compare(got, want, tolerance, tolerance), Ok(()));
            }
        }
        assert_eq!(fallbacks::warnings(), [""; 0]);
        let steps = on_gpu.steps(&Vec::from_iter(inputs.iter().map(|input| input.shape()))).unwrap();
        steps.into_iter().map(|step| step.operator).collect()
    }
}

/// A gate for each channel, a slice, a reshape and a value that is read twice.
fn gated(bench: &mut Bench, gpu: Gpu, channels: usize, dtype: DType) -> Vec<String> {
    let (mut sketch, whole) = (Sketch::new(), [2, 5, 2 * channels]);
    let [data, gate, slopes] =
        [&whole[..], &[2, 1, channels], &[channels]].map(|shape| sketch.input(bench.any(shape, dtype)));
    let half = sketch.step(Slice::along(&whole, 2, Progression::of(channels..2 * channels)), &[data]);
    let gate = sketch.step(Unary::HardSigmoid { slope: 0.2, offset: 0.5 }, &[gate]);
    let gated = sketch.step(Binary::new(Multiply), &[half, gate]);
    let leaky = sketch.step(PRelu { axis: 2 }, &[gated, slopes]);
    let sum = sketch.step(Binary::new(Add), &[leaky, gated]);
    let rows = sketch.step(Reshape { shape: [10, channels][..].into() }, &[sum]);
    let bias = sketch.input(bench.any(&[10, 1], dtype));
    let shifted = sketch.step(Binary::new(Subtract), &[rows, bias]);
    let output = sketch.step(Cast { dtype: F64 }, &[shifted]);
    sketch.check(gpu, &[output], if dtype == F32 { 1e-5 } else { 1e-2 })
}

pub fn become_one_kernel(gpu: Gpu) -> String {
    let mut bench = Bench::new(gpu);
    for (channels, dtype) in [(16, F32), (7, F32), (16, F16)] {
        assert_eq!(
            gated(&mut bench, gpu, channels, dtype),
            ["Slice, HardSigmoid, Multiply, PRelu, Add, Subtract, Cast"]
        );
    }

    // Where a last bit decides, each step is rounded as on the CPU. A value that the caller reads is stored.
    let mut sketch = Sketch::new();
    let [x, y] = [(); 2].map(|()| sketch.input(bench.between([-40.0, 40.0], &[4099], F16)));
    let product = sketch.step(Binary::new(Multiply), &[x, y]);
    let sum = sketch.step(Binary::new(Add), &[product, x]);
    let whole = sketch.step(Cast { dtype: I32 }, &[sum]);
    let rest = sketch.step(Scalar::new(Modulo, 7.0), &[whole]);
    let is_greater = sketch.step(Compare(Greater), &[x, y]);
    let chosen = sketch.step(Select, &[is_greater, rest, whole]);
    assert_eq!(
        sketch.check(gpu, &[whole, chosen], 0.0),
        ["Multiply, Add, Cast", "Modulo scalar, Compare, Select"]
    );

    // Too many arrays for one kernel's parameters.
    let mut sketch = Sketch::new();
    let terms = Vec::from_iter((0..28).map(|_| sketch.input(bench.any(&[9], F32))));
    let total = terms.into_iter().reduce(|total, term| sketch.step(Binary::new(Add), &[total, term]));
    assert_eq!(sketch.check(gpu, &[total.unwrap()], 0.0).len(), 3);
    "broadcasts, slices, reshapes, integers, and a chain that is cut".into()
}

pub fn report_bad_values(gpu: Gpu) -> String {
    let numbers = |values: &[i64]| Tensor::from_slice(&[values.len()], values).unwrap();
    let gather = Gather { axis: 0, out_of_range: OutOfRange::FromEnd };
    let scatter = ScatterElements { axis: 0, combine: None, out_of_range: OutOfRange::Refuse };
    let [data, good] = [[5, 6, 7], [2, 1, 1]].map(|values| numbers(&values));
    let cases: [(Op, usize, i64, &str); 4] = [
        (Arc::new(gather), 2, 3, "the index 3 is out of range for the extent 3"),
        (Arc::new(gather), 2, 1 << 32, "the index 4294967296 is out of range for the extent 3"),
        (Arc::new(scatter), 3, -1, "the index -1 is out of range for the extent 3"),
        (Arc::new(Binary::new(Divide)), 2, 0, "integer division by zero"),
    ];
    for (operator, count, bad, message) in cases {
        let [good, bad] = [good.clone(), numbers(&[1, bad, 2])]
            .map(|second| [data.clone(), second, data.clone()][..count].to_vec());
        let error = Bench::run(Some(gpu), &operator, &bad).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
        let want = &Bench::run(None, &operator, &good).unwrap()[0];
        assert_eq!(compare(&Bench::run(Some(gpu), &operator, &good).unwrap()[0], want, 0.0, 0.0), Ok(()));

        let mut sketch = Sketch::new();
        let inputs = Vec::from_iter(good.iter().map(|input| sketch.input(input.clone())));
        sketch.0.outputs = sketch.0.add_step(Origin::new("culprit", "Core"), operator, &inputs).to_vec();
        let model = sketch.open(Some(gpu));
        // The last round replays a recording.
        for _ in 0..3 {
            let error = model.run(&Vec::from_iter(&bad)).unwrap_err().to_string();
            assert!(error.contains("node 'culprit'") && error.contains(message), "{error}");
            assert_eq!(compare(&model.run(&Vec::from_iter(&good)).unwrap()[0], want, 0.0, 0.0), Ok(()));
        }
    }
    "indices and divisors, in calls, plans and replays".into()
}

/// The tail of an exported detector, with many candidates, few and none.
pub fn run_late_steps(gpu: Gpu) -> String {
    let mut bench = Bench::new(gpu);
    for threshold in [-1.5, 1.9, 2.0] {
        let mut sketch = Sketch::new();
        let [boxes, scores] =
            [&[1, 1, 1500, 4][..], &[1, 1, 1500]].map(|shape| sketch.input(bench.any(shape, F32)));
        let bound = sketch.0.add_constant(Tensor::from_slice(&[], &[threshold as f32]).unwrap());
        let flat = sketch.step(Reshape { shape: [1500][..].into() }, &[scores]);
        let passes = sketch.step(Compare(Greater), &[flat, bound]);
        let found = sketch.step(NonZero, &[passes]);
        let take = |axis| Gather { axis, out_of_range: OutOfRange::Refuse };
        let first = sketch.0.add_constant(Tensor::from_slice(&[], &[0_i64]).unwrap());
        let rows = sketch.step(take(0), &[found, first]);
        let boxes = sketch.step(take(0), &[boxes, first]);
        let [boxes, scores] =
            [(boxes, 1), (scores, 2)].map(|(all, axis)| sketch.step(take(axis), &[all, rows]));
        let select =
            SelectBoxes { most_per_class: 20, min_score: -9.0, max_overlap: 0.3, format: BoxFormat::Corner };
        let kept = sketch.step(select, &[boxes, scores]);
        let steps = sketch.check(gpu, &[kept, boxes], 0.0);
        assert_eq!(steps.last().unwrap(), "SelectBoxes when small on the CPU");
    }
    "a threshold, gathers and a suppression".into()
}
