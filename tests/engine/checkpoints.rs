//! Real checkpoints against MXNet's outputs, on every instruction set that the processor has.

use std::path::{Path, PathBuf};

use remx::cpu::{Cpu, Isa};
use remx::format::params;
use remx::graph::{Model, Symbol};
use remx::ops::Context;
use remx::tensor::{ShapeMode, Tensor};
use serde::Deserialize;

use crate::support::{compare, is_close, shared, values};

#[derive(Deserialize)]
struct Case {
    compare: String,
    rtol: f64,
    atol: f64,
    #[serde(default)]
    box_atol: f64,
}

fn check(folder: &Path, isa: Isa) -> Result<(), Box<dyn std::error::Error>> {
    let case: Case = serde_json::from_slice(&std::fs::read(folder.join("case.json"))?)?;
    let (mut described, mut inputs) = (Vec::new(), Vec::new());
    for (name, input) in params::load(&folder.join("inputs.params"))?.into_named() {
        described.push((name, input.spec().dtype()));
        inputs.push(input.to_dense()?);
    }
    let symbol = Symbol::load(&folder.join("model-symbol.json"))?;
    let context = Context { cpu: &Cpu::new(isa, 2)?, mode: ShapeMode::Legacy };
    let model = Model::open(&symbol, params::load(&folder.join("model-0000.params"))?, &described, &context)?;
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

fn check_all(parent: &Path) {
    let mut folders: Vec<_> = parent.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    folders.retain(|folder| folder.join("expected.params").exists());
    assert!(!folders.is_empty(), "{} holds no cases", parent.display());
    let failure = |folder: &PathBuf| {
        Isa::available().find_map(|isa| {
            check(folder, isa).err().map(|how| format!("{} on {isa:?}: {how}", folder.display()))
        })
    };
    let failures: Vec<_> = folders.iter().filter_map(failure).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn trained() {
    if let Some(folder) = shared("checkpoints/trained") {
        check_all(&folder);
    }
}

#[test]
#[ignore = "slow; REMX_GRAPHS names the folder of materialised graphs"]
fn large_graphs() {
    match std::env::var_os("REMX_GRAPHS") {
        Some(folder) => check_all(Path::new(&folder)),
        None => crate::support::skip("REMX_GRAPHS is not set"),
    }
}
