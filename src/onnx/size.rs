//! The limits on a graph. Functions that call each other can multiply its nodes, so it is measured before it is built.

use std::collections::HashMap;

use super::survey::Functions;
use super::{MAX_DEPTH, order, proto};
use crate::Result;
use crate::memory::Reservation;

/// Nodes, weights, links and attributes, with every function expanded.
const MAX_PARTS: usize = 1 << 22;
/// About what each takes in the core graph.
const PART_BYTES: usize = 160;

/// Checks the limits, and counts the memory that importing will take beside the weights.
pub fn reserve<'a>(main: &'a proto::Graph, functions: &Functions<'a>) -> Result<Reservation> {
    Reservation::new(Measurer { functions, known: HashMap::new() }.graph(main, 0)? * PART_BYTES)
}

struct Measurer<'a, 'f> {
    functions: &'f Functions<'a>,
    /// The parts of each function, at each depth at which it has been called.
    known: HashMap<(*const proto::Function, usize), usize>,
}

impl<'a> Measurer<'a, '_> {
    fn graph(&mut self, graph: &'a proto::Graph, depth: usize) -> Result<usize> {
        Ok(graph.inputs.len()
            + graph.outputs.len()
            + graph.weight_names().count()
            + self.nodes(&graph.nodes, depth)?)
    }

    fn function(&mut self, function: &'a proto::Function, depth: usize) -> Result<usize> {
        let key = (std::ptr::from_ref(function), depth);
        if !self.known.contains_key(&key) {
            let parts = function.inputs.len()
                + attribute_parts(&function.defaults)
                + self.nodes(&function.nodes, depth)?;
            self.known.insert(key, parts);
        }
        Ok(self.known[&key])
    }

    fn nodes(&mut self, nodes: &'a [proto::Node], depth: usize) -> Result<usize> {
        ensure!(depth <= MAX_DEPTH, "subgraphs and functions are nested more than {MAX_DEPTH} deep");
        let mut parts = 0;
        for node in nodes {
            parts += 1 + node.inputs.len() + node.outputs.len() + attribute_parts(&node.attributes);
            if let Some(function) = self.functions.called_by(node) {
                parts += self.function(function, depth + 1)?;
            }
            let captured = order::captured(node).len();
            for body in node.bodies() {
                parts += captured + self.graph(body, depth + 1)?;
            }
            ensure!(
                parts <= MAX_PARTS,
                "the graph has more than the limit of {MAX_PARTS} nodes, links and attributes"
            );
        }
        Ok(parts)
    }
}

/// A long list counts as several.
fn attribute_parts(attributes: &[proto::Attribute]) -> usize {
    let items = |attribute: &proto::Attribute| {
        attribute.integers.len() + attribute.floats.len() + attribute.texts.len()
    };
    attributes.iter().map(|attribute| 1 + items(attribute) * size_of::<i64>() / PART_BYTES).sum()
}
