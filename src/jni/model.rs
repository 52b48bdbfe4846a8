//! Frozen models, and the photos that feed them.

mod classes;
mod describe;
mod photo;

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use jni::objects::JFloatArray;
use parking_lot::Mutex;

use super::gpu::{device, moved};
use super::{Bytes, Failure, context, natives, shape_of};
use crate::Result;
use crate::cpu::Cpu;
use crate::cuda::Settings;
use crate::mxnet::params::{self, Params};

use crate::image::{DecodeOptions, Photo};
use crate::mxnet::{Entry, Node, Symbol};
use crate::ops::Context;
use crate::plan::Model;
use crate::tensor::files::safetensors;
use crate::tensor::{Array, DType, PartialShape, Shape, ShapeMode, Tensor};

/// Opening a model takes them, so that each can be freed as soon as it is packed.
struct Weights(Mutex<Params>);

struct OpenModel {
    model: Model,
    symbol: Symbol,
    name: String,
    threads: usize,
    mode: ShapeMode,
}

natives! { "ModelNatives":
    fn readWeights(file: String, is_safetensors: bool) -> Arc<Weights> {
        let file = Path::new(&file);
        Ok(Weights::new(if is_safetensors { safetensors::load(file)?.into() } else { params::load(file)? }))
    }

    fn parseWeights(bytes: Bytes, is_safetensors: bool) -> Arc<Weights> {
        Ok(Weights::new(if is_safetensors { safetensors::parse(&bytes)?.into() } else { params::parse(&bytes)? }))
    }

    fn unfilledVariables(symbol: Arc<Symbol>, weights: Arc<Weights>) -> Vec<String> {
        let stored = weights.names();
        let needed = symbol.needed_variables().into_iter().map(|variable| variable.name().to_string());
        Ok(needed.filter(|name| !stored.contains(name)).collect())
    }

    fn open(
        symbol: Arc<Symbol>,
        weights: Arc<Weights>,
        name: String,
        input_names: Vec<String>,
        input_types: Vec<i32>,
        threads: i32,
        numpy: bool,
        gpu: i32,
        precision: Option<String>
    ) -> Arc<OpenModel> {
        let Context { cpu, mode } = context(numpy);
        let threads = if threads > 0 { threads as usize } else { cpu.threads() };
        let dtypes = input_types.into_iter().map(DType::from_id).collect::<Result<Vec<_>>>()?;
        let inputs = Vec::from_iter(input_names.into_iter().zip(dtypes));
        let precision = precision.map_or(Ok(Settings::configured().precision), |name| name.parse())?;
        let gpu = device(gpu)?.map(|device| (device, precision));
        let weights = std::mem::take(&mut *weights.0.lock());
        let cpu = Cpu::new(cpu.isa(), threads)?;
        let model = symbol.with_weights(weights, &inputs, mode).and_then(|graph| Model::open_on(gpu, graph, &cpu))
            .map_err(|error| error.within(format_args!("model {name}")))?;
        Ok(Arc::new(OpenModel { model, symbol: Symbol::clone(&symbol), name, threads, mode }))
    }

    fn threads(open: Arc<OpenModel>) -> i32 {
        Ok(open.threads as i32)
    }

    fn outputShapes(open: Arc<OpenModel>, input_shapes: Vec<Vec<i64>>) -> Vec<Vec<i64>> {
        let shapes = shapes_of(&input_shapes)?;
        let specs = open.naming(open.model.output_specs(&Vec::from_iter(shapes.iter().map(|shape| &**shape))))?;
        let extents = |shape: &[usize]| shape.iter().map(|&extent| extent as i64).collect();
        Ok(specs.into_iter().map(|spec| spec.map_or_else(Vec::new, |spec| extents(spec.shape()))).collect())
    }

    fn detectorClasses(open: Arc<OpenModel>, input_shapes: Vec<Vec<i64>>) -> i64 {
        let shapes = shapes_of(&input_shapes)?;
        let ids = open.symbol.outputs().first();
        Ok(ids.and_then(|ids| classes::count(ids, |entry| open.shape_of(entry, &shapes))).unwrap_or(0) as i64)
    }

    fn run(open: Arc<OpenModel>, inputs: Vec<Arc<Array>>, output_gpu: i32) -> Vec<Arc<Array>> {
        let outputs = open.naming(open.model.run(&Vec::from_iter(&dense(&inputs)?)))?;
        outputs.into_iter().map(|output| Ok(moved(output.into(), output_gpu)?)).collect()
    }

    fn profile(open: Arc<OpenModel>, inputs: Vec<Arc<Array>>) -> String {
        Ok(describe::profile(&open.naming(open.model.profile(&Vec::from_iter(&dense(&inputs)?)))?))
    }

    fn survey(symbol_json: Bytes, weights: Option<Arc<Weights>>) -> String {
        let (stored, values) = weights.map(|weights| (weights.names(), weights.values())).unwrap_or_default();
        Ok(describe::survey(&symbol_json, &stored, values)?)
    }

    fn flattenJson(json: Bytes) -> Vec<String> {
        Ok(describe::flatten(&json)?)
    }

    fn photoSize(encoded: Bytes, max_pixels: i64) -> Vec<i32> {
        let size = Photo::open(&encoded, DecodeOptions { max_pixels: max_pixels as u64, upright: true })?.size();
        Ok([size.width, size.height].map(|side| i32::try_from(side).unwrap_or(i32::MAX)).into())
    }

    fn photoTensor[env](
        bytes: Bytes,
        raw_shape: Option<Vec<i32>>,
        tensor_shape: Vec<i64>,
        channels_last: bool,
        bgr: bool,
        letterbox: bool,
        antialias: bool,
        mean_and_std: Vec<f32>,
        area: JFloatArray<'local>
    ) -> Arc<Array> {
        let recipe = photo::Recipe { channels_last, bgr, letterbox, antialias, mean_and_std: &mean_and_std };
        let (tensor, corners) = recipe.apply(photo::open(&bytes, raw_shape.as_deref())?, &shape_of(&tensor_shape)?)?;
        area.set_region(env, 0, &corners)?;
        Ok(Arc::new(tensor.into()))
    }
}

