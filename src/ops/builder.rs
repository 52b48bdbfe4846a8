//! How a composite operator spells itself in core operators.

use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

use super::{Context, Fact, Op, Operator};
use crate::tensor::{DType, Shape, ShapeMode, Spec, Tensor};
use crate::{Error, ErrorKind, Result};

pub type ValueId = usize;
pub type ValueIds = SmallVec<[ValueId; 4]>;

/// A graph under construction. Each new value has its fact at once, and what follows from constants is a constant.
pub trait Builder {
    fn fact(&self, value: ValueId) -> &Fact;

    /// What the rules of the operator that is being lowered say about one of its outputs.
    fn expected(&self, output: usize) -> &Fact;

    fn mode(&self) -> ShapeMode;

    /// What constants are computed with.
    fn context(&self) -> &Context<'_>;

    fn constant(&mut self, tensor: Tensor) -> ValueId;

    fn emit_all(&mut self, operator: Op, inputs: &[ValueId]) -> Result<ValueIds>;

    /// Whether layers behave as they do while a network learns.
    fn is_training(&self) -> bool {
        false
    }

    /// Whether `value` is an input of the graph.
    fn is_variable(&self, _value: ValueId) -> bool {
        false
    }

    /// Has each forward pass leave `value` in `state`, which is an input of the graph. Later steps read the new value.
    /// A lowering does this last, when it can no longer be put off.
    fn assign(&mut self, _state: ValueId, _value: ValueId) -> Result<()> {
        bail!("only a graph has states to update")
    }
}

/// Asking for what is not known yet fails in a way of its own. `?` then puts the lowering off: until the input shapes
/// are known or, failing that, until the step runs. So a lowering should ask for no more than it needs.
impl dyn Builder + '_ {
    /// Adds an operator of one output.
    pub fn emit(&mut self, operator: impl Operator, inputs: &[ValueId]) -> Result<ValueId> {
        Ok(self.emit_all(Arc::new(operator), inputs)?[0])
    }

    /// A part of a lowering that is put off alone if it lacks a fact, so that the rest can still fold its weights.
    pub fn deferred(
        &mut self,
        inputs: &[ValueId],
        lowering: impl Fn(&mut dyn Builder, &[ValueId]) -> Result<ValueId> + Send + Sync + 'static,
    ) -> Result<ValueId> {
        self.emit(Composite::new(1, move |builder, inputs| Ok(smallvec![lowering(builder, inputs)?])), inputs)
    }

    pub fn dtype(&self, value: ValueId) -> Result<DType> {
        known(self.fact(value).dtype)
    }

    pub fn rank(&self, value: ValueId) -> Result<usize> {
        known(self.fact(value).shape.rank())
    }

    pub fn shape(&self, value: ValueId) -> Result<Shape> {
        known(self.fact(value).shape.complete())
    }

    pub fn extent(&self, value: ValueId, axis: usize) -> Result<usize> {
        known(self.fact(value).shape.extent(axis))
    }

    pub fn value(&self, value: ValueId) -> Result<Tensor> {
        known(self.fact(value).value.clone())
    }

    pub fn expected_shape(&self, output: usize) -> Result<Shape> {
        known(self.expected(output).shape.complete())
    }

    /// A constant of rank 0.
    pub fn scalar(&mut self, value: f64, dtype: DType) -> Result<ValueId> {
        let tensor = Tensor::build(Spec::new(&[], dtype)?, |scalar| {
            scalar.fill(value);
            Ok(())
        })?;
        Ok(self.constant(tensor))
    }
}

fn known<T>(fact: Option<T>) -> Result<T> {
    fact.ok_or_else(|| Error::new(ErrorKind::NotYetKnown, "a shape or a value that it needs is not known"))
}

type Lowering = dyn Fn(&mut dyn Builder, &[ValueId]) -> Result<ValueIds> + Send + Sync;

/// A composite operator with no rules of its own: its outputs' facts are those of what it lowers to.
pub struct Composite {
    outputs: usize,
    lowering: Box<Lowering>,
}

impl Composite {
    pub fn new(
        outputs: usize,
        lowering: impl Fn(&mut dyn Builder, &[ValueId]) -> Result<ValueIds> + Send + Sync + 'static,
    ) -> Self {
        Self { outputs, lowering: Box::new(lowering) }
    }
}

impl Operator for Composite {
    composite!();

    fn lower(&self, builder: &mut dyn Builder, inputs: &[ValueId]) -> Result<ValueIds> {
        (self.lowering)(builder, inputs)
    }

    fn output_count(&self) -> usize {
        self.outputs
    }

    fn has_data_dependent_shape(&self) -> bool {
        true
    }
}
