//! Frozen models, and the photos that feed them.

mod describe;
mod file;
mod photo;

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use jni::objects::JFloatArray;
use parking_lot::Mutex;

use self::file::{ModelFile, Onnx};
use super::gpu::device;
use super::interruption::until_interrupted;
use super::{Bytes, Failure, context, natives, shape_of};
use crate::Result;
use crate::cpu::Cpu;
use crate::cuda::{Precision, Settings};
use crate::image::{DecodeOptions, Photo};
use crate::mxnet::params::{self, Params, variable_name};
use crate::mxnet::{Checkpoint, Outline, Symbol};
use crate::networks::Network;
use crate::onnx::OnnxFile;
use crate::ops::Context;
use crate::plan::Model;
use crate::tensor::files::safetensors;
use crate::tensor::{Array, DType, Shape, ShapeMode, Tensor};

/// The named tensors of a file, until a [`ModelFile`] takes them.
struct Weights(Mutex<Params>);

struct OpenModel {
    model: Model,
    /// A checkpoint's, for what its symbol shows.
    outline: Option<Arc<Outline>>,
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

    fn checkpointFile(symbol: Arc<Symbol>, weights: Arc<Weights>) -> Arc<ModelFile> {
        Ok(Arc::new(ModelFile::Checkpoint(Checkpoint::new(Symbol::clone(&symbol), weights.take())?)))
    }

    fn checkNetwork(config: Bytes) -> () {
        Ok(Network::check(&config)?)
    }

    fn networkFile(config: Bytes, weights: Arc<Weights>) -> Arc<ModelFile> {
        let Params { names, arrays } = weights.take();
        let tensors = arrays.into_iter().map(|array| array.to_dense()).collect::<Result<_>>()?;
        Ok(Arc::new(ModelFile::Network(Mutex::new(Some(Network::build(&config, (names, tensors))?)))))
    }

    fn readOnnx(file: String) -> Arc<ModelFile> {
        Ok(Arc::new(ModelFile::Onnx(Onnx::OnDisk(Box::new(OnnxFile::open(Path::new(&file))?)))))
    }

    fn parseOnnx(name: String, model: Bytes, external_names: Vec<String>, external: Vec<Bytes>) -> Arc<ModelFile> {
        let external = external_names.into_iter().zip(external).collect();
        Ok(Arc::new(ModelFile::Onnx(Onnx::InMemory { name, model, external })))
    }

    fn fileFacts(file: Arc<ModelFile>, question: String) -> Vec<String> {
        Ok(describe::facts(&file, &question)?)
    }

    fn surveyFile(file: Arc<ModelFile>) -> String {
        Ok(describe::survey_file(&file)?)
    }

    fn open(
        file: Arc<ModelFile>,
        name: String,
        output_names: Option<Vec<String>>,
        input_names: Vec<String>,
        input_types: Vec<i32>,
        threads: i32,
        numpy: bool,
        gpu: i32,
        precision: Option<String>
    ) -> Arc<OpenModel> {
        let Context { cpu, mode } = context(numpy);
        let threads = if threads > 0 { threads as usize } else { cpu.threads() };
        let (inputs, gpu) = (typed(input_names, input_types)?, device(gpu)?);
        let cpu = Cpu::new(cpu.isa(), threads)?;
        let (gpu, cpu) = match (gpu, precision) {
            (Some(device), name) => (Some((device, precision_of(name)?)), cpu),
            (None, Some(name)) => (None, cpu.with_precision(name.parse()?)?),
            (None, None) => (None, cpu),
        };
        let graph = file.graph(&inputs, output_names.as_deref(), mode);
        let model = until_interrupted(|| Model::open_on(gpu, graph?, &cpu));
        let model = model.map_err(|error| error.within(format_args!("model {name}")))?;
        let outline = if let ModelFile::Checkpoint(checkpoint) = &*file { Some(checkpoint.outline()) } else { None };
        Ok(Arc::new(OpenModel { model, outline, name, threads, mode }))
    }

    fn threads(open: Arc<OpenModel>) -> i32 {
        Ok(open.threads as i32)
    }

    fn outputShapes(open: Arc<OpenModel>, input_shapes: Vec<Vec<i64>>) -> Vec<Vec<i64>> {
        let shapes = shapes_of(&input_shapes)?;
        let specs = open.call(|| open.model.output_specs(&Vec::from_iter(shapes.iter().map(|shape| &**shape))))?;
        let extents = |shape: &[usize]| shape.iter().map(|&extent| extent as i64).collect();
        Ok(specs.into_iter().map(|spec| spec.map_or_else(Vec::new, |spec| extents(spec.shape()))).collect())
    }

    fn arenaBytes(open: Arc<OpenModel>, input_shapes: Vec<Vec<i64>>) -> i64 {
        let shapes = shapes_of(&input_shapes)?;
        Ok(open.call(|| open.model.arena_bytes(&Vec::from_iter(shapes.iter().map(|shape| &**shape))))? as i64)
    }

