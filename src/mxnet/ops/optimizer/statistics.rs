//! What training loops work out over many arrays at once.

use super::update::{Update, number};
use crate::mxnet::Operation;
use crate::mxnet::prelude::*;
use crate::tensor::{Array, Tensor};

attributes! {
    struct OneFinite { init_output: bool = "true" }
    struct AllFinite { num_arrays: usize = "1", init_output: bool = "true" }
    struct Arrays { num_arrays: usize }
    struct Lars { eta: f32, eps: f32, rescale_grad: f32 = "1" }
}

pub(super) fn declare(registry: &mut Registry) {
    registry
        .declare("all_finite", "1 if every element is finite, otherwise 0.")
        .build(|OneFinite { init_output }| Ok(AllFinite { num_arrays: 1, init_output }));
    registry
        .declare("multi_all_finite", "1 if every element of every array is finite, otherwise 0.")
        .inputs(&["data[]"])
        .plain::<AllFinite>();
    registry.declare("multi_sum_sq", "Each array's sum of squares.").inputs(&["data[]"]).plain::<Arrays>();
    registry
        .declare("multi_lars", "Scales each rate by the ratio of its weight's norm to its gradient's.")
        .inputs(&["lrs", "weights_sum_sq", "grads_sum_sq", "wds"])
        .plain::<Lars>();
    registry.declare("reset_arrays", "Sets arrays to zero in place.").inputs(&["data[]"]).build(
        |all: Arrays| {
            let update = Update::new(&["data"], |step| {
                let spec = step.arrays[0].spec();
                step.arrays[0].copy_from(&Tensor::zeros(spec.shape(), spec.dtype())?.into())
            });
            Ok(update.of_weights(all.num_arrays).with_result_like(None))
        },
    );
}

/// Whether the call adds to a verdict of "not finite", which therefore stays.
pub(super) fn is_settled(operation: &Operation, outputs: &[&Array]) -> Result<bool> {
    match (operation.downcast::<AllFinite>(), outputs) {
        (Some(AllFinite { init_output: false, .. }), [verdict]) => Ok(number(verdict, 0, 1)? == 0.0),
        _ => Ok(false),
    }
}

pub(super) fn sum_of_squares(array: View<'_>) -> Result<f32> {
    let values = array.cast::<f32>()?;
    Ok(values.chunks(TASK_ELEMENTS).map(|part| f64::from(sum(part, |value| value * value))).sum::<f64>()
        as f32)
}

fn check_count(stated: usize, given: usize) -> Result<()> {
    ensure!(stated == given, "num_arrays is {stated}, but there are {given} arrays");
    Ok(())
}

impl Operator for AllFinite {
    fn shapes(&self, inputs: &[&[usize]], _: ShapeMode) -> Result<Shapes> {
        check_count(self.num_arrays, inputs.len())?;
        Ok(smallvec![smallvec![1]])
    }

    fn dtypes(&self, _: &[DType]) -> Result<DTypes> {
        Ok(smallvec![DType::F32])
    }

    fn run(&self, _: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        // A product with zero is zero if the value is finite, and otherwise NaN.
        let mut total = 0.0;
        for input in inputs {
            total += match input.dtype {
                DType::F64 => sum(input.values::<f64>(), |value| value * 0.0),
                _ => sum(&input.cast::<f32>()?, |value| value * 0.0).into(),
            };
        }
        outputs[0].fill(f64::from(total == 0.0));
        Ok(())
    }
}

impl Operator for Arrays {
    fn shapes(&self, inputs: &[&[usize]], _: ShapeMode) -> Result<Shapes> {
        check_count(self.num_arrays, inputs.len())?;
        Ok(smallvec![smallvec![inputs.len()]])
    }

    fn dtypes(&self, _: &[DType]) -> Result<DTypes> {
        Ok(smallvec![DType::F32])
    }

    fn run(&self, _: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        for (slot, &input) in outputs[0].values::<f32>().iter_mut().zip(inputs) {
            *slot = sum_of_squares(input)?;
        }
        Ok(())
    }
}

impl Lars {
    fn compute<T: Real>(
        &self,
        _: &Cpu,
        inputs: &[Input<'_, T>],
        outputs: &mut [Output<'_, T>],
    ) -> Result<()> {
        for (index, slot) in outputs[0].values.iter_mut().enumerate() {
            let [rate, weight, gradient, decay] = [0, 1, 2, 3].map(|input| inputs[input].values[index]);
            let (weight, gradient) = (weight.sqrt(), gradient.sqrt());
            let scale = gradient * T::of(self.rescale_grad) + decay * weight + T::of(self.eps);
            let applies = weight > T::zero() && gradient > T::zero();
            *slot = if applies { rate * T::of(self.eta) * weight / scale } else { rate };
        }
        Ok(())
    }
}

impl Operator for Lars {
    computed_as_real!();

    fn is_elementwise(&self) -> bool {
        true
    }
}
