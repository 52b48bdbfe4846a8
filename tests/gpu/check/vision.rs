//! Whole networks with seeded weights.

use remx::mxnet::Symbol;

use crate::networks::Network;

fn normalised(network: &mut Network, x: &Symbol, channels: usize, kernel: usize, stride: usize) -> Symbol {
    let pad = kernel / 2;
    let window = format!("kernel=({kernel},{kernel}) pad=({pad},{pad}) stride=({stride},{stride})");
    network.chain(&[&format!("Convolution {window} num_filter={channels} no_bias=True"), "BatchNorm"], x)
}

fn rectified(network: &mut Network, x: &Symbol, channels: usize, kernel: usize, stride: usize) -> Symbol {
    let x = normalised(network, x, channels, kernel, stride);
    network.apply("relu", &[&x])
}

/// The outputs of the stages of a ResNet that has so many blocks in each.
fn stages(network: &mut Network, data: &Symbol, blocks: &[usize]) -> Vec<Symbol> {
    let stem = rectified(network, data, 64, 7, 2);
    let mut x = network.apply("Pooling kernel=(3,3) stride=(2,2) pad=(1,1) pool_type=max", &[&stem]);
    let mut outputs = Vec::new();
    for (stage, &count) in blocks.iter().enumerate() {
        for block in 0..count {
            let (width, stride) = (64 << stage, if block == 0 && stage > 0 { 2 } else { 1 });
            let y = rectified(network, &x, width, 1, stride);
            let y = rectified(network, &y, width, 3, 1);
            let y = normalised(network, &y, 4 * width, 1, 1);
            let shortcut = if block == 0 { normalised(network, &x, 4 * width, 1, stride) } else { x };
            let sum = network.apply("elemwise_add", &[&y, &shortcut]);
            x = network.apply("relu", &[&sum]);
        }
        outputs.push(x.clone());
    }
    outputs
}

pub fn resnet50(size: usize) -> Network {
    let (mut network, data) = Network::new(1, &[1, 3, size, size]);
    let features = stages(&mut network, &data, &[3, 4, 6, 3]).remove(3);
    let head = ["Pooling global_pool=True pool_type=avg", "FullyConnected num_hidden=1000"];
    network.outputs = vec![network.chain(&head, &features)];
    network
}

/// It gives all probabilities and offsets, and the best detection. The order of the others may hang on rounding.
pub fn ssd(size: usize) -> Network {
    const CLASSES: usize = 21;
    const ANCHORS: usize = 4;
    let (mut network, data) = Network::new(2, &[1, 3, size, size]);
    let mut maps = stages(&mut network, &data, &[1, 1, 1]).split_off(1);
    maps[0] = network.apply("L2Normalization mode=channel", &[&maps[0]]);
    for _ in 0..3 {
        maps.push(rectified(&mut network, &maps[maps.len() - 1], 128, 3, 2));
    }
    let mut gather = |calls: &[&str]| {
        let parts = Vec::from_iter(maps.iter().map(|map| network.chain(calls, map)));
        network.apply("Concat dim=1", &Vec::from_iter(&parts))
    };
    let [scores, offsets] = [CLASSES, 4].map(|values| {
        let layer = format!("Convolution kernel=(3,3) pad=(1,1) num_filter={}", ANCHORS * values);
        gather(&[&layer, "transpose axes=(0,2,3,1)", "Flatten"])
    });
    let anchors = gather(&["_contrib_MultiBoxPrior sizes=(0.2,0.4) ratios=(1,2,0.5)"]);
    let by_class = format!("Reshape shape=(0,-1,{CLASSES})");
    let scores = network.chain(&[&by_class, "transpose axes=(0,2,1)", "softmax axis=1"], &scores);
    let rows = network.apply("_contrib_MultiBoxDetection nms_topk=400", &[&scores, &offsets, &anchors]);
    network.outputs = vec![scores, offsets, network.apply("slice_axis axis=1 begin=0 end=1", &[&rows])];
    network
}

/// Every kind of tail, and the rarer kinds of convolution.
pub fn variety() -> Network {
    const CONVOLUTION: &str = "Convolution kernel=(3,3) pad=(1,1) num_filter=32";
    let (mut network, data) = Network::new(4, &[2, 32, 16, 16]);
    let activations =
        ["relu", "sigmoid", "tanh", "clip a_min=0 a_max=6", "LeakyReLU", "LeakyReLU act_type=gelu"];
    for activation in activations {
        let x = network.chain(&[CONVOLUTION, activation], &data);
        let y = network.chain(&[CONVOLUTION, activation], &x);
        let sum = network.apply("elemwise_add", &[&x, &y]);
        network.outputs.push(sum);
    }
    let x = network.apply(CONVOLUTION, &[&data]);
    let gate = network.apply("sigmoid", &[&x]);
    let silu = network.apply("elemwise_mul", &[&x, &gate]);
    let rare: [&[&str]; 5] = [
        &["Convolution kernel=(3,3) num_filter=32 num_group=32", "relu"],
        &["Convolution kernel=(3,3) dilate=(2,2) num_filter=64 num_group=4"],
        &["Deconvolution kernel=(4,4) stride=(2,2) pad=(1,1) num_filter=16 no_bias=False", "relu"],
        &["Reshape shape=(0,0,-1)", "Convolution kernel=(5,) num_filter=16", "relu"],
        &["Reshape shape=(0,0,4,8,8)", "Convolution kernel=(3,3,3) num_filter=16", "relu"],
    ];
    for calls in rare {
        let output = network.chain(calls, &silu);
        network.outputs.push(output);
    }
    network
}
