//! Copies, with or without a change of dtype.

use smallvec::smallvec;

use super::binary::ScalarAttributes;
use super::rules::common_shape;
use crate::Result;
use crate::ops::{Context, DTypes, InputUse, Operator, Registry, Shapes};
use crate::tensor::{DType, PartialShape, Shape, ShapeMode, View, ViewMut};

pub(super) fn declare(registry: &mut Registry) {
    registry.declare("_copy", "Copies an array.").aliases(&["identity"]).build(|()| Ok(Identity));
    registry
        .declare("BlockGrad", "Copies an array; in training it would stop the gradient.")
        .aliases(&["_sparse_stop_gradient", "stop_gradient"])
        .build(|()| Ok(Identity));
    registry
        .declare("_contrib_gradientmultiplier", "Copies an array; in training it would scale the gradient.")
        .build(|_: ScalarAttributes| Ok(Identity));
    registry
        .declare("_identity_with_attr_like_rhs", "Copies lhs, which must have the shape of rhs.")
        .inputs(&["lhs", "rhs"])
        .build(|()| Ok(IdentityLike));
    registry
        .declare("Cast", "Converts each element to another dtype.")
        .aliases(&["cast"])
        .build(|Target { dtype }| Ok(Cast { dtype, floats_only: false }));
    registry
        .declare("amp_cast", "Converts floating-point elements to another dtype, and copies any others.")
        .build(|Target { dtype }| Ok(Cast { dtype, floats_only: true }));
    registry
        .declare(
            "amp_multicast",
            "Converts float16 and float32 arrays to the wider dtype among them, or the narrower.",
        )
        .inputs(&["data[]"])
        .plain::<CastTogether>();
}

/// `Operator::run` for outputs that are copies of the inputs.
macro_rules! copies_inputs {
    () => {
        fn run(&self, _: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
            outputs.iter_mut().zip(inputs).for_each(|(output, &input)| output.copy_from(input));
            Ok(())
        }
    };
}

struct Identity;

impl Operator for Identity {
    elementwise!();
    copies_inputs!();

    fn is_reshape(&self) -> bool {
        true
    }
}

struct IdentityLike;

impl Operator for IdentityLike {
    copies_inputs!();

    fn shapes(&self, inputs: &[&[usize]], _: ShapeMode) -> Result<Shapes> {
        common_shape(inputs)
    }

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        PartialShape::unify(inputs.iter_mut().chain(outputs))
    }

    fn input_use(&self, index: usize) -> InputUse {
        if index == 0 { InputUse::Values } else { InputUse::ShapeOnly }
    }

    fn is_reshape(&self) -> bool {
        true
    }
}

attributes! {
    struct Target { dtype: DType }

    struct CastTogether { num_outputs: usize, cast_narrow: bool = "false" }
}

struct Cast {
    dtype: DType,
    floats_only: bool,
}

impl Operator for Cast {
    elementwise!();
    copies_inputs!();

    fn dtypes(&self, inputs: &[DType]) -> Result<DTypes> {
        Ok(smallvec![if self.floats_only && !inputs[0].is_float() { inputs[0] } else { self.dtype }])
    }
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
    copies_inputs!();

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

    fn output_count(&self) -> usize {
        self.num_outputs
    }
}
