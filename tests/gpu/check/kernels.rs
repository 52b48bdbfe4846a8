//! The core operators against the CPU, at the sizes where a kernel changes its way: packs, tiles, teams and parts.

use std::sync::Arc;

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use remx::graph::Call;
use remx::ops::nn::*;
use remx::ops::tensor::*;
use remx::ops::{Context, Op, Operator};
use remx::tensor::DType::{self, *};
use remx::tensor::{Array, ShapeMode, Tensor};

use crate::support::compare;
use crate::{Gpu, fallbacks};

pub struct Bench {
    gpu: Gpu,
    random: Pcg64,
    calls: usize,
    failures: Vec<String>,
}

impl Bench {
    pub fn new(gpu: Gpu) -> Self {
        Self { gpu, random: Pcg64::seed_from_u64(7), calls: 0, failures: Vec::new() }
    }

    /// From `low` to `high`. A third are multiples of a half, so that there are ties and zeros.
    pub fn between(&mut self, [low, high]: [f64; 2], shape: &[usize], dtype: DType) -> Tensor {
        let value = |index: usize| match self.random.random_range(low..high) {
            value if index.is_multiple_of(3) => ((value * 2.0).floor() / 2.0).max(low),
            value => value,
        };
        let values = Vec::from_iter((0..shape.iter().product()).map(value));
        Tensor::from_slice(shape, &values).unwrap().cast(dtype).unwrap()
    }

    pub fn any(&mut self, shape: &[usize], dtype: DType) -> Tensor {
        self.between(if dtype.is_float() { [-2.0, 2.0] } else { [-300.0, 300.0] }, shape, dtype)
    }

    /// With a NaN and both infinities.
    fn wild(&mut self, shape: &[usize], dtype: DType) -> Tensor {
        let mut values = self.any(shape, F64).to_block::<f64>().unwrap().to_vec();
        for special in [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, -0.0] {
            let at = self.random.random_range(0..values.len());
            values[at] = special;
        }
        Tensor::from_slice(shape, &values).unwrap().cast(dtype).unwrap()
    }

    pub fn run(device: Option<Gpu>, operator: &Op, inputs: &[Tensor]) -> remx::Result<Vec<Tensor>> {
        let inputs =
            Vec::from_iter(inputs.iter().map(|input| Array::from(input.clone()).placed(device).unwrap()));
        let call = Call { name: "a core operator", device, context: &Context::new(ShapeMode::NumPy) };
        call.run(operator, &Vec::from_iter(&inputs), &[])?.iter().map(Array::to_dense).collect()
    }

    fn check(&mut self, operator: impl Operator, inputs: &[Tensor]) {
        self.check_shared(Arc::new(operator), inputs);
    }

    fn check_shared(&mut self, operator: Op, inputs: &[Tensor]) {
        let specs = Vec::from_iter(inputs.iter().map(|input| input.spec().to_string()));
        let name = format!("{:?} of {specs:?}", operator.as_core().unwrap());
        let [got, want] =
            [Some(self.gpu), None].map(|device| Self::run(device, &operator, inputs).expect(&name));
        let differences = got.iter().zip(&want).filter_map(|(got, want)| {
            let tolerance = match want.dtype() {
                F64 => 1e-6,
                F32 => 1e-4,
                F16 => 4e-3,
                BF16 => 3e-2,
                _ => 0.0,
            };
            compare(got, want, tolerance, tolerance).err()
        });
        self.failures.extend(differences.chain(fallbacks::warnings()).map(|how| format!("{name}: {how}")));
        self.calls += 1;
    }

    fn check_any(&mut self, operator: impl Operator, shapes: &[&[usize]], dtype: DType) {
        let inputs = Vec::from_iter(shapes.iter().map(|shape| self.any(shape, dtype)));
        self.check(operator, &inputs);
    }

    fn verdict(self) -> String {
        assert!(self.failures.is_empty(), "{}", self.failures.join("\n"));
        format!("{} calls", self.calls)
    }
}

