//! The gradient of softmax and of its logarithm.

use std::iter::zip;

use crate::ops::nn::Softmax;
use crate::ops::prelude::*;

impl Differentiable for Softmax {
    fn backward(&self, builder: &mut dyn Builder, step: &Backward<'_>) -> Result<Gradients> {
        Ok(smallvec![Some(builder.emit(SoftmaxGradient(*self), &[step.gradient, step.outputs[0]])?)])
    }
}

/// The inputs are the gradient and the layer's output.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SoftmaxGradient(pub Softmax);

/// The sum of `term(a, b)` over the pairs, in independent lanes.
#[inline(always)]
pub(super) fn sum_pairs<T: Real>(first: &[T], second: &[T], term: impl Fn(T, T) -> T) -> T {
    const LANES: usize = 16;
    let ((first, first_rest), (second, second_rest)) =
        (first.as_chunks::<LANES>(), second.as_chunks::<LANES>());
    let mut lanes = [T::zero(); LANES];
    for (first, second) in zip(first, second) {
        zip(&mut lanes, zip(first, second)).for_each(|(lane, (&a, &b))| *lane += term(a, b));
    }
    sum(&lanes, |lane| lane) + zip(first_rest, second_rest).map(|(&a, &b)| term(a, b)).sum()
}

impl SoftmaxGradient {
    fn compute<T: Real>(&self, cpu: &Cpu, inputs: &[Input<T>], outputs: &mut [Output<T>]) -> Result<()> {
        let ([_, len, inner], scale) = (self.0.lines(inputs[0].shape)?, T::of(self.0.scale));
        let (gradients, results) =
            (transposed(cpu, inputs[0].values, len, inner)?, transposed(cpu, inputs[1].values, len, inner)?);
        write_transposed(cpu, outputs[0].values, len, inner, |output| {
            for_rows(
                cpu,
                output,
                len,
                0,
                #[inline(always)]
                |index, output| {
                    let (gradient, result) = (row(&gradients, index, len), row(&results, index, len));
                    output.copy_from_slice(result);
                    if self.0.takes_log {
                        let total = sum(gradient, |term| term);
                        T::apply(Function::Exp, cpu, output);
                        update(output, gradient, |share, gradient| (gradient - share * total) * scale);
                    } else {
                        let expected = sum_pairs(gradient, result, |gradient, share| gradient * share);
                        update(output, gradient, |share, gradient| (gradient - expected) * share * scale);
                    }
                },
            );
            Ok(())
        })
    }
}

impl Operator for SoftmaxGradient {
    core_operator!();
    of_one_float_dtype!();
    computed_as_real!();

    fn shapes(&self, inputs: &[&[usize]], _: ShapeMode) -> Result<Shapes> {
        Ok(smallvec![inputs[0].into()])
    }

    fn channels_last(&self, rank: usize) -> Option<Twin> {
        Twin::of(Self(*self.0.channels_last(rank)?.operator.downcast()?), Twin::ALL)
    }
}
