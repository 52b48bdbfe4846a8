//! Blocks that MXNet 1.9.1 exported in NumPy mode, against what it computed, for a caller in the legacy mode.

use std::collections::{BTreeMap, HashMap};
use std::error::Error;
use std::path::Path;

use remx::cpu::{Cpu, Isa};
use remx::mxnet::params::{self, Params};
use remx::mxnet::{Node, Symbol};
use remx::ops::Context;
use remx::plan::Model;
use remx::tensor::{Array, PartialShape, ShapeMode, Tensor};
use serde::Deserialize;

use crate::support::compare;

type Arrays = HashMap<String, Array>;
type Outcome = Result<(), Box<dyn Error>>;

#[derive(Deserialize)]
struct Export {
    label: String,
    /// The array that each variable takes.
    inputs: BTreeMap<String, String>,
    symbol: serde_json::Value,
}

impl Export {
    fn symbol(&self) -> remx::Result<Symbol> {
        Symbol::from_json(self.symbol.to_string().as_bytes())
    }

    fn array<'a>(&self, variable: &Node, arrays: &'a Arrays) -> &'a Array {
        let name = &**variable.name();
        &arrays[self.inputs.get(name).map_or(name, String::as_str)]
    }

    fn wanted(&self, arrays: &Arrays) -> Vec<Tensor> {
        (0..).map_while(|index| arrays.get(&format!("{}#{index}", self.label))).map(dense).collect()
    }

    fn check(&self, results: &[Tensor], arrays: &Arrays) -> Outcome {
        let wanted = self.wanted(arrays);
        assert_eq!(results.len(), wanted.len(), "{}", self.label);
        Ok(results.iter().zip(&wanted).try_for_each(|(got, want)| compare(got, want, 1e-5, 1e-6))?)
    }
}

fn dense(array: &Array) -> Tensor {
    array.to_dense().unwrap()
}

fn for_each_export(check: impl Fn(&Export, &Arrays, &Context<'_>) -> Outcome) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/engine/numpy_mode");
    let arrays: Arrays = params::load(&folder.join("arrays.params")).unwrap().into_named().collect();
    let (lines, cpu) =
        (std::fs::read_to_string(folder.join("graphs.jsonl")).unwrap(), Cpu::new(Isa::best(), 2).unwrap());
    let mut failures = Vec::new();
    for line in lines.lines() {
        let export: Export = serde_json::from_str(line).unwrap();
        if let Err(error) = check(&export, &arrays, &Context { cpu: &cpu, mode: ShapeMode::Legacy }) {
            failures.push(format!("{}: {error}", export.label));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn models_give_what_mxnet_gave() {
    for_each_export(|export, arrays, context| {
        let inputs = Vec::from_iter(export.inputs.values().map(|name| dense(&arrays[name])));
        let described = Vec::from_iter(export.inputs.keys().cloned().zip(inputs.iter().map(Tensor::dtype)));
        let weights =
            Params { names: arrays.keys().cloned().collect(), arrays: arrays.values().cloned().collect() };
        let graph = export.symbol()?.with_weights(weights, &described, context.mode)?;
        export.check(&Model::open_on(None, graph, context.cpu)?.run(&Vec::from_iter(&inputs))?, arrays)
    });
}

#[test]
fn executors_give_the_same_after_saving_again() {
    for_each_export(|export, arrays, context| {
        let symbol = Symbol::from_json(export.symbol()?.to_json().as_bytes())?;
        let (arguments, auxiliary) = symbol.variables();
        let [arguments, auxiliary] = [arguments, auxiliary]
            .map(|nodes| Vec::from_iter(nodes.iter().map(|node| export.array(node, arrays))));
        let executor = symbol.bind(None, &arguments, &auxiliary, context)?;
        executor.forward()?;
        export.check(&Vec::from_iter(executor.outputs().iter().map(dense)), arrays)
    });
}

#[test]
fn shapes_and_dtypes_follow_from_the_inputs() {
    for_each_export(|export, arrays, context| {
        if export.label.contains("nonzero") {
            // Its shape depends on values.
            return Ok(());
        }
        let symbol = export.symbol()?;
        let spec = |node: &Node| export.inputs.get(&**node.name()).map(|name| arrays[name].spec());
        let shape =
            |node: &Node| spec(node).map(|spec| PartialShape::known(spec.shape())).unwrap_or_default();
        let shapes = symbol.infer_shapes(shape, context.mode)?.outputs;
        let dtypes = symbol.infer_dtypes(|node| spec(node).map(|spec| spec.dtype()), None)?.outputs;
        for ((shape, dtype), want) in shapes.iter().zip(dtypes).zip(export.wanted(arrays)) {
            if *shape != PartialShape::known(want.shape()) || dtype != Some(want.dtype()) {
                return Err(format!("inferred {shape} {dtype:?}, want {}", want.spec()).into());
            }
        }
        Ok(())
    });
}
