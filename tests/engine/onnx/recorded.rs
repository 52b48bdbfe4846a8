//! Small models give what ONNX Runtime gave.

use remx::cpu::Cpu;
use remx::cuda::{Device, Precision};
use remx::onnx::{Dimension, OnnxFile, Port};
use remx::plan::Model;
use remx::tensor::{DType, Tensor};

use super::fixtures::{self, Run};
use crate::support::{Target, compare};

fn open(name: &str) -> OnnxFile<'static> {
    OnnxFile::open(&fixtures::path(name)).unwrap()
}

pub fn check(file: &OnnxFile<'_>, runs: &[Run]) -> Result<(), String> {
    check_on(None, file, runs)
}

fn check_on(gpu: Option<&'static Device>, file: &OnnxFile<'_>, runs: &[Run]) -> Result<(), String> {
    let model = file
        .graph()
        .and_then(|graph| Model::open_on(gpu.map(|gpu| (gpu, Precision::Float32)), graph, Cpu::configured()))
        .map_err(|error| error.to_string())?;
    for (index, Run { inputs, outputs }) in runs.iter().enumerate() {
        let inputs = Vec::from_iter(model.inputs().iter().map(|(name, _)| &inputs[name]));
        let results = model.run(&inputs).map_err(|error| format!("run {index}: {error}"))?;
        assert_eq!(results.len(), outputs.len());
        for (Port { name, .. }, got) in file.outputs().iter().zip(&results) {
            let tolerance = if got.dtype().is_float() { 2e-5 } else { 0.0 };
            compare(got, &outputs[name], tolerance, tolerance)
                .map_err(|how| format!("run {index}, {name}: {how}"))?;
        }
    }
    Ok(())
}

#[test]
fn small_models_match_onnx_runtime() {
    check_all(None);
}

#[test]
#[ignore = "needs a GPU or its emulator"]
fn small_models_match_on_a_gpu() {
    check_all(Target::Gpu.gpu());
}

fn check_all(gpu: Option<&'static Device>) {
    let models = fixtures::runs();
    let fault = |(name, runs): (&String, &Vec<Run>)| {
        check_on(gpu, &open(name), runs).err().map(|how| format!("{name}: {how}"))
    };
    let faults = Vec::from_iter(models.iter().filter_map(fault));
    assert!(models.len() > 10 && faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn a_file_tells_its_inputs_outputs_and_metadata() {
    let file = open("functions.onnx");
    let dimensions = Some(vec![Dimension::Symbolic("batch".into()), Dimension::Fixed(3)]);
    assert_eq!(file.inputs(), [Port { name: "x".into(), dtype: Some(DType::F32), dimensions }]);
    assert_eq!(Vec::from_iter(file.outputs().into_iter().map(|output| output.name)), ["y", "z"]);
    assert_eq!(file.metadata(), [("names".to_owned(), "{0: 'café'}".to_owned())]);
    let survey = file.survey();
    assert_eq!(Vec::from_iter(survey.operators.keys()), ["Clip", "LeakyRelu"]);
    assert_eq!((survey.opsets["ai.onnx"], survey.weight_count), (21, 4));

    let model = Model::open(file.graph().unwrap(), Cpu::configured()).unwrap();
    let error = model.run(&[&Tensor::zeros(&[2, 4], DType::F32).unwrap()]).unwrap_err().to_string();
    assert!(error.contains("input 'x'") && error.contains("(2,4)"), "{error}");
}

#[test]
fn any_value_can_be_an_output() {
    let file = open("branches.onnx");
    assert!(file.value_names().any(|name| name == "twice"));
    let model = Model::open(file.graph_of(&["twice"]).unwrap(), Cpu::configured()).unwrap();
    let (x, go) =
        (Tensor::from_slice(&[1, 3], &[1_f32, 2., 3.]).unwrap(), Tensor::zeros(&[], DType::Bool).unwrap());
    assert_eq!(*model.run(&[&x, &go]).unwrap()[0].to_block::<f32>().unwrap(), [2., 4., 6.]);
    assert!(file.graph_of(&["thrice"]).err().unwrap().to_string().ends_with("no value named 'thrice'"));
}

#[test]
fn shapes_are_planned_through_bodies_unless_values_decide_them() {
    let shapes = |name: &str, inputs: &[&[usize]]| {
        let model = Model::open(open(name).graph().unwrap(), Cpu::configured()).unwrap();
        Vec::from_iter(
            model.output_specs(inputs).unwrap().iter().map(|spec| Some(spec.as_ref()?.shape().to_vec())),
        )
    };
    assert_eq!(shapes("branches.onnx", &[&[5, 3], &[]]), [Some(vec![5, 3]), None, Some(vec![3, 5])]);
    assert_eq!(shapes("loops.onnx", &[&[1, 3], &[], &[]]), [None, None, Some(vec![4, 1, 3])]);
    assert_eq!(shapes("scan.onnx", &[&[2], &[2, 7], &[7, 2], &[2]]), [Some(vec![2]), Some(vec![2, 7])]);
}
