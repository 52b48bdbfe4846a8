//! JSON for the JVM, whose library jars carry no parser.

use std::collections::{BTreeMap, HashSet};

use serde_json::{Map, Value, json};

use super::file::{ModelFile, Ports};
use crate::graph::Graph;
use crate::mxnet::{Entry, Survey, Symbol};
use crate::ops::Fact;
use crate::plan::{LayerTime, PlannedStep};
use crate::tensor::{DType, ShapeMode};
use crate::{Error, Result};

pub(super) fn profile(layers: &[LayerTime]) -> String {
    let layers = layers.iter().map(|LayerTime { step: PlannedStep { name, operator, shapes }, time }| {
        json!({ "name": name, "operator": operator, "shapes": shapes, "ms": time.as_secs_f64() * 1e3 })
    });
    Value::from_iter(layers).to_string()
}

/// The name, the operator and the shapes of each step.
pub(super) fn steps(steps: Vec<PlannedStep>) -> Vec<String> {
    steps.into_iter().flat_map(|step| [step.name, step.operator, step.shapes]).collect()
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

/// The same for the formats that need no weights to tell their inputs.
pub(super) fn survey_file(file: &ModelFile) -> Result<String> {
    let (inputs, outputs) = (file.inputs()?, file.outputs()?);
    let graph = || {
        let inputs = Vec::from_iter(inputs.iter().map(|(name, _)| (name.clone(), DType::F32)));
        file.graph(&inputs, None, ShapeMode::NumPy)
    };
    let (values, operators, unsupported, graph) = if let ModelFile::Onnx(onnx) = file {
        let survey = onnx.with(|file| Ok(file.survey()))?;
        let graph = survey.unsupported.is_empty().then(graph).transpose()?;
        (survey.weight_count, survey.operators, survey.unsupported, graph)
    } else {
        let (graph, mut operators) = (graph()?, BTreeMap::new());
        graph.steps.iter().for_each(|step| *operators.entry(step.origin.operator.clone()).or_default() += 1);
        let weights = graph.values.iter().flat_map(|value| &value.fact.value);
        (weights.map(|weight| weight.spec().count()).sum(), operators, Vec::new(), Some(graph))
    };
    let shown = |ports: &Ports| {
        let show = |(name, fact): &(String, Fact)| {
            if fact.shape.rank().is_some() { format!("{name} {fact}") } else { name.clone() }
        };
        Vec::from_iter(ports.iter().map(show))
    };
    let description = json!({
        "inputs": shown(&inputs),
        "labels": [],
        "outputs": shown(&outputs),
        "values": values,
        "operators": operators,
        "unsupported": unsupported,
        "withoutGpuKernel": graph.map(Graph::operators_without_gpu_kernel).transpose()?,
    });
    Ok(description.to_string())
}

/// The answers that `ModelNatives.fileFacts` lists.
pub(super) fn facts(file: &ModelFile, question: &str) -> Result<Vec<String>> {
    let spelled = |ports: Ports| {
        let columns = |(name, Fact { dtype, shape, .. }): (String, Fact)| {
            [name, dtype.map(|dtype| dtype.id().to_string()).unwrap_or_default(), shape.to_string()]
        };
        ports.into_iter().flat_map(columns).collect()
    };
    match (question, file) {
        ("inputs", _) => file.inputs().map(spelled),
        ("outputs", _) => file.outputs().map(spelled),
        ("layers", _) => file.layers(),
        ("metadata", ModelFile::Onnx(onnx)) => {
            onnx.with(|file| Ok(file.metadata().into_iter().flat_map(<[String; 2]>::from).collect()))
        }
        ("external", ModelFile::Onnx(onnx)) => onnx.with(|file| file.external_files().map(Vec::from_iter)),
        ("metadata" | "external", _) => Ok(Vec::new()),
        _ => bail!("a model's file cannot be asked for its {question}"),
    }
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
