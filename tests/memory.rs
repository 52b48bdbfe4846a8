//! What models hold. The counts are the process's, so these checks have one to themselves and run in turn.

#[allow(dead_code)]
#[path = "engine/networks.rs"]
mod networks;

use networks::Network;
use remx::cpu::{Cpu, Isa};
use remx::memory;
use remx::ops::Context;
use remx::tensor::{Array, DType, ShapeMode, Tensor};

#[test]
fn models_hold_what_they_need_and_no_more() {
    plans_share_weights_and_stop_growing();
    a_write_packs_only_its_own_layer_again();
    calls_of_many_sizes_leave_one_arena_behind();
}

fn plans_share_weights_and_stop_growing() {
    let (mut network, data) = Network::new(1, &[1, 3, 8, 8]);
    let layer = "Convolution kernel=(1,1) num_filter=256";
    let features = network.chain(&[layer, "BatchNorm", layer, "relu"], &data);
    // Each plan has a constant of its own, as large as the features.
    let places = network.apply("_contrib_arange_like", &[&features]);
    let output = network.apply("elemwise_mul", &[&features, &places]);
    let model = network.open(&output, &Cpu::new(Isa::best(), 1).unwrap()).unwrap();
    let opened = memory::live_bytes();
    model.steps(&[&[1, 3, 1, 1]]).unwrap();
    assert!(memory::live_bytes() - opened < 256 * 256, "a plan holds no copy of the weights");

    // These plans would hold 100 MB together.
    memory::set_cap(opened + (24 << 20));
    for (height, width) in (10..30).flat_map(|height| (5..20).map(move |width| (height, width))) {
        model.steps(&[&[1, 3, height, width]]).unwrap();
    }
    model.run(&[&Tensor::zeros(&[1, 3, 4, 4], DType::F32).unwrap()]).unwrap();
    memory::set_cap(usize::MAX);
}

fn a_write_packs_only_its_own_layer_again() {
    let (mut network, data) = Network::new(1, &[1, 1024]);
    let output =
        network.chain(&["FullyConnected num_hidden=1024", "relu", "FullyConnected num_hidden=4"], &data);
    let tensors = output.variables().0.into_iter().map(|variable| network.value_of(variable.name()).unwrap());
    let arguments = Vec::from_iter(tensors.cloned().map(Array::from));
    let executor =
        output.bind(None, &Vec::from_iter(&arguments), &[], &Context::new(ShapeMode::Legacy)).unwrap();
    executor.forward().unwrap();

    // There is no room to pack the first layer's 4 MB again.
    memory::set_cap(memory::live_bytes() + (2 << 20));
    memory::release_spares();
    let write = |name: &str| network.value_of(name).unwrap().write(|view| view.fill(0.0));
    write("node3_weight");
    write("node3_bias");
    executor.forward().unwrap();
    assert_eq!(*executor.outputs()[0].to_dense().unwrap().to_block::<f32>().unwrap(), [0.0; 4]);
    write("node1_bias");
    assert!(executor.forward().is_err());
    memory::set_cap(usize::MAX);
}

fn calls_of_many_sizes_leave_one_arena_behind() {
    let (mut network, data) = Network::new(1, &[1, 3, 8, 8]);
    let layers = ["Convolution kernel=(1,1) num_filter=64", "Pooling global_pool=True pool_type=max"];
    let output = network.chain(&layers, &data);
    let model = network.open(&output, &Cpu::new(Isa::best(), 1).unwrap()).unwrap();
    memory::release_spares();
    let opened = memory::held_bytes();
    for width in (200..=300).step_by(10) {
        model.run(&[&Tensor::zeros(&[1, 3, 128, width], DType::F32).unwrap()]).unwrap();
    }
    memory::release_common_spares();
    assert!(memory::held_bytes() - opened < model.arena_bytes(&[&[1, 3, 128, 300]]).unwrap() * 5 / 4);
}
