//! Folders of cases, each with model.onnx, inputs.safetensors, expected.safetensors and case.json.
//!
//! REMX_ONNX_NODES names the folder of ONNX's node tests, and REMX_ONNX_CASES that of the real models.
//! REMX_ONNX_ONLY, with commas between parts of names, picks some of them.

use std::collections::HashMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{env, fs, panic};

use remx::cpu::Cpu;
use remx::cuda::{Device, Precision};
use remx::onnx::OnnxFile;
use remx::plan::Model;
use remx::tensor::Tensor;
use remx::tensor::files::safetensors;

use super::judge::Criterion;
use crate::support::{Target, host_steps, prepared};

const FEWEST_NODE_TESTS_PASSED: usize = 1387;

/// ONNX Runtime fails these too. The first two expect rounding errors where the result is 0. In the others we give
/// what ONNX Runtime gives, as fixtures/disputed.onnx checks.
const DISPUTED: [&str; 5] = [
    "test_dft_inverse",
    "test_dft_inverse_opset19",
    "test_maxunpool_export_with_output_shape",
    "test_resize_downsample_scales_cubic_align_corners",
    "test_resize_downsample_scales_linear_align_corners",
];

type Gpu = Option<(&'static Device, Precision)>;

enum Verdict {
    /// With the error, and the times to open and to run.
    Passed(f64, [Duration; 2]),
    /// On opening.
    Refused(String),
    /// It opened, and then failed or gave other outputs.
    Wrong(String),
}

#[derive(Default)]
struct Tally {
    passed: usize,
    refused: usize,
    disputed: usize,
    wrong: usize,
}

fn named_tensors(path: &Path) -> HashMap<String, Tensor> {
    let (names, tensors) = safetensors::load(path).unwrap();
    names.into_iter().zip(tensors).collect()
}

fn verdict(gpu: Gpu, folder: &Path) -> Verdict {
    let open =
        |file: OnnxFile<'_>| Ok((Model::open_on(gpu, file.graph()?, Cpu::configured())?, file.outputs()));
    let start = Instant::now();
    let (model, ports) = match OnnxFile::open(&folder.join("model.onnx")).and_then(open) {
        Ok(opened) => opened,
        Err(error) => return Verdict::Refused(error.to_string().replace(&*folder.to_string_lossy(), "")),
    };
    let opening = start.elapsed();
    let [inputs, expected] =
        ["inputs.safetensors", "expected.safetensors"].map(|name| named_tensors(&folder.join(name)));
    let criterion: Criterion = serde_json::from_slice(&fs::read(folder.join("case.json")).unwrap()).unwrap();
    let start = Instant::now();
    let outputs = model.run(&Vec::from_iter(model.inputs().iter().map(|(name, _)| &inputs[name])));
    let times = [opening, start.elapsed()];
    let judged = outputs.map_err(|error| error.to_string()).and_then(|outputs| {
        let pairs = ports.iter().zip(&outputs).map(|(port, got)| (&*port.name, got, &expected[&port.name]));
        criterion.judge(&Vec::from_iter(pairs))
    });
    judged.map_or_else(Verdict::Wrong, |error| Verdict::Passed(error, times))
}

/// Runs the cases in the folder that `variable` names, and reports straight to the stream.
fn run_all(gpu: Gpu, variable: &str) -> Tally {
    let only = env::var("REMX_ONNX_ONLY").unwrap_or_default();
    let name_of = |folder: &PathBuf| folder.file_name().unwrap().to_string_lossy().into_owned();
    let mut folders =
        Vec::from_iter(fs::read_dir(prepared(variable)).unwrap().map(|entry| entry.unwrap().path()));
    folders.retain(|folder| {
        folder.join("case.json").is_file() && only.split(',').any(|part| name_of(folder).contains(part))
    });
    folders.sort();
    let (mut tally, mut report) = (Tally::default(), std::io::stderr());
    for folder in &folders {
        let verdict = panic::catch_unwind(panic::AssertUnwindSafe(|| verdict(gpu, folder)))
            .unwrap_or_else(|_| Verdict::Wrong("a panic".into()));
        let (count, remark) = match verdict {
            Verdict::Passed(error, [opening, running]) => {
                let figures =
                    format!("passed: error {error:.2e}, opening {opening:.0?}, first run {running:.0?}");
                (&mut tally.passed, (variable == "REMX_ONNX_CASES").then_some(figures))
            }
            Verdict::Refused(why) => (&mut tally.refused, Some(format!("REFUSED: {why}"))),
            Verdict::Wrong(_) if DISPUTED.contains(&&*name_of(folder)) => (&mut tally.disputed, None),
            Verdict::Wrong(how) => (&mut tally.wrong, Some(format!("WRONG: {how}"))),
        };
        *count += 1;
        remark.iter().for_each(|remark| writeln!(report, "{} {remark}", name_of(folder)).unwrap());
    }
    let Tally { passed, refused, disputed, wrong } = tally;
    writeln!(report, "{variable}: {passed} passed, {refused} refused, {disputed} disputed, {wrong} wrong")
        .unwrap();
    tally
}

fn runs_everything() -> bool {
    env::var("REMX_ONNX_ONLY").unwrap_or_default().is_empty()
}

#[test]
#[ignore = "needs ../shared"]
fn node_tests_pass_or_are_refused() {
    let tally = run_all(None, "REMX_ONNX_NODES");
    assert_eq!(tally.wrong, 0);
    assert!(tally.passed >= FEWEST_NODE_TESTS_PASSED || !runs_everything());
}

#[test]
#[ignore = "slow, and needs ../shared"]
fn real_models_match_onnx_runtime() {
    let tally = run_all(None, "REMX_ONNX_CASES");
    assert_eq!((tally.refused, tally.wrong), (0, 0));
    assert!(tally.passed > 0 || !runs_everything());
}

#[test]
#[ignore = "slow, and needs ../shared and a GPU or its emulator"]
fn large_set_of_node_tests_on_a_gpu() {
    let tally = run_all(Target::Gpu.gpu().map(|gpu| (gpu, Precision::Float32)), "REMX_ONNX_NODES");
    assert_eq!(tally.wrong, 0);
    assert!(tally.passed >= FEWEST_NODE_TESTS_PASSED || !runs_everything());
}

#[test]
#[ignore = "slow, and needs ../shared"]
fn real_models_leave_a_gpu_only_where_shapes_depend_on_data() {
    let on_host = |name: &str, precision| {
        let folder = prepared("REMX_ONNX_CASES").join(name);
        let (file, inputs) = (
            OnnxFile::open(&folder.join("model.onnx")).unwrap(),
            named_tensors(&folder.join("inputs.safetensors")),
        );
        let shapes = Vec::from_iter(file.inputs().iter().map(|port| inputs[&port.name].shape()));
        host_steps(file.graph().unwrap(), precision, &shapes)
    };
    let planned = "resnet50 vit-base minilm detr-resnet50 rtdetr-v2-r18 yolo11n dinov2-small mobilenet-v3-fp16 ppocr-det yolo26n yolov8n-nudenet";
    for precision in [Precision::Float32, Precision::Float16] {
        planned.split(' ').for_each(|name| assert_eq!(on_host(name, precision), [""; 0], "{name}"));
    }
    for name in ["yolov8n-nms", "ssdlite"] {
        let mut always = on_host(name, Precision::Float32);
        always.retain(|step| !step.contains("when small"));
        assert_eq!(always, [""; 0], "{name}");
    }
}
