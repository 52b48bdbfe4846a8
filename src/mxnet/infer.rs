//! What follows for a symbol's variables and outputs from the shapes or dtypes of some.

use std::collections::HashMap;
use std::sync::Arc;

use super::import::Imported;
use super::{AttributeValue, Dims, Node, Symbol};
use crate::Result;
use crate::graph::Graph;
use crate::tensor::{DType, PartialShape, ShapeMode};

/// What is known of a symbol's variables, in the order of [`Symbol::variables`], and of its outputs.
pub struct Inferred<T> {
    pub arguments: Vec<T>,
    pub auxiliary: Vec<T>,
    pub outputs: Vec<T>,
}

impl Node {
    pub(super) fn declared_shape(&self, mode: ShapeMode) -> PartialShape {
        let extents = self.attribute("__shape__").and_then(Dims::<i64>::parse);
        extents.map(|extents| PartialShape::spelled(&extents, self.shape_mode(mode))).unwrap_or_default()
    }

    pub(super) fn declared_dtype(&self) -> Option<DType> {
        DType::from_id(self.attribute("__dtype__")?.parse().ok()?).ok()
    }
}

impl Symbol {
    /// `given` is asked about each variable. Where it knows nothing, the `__shape__` annotation counts.
    pub fn infer_shapes(
        &self,
        given: impl Fn(&Node) -> PartialShape,
        mode: ShapeMode,
    ) -> Result<Inferred<PartialShape>> {
        let Imported { graph, variables } = self.import(Node::inputs, mode);
        let mut shapes = vec![PartialShape::default(); graph.values.len()];
        for (&id, variable) in graph.inputs.iter().zip(&variables) {
            let known = Some(given(variable)).filter(|shape| shape.rank().is_some());
            shapes[id]
                .merge(&known.unwrap_or_else(|| variable.declared_shape(mode)))
                .map_err(|error| error.within(variable.name()))?;
        }
        graph.infer_shapes(&mut shapes)?;
        Ok(self.report(&graph, &variables, &shapes))
    }

    /// `given` is asked about each variable. Where it knows nothing, the `__dtype__` annotation counts,
    /// then what the operators need, and then `fallback`.
    pub fn infer_dtypes(
        &self,
        given: impl Fn(&Node) -> Option<DType>,
        fallback: Option<DType>,
    ) -> Result<Inferred<Option<DType>>> {
        let Imported { graph, variables } = self.import(Node::inputs, ShapeMode::default());
        let mut dtypes = vec![None; graph.values.len()];
        for (&id, variable) in graph.inputs.iter().zip(&variables) {
            dtypes[id] = given(variable).or_else(|| variable.declared_dtype());
        }
        graph.infer_dtypes(&mut dtypes, fallback)?;
        Ok(self.report(&graph, &variables, &dtypes))
    }

    fn report<T: Clone>(&self, graph: &Graph, variables: &[&Arc<Node>], facts: &[T]) -> Inferred<T> {
        let ids: HashMap<_, _> =
            variables.iter().map(|variable| variable.identity()).zip(graph.inputs.iter().copied()).collect();
        let (arguments, auxiliary) = self.variables();
        let [arguments, auxiliary] = [arguments, auxiliary]
            .map(|nodes| nodes.iter().map(|node| facts[ids[&node.identity()]].clone()).collect());
        Inferred {
            arguments,
            auxiliary,
            outputs: graph.outputs.iter().map(|&id| facts[id].clone()).collect(),
        }
    }
}