pub fn move_as_the_cpu_does(gpu: Gpu) -> String {
    let mut bench = Bench::new(gpu);
    for dtype in [U8, BF16, F32, I64] {
        for (axes, shape) in [
            ([0, 2, 1], [2, 45, 70]),
            ([2, 1, 0], [33, 3, 9]),
            ([1, 0, 2], [3, 5, 16]),
            ([0, 2, 1], [2, 3, 50]),
        ] {
            bench.check_any(Transpose { axes: axes[..].into() }, &[&shape], dtype);
        }
        for range in [16..48, 2..34, 16..19] {
            bench.check_any(Slice::along(&[5, 64], 1, Progression::of(range)), &[&[5, 64]], dtype);
        }
        bench.check_any(Expand { shape: [3, 4, 16][..].into() }, &[&[3, 1, 16]], dtype);
        bench.check_any(Concat { axis: 1 }, &[&[3, 16], &[3, 48], &[3, 32]], dtype);
        let parts = Vec::from_iter((1..12).map(|len| bench.any(&[2, len, 2], dtype)));
        bench.check(Concat { axis: 1 }, &parts);
        for border in [Border::Constant, Border::Edge, Border::Reflect, Border::Wrap] {
            for (widths, shape) in
                [([[0, 0], [7, 9], [0, 0]], [2, 3, 16]), ([[1, 2], [0, 0], [2, 1]], [1, 2, 5])]
            {
                let shapes: &[&[usize]] = if border == Border::Constant { &[&shape, &[]] } else { &[&shape] };
                bench.check_any(Pad { widths: widths[..].into(), border }, shapes, dtype);
            }
        }
        let rules = [
            (OutOfRange::Clip, [-9.0, 19.0], F32),
            (OutOfRange::Wrap, [-19.0, 19.0], I32),
            (OutOfRange::Refuse, [0.0, 5.0], U8),
            (OutOfRange::FromEnd, [-5.0, 5.0], I64),
        ];
        for (out_of_range, range, of_indices) in rules {
            let data = bench.any(&[5, 6, 16], dtype);
            let mut check = |operator: Op, indices: &[usize], updates: Option<&[usize]>| {
                let mut inputs = vec![data.clone(), bench.between(range, indices, of_indices)];
                inputs.extend(updates.map(|shape| bench.any(shape, dtype)));
                bench.check_shared(operator, &inputs);
            };
            for axis in [0, 1, -1] {
                check(Arc::new(Gather { axis, out_of_range }), &[2, 7], None);
                check(Arc::new(GatherElements { axis, out_of_range }), &[4, 5, 9], None);
                check(
                    Arc::new(ScatterElements { axis, combine: None, out_of_range }),
                    &[4, 5, 9],
                    Some(&[4, 5, 9]),
                );
            }
            check(Arc::new(GatherSlices { batch_axes: 0, out_of_range }), &[4, 3, 2], None);
            check(Arc::new(GatherSlices { batch_axes: 1, out_of_range }), &[5, 3, 2], None);
            check(Arc::new(ScatterSlices { combine: None, out_of_range }), &[40, 2], Some(&[40, 16]));
        }
    }
    for (range, shape) in [([-1.0, 1.0], &[7, 3, 900][..]), ([0.0, 0.5], &[5])] {
        let conditions = bench.between(range, shape, F32);
        bench.check(NonZero, std::slice::from_ref(&conditions));
        bench.check(NonZero, &[conditions.cast(I32).unwrap()]);
    }
    bench.verdict()
}

pub fn compute_integers_exactly(gpu: Gpu) -> String {
    use Arithmetic::*;
    let mut bench = Bench::new(gpu);
    let left = Tensor::from_slice(&[8, 1], &[i64::MIN, i64::MAX, -1, 0, 1, -7, 200, (1 << 53) + 1]).unwrap();
    let right = Tensor::from_slice(&[8], &[-1_i64, 1, 2, -3, 63, 65, 127, 0]).unwrap();
    let cases = [
        (I64, &[Add, Multiply, Divide, Modulo, Remainder, Power, ShiftRight][..]),
        (U64, &[Divide, Maximum, ShiftRight]),
        (I8, &[Subtract, ShiftLeft]),
        (Bool, &[Xor]),
    ];
    for (dtype, functions) in cases {
        let [left, right] = [&left, &right].map(|operand| operand.cast(dtype).unwrap());
        for &function in functions {
            let right = right.rows(0..if function == Divide { 7 } else { 8 }).unwrap();
            bench.check(Binary::new(function), &[left.clone(), right]);
        }
    }
    bench.check(Compare(Greater), &[left.clone(), right.clone()]);
    bench.check(Unary::Abs, std::slice::from_ref(&left));
    bench.check(Select, &[right.cast(Bool).unwrap(), left, right]);
    bench.check_any(Unary::Sqrt, &[&[37]], I32);
    bench.check_any(Scalar { keeps_integers: false, ..Scalar::new(Divide, 2.5) }, &[&[37]], U8);
    bench.check(Range { start: -7.0, step: 3.0, count: 37, dtype: I32 }, &[]);
    for reduction in
        [Reduction::Mean, Reduction::Min, Reduction::Product, Reduction::SumOfMagnitudes, Reduction::Length]
    {
        for shape in [[3, 7], [2, 9000]] {
            bench.check_any(Reduce { reduction, axes: [1][..].into(), keeps_axes: false }, &[&shape], I32);
        }
    }
    bench.check_any(Cumulative { axis: 1, multiplies: true }, &[&[3, 20, 2]], I16);
    bench.verdict()
}

