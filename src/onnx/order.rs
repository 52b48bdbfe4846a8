//! Which values a node depends on, and an order of nodes that respects it.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap, HashMap};

use super::proto::{Graph, Node};
use crate::Result;

/// The values of enclosing graphs that a node's bodies read. The decoder's own limit bounds this recursion.
pub fn captured(node: &Node) -> BTreeSet<&str> {
    node.bodies().flat_map(undefined_in).collect()
}

fn undefined_in(graph: &Graph) -> BTreeSet<&str> {
    let outputs = graph.outputs.iter().map(|output| &*output.name);
    let mut read: BTreeSet<_> = graph.nodes.iter().flat_map(read_by).chain(outputs).collect();
    let computed = graph.nodes.iter().flat_map(|node| &node.outputs).map(String::as_str);
    for name in graph.inputs.iter().map(|input| &*input.name).chain(graph.weight_names()).chain(computed) {
        read.remove(name);
    }
    read
}

fn read_by(node: &Node) -> impl Iterator<Item = &str> {
    node.inputs.iter().map(String::as_str).filter(|name| !name.is_empty()).chain(captured(node))
}

/// The file's order if that is valid. Tools that edit graphs often append nodes, and runtimes accept that.
pub fn sorted(nodes: &[Node]) -> Result<Vec<&Node>> {
    let mut writers = HashMap::new();
    for (position, node) in nodes.iter().enumerate() {
        for name in node.outputs.iter().filter(|name| !name.is_empty()) {
            ensure!(writers.insert(&**name, position).is_none(), "the value '{name}' is computed twice");
        }
    }
    let (mut readers, mut awaited) = (vec![Vec::new(); nodes.len()], vec![0_usize; nodes.len()]);
    for (position, node) in nodes.iter().enumerate() {
        for &writer in read_by(node).filter_map(|name| writers.get(name)) {
            readers[writer].push(position);
            awaited[position] += 1;
        }
    }
    let mut ready: BinaryHeap<_> =
        (0..nodes.len()).filter(|&position| awaited[position] == 0).map(Reverse).collect();
    let mut order = Vec::with_capacity(nodes.len());
    while let Some(Reverse(position)) = ready.pop() {
        order.push(&nodes[position]);
        for &reader in &readers[position] {
            awaited[reader] -= 1;
            ready.extend((awaited[reader] == 0).then_some(Reverse(reader)));
        }
    }
    match awaited.iter().position(|&count| count > 0) {
        Some(stuck) => bail!("the graph has a cycle, on which the node '{}' depends", nodes[stuck].label()),
        None => Ok(order),
    }
}
