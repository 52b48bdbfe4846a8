//! The rules of the operators on plain arrays.

use super::Given::{Any, Between, Exactly, Fixed};
use super::{apply, check, check_given, check_symbol, variable};

#[test]
fn functions_of_one_number() {
    let anywhere = "abs negative sign logical_not square reciprocal cbrt rcbrt ceil floor trunc fix round rint relu sigmoid \
        softsign exp expm1 degrees radians sin cos tan arctan sinh cosh tanh arcsinh erf gamma gammaln _copy";
    for name in anywhere.split_whitespace() {
        check_given(name, &[], &[Exactly(&[2, 3], &[-2.3, -0.8, -0.3, 0.2, 1.1, 3.4])]);
    }
    for name in "sqrt rsqrt log log2 log10 log1p arccosh".split(' ') {
        check_given(name, &[], &[Between(1.1, 4.0, &[5])]);
    }
    for name in "arcsin arccos arctanh erfinv".split(' ') {
        check_given(name, &[], &[Between(-0.9, 0.9, &[5])]);
    }
    let wide = [Between(-4.0, 4.0, &[3, 6])];
    for function in ["relu", "sigmoid", "softrelu", "softsign", "tanh"] {
        check_given("Activation", &[("act_type", function)], &wide);
    }
    for function in ["elu", "gelu", "leaky", "selu"] {
        check_given("LeakyReLU", &[("act_type", function)], &wide);
    }
    check_given("LeakyReLU", &[("slope", "-0.5")], &wide);
    check_given("hard_sigmoid", &[], &wide);
    check_given("clip", &[("a_min", "-1"), ("a_max", "2")], &wide);
    check_given("smooth_l1", &[("scalar", "0.7")], &wide);
    check_given("_contrib_quadratic", &[("a", "2"), ("b", "-3"), ("c", "1")], &wide);
    check_given("_contrib_div_sqrt_dim", &[], &wide);
}

#[test]
fn arithmetic() {
    let positive = |shape| Between(0.3, 3.0, shape);
    for name in
        "add sub mul div mod power hypot maximum minimum greater lesser_equal equal logical_and".split(' ')
    {
        let shapes: [[&[usize]; 2]; 4] =
            [[&[2, 3], &[2, 3]], [&[2, 1, 3], &[4, 1]], [&[1], &[2, 2]], [&[3, 2], &[1, 1]]];
        for shapes in shapes {
            check_given(&format!("broadcast_{name}"), &[], &shapes.map(positive));
        }
    }
    for name in
        "plus minus rminus mul div rdiv mod rmod power rpower hypot maximum minimum greater".split(' ')
    {
        check_given(&format!("_{name}_scalar"), &[("scalar", "1.3")], &[positive(&[7])]);
    }
    check("_power_scalar", &[("scalar", "2")], &[&[4]]);
    check("_power_scalar", &[("scalar", "3")], &[&[4]]);
    check("broadcast_mod", &[], &[&[8], &[8]]);
    check("elemwise_mul", &[], &[&[2, 3], &[2, 3]]);
    check("_image_normalize", &[("mean", "(1,2)"), ("std", "(2,4)")], &[&[2, 1, 2]]);
    check("add_n", &[], &[&[3], &[3], &[3]]);
    check("Cast", &[("dtype", "float64")], &[&[3]]);
    check_given("where", &[], &[Fixed(&[2], &[1.0, 0.0]), Any(&[2, 3]), Any(&[2, 3])]);
}

