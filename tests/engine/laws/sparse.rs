use remx::memory::Block;
use remx::tensor::{Array, Compressed, DType, SparseFormat, SparseTensor, Tensor};

use super::{array, assert_near, assert_refused, call, values, whole_numbers};

const DENSE: &str = "default";
const CSR: &str = "csr";
const ROWS: &str = "row_sparse";

/// About half of the rows are empty, and half of the values in the others. Seed 0 gives only zeros.
fn matrix(rows: usize, columns: usize, seed: u64) -> Array {
    let (row_coins, numbers) = (whole_numbers(rows, seed), whole_numbers(rows * columns, seed + 1000));
    let value = |(at, &number): (usize, &f64)| {
        if seed > 0 && row_coins[at / columns] > -2.0 && number.abs() > 4.0 { number } else { 0.0 }
    };
    array(&[rows, columns], &numbers.iter().enumerate().map(value).collect::<Vec<_>>())
}

fn stored_as(storage: &str, input: &Array) -> Array {
    call("cast_storage", &format!("stype={storage}"), &[input])
}

fn storage_of(array: &Array) -> &'static str {
    match array {
        Array::Dense(_) | Array::Device(_) => DENSE,
        Array::Sparse(sparse) if sparse.format() == SparseFormat::Csr => CSR,
        Array::Sparse(_) => ROWS,
    }
}

/// Checks a call on compressed inputs against the same call on dense ones, and gives the result's storage.
#[track_caller]
fn agrees_with_dense(name: &str, attrs: &str, inputs: &[(&str, &Array)]) -> &'static str {
    let compressed: Vec<_> = inputs.iter().map(|(storage, input)| stored_as(storage, input)).collect();
    let expected = call(name, attrs, &inputs.iter().map(|(_, input)| *input).collect::<Vec<_>>());
    let actual = call(name, attrs, &Vec::from_iter(&compressed));
    let what = format!("{name} {attrs} on {:?}", compressed.iter().map(storage_of).collect::<Vec<_>>());
    assert_eq!(actual.spec(), expected.spec(), "{what}");
    assert_near(&values(&actual), &values(&expected), 1e-12, &what);
    storage_of(&actual)
}

#[test]
fn every_storage_converts_to_every_other() {
    for (seed, from) in (0..6).flat_map(|seed| [DENSE, CSR, ROWS].map(|from| (seed, from))) {
        let dense = matrix(7, 5, seed);
        for to in [DENSE, CSR, ROWS] {
            let converted = stored_as(to, &stored_as(from, &dense));
            assert_eq!((storage_of(&converted), values(&converted)), (to, values(&dense)));
        }
    }
}

/// The expected storages are those that MXNet 1.9.1 gives for csr and for row_sparse inputs.
#[test]
fn operators_of_one_array_agree_with_dense_and_keep_mxnets_storage() {
    let zero_preserving = "abs sign round rint ceil floor trunc fix square sqrt cbrt relu negative sin tan \
        arcsin arctan sinh tanh arcsinh arctanh log1p expm1 degrees radians identity stop_gradient zeros_like";
    let others = [
        ("_mul_scalar", "scalar=2.5", [CSR, ROWS]),
        ("_div_scalar", "scalar=4", [CSR, ROWS]),
        ("_plus_scalar", "scalar=0", [CSR, ROWS]),
        ("_plus_scalar", "scalar=1", [DENSE, DENSE]),
        ("clip", "a_min=-6 a_max=6", [CSR, ROWS]),
        ("exp", "", [DENSE, DENSE]),
        ("slice", "begin=(2,) end=(6,)", [CSR, DENSE]),
        ("slice", "begin=(1,1) end=(-1,4)", [CSR, DENSE]),
        ("sum", "", [DENSE, DENSE]),
        ("sum", "axis=0", [DENSE, DENSE]),
        ("sum", "axis=0 exclude=true keepdims=true", [DENSE, DENSE]),
        ("mean", "axis=1", [DENSE, DENSE]),
        ("norm", "", [DENSE, DENSE]),
        ("norm", "ord=1 axis=1", [DENSE, DENSE]),
        ("_square_sum", "axis=0", [DENSE, DENSE]),
        ("_square_sum", "axis=1 keepdims=true", [DENSE, ROWS]),
        ("_contrib_getnnz", "", [DENSE, DENSE]),
        ("_contrib_getnnz", "axis=0", [DENSE, DENSE]),
        ("_contrib_getnnz", "axis=1", [DENSE, DENSE]),
    ];
    for (name, attrs, storages) in
        zero_preserving.split_whitespace().map(|name| (name, "", [CSR, ROWS])).chain(others)
    {
        for input in (0..4).map(|seed| matrix(7, 5, seed)) {
            let actual = [CSR, ROWS].map(|storage| agrees_with_dense(name, attrs, &[(storage, &input)]));
            assert_eq!(actual, storages, "{name} {attrs}");
        }
    }
}

