//! What a lowered graph shows about the pixels that it takes and the scores that it gives.

use super::{Graph, Source, Step};
use crate::ops::nn::{BatchNorm, Normalise, Over, Pool, Pooling, Resize, Softmax, Spread};
use crate::ops::tensor::{
    ArgReduce, Arithmetic, Binary, Cast, Concat, Expand, Gather, Pad, Reduce, Reduction, Scalar, Slice, TopK,
    Transpose, Unary,
};
use crate::ops::{Dequantise, Operator, Quantise, ValueId};

/// What a step does to pixels that no earlier one has changed.
#[derive(Clone, Copy, PartialEq)]
pub enum FirstStep {
    Moves,
    Rescales,
    Computes,
}

impl FirstStep {
    /// A graph that takes a fraction from its input, or enlarges it, wants values that are scaled already.
    pub fn of(arithmetic: Arithmetic, operands: &[f64]) -> Self {
        use Arithmetic::{Add, Divide, Multiply, Subtract};
        let all = |test: fn(f64) -> bool| !operands.is_empty() && operands.iter().all(|x| test(x.abs()));
        match arithmetic {
            Add | Subtract if all(|shift| shift == 0.0) => Self::Moves,
            Add | Subtract if all(|shift| shift < 1.0) => Self::Computes,
            Multiply | Divide if all(|factor| factor == 1.0) => Self::Moves,
            Multiply if all(|factor| factor > 1.0) => Self::Computes,
            Divide if all(|divisor| divisor < 1.0) => Self::Computes,
            Add | Subtract | Multiply | Divide => Self::Rescales,
            _ => Self::Computes,
        }
    }
}

/// What a value may be, other than a logit.
#[derive(Clone, Copy)]
pub enum Scores {
    /// Made of probabilities, and no greater than this.
    UpTo(f64),
    /// A vector of unit length, a regression or indices.
    NotOfClasses,
}

impl Scores {
    /// `probabilities`, `scaled` (made of probabilities, but not one), `other` or `logits`.
    pub fn kind(scores: Option<Self>) -> &'static str {
        match scores {
            // An average of three multiplies by a rounded third.
            Some(Self::UpTo(most)) if most <= 1.001 => "probabilities",
            Some(Self::UpTo(_)) => "scaled",
            Some(Self::NotOfClasses) => "other",
            None => "logits",
        }
    }
}

impl Graph {
    /// Whether every way from the first input starts by rescaling it.
    pub fn rescales_input(&self) -> bool {
        let mut holds_pixels: Vec<_> =
            self.values.iter().map(|value| value.source == Source::Input(0)).collect();
        let mut rescales = false;
        for step in &self.steps {
            if step.inputs.iter().any(|&id| holds_pixels[id]) {
                match self.first_step(step) {
                    FirstStep::Moves => step.outputs.iter().for_each(|&id| holds_pixels[id] = true),
                    FirstStep::Rescales => rescales = true,
                    FirstStep::Computes => return false,
                }
            }
        }
        rescales
    }

    fn first_step(&self, step: &Step) -> FirstStep {
        if moves_values(step) || is::<Concat>(step) || is::<Resize>(step) || is::<Pad>(step) {
            FirstStep::Moves
        } else if is::<BatchNorm>(step)
            || matches!(step.downcast(), Some(Normalise { over: Over::Planes(_), .. }))
        {
            FirstStep::Rescales
        } else {
            self.with_constant(step)
                .map_or(FirstStep::Computes, |(arithmetic, _, operands)| FirstStep::of(arithmetic, &operands))
        }
    }

    /// For arithmetic with a constant on the right: the left operand, and the constant's values if they are few.
    fn with_constant(&self, step: &Step) -> Option<(Arithmetic, ValueId, Vec<f64>)> {
        const COLOURS: usize = 3;
        let commutes = |arithmetic| matches!(arithmetic, Arithmetic::Add | Arithmetic::Multiply);
        if let Some(&Scalar { arithmetic, scalar, comes_first, .. }) = step.downcast() {
            return (!comes_first || commutes(arithmetic))
                .then(|| (arithmetic, step.inputs[0], vec![scalar]));
        }
        let arithmetic = step.downcast::<Binary>()?.arithmetic;
        let side = (usize::from(!commutes(arithmetic))..2)
            .find(|&side| self.constant(step.inputs[side]).is_some())?;
        let few = self.constant(step.inputs[side]).filter(|constant| constant.spec().count() <= COLOURS);
        let operands = few.and_then(|constant| constant.to_block::<f64>().ok()).map(|values| values.to_vec());
        Some((arithmetic, step.inputs[1 - side], operands.unwrap_or_default()))
    }

