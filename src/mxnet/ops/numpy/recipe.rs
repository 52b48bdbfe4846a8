//! Composites that state their dtype and their lowering. Their shape is what the lowering gives.

use super::super::tensor::arrangement::complete_from_count;
use crate::ErrorKind;
use crate::mxnet::prelude::*;
use crate::ops::{Fact, Op};
use crate::tensor::Tensor;

/// How the result's dtype follows from the inputs'.
#[derive(Clone, Copy)]
pub(super) enum Typing {
    /// The widest. Unlike in NumPy itself, any float is wider than any integer.
    Promoted,
    /// The widest, or float32 if that is no float.
    Real,
    /// The widest, which must be no float.
    Integral,
    /// The widest, or int64 if that is bool.
    Total,
    /// The widest of those after the condition.
    Chosen,
    Fixed(DType),
}

impl Typing {
    /// This rule, unless an attribute states a dtype.
    pub fn unless(self, stated: Option<DType>) -> Self {
        stated.map_or(self, Self::Fixed)
    }

    pub fn apply(self, inputs: &[DType]) -> Result<DType> {
        let compared = match self {
            Self::Fixed(dtype) => return Ok(dtype),
            Self::Chosen => &inputs[1..],
            _ => inputs,
        };
        let width = |dtype: &DType| (dtype.is_float(), *dtype != DType::Bool, dtype.size());
        let widest = compared.iter().copied().max_by_key(width).unwrap_or(DType::F32);
        if let Some(other) = compared.iter().find(|&dtype| *dtype != widest && width(dtype) == width(&widest))
        {
            bail!("neither of {other} and {widest} holds the other");
        }
        Ok(match self {
            Self::Real if !widest.is_float() => DType::F32,
            Self::Integral if widest.is_float() => bail!("the operator needs integers, not {widest}"),
            Self::Total if widest == DType::Bool => DType::I64,
            _ => widest,
        })
    }
}

pub(super) fn cast_all(b: &mut dyn Builder, values: &[ValueId], dtype: DType) -> Result<ValueIds> {
    values.iter().map(|&value| b.cast(value, dtype)).collect()
}

type Steps = dyn Fn(&mut dyn Builder, &[ValueId], DType) -> Result<ValueId> + Send + Sync;

pub(super) struct Recipe {
    typing: Typing,
    steps: Box<Steps>,
    input_names: Option<&'static [&'static str]>,
    keeps_count: bool,
}

/// `steps` are given the inputs and the result's dtype, to which what they give is converted. They emit only core
/// operators.
pub(super) fn recipe(
    typing: Typing,
    steps: impl Fn(&mut dyn Builder, &[ValueId], DType) -> Result<ValueId> + Send + Sync + 'static,
) -> Result<Recipe> {
    Ok(Recipe { typing, steps: Box::new(steps), input_names: None, keeps_count: false })
}

impl Recipe {
    /// For an operator whose inputs depend on its attributes.
    pub fn with_inputs(self, names: &'static [&'static str]) -> Self {
        Self { input_names: Some(names), ..self }
    }

    /// Says that the result has as many elements as the input, which can tell an extent that the input lacks.
    pub fn keeping_count(self) -> Self {
        Self { keeps_count: true, ..self }
    }
}

impl Operator for Recipe {
    composite!();

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        if self.keeps_count
            && let Some(count) = outputs[0].extents().and_then(product)
        {
            complete_from_count(&mut inputs[0], count)?;
        }
        let facts = inputs.iter().map(|shape| Fact::new(DType::F32, shape.clone())).collect();
        let mut sketch = Sketch { facts, unknown: Fact::default(), context: Context::new(ShapeMode::NumPy) };
        match (self.steps)(&mut sketch, &ValueIds::from_iter(0..inputs.len()), DType::F32) {
            Ok(result) => outputs[0].merge(&sketch.facts[result].shape),
            Err(error) if error.kind() == ErrorKind::NotYetKnown => Ok(()),
            Err(error) => Err(error),
        }
    }

    fn dtypes(&self, inputs: &[DType]) -> Result<DTypes> {
        Ok(smallvec![self.typing.apply(inputs)?])
    }

    /// What a mask is combined with is seldom a mask.
    fn default_input_dtype(&self, _: usize, known: DType) -> DType {
        if known == DType::Bool { DType::F32 } else { known }
    }

    fn input_names(&self) -> Option<&'static [&'static str]> {
        self.input_names
    }

    fn lower(&self, b: &mut dyn Builder, inputs: &[ValueId]) -> Result<ValueIds> {
        let given: DTypes = inputs.iter().map(|&input| b.dtype(input)).collect::<Result<_>>()?;
        let dtype = self.typing.apply(&given)?;
        let result = match b.expected(0).shape.complete() {
            // The steps towards an empty array may be of any size.
            Some(shape) if shape.contains(&0) => b.fill(0.0, &shape, dtype)?,
            _ => (self.steps)(b, inputs, dtype)?,
        };
        Ok(smallvec![b.cast(result, dtype)?])
    }
}

/// A builder that only follows shapes. To it, every value is float32.
struct Sketch<'a> {
    facts: Vec<Fact>,
    unknown: Fact,
    context: Context<'a>,
}

impl Sketch<'_> {
    fn add(&mut self, shape: PartialShape) -> ValueId {
        self.facts.push(Fact::new(DType::F32, shape));
        self.facts.len() - 1
    }
}

impl Builder for Sketch<'_> {
    fn fact(&self, value: ValueId) -> &Fact {
        &self.facts[value]
    }

    fn expected(&self, _: usize) -> &Fact {
        &self.unknown
    }

    fn mode(&self) -> ShapeMode {
        self.context.mode
    }

    fn context(&self) -> &Context<'_> {
        &self.context
    }

    fn constant(&mut self, tensor: Tensor) -> ValueId {
        self.add(PartialShape::known(tensor.shape()))
    }

    fn emit_all(&mut self, operator: Op, inputs: &[ValueId]) -> Result<ValueIds> {
        let mut given = Vec::from_iter(inputs.iter().map(|&input| self.facts[input].shape.clone()));
        let mut found = vec![PartialShape::default(); operator.output_count()];
        match given.iter().map(PartialShape::complete).collect::<Option<Vec<Shape>>>() {
            Some(shapes) => {
                let shapes =
                    operator.shapes(&Vec::from_iter(shapes.iter().map(Shape::as_slice)), self.mode())?;
                for (partial, shape) in found.iter_mut().zip(&shapes) {
                    element_count(shape)?;
                    partial.require(shape)?;
                }
            }
            None => operator.refine(&mut given, &mut found, self.mode())?,
        }
        Ok(found.into_iter().map(|shape| self.add(shape)).collect())
    }
}
