//! Planned graphs on a device.

use std::thread;

use remx::cuda::{Precision, live_bytes};
use remx::mxnet::invoke;
use remx::plan::Model;
use remx::tensor::{Array, Tensor};

use crate::networks::Network;
use crate::support::compare;
use crate::{Gpu, context, fallbacks};

const TOLERANCE: f64 = 3e-4;

pub fn open(gpu: Option<Gpu>, network: &Network) -> Model {
    open_with(gpu.map(|gpu| (gpu, Precision::Float32)), network)
}

fn open_with(gpu: Option<(Gpu, Precision)>, network: &Network) -> Model {
    Model::open_on(gpu, network.graph(&network.symbol()).unwrap(), context().cpu).unwrap()
}

fn assert_close(got: &[Tensor], want: &[Tensor]) {
    assert_eq!(got.len(), want.len());
    got.iter().zip(want).for_each(|(got, want)| assert_eq!(compare(got, want, TOLERANCE, TOLERANCE), Ok(())));
}

fn transformed(data: &Tensor, operator: &str, setting: (&str, &str)) -> Tensor {
    invoke(operator, &[setting], &[&data.clone().into()], &context()).unwrap()[0].to_dense().unwrap()
}

fn batch_of(data: &Tensor, times: usize) -> Tensor {
    transformed(data, "tile", ("reps", &format!("({times},1,1,1)")))
}

/// The first call is plain, the second records, and the third replays. Each has another input.
fn check_calls(gpu: Gpu, network: &Network) {
    let (on_gpu, on_cpu) = (open(Some(gpu), network), open(None, network));
    for scale in ["1", "-0.5", "2"] {
        let data = transformed(&network.data, "_mul_scalar", ("scalar", scale));
        assert_close(&on_gpu.run(&[&data]).unwrap(), &on_cpu.run(&[&data]).unwrap());
    }
}

pub fn matches_the_cpu(gpu: Gpu, network: &Network) -> String {
    check_calls(gpu, network);
    assert_eq!(fallbacks::warnings(), [""; 0]);
    format!("input {}, all on the device", network.data.spec())
}

fn check_executor(gpu: Gpu, network: &Network) {
    let symbol = network.symbol();
    let (arguments, states) = symbol.variables();
    let [arguments, states] = [arguments, states].map(|variables| {
        let label = Tensor::zeros(&network.data.shape()[..1], network.data.dtype()).unwrap();
        let values = variables.iter().map(|variable| network.value_of(variable.name()).unwrap_or(&label));
        Vec::from_iter(values.map(|value| Array::from(value.clone()).placed(Some(gpu)).unwrap()))
    });
    let [arguments, states] = [&arguments, &states].map(Vec::from_iter);
    let executor = symbol.bind(Some(gpu), &arguments, &states, &context()).unwrap();
    let outputs = executor.outputs();
    executor.forward().unwrap();
    let got = Vec::from_iter(outputs.iter().map(|output| output.to_dense().unwrap()));
    assert_close(&got, &open(None, network).run(&[&network.data]).unwrap());
}

pub fn generated(gpu: Gpu, count: u64) -> String {
    for network in (0..count).map(Network::random) {
        check_calls(gpu, &network);
        check_executor(gpu, &network);
    }
    let logged = fallbacks::warnings();
    assert!(logged.iter().all(|warning| warning.starts_with("Pad(")), "{logged:?}");
    format!("{count}, as models and as executors")
}

fn small_network(channels: usize, size: usize) -> Network {
    let (mut network, data) = Network::new(3, &[1, channels, size, size]);
    let layer = format!("Convolution kernel=(3,3) num_filter={channels}");
    network.outputs = vec![network.chain(&[&layer, "relu", "FullyConnected num_hidden=16"], &data)];
    network
}

pub fn concurrent(gpu: Gpu) -> String {
    const CALLERS: usize = 12;
    let network = small_network(4, 8);
    let (on_gpu, on_cpu) = (open(Some(gpu), &network), open(None, &network));
    let call = |caller: usize, data: &Tensor| {
        let data = transformed(data, "_plus_scalar", ("scalar", &caller.to_string()));
        for data in (0..30).map(|round| batch_of(&data, 1 + (caller + round / 4) % 10)) {
            assert_close(&on_gpu.run(&[&data]).unwrap(), &on_cpu.run(&[&data]).unwrap());
        }
    };
    thread::scope(|scope| {
        for caller in 0..CALLERS {
            let (call, data) = (&call, &network.data);
            scope.spawn(move || call(caller, data));
        }
    });
    assert_eq!(fallbacks::warnings(), [""; 0]);
    format!("{CALLERS} callers with changing batch sizes")
}

pub fn keep_memory_flat(gpu: Gpu) -> String {
    const CALLS: usize = 10_000;
    let used = || (gpu.used_bytes().unwrap(), live_bytes());
    let (at_first, network) = (used(), small_network(2, 4));
    let (model, batches) = (open(Some(gpu), &network), [1, 2].map(|size| batch_of(&network.data, size)));
    let call = |index: usize| {
        let output = Array::from(model.run(&[&batches[index % 2]]).unwrap().remove(0));
        invoke("relu", &[], &[&output.placed(Some(gpu)).unwrap()], &context()).unwrap();
    };
    (0..10).for_each(call);
    let warm = used();
    (0..CALLS).for_each(call);
    assert_eq!(used(), warm);
    drop(model);
    assert_eq!(used(), at_first);
    format!("{} bytes before and after {CALLS} calls, and given back", warm.0)
}
