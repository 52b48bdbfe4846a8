//! Calls recorded from MXNet 1.9.1, on every instruction set that the processor has, and on a GPU.

use std::collections::{BTreeMap, HashMap};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use remx::mxnet::Operation;
use remx::mxnet::params;
use remx::ops::Context;
use remx::tensor::{Array, ShapeMode, Tensor};
use serde::Deserialize;

use crate::support::{Target, compare, shared};

#[derive(Deserialize)]
struct Case {
    id: String,
    op: String,
    attrs: BTreeMap<String, String>,
    np_shape: bool,
    inputs: Vec<String>,
    /// Absent if the call must be refused.
    outputs: Option<Vec<String>>,
    #[serde(default)]
    rtol: f64,
    #[serde(default)]
    atol: f64,
}

impl Case {
    fn replay(&self, arrays: &HashMap<String, Array>, target: Target) -> Result<(), String> {
        let (cpu, place) = (&target.cpu(), |array: &Array| array.placed(target.gpu()).unwrap());
        let context = Context { cpu, mode: if self.np_shape { ShapeMode::NumPy } else { ShapeMode::Legacy } };
        let settings: Vec<_> = self.attrs.iter().map(|(key, value)| (key.as_str(), value.as_str())).collect();
        // Cases share arrays, and an optimizer's step changes its states.
        let copy = |array: &Array| array.to_dense().unwrap().cast(array.spec().dtype()).unwrap().into();
        let [inputs, second_inputs] =
            [(); 2].map(|()| Vec::from_iter(self.inputs.iter().map(|key| place(&copy(&arrays[key])))));
        let inputs = Vec::from_iter(&inputs);
        remx::mxnet::find(&self.op).ok_or("the operator is missing")?;
        let called = Operation::new(&self.op, &settings, inputs.len())
            .and_then(|operation| Ok((operation.call(&inputs, &context)?, operation)));
        let Some(keys) = &self.outputs else {
            return called.map_or(Ok(()), |_| Err("the call must be refused".to_owned()));
        };
        let (results, operation) = called.map_err(|error| error.to_string())?;
        let wanted: Vec<_> = keys.iter().map(|key| arrays[key].to_dense().unwrap()).collect();
        self.check(&results, &wanted)?;

        // An element that the kernel leaves unwritten keeps this value.
        let outputs: Vec<Array> = wanted.iter().map(|want| want.cast(want.dtype()).unwrap().into()).collect();
        outputs.iter().for_each(|output| output.to_dense().unwrap().write(|view| view.fill(77.0)));
        let outputs = Vec::from_iter(outputs.iter().map(place));
        operation
            .call_into(&Vec::from_iter(&second_inputs), &Vec::from_iter(&outputs), &context)
            .map_err(|error| error.to_string())?;
        self.check(&outputs, &wanted).map_err(|difference| format!("with out: {difference}"))
    }

    fn check(&self, results: &[Array], wanted: &[Tensor]) -> Result<(), String> {
        if results.len() != wanted.len() {
            return Err(format!("got {} outputs, want {}", results.len(), wanted.len()));
        }
        results.iter().zip(wanted).enumerate().try_for_each(|(index, (got, want))| {
            compare(&got.to_dense().unwrap(), want, self.rtol, self.atol)
                .map_err(|how| format!("output {index}: {how}"))
        })
    }
}

fn arrays(file: &Path) -> HashMap<String, Array> {
    if file.exists() { params::load(file).unwrap().into_named().collect() } else { HashMap::new() }
}

fn replay_group(group: &str, targets: &[Target]) {
    let folder = shared(&format!("operators/cases/{group}"));
    let arrays_by_mode = [arrays(&folder.join("arrays.params")), arrays(&folder.join("arrays-np.params"))];
    let lines = std::fs::read_to_string(folder.join("cases.jsonl")).unwrap();
    let mut failures = Vec::new();
    for line in lines.lines() {
        let mut case: Case = serde_json::from_str(line).unwrap();
        if let Some(file) = case.attrs.get_mut("filename") {
            *file = folder.join(&file).display().to_string();
        }
        let arrays = &arrays_by_mode[usize::from(case.np_shape)];
        let outcome = targets.iter().try_for_each(|&target| {
            let replay = AssertUnwindSafe(|| case.replay(arrays, target));
            catch_unwind(replay).unwrap_or_else(|_| Err("panicked".to_owned())).map_err(|how| (target, how))
        });
        if let Err((target, how)) = outcome {
            let specs: Vec<_> = case.inputs.iter().map(|key| arrays[key].spec().to_string()).collect();
            failures.push(format!("{} {:?} {specs:?} on {target:?}: {how}", case.id, case.attrs));
        }
    }
    assert!(
        failures.is_empty(),
        "{}\n{} of {} calls differ",
        failures.join("\n"),
        failures.len(),
        lines.lines().count()
    );
}

macro_rules! groups {
    ($($group:ident),+) => {$(
        #[test]
        #[ignore = "needs ../shared"]
        fn $group() {
            replay_group(stringify!($group), &Target::processors());
        }
    )+};
}

groups!(tensor, nn, detection, image, linalg, random, sparse, optimizer);

#[test]
#[ignore = "needs ../shared, and a GPU or the emulator"]
fn dense_groups_on_a_gpu() {
    for group in ["tensor", "nn", "detection", "image", "linalg"] {
        replay_group(group, &[Target::Gpu]);
    }
}
