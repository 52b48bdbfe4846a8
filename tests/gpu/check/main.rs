//! Compares the engine on a GPU with the CPU, below the JVM API. The emulator's tests and the GPU kit both run it.

mod arrays;
mod chains;
mod choices;
mod fallbacks;
mod kernels;
mod layers;
mod models;
#[allow(dead_code)]
#[path = "../../engine/networks.rs"]
mod networks;
mod operators;
mod precisions;
mod rehearsal;
#[allow(dead_code)]
#[path = "../../engine/support.rs"]
mod support;
mod vision;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::process::ExitCode;
use std::time::Instant;

use remx::cuda::{Device, compile_all};
use remx::ops::Context;
use remx::tensor::ShapeMode;

const USAGE: &str = "usage: gpu-check [--quick] [--skip CHECK]... | --compile | --rehearse | --record FOLDER
  --quick    use small images
  --compile  only compile the kernels for sm_75 and sm_90, which needs NVRTC and no GPU
  --rehearse only describe layers to cuDNN and cuBLAS, which needs those and no GPU
  --record   only write down the operators' calls and their inputs, for the JVM to repeat";

/// The status by which Automake's convention tells a skipped test from a failed one.
const SKIPPED: u8 = 77;

type Gpu = &'static Device;
/// It panics, or says what it covered.
type Check<'a> = (&'a str, &'a dyn Fn() -> String);

fn context() -> Context<'static> {
    Context::new(ShapeMode::Legacy)
}

fn main() -> ExitCode {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let mut rest = &Vec::from_iter(arguments.iter().map(String::as_str))[..];
    match *rest {
        ["--compile"] => {
            return report(
                &[],
                &[("compiling for sm_75", &|| compile(75)), ("compiling for sm_90", &|| compile(90))],
            );
        }
        ["--rehearse"] => return report(&[], &[("NVIDIA's libraries", &rehearsal::every_layer_has_engines)]),
        [choices::CHILD] => {
            choices::run_layers();
            return ExitCode::SUCCESS;
        }
        ["--record", folder] => {
            return report(&[], &[("recording", &|| operators::record(Path::new(folder)))]);
        }
        _ => {}
    }
    let (mut is_quick, mut skipped) = (false, Vec::new());
    loop {
        match rest {
            [] => return check(is_quick, &skipped),
            ["--quick", more @ ..] => (is_quick, rest) = (true, more),
            ["--skip", name, more @ ..] => {
                skipped.push(*name);
                rest = more;
            }
            _ => {
                eprintln!("{USAGE}");
                return ExitCode::from(2);
            }
        }
    }
}

fn compile(architecture: i32) -> String {
    format!("{} modules", compile_all(architecture).unwrap_or_else(|error| panic!("{error}")))
}

fn check(is_quick: bool, skipped: &[&str]) -> ExitCode {
    let gpu = match Device::get(0) {
        Ok(gpu) => gpu,
        Err(error) => {
            println!("SKIPPED, nothing was checked: {error}");
            return ExitCode::from(SKIPPED);
        }
    };
    println!("{gpu} is {}", gpu.name());
    fallbacks::listen();
    let (classifier_size, detector_size, networks) = if is_quick { (33, 65, 10) } else { (224, 512, 60) };
    let checks: &[Check<'_>] = &[
        ("operators", &|| operators::match_the_cpu(gpu)),
        ("core layers", &|| layers::match_the_cpu(gpu)),
        ("movement and indexing", &|| kernels::move_as_the_cpu_does(gpu)),
        ("integers", &|| kernels::compute_integers_exactly(gpu)),
        ("lines", &|| kernels::reduce_normalise_and_sort(gpu)),
        ("images and boxes", &|| kernels::sample_and_suppress(gpu)),
        ("attention and recurrence", &|| kernels::attend_and_recur(gpu)),
        ("chains", &|| chains::become_one_kernel(gpu)),
        ("bad values", &|| chains::report_bad_values(gpu)),
        ("shapes that depend on data", &|| chains::run_late_steps(gpu)),
        ("host fallback", &|| fallbacks::are_right_and_logged_once(gpu)),
        ("views and copies", &|| arrays::keep_their_values(gpu)),
        ("casts", &|| arrays::convert_as_the_host_does(gpu)),
        ("misuse", &|| arrays::refuse_misuse(gpu)),
        ("generated networks", &|| models::generated(gpu, networks)),
        ("ResNet-50", &|| models::matches_the_cpu(gpu, &vision::resnet50(classifier_size))),
        ("SSD", &|| models::matches_the_cpu(gpu, &vision::ssd(detector_size))),
        ("tails and rare convolutions", &|| models::matches_the_cpu(gpu, &vision::variety())),
        ("precisions", &|| precisions::are_as_exact_as_their_type(gpu)),
        ("float32 where it is needed", &|| precisions::spare_what_16_bits_cannot_hold(gpu)),
        ("masks in 16 bits", &|| precisions::keep_masks_working(gpu)),
        ("storage", &|| precisions::store_their_type_with_channels_last(gpu)),
        ("concurrent calls", &|| models::concurrent(gpu)),
        ("memory", &|| models::keep_memory_flat(gpu)),
        ("the cache", &choices::are_cached_and_rebuilt),
        ("faulty libraries", &|| choices::shun_a_faulty_library(gpu)),
        ("missing libraries", &|| choices::name_what_is_missing(gpu)),
    ];
    report(skipped, checks)
}

fn report(skipped: &[&str], checks: &[Check<'_>]) -> ExitCode {
    let mut status = ExitCode::SUCCESS;
    for (name, check) in checks.iter().filter(|(name, _)| !skipped.contains(name)) {
        let start = Instant::now();
        match catch_unwind(AssertUnwindSafe(check)) {
            Ok(covered) => println!("ok      {name}: {covered} ({:.1?})", start.elapsed()),
            Err(_) => {
                println!("FAILED  {name}");
                status = ExitCode::FAILURE;
            }
        }
    }
    status
}
