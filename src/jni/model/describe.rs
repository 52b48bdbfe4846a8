//! JSON for the JVM, whose library jars carry no parser.

use std::collections::HashSet;

use serde_json::{Map, Value, json};

use crate::mxnet::{Entry, Survey, Symbol};
use crate::plan::{LayerTime, PlannedStep};
use crate::{Error, Result};

pub(super) fn profile(layers: &[LayerTime]) -> String {
    let layers = layers.iter().map(|LayerTime { step: PlannedStep { name, operator, shapes }, time }| {
        json!({ "name": name, "operator": operator, "shapes": shapes, "ms": time.as_secs_f64() * 1e3 })
    });
    Value::from_iter(layers).to_string()
}

/// `stored` names the weights, which hold `values` numbers in all.
pub(super) fn survey(symbol_json: &[u8], stored: &HashSet<String>, values: usize) -> Result<String> {
    let Survey { variables, mut outputs, operators, unsupported } = Survey::from_json(symbol_json)?;
    let mut inputs = Vec::from_iter(variables.into_iter().filter(|name| !stored.contains(name)));
    let (mut labels, mut without_gpu_kernel) = (Vec::new(), None);
    // Only an operator's declaration says which inputs are labels and what its outputs are called.
    if unsupported.is_empty() {
        let symbol = Symbol::from_json(symbol_json)?;
        let needed: HashSet<&str> =
            symbol.needed_variables().into_iter().map(|node| &**node.name()).collect();
        (inputs, labels) = inputs.into_iter().partition(|name| needed.contains(&**name));
        outputs = symbol.outputs().iter().map(Entry::name).collect();
        without_gpu_kernel = Some(symbol.operators_without_gpu_kernel()?);
    }
    let description = json!({
        "inputs": inputs,
        "labels": labels,
        "outputs": outputs,
        "values": values,
        "operators": operators,
        "unsupported": unsupported,
        "withoutGpuKernel": without_gpu_kernel,
    });
    Ok(description.to_string())
}

/// The dotted path of each value that is no object, followed by its text. A list's text is its JSON.
pub(super) fn flatten(json: &[u8]) -> Result<Vec<String>> {
    const LONGEST_PATH: usize = 1024;
    let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json);
    let root: Map<String, Value> = serde_json::from_slice(json).map_err(Error::failed)?;
    let (mut pending, mut flat) = (Vec::from_iter(root), Vec::new());
    while let Some((path, value)) = pending.pop() {
        ensure!(path.len() <= LONGEST_PATH, "a key is longer than {LONGEST_PATH} bytes");
        match value {
            Value::Object(fields) => {
                pending.extend(fields.into_iter().map(|(key, inner)| (format!("{path}.{key}"), inner)));
            }
            Value::String(text) => flat.extend([path, text]),
            other => flat.extend([path, other.to_string()]),
        }
    }
    Ok(flat)
}