    /// For each output, what [`Scores::kind`] calls it.
    pub fn kinds_of_scores(&self) -> Vec<&'static str> {
        let mut known = vec![None; self.values.len()];
        let mut writers = vec![None; self.values.len()];
        for step in &self.steps {
            let scores = self.scores_of(step, &known, &writers);
            step.outputs.iter().for_each(|&id| (known[id], writers[id]) = (scores, Some(step)));
        }
        self.outputs.iter().map(|&id| Scores::kind(known[id])).collect()
    }

    fn scores_of(&self, step: &Step, known: &[Option<Scores>], writers: &[Option<&Step>]) -> Option<Scores> {
        let first = *step.inputs.first()?;
        let bound = |&id: &ValueId| if let Some(Scores::UpTo(most)) = known[id] { Some(most) } else { None };
        let reduction = |step: &Step| step.downcast::<Reduce>().map(|reduce| reduce.reduction);
        let is_share = matches!(step.downcast(), Some(Softmax { takes_log: false, .. }))
            || matches!(step.downcast(), Some(Unary::Sigmoid | Unary::HardSigmoid { .. }))
            || (step.downcast() == Some(&Unary::Exp) && writers[first].is_some_and(is::<Softmax>));
        let keeps_bounds = moves_values(step)
            || matches!(reduction(step), Some(Reduction::Mean | Reduction::Max | Reduction::Min))
            || matches!(step.downcast(), Some(Pool { pooling: Pooling::Max | Pooling::Average { .. }, .. }))
            || matches!(step.downcast(), Some(Unary::Clip { .. }));
        let most = if is_share {
            1.0
        } else if keeps_bounds {
            return known[first];
        } else if is::<ArgReduce>(step)
            || is::<TopK>(step)
            || matches!(step.downcast(), Some(Normalise { by: Spread::Length, .. }))
        {
            return Some(Scores::NotOfClasses);
        } else if is::<Concat>(step) || is::<Reduce>(step) {
            step.inputs.iter().find_map(bound)?;
            let bounds =
                step.inputs.iter().map(|id| bound(id).filter(|_| is::<Concat>(step)).unwrap_or(f64::MAX));
            bounds.fold(0.0, f64::max)
        } else if let Some((arithmetic, operand, constants)) = self.with_constant(step) {
            match (arithmetic, &constants[..]) {
                (Arithmetic::Add, &[shift @ (0.0..)]) => bound(&operand)? + shift,
                (Arithmetic::Multiply, &[factor @ (0.0..)]) => bound(&operand)? * factor,
                (Arithmetic::Divide, &[divisor @ (0.0..)]) => bound(&operand)? / divisor,
                _ => return None,
            }
        } else {
            let (arithmetic, second) = (step.downcast::<Binary>()?.arithmetic, step.inputs[1]);
            // A softmax or a unit vector that is spelled out divides by a reduction of the same values.
            let passes =
                |step: &&Step| step.inputs.len() == 1 && step.inputs[0] != first && !is::<Reduce>(step);
            let divisor = std::iter::successors(writers[second], |step| {
                writers[*step.inputs.first().filter(|_| passes(step))?]
            });
            match (
                arithmetic,
                divisor.last().filter(|total| total.inputs.first() == Some(&first)).and_then(reduction),
            ) {
                (Arithmetic::Add, _) => bound(&first)? + bound(&second)?,
                (Arithmetic::Multiply, _) => bound(&first)? * bound(&second)?,
                (Arithmetic::Divide, Some(Reduction::Sum)) => 1.0,
                (Arithmetic::Divide, Some(Reduction::Length)) => return Some(Scores::NotOfClasses),
                _ => return None,
            }
        };
        Some(Scores::UpTo(most))
    }
}

fn is<O: Operator>(step: &Step) -> bool {
    step.downcast::<O>().is_some()
}

/// Whether each value of the result is a value of the first input, if perhaps rounded.
fn moves_values(step: &Step) -> bool {
    step.operator.is_reshape()
        || [
            is::<Cast>,
            is::<Transpose>,
            is::<Slice>,
            is::<Expand>,
            is::<Gather>,
            is::<Quantise>,
            is::<Dequantise>,
        ]
        .iter()
        .any(|test| test(step))
}
