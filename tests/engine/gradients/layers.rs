//! The layers' rules, and the float32 plan of a network against its float64 one.

use remx::cpu::{Cpu, Isa};
use remx::tensor::DType;

use super::Given::{Any, Between, Fixed};
use super::*;

#[test]
fn convolution() {
    let check = |settings: Settings<'_>, shapes: &[&[usize]]| check("Convolution", settings, shapes);
    check(
        &[("kernel", "(3,2)"), ("num_filter", "3"), ("pad", "(1,2)")],
        &[&[2, 2, 4, 3], &[3, 2, 3, 2], &[3]],
    );
    let spread = [
        ("kernel", "(2,3)"),
        ("num_filter", "4"),
        ("stride", "(3,2)"),
        ("dilate", "(2,1)"),
        ("num_group", "2"),
    ];
    check(&spread, &[&[1, 4, 7, 6], &[4, 2, 2, 3], &[4]]);
    let depthwise =
        [("kernel", "(3)"), ("num_filter", "6"), ("num_group", "3"), ("stride", "(2)"), ("no_bias", "True")];
    check(&depthwise, &[&[2, 3, 8], &[6, 1, 3]]);
    let deep = [("kernel", "(2,1,2)"), ("num_filter", "2"), ("stride", "(2,1,1)"), ("pad", "(1,0,1)")];
    check(&deep, &[&[2, 2, 3, 2, 2], &[2, 2, 2, 1, 2], &[2]]);
    let interleaved = [("kernel", "(2,2)"), ("num_filter", "3"), ("stride", "(2,1)"), ("layout", "NHWC")];
    check(&interleaved, &[&[2, 5, 3, 4], &[3, 2, 2, 4], &[3]]);
}

#[test]
fn deconvolution() {
    let grown =
        [("kernel", "(3,2)"), ("num_filter", "4"), ("stride", "(2,3)"), ("pad", "(1,0)"), ("adj", "(1,2)")];
    check(
        "Deconvolution",
        &[&grown[..], &[("num_group", "2"), ("no_bias", "False")]].concat(),
        &[&[2, 2, 3, 2], &[2, 2, 3, 2], &[4]],
    );
    check(
        "Deconvolution",
        &[("kernel", "(3)"), ("num_filter", "2"), ("dilate", "(2)")],
        &[&[2, 3, 4], &[3, 2, 3]],
    );
    let deep = [("kernel", "(2,2,1)"), ("num_filter", "2"), ("stride", "(2,1,2)")];
    check("Deconvolution", &deep, &[&[1, 2, 2, 2, 2], &[2, 2, 2, 2, 1]]);
}