pub fn reduce_normalise_and_sort(gpu: Gpu) -> String {
    let mut bench = Bench::new(gpu);
    let shapes = [
        [70, 1, 1],
        [37, 12, 1],
        [9, 768, 1],
        [3, 1001, 1],
        [2, 9000, 1],
        [2, 16, 4200],
        [1, 1300, 9],
        [1, 70, 3],
    ];
    for (shape, dtype) in shapes.into_iter().flat_map(|shape| [F32, BF16].map(|dtype| (shape, dtype))) {
        let parameters = &shape[1..2];
        bench.check_any(Softmax { takes_log: true, ..Softmax::along(1) }, &[&shape], dtype);
        let normalise = Normalise { over: Over::Axis(1), by: Spread::Deviation, epsilon: 1e-3 };
        bench.check_any(normalise, &[&shape, parameters, parameters], dtype);
        for reduction in [Reduction::Mean, Reduction::Length] {
            bench.check_any(Reduce { reduction, axes: [1][..].into(), keeps_axes: false }, &[&shape], dtype);
        }
        let wild = [bench.wild(&shape, dtype)];
        bench.check(Softmax::along(1), &wild);
        bench.check(Reduce { reduction: Reduction::Max, axes: [1][..].into(), keeps_axes: false }, &wild);
        bench
            .check(ArgReduce { finds_greatest: dtype == F32, axis: 1, keeps_axis: false, dtype: I64 }, &wild);
    }
    let normalise = Normalise { over: Over::Groups(2), by: Spread::Deviation, epsilon: 1e-3 };
    bench.check_any(normalise, &[&[2, 8, 13], &[8], &[8]], F32);
    bench.check_any(Cumulative { axis: 0, multiplies: false }, &[&[40, 3]], F16);
    let rankings = [
        ([50, 10, 3], 4),
        ([2, 8400, 1], 300),
        ([1, 700, 2], 1),
        ([1, 9000, 1], 3000),
        ([2, 5000, 1], 5000),
        ([3, 1, 1], 1),
    ];
    for (shape, count) in rankings {
        for (dtype, descending) in [(F32, true), (F16, false), (F64, true), (I8, false)] {
            let data = if dtype.is_float() { bench.wild(&shape, dtype) } else { bench.any(&shape, dtype) };
            bench.check(TopK { axis: 1, count, descending }, &[data]);
        }
    }
    bench.verdict()
}

