//! Copies, with or without a change of dtype.

use smallvec::smallvec;

use super::binary::ScalarAttributes;
use crate::Result;
use crate::cpu::{Cpu, vectorize};
use crate::mxnet::Registry;
use crate::ops::map::PIECE;
use crate::ops::rules::common_shape;
use crate::ops::{Context, DTypes, GpuKernel, InputUse, Operand, Operator, Shapes, Work};
use crate::tensor::{DType, Element, PartialShape, Shape, ShapeMode, View, ViewMut};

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
        .build(|Target { dtype }| Ok(Cast { dtype, is_mixed_precision: false }));
    registry
        .declare("amp_cast", "Converts float16 and float32 elements to another dtype, and copies any others.")
        .build(|Target { dtype }| Ok(Cast { dtype, is_mixed_precision: true }));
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
    /// Whether only float16 and float32 are converted.
    is_mixed_precision: bool,
}

impl Operator for Cast {
    elementwise!();
    on_gpu!();

    fn run(&self, context: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        let (cpu, input, output) = (context.cpu, inputs[0], &mut outputs[0]);
        match (input.dtype, output.dtype) {
            (DType::F32, DType::U8 | DType::I8) => {
                truncate(cpu, input.values(), output.values(), |whole| whole as u8)
            }
            (DType::F32, DType::I32) => truncate(cpu, input.values(), output.values(), |whole| whole),
            (DType::F32, DType::I64) => truncate(cpu, input.values(), output.values(), i64::from),
            _ => output.copy_from(input),
        }
        Ok(())
    }

    fn dtypes(&self, inputs: &[DType]) -> Result<DTypes> {
        let is_exempt = self.is_mixed_precision && !matches!(inputs[0], DType::F16 | DType::F32);
        Ok(smallvec![if is_exempt { inputs[0] } else { self.dtype }])
    }
}

impl GpuKernel for Cast {
    fn emit(&self, work: &mut Work, inputs: &[Operand<'_>], outputs: &[Operand<'_>]) -> Option<()> {
        work.convert(outputs[0], inputs[0]);
        Some(())
    }
}

/// Rust's saturating conversion takes one float at a time, so moderate ones are converted by an addition.
fn truncate<T: Element>(cpu: &Cpu, floats: &[f32], integers: &mut [T], stored: impl Fn(i32) -> T) {
    const MODERATE: f32 = (1 << 22) as f32;
    // The last bits of the sum of this and a moderate integer hold that integer.
    const BIAS: f32 = 3.0 * MODERATE;
    for (floats, integers) in floats.chunks(PIECE).zip(integers.chunks_mut(PIECE)) {
        let are_moderate = vectorize(
            cpu,
            #[inline(always)]
            || {
                let mut are_moderate = true;
                for (slot, value) in integers.iter_mut().zip(floats) {
                    are_moderate &= value.abs() < MODERATE;
                    *slot =
                        stored((value.trunc() + BIAS).to_bits().wrapping_sub(BIAS.to_bits()).cast_signed());
                }
                are_moderate
            },
        );
        if !are_moderate {
            integers.iter_mut().zip(floats).for_each(|(slot, value)| *slot = value.cast());
        }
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