impl Weights {
    fn new(params: Params) -> Arc<Self> {
        Arc::new(Self(Mutex::new(params)))
    }

    /// As the graph's variables spell them.
    fn names(&self) -> HashSet<String> {
        let bare =
            |name: &String| name.strip_prefix("arg:").or(name.strip_prefix("aux:")).unwrap_or(name).into();
        self.0.lock().names.iter().map(bare).collect()
    }

    fn values(&self) -> usize {
        self.0.lock().arrays.iter().map(|array| array.spec().count()).fold(0, usize::saturating_add)
    }
}

impl OpenModel {
    fn naming<T>(&self, outcome: Result<T>) -> Result<T> {
        outcome.map_err(|error| error.within(format_args!("model {}", self.name)))
    }

    fn shape_of(&self, entry: &Entry, input_shapes: &[Shape]) -> Option<Vec<usize>> {
        let given = |variable: &Node| {
            let mut inputs = self.model.inputs().iter().zip(input_shapes);
            let input = inputs.find(|((name, _), _)| **name == **variable.name());
            input.map_or_else(PartialShape::default, |(_, shape)| PartialShape::known(shape))
        };
        let inferred = Symbol::from_iter([entry.clone()]).infer_shapes(given, self.mode).ok()?;
        Some(inferred.outputs.first()?.complete()?.to_vec())
    }
}

fn dense(arrays: &[Arc<Array>]) -> Result<Vec<Tensor>> {
    arrays.iter().map(|array| array.to_dense()).collect()
}

fn shapes_of(shapes: &[Vec<i64>]) -> Result<Vec<Shape>, Failure> {
    shapes.iter().map(|extents| shape_of(extents)).collect()
}
