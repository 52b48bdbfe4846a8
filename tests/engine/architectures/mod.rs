//! The built-in architectures at a tiny size, against what `record_architectures.py` saw PyTorch give.

use std::collections::BTreeMap;
use std::path::Path;

use remx::cpu::Cpu;
use remx::cuda::{Device, Precision};
use remx::networks::{INPUT, Network};
use remx::plan::Model;
use remx::tensor::Tensor;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::support::{Target, compare, host_steps};

#[derive(Deserialize)]
struct Case {
    config: Value,
    tensors: BTreeMap<String, Vec<usize>>,
    photo: Vec<usize>,
    outputs: BTreeMap<String, Vec<f32>>,
}

fn seeded(name: &str, shape: &[usize]) -> Tensor {
    let (low, high) = name.bytes().fold((1, 0), |(low, high), byte| {
        let low = (low + u32::from(byte)) % 65521;
        (low, (high + low) % 65521)
    });
    let value = |place: usize| {
        let start = (place as u32).wrapping_mul(2_654_435_761).wrapping_add(high << 16 | low);
        let state = (0..2).fold(start, |state, _| (state ^ (state >> 16)).wrapping_mul(73_244_475));
        let value = (state >> 8) as f32 / (1 << 23) as f32 - 1.0;
        match shape {
            [] | [_] => {
                value * 0.25 + if name.ends_with("bias") || name.ends_with("mean") { 0.0 } else { 1.0 }
            }
            _ if name == INPUT => value,
            [_, rest @ ..] => value * (3.0 / rest.iter().product::<usize>() as f32).sqrt(),
        }
    };
    Tensor::from_slice(shape, &Vec::from_iter((0..shape.iter().product()).map(value))).unwrap()
}

impl Case {
    fn named(name: &str) -> Self {
        let file =
            Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/engine/architectures/{name}.json"));
        serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap()
    }

    fn build(&self) -> remx::Result<Network> {
        let tensors = self.tensors.iter().map(|(name, shape)| (name.clone(), seeded(name, shape))).unzip();
        Network::build(self.config.to_string().as_bytes(), tensors)
    }

    fn refusal(&self) -> String {
        self.build().err().unwrap().to_string()
    }
}

fn check(name: &str) {
    check_on(None, name);
}

fn check_on(gpu: Option<(&'static Device, Precision)>, name: &str) {
    let case = Case::named(name);
    let (network, names) = (case.build().unwrap(), Vec::from_iter(case.outputs.keys().map(String::as_str)));
    assert_eq!(network.outputs(), names);
    let model = Model::open_on(gpu, network.into_graph(&names).unwrap(), Cpu::configured()).unwrap();
    let outputs = model.run(&[&seeded(INPUT, &case.photo)]).unwrap();
    for (got, (output, want)) in outputs.iter().zip(&case.outputs) {
        let want = Tensor::from_slice(got.shape(), want).unwrap();
        assert_eq!(compare(got, &want, 2e-4, 2e-4), Ok(()), "{output} of {name}");
    }
}

#[test]
fn detr() {
    ["detr", "detr-dilated"].into_iter().for_each(check);
}

#[test]
fn rt_detr() {
    ["rt-detr", "rt-detr-v2"].into_iter().for_each(check);
}

#[test]
fn resnet() {
    ["resnet", "timm-resnet", "timm-resnext"].into_iter().for_each(check);
}

#[test]
fn vit() {
    ["vit", "vit-bare"].into_iter().for_each(check);
}

#[test]
fn dinov2() {
    ["dinov2", "dinov2-gated"].into_iter().for_each(check);
}

const ONE_OF_EACH: [&str; 5] = ["detr", "rt-detr-v2", "resnet", "vit", "dinov2-gated"];

#[test]
#[ignore = "needs a GPU or its emulator"]
fn all_match_on_a_gpu() {
    let gpu = Target::Gpu.gpu().map(|gpu| (gpu, Precision::Float32));
    ONE_OF_EACH.into_iter().for_each(|name| check_on(gpu, name));
}

#[test]
fn a_gpu_leaves_no_step_to_the_host() {
    for name in ONE_OF_EACH {
        let case = Case::named(name);
        let names = Vec::from_iter(case.outputs.keys().map(String::as_str));
        let graph = case.build().unwrap().into_graph(&names).unwrap();
        for precision in [Precision::Float32, Precision::Float16] {
            assert_eq!(host_steps(graph.clone(), precision, &[&case.photo]), [""; 0], "{name}");
        }
    }
}

#[test]
fn what_is_not_built_is_refused_by_name() {
    let changed = |name: &str, key: &str, value: Value| {
        let mut case = Case::named(name);
        case.config[key] = value;
        case.refusal()
    };
    let refusal = changed("vit", "model_type", json!("swin"));
    assert!(refusal.contains("'swin'") && refusal.contains("optimum-cli export onnx"), "{refusal}");
    assert!(changed("timm-resnet", "architecture", json!("resnetblur18")).contains("'resnetblur18'"));
    assert!(changed("detr", "position_embedding_type", json!("learned")).contains("learned"));
    assert!(changed("vit", "num_hidden_layers", json!(3)).contains("lack the tensor layers.2."));
    assert!(changed("vit", "num_hidden_layers", json!(1)).contains("no place for the tensor layers.1."));
    assert!(changed("vit", "num_attention_heads", json!(0)).contains("num_attention_heads is 0"));
}

#[test]
fn a_transformer_with_fixed_positions_names_the_size_that_it_takes() {
    let graph = Case::named("vit").build().unwrap().into_graph(&["pooler_output"]).unwrap();
    let model = Model::open(graph, Cpu::configured()).unwrap();
    assert_eq!(model.output_specs(&[&[4, 3, 12, 12]]).unwrap()[0].as_ref().unwrap().shape(), [4, 12]);
    assert!(model.output_specs(&[&[1, 3, 16, 16]]).unwrap_err().to_string().contains("takes 3 by 3"));
}
