//! Copies, with or without a change of dtype.

use super::binary::ScalarAttributes;
use crate::mxnet::prelude::*;
use crate::ops::rules::common_shape;
use crate::ops::tensor::{Arithmetic, Cast, Identity, StopGradient, Unary};

pub(super) fn declare(registry: &mut Registry) {
    registry.declare("_copy", "Copies an array.").aliases(&["identity"]).build(|()| Ok(Identity));
    registry
        .declare("BlockGrad", "Copies an array, and stops the gradient.")
        .aliases(&["_sparse_stop_gradient", "stop_gradient"])
        .build(|()| Ok(StopGradient));
    registry
        .declare("_contrib_gradientmultiplier", "Copies an array, and scales the gradient.")
        .build(|ScalarAttributes { scalar, .. }| Ok(StraightThrough { function: None, scale: scalar }));
    registry
        .declare("_identity_with_attr_like_rhs", "Copies lhs, which must have the shape of rhs.")
        .inputs(&["lhs", "rhs"])
        .build(|()| Ok(IdentityLike));
    registry
        .declare("Cast", "Converts each element to another dtype.")
        .aliases(&["cast"])
        .build(|Target { dtype }| Ok(Cast { dtype }));
    registry
        .declare("amp_cast", "Converts float16 and float32 elements to another dtype, and copies any others.")
        .build(|Target { dtype }| Ok(MixedPrecisionCast(dtype)));
    registry
        .declare(
            "amp_multicast",
            "Converts float16 and float32 arrays to the wider dtype among them, or the narrower.",
        )
        .inputs(&["data[]"])
        .plain::<CastTogether>();
}

/// A function, or none, whose gradient counts as a constant.
pub(super) struct StraightThrough {
    pub function: Option<Unary>,
    pub scale: f64,
}

impl Operator for StraightThrough {
    composite!();
    differentiable!();
    elementwise!();

    fn lower(&self, builder: &mut dyn Builder, inputs: &[ValueId]) -> Result<ValueIds> {
        Ok(smallvec![self.function.map_or(Ok(inputs[0]), |function| builder.unary(function, inputs[0]))?])
    }
}

impl Differentiable for StraightThrough {
    fn backward(&self, builder: &mut dyn Builder, step: &Backward<'_>) -> Result<Gradients> {
        step.each(|_| builder.with_scalar(Arithmetic::Multiply, step.gradient, self.scale))
    }
}

struct IdentityLike;

impl Operator for IdentityLike {
    composite!();

    fn shapes(&self, inputs: &[&[usize]], _: ShapeMode) -> Result<Shapes> {
        common_shape(inputs)
    }

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        PartialShape::unify(inputs.iter_mut().chain(outputs))
    }

    fn input_use(&self, index: usize) -> InputUse {
        if index == 0 { InputUse::Values } else { InputUse::ShapeOnly }
    }

    fn lower(&self, _: &mut dyn Builder, inputs: &[ValueId]) -> Result<ValueIds> {
        Ok(smallvec![inputs[0]])
    }
}

attributes! {
    struct Target { dtype: DType }

    struct CastTogether { num_outputs: usize, cast_narrow: bool = "false" }
}

/// Converts only float16 and float32.
struct MixedPrecisionCast(DType);

impl Operator for MixedPrecisionCast {
    composite!();
    elementwise!();

    fn dtypes(&self, inputs: &[DType]) -> Result<DTypes> {
        Ok(smallvec![if matches!(inputs[0], DType::F16 | DType::F32) { self.0 } else { inputs[0] }])
    }

    fn lower(&self, builder: &mut dyn Builder, inputs: &[ValueId]) -> Result<ValueIds> {
        cast_by_rule(self, builder, inputs)
    }
}

/// Gives each input the dtype that `operator` has for the output in its place.
fn cast_by_rule(operator: &dyn Operator, builder: &mut dyn Builder, inputs: &[ValueId]) -> Result<ValueIds> {
    let given: DTypes = inputs.iter().map(|&input| builder.dtype(input)).collect::<Result<_>>()?;
    inputs.iter().zip(operator.dtypes(&given)?).map(|(&input, dtype)| builder.cast(input, dtype)).collect()
}

impl CastTogether {
    fn check_count(&self, inputs: usize) -> Result<()> {
        ensure!(
            inputs == self.num_outputs,
            "num_outputs is {}, but there are {inputs} inputs",
            self.num_outputs
        );
        Ok(())
    }
}

impl Operator for CastTogether {
    composite!();

    fn shapes(&self, inputs: &[&[usize]], _: ShapeMode) -> Result<Shapes> {
        self.check_count(inputs.len())?;
        Ok(inputs.iter().map(|shape| Shape::from_slice(shape)).collect())
    }

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        inputs.iter_mut().zip(outputs).try_for_each(|(input, output)| PartialShape::unify([input, output]))
    }

    fn dtypes(&self, inputs: &[DType]) -> Result<DTypes> {
        self.check_count(inputs.len())?;
        let (from, to) = if self.cast_narrow { (DType::F32, DType::F16) } else { (DType::F16, DType::F32) };
        let is_mixed = inputs.contains(&to);
        Ok(inputs.iter().map(|&dtype| if is_mixed && dtype == from { to } else { dtype }).collect())
    }

    fn lower(&self, builder: &mut dyn Builder, inputs: &[ValueId]) -> Result<ValueIds> {
        cast_by_rule(self, builder, inputs)
    }

    fn output_count(&self) -> usize {
        self.num_outputs
    }
}
