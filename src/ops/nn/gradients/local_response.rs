//! The gradient of local response normalisation.

use std::iter::zip;

use crate::ops::nn::LocalResponse;
use crate::ops::prelude::*;

impl Differentiable for LocalResponse {
    fn backward(&self, builder: &mut dyn Builder, step: &Backward<'_>) -> Result<Gradients> {
        Ok(smallvec![Some(builder.emit(LocalResponseGradient(*self), &[step.gradient, step.inputs[0]])?)])
    }
}

/// The inputs are the gradient and the data.
#[derive(Clone, Copy, Debug, PartialEq)]
struct LocalResponseGradient(LocalResponse);

/// Sums the terms of each channel and of so many before and after it. Neighbours lie `step` apart.
#[inline(always)]
fn sum_neighbours<T: Real>(terms: &[T], step: usize, [before, after]: [usize; 2], sums: &mut [T]) {
    sums.copy_from_slice(terms);
    for distance in 1..=before.max(after).min(terms.len() / step - 1) {
        if distance <= after {
            update(sums, &terms[distance * step..], |sum, term| sum + term);
        }
        if distance <= before {
            update(&mut sums[distance * step..], terms, |sum, term| sum + term);
        }
    }
}

impl LocalResponseGradient {
    fn compute<T: Real>(&self, cpu: &Cpu, inputs: &[Input<T>], outputs: &mut [Output<T>]) -> Result<()> {
        let LocalResponse { size, alpha, beta, offset, .. } = self.0;
        let [channels, step] = self.0.channels(inputs[0].shape)?;
        let (len, [before, after]) = (channels * step, [(size - 1) / 2, size / 2]);
        let (alpha, offset, power) = (T::of(alpha) / T::count(size), T::of(offset), T::of(-beta));
        let task_len = TASK_ELEMENTS.div_ceil(8 * len) * len;
        try_for_rows(
            cpu,
            outputs[0].values,
            task_len,
            8 * task_len,
            #[inline(always)]
            |task, output| {
                let mut scratch = cpu.scratch::<T>(2 * len)?;
                let (terms, sums) = scratch.split_at_mut(len);
                for (index, output) in (task * task_len / len..).zip(output.chunks_exact_mut(len)) {
                    let (gradient, values) =
                        (row(inputs[0].values, index, len), row(inputs[1].values, index, len));
                    update(terms, values, |_, value| value * value);
                    sum_neighbours(terms, step, [before, after], sums);
                    sums.iter_mut().for_each(|energy| *energy = offset + alpha * *energy);
                    output.copy_from_slice(gradient);
                    if beta == 0.75 {
                        update(output, sums, |gradient, base| gradient / (base.sqrt() * base.sqrt().sqrt()));
                    } else {
                        update(output, sums, |gradient, base| gradient * base.powf(power));
                    }
                    for ((term, &direct), (&value, &base)) in
                        zip(zip(&mut *terms, &*output), zip(values, &*sums))
                    {
                        *term = direct * value / base;
                    }
                    // A channel is in the windows of those that its own window would cover if it were mirrored.
                    sum_neighbours(terms, step, [after, before], sums);
                    for (slot, (&value, &sum)) in zip(output, zip(values, &*sums)) {
                        *slot += (power + power) * alpha * value * sum;
                    }
                }
                Ok(())
            },
        )
    }
}

impl Operator for LocalResponseGradient {
    core_operator!();
    of_one_float_dtype!();
    computed_as_real!();

    fn shapes(&self, inputs: &[&[usize]], _: ShapeMode) -> Result<Shapes> {
        Ok(smallvec![inputs[0].into()])
    }

    fn channels_last(&self, _: usize) -> Option<Twin> {
        Twin::of(Self(LocalResponse { layout: self.0.layout.moved()?, ..self.0 }), Twin::ALL)
    }
}