    fn evidence(open: Arc<OpenModel>, question: String, input_shapes: Vec<Vec<i64>>) -> Vec<String> {
        let shapes = shapes_of(&input_shapes)?;
        let answers = open.call(|| open.evidence(&question, &shapes))?;
        Ok(answers.into_iter().flat_map(|(key, answer)| [key.to_owned(), answer]).collect())
    }

    fn run(open: Arc<OpenModel>, inputs: Vec<Arc<Array>>, output_gpu: i32) -> Vec<Arc<Array>> {
        let (inputs, place) = (Vec::from_iter(inputs.iter().map(|input| &**input)), device(output_gpu)?);
        Ok(open.call(|| open.model.run_arrays(&inputs, place))?.into_iter().map(Arc::new).collect())
    }

    fn profile(open: Arc<OpenModel>, inputs: Vec<Arc<Array>>) -> String {
        let inputs = dense(&inputs)?;
        Ok(describe::profile(&open.call(|| open.model.profile(&Vec::from_iter(&inputs)))?))
    }

    fn plan(open: Arc<OpenModel>, input_shapes: Vec<Vec<i64>>) -> Vec<String> {
        let shapes = shapes_of(&input_shapes)?;
        let steps = open.call(|| open.model.steps(&Vec::from_iter(shapes.iter().map(|shape| &**shape))))?;
        Ok(describe::steps(steps))
    }

    fn planForAnyGpu(
        file: Arc<ModelFile>,
        input_names: Vec<String>,
        input_types: Vec<i32>,
        input_shapes: Vec<Vec<i64>>,
        numpy: bool,
        precision: Option<String>
    ) -> Vec<String> {
        let (Context { cpu, mode }, shapes) = (context(numpy), shapes_of(&input_shapes)?);
        let (shapes, precision) = (Vec::from_iter(shapes.iter().map(|shape| &**shape)), precision_of(precision)?);
        let graph = file.graph(&typed(input_names, input_types)?, None, mode)?;
        Ok(describe::steps(until_interrupted(|| Model::steps_on_any_gpu(graph, precision, &shapes, cpu))?))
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
        placement: Option<Vec<i32>>,
        filter: String,
        mean_and_std: Vec<f32>,
        gpu: i32,
        area: JFloatArray<'local>
    ) -> Arc<Array> {
        let (fit, filter) = (photo::fit(letterbox, placement.as_deref())?, photo::filter(&filter)?);
        let recipe = photo::Recipe { channels_last, bgr, fit, filter, mean_and_std: &mean_and_std, device: device(gpu)? };
        let (array, corners) = recipe.apply(photo::open(&bytes, raw_shape.as_deref())?, &shape_of(&tensor_shape)?)?;
        area.set_region(env, 0, &corners)?;
        Ok(Arc::new(array))
    }
}

impl Weights {
    fn new(params: Params) -> Arc<Self> {
        Arc::new(Self(Mutex::new(params)))
    }

    fn take(&self) -> Params {
        std::mem::take(&mut *self.0.lock())
    }

    fn names(&self) -> HashSet<String> {
        self.0.lock().names.iter().map(|name| variable_name(name).to_owned()).collect()
    }

    fn values(&self) -> usize {
        self.0.lock().arrays.iter().map(|array| array.spec().count()).fold(0, usize::saturating_add)
    }
}

impl OpenModel {
    /// A symbol shows more than the core graph does, such as a detector's form.
    fn evidence(&self, question: &str, shapes: &[Shape]) -> Result<Vec<(&'static str, String)>> {
        if let Some(outline) = &self.outline {
            let inputs = self.model.inputs().iter().map(|(name, _)| &**name).collect();
            return outline.evidence(inputs, self.mode).answer(question, shapes);
        }
        let graph = self.model.lowered(&Vec::from_iter(shapes.iter().map(Shape::as_slice)))?;
        Ok(match question {
            "input" => vec![("rescales", graph.rescales_input().to_string())],
            "outputs" => vec![("scores", graph.kinds_of_scores().join(","))],
            _ => bail!("a graph cannot be asked for its {question}"),
        })
    }

    /// Even planning can take for ever, since it runs a loop over constants.
    fn call<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        until_interrupted(work).map_err(|error| error.within(format_args!("model {}", self.name)))
    }
}

fn typed(names: Vec<String>, dtype_ids: Vec<i32>) -> Result<Vec<(String, DType)>> {
    names.into_iter().zip(dtype_ids).map(|(name, id)| Ok((name, DType::from_id(id)?))).collect()
}

fn precision_of(name: Option<String>) -> Result<Precision> {
    name.map_or(Ok(Settings::configured().precision), |name| name.parse())
}

fn dense(arrays: &[Arc<Array>]) -> Result<Vec<Tensor>> {
    arrays.iter().map(|array| array.to_dense()).collect()
}

fn shapes_of(shapes: &[Vec<i64>]) -> Result<Vec<Shape>, Failure> {
    shapes.iter().map(|extents| shape_of(extents)).collect()
}
