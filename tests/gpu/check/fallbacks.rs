//! Operators that run through a copy on the host, which only the log reveals.

use log::{LevelFilter, Log, Metadata, Record};
use parking_lot::Mutex;
use remx::mxnet::invoke;
use remx::plan::Model;
use remx::tensor::{Array, Tensor};

use crate::networks::Network;
use crate::support::{compare, values};
use crate::{Gpu, context, models};

static WARNINGS: Warnings = Warnings(Mutex::new(Vec::new()));

struct Warnings(Mutex<Vec<String>>);

impl Log for Warnings {
    fn enabled(&self, _: &Metadata<'_>) -> bool {
        true
    }

    fn log(&self, record: &Record<'_>) {
        self.0.lock().push(record.args().to_string());
    }

    fn flush(&self) {}
}

pub fn listen() {
    log::set_logger(&WARNINGS).unwrap();
    log::set_max_level(LevelFilter::Warn);
}

/// Those since the last call.
pub fn warnings() -> Vec<String> {
    std::mem::take(&mut WARNINGS.0.lock())
}

pub fn are_right_and_logged_once(gpu: Gpu) -> String {
    let erfs =
        Array::from(Tensor::from_slice(&[3], &[0.0, 1.0, -1.0_f32]).unwrap()).placed(Some(gpu)).unwrap();
    for _ in 0..2 {
        let roots = &invoke("erfinv", &[], &[&erfs], &context()).unwrap()[0];
        assert!(roots.device() == Some(gpu));
        assert_eq!(values(&roots.to_dense().unwrap()), [0.0, f64::INFINITY, f64::NEG_INFINITY]);
    }
    let logged = warnings();
    assert!(matches!(&logged[..], [only] if only.starts_with("erfinv(")), "{logged:?}");

    let (mut network, data) = Network::new(1, &[6, 2]);
    let mask = network.chain(&["slice_axis axis=1 begin=0 end=1", "Reshape shape=(-1,)", "relu"], &data);
    let inverted = network.chain(&["tanh", "erfinv", "exp"], &data);
    let rows = network.apply("_contrib_boolean_mask", &[&inverted, &mask]);
    let output = network.apply("negative", &[&rows]);
    network.outputs.extend([inverted, output]);
    assert_eq!(network.symbol().operators_without_gpu_kernel().unwrap(), ["erfinv"]);
    let (on_gpu, on_cpu) = (models::open(Some(gpu), &network), models::open(None, &network));
    for _ in 0..3 {
        let run = |model: &Model| model.run(&[&network.data]).unwrap();
        for (got, want) in run(&on_gpu).iter().zip(&run(&on_cpu)) {
            assert_eq!(compare(got, want, 1e-5, 1e-5), Ok(()));
        }
    }
    assert_eq!(warnings(), [""; 0]);
    "a call, and a plan with a data-dependent shape".into()
}