#[test]
fn reductions() {
    for name in ["sum", "mean", "prod", "max", "min", "nansum", "nanprod", "norm"] {
        check(name, &[], &[&[2, 3]]);
        check(name, &[("axis", "1")], &[&[2, 3, 2]]);
        check(name, &[("axis", "(0,2)"), ("keepdims", "true")], &[&[2, 3, 2]]);
    }
    check("norm", &[("ord", "1"), ("axis", "0")], &[&[3, 2]]);
    check("moments", &[("axes", "(0,2)")], &[&[2, 3, 2]]);
    check_given(
        "prod",
        &[("axis", "1")],
        &[Exactly(&[3, 3], &[2.0, 3.0, 4.0, 0.0, 3.0, 4.0, 0.0, 5.0, 0.0])],
    );
    check("cumsum", &[("axis", "1")], &[&[2, 4]]);
    check("sort", &[], &[&[2, 4]]);
    check("topk", &[("k", "2"), ("ret_typ", "both"), ("axis", "0")], &[&[4, 2]]);
    check("argmax", &[("axis", "1")], &[&[2, 3]]);
}

#[test]
fn movements() {
    let cube: &[&[usize]] = &[&[2, 3, 4]];
    check("Reshape", &[("shape", "(-1,6)")], cube);
    check("Flatten", &[], cube);
    check("transpose", &[("axes", "(1,2,0)")], cube);
    check("SwapAxis", &[("dim1", "0"), ("dim2", "2")], cube);
    check("expand_dims", &[("axis", "1")], cube);
    check("slice", &[("begin", "(0,2,1)"), ("end", "(2,None,4)"), ("step", "(1,-1,2)")], cube);
    check("slice_axis", &[("axis", "1"), ("begin", "1"), ("end", "3")], cube);
    check("slice_like", &[], &[&[3, 4], &[2, 2]]);
    check("SliceChannel", &[("num_outputs", "2"), ("axis", "2")], cube);
    check("reverse", &[("axis", "1")], cube);
    check("repeat", &[("repeats", "2"), ("axis", "1")], cube);
    check("tile", &[("reps", "(2,1,2)")], cube);
    check("broadcast_axis", &[("axis", "1"), ("size", "3")], &[&[2, 1, 2]]);
    check("Concat", &[("dim", "1")], &[&[2, 1, 2], &[2, 3, 2]]);
    check("stack", &[("axis", "1")], &[&[2, 3], &[2, 3]]);
    check("depth_to_space", &[("block_size", "2")], &[&[1, 4, 2, 2]]);
    check("Crop", &[("h_w", "(2,2)"), ("center_crop", "true")], &[&[1, 2, 4, 3]]);
    check("_slice_assign", &[("begin", "(0,1)"), ("end", "(2,3)")], &[&[3, 3], &[2, 2]]);
    check("diag", &[("k", "1")], &[&[3]]);
    check("diag", &[("k", "-1"), ("axis1", "0"), ("axis2", "2")], cube);
    check("zeros_like", &[], cube);
    for mode in ["constant", "edge", "reflect"] {
        check("Pad", &[("mode", mode), ("pad_width", "(0,0,0,0,1,2,2,0)")], &[&[1, 2, 3, 3]]);
    }
}

