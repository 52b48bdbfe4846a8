//! A loss head's gradient is that of the loss which it stands for, and which each test spells out.

use std::iter::zip;

use remx::plan::Request;

use super::Given::{self, Any, Between, Fixed};
use super::{Settings, Trial, check_given, single};
use crate::support::values;

/// `loss` is a function of the head's output.
fn check_loss(operator: &str, settings: Settings<'_>, given: &[Given<'_>], loss: impl Fn(&[f64]) -> f64) {
    let trial = Trial::new(&single(operator, settings, given.len()), given, Request::Write);
    trial.executor.forward_as(true).unwrap();
    trial.compare(&format!("{operator} {settings:?}"), &trial.backward(&[]).unwrap(), || {
        trial.executor.forward_as(true).unwrap();
        loss(&values(&trial.outputs()[0]))
    });
}

fn cross_entropy(probabilities: &[f64], places: &[usize]) -> f64 {
    places.iter().map(|&at| -probabilities[at].ln()).sum()
}

#[test]
fn softmax_output() {
    let rows = [Any(&[3, 4]), Fixed(&[3], &[2.0, 0.0, 3.0])];
    let (all, kept) = (&[2, 4, 11], &[2, 11]);
    let ignoring = [("use_ignore", "true"), ("ignore_label", "0")];
    let with = |setting| [ignoring[0], ignoring[1], ("normalization", setting)];
    check_loss("SoftmaxOutput", &[("grad_scale", "2")], &rows, |p| 2.0 * cross_entropy(p, all));
    check_loss("SoftmaxOutput", &with("null"), &rows, |p| cross_entropy(p, kept));
    check_loss("SoftmaxOutput", &with("batch"), &rows, |p| cross_entropy(p, kept) / 3.0);
    check_loss("SoftmaxOutput", &with("valid"), &rows, |p| cross_entropy(p, kept) / 2.0);
    check_loss("SoftmaxOutput", &[("smooth_alpha", "0.375")], &rows, |p| {
        0.5 * cross_entropy(p, all) + 0.125 * cross_entropy(p, &Vec::from_iter(0..12))
    });

    let cube = [Any(&[2, 2, 2]), Fixed(&[2, 2], &[1.0, 0.0, -1.0, 1.0])];
    let with = |layout, setting| [(layout, "true"), ("use_ignore", "true"), ("normalization", setting)];
    for (normalization, terms) in [("null", 2.0), ("batch", 4.0), ("valid", 3.0)] {
        check_loss("SoftmaxOutput", &with("multi_output", normalization), &cube, |p| {
            cross_entropy(p, &[2, 1, 7]) / terms
        });
    }
    check_loss("SoftmaxOutput", &with("preserve_shape", "batch"), &cube, |p| {
        cross_entropy(p, &[1, 2, 7]) / 4.0
    });

    let soft = [0.25, 0.75, 1.0, 0.0];
    check_loss("SoftmaxOutput", &[], &[Any(&[2, 2]), Fixed(&[2, 2], &soft)], |p| {
        zip(p, soft).map(|(p, share)| -share * p.ln()).sum()
    });
    check_given("softmax_cross_entropy", &[], &rows);
}

#[test]
fn softmax_output_can_be_weighted_by_the_gradient_that_arrives() {
    let gradient = |settings| {
        let trial = Trial::new(
            &single("SoftmaxOutput", settings, 2),
            &[Any(&[1, 3]), Fixed(&[1], &[1.0])],
            Request::Write,
        );
        trial.executor.forward_as(true).unwrap();
        (trial.backward(&trial.inputs[..1]).unwrap().remove(0), values(&trial.inputs[0]))
    };
    let ((plain, weights), (weighted, _)) = (gradient(&[]), gradient(&[("out_grad", "true")]));
    assert_eq!(weighted, Vec::from_iter(zip(plain, weights).map(|(a, b)| a * b)));
}

#[test]
fn regression_outputs() {
    let targets = [0.1, 0.9, 0.4, 0.0, 1.0, 0.6];
    let (given, scaled) = ([Any(&[2, 3]), Fixed(&[2, 3], &targets)], [("grad_scale", "6")]);
    let total =
        |loss: fn(f64, f64) -> f64| move |y: &[f64]| zip(y, targets).map(|(&y, t)| 2.0 * loss(y, t)).sum();
    check_loss("LinearRegressionOutput", &scaled, &given, total(|y, t| (y - t).powi(2) / 2.0));
    check_loss("MAERegressionOutput", &scaled, &given, total(|y, t| (y - t).abs()));
    check_loss(
        "LogisticRegressionOutput",
        &scaled,
        &given,
        total(|y, t| -t * y.ln() - (1.0 - t) * (1.0 - y).ln()),
    );
    check_loss("LinearRegressionOutput", &[], &[Any(&[2, 1]), Fixed(&[2], &[1.0, 0.0])], |y| {
        ((y[0] - 1.0).powi(2) + y[1].powi(2)) / 2.0
    });
}

#[test]
fn hinge_losses() {
    let given = [Any(&[2, 3]), Fixed(&[2], &[1.0, 0.0])];
    for (use_linear, power) in [("true", 1), ("false", 2)] {
        let settings = [("use_linear", use_linear), ("margin", "0.5"), ("regularization_coefficient", "3")];
        check_loss("SVMOutput", &settings, &given, |scores| {
            let signs = [1.0, -1.0, 1.0, -1.0, 1.0, 1.0];
            zip(scores, signs).map(|(score, sign)| 3.0 * (0.5 + sign * score).max(0.0).powi(power)).sum()
        });
    }
}

#[test]
fn marked_losses() {
    let (given, total) = ([Any(&[2, 4])], |y: &[f64]| y.iter().sum::<f64>());
    check_loss("make_loss", &[], &given, total);
    check_loss("MakeLoss", &[("grad_scale", "3"), ("normalization", "batch")], &given, |y| 1.5 * total(y));
    check_loss("MakeLoss", &[("valid_thresh", "0.25"), ("normalization", "valid")], &given, |y| {
        total(y) / y.iter().filter(|&&value| value > 0.25).count() as f64
    });
}

#[test]
fn a_sparseness_penalty_follows_the_running_mean() {
    let settings = [("momentum", "0.5"), ("penalty", "2"), ("sparseness_target", "0.25")];
    let symbol = single("IdentityAttachKLSparseReg", &settings, 2);
    let trial = Trial::new(&symbol, &[Between(0.2, 0.8, &[2, 1]), Fixed(&[1], &[0.5])], Request::Write);
    trial.executor.forward_as(true).unwrap();
    let data = values(&trial.inputs[0]);
    let mean = 0.25 + (data[0] + data[1]) / 4.0;
    assert!((values(&trial.inputs[1])[0] - mean).abs() < 1e-12);
    let penalty = 2.0 * (0.75 / (1.0 - mean) - 0.25 / mean);
    let gradient = trial.backward(&trial.inputs[..1]).unwrap().remove(0);
    assert!(zip(gradient, data).all(|(got, head)| (got - head - penalty).abs() < 1e-12));
}
