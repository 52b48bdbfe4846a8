//! A damaged ONNX file is refused or runs, and holds no memory afterwards.

use std::cell::Cell;
use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use remx::cpu::{Cpu, Isa};
use remx::onnx::OnnxFile;
use remx::ops::interruptible;
use remx::plan::Model;
use remx::tensor::Tensor;
use remx::tensor::files::safetensors;
use remx::{ErrorKind, memory};

use super::fixtures;

type Inputs = HashMap<String, Tensor>;

/// One altered byte can ask for gigabytes, and the cap is the process's. So the test runs itself in one of its own.
#[test]
fn damage_is_only_ever_an_error() {
    const IS_ALONE: &str = "REMX_TEST_IS_ALONE";
    if env::var_os(IS_ALONE).is_none() {
        let run = this_program()
            .args(["--exact", std::thread::current().name().unwrap()])
            .env(IS_ALONE, "1")
            .output()
            .unwrap();
        let report = String::from_utf8_lossy(&run.stdout);
        return assert!(report.contains(" 1 passed"), "{}: {report}", run.status);
    }
    memory::set_cap(64 << 20);
    let mut faults = Vec::new();
    for (name, runs) in fixtures::runs() {
        let bytes = fs::read(fixtures::path(&name)).unwrap();
        // What follows the first opset is optional, so a file that ends there is a whole model.
        let whole = bytes.windows(5).position(|window| window == b"\x42\x04\x0A\x00\x10").unwrap();
        let mut lens = (0..whole).step_by(bytes.len().div_ceil(200));
        assert!(lens.all(|len| open_and_run(&bytes[..len], &runs[0].inputs).is_err()), "{name}");
        faults.extend(panics(&name, &bytes, &runs[0].inputs, if cfg!(debug_assertions) { 50 } else { 300 }));
    }
    // ONNX's node tests bring every other operator.
    for entry in env::var_os("REMX_ONNX_NODES").and_then(|root| fs::read_dir(root).ok()).into_iter().flatten()
    {
        let folder = entry.unwrap().path();
        if folder.to_string_lossy().contains("_expanded") {
            continue;
        }
        let (names, tensors) = safetensors::load(&folder.join("inputs.safetensors")).unwrap();
        let bytes = fs::read(folder.join("model.onnx")).unwrap();
        faults.extend(panics(
            &folder.to_string_lossy(),
            &bytes,
            &names.into_iter().zip(tensors).collect(),
            30,
        ));
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    a_description_counts_towards_the_cap();
    assert_eq!(memory::live_bytes(), 0);
}

/// An emulator does not follow into a child, so the child goes through Cargo's runner too.
fn this_program() -> Command {
    let variable = format!("CARGO_TARGET_{}_UNKNOWN_LINUX_GNU_RUNNER", env::consts::ARCH.to_uppercase());
    let runner = env::var(variable).unwrap_or_default();
    let mut words = runner.split_whitespace().map(PathBuf::from).chain([env::current_exe().unwrap()]);
    let mut command = Command::new(words.next().unwrap());
    command.args(words);
    command
}

fn a_description_counts_towards_the_cap() {
    // Each three bytes are an empty function.
    let bytes = [0xCA, 0x01, 0].repeat(1 << 20);
    assert!(matches!(
        open_and_run(&bytes, &Inputs::new()).unwrap_err().kind(),
        ErrorKind::OutOfMemory { .. }
    ));
}

fn open_and_run(bytes: &[u8], inputs: &Inputs) -> remx::Result<()> {
    let data = fs::read(fixtures::path("external.data")).unwrap();
    let file = OnnxFile::from_bytes("damaged", bytes, HashMap::from([("external.data", &*data)]))?;
    file.external_files()?;
    // An altered loop may be endless.
    let patience = Cell::new(10);
    let has_run_out = move || patience.replace(patience.get() - 1) <= 0;
    interruptible(has_run_out, || {
        let model = Model::open(file.graph()?, &Cpu::new(Isa::best(), 1)?)?;
        let outputs =
            model.run(&Vec::from_iter(model.inputs().iter().filter_map(|(name, _)| inputs.get(name))))?;
        assert_eq!(outputs.len(), file.outputs().len());
        Ok(())
    })
}

/// The alterations that end in a panic.
fn panics(name: &str, bytes: &[u8], inputs: &Inputs, attempts: usize) -> Vec<String> {
    let mut random = Pcg64::seed_from_u64(bytes.len() as u64);
    // Names and lengths mostly break the parse, and small numbers reach the operators.
    let numbers = Vec::from_iter(
        (1..bytes.len()).filter(|&at| bytes[at] < 32 && [0x08, 0x10, 0x18, 0x40].contains(&bytes[at - 1])),
    );
    let attempt = |_| {
        let mut altered = bytes.to_vec();
        let mut change = || match random.random_range(0..3) {
            0 => (random.random_range(0..bytes.len()), random.random()),
            _ => (numbers[random.random_range(0..numbers.len())], random.random_range(0..12)),
        };
        let changes = [change(), change()];
        let changes = &changes[..random.random_range(1..=2)];
        changes.iter().for_each(|&(at, byte)| altered[at] = byte);
        let outcome = catch_unwind(AssertUnwindSafe(|| open_and_run(&altered, inputs)));
        outcome.is_err().then(|| format!("{name}: {changes:?}"))
    };
    (0..attempts).filter_map(attempt).collect()
}
