use std::collections::HashSet;

use remx::tensor::{Array, DType};

use super::{array, assert_near, assert_refused, call, seeded, try_call, values};

const DRAWS: usize = 8000;

/// A name, parameters as attributes and as numbers, and the textbook mean and variance.
const DISTRIBUTIONS: [(&str, &str, &[f64], f64, f64); 9] = [
    ("uniform", "low=-1 high=5", &[-1.0, 5.0], 2.0, 3.0),
    ("normal", "loc=3 scale=2", &[3.0, 2.0], 3.0, 4.0),
    ("gamma", "alpha=4 beta=0.5", &[4.0, 0.5], 2.0, 1.0),
    ("exponential", "lam=4", &[4.0], 0.25, 0.0625),
    ("poisson", "lam=3", &[3.0], 3.0, 3.0),
    ("poisson", "lam=400", &[400.0], 400.0, 400.0),
    ("negative_binomial", "k=3 p=0.25", &[3.0, 0.25], 9.0, 36.0),
    ("generalized_negative_binomial", "mu=2 alpha=0.5", &[2.0, 0.5], 2.0, 4.0),
    ("generalized_negative_binomial", "mu=2 alpha=0", &[2.0, 0.0], 2.0, 2.0),
];

/// Both moments must lie within five standard errors.
#[track_caller]
fn assert_moments(draws: &[f64], mean: f64, variance: f64, what: &str) {
    let count = draws.len() as f64;
    let moment = |power| draws.iter().map(|draw| (draw - mean).powi(power)).sum::<f64>() / count;
    assert_near(&[moment(1)], &[0.0], 5.0 * (variance / count).sqrt(), what);
    assert_near(&[moment(2)], &[variance], 5.0 * (moment(4) / count).sqrt(), what);
}

#[track_caller]
fn assert_frequencies(draws: &[f64], probabilities: &[f64], what: &str) {
    for (class, &probability) in probabilities.iter().enumerate() {
        let hits: Vec<_> = draws.iter().map(|&draw| f64::from(draw == class as f64)).collect();
        assert_moments(&hits, probability, probability * (1.0 - probability), what);
    }
}

#[test]
fn every_form_of_every_distribution_has_its_mean_and_variance() {
    let _generator = seeded(1);
    let like = array(&[DRAWS], &[0.0; DRAWS]);
    for (name, attrs, parameters, mean, variance) in DISTRIBUTIONS {
        let parameters: Vec<Array> = parameters.iter().map(|&parameter| array(&[1], &[parameter])).collect();
        for draws in [
            call(&format!("random_{name}"), &format!("{attrs} shape={DRAWS}"), &[]),
            call(&format!("_random_{name}_like"), attrs, &[&like]),
            call(&format!("sample_{name}"), &format!("shape={DRAWS}"), &Vec::from_iter(&parameters)),
        ] {
            assert_moments(&values(&draws), mean, variance, &format!("{name} {attrs}"));
        }
    }
}

#[test]
fn each_parameter_fills_its_own_rows() {
    let _generator = seeded(2);
    let (means, deviations) = (array(&[2, 1], &[10.0, 20.0]), array(&[2, 1], &[0.0, 0.0]));
    let draws = call("sample_normal", "shape=(1,2) dtype=float16", &[&means, &deviations]);
    assert_eq!((draws.spec().shape(), draws.spec().dtype()), (&[2, 1, 1, 2][..], DType::F16));
    assert_eq!(values(&draws), [10.0, 10.0, 20.0, 20.0]);
}

#[test]
fn rounding_never_reaches_the_open_end_of_a_uniform_interval() {
    let _generator = seeded(3);
    let draws = values(&call("uniform", "low=1000 high=1002 shape=500 dtype=float16", &[]));
    assert!(draws.iter().all(|draw| (1000.0..1002.0).contains(draw)));
}

#[test]
fn a_seed_repeats_the_draws_that_follow() {
    let draw_twice = |seed| {
        let _generator = seeded(seed);
        [(); 2].map(|()| values(&call("normal", "shape=8", &[])))
    };
    // Another suite's random operator may draw in between, but not in every round.
    assert!((0..20).any(|_| draw_twice(7) == draw_twice(7)));
    let [first, second] = draw_twice(7);
    assert_ne!(first, second);
    assert_ne!(first, draw_twice(8)[0]);
}

