use std::path::{Path, PathBuf};

use parking_lot::{Mutex, MutexGuard};
use remx::cpu::{Cpu, Isa};
use remx::cuda::{Device, Precision};
use remx::graph::Graph;
use remx::plan::Model;
use remx::tensor::Tensor;

/// What computes in a test.
#[derive(Clone, Copy, Debug)]
pub enum Target {
    Processor(Isa),
    Gpu,
}

impl Target {
    pub fn processors() -> Vec<Self> {
        Isa::available().map(Self::Processor).collect()
    }

    pub fn cpu(self) -> Cpu {
        Cpu::new(if let Self::Processor(isa) = self { isa } else { Isa::best() }, 2).unwrap()
    }

    pub fn gpu(self) -> Option<&'static Device> {
        matches!(self, Self::Gpu).then(|| Device::get(0).unwrap())
    }
}

/// The operators of the steps that a GPU's plan does not always run on the device.
pub fn host_steps(graph: Graph, precision: Precision, shapes: &[&[usize]]) -> Vec<String> {
    let steps = Model::steps_on_any_gpu(graph, precision, shapes, Cpu::configured()).unwrap();
    steps.into_iter().map(|step| step.operator).filter(|operator| operator.ends_with(" on the CPU")).collect()
}

/// A folder of the reference data beside the checkout. A test that reads it is `#[ignore]`d, so that it reports itself
/// skipped unless `make test` has found the data.
pub fn shared(folder: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared").join(folder)
}

/// A folder that `make` fills from the reference data, and names in `variable`.
pub fn prepared(variable: &str) -> PathBuf {
    std::env::var_os(variable).unwrap_or_else(|| panic!("{variable} is not set")).into()
}

pub fn values(tensor: &Tensor) -> Vec<f64> {
    tensor.to_block::<f64>().unwrap().to_vec()
}

pub fn is_close(got: f64, want: f64, rtol: f64, atol: f64) -> bool {
    got == want
        || (got.is_nan() && want.is_nan())
        || (want.is_finite() && (got - want).abs() <= atol + rtol * want.abs())
}

/// Says how `got` differs from `want`, if it does.
pub fn compare(got: &Tensor, want: &Tensor, rtol: f64, atol: f64) -> Result<(), String> {
    if got.spec() != want.spec() {
        return Err(format!("got {}, want {}", got.spec(), want.spec()));
    }
    if rtol == 0.0 && atol == 0.0 && !want.dtype().is_float() {
        let (got, want) = (got.to_block::<i64>().unwrap(), want.to_block::<i64>().unwrap());
        let wrong = got.iter().zip(&*want).position(|(got, want)| got != want);
        return wrong.map_or(Ok(()), |at| Err(format!("element {at} is {}, want {}", got[at], want[at])));
    }
    let (got, want) = (values(got), values(want));
    let wrong = got.iter().zip(&want).position(|(&got, &want)| !is_close(got, want, rtol, atol));
    wrong.map_or(Ok(()), |at| Err(format!("element {at} is {}, want {}", got[at], want[at])))
}

/// Seeds the process's generator, and keeps other tests from drawing until the guard is dropped.
pub fn seeded(seed: u64) -> MutexGuard<'static, ()> {
    static GENERATOR: Mutex<()> = Mutex::new(());
    let guard = GENERATOR.lock();
    remx::ops::seed(seed);
    guard
}