pub fn sample_and_suppress(gpu: Gpu) -> String {
    use Alignment::*;
    let mut bench = Bench::new(gpu);
    let nearest = [Nearest::Floor, Nearest::Ceiling, Nearest::HalfDown, Nearest::HalfUp, Nearest::HalfEven];
    let filters = nearest
        .map(Interpolation::Nearest)
        .into_iter()
        .chain([Interpolation::Linear, Interpolation::Cubic(-0.75)]);
    for interpolation in filters {
        for alignment in [Edges, EdgesOrFirst, Middles, Corners, Origins, EdgeToOrigin, Crop(9.0)] {
            for (extents, channels, antialiases) in [([10, 4], 8, false), ([1, 3], 3, true)] {
                let axes =
                    [1, 2].map(|axis| Resized { crop: [0.2, 1.3], ..Resized::to(axis, extents[axis - 1]) });
                let resize = Resize {
                    axes: axes[..].into(),
                    interpolation,
                    alignment,
                    antialiases,
                    excludes_outside: antialiases,
                };
                bench.check_any(resize, &[&[2, 4, 10, channels]], F32);
            }
        }
        let axes = [Resized::to(0, 3), Resized::to(2, 9), Resized::to(3, 2)];
        bench.check_any(
            Resize { axes: axes[..].into(), ..Resize::planar([1, 1], interpolation, Edges) },
            &[&[2, 3, 4, 5]],
            F64,
        );
        for outside in [Outside::Zeros, Outside::Edge, Outside::Reflection] {
            let sample = |aligns_corners| GridSample { interpolation, outside, aligns_corners };
            bench.check_any(sample(false), &[&[2, 6, 5, 4], &[2, 9, 4, 2]], F32);
            bench.check_any(sample(true), &[&[1, 2, 3, 5, 4], &[1, 2, 3, 4, 3]], F32);
            bench.check_any(sample(true), &[&[2, 1, 7], &[2, 30, 1]], F16);
        }
    }
    let sliding = Sliding::new(&[3, 2], &[2, 1], &[1, 3], &[Padding::Fixed([1, 2]); 2]).unwrap();
    for pooling in [
        Pooling::Max,
        Pooling::Average { counts_padding: false },
        Pooling::Average { counts_padding: true },
        Pooling::Norm(4),
    ] {
        for windows in [Windows::Sliding(sliding, Rounding::Up), Windows::Whole, Windows::Adaptive([3, 4])] {
            for dtype in [F32, F16] {
                bench.check_any(Pool { pooling, windows, layout: Channels::Last }, &[&[2, 7, 9, 16]], dtype);
            }
        }
    }
    for (format, most_per_class, min_score) in
        [(BoxFormat::Corner, 1000, -1.0), (BoxFormat::Center, 7, 0.0), (BoxFormat::Corner, 5, 9e9)]
    {
        let inputs = [bench.any(&[2, 700, 4], F32), bench.wild(&[2, 3, 700], F32)];
        bench.check(SelectBoxes { most_per_class, min_score, max_overlap: 0.25, format }, &inputs);
    }
    bench.verdict()
}

pub fn attend_and_recur(gpu: Gpu) -> String {
    let mut bench = Bench::new(gpu);
    let plain = Attention { scale: 0.2, causal: None, interleaves_heads: false };
    for dtype in [F32, F16, BF16, F64] {
        bench.check_any(plain, &[&[1, 2, 70, 32], &[1, 2, 67, 32], &[1, 2, 67, 64]], dtype);
        let causal = Attention { causal: Some(3), interleaves_heads: true, ..plain };
        bench.check_any(causal, &[&[2, 66, 2, 24], &[2, 80, 1, 24], &[2, 80, 1, 8]], dtype);
        let mut inputs =
            [[2, 1, 35, 80], [2, 1, 20, 80], [2, 1, 20, 128]].map(|shape| bench.any(&shape, dtype)).to_vec();
        // The first queries see no key, and the later ones ever more.
        let term = |at: usize| if at % 20 + 2 > at / 20 { f32::NEG_INFINITY } else { (at % 3) as f32 };
        inputs.push(
            Tensor::from_slice(&[35, 20], &Vec::from_iter((0..700).map(term))).unwrap().cast(dtype).unwrap(),
        );
        bench.check(plain, &inputs);
    }
    let lstm = |is_odd: bool| Cell::Lstm {
        projects: false,
        has_peepholes: is_odd,
        couples_gates: is_odd,
        memory_range: is_odd.then_some([-0.5, 0.75]),
        clips_nan: false,
    };
    for cell in [
        Cell::Plain,
        Cell::Gru { resets_first: false },
        Cell::Gru { resets_first: true },
        lstm(false),
        lstm(true),
    ] {
        let (width, is_odd) = (5 * cell.gates(), cell == lstm(true));
        let shapes: [&[usize]; 6] = [&[4, 3, width], &[width, 5], &[width], &[1, 3, 5], &[1, 3, 5], &[3, 5]];
        let activations = [Unary::Sigmoid, Unary::Tanh, Unary::Tanh];
        let recurrent = Recurrent {
            cell,
            is_reversed: is_odd,
            activations,
            gate_limit: is_odd.then_some(1.5),
            keeps_gates: false,
        };
        bench.check_any(recurrent, &shapes[..3 + cell.states() + usize::from(is_odd)], F32);
    }
    bench.verdict()
}