#[test]
fn pooling() {
    let kinds: [Settings<'_>; 6] = [
        &[("pool_type", "max")],
        &[("pool_type", "sum")],
        &[("pool_type", "avg")],
        &[("pool_type", "avg"), ("count_include_pad", "False")],
        &[("pool_type", "lp"), ("p_value", "2")],
        &[("pool_type", "lp"), ("p_value", "3")],
    ];
    let windows: [(Settings<'_>, &[usize]); 6] = [
        (&[("kernel", "(3,2)"), ("stride", "(2,1)"), ("pad", "(1,1)")], &[2, 2, 4, 3]),
        (
            &[("kernel", "(3,3)"), ("stride", "(2,2)"), ("pooling_convention", "full"), ("layout", "NHWC")],
            &[1, 4, 4, 9],
        ),
        (&[("kernel", "(3)"), ("stride", "(2)"), ("pad", "(1)"), ("layout", "NWC")], &[2, 6, 3]),
        (&[("kernel", "(2,2,1)"), ("stride", "(1,2,2)")], &[1, 2, 3, 4, 3]),
        (&[("kernel", "(2,1,2)"), ("layout", "NDHWC")], &[1, 3, 2, 3, 2]),
        (&[("global_pool", "True")], &[2, 3, 2, 3]),
    ];
    for kind in kinds {
        for (window, shape) in windows {
            check_given("Pooling", &[kind, window].concat(), &[Between(0.1, 1.0, shape)]);
        }
    }
    check("Pooling", &[("kernel", "(3)"), ("stride", "(2)"), ("pooling_convention", "same")], &[&[2, 2, 7]]);
    check("Pooling_v1", &[("kernel", "(2,2)"), ("pad", "(1,1)")], &[&[1, 2, 3, 3]]);
    check("_contrib_AdaptiveAvgPooling2D", &[("output_size", "(3,2)")], &[&[2, 2, 5, 3]]);
}

#[test]
fn the_first_of_equal_maxima_gets_the_gradient() {
    let symbol = single("Pooling", &[("kernel", "(2)"), ("layout", "NWC")], 1);
    let trial = Trial::new(&symbol, &[Given::Exactly(&[1, 3, 9], &[0.0; 27])], Request::Write);
    trial.executor.forward_as(true).unwrap();
    let gradients = trial.backward(&[Tensor::from_slice(&[1, 2, 9], &[1.0; 18]).unwrap()]).unwrap();
    assert_eq!(gradients[0], [[1.0; 9], [1.0; 9], [0.0; 9]].concat());
}

#[test]
fn batch_normalisation() {
    let free = ("fix_gamma", "False");
    let cases: [(&str, Settings<'_>, &[usize]); 7] = [
        ("BatchNorm", &[free], &[2, 3, 2, 2]),
        ("BatchNorm", &[], &[4, 3]),
        ("BatchNorm", &[free, ("axis", "-1")], &[2, 4, 3]),
        ("BatchNorm", &[free, ("use_global_stats", "True")], &[2, 3, 2]),
        ("BatchNorm_v1", &[free], &[2, 3, 1, 2]),
        ("_contrib_SyncBatchNorm", &[free, ("key", "first")], &[2, 3, 2, 1]),
        ("_contrib_BatchNormWithReLU", &[free], &[2, 3, 2, 2]),
    ];
    for (operator, settings, shape) in cases {
        let given = [Any(shape), Any(&[3]), Any(&[3]), Any(&[3]), Between(0.5, 2.0, &[3])];
        for is_training in [true, false] {
            check_symbol(
                &format!("{operator} {settings:?}"),
                &single(operator, settings, 5),
                &given,
                is_training,
            );
        }
    }
}

#[test]
fn only_training_moves_the_statistics() {
    // The channels have the means 2 and 1e9, and the biased variances 1 and 4.
    let data = Fixed(&[2, 2], &[1.0, 1e9 - 2.0, 3.0, 1e9 + 2.0]);
    let given = [data, Any(&[2]), Any(&[2]), Fixed(&[2], &[4.0, 0.0]), Fixed(&[2], &[5.0, 8.0])];
    let (kept, moved) = ([4.0, 0.0, 5.0, 8.0], [3.5, 2.5e8, 4.0, 7.0]);
    for (uses_global, is_training, expected) in
        [("False", true, moved), ("False", false, kept), ("True", true, kept)]
    {
        let symbol = single("BatchNorm", &[("momentum", "0.75"), ("use_global_stats", uses_global)], 5);
        let trial = Trial::new(&symbol, &given, Request::Write);
        trial.executor.forward_as(is_training).unwrap();
        trial.backward(&trial.outputs()).unwrap();
        assert_eq!([values(&trial.inputs[3]), values(&trial.inputs[4])].concat(), expected);
        assert_eq!(values(&trial.inputs[1]) == [1.0; 2], is_training, "training resets a fixed scale");
    }
}

#[test]
fn other_normalisations() {
    check("LayerNorm", &[], &[&[2, 19], &[19], &[19]]);
    check("LayerNorm", &[("axis", "1"), ("output_mean_var", "True")], &[&[2, 3, 2], &[3], &[3]]);
    check("InstanceNorm", &[], &[&[2, 3, 2, 2], &[3], &[3]]);
    check("GroupNorm", &[("num_groups", "2")], &[&[2, 4, 3], &[2], &[2]]);
    for mode in ["instance", "channel", "spatial"] {
        check("L2Normalization", &[("mode", mode)], &[&[2, 3, 2, 2]]);
    }
    check("LRN", &[("nsize", "3"), ("alpha", "0.8")], &[&[2, 5, 2, 1]]);
    check("LRN", &[("nsize", "9"), ("alpha", "2"), ("beta", "0.4")], &[&[1, 3, 2, 2]]);
}

#[test]
fn softmax() {
    for operator in ["softmax", "log_softmax", "softmin"] {
        check(operator, &[], &[&[2, 19]]);
        check(operator, &[("axis", "1"), ("temperature", "0.5")], &[&[2, 3, 2]]);
    }
    check("SoftmaxActivation", &[("mode", "channel")], &[&[2, 3, 2]]);
    check_given("softmax", &[("use_length", "True")], &[Any(&[2, 4]), Fixed(&[2], &[2.0, 4.0])]);
}

#[test]
fn rectifiers() {
    for kind in ["leaky", "elu", "selu", "gelu"] {
        check("LeakyReLU", &[("act_type", kind)], &[&[2, 5]]);
    }
    for slopes in [&[3][..], &[1], &[2, 3]] {
        check("LeakyReLU", &[("act_type", "prelu")], &[&[2, 3, 2, 2], slopes]);
    }
}

#[test]
fn a_randomised_rectifier_goes_back_along_the_slopes_that_it_drew() {
    let symbol =
        single("LeakyReLU", &[("act_type", "rrelu"), ("lower_bound", "0.25"), ("upper_bound", "0.5")], 1);
    let trial = Trial::new(&symbol, &[Given::Exactly(&[64], &[-1.0; 64])], Request::Write);
    trial.executor.forward_as(true).unwrap();
    let slopes = Vec::from_iter(values(&trial.outputs()[0]).iter().map(|output| -output));
    assert!(
        slopes.iter().all(|slope| (0.25..=0.5).contains(slope))
            && slopes.iter().any(|&slope| slope != slopes[0])
    );
    assert_eq!(trial.backward(&[Tensor::from_slice(&[64], &[1.0; 64]).unwrap()]).unwrap()[0], slopes);
}

#[test]
fn resampling() {
    let nearest = [("scale", "2"), ("sample_type", "nearest"), ("num_args", "2")];
    check("UpSampling", &nearest, &[&[1, 2, 2, 4], &[1, 1, 1, 2]]);
    let learned = [("scale", "2"), ("sample_type", "bilinear"), ("num_filter", "2"), ("num_args", "2")];
    check("UpSampling", &learned, &[&[1, 2, 2, 3], &[2, 1, 4, 4]]);
    for aligns in ["True", "False"] {
        check(
            "_contrib_BilinearResize2D",
            &[("height", "5"), ("width", "3"), ("align_corners", aligns)],
            &[&[2, 2, 3, 4]],
        );
    }
    check_given("BilinearSampler", &[], &[Any(&[2, 2, 3, 4]), Between(-1.5, 1.5, &[2, 2, 2, 3])]);
    let affine = [("target_shape", "(2,3)"), ("transform_type", "affine"), ("sampler_type", "bilinear")];
    check("SpatialTransformer", &affine, &[&[2, 2, 3, 4], &[2, 6]]);
    check("GridGenerator", &[("transform_type", "warp")], &[&[1, 2, 3, 4]]);
    check("im2col", &[("kernel", "(2,2)"), ("pad", "(1,0)")], &[&[1, 2, 2, 3]]);
    check("col2im", &[("kernel", "(2)"), ("output_size", "(4)")], &[&[2, 4, 3]]);
}

#[test]
fn regions_of_interest() {
    let regions = Fixed(&[3, 5], &[1., 0.5, 1.2, 6., 7.5, 0., 2., 0., 9., 4., 1., 3., 3., 5., 5.]);
    let (bins, given) = ([("pooled_size", "(2,2)"), ("spatial_scale", "0.5")], [Any(&[2, 4, 4, 4]), regions]);
    check_given("ROIPooling", &bins, &given);
    for variant in [("sample_ratio", "2"), ("aligned", "True"), ("position_sensitive", "True")] {
        check_given("_contrib_ROIAlign", &[bins[0], bins[1], variant], &given);
    }
}

#[test]
fn recurrent_layers() {
    let lengths = Fixed(&[2], &[3.0, 2.0]);
    for (mode, gates) in [("rnn_relu", 2), ("rnn_tanh", 2), ("gru", 6), ("lstm", 8)] {
        let (states, cell) = (1 + usize::from(mode == "lstm"), [("mode", mode), ("state_size", "2")]);
        let plain = [Any(&[3, 2, 3]), Any(&[gates * 7]), Any(&[1, 2, 2]), Any(&[1, 2, 2])];
        // After a prediction, the gates are computed again.
        let symbol = single("RNN", &[cell[0], cell[1], ("num_layers", "1")], 2 + states);
        check_symbol(mode, &symbol, &plain[..2 + states], false);

        let stacked = [Any(&[3, 2, 1]), Any(&[2 * gates * (5 + 8)]), Any(&[4, 2, 2]), Any(&[4, 2, 2])];
        let options = [
            ("num_layers", "2"),
            ("bidirectional", "True"),
            ("state_outputs", "True"),
            ("use_sequence_length", "True"),
        ];
        check_given("RNN", &[&cell[..], &options].concat(), &[&stacked[..2 + states], &[lengths]].concat());
    }
    let lstm = [("mode", "lstm"), ("state_size", "3"), ("num_layers", "1"), ("state_outputs", "True")];
    let options = [("projection_size", "2"), ("lstm_state_clip_min", "-0.3"), ("lstm_state_clip_max", "0.4")];
    let given = [Any(&[3, 2, 1]), Any(&[12 * 5 + 6]), Any(&[1, 2, 2]), Any(&[1, 2, 3])];
    check_given("RNN", &[&lstm[..], &options].concat(), &given);
}

#[test]
fn dropout_lies_between_recurrent_layers_in_training() {
    // Each layer passes its input on, so the output shows the mask.
    let settings = [("mode", "rnn_relu"), ("state_size", "1"), ("num_layers", "2"), ("p", "0.75")];
    let parameters = Fixed(&[8], &[1., 0., 1., 0., 0., 0., 0., 0.]);
    let given = [Given::Exactly(&[200, 1, 1], &[1.0; 200]), parameters, Fixed(&[2, 1, 1], &[0.0; 2])];
    let trial = Trial::new(&single("RNN", &settings, 3), &given, Request::Write);
    trial.executor.forward_as(false).unwrap();
    assert_eq!(values(&trial.outputs()[0]), [1.0; 200]);
    trial.executor.forward_as(true).unwrap();
    let mask = values(&trial.outputs()[0]);
    assert!(
        mask.iter().all(|value| [0.0, 4.0].contains(value)) && mask.contains(&0.0) && mask.contains(&4.0)
    );
    assert_eq!(trial.backward(&[trial.inputs[0].clone()]).unwrap()[0], mask);
}

#[test]
fn interleaved_attention() {
    let check = |name: &str, shapes: &[&[usize]]| {
        check(&format!("_contrib_interleaved_matmul_{name}"), &[("heads", "2")], shapes)
    };
    check("selfatt_qk", &[&[3, 2, 12]]);
    check("selfatt_valatt", &[&[3, 2, 12], &[4, 3, 3]]);
    check("encdec_qk", &[&[2, 2, 4], &[3, 2, 8]]);
    check("encdec_valatt", &[&[3, 2, 8], &[4, 2, 3]]);
}

#[test]
fn temporal_classification() {
    check_given("CTCLoss", &[], &[Any(&[5, 3, 4]), Fixed(&[3, 3], &[1., 1., 2., 3., 2., 0., 0., 0., 0.])]);
    // No alignment can spell the last sample's labels.
    let labels = Fixed(&[3, 3], &[0., 2., 0., 1., 1., 2., 1., 1., 1.]);
    let settings = [("use_data_lengths", "True"), ("use_label_lengths", "True"), ("blank_label", "last")];
    check_given(
        "CTCLoss",
        &settings,
        &[Any(&[5, 3, 4]), labels, Fixed(&[3], &[5., 4., 3.]), Fixed(&[3], &[3., 2., 3.])],
    );
}

/// A network that is built layer by layer, with the shapes of its arguments.
#[derive(Default)]
struct Network {
    shapes: Vec<(String, Vec<usize>)>,
}

impl Network {
    fn layer(
        &mut self,
        operator: &str,
        settings: Settings<'_>,
        data: &Symbol,
        parameters: &[&[usize]],
    ) -> Symbol {
        let parameters = Vec::from_iter(parameters.iter().map(|shape| self.variable(shape)));
        apply(operator, settings, &Vec::from_iter([data].into_iter().chain(&parameters)))
    }

    fn variable(&mut self, shape: &[usize]) -> Symbol {
        self.shapes.push((format!("v{}", self.shapes.len()), shape.to_vec()));
        variable(&self.shapes[self.shapes.len() - 1].0)
    }

    fn convolve(
        &mut self,
        data: &Symbol,
        weight @ [filters, _, side, _]: [usize; 4],
        more: Settings<'_>,
    ) -> Symbol {
        let (count, kernel, pad) =
            (filters.to_string(), format!("({side},{side})"), format!("({0},{0})", side / 2));
        let settings =
            [&[("num_filter", &*count), ("kernel", &kernel), ("pad", &pad), ("no_bias", "True")], more]
                .concat();
        let sums = self.layer("Convolution", &settings, data, &[&weight]);
        self.layer("BatchNorm", &[("fix_gamma", "False")], &sums, &[&[filters][..]; 4])
    }

    /// The gradients of all arguments, and then the states.
    fn train(&self, symbol: &Symbol, dtype: DType, threads: usize) -> Vec<Vec<f64>> {
        let mut generator = Pcg64::seed_from_u64(3);
        let mut draw = |shape: &[usize]| {
            let bound = (shape[1..].iter().product::<usize>() as f64).sqrt().recip();
            Array::from(
                Between(-bound, bound, shape)
                    .make(&mut generator)
                    .cast(DType::F32)
                    .unwrap()
                    .cast(dtype)
                    .unwrap(),
            )
        };
        let (arguments, states) = symbol.variables();
        let shape_of = |name: &str| &self.shapes.iter().find(|(known, _)| known == name).unwrap().1;
        let [arguments, gradients, states] = [&arguments, &arguments, &states]
            .map(|nodes| Vec::from_iter(nodes.iter().map(|node| draw(shape_of(node.name())))));
        let context = Context { cpu: &Cpu::new(Isa::best(), threads).unwrap(), mode: ShapeMode::Legacy };
        let (requests, [arguments, gradients, states]) =
            (vec![Request::Write; arguments.len()], [&arguments, &gradients, &states].map(Vec::from_iter));
        let executor = symbol.bind_for_training(None, &arguments, &states, &requests, &context).unwrap();
        executor.forward_as(true).unwrap();
        executor.backward(&[Some(&draw(executor.outputs()[0].spec().shape()))], &gradients).unwrap();
        gradients.iter().chain(&states).map(|array| values(&array.to_dense().unwrap())).collect()
    }
}

#[test]
fn the_tuned_plan_agrees_with_the_plain_one_on_any_number_of_threads() {
    let (mut network, relu) = (Network::default(), |x: &Symbol| apply("relu", &[], &[x]));
    let x = network.variable(&[16, 3, 8, 8]);
    let skip = relu(&network.convolve(&x, [16, 3, 3, 3], &[]));
    let x = network.convolve(&skip, [16, 16, 3, 3], &[]);
    let x = relu(&apply("elemwise_add", &[], &[&x, &skip]));
    let x = network.convolve(&x, [8, 16, 3, 3], &[("stride", "(2,2)")]);
    let x = network.layer("LeakyReLU", &[("act_type", "prelu")], &x, &[&[8]]);
    let x = network.convolve(&x, [8, 1, 3, 3], &[("num_group", "8")]);
    let x = network.layer("LRN", &[("nsize", "3"), ("alpha", "1")], &x, &[]);
    let doubling = [("kernel", "(2,2)"), ("stride", "(2,2)"), ("num_filter", "5"), ("no_bias", "False")];
    let x = network.layer("Deconvolution", &doubling, &x, &[&[8, 5, 2, 2], &[5]]);
    let x = network.layer(
        "Pooling",
        &[("kernel", "(3,3)"), ("stride", "(2,2)")],
        &apply("tanh", &[], &[&x]),
        &[],
    );
    let x = network.layer("InstanceNorm", &[], &x, &[&[5], &[5]]);
    let x = network.layer("_contrib_BilinearResize2D", &[("height", "2"), ("width", "4")], &x, &[]);
    let x = network.layer("softmax", &[("axis", "1")], &x, &[]);
    let x = relu(&network.layer("FullyConnected", &[("num_hidden", "6")], &x, &[&[6, 40], &[6]]));
    let x = apply("reshape", &[("shape", "(4,4,6)")], &[&x]);
    let lstm = [("mode", "lstm"), ("state_size", "3"), ("num_layers", "1")];
    let symbol = network.layer("RNN", &lstm, &x, &[&[132], &[1, 4, 3], &[1, 4, 3]]);

    let (plain, tuned) = (network.train(&symbol, DType::F64, 2), network.train(&symbol, DType::F32, 1));
    for (index, (plain, tuned)) in zip(&plain, &tuned).enumerate() {
        let largest = plain.iter().fold(1e-3, |largest, value| value.abs().max(largest));
        for (&want, &got) in zip(plain, tuned) {
            assert!(is_close(got, want, 0.0, 2e-4 * largest), "array {index} has {got}, not {want}");
        }
    }
    assert!(tuned == network.train(&symbol, DType::F32, 3));
}
