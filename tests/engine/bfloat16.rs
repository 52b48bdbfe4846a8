//! Whole models in bfloat16, on the software models of the instructions and on this processor if it has them.

use remx::cpu::{Bf16Unit, Cpu, Isa, Precision};

use crate::networks::Network;
use crate::support::compare;

#[test]
fn wide_layers_multiply_in_bfloat16_and_stay_near_float32() {
    let (mut network, data) = Network::new(1, &[2, 3, 6, 5]);
    let first = network.chain(&["Convolution kernel=(3,3) pad=(1,1) num_filter=32", "relu"], &data);
    let second = network.chain(&["Convolution kernel=(3,3) pad=(1,1) num_filter=32", "BatchNorm"], &first);
    let sum = network.apply("elemwise_add", &[&second, &first]);
    let head = [
        "Convolution kernel=(3,3) num_filter=32 num_group=32",
        "Convolution kernel=(1,1) stride=(2,2) num_filter=40",
        "LeakyReLU act_type=prelu",
        "FullyConnected num_hidden=33",
    ];
    let output = network.chain(&head, &sum);
    let plain = Cpu::new(Isa::best(), 2).unwrap();
    let exact = network.open(&output, &plain).unwrap().run(&[&network.data]).unwrap();

    // The first layer and the depthwise one are too thin, and only tiles beat Winograd's method.
    let modelled = Bf16Unit::MODELS.map(|unit| plain.clone().with_bf16_unit(unit));
    let real = plain.clone().with_precision(Precision::BFloat16).map(|cpu| (cpu, 2..=3));
    for (cpu, layers) in modelled.into_iter().zip([2..=2, 3..=3]).chain(real) {
        let model = network.open(&output, &cpu).unwrap();
        let steps = model.steps(&[network.data.shape()]).unwrap();
        let coarse = steps.iter().filter(|step| step.operator.starts_with("bfloat16"));
        assert!(layers.contains(&coarse.count()), "{steps:?}");
        let outputs = model.run(&[&network.data]).unwrap();
        compare(&outputs[0], &exact[0], 0.0, 0.02).unwrap();
        compare(&outputs[0], &exact[0], 0.0, 1e-5).unwrap_err();
    }
}

#[test]
fn a_precision_that_cannot_be_had_is_refused_by_name() {
    for precision in [Precision::BFloat16, Precision::Float16, Precision::Tf32] {
        let refusal = Cpu::new(Isa::Portable, 1).unwrap().with_precision(precision).err().unwrap();
        assert!(refusal.to_string().starts_with(&format!("{} needs", precision.name())), "{refusal}");
    }
}