#[test]
fn operators_of_several_arrays_agree_with_dense_and_keep_mxnets_storage() {
    for seed in 0..6 {
        let (a, b, c) = (matrix(7, 5, seed), matrix(7, 5, 5 - seed), matrix(7, 5, 9));
        for storage in [CSR, ROWS] {
            for name in ["elemwise_add", "elemwise_sub", "elemwise_mul"] {
                assert_eq!(agrees_with_dense(name, "", &[(storage, &a), (storage, &b)]), storage);
                agrees_with_dense(name, "", &[(CSR, &a), (ROWS, &b)]);
            }
            assert_eq!(agrees_with_dense("elemwise_add", "", &[(storage, &a), (DENSE, &b)]), DENSE);
            assert_eq!(agrees_with_dense("elemwise_mul", "", &[(storage, &a), (DENSE, &b)]), storage);
            assert_eq!(agrees_with_dense("elemwise_mul", "", &[(DENSE, &a), (storage, &b)]), storage);
            assert_eq!(
                agrees_with_dense("add_n", "", &[(storage, &a), (storage, &b), (storage, &c)]),
                storage
            );
        }
        let numbers = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0];
        for factors in [array(&[5], &numbers[..5]), array(&[7, 1], &numbers)] {
            assert_eq!(agrees_with_dense("broadcast_mul", "", &[(CSR, &a), (DENSE, &factors)]), CSR);
            assert_eq!(agrees_with_dense("broadcast_div", "", &[(CSR, &a), (DENSE, &factors)]), CSR);
        }
        assert_eq!(agrees_with_dense("concat", "dim=0", &[(CSR, &a), (CSR, &b)]), CSR);
        assert_eq!(agrees_with_dense("concat", "dim=1", &[(CSR, &a), (CSR, &b)]), DENSE);
        let picks = array(&[4], &[6.0, 0.0, 3.0, 3.0]);
        assert_eq!(
            agrees_with_dense("take", "mode=wrap", &[(CSR, &a), (DENSE, &array(&[2], &[9.0, -1.0]))]),
            CSR
        );
        assert_eq!(agrees_with_dense("_sparse_retain", "", &[(ROWS, &a), (DENSE, &picks)]), ROWS);
        agrees_with_dense(
            "_contrib_SparseEmbedding",
            "input_dim=7 output_dim=5",
            &[(DENSE, &picks), (ROWS, &a)],
        );
    }
}

#[test]
fn dot_agrees_with_dense_in_every_storage_and_transposition() {
    for (seed, flags) in (0..3).flat_map(|seed| (0..4).map(move |flags| (seed, flags))) {
        let [turn_a, turn_b] = [1, 2].map(|bit| flags & bit != 0);
        let attrs = format!("transpose_a={turn_a} transpose_b={turn_b}");
        let a = if turn_a { matrix(9, 6, seed) } else { matrix(6, 9, seed) };
        let b = if turn_b { matrix(4, 9, 2 - seed) } else { matrix(9, 4, 2 - seed) };
        for (lhs, rhs) in
            [DENSE, CSR, ROWS].into_iter().flat_map(|lhs| [DENSE, CSR, ROWS].map(|rhs| (lhs, rhs)))
        {
            let expected = match (lhs, rhs) {
                (CSR, DENSE | ROWS) if turn_a && !turn_b => ROWS,
                (DENSE, CSR) if !turn_a => CSR,
                _ => DENSE,
            };
            assert_eq!(agrees_with_dense("dot", &attrs, &[(lhs, &a), (rhs, &b)]), expected);
            for wanted in [DENSE, CSR, ROWS].into_iter().filter(|_| (lhs, rhs) != (DENSE, DENSE)) {
                let attrs = format!("{attrs} forward_stype={wanted}");
                assert_eq!(agrees_with_dense("dot", &attrs, &[(lhs, &a), (rhs, &b)]), wanted);
            }
        }
    }
    let vector = array(&[9], &whole_numbers(9, 3));
    agrees_with_dense("dot", "", &[(CSR, &matrix(6, 9, 1)), (DENSE, &vector)]);
    agrees_with_dense("dot", "transpose_a=true", &[(CSR, &matrix(9, 6, 1)), (DENSE, &vector)]);
    agrees_with_dense("dot", "", &[(DENSE, &vector), (CSR, &matrix(9, 6, 1))]);
}

