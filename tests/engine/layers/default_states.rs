//! A recurrent cell's default state is zeros of an unknown batch size, which only a later step reveals.

use remx::cpu::Cpu;
use remx::tensor::Tensor;

use crate::networks::Network;
use crate::support::compare;

/// `layers` of a state of `batch` images, plus the data.
fn run(layers: &[&str], batch: usize, data: [usize; 4]) -> Vec<Tensor> {
    let (mut network, input) = Network::new(1, &data);
    let state = network.apply(&format!("_zeros shape=({batch},4,5,6)"), &[]);
    let state = network.chain(layers, &state);
    let gates = network.apply("elemwise_add", &[&input, &state]);
    network.outputs.push(gates);
    let model = network.open(&network.symbol(), Cpu::configured()).unwrap();
    model.run(&[&network.data]).unwrap()
}

#[test]
fn layers_over_a_default_state_take_their_batch_size_from_the_data() {
    let convolution = "Convolution kernel=(3,3) pad=(1,1) num_filter=8";
    for (layers, shape) in [
        (&[convolution][..], [2, 8, 5, 6]),
        (&[convolution, "BatchNorm", "Activation act_type=tanh", convolution], [3, 8, 5, 6]),
        (&["Deconvolution kernel=(2,2) stride=(2,2) num_filter=3 no_bias=False"], [2, 3, 10, 12]),
        (&["FullyConnected num_hidden=7 flatten=False"], [2, 4, 5, 7]),
        (&[convolution, "Pooling kernel=(2,2)", "softmax axis=1"], [2, 8, 4, 5]),
        (&[convolution, "UpSampling scale=2 sample_type=nearest"], [2, 8, 10, 12]),
        (&[convolution, "_contrib_BilinearResize2D height=3 width=2", "InstanceNorm"], [2, 8, 3, 2]),
    ] {
        let (got, want) = (run(layers, 0, shape), run(layers, shape[0], shape));
        assert_eq!(compare(&got[0], &want[0], 1e-4, 1e-4), Ok(()), "{layers:?}");
    }
}
