//! What the layers that end a network send back. Most ignore the gradient that arrives: they are the loss.

use super::loss::{
    CrossEntropy, Head, Hinge, Loss, Marker, Normalization, Objective, SoftmaxOutput, Sparseness,
};
use crate::mxnet::prelude::*;
use crate::ops::nn::Softmax;
use crate::ops::tensor::{Arithmetic, Identity, Range, Reduction, Unary};

impl Differentiable for Loss {
    fn backward(&self, builder: &mut dyn Builder, step: &Backward<'_>) -> Result<Gradients> {
        let (output, shape) = (step.outputs[0], builder.shape(step.outputs[0])?);
        let label = step.inputs[1];
        let gradient = match &self.objective {
            Objective::Residual { scale, is_absolute } => {
                let mut residuals = residuals(builder, output, label)?;
                if *is_absolute {
                    residuals = builder.unary(Unary::Sign, residuals)?;
                }
                let per_sample = shape[1..].iter().product::<usize>().max(1);
                builder.with_scalar(Arithmetic::Multiply, residuals, f64::from(*scale) / per_sample as f64)?
            }
            Objective::Hinge(hinge) => hinge.gradient(builder, output, label)?,
            Objective::CrossEntropy(given) => {
                let gradient = if builder.shape(label)? == shape {
                    let residuals = residuals(builder, output, label)?;
                    builder.with_scalar(Arithmetic::Multiply, residuals, given.grad_scale.into())?
                } else {
                    builder
                        .emit(ClassResiduals { head: self.head, given: given.clone() }, &[output, label])?
                };
                if given.out_grad { builder.multiply(gradient, step.gradient)? } else { gradient }
            }
        };
        Ok(smallvec![Some(gradient), None])
    }

    fn is_loss(&self) -> bool {
        !matches!(self.objective, Objective::CrossEntropy(SoftmaxOutput { out_grad: true, .. }))
    }
}

fn residuals(builder: &mut dyn Builder, output: ValueId, label: ValueId) -> Result<ValueId> {
    let label = builder.cast(label, builder.dtype(output)?)?;
    let label = builder.reshape(label, &builder.shape(output)?)?;
    builder.binary(Arithmetic::Subtract, output, label)
}

/// For each row of the matrix `scores`, 1 in the column that its label names and 0 in the others.
fn one_hot(builder: &mut dyn Builder, scores: ValueId, label: ValueId) -> Result<ValueId> {
    let [rows, count] = dims(&builder.shape(scores)?);
    let classes = builder.emit(Range { start: 0.0, step: 1.0, count, dtype: DType::I64 }, &[])?;
    let label = builder.cast(label, DType::I64)?;
    let label = builder.reshape(label, &[rows, 1])?;
    let is_named = builder.compare(Arithmetic::Equal, label, classes)?;
    builder.cast(is_named, builder.dtype(scores)?)
}

impl Hinge {
    fn gradient(&self, builder: &mut dyn Builder, scores: ValueId, label: ValueId) -> Result<ValueId> {
        let shape = builder.shape(scores)?;
        let scores = builder.reshape(scores, &[shape[0], shape[1..].iter().product()])?;
        // The direction in which each score gets worse: -1 for the labelled class, and 1 for the others.
        let is_labelled = one_hot(builder, scores, label)?;
        let doubled = builder.with_scalar(Arithmetic::Multiply, is_labelled, -2.0)?;
        let signs = builder.with_scalar(Arithmetic::Add, doubled, 1.0)?;
        let signed = builder.multiply(scores, signs)?;
        let slack = builder.with_scalar(Arithmetic::Add, signed, self.margin.into())?;
        let (slopes, factor) = match self.use_linear {
            true => (builder.with_scalar(Arithmetic::Greater, slack, 0.0)?, 1.0),
            false => (builder.unary(Unary::Relu, slack)?, 2.0),
        };
        let gradient = builder.multiply(slopes, signs)?;
        builder.with_scalar(
            Arithmetic::Multiply,
            gradient,
            factor * f64::from(self.regularization_coefficient),
        )
    }
}

/// From probabilities and the numbers of the right classes, the gradient of the cross-entropy by the scores.
struct ClassResiduals {
    head: Head,
    given: SoftmaxOutput,
}

impl ClassResiduals {
    /// The samples, the classes, and the positions within a sample.
    fn layout(&self, shape: &[usize]) -> [usize; 3] {
        match self.head {
            Head::SoftmaxOfChannels => split(shape, 1..2),
            Head::SoftmaxOfLastAxis => split(shape, shape.len() - 1..shape.len()),
            _ => split(shape, 1..shape.len()),
        }
    }

    fn compute<T: Real>(&self, cpu: &Cpu, inputs: &[Input<T>], outputs: &mut [Output<T>]) -> Result<()> {
        let (given, [samples, classes, positions]) = (&self.given, self.layout(inputs[0].shape));
        let (probabilities, labels) = (inputs[0].values, inputs[1].values);
        let is_valid = |label: T| Element::to_i64(label) != given.ignore_label as i64;
        let terms = match given.normalization {
            Normalization::Null => positions,
            Normalization::Batch => samples * positions,
            Normalization::Valid => labels.iter().filter(|&&label| is_valid(label)).count().max(1),
        };
        let scale = T::of(f64::from(given.grad_scale) / terms as f64);
        let smoothing = T::of(if given.multi_output { 0.0 } else { given.smooth_alpha });
        let (right, wrong) = (T::one() - smoothing, smoothing / T::count(classes.max(2) - 1));
        for_rows(
            cpu,
            outputs[0].values,
            classes * positions,
            0,
            #[inline(always)]
            |sample, residuals| {
                let probabilities = row(probabilities, sample, residuals.len());
                update(residuals, probabilities, |_, probability| (probability - wrong) * scale);
                for (position, &label) in row(labels, sample, positions).iter().enumerate() {
                    if given.use_ignore && !is_valid(label) {
                        residuals[position..]
                            .iter_mut()
                            .step_by(positions)
                            .for_each(|slot| *slot = T::zero());
                    } else if (0..classes as i64).contains(&Element::to_i64(label)) {
                        let at = Element::to_i64(label) as usize * positions + position;
                        residuals[at] = (probabilities[at] - right) * scale;
                    }
                }
            },
        );
        Ok(())
    }
}

