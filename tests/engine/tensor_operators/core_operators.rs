//! What the core operators can do beyond the calls that MXNet's lower to.

use std::sync::Arc;

use remx::graph::Call;
use remx::ops::Op;
use remx::ops::tensor::{
    Arithmetic, Binary, Border, Concat, Expand, MatMul, Pad, Progression, Reduce, Reduction, Select, Slice,
    Transpose, Unary,
};

use super::*;

fn run(operator: &Op, inputs: &[Tensor]) -> Tensor {
    let (inputs, context) =
        (Vec::from_iter(inputs.iter().cloned().map(Array::from)), Context::new(ShapeMode::NumPy));
    let call = Call { name: "", device: None, context: &context };
    call.run(operator, &Vec::from_iter(&inputs), &[]).unwrap()[0].to_dense().unwrap()
}

/// The element that broadcasts to the coordinates `at`.
fn broadcast_at(array: &Plain, at: &[usize]) -> f64 {
    array.at(|axis| at[at.len() - array.shape.len() + axis] % array.shape[axis])
}

fn small_integers(shape: &[usize], seed: u64) -> Plain {
    let mut generator = Pcg64::seed_from_u64(seed);
    Plain::from_fn(shape, |_| generator.random_range(-1..3).into())
}

#[test]
fn channels_last_forms_agree_with_channels_first() {
    let image = |shape: &[usize]| Plain::random(shape, 1).tensor(DType::F32);
    let (data, constant) = (image(&[2, 3, 4, 5]), image(&[]));
    let pad = |border| Arc::new(Pad { widths: [[0, 0], [1, 0], [0, 6], [2, 1]].into(), border });
    let taken = [(0, 2, 1), (1, 2, 1), (3, 2, -2), (0, 3, 2)].map(|(first, count, step)| Progression {
        first,
        count,
        step,
    });
    let cases: [(Op, Vec<Tensor>); 8] = [
        (pad(Border::Constant), vec![data.clone(), constant]),
        (pad(Border::Reflect), vec![data.clone()]),
        (pad(Border::Wrap), vec![data.clone()]),
        (Arc::new(Slice { axes: taken.into() }), vec![data.clone()]),
        (Arc::new(Expand { shape: data.shape().into() }), vec![image(&[2, 1, 4, 1])]),
        (Arc::new(Concat { axis: -3 }), vec![data.clone(), image(&[2, 1, 4, 5])]),
        (Arc::new(Binary::new(Arithmetic::Subtract)), vec![data.clone(), image(&[1, 3, 1, 1])]),
        (
            Arc::new(Reduce { reduction: Reduction::Max, axes: [1, -1][..].into(), keeps_axes: true }),
            vec![data],
        ),
    ];
    let to_last: Op = Arc::new(Transpose { axes: [0, 2, 3, 1][..].into() });
    let moved = |tensor: &Tensor| run(&to_last, std::slice::from_ref(tensor));
    for (operator, mut inputs) in cases {
        let (wanted, twin) = (moved(&run(&operator, &inputs)), operator.channels_last(4).unwrap());
        inputs.iter_mut().take(twin.images).for_each(|input| *input = moved(input));
        assert_eq!(
            compare(&run(&twin.operator, &inputs), &wanted, 0.0, 0.0),
            Ok(()),
            "{:?}",
            operator.as_core()
        );
    }
}

#[test]
fn matrix_products_broadcast_their_batches() {
    let batches: [[&[usize]; 3]; 4] =
        [[&[2, 1], &[3], &[2, 3]], [&[], &[3], &[3]], [&[3], &[1], &[3]], [&[2], &[2], &[2]]];
    for ([left, right, batch], [m, k, n]) in
        batches.into_iter().flat_map(|batch| [[4, 5, 3], [4, 5, 1], [2, 0, 3]].map(|sizes| (batch, sizes)))
    {
        for (transpose_a, transpose_b) in [(false, false), (true, false), (false, true), (true, true)] {
            let turned = |batch: &[usize], [i, j]: [usize; 2], turns| {
                [batch, &if turns { [j, i] } else { [i, j] }].concat()
            };
            let (a, b) = (
                small_integers(&turned(left, [m, k], transpose_a), 1),
                small_integers(&turned(right, [k, n], transpose_b), 2),
            );
            let wanted = Plain::from_fn(&turned(batch, [m, n], false), |at| {
                let (at, &[row, column]) = at.split_last_chunk().unwrap();
                let term = |depth| {
                    broadcast_at(&a, &turned(at, [row, depth], transpose_a))
                        * broadcast_at(&b, &turned(at, [depth, column], transpose_b))
                };
                (0..k).map(term).sum()
            });
            let product: Op = Arc::new(MatMul { transpose_a, transpose_b });
            for dtype in [DType::F32, DType::F64, DType::BF16, DType::I32] {
                let got = run(&product, &[a.tensor(dtype), b.tensor(dtype)]);
                assert_eq!(
                    compare(&got, &wanted.tensor(dtype), 0.0, 0.0),
                    Ok(()),
                    "{:?} by {:?}",
                    a.shape,
                    b.shape
                );
            }
        }
    }
}

#[test]
fn selection_broadcasts_all_three_inputs() {
    let whole: &[usize] = &[3, 40, 50];
    let shapes: [[&[usize]; 3]; 4] =
        [[whole, &[], whole], [&[40, 1], whole, whole], [&[50], &[3, 1, 1], &[40, 1]], [&[], whole, whole]];
    for shapes in shapes {
        let [condition, x, y] = [0, 1, 2].map(|index| small_integers(shapes[index], index as u64));
        let wanted = Plain::from_fn(whole, |at| {
            broadcast_at(if broadcast_at(&condition, at) != 0.0 { &x } else { &y }, at)
        });
        for (of_condition, dtype) in [(DType::Bool, DType::I64), (DType::F32, DType::F32)] {
            let got = run(
                &(Arc::new(Select) as Op),
                &[condition.tensor(of_condition), x.tensor(dtype), y.tensor(dtype)],
            );
            assert_eq!(compare(&got, &wanted.tensor(dtype), 0.0, 0.0), Ok(()), "{shapes:?}");
        }
    }
}

#[test]
fn the_upper_half_of_uint64_is_not_negative() {
    let (large, small) = ([u64::MAX, 1 << 63], [2_u64, 3]);
    let [large, small] = [large, small].map(|values| Tensor::from_slice(&[2], &values).unwrap());
    let values = |tensor: &Tensor| tensor.to_block::<u64>().unwrap().to_vec();
    for (arithmetic, wanted) in [
        (Arithmetic::Divide, [u64::MAX / 2, (1 << 63) / 3]),
        (Arithmetic::Modulo, [1, 2]),
        (Arithmetic::Minimum, [2, 3]),
        (Arithmetic::Greater, [1, 1]),
        (Arithmetic::ShiftRight, [u64::MAX >> 2, 1 << 60]),
    ] {
        let got = run(&(Arc::new(Binary::new(arithmetic)) as Op), &[large.clone(), small.clone()]);
        assert_eq!(values(&got), wanted, "{arithmetic:?}");
    }
    assert_eq!(values(&run(&(Arc::new(Unary::Abs) as Op), std::slice::from_ref(&large))), values(&large));
    assert_eq!(values(&call("sort", &[large])[0]), [1 << 63, u64::MAX]);
}
