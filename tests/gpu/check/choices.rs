//! Trials, the cache on disk, and finding the libraries. Each case needs a process of its own.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use remx::cuda::Device;
use tempfile::tempdir;

use crate::networks::Network;
use crate::support::compare;
use crate::{Gpu, models};

/// The argument with which this program does `run_layers` alone.
pub const CHILD: &str = "--layers";
const LAYERS: usize = 3;

/// Compares a small network with the CPU, and prints what it took to get ready.
pub fn run_layers() {
    let gpu = Device::get(0).unwrap_or_else(|error| panic!("{error}"));
    let (mut network, data) = Network::new(5, &[2, 8, 6, 6]);
    let x = network.chain(&["Convolution kernel=(3,3) pad=(1,1) num_filter=8", "relu"], &data);
    let y = network.apply("Convolution kernel=(1,1) num_filter=8", &[&x]);
    let sum = network.apply("elemwise_add", &[&x, &y]);
    network.outputs = vec![network.chain(&["relu", "FullyConnected num_hidden=32"], &sum)];
    let [got, want] = [Some(gpu), None].map(|gpu| models::open(gpu, &network).run(&[&network.data]).unwrap());
    assert_eq!(compare(&got[0], &want[0], 1e-4, 1e-4), Ok(()));
    let took = gpu.preparation();
    println!("{:?}", [took.compiled, took.searched, took.recalled, took.failed, took.differed, took.plain]);
}

#[derive(Debug)]
struct Took {
    compiled: usize,
    searched: usize,
    recalled: usize,
    failed: usize,
    differed: usize,
    plain: usize,
}

/// The error is what the process printed. It must not have been killed.
fn attempt(cache: &Path, variables: &[(&str, &str)]) -> Result<Took, String> {
    let mut child = Command::new(env::current_exe().unwrap());
    let output =
        child.arg(CHILD).env("REMX_CUDA_CACHE", cache).envs(variables.iter().copied()).output().unwrap();
    assert!(output.status.code().is_some(), "{output:?}");
    let [compiled, searched, recalled, failed, differed, plain]: [usize; 6] =
        serde_json::from_slice(&output.stdout).map_err(|_| String::from_utf8_lossy(&output.stderr))?;
    Ok(Took { compiled, searched, recalled, failed, differed, plain })
}

pub fn is_emulated(gpu: Gpu) -> bool {
    gpu.name() == "an emulator"
}

pub fn are_cached_and_rebuilt() -> String {
    let cache = tempdir().unwrap();
    let run = || attempt(cache.path(), &[]).unwrap();
    let assert_cold = |took: Took| assert!(took.compiled > 0 && took.searched == LAYERS, "{took:?}");
    let assert_warm = |took: Took| assert_eq!((took.compiled, took.searched, took.recalled), (0, 0, LAYERS));
    assert_cold(run());
    assert_warm(run());
    let damages: [fn(&mut Vec<u8>); 3] =
        [|bytes| *bytes.last_mut().unwrap() ^= 1, |bytes| bytes.truncate(bytes.len() / 2), Vec::clear];
    for damage in damages {
        for file in fs::read_dir(cache.path()).unwrap().map(|entry| entry.unwrap().path()) {
            let mut bytes = fs::read(&file).unwrap();
            damage(&mut bytes);
            fs::write(&file, bytes).unwrap();
        }
        assert_cold(run());
    }
    assert_warm(run());
    let file = cache.path().join("no folder");
    fs::write(&file, "").unwrap();
    assert_cold(attempt(&file, &[]).unwrap());
    "reused, rebuilt after three kinds of damage, and done without".into()
}

pub fn shun_a_faulty_library(gpu: Gpu) -> String {
    if !is_emulated(gpu) {
        return format!("only the emulator can be made faulty. So far: {:?}", gpu.preparation());
    }
    // So no other check has passed only because its work was left to the plain kernels.
    let so_far = gpu.preparation();
    assert_eq!((so_far.failed, so_far.differed), (0, 0));

    let with_fault = |cache: &Path, fault| attempt(cache, &[("EMULATED_FAULT", fault)]).unwrap();
    let trusting = tempdir().unwrap();
    assert_eq!(with_fault(trusting.path(), "none").plain, 0);
    for fault in ["wrong", "silent", "coarse", "failing"] {
        for took in [with_fault(tempdir().unwrap().path(), fault), with_fault(trusting.path(), fault)] {
            let refused = if fault == "failing" { took.failed } else { took.differed };
            assert!(took.plain == LAYERS && took.recalled == 0 && refused >= LAYERS, "{fault}: {took:?}");
        }
    }
    let took = with_fault(trusting.path(), "first");
    assert!(took.plain == 0 && took.searched == LAYERS && took.differed >= LAYERS, "{took:?}");
    assert_eq!(with_fault(trusting.path(), "first").recalled, LAYERS);
    "wrong, missing and rounded values and errors, also where the cache names the library".into()
}

/// The emulator's driver is for CUDA 13.
pub fn name_what_is_missing(gpu: Gpu) -> String {
    let Some(emulator) = env::var_os("LD_LIBRARY_PATH").filter(|_| is_emulated(gpu)) else {
        return "only the emulator's libraries can be taken away".into();
    };
    let without = |name: &str, architecture| {
        let folder = tempdir().unwrap();
        let files = fs::read_dir(&emulator).unwrap().map(Result::unwrap).filter(|file| file.path().is_file());
        for file in files.filter(|file| !file.file_name().to_string_lossy().starts_with(name)) {
            fs::copy(file.path(), folder.path().join(file.file_name())).unwrap();
        }
        let path = folder.path().to_str().unwrap();
        attempt(folder.path(), &[("LD_LIBRARY_PATH", path), ("EMULATED_ARCHITECTURE", architecture)])
            .unwrap_err()
    };
    let error = without("libcudnn_graph", "90");
    assert!(error.contains("libcudnn_graph.so.9") && error.contains("nvidia-cudnn-cu13"), "{error}");
    let error = without("libcublasLt", "70");
    assert!(error.contains("libcublasLt") && error.contains("nvidia-cuda-nvrtc-cu12"), "{error}");
    "a part of cuDNN, and CUDA 12 for sm_70".into()
}
