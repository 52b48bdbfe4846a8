//! Real checkpoints against MXNet's outputs, on every instruction set that the processor has, and on a GPU.

use std::path::{Path, PathBuf};

use remx::cuda::Precision;
use remx::mxnet::Symbol;
use remx::mxnet::params;
use remx::ops::Context;
use remx::plan::Model;
use remx::tensor::{ShapeMode, Tensor};
use serde::Deserialize;

use crate::support::{Target, compare, is_close, prepared, shared, values};

#[derive(Deserialize)]
struct Case {
    compare: String,
    rtol: f64,
    atol: f64,
    #[serde(default)]
    box_atol: f64,
}

fn check(folder: &Path, target: Target) -> Result<(), Box<dyn std::error::Error>> {
    let case: Case = serde_json::from_slice(&std::fs::read(folder.join("case.json"))?)?;
    let (mut described, mut inputs) = (Vec::new(), Vec::new());
    for (name, input) in params::load(&folder.join("inputs.params"))?.into_named() {
        described.push((name, input.spec().dtype()));
        inputs.push(input.to_dense()?);
    }
    let symbol = Symbol::load(&folder.join("model-symbol.json"))?;
    let context = Context { cpu: &target.cpu(), mode: ShapeMode::Legacy };
    let gpu = target.gpu().map(|gpu| (gpu, Precision::Float32));
    let model = Model::open_on(
        gpu,
        symbol.with_weights(params::load(&folder.join("model-0000.params"))?, &described, context.mode)?,
        context.cpu,
    )?;
    let got = model.run(&Vec::from_iter(&inputs))?;
    let want: Vec<_> = params::load(&folder.join("expected.params"))?
        .arrays
        .iter()
        .flat_map(|want| want.to_dense())
        .collect();
    if !got.iter().map(Tensor::spec).eq(want.iter().map(Tensor::spec)) {
        return Err("the outputs have other shapes".into());
    }
    if case.compare == "all" {
        return Ok(got
            .iter()
            .zip(&want)
            .try_for_each(|(got, want)| compare(got, want, case.rtol, case.atol))?);
    }
    let (got, want) = (detections(&got), detections(&want));
    let agree = |(got, want): (&Vec<f64>, &Vec<f64>)| {
        got[0] == want[0]
            && is_close(got[1], want[1], case.rtol, case.atol)
            && (2..6).all(|corner| is_close(got[corner], want[corner], 0.0, case.box_atol))
    };
    match got.iter().zip(&want).find(|&pair| !agree(pair)) {
        Some((got, want)) => Err(format!("a detection is {got:?}, want {want:?}").into()),
        None if got.len() != want.len() => {
            Err(format!("{} detections, want {}", got.len(), want.len()).into())
        }
        None => Ok(()),
    }
}

/// Rows of class, score and corners, from one output or from Gluon's three.
fn detections(outputs: &[Tensor]) -> Vec<Vec<f64>> {
    let columns: Vec<_> =
        outputs.iter().map(|output| (values(output), *output.shape().last().unwrap())).collect();
    let row = |at: usize| {
        columns.iter().flat_map(|(values, width)| &values[at * width..][..*width]).copied().collect()
    };
    (0..columns[0].0.len() / columns[0].1).map(row).filter(|row: &Vec<f64>| row[0] >= 0.0).collect()
}

fn cases_in(parent: &Path) -> Vec<PathBuf> {
    let mut folders: Vec<_> = parent.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    folders.retain(|folder| folder.join("expected.params").exists());
    assert!(!folders.is_empty(), "{} holds no cases", parent.display());
    folders
}

fn check_all(folders: &[PathBuf], targets: &[Target]) {
    let failure = |folder: &PathBuf| {
        targets.iter().find_map(|&target| {
            check(folder, target).err().map(|how| format!("{} on {target:?}: {how}", folder.display()))
        })
    };
    let failures: Vec<_> = folders.iter().filter_map(failure).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

const LARGE_GPU_CASES: [&str; 4] =
    ["ssd_300_vgg16", "ssd_resnet50_512", "yolo3_mobilenet1.0_voc", "resnet50_v1"];

#[test]
#[ignore = "needs ../shared"]
fn trained() {
    let folder = shared("checkpoints/trained");
    check_all(&cases_in(&folder), &Target::processors());
}

#[test]
#[ignore = "needs ../shared, and a GPU or the emulator"]
fn trained_on_a_gpu() {
    let folder = shared("checkpoints/trained");
    check_all(&cases_in(&folder), &[Target::Gpu]);
}

#[test]
#[ignore = "slow; REMX_GRAPHS names the folder of materialised graphs"]
fn large_graphs() {
    let folder = prepared("REMX_GRAPHS");
    check_all(&cases_in(&folder), &Target::processors());
}

#[test]
#[ignore = "slow, and needs a GPU or the emulator"]
fn large_graphs_on_a_gpu() {
    let folder = prepared("REMX_GRAPHS");
    check_all(&LARGE_GPU_CASES.map(|case| folder.join(case)), &[Target::Gpu]);
}

#[test]
#[ignore = "needs ../shared"]
fn the_common_detectors_have_a_gpu_kernel_for_every_operator() {
    let folder = shared("checkpoints");
    let cases = LARGE_GPU_CASES.map(|case| folder.join("graphs").join(case));
    for case in cases.iter().chain([&folder.join("trained/ssd_face_mask")]) {
        let symbol = Symbol::load(&case.join("model-symbol.json")).unwrap();
        assert_eq!(symbol.operators_without_gpu_kernel().unwrap(), [""; 0], "{}", case.display());
    }
}
