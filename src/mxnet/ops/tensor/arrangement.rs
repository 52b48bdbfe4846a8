//! Operators whose output is elements of their first input, chosen and ordered by shapes alone.

use smallvec::smallvec;

use crate::Result;
use crate::ops::Shapes;
use crate::ops::rules::{Extent, Extents, known, learn, product};
use crate::ops::strided::Strided;
use crate::tensor::{PartialShape, ShapeMode};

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
}

/// An arrangement that is more than a change of shape.
pub(super) trait Layout {
    /// Where in `data` the elements of `output` lie. Both shapes have passed `extents`.
    fn layout(&self, data: &[usize], output: &[usize]) -> Result<Strided>;
}

/// Makes operators of `Arrangement`s: of `strided` ones, with their `Layout`, or of `reshaping` ones.
macro_rules! arrangements {
    (strided: $($operator:ty),+) => {$(
        arrangements!($operator, false, |operator: &Self, cpu, data: $crate::tensor::View<'_>, output: &mut $crate::tensor::ViewMut<'_>| {
            operator.layout(data.shape, output.shape).map(|layout| layout.copy(cpu, data, output))
        }, on_gpu!(););

        impl $crate::ops::GpuKernel for $operator {
            fn emit(
                &self,
                work: &mut $crate::ops::Work,
                inputs: &[$crate::ops::Operand<'_>],
                outputs: &[$crate::ops::Operand<'_>],
            ) -> Option<()> {
                work.gather(outputs[0], inputs[0], &self.layout(inputs[0].shape, outputs[0].shape).ok()?)
            }
        }
    )+};
    (reshaping: $($operator:ty),+) => {$(
        arrangements!($operator, true, |_, _, data, output: &mut $crate::tensor::ViewMut<'_>| {
            output.copy_from(data);
            Ok(())
        });
    )+};
    ($operator:ty, $is_reshape:literal, $run:expr $(, $($more:tt)+)?) => {
        const _: () = {
            use $crate::mxnet::ops::tensor::arrangement;
            use $crate::ops::{Context, InputUse, Operator, Shapes};
            use $crate::tensor::{PartialShape, ShapeMode, View, ViewMut};

            impl Operator for $operator {
                dtype_of_input!(0);
                $($($more)+)?

                fn shapes(&self, inputs: &[&[usize]], mode: ShapeMode) -> Result<Shapes> {
                    arrangement::shapes(self, inputs, mode)
                }

                fn refine(
                    &self,
                    inputs: &mut [PartialShape],
                    outputs: &mut [PartialShape],
                    mode: ShapeMode,
                ) -> Result<()> {
                    arrangement::refine(self, $is_reshape, inputs, &mut outputs[0], mode)
                }

                fn run(&self, context: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
                    $run(self, context.cpu, inputs[0], &mut outputs[0])
                }

                fn input_use(&self, index: usize) -> InputUse {
                    if index == 0 { InputUse::Values } else { InputUse::ShapeOnly }
                }

                fn is_reshape(&self) -> bool {
                    $is_reshape
                }
            }
        };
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
fn complete_from_count(shape: &mut PartialShape, count: usize) -> Result<()> {
    let Some(extents) = shape.extents() else { return Ok(()) };
    let others: Extents = extents.iter().copied().filter(Option::is_some).collect();
    if others.len() + 1 != extents.len() {
        return Ok(());
    }
    let missing = product(&others).and_then(|others| count.checked_div(others));
    let completed: Extents = extents.iter().map(|extent| extent.or(missing)).collect();
    learn(shape, completed)
}