impl Operator for ClassResiduals {
    computed_as_real!();
    dtype_of_input!(0);

    fn shapes(&self, inputs: &[&[usize]], _: ShapeMode) -> Result<Shapes> {
        let ([samples, _, positions], label) = (self.layout(inputs[0]), inputs[1]);
        let needed = samples * positions;
        ensure!(
            element_count(label)? == needed,
            "the label is {}, but must name {needed} classes",
            show(label)
        );
        Ok(smallvec![inputs[0].into()])
    }
}

impl Differentiable for Marker {
    fn backward(&self, builder: &mut dyn Builder, step: &Backward<'_>) -> Result<Gradients> {
        let (data, given) = (step.inputs[0], &self.given);
        let (shape, dtype) = (builder.shape(data)?, builder.dtype(data)?);
        let terms = match given.normalization {
            Normalization::Null => builder.scalar(1.0, DType::F64)?,
            Normalization::Batch => {
                builder.scalar(shape.first().map_or(1.0, |&rows| rows as f64), DType::F64)?
            }
            Normalization::Valid => {
                let is_valid = builder.with_scalar(Arithmetic::Greater, data, given.valid_thresh.into())?;
                let is_valid = builder.cast(is_valid, DType::F64)?;
                let count = builder.sum_to(is_valid, &vec![1; shape.len()])?;
                builder.with_scalar(Arithmetic::Maximum, count, 1.0)?
            }
        };
        let scale = builder.scalar(given.grad_scale.into(), DType::F64)?;
        let share = builder.binary(Arithmetic::Divide, scale, terms)?;
        let share = builder.cast(share, dtype)?;
        step.each(|_| builder.expand(share, &shape))
    }

    fn is_loss(&self) -> bool {
        true
    }
}

impl Differentiable for CrossEntropy {
    fn backward(&self, builder: &mut dyn Builder, step: &Backward<'_>) -> Result<Gradients> {
        let probabilities = builder.emit(Softmax::along(-1), &step.inputs[..1])?;
        let truth = one_hot(builder, probabilities, step.inputs[1])?;
        let residuals = builder.binary(Arithmetic::Subtract, probabilities, truth)?;
        Ok(smallvec![Some(builder.multiply(residuals, step.gradient)?), None])
    }
}

impl Sparseness {
    /// The data with its penalty, which in training follows the running mean of each unit.
    pub(super) fn attach(&self, builder: &mut dyn Builder, [data, state]: [ValueId; 2]) -> Result<ValueId> {
        if !builder.is_training() {
            return builder.emit(Penalty(self.clone()), &[data, state]);
        }
        let others = Vec::from_iter((0..builder.rank(data)? as i32).filter(|&axis| axis != 1));
        let (mean, momentum) =
            (builder.reduce(Reduction::Mean, data, &others, false)?, f64::from(self.momentum));
        let kept = builder.with_scalar(Arithmetic::Multiply, state, momentum)?;
        let added = builder.with_scalar(Arithmetic::Multiply, mean, 1.0 - momentum)?;
        let running = builder.binary(Arithmetic::Add, kept, added)?;
        let output = builder.emit(Penalty(self.clone()), &[data, running])?;
        builder.assign(state, running).map(|()| output)
    }
}

/// The data. Its gradient gains that of the divergence between the target and the units' means, the second input.
struct Penalty(Sparseness);

impl Operator for Penalty {
    composite!();
    differentiable!(by 0);
    dtype_of_input!(0);

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        keep_shape(inputs, outputs)
    }

    fn lower(&self, builder: &mut dyn Builder, inputs: &[ValueId]) -> Result<ValueIds> {
        Ok(smallvec![builder.emit(Identity, &inputs[..1])?])
    }
}

impl Differentiable for Penalty {
    fn backward(&self, builder: &mut dyn Builder, step: &Backward<'_>) -> Result<Gradients> {
        let mut per_unit = vec![1; builder.rank(step.gradient)?];
        per_unit[1] = builder.extent(step.gradient, 1)?;
        let mean = builder.reshape(step.inputs[1], &per_unit)?;
        // (1 - target) / (1 - mean) - target / mean, over one denominator.
        let excess = builder.with_scalar(Arithmetic::Subtract, mean, self.0.sparseness_target.into())?;
        let square = builder.unary(Unary::Square, mean)?;
        let variance = builder.binary(Arithmetic::Subtract, mean, square)?;
        let slope = builder.binary(Arithmetic::Divide, excess, variance)?;
        let penalty = builder.with_scalar(Arithmetic::Multiply, slope, self.0.penalty.into())?;
        step.each(|_| builder.binary(Arithmetic::Add, step.gradient, penalty))
    }
}
