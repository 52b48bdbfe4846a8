//! The kernels on layer shapes of real networks. Throughput counts the direct method's floating-point
//! operations, so Winograd can exceed the processor's peak.

use criterion::{BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use remx::cpu::{
    Activation, Algorithm, ConvGeometry, ConvWeights, Cpu, DeconvWeights, DenseWeights, Extent, Function,
    Gemm, Isa, Padding, Pooling, Separable, Tail, Window, pool, softmax, transpose,
};

fn values(len: usize) -> Vec<f32> {
    (0..len).map(|index| (index * 7919 % 201) as f32 / 100.0 - 1.0).collect()
}

fn image(side: usize) -> Extent {
    Extent { batch: 1, height: side, width: side }
}

fn window(kernel: usize, stride: usize) -> Window {
    Window {
        kernel: [kernel; 2],
        stride: [stride; 2],
        dilation: [1; 2],
        padding: [Padding::even((kernel - 1) / 2); 2],
    }
}

fn geometry([in_channels, out_channels, groups, kernel, stride]: [usize; 5]) -> (ConvGeometry, Vec<f32>) {
    let weights = values(in_channels / groups * out_channels * kernel * kernel);
    (ConvGeometry { in_channels, out_channels, groups, window: window(kernel, stride) }, weights)
}

fn layer(shape: [usize; 5]) -> ConvWeights {
    let (geometry, weights) = geometry(shape);
    ConvWeights::pack(Cpu::configured(), geometry, &weights, None, None).unwrap()
}

/// Times `kernel(cpu, input, output)` on one thread and on two, as it runs inside a forward pass.
fn measure(
    criterion: &mut Criterion,
    name: &str,
    work: usize,
    lens: [usize; 2],
    kernel: impl Fn(&Cpu, &[f32], &mut [f32]),
) {
    let [input, mut output] = lens.map(values);
    let mut group = criterion.benchmark_group(name);
    group.throughput(Throughput::Elements(work as u64));
    for threads in [1, 2] {
        let cpu = Cpu::new(Isa::best(), threads).unwrap().with_own_scratch();
        group.bench_function(BenchmarkId::new("threads", threads), |bencher| {
            cpu.enter(|cpu| bencher.iter(|| kernel(cpu, &input, &mut output)));
        });
    }
}

fn convolutions(criterion: &mut Criterion) {
    for (name, side, shape, algorithm) in [
        ("first layer", 224, [3, 64, 1, 7, 2], Algorithm::Fastest),
        ("1x1", 28, [512, 128, 1, 1, 1], Algorithm::Fastest),
        ("3x3 direct", 56, [64, 64, 1, 3, 1], Algorithm::Direct),
        ("3x3 on a large map", 56, [64, 64, 1, 3, 1], Algorithm::Fastest),
        ("3x3 on a small map", 7, [512, 512, 1, 3, 1], Algorithm::Fastest),
        ("grouped", 28, [256, 256, 32, 3, 1], Algorithm::Fastest),
        ("depthwise", 56, [144, 144, 144, 3, 1], Algorithm::Fastest),
    ] {
        let ([inputs, outputs, groups, kernel, _], layer) = (shape, layer(shape).with_algorithm(algorithm));
        let output_len = layer.geometry().output(image(side)).pixels() * outputs;
        let work = 2 * output_len * inputs / groups * kernel * kernel;
        measure(criterion, name, work, [side * side * inputs, output_len], |cpu, input, output| {
            layer.run(cpu, input, image(side), Activation::Relu.into(), output).unwrap();
        });
    }

    let [expand, depthwise, project] =
        [[24, 144, 1, 1, 1], [144, 144, 144, 3, 1], [144, 24, 1, 1, 1]].map(layer);
    let relu6 = Activation::Clip { min: 0.0, max: 6.0 };
    let block =
        Separable { expand: Some((&expand, relu6)), depthwise: (&depthwise, relu6), project: &project };
    measure(
        criterion,
        "inverted residual",
        2 * 56 * 56 * 144 * (24 + 9 + 24),
        [56 * 56 * 24; 2],
        |cpu, input, output| {
            block.run(cpu, input, image(56), Tail::default(), output).unwrap();
        },
    );

    let (geometry, weights) = geometry([256, 128, 1, 4, 2]);
    let layer = DeconvWeights::pack(Cpu::configured(), geometry, &weights, None, None).unwrap();
    measure(
        criterion,
        "deconvolution",
        2 * 32 * 32 * weights.len(),
        [32 * 32 * 256, 64 * 64 * 128],
        |cpu, input, output| {
            layer.run(cpu, input, image(32), [64, 64], Tail::default(), output).unwrap();
        },
    );
}

fn products(criterion: &mut Criterion) {
    for (m, n, k) in [(384, 768, 768), (1024, 1024, 1024), (1, 1000, 2048)] {
        let (weights, lens) = (values(n * k), [m * k, m * n]);
        let layer = DenseWeights::pack(Cpu::configured(), n, k, &weights, None, None).unwrap();
        measure(criterion, &format!("dense {m}x{n}x{k}"), 2 * m * n * k, lens, |cpu, input, output| {
            layer.run(cpu, input, m, Tail::default(), output).unwrap();
        });
        measure(criterion, &format!("gemm {m}x{n}x{k}"), 2 * m * n * k, lens, |cpu, input, output| {
            Gemm::new(m, n, k).run(cpu, input, &weights, output).unwrap();
        });
    }
}

fn streams(criterion: &mut Criterion) {
    let len = 112 * 112 * 64;
    measure(criterion, "max pool", len, [len, len / 4], |cpu, input, output| {
        pool(cpu, Pooling::Max, window(3, 2), input, image(112), 64, [56, 56], output);
    });
    measure(criterion, "transpose", len, [len; 2], |cpu, input, output| {
        transpose(cpu, input, 64, len / 64, output)
    });
    measure(criterion, "softmax", len, [len; 2], |cpu, input, output| softmax(cpu, input, 448, 1.0, output));
    measure(criterion, "gelu", len, [len; 2], |cpu, input, output| Function::Gelu.map(cpu, input, output));
}

criterion_group!(benches, convolutions, products, streams);
criterion_main!(benches);
