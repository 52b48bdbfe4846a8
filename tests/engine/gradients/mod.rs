//! Gradients: each rule against central differences in float64, and whole networks against MXNet.

mod executor;
mod layers;
mod losses;
mod tensors;

use std::iter::zip;

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use remx::mxnet::{AttributeMap, Inputs, Symbol};
use remx::ops::Context;
use remx::plan::{Executor, Request};
use remx::tensor::{Array, ShapeMode, Tensor};

use crate::support::{is_close, values};

const STEP: f64 = 1e-6;
const TOLERANCE: f64 = 1e-6;

type Settings<'a> = &'a [(&'a str, &'a str)];

/// An input of an operator under test.
#[derive(Clone, Copy)]
pub enum Given<'a> {
    /// Drawn from -1 to 1.
    Any(&'a [usize]),
    Between(f64, f64, &'a [usize]),
    /// These values, whose gradient is checked.
    Exactly(&'a [usize], &'a [f64]),
    /// These values, such as indices, whose gradient is not asked for.
    Fixed(&'a [usize], &'a [f64]),
}

impl Given<'_> {
    fn make(self, generator: &mut Pcg64) -> Tensor {
        match self {
            Self::Any(shape) => Self::Between(-1.0, 1.0, shape).make(generator),
            Self::Between(low, high, shape) => {
                let drawn = (0..shape.iter().product()).map(|_| generator.random_range(low..high));
                Tensor::from_slice(shape, &Vec::from_iter(drawn)).unwrap()
            }
            Self::Exactly(shape, values) | Self::Fixed(shape, values) => {
                Tensor::from_slice(shape, values).unwrap()
            }
        }
    }
}

pub fn variable(name: &str) -> Symbol {
    Symbol::variable(name, AttributeMap::new())
}

pub fn apply(operator: &str, settings: Settings<'_>, inputs: &[&Symbol]) -> Symbol {
    let settings = settings.iter().map(|&(key, value)| (key.to_owned(), value.to_owned())).collect();
    Symbol::apply(operator, operator, settings, AttributeMap::new(), Inputs::Positional(inputs)).unwrap()
}

/// An operator of variables.
pub fn single(operator: &str, settings: Settings<'_>, inputs: usize) -> Symbol {
    let variables = Vec::from_iter((0..inputs).map(|index| variable(&format!("input{index}"))));
    apply(operator, settings, &Vec::from_iter(&variables))
}

/// A symbol that is bound to seeded arrays.
pub struct Trial {
    pub executor: Executor,
    /// The arguments, and then the auxiliary states.
    pub inputs: Vec<Tensor>,
    /// For each argument that is not `Fixed`, its position and its gradient.
    pub gradients: Vec<(usize, Array)>,
}

impl Trial {
    /// `given` has the arguments, and then the auxiliary states.
    pub fn new(symbol: &Symbol, given: &[Given<'_>], request: Request) -> Self {
        let mut generator = Pcg64::seed_from_u64(7);
        let inputs = Vec::from_iter(given.iter().map(|given| given.make(&mut generator)));
        let arrays = Vec::from_iter(inputs.iter().cloned().map(Array::from));
        let arrays = Vec::from_iter(&arrays);
        let (arguments, auxiliary) = arrays.split_at(symbol.variables().0.len());
        let request_for =
            |given: &Given<'_>| if matches!(given, Given::Fixed(..)) { Request::Null } else { request };
        let requests = Vec::from_iter(given[..arguments.len()].iter().map(request_for));
        let context = Context::new(ShapeMode::Legacy);
        let executor = symbol.bind_for_training(None, arguments, auxiliary, &requests, &context).unwrap();
        // A gradient that is not written shows.
        let stale = |at: usize| (at, Given::Any(inputs[at].shape()).make(&mut generator).into());
        let gradients = (0..requests.len()).filter(|&at| requests[at] != Request::Null).map(stale).collect();
        Self { executor, inputs, gradients }
    }

    pub fn outputs(&self) -> Vec<Tensor> {
        self.executor.outputs().iter().map(|output| output.to_dense().unwrap()).collect()
    }

    pub fn backward(&self, heads: &[Tensor]) -> remx::Result<Vec<Vec<f64>>> {
        let heads = Vec::from_iter(heads.iter().cloned().map(Array::from));
        let targets = Vec::from_iter(self.gradients.iter().map(|(_, gradient)| gradient));
        self.executor.backward(&Vec::from_iter(heads.iter().map(Some)), &targets)?;
        Ok(targets.iter().map(|gradient| values(&gradient.to_dense().unwrap())).collect())
    }

    /// Compares `gradients` with the central differences of `objective`, which may run the executor.
    pub fn compare(&self, title: &str, gradients: &[Vec<f64>], objective: impl Fn() -> f64) {
        for (&(position, _), gradient) in zip(&self.gradients, gradients) {
            let input = &self.inputs[position];
            for (at, (&got, centre)) in zip(gradient, values(input)).enumerate() {
                let [above, below, _] = [STEP, -STEP, 0.0].map(|step| {
                    input.write(|view| view.values()[at] = centre + step);
                    if step == 0.0 { 0.0 } else { objective() }
                });
                let want = (above - below) / (2.0 * STEP);
                let is_right = want.is_finite() && is_close(got, want, TOLERANCE, TOLERANCE);
                assert!(
                    is_right,
                    "{title}: the gradient of element {at} of input {position} is {got}, not {want}"
                );
            }
        }
    }
}

/// Checks the gradients of a seeded weighted sum of all outputs.
pub fn check_symbol(title: &str, symbol: &Symbol, given: &[Given<'_>], is_training: bool) {
    let trial = Trial::new(symbol, given, Request::Write);
    let run = || trial.executor.forward_as(is_training).unwrap_or_else(|error| panic!("{title}: {error}"));
    run();
    let mut generator = Pcg64::seed_from_u64(11);
    let heads =
        Vec::from_iter(trial.outputs().iter().map(|output| Given::Any(output.shape()).make(&mut generator)));
    let gradients = trial.backward(&heads).unwrap_or_else(|error| panic!("{title}: {error}"));
    trial.compare(title, &gradients, || {
        run();
        let weighted = |(output, head)| zip(values(output), values(head)).map(|(a, b)| a * b).sum::<f64>();
        zip(&trial.outputs(), &heads).map(weighted).sum()
    });
}

/// Checks an operator in training.
pub fn check_given(operator: &str, settings: Settings<'_>, given: &[Given<'_>]) {
    check_symbol(&format!("{operator} {settings:?}"), &single(operator, settings, given.len()), given, true);
}

/// Checks an operator in training, on inputs of these shapes.
pub fn check(operator: &str, settings: Settings<'_>, shapes: &[&[usize]]) {
    check_given(operator, settings, &Vec::from_iter(shapes.iter().map(|shape| Given::Any(shape))));
}
