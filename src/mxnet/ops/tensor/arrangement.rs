//! Operators whose output is elements of their first input, chosen and ordered by shapes alone.

use crate::mxnet::prelude::*;
use crate::ops::rules::known;

/// What a shape rule starts from.
#[derive(Clone, Copy)]
pub(super) struct Given<'a> {
    pub data: &'a [Extent],
    /// The shape of the second input, for an operator that has one.
    pub like: &'a [Extent],
    pub mode: ShapeMode,
}

/// `arrangements!` makes operators of the types that have this trait.
pub(super) trait Arrangement {
    /// The output's extents, which are all known if the given ones are.
    fn extents(&self, given: Given<'_>) -> Result<Extents>;

    /// Whether even the output's rank depends on the data's extents.
    fn needs_complete_shapes(&self) -> bool {
        false
    }

    /// What the output's extents say about the data's.
    fn data_extents(&self, _output: &[Extent]) -> Result<Option<Extents>> {
        Ok(None)
    }

    /// The elements of an output of the given shape, in order.
    fn arrange(&self, _builder: &mut dyn Builder, data: ValueId, _output: &[usize]) -> Result<ValueId> {
        Ok(data)
    }
}

/// Makes operators of `Arrangement`s: of `moving` ones, or of `reshaping` ones, which keep every element.
macro_rules! arrangements {
    (moving: $($operator:ty),+) => {
        $(arrangements!($operator, false);)+
    };
    (reshaping: $($operator:ty),+) => {
        $(arrangements!($operator, true);)+
    };
    ($operator:ty, $keeps_count:literal) => {
        impl Operator for $operator {
            composite!();
            dtype_of_input!(0);

            fn shapes(&self, inputs: &[&[usize]], mode: ShapeMode) -> Result<Shapes> {
                super::arrangement::shapes(self, inputs, mode)
            }

            fn refine(
                &self,
                inputs: &mut [PartialShape],
                outputs: &mut [PartialShape],
                mode: ShapeMode,
            ) -> Result<()> {
                super::arrangement::refine(self, $keeps_count, inputs, &mut outputs[0], mode)
            }

            fn lower(&self, builder: &mut dyn Builder, inputs: &[ValueId]) -> Result<ValueIds> {
                let output = builder.expected_shape(0)?;
                let arranged = self.arrange(builder, inputs[0], &output)?;
                Ok(smallvec![builder.reshape(arranged, &output)?])
            }

            fn input_use(&self, index: usize) -> InputUse {
                if index == 0 { InputUse::Values } else { InputUse::ShapeOnly }
            }
        }
    };
}

pub(super) fn shapes(rule: &dyn Arrangement, inputs: &[&[usize]], mode: ShapeMode) -> Result<Shapes> {
    let (data, like) = (known(inputs[0]), known(inputs.get(1).copied().unwrap_or_default()));
    let extents = rule.extents(Given { data: &data, like: &like, mode })?;
    let shape = extents.into_iter().collect::<Option<_>>();
    Ok(smallvec![shape.ok_or_else(|| failure!("the output's shape does not follow from the input's"))?])
}

pub(super) fn refine(
    rule: &dyn Arrangement,
    keeps_count: bool,
    inputs: &mut [PartialShape],
    output: &mut PartialShape,
    mode: ShapeMode,
) -> Result<()> {
    if let Some(data) = output.extents().map(|extents| rule.data_extents(extents)).transpose()?.flatten() {
        learn(&mut inputs[0], data)?;
    }
    match (inputs[0].extents(), inputs.get(1).map_or(Some(&[][..]), PartialShape::extents)) {
        (Some(data), _) if rule.needs_complete_shapes() && data.contains(&None) => {}
        (Some(data), Some(like)) => learn(output, rule.extents(Given { data, like, mode })?)?,
        _ => {}
    }
    match output.extents().and_then(product) {
        Some(count) if keeps_count => complete_from_count(&mut inputs[0], count),
        _ => Ok(()),
    }
}

/// Finds the one unknown extent of a shape that has `count` elements.
pub(in crate::mxnet::ops) fn complete_from_count(shape: &mut PartialShape, count: usize) -> Result<()> {
    let Some(extents) = shape.extents() else { return Ok(()) };
    let others: Extents = extents.iter().copied().filter(Option::is_some).collect();
    if others.len() + 1 != extents.len() {
        return Ok(());
    }
    let missing = product(&others).and_then(|others| count.checked_div(others));
    let completed: Extents = extents.iter().map(|extent| extent.or(missing)).collect();
    learn(shape, completed)
}
