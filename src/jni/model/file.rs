//! A model that has been read, in any format, and is not open yet.

use std::collections::HashMap;

use parking_lot::Mutex;

use super::Bytes;
use crate::Result;
use crate::graph::Graph;
use crate::mxnet::Checkpoint;
use crate::networks::{self, Network};
use crate::onnx::{OnnxFile, Port};
use crate::ops::Fact;
use crate::tensor::{DType, PartialShape, ShapeMode};

/// Making its graph uses its weights up, so that each can be freed as soon as it is packed.
pub(super) enum ModelFile {
    Checkpoint(Checkpoint),
    Onnx(Onnx),
    Network(Mutex<Option<Network>>),
}

pub(super) enum Onnx {
    OnDisk(Box<OnnxFile<'static>>),
    InMemory { name: String, model: Bytes, external: Vec<(String, Bytes)> },
}

impl Onnx {
    pub fn with<T>(&self, work: impl FnOnce(&OnnxFile<'_>) -> Result<T>) -> Result<T> {
        match self {
            Self::OnDisk(file) => work(file),
            Self::InMemory { name, model, external } => {
                let external = HashMap::from_iter(external.iter().map(|(name, bytes)| (&**name, &**bytes)));
                work(&OnnxFile::from_bytes(name, model, external)?)
            }
        }
    }
}

/// Names, each with what the file says about that value.
pub(super) type Ports = Vec<(String, Fact)>;

fn declared(ports: Vec<Port>) -> Ports {
    ports
        .into_iter()
        .map(|port| (port.name.clone(), Fact { dtype: port.dtype, shape: port.shape(), value: None }))
        .collect()
}

fn undeclared<S: Into<String>>(names: impl IntoIterator<Item = S>) -> Ports {
    names.into_iter().map(|name| (name.into(), Fact::default())).collect()
}

fn used_up() -> crate::Error {
    failure!("the model's weights have been used up")
}

impl ModelFile {
    pub fn inputs(&self) -> Result<Ports> {
        match self {
            Self::Checkpoint(checkpoint) => Ok(checkpoint.inputs()),
            Self::Onnx(onnx) => onnx.with(|file| Ok(declared(file.inputs()))),
            Self::Network(_) => {
                let photos = PartialShape::new([None, Some(3), None, None]);
                Ok(vec![(networks::INPUT.to_owned(), Fact::new(DType::F32, photos))])
            }
        }
    }

    pub fn outputs(&self) -> Result<Ports> {
        match self {
            Self::Checkpoint(checkpoint) => Ok(undeclared(checkpoint.output_names())),
            Self::Onnx(onnx) => onnx.with(|file| Ok(declared(file.outputs()))),
            Self::Network(network) => {
                Ok(undeclared(network.lock().as_ref().ok_or_else(used_up)?.outputs().iter().copied()))
            }
        }
    }

    /// All that can be asked for as an output.
    pub fn layers(&self) -> Result<Vec<String>> {
        match self {
            Self::Checkpoint(checkpoint) => Ok(checkpoint.layer_names()),
            Self::Onnx(onnx) => onnx.with(|file| Ok(file.value_names().map(str::to_owned).collect())),
            Self::Network(network) => {
                Ok(network.lock().as_ref().ok_or_else(used_up)?.layer_names().map(str::to_owned).collect())
            }
        }
    }

    /// Only a checkpoint takes its dtypes and its shape mode from the caller. Without `outputs`, they are the file's.
    pub fn graph(
        &self,
        inputs: &[(String, DType)],
        outputs: Option<&[String]>,
        mode: ShapeMode,
    ) -> Result<Graph> {
        let outputs = outputs.map(|names| Vec::from_iter(names.iter().map(String::as_str)));
        let mut graph = match self {
            Self::Checkpoint(checkpoint) => return checkpoint.graph(inputs, outputs.as_deref(), mode),
            Self::Onnx(onnx) => {
                onnx.with(|file| outputs.map_or_else(|| file.graph(), |names| file.graph_of(&names)))?
            }
            Self::Network(network) => {
                let network = network.lock().take().ok_or_else(used_up)?;
                let outputs = outputs.unwrap_or_else(|| network.outputs().into());
                network.into_graph(&outputs)?
            }
        };
        graph.order_inputs(&Vec::from_iter(inputs.iter().map(|(name, _)| &**name)))?;
        Ok(graph)
    }
}