#[test]
fn scatter_operators_touch_only_what_is_stored() {
    let dense = array(&[2, 2], &[0.0, 0.0, 4.0, 0.0]);
    let plus_one =
        |storage| values(&call("_scatter_plus_scalar", "scalar=1", &[&stored_as(storage, &dense)]));
    assert_eq!([CSR, ROWS].map(plus_one), [[0.0, 0.0, 5.0, 0.0], [0.0, 0.0, 5.0, 1.0]]);
    let divisors = array(&[2, 2], &[0.0, 0.0, 2.0, 2.0]);
    assert_eq!(
        values(&call("_scatter_elemwise_div", "", &[&stored_as(ROWS, &dense), &divisors])),
        [0.0, 0.0, 2.0, 0.0]
    );
}

#[test]
fn rows_are_picked_by_number_and_checked() {
    let rows = stored_as(ROWS, &array(&[3, 2], &[1.0, 2.0, 0.0, 0.0, 3.0, 4.0]));
    let picks = array(&[2], &[2.0, 1.0]);
    assert_eq!(values(&call("_sparse_retain", "", &[&rows, &picks])), [0.0, 0.0, 0.0, 0.0, 3.0, 4.0]);
    assert_eq!(
        values(&call("_contrib_SparseEmbedding", "input_dim=3 output_dim=2", &[&picks, &rows])),
        [3.0, 4.0, 0.0, 0.0]
    );
    assert_eq!(values(&call("_square_sum", "axis=1", &[&rows])), [5.0, 0.0, 25.0]);
    assert_eq!(values(&call("_contrib_getnnz", "axis=1", &[&stored_as(CSR, &rows)])), [2.0, 0.0, 2.0]);
    assert_refused("_sparse_retain", "", &[&rows, &array(&[1], &[3.0])], "index 3");
    assert_refused("cast_storage", "stype=csr", &[&picks], "two axes");
}

/// A dense copy of this matrix would take 120 terabytes.
#[test]
fn a_matrix_too_large_to_expand_is_never_expanded() {
    const WIDE: usize = 10_000_000_000_000;
    let stored = Compressed {
        values: Tensor::from_slice(&[3], &[1.0_f32, 2.0, 3.0]).unwrap(),
        indices: Block::copy_of(&[7, WIDE as i64 - 1, 7]).unwrap(),
        row_starts: Block::copy_of(&[0, 2, 2, 3]).unwrap(),
    };
    let wide: Array = SparseTensor::new(SparseFormat::Csr, &[3, WIDE], stored).unwrap().into();
    let doubled = call("elemwise_add", "", &[&wide, &call("abs", "", &[&wide])]);
    assert_eq!(values(&call("sum", "axis=1", &[&doubled])), [6.0, 0.0, 6.0]);
    assert_eq!(values(&call("slice", "begin=(0,6) end=(1,8)", &[&doubled])), [0.0, 2.0]);

    let ones: Array = array(&[3, 1], &[1.0; 3]).to_dense().unwrap().cast(DType::F32).unwrap().into();
    let column_sums = call("dot", "transpose_a=true", &[&wide, &ones]);
    assert_eq!(values(&call("dot", "", &[&wide, &column_sums])), [8.0, 0.0, 12.0]);
    assert_eq!(
        values(&call("sum", "", &[&call("dot", "", &[&call("transpose", "", &[&ones]), &wide])])),
        [6.0]
    );
}
