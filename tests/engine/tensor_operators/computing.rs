//! Arithmetic, reductions and ordering.

use proptest::sample::Index;
use remx::tensor::show;

use super::*;

type Unary = fn(f64) -> f64;
type Function = fn(f64, f64) -> f64;

const ARITHMETIC: [(&str, Function); 6] = [
    ("broadcast_sub", |a, b| a - b),
    ("broadcast_mul", |a, b| a * b),
    ("broadcast_div", |a, b| a / b),
    ("broadcast_mod", |a, b| a % b),
    ("broadcast_maximum", f64::max),
    ("broadcast_lesser", |a, b| (a < b).into()),
];

const REDUCTIONS: [(&str, f64, Function); 4] = [
    ("sum", 0.0, |total, x| total + x),
    ("norm ord=1", 0.0, |total, x| total + x.abs()),
    ("max", f64::NEG_INFINITY, f64::max),
    ("min", f64::INFINITY, f64::min),
];

const FUNCTIONS: [(&str, Unary); 20] = [
    ("sin", f64::sin),
    ("cos", f64::cos),
    ("tan", f64::tan),
    ("arcsin", f64::asin),
    ("arccos", f64::acos),
    ("arctan", f64::atan),
    ("sinh", f64::sinh),
    ("cosh", f64::cosh),
    ("arcsinh", f64::asinh),
    ("arccosh", f64::acosh),
    ("arctanh", f64::atanh),
    ("log2", f64::log2),
    ("log10", f64::log10),
    ("log1p", f64::ln_1p),
    ("expm1", f64::exp_m1),
    ("cbrt", f64::cbrt),
    ("_power_scalar scalar=0.5", |x| x.powf(std::hint::black_box(0.5))),
    ("_power_scalar scalar=3", |x| x.powi(3)),
    ("_power_scalar scalar=-1.75", |x| x.powf(-1.75)),
    ("_rpower_scalar scalar=1.5", |x| 1.5_f64.powf(x)),
];

/// `shape` with an extent of 1 on each axis whose bit is set.
fn flattened(shape: &[usize], bits: u8) -> Vec<usize> {
    (0..shape.len()).map(|axis| if bits >> axis & 1 == 1 { 1 } else { shape[axis] }).collect()
}

/// The indices along `axis` from best to worst, equal elements in their own order, and the elements.
fn ranked(data: &Plain, axis: usize, descending: bool) -> [Plain; 2] {
    let (mut indices, mut sorted) = (data.clone(), data.clone());
    for_coordinates(&with(&data.shape, axis, 1), |at| {
        let position = |index: usize| data.position(|a| if a == axis { index } else { at[a] });
        let mut line: Vec<_> =
            (0..data.shape[axis]).map(|index| (data.values[position(index)], index)).collect();
        line.sort_by_key(|&(value, _)| value as i64 * if descending { -1 } else { 1 });
        for (rank, (value, index)) in line.into_iter().enumerate() {
            (sorted.values[position(rank)], indices.values[position(rank)]) = (value, index as f64);
        }
    });
    [indices, sorted]
}

fn leading(data: &Plain, axis: usize, count: usize) -> Plain {
    Plain::from_fn(&with(&data.shape, axis, count), |at| data.at(|a| at[a]))
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn arithmetic_broadcasts_both_sides(
        shape in shapes(), dtype in dtypes(), (name, function) in prop::sample::select(&ARITHMETIC[..]), left: u8, right: u8,
    ) {
        let lhs = Plain::random(&flattened(&shape, left), 1);
        let mut rhs = Plain::random(&flattened(&shape, right & !left), 2);
        let wanted = Plain::from_fn(&shape, |at| {
            function(lhs.at(|axis| at[axis] % lhs.shape[axis]), rhs.at(|axis| at[axis] % rhs.shape[axis]))
        });
        rhs.shape = rhs.shape.into_iter().skip_while(|&extent| extent == 1).collect();
        check(name, dtype, &[&lhs, &rhs], &wanted);
    }

    #[test]
    fn reductions_take_any_axes(
        shape in shapes(), dtype in dtypes(), (name, neutral, add) in prop::sample::select(&REDUCTIONS[..]), bits: u8, axis: Index,
    ) {
        let (data, bits) = (Plain::random(&shape, 0), bits | 1 << axis.index(shape.len()));
        let mut wanted = Plain::from_fn(&flattened(&shape, bits), |_| neutral);
        for_coordinates(&shape, |at| {
            let position = wanted.position(|axis| at[axis] % wanted.shape[axis]);
            wanted.values[position] = add(wanted.values[position], data.at(|axis| at[axis]));
        });
        let axes: Vec<_> = (0..shape.len()).filter(|axis| bits >> axis & 1 == 1).collect();
        check(&format!("{name} keepdims=1 axis={}", show(&axes)), dtype, &[&data], &wanted);
    }

    #[test]
    fn ranking_is_stable(shape in shapes(), dtype in dtypes(), axis: Index, k: Index, descending: bool) {
        let (data, axis) = (Plain::random(&shape, 0), axis.index(shape.len()));
        let ([indices, sorted], k) = (ranked(&data, axis, descending), 1 + k.index(shape[axis].min(150)));
        let options = format!("axis={axis} is_ascend={}", !descending);
        check(&format!("sort {options}"), dtype, &[&data], &sorted);
        let best = call(&format!("topk k={k} ret_typ=both {options}"), &[data.tensor(dtype)]);
        prop_assert_eq!(values(&best[0]), leading(&sorted, axis, k).values);
        prop_assert_eq!(values(&best[1]), leading(&indices, axis, k).values);
        let search = if descending { "argmax" } else { "argmin" };
        check(&format!("{search} axis={axis} keepdims=1"), dtype, &[&data], &leading(&indices, axis, 1));
    }
}

