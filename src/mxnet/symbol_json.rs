//! MXNet's symbol JSON, from 2015 to 1.9.1, as plain data.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::Result;

const WRITTEN_VERSION: u64 = 10901;
const UNSTAMPED_VERSION: u64 = 800;
const NUMPY_SHAPES: &str = "is_np_shape";
const VARIABLE: &str = "null";

/// A node's number and the number of one of its outputs.
pub type Link = (usize, usize);

/// A graph whose nodes use only earlier ones.
pub struct GraphFile {
    pub nodes: Vec<NodeRecord>,
    pub heads: Vec<Link>,
    /// Before 0.9, a node's auxiliary inputs were left out.
    pub omits_auxiliary_inputs: bool,
    pub has_numpy_shapes: bool,
}

pub struct NodeRecord {
    /// `None` for a variable.
    pub operator: Option<String>,
    pub name: String,
    pub attributes: BTreeMap<String, String>,
    pub inputs: Vec<Link>,
}

#[derive(Deserialize)]
struct StoredGraph {
    nodes: Vec<StoredNode>,
    heads: Vec<Vec<usize>>,
    #[serde(default)]
    attrs: Value,
}

#[derive(Deserialize, Serialize)]
struct StoredNode {
    op: String,
    name: String,
    #[serde(default, skip_serializing)]
    param: BTreeMap<String, String>,
    #[serde(default, skip_serializing)]
    attr: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    attrs: BTreeMap<String, String>,
    inputs: Vec<Vec<usize>>,
}

pub fn parse(text: &[u8]) -> Result<GraphFile> {
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    let stored: StoredGraph =
        serde_json::from_slice(text).map_err(|error| failure!("not a symbol's JSON: {error}"))?;
    let version = stored.attrs["mxnet_version"][1].as_u64().unwrap_or(UNSTAMPED_VERSION);
    let has_numpy_shapes = stored.attrs[NUMPY_SHAPES][1].as_u64().is_some_and(|flag| flag != 0);
    let heads = links(&stored.heads, stored.nodes.len()).map_err(|error| error.within("the outputs"))?;
    let nodes = stored.nodes.into_iter().enumerate().map(|(index, node)| upgraded(node, index, version));
    Ok(GraphFile {
        nodes: nodes.collect::<Result<_>>()?,
        heads,
        omits_auxiliary_inputs: version < 900,
        has_numpy_shapes,
    })
}

fn upgraded(node: StoredNode, index: usize, version: u64) -> Result<NodeRecord> {
    let StoredNode { op, name, param: mut attributes, attr, attrs, inputs } = node;
    attributes.extend(attr);
    attributes.extend(attrs);
    if version < 905 && matches!(&*op, "argmax" | "argmin") {
        // It meant "over all elements" then.
        attributes.retain(|key, value| key != "axis" || value != "-1");
    }
    // SSD graphs of 0.9 predate the move of these operators to contrib.
    let op = if op.starts_with("MultiBox") { format!("_contrib_{op}") } else { op };
    let inputs = links(&inputs, index).map_err(|error| error.within(format_args!("node '{name}'")))?;
    Ok(NodeRecord { operator: (op != VARIABLE).then_some(op), name, attributes, inputs })
}

fn links(entries: &[Vec<usize>], node_count: usize) -> Result<Vec<Link>> {
    let link = |entry: &Vec<usize>| match entry[..] {
        [node, output] | [node, output, _] if node < node_count => Ok((node, output)),
        _ => bail!("{entry:?} is not an output of an earlier node"),
    };
    entries.iter().map(link).collect()
}

pub fn write(nodes: Vec<NodeRecord>, heads: &[Link], has_numpy_shapes: bool) -> String {
    #[derive(Serialize)]
    struct Written {
        nodes: Vec<StoredNode>,
        arg_nodes: Vec<usize>,
        heads: Vec<Vec<usize>>,
        attrs: Value,
    }

    let entries = |links: &[Link]| links.iter().map(|&(node, output)| vec![node, output, 0]).collect();
    let stored = |node: NodeRecord| StoredNode {
        op: node.operator.unwrap_or_else(|| VARIABLE.to_owned()),
        name: node.name,
        param: BTreeMap::new(),
        attr: BTreeMap::new(),
        attrs: node.attributes,
        inputs: entries(&node.inputs),
    };
    let mut attrs = json!({ "mxnet_version": ["int", WRITTEN_VERSION] });
    if has_numpy_shapes {
        attrs[NUMPY_SHAPES] = json!(["int", 1]);
    }
    let graph = Written {
        arg_nodes: (0..nodes.len()).filter(|&index| nodes[index].operator.is_none()).collect(),
        nodes: nodes.into_iter().map(stored).collect(),
        heads: entries(heads),
        attrs,
    };
    serde_json::to_string_pretty(&graph).expect("strings and numbers always serialise")
}
