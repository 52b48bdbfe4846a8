//! Compares a GPU with the CPU, and times it. It needs nothing but NVIDIA's driver and libraries.

mod arrays;
mod fallbacks;
mod layers;
mod models;
#[allow(dead_code)]
#[path = "../../engine/networks.rs"]
mod networks;
mod operators;
#[allow(dead_code)]
#[path = "../../engine/support.rs"]
mod support;
mod vision;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitCode;
use std::time::Instant;

use remx::cuda::{Device, compile_all};
use remx::ops::Context;
use remx::tensor::ShapeMode;

const USAGE: &str = "usage: gpu-check [--quick | --compile]
  --quick    use small images, and print no latencies
  --compile  only compile the kernels for sm_75 and sm_90, which needs NVRTC and no GPU";

/// The status by which Automake's convention tells a skipped test from a failed one.
const SKIPPED: u8 = 77;

type Gpu = &'static Device;

fn context() -> Context<'static> {
    Context::new(ShapeMode::Legacy)
}

fn main() -> ExitCode {
    match Vec::from_iter(std::env::args().skip(1)).join(" ").as_str() {
        "" => check(false),
        "--quick" => check(true),
        "--compile" => {
            report(&[("compiling for sm_75", &|| compile(75)), ("compiling for sm_90", &|| compile(90))])
        }
        _ => {
            eprintln!("{USAGE}");
            ExitCode::from(2)
        }
    }
}

fn compile(architecture: i32) -> String {
    format!("{} modules", compile_all(architecture).unwrap_or_else(|error| panic!("{error}")))
}

fn check(is_quick: bool) -> ExitCode {
    let gpu = match Device::get(0) {
        Ok(gpu) => gpu,
        Err(error) => {
            println!("SKIPPED, nothing was checked: {error}");
            return ExitCode::from(SKIPPED);
        }
    };
    println!("{gpu} is {}", gpu.name());
    fallbacks::listen();
    let (classifier_size, detector_size) = if is_quick { (33, 65) } else { (224, 512) };
    let status = report(&[
        ("operators", &|| operators::match_the_cpu(gpu)),
        ("core layers", &|| layers::match_the_cpu(gpu)),
        ("host fallback", &|| fallbacks::are_right_and_logged_once(gpu)),
        ("views and copies", &|| arrays::keep_their_values(gpu)),
        ("casts", &|| arrays::convert_as_the_host_does(gpu)),
        ("misuse", &|| arrays::refuse_misuse(gpu)),
        ("generated networks", &|| models::generated(gpu)),
        ("ResNet-50", &|| models::matches_the_cpu(gpu, &vision::resnet50(classifier_size))),
        ("SSD", &|| models::matches_the_cpu(gpu, &vision::ssd(detector_size))),
        ("precisions", &|| models::precisions(gpu)),
        ("concurrent calls", &|| models::concurrent(gpu)),
        ("memory", &|| models::keep_memory_flat(gpu)),
    ]);
    if !is_quick {
        models::print_latencies(gpu, "ResNet-50", &vision::resnet50(classifier_size));
        models::print_latencies(gpu, "SSD", &vision::ssd(detector_size));
    }
    status
}

/// A check panics, or says what it covered.
fn report(checks: &[(&str, &dyn Fn() -> String)]) -> ExitCode {
    let mut status = ExitCode::SUCCESS;
    for (name, check) in checks {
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
