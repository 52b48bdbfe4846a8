//! What make_models.py wrote.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use remx::tensor::Tensor;
use remx::tensor::files::safetensors;

/// One run in ONNX Runtime.
#[derive(Default)]
pub struct Run {
    pub inputs: HashMap<String, Tensor>,
    pub outputs: HashMap<String, Tensor>,
}

pub fn path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/engine/onnx/fixtures").join(name)
}

/// The runs of each model, by its file's name.
pub fn runs() -> BTreeMap<String, Vec<Run>> {
    let (keys, tensors) = safetensors::load(&path("recorded.safetensors")).unwrap();
    let mut models = BTreeMap::<_, Vec<Run>>::new();
    for (key, tensor) in keys.iter().zip(tensors) {
        let [model, index, side, name] = Vec::from_iter(key.split('/'))[..] else { panic!("{key}") };
        let (runs, index) =
            (models.entry(format!("{model}.onnx")).or_default(), index.parse::<usize>().unwrap());
        runs.resize_with(runs.len().max(index + 1), Run::default);
        let Run { inputs, outputs } = &mut runs[index];
        if side == "in" { inputs } else { outputs }.insert(name.to_owned(), tensor);
    }
    models
}
