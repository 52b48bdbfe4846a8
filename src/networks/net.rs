//! A graph that is being built from named tensors.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use smallvec::smallvec;

use super::INPUT;
use crate::Result;
use crate::graph::{Graph, Origin};
use crate::ops::tensor::{Arithmetic, Binary, Unary};
use crate::ops::{Builder, Composite, Fact, Operator, ValueId};
use crate::tensor::files::Contents;
use crate::tensor::{DType, PartialShape, Shape, ShapeMode, Spec, Tensor};

/// Tensors with one of these in their name play no part in inference, or repeat a setting.
const INERT: [&str; 4] = ["num_batches_tracked", "mask_token", "denoising_class_embed", "n_points_scale"];

pub(super) struct Net {
    graph: Graph,
    unread: BTreeMap<String, Tensor>,
    /// Some serve several layers.
    weights: HashMap<String, ValueId>,
    layers: Vec<(String, ValueId)>,
    /// That of the latest layer with weights. The steps that follow it bear it too.
    name: Arc<str>,
}

impl Net {
    pub fn new((names, tensors): Contents, renamings: &[(&str, &str)]) -> Self {
        let renamed =
            |name: String| renamings.iter().fold(name, |name, (former, new)| name.replacen(former, new, 1));
        let mut graph = Graph::new(ShapeMode::NumPy);
        graph.add_input(INPUT, Fact::new(DType::F32, PartialShape::new([None; 4])));
        Self {
            graph,
            unread: names.into_iter().map(renamed).zip(tensors).collect(),
            weights: HashMap::new(),
            layers: Vec::new(),
            name: INPUT.into(),
        }
    }

    /// A tensor that nothing read belongs to a variant that is not built, whose answers would differ.
    pub fn finish(self) -> Result<(Graph, Vec<(String, ValueId)>)> {
        let mut spare = self.unread.keys().filter(|name| !INERT.iter().any(|inert| name.contains(inert)));
        if let Some(first) = spare.next() {
            let more = spare.count();
            bail!(
                "the architecture has no place for the tensor {first} and {more} more: export the model to ONNX"
            );
        }
        Ok((self.graph, self.layers))
    }

    pub fn photos(&self) -> ValueId {
        self.graph.inputs[0]
    }

    pub fn has(&self, tensor: &str) -> bool {
        self.unread.contains_key(tensor) || self.weights.contains_key(tensor)
    }

    pub fn shape_of(&self, tensor: &str) -> Result<Shape> {
        Ok(self.unread.get(tensor).ok_or_else(|| missing(tensor))?.shape().into())
    }

    pub fn ignore(&mut self, prefix: &str) {
        self.unread.retain(|name, _| !name.starts_with(prefix));
    }

    /// Takes a tensor, as float32.
    pub fn take(&mut self, name: &str) -> Result<Tensor> {
        let tensor = self.unread.remove(name).ok_or_else(|| missing(name))?;
        ensure!(
            tensor.dtype().is_float(),
            "the tensor {name} is {}, and only floats are supported",
            tensor.dtype()
        );
        if tensor.dtype() == DType::F32 { Ok(tensor) } else { tensor.cast(DType::F32) }
    }

    pub fn put(&mut self, name: String, tensor: Tensor) {
        self.unread.insert(name, tensor);
    }

    pub fn weight(&mut self, name: &str) -> Result<ValueId> {
        if !self.weights.contains_key(name) {
            let tensor = self.take(name)?;
            self.weights.insert(name.to_owned(), self.graph.add_weight(name, tensor));
        }
        Ok(self.weights[name])
    }

    /// Applies `operator` to `data` and to the tensors `NAME.PART`. Only a bias may be absent.
    pub fn layer(
        &mut self,
        operator: impl Operator,
        name: &str,
        data: ValueId,
        parts: &[&str],
    ) -> Result<ValueId> {
        let mut inputs = vec![data];
        for (index, part) in parts.iter().enumerate() {
            let tensor = format!("{name}.{part}");
            if (*part, index + 1) != ("bias", parts.len()) || self.has(&tensor) {
                inputs.push(self.weight(&tensor)?);
            }
        }
        self.name = name.into();
        let output = self.apply(operator, &inputs);
        Ok(self.named(name, output))
    }

    /// Lets callers ask for `value` as an output.
    pub fn named(&mut self, name: &str, value: ValueId) -> ValueId {
        self.layers.push((name.to_owned(), value));
        value
    }

    pub fn apply(&mut self, operator: impl Operator, inputs: &[ValueId]) -> ValueId {
        let operator: Arc<dyn Operator> = Arc::new(operator);
        let title = operator.as_core().map_or_else(|| "Arrangement".to_owned(), |core| core.title());
        self.graph.add_step(Origin::new(self.name.clone(), &title), operator, inputs)[0]
    }

    /// Steps that are spelled out once the shapes are known.
    pub fn shaped<const N: usize>(
        &mut self,
        inputs: [ValueId; N],
        spell: impl Fn(&mut dyn Builder, [ValueId; N]) -> Result<ValueId> + Send + Sync + 'static,
    ) -> ValueId {
        let lowering = move |builder: &mut dyn Builder, inputs: &[ValueId]| {
            Ok(smallvec![spell(builder, std::array::from_fn(|index| inputs[index]))?])
        };
        self.apply(Composite::new(1, lowering), &inputs)
    }

    pub fn add(&mut self, left: ValueId, right: ValueId) -> ValueId {
        self.apply(Binary::new(Arithmetic::Add), &[left, right])
    }

    pub fn multiply(&mut self, left: ValueId, right: ValueId) -> ValueId {
        self.apply(Binary::new(Arithmetic::Multiply), &[left, right])
    }

    pub fn unary(&mut self, function: Unary, data: ValueId) -> ValueId {
        self.apply(function, &[data])
    }
}

fn missing(tensor: &str) -> crate::Error {
    failure!("the weights lack the tensor {tensor}")
}

/// The extents of a value that must have `N` axes.
pub(super) fn extents<const N: usize>(builder: &dyn Builder, value: ValueId) -> Result<[usize; N]> {
    let shape = builder.shape(value)?;
    shape[..].try_into().map_err(|_| failure!("a value has {} axes where {N} are needed", shape.len()))
}

/// A float32 constant, from each element's position in it.
pub(super) fn tabulate(
    builder: &mut dyn Builder,
    shape: &[usize],
    element: impl Fn(usize) -> f64,
) -> Result<ValueId> {
    let tensor = Tensor::build(Spec::new(shape, DType::F32)?, |table| {
        table.values().iter_mut().enumerate().for_each(|(at, slot)| *slot = element(at) as f32);
        Ok(())
    })?;
    Ok(builder.constant(tensor))
}
