//! A model's file: what it says of itself, and its graph.

use std::collections::{BTreeSet, HashMap};
use std::path::{self, Path};

use super::storage::{Contents, Neighbours, Storage, relative_name};
use super::{Survey, elements, import, proto, stream, survey};
use crate::graph::Graph;
use crate::memory::Charge;
use crate::tensor::{DType, PartialShape};
use crate::{Error, Result};

/// Only [`OnnxFile::graph`] reads the weights, and needs the operators to be supported.
pub struct OnnxFile<'a> {
    /// For errors.
    name: String,
    model: proto::Model,
    main: proto::Graph,
    storage: Storage<'a>,
    _charges: Vec<Charge>,
}

/// An input or an output, as the file declares it.
#[derive(Clone, Debug, PartialEq)]
pub struct Port {
    pub name: String,
    /// `None` if it is not stated, or not one of ours.
    pub dtype: Option<DType>,
    /// `None` if not even the rank is stated.
    pub dimensions: Option<Vec<Dimension>>,
}

#[derive(Clone, Debug, Eq, PartialEq)]
pub enum Dimension {
    Fixed(usize),
    /// Any extent, under a name such as `batch`, which may be empty.
    Symbolic(String),
}

impl<'a> OnnxFile<'a> {
    /// External data comes from the file's folder.
    pub fn open(path: &Path) -> Result<Self> {
        let storage = path::absolute(path)
            .map_err(Error::failed)
            .and_then(|absolute| Ok(Storage::new(Contents::open(path)?, Neighbours::OnDisk(absolute))));
        Self::read(path.display().to_string(), storage.map_err(|error| error.within(path.display()))?)
    }

    /// `name` is for errors. `external` holds those of [`Self::external_files`] that are to be read.
    pub fn from_bytes(name: &str, bytes: &'a [u8], external: HashMap<&'a str, &'a [u8]>) -> Result<Self> {
        Self::read(name.to_owned(), Storage::new(Contents::Memory(bytes), Neighbours::InMemory(external)))
    }

    fn read(name: String, storage: Storage<'a>) -> Result<Self> {
        let (mut model, _charges) = stream::decode(&storage.model).map_err(|error| error.within(&name))?;
        match model.graph.take() {
            Some(main) if !model.opsets.is_empty() => Ok(Self { name, model, main, storage, _charges }),
            Some(_) => bail!("{name}: the model states no opset, so it is truncated or from before 2018"),
            None => bail!("{name}: not an ONNX model, or a truncated one: it holds no graph"),
        }
    }

    /// The inputs of [`Self::graph`]. One that has an initializer is a weight, and is not among them.
    pub fn inputs(&self) -> Vec<Port> {
        self.main.fed_inputs().map(Port::of).collect()
    }

    pub fn outputs(&self) -> Vec<Port> {
        self.main.outputs.iter().map(Port::of).collect()
    }

    /// The names of all that the main graph computes, in the file's order.
    pub fn value_names(&self) -> impl Iterator<Item = &str> {
        self.main
            .nodes
            .iter()
            .flat_map(|node| &node.outputs)
            .map(String::as_str)
            .filter(|name| !name.is_empty())
    }

    /// `metadata_props`, in the file's order.
    pub fn metadata(&self) -> Vec<(String, String)> {
        let pair =
            |entry: &proto::Entry| (entry.key.clone(), String::from_utf8_lossy(&entry.value).into_owned());
        self.model.metadata.iter().map(pair).collect()
    }

    /// The files that hold weights, as paths from the model's folder with `/` between the parts.
    pub fn external_files(&self) -> Result<BTreeSet<String>> {
        let headers =
            survey::tensors(&self.model, &self.main).into_iter().filter(|header| header.is_external);
        let names = headers.map(|header| relative_name(&header.external("location").unwrap_or_default()));
        names.collect::<Result<_>>().map_err(|error| error.within(&self.name))
    }

    pub fn survey(&self) -> Survey {
        Survey::of(&self.model, &self.main)
    }

    /// The graph with its weights, for [`Model::open`](crate::plan::Model::open).
    pub fn graph(&self) -> Result<Graph> {
        self.graph_of(&Vec::from_iter(self.main.outputs.iter().map(|output| &*output.name)))
    }

    /// The same inputs, and any of [`Self::value_names`] as the outputs.
    pub fn graph_of(&self, outputs: &[&str]) -> Result<Graph> {
        let graph = self
            .survey()
            .check()
            .and_then(|()| import::model(&self.model, &self.main, &self.storage, outputs));
        graph.map_err(|error| error.within(&self.name))
    }
}

impl Port {
    pub(super) fn of(declared: &proto::ValueInfo) -> Self {
        // Some converters write -1 for an extent that is free.
        let dimension = |stored: &proto::Dimension| match stored.value.map(usize::try_from) {
            Some(Ok(extent)) => Dimension::Fixed(extent),
            _ => Dimension::Symbolic(stored.symbol.clone()),
        };
        let tensor = declared.tensor_type();
        Self {
            name: declared.name.clone(),
            dtype: tensor.and_then(|tensor| elements::dtype(tensor.data_type.into()).ok()),
            dimensions: (tensor.and_then(|tensor| tensor.shape.as_ref()))
                .map(|shape| shape.dimensions.iter().map(dimension).collect()),
        }
    }

    pub fn shape(&self) -> PartialShape {
        let extent = |dimension: &Dimension| match dimension {
            Dimension::Fixed(extent) => Some(*extent),
            Dimension::Symbolic(_) => None,
        };
        (self.dimensions.as_ref())
            .map(|dimensions| PartialShape::new(dimensions.iter().map(extent)))
            .unwrap_or_default()
    }
}