#[test]
fn large_reductions_are_exact_on_every_axis() {
    let shape = [5, 70, 1100];
    let data = Plain::random(&shape, 0);
    for bits in 1..8 {
        let mut wanted = Plain::from_fn(&flattened(&shape, bits), |_| 0.0);
        for_coordinates(&shape, |at| {
            let position = wanted.position(|axis| at[axis] % wanted.shape[axis]);
            wanted.values[position] += data.at(|axis| at[axis]);
        });
        let axes: Vec<_> = (0..3).filter(|axis| bits >> axis & 1 == 1).collect();
        check(&format!("sum keepdims=1 axis={}", show(&axes)), DType::F32, &[&data], &wanted);
    }
}

#[test]
fn a_nan_is_the_extreme_wherever_it_lies() {
    for place in [0, 5, 300, 5000, 9999] {
        let mut data = Plain::random(&[10_000], 0);
        data.values[place] = f64::NAN;
        for name in ["max", "min"] {
            check(name, DType::F32, &[&data], &Plain::vector(&[f64::NAN]));
        }
        for name in ["argmax", "argmin", "topk"] {
            check(name, DType::F32, &[&data], &Plain::vector(&[place as f64]));
        }
    }
}

#[test]
fn norms_survive_extreme_scales() {
    for (dtype, scale) in
        [(DType::F32, 2_f64.powi(100)), (DType::F64, 2_f64.powi(900)), (DType::F64, 2_f64.powi(-900))]
    {
        check("norm", dtype, &[&Plain::vector(&[3.0 * scale, -4.0 * scale])], &Plain::vector(&[5.0 * scale]));
    }
}

#[test]
fn integers_keep_all_their_digits() {
    let result = |name, a: i64, b: i64| {
        let inputs = [a, b].map(|value| Tensor::from_slice(&[1], &[value]).unwrap());
        call(name, &inputs)[0].to_block::<i64>().unwrap()[0]
    };
    assert_eq!(result("_power", 3, 39), 4_052_555_153_018_976_267);
    assert_eq!(result("_power", -1, i64::MAX), -1);
    assert_eq!(result("_mod", (1 << 60) + 1, -2), -1);
    assert_eq!(result("elemwise_div", i64::MIN, -1), i64::MIN);
}

#[test]
fn vector_functions_agree_with_float64() {
    let sizes = (-1800..1800).map(|step| f64::from(1.05_f32.powi(step)));
    let special = [0.0, 0.5, 1.0, 8.0, 1000.0, 1e-42, std::f64::consts::PI, f64::INFINITY, f64::NAN];
    let data = Plain::vector(&Vec::from_iter(sizes.chain(special).flat_map(|x| [x, -x]))).tensor(DType::F32);
    for (name, function) in FUNCTIONS {
        let wanted =
            Plain::vector(&Vec::from_iter(values(&data).into_iter().map(function))).tensor(DType::F32);
        assert_eq!(
            compare(&call(name, std::slice::from_ref(&data))[0], &wanted, 1.3e-7, 1e-44),
            Ok(()),
            "{name}"
        );
    }
}

#[test]
fn casts_drop_fractions_and_wrap() {
    let small = (-3000..3000).map(|step| f64::from(step) * 0.25);
    let data = Plain::vector(&Vec::from_iter(small.chain([4_194_303.5, -4_194_304.5, 2e9])));
    for dtype in [DType::U8, DType::I8, DType::I32, DType::I64] {
        let cast = call(&format!("Cast dtype={dtype}"), &[data.tensor(DType::F32)]);
        assert_eq!(compare(&cast[0], &data.tensor(dtype), 0.0, 0.0), Ok(()), "{dtype}");
    }
}

#[test]
fn erfinv_inverts_erf() {
    let data = Plain::vector(&[0.0, 1e-300, 1e-9, -0.009, 0.011, 0.3, -0.5, 0.9, 0.999_999, 1.0, -1.0])
        .tensor(DType::F64);
    assert_eq!(
        compare(&call("erf", &call("erfinv", std::slice::from_ref(&data)))[0], &data, 1e-15, 0.0),
        Ok(())
    );
}