#[test]
fn indexing() {
    let indices = Fixed(&[2, 2], &[2.0, 0.0, 2.0, 7.0]);
    check_given("take", &[], &[Any(&[4, 2]), indices]);
    check_given("take", &[("axis", "1"), ("mode", "wrap")], &[Any(&[2, 3, 2]), indices]);
    check_given("Embedding", &[("input_dim", "4"), ("output_dim", "3")], &[indices, Any(&[4, 3])]);
    check_given("pick", &[("axis", "1")], &[Any(&[2, 3, 2]), indices]);
    check_given("gather_nd", &[], &[Any(&[3, 2, 2]), Fixed(&[2, 3], &[2.0, 0.0, 2.0, 1.0, 0.0, 1.0])]);
    check_given("scatter_nd", &[("shape", "(3,2)")], &[Any(&[2]), Fixed(&[2, 2], &[2.0, 0.0, 1.0, 1.0])]);
    check_given("_contrib_index_copy", &[], &[Any(&[3, 2]), Fixed(&[1], &[1.0]), Any(&[1, 2])]);
    check_given("fill_element_0index", &[], &[Any(&[2, 3]), Any(&[2]), Fixed(&[2], &[2.0, 0.0])]);
    let boxes = [
        0.3, 0.1, 0.1, 0.5, 0.5, 0.9, 0.1, 0.2, 0.5, 0.5, 0.6, 0.6, 0.6, 0.9, 0.9, //
        0.2, 0.1, 0.1, 0.3, 0.3, -0.5, 0.1, 0.1, 0.9, 0.9, 0.7, 0.5, 0.5, 0.9, 0.9,
    ];
    check_given(
        "_contrib_box_nms",
        &[("score_index", "0"), ("coord_start", "1")],
        &[Exactly(&[2, 3, 5], &boxes)],
    );
    let (lengths, uses) = (Fixed(&[3], &[1.0, 3.0, 2.0]), ("use_sequence_length", "true"));
    for name in ["SequenceLast", "SequenceMask", "SequenceReverse"] {
        check(name, &[], &[&[4, 3, 2]]);
        check_given(name, &[uses], &[Any(&[4, 3, 2]), lengths]);
    }
    check_given("SequenceLast", &[uses, ("axis", "1")], &[Any(&[3, 4]), lengths]);
    check_given("SequenceMask", &[uses, ("axis", "1"), ("value", "5")], &[Any(&[3, 4]), lengths]);
}

#[test]
fn products() {
    for (transpose_a, left) in [("false", [2, 3]), ("true", [3, 2])] {
        for (transpose_b, right) in [("false", [3, 4]), ("true", [4, 3])] {
            let settings = [("transpose_a", transpose_a), ("transpose_b", transpose_b)];
            check("dot", &settings, &[&left, &right]);
            check(
                "linalg_gemm",
                &[settings[0], settings[1], ("alpha", "2"), ("beta", "3")],
                &[&left, &right, &[2, 4]],
            );
            check("batch_dot", &settings, &[&[2, left[0], left[1]], &[2, right[0], right[1]]]);
        }
    }
    check("linalg_gemm2", &[("axis", "0")], &[&[2, 2, 3], &[3, 2, 4]]);
    check("linalg_syrk", &[("alpha", "2")], &[&[2, 2, 3]]);
    check("linalg_syrk", &[("transpose", "true")], &[&[2, 3]]);
    check("dot", &[], &[&[3], &[3]]);
    check("dot", &[], &[&[2, 2, 3], &[3, 2, 2]]);
    let broadcast: [[&[usize]; 2]; 4] =
        [[&[2, 1, 2, 3], &[3, 3, 2]], [&[2, 2, 3], &[3, 2]], [&[3], &[2, 3, 2]], [&[2, 2, 3], &[3]]];
    broadcast.iter().for_each(|shapes| check("_npi_matmul", &[], shapes));
    check("FullyConnected", &[("num_hidden", "3")], &[&[2, 2, 2], &[3, 4], &[3]]);
    check(
        "FullyConnected",
        &[("num_hidden", "3"), ("flatten", "false"), ("no_bias", "true")],
        &[&[2, 2, 4], &[3, 4]],
    );
}

#[test]
fn an_unrolled_recurrence_sums_the_gradients_of_its_steps() {
    let (steps, weight, bias) = (variable("steps"), variable("weight"), variable("bias"));
    let parts = apply("SliceChannel", &[("num_outputs", "3"), ("axis", "0")], &[&steps]);
    let state =
        (0..3).fold(apply("mean", &[("axis", "0"), ("keepdims", "true")], &[&steps]), |state, step| {
            let sum = apply("elemwise_add", &[], &[&state, &parts.output(step).unwrap()]);
            apply("tanh", &[], &[&apply("FullyConnected", &[("num_hidden", "4")], &[&sum, &weight, &bias])])
        });
    for is_training in [true, false] {
        check_symbol("recurrence", &state, &[Any(&[3, 4]), Any(&[4, 4]), Any(&[4])], is_training);
    }
}
