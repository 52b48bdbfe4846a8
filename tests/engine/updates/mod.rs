//! The optimizers' steps, with the states that they leave behind, against calls recorded from MXNet 1.9.1.

use std::collections::BTreeMap;

use remx::mxnet::Operation;
use remx::ops::Context;
use remx::tensor::{Array, DType, ShapeMode, SparseFormat, SparseTensor, Tensor};
use serde::Deserialize;

use crate::support::{Target, compare};

#[derive(Deserialize)]
struct Recorded {
    dtype: String,
    shape: Vec<usize>,
    sparse: bool,
    values: Vec<f64>,
}

impl Recorded {
    fn dense(&self) -> Tensor {
        Tensor::from_slice(&self.shape, &self.values).unwrap().cast(self.dtype.parse().unwrap()).unwrap()
    }

    fn array(&self) -> Array {
        let dense = self.dense();
        if self.sparse {
            SparseTensor::from_dense(SparseFormat::RowSparse, &dense).unwrap().into()
        } else {
            dense.into()
        }
    }
}

#[derive(Deserialize)]
struct Call {
    op: String,
    attrs: BTreeMap<String, String>,
    inputs: Vec<Recorded>,
    out: Vec<usize>,
    changed: BTreeMap<usize, Recorded>,
    results: Vec<Recorded>,
}

#[test]
fn steps_leave_weights_and_states_as_mxnet_does() {
    let mut failures = Vec::new();
    for (line, target) in include_str!("updates.jsonl")
        .lines()
        .flat_map(|line| Target::processors().into_iter().map(move |target| (line, target)))
    {
        let call: Call = serde_json::from_str(line).unwrap();
        let context = Context { cpu: &target.cpu(), mode: ShapeMode::Legacy };
        let settings = Vec::from_iter(call.attrs.iter().map(|(key, value)| (key.as_str(), value.as_str())));
        let arrays = Vec::from_iter(call.inputs.iter().map(Recorded::array));
        let (inputs, outputs) =
            (Vec::from_iter(&arrays), Vec::from_iter(call.out.iter().map(|&at| &arrays[at])));
        let operation = Operation::new(&call.op, &settings, inputs.len()).unwrap();
        let results = if outputs.is_empty() {
            operation.call(&inputs, &context).unwrap().to_vec()
        } else {
            operation.call_into(&inputs, &outputs, &context).map(|()| Vec::new()).unwrap()
        };
        assert_eq!(results.len(), call.results.len(), "{}", call.op);
        let after =
            call.inputs.iter().enumerate().map(|(at, before)| call.changed.get(&at).unwrap_or(before));
        for (at, (got, want)) in arrays.iter().chain(&results).zip(after.chain(&call.results)).enumerate() {
            let tolerance = if got.spec().dtype() == DType::F16 { 1e-3 } else { 1e-5 };
            if let Err(how) = compare(&got.to_dense().unwrap(), &want.dense(), tolerance, tolerance) {
                failures.push(format!("{} on {target:?}, array {at}: {how}", call.op));
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn a_long_weight_and_a_state_may_be_views_of_one_array() {
    const LEN: usize = 100_003;
    let values = Vec::from_iter((0..3 * LEN).map(|index| (index % 101) as f32));
    let all = Tensor::from_slice(&[3, LEN], &values).unwrap();
    let [weight, gradient, state] = [0, 1, 2].map(|row| Array::from(all.rows(row..row + 1).unwrap()));
    let operation = Operation::new("sgd_mom_update", &[("lr", "0.5"), ("momentum", "0.25")], 3).unwrap();
    operation.call_into(&[&weight, &gradient, &state], &[&weight], &Context::new(ShapeMode::Legacy)).unwrap();

    let mut want = values.clone();
    for index in 0..LEN {
        want[2 * LEN + index] = 0.25 * values[2 * LEN + index] - 0.5 * values[LEN + index];
        want[index] += want[2 * LEN + index];
    }
    compare(&all, &Tensor::from_slice(&[3, LEN], &want).unwrap(), 0.0, 0.0).unwrap();
}

#[test]
fn a_state_of_another_shape_is_named() {
    let [weight, state] = [3, 4].map(|len| Array::from(Tensor::zeros(&[len], DType::F32).unwrap()));
    let operation = Operation::new("sgd_mom_update", &[("lr", "1")], 3).unwrap();
    let error = operation.call(&[&weight, &weight, &state], &Context::new(ShapeMode::Legacy)).unwrap_err();
    assert!(error.to_string().contains("mom is"), "{error}");
}