#[test]
fn integers_are_uniform_and_exact_in_int64() {
    let _generator = seeded(4);
    let draws = values(&call("random_randint", &format!("low=0 high=5 shape={DRAWS}"), &[]));
    assert_frequencies(&draws, &[0.2, 0.2, 0.2, 0.2, 0.2, 0.0], "randint");
    let only = call("random_randint", "low=9007199254740993 high=9007199254740994 shape=1 dtype=int64", &[]);
    assert_eq!(only.to_dense().unwrap().to_block::<i64>().unwrap()[0], 9_007_199_254_740_993);
}

#[test]
fn classes_follow_their_probabilities() {
    let _generator = seeded(5);
    let rows = [[0.0, 0.7, 0.3, 0.0], [0.1, 0.2, 0.3, 0.4]];
    let attrs = format!("shape={DRAWS} get_prob=true");
    let outputs = try_call("sample_multinomial", &attrs, &[&array(&[2, 4], rows.as_flattened())]).unwrap();
    let (classes, logs) = (values(&outputs[0]), values(&outputs[1]));
    for ((row, classes), logs) in rows.iter().zip(classes.chunks(DRAWS)).zip(logs.chunks(DRAWS)) {
        assert_frequencies(classes, row, "multinomial");
        assert!(classes.iter().zip(logs).all(|(&class, &log)| row[class as usize].ln() == log));
    }
}

#[test]
fn a_shuffle_moves_whole_rows_and_favours_no_order() {
    let _generator = seeded(6);
    let rows = array(&[3, 2], &[0.0, 0.5, 1.0, 1.5, 2.0, 2.5]);
    let orders = [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]];
    let results = orders.map(|order| order.map(|row| [f64::from(row), f64::from(row) + 0.5]).concat());
    let order_of = |shuffled: Vec<f64>| results.iter().position(|result| *result == shuffled).unwrap() as f64;
    let draws: Vec<_> = (0..1200).map(|_| order_of(values(&call("shuffle", "", &[&rows])))).collect();
    assert_frequencies(&draws, &[1.0 / 6.0; 6], "shuffle");
}

#[test]
fn zipfian_rows_are_distinct_and_log_uniform() {
    let _generator = seeded(7);
    let outputs = try_call("_sample_unique_zipfian", "range_max=30 shape=(4,30)", &[]).unwrap();
    for row in values(&outputs[0]).chunks(30) {
        assert_eq!(row.iter().map(|&class| class as usize).collect::<HashSet<_>>(), (0..30).collect());
    }
    assert!(values(&outputs[1]).iter().all(|&tries| tries > 30.0));
    let firsts = values(&call("_sample_unique_zipfian", &format!("range_max=100 shape=({DRAWS},1)"), &[]));
    let shares = [1.5, 2.5 / 1.5, 3.5 / 2.5].map(|ratio: f64| ratio.log(100.0));
    assert_frequencies(&firsts, &shares, "zipfian");
}

#[test]
fn impossible_parameters_are_named() {
    let _generator = seeded(8);
    assert_refused("random_uniform", "low=2 high=1 shape=1", &[], "(2,1)");
    assert_refused("random_normal", "scale=-1 shape=1", &[], "(0,-1)");
    assert_refused("random_poisson", "lam=nan shape=1", &[], "NaN");
    assert_refused("random_gamma", "shape=1 dtype=int32", &[], "int32");
    assert_refused("random_exponential", "", &[], "shape");
    assert_refused("random_randint", "low=5 high=5 shape=1", &[], "low=5");
    assert_refused("random_randint", "low=0 high=4294967296 shape=1", &[], "int64");
    assert_refused("sample_exponential", "", &[&array(&[2], &[1.0, -3.0])], "(-3)");
    assert_refused("sample_multinomial", "", &[&array(&[2], &[0.0, 0.0])], "sum to 0");
    assert_refused("sample_multinomial", "dtype=uint8", &[&array(&[300], &[1.0; 300])], "300 classes");
    assert_refused("_sample_unique_zipfian", "range_max=3 shape=(1,4)", &[], "range_max=3");
}
