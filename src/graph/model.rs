//! A symbol with frozen weights, which many threads run at once at any input shapes.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;

use super::flat::{Graph, Source, ValueId};
use super::gpu::{DevicePlan, Weights, Workers, upload_constants};
use super::plan::Plan;
use super::{LayerTime, Node, Symbol, passes};
use crate::Result;
use crate::cpu::Cpu;
use crate::cuda::{Device, Precision};
use crate::format::params::Params;
use crate::memory::{self, Spares};
use crate::ops::Context;
use crate::tensor::{Array, DType, ShapeMode, Spec, Tensor};

const CACHED_PLANS: usize = 8;

pub struct Model {
    /// The graph as the user wrote it, without the weights. Shapes are inferred on it, so that an
    /// error names the user's own nodes.
    outline: Graph,
    weight_specs: Vec<(ValueId, Spec)>,
    /// The same values after the rewrites that hold for every shape.
    frozen: Graph,
    inputs: Vec<(String, DType)>,
    cpu: Cpu,
    mode: ShapeMode,
    arenas: Arc<Spares>,
    /// By input specs, the most recently used first.
    plans: Mutex<VecDeque<(Vec<Spec>, Planned)>>,
    gpu: Option<(Arc<Workers>, Weights)>,
}

#[derive(Clone)]
enum Planned {
    Host(Arc<Plan>),
    Device(Arc<DevicePlan>, Arc<Workers>),
}

impl Model {
    /// `weights` are named as the variables are, with or without `arg:` or `aux:`; spare ones are ignored.
    /// Floating-point weights are converted if the dtypes of `inputs` call for it.
    pub fn open(
        symbol: &Symbol,
        weights: Params,
        inputs: &[(String, DType)],
        context: &Context<'_>,
    ) -> Result<Self> {
        Self::open_on(None, symbol, weights, inputs, context)
    }

    /// Like `open`, for a GPU if one is given. Inputs and outputs are on the host in either case.
    pub fn open_on(
        gpu: Option<(&'static Device, Precision)>,
        symbol: &Symbol,
        weights: Params,
        inputs: &[(String, DType)],
        context: &Context<'_>,
    ) -> Result<Self> {
        check_input_names(symbol, inputs)?;
        let outline = Graph::lower(symbol, Node::needed_inputs);
        let mut frozen = with_weights(&outline, weights, inputs)?;
        convert_weights(&outline, &mut frozen, inputs)?;
        let weight_specs =
            outline.variables().filter_map(|(id, _)| Some((id, frozen.spec(id)?.clone()))).collect();
        let freeze = if gpu.is_some() { passes::gpu::freeze } else { passes::freeze };
        context.cpu.enter(|cpu| freeze(&mut frozen, &Context { cpu, ..*context }))?;
        let upload = |(device, precision)| -> Result<_> {
            Ok((
                Arc::new(Workers::new(device, precision)),
                upload_constants(&frozen, device, &Weights::new())?,
            ))
        };
        let gpu = gpu.map(upload).transpose()?;
        // The unpacked weights would otherwise stay resident as spares.
        memory::release_common_spares();
        Ok(Self {
            outline,
            weight_specs,
            frozen,
            inputs: inputs.to_vec(),
            cpu: context.cpu.with_own_scratch(),
            mode: context.mode,
            arenas: Spares::new(Cpu::configured().threads().max(4)),
            plans: Mutex::default(),
            gpu,
        })
    }

    pub fn inputs(&self) -> &[(String, DType)] {
        &self.inputs
    }

    /// Checks the inputs' shapes against the weights. An output whose shape depends on data gives `None`.
    pub fn output_specs(&self, input_shapes: &[&[usize]]) -> Result<Vec<Option<Spec>>> {
        Ok(match self.plan(input_shapes)? {
            Planned::Host(plan) => plan.output_specs(),
            Planned::Device(plan, _) => plan.plan.output_specs(),
        })
    }

    /// The bytes that one running call borrows for its intermediate values.
    pub fn arena_bytes(&self, input_shapes: &[&[usize]]) -> Result<usize> {
        Ok(match self.plan(input_shapes)? {
            Planned::Host(plan) => plan.arena_len(),
            Planned::Device(plan, _) => plan.arena_len(),
        })
    }

    /// An input of another dtype than the model's is converted.
    pub fn run(&self, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
        self.forward(inputs, None)
    }

    pub fn profile(&self, inputs: &[&Tensor]) -> Result<Vec<LayerTime>> {
        let mut layers = Vec::new();
        self.forward(inputs, Some(&mut layers))?;
        Ok(layers)
    }

    fn forward(&self, inputs: &[&Tensor], profile: Option<&mut Vec<LayerTime>>) -> Result<Vec<Tensor>> {
        let plan = self.plan(&Vec::from_iter(inputs.iter().map(|input| input.shape())))?;
        let convert = |(&input, (_, dtype)): (&&Tensor, &(String, DType))| {
            if input.dtype() == *dtype { Ok(input.clone()) } else { input.cast(*dtype) }
        };
        let inputs = inputs.iter().zip(&self.inputs).map(convert).collect::<Result<Vec<_>>>()?;
        let inputs = Vec::from_iter(&inputs);
        match plan {
            Planned::Host(plan) => plan.run(&self.cpu, &self.arenas, &inputs, profile),
            Planned::Device(plan, workers) => {
                workers.run(&plan, &inputs, &Context { cpu: &self.cpu, mode: self.mode }, profile)
            }
        }
    }

    fn plan(&self, shapes: &[&[usize]]) -> Result<Planned> {
        ensure!(
            shapes.len() == self.inputs.len(),
            "the model takes {} inputs, not {}",
            self.inputs.len(),
            shapes.len()
        );
        let specs: Vec<_> = shapes
            .iter()
            .zip(&self.inputs)
            .map(|(shape, (_, dtype))| Spec::new(shape, *dtype))
            .collect::<Result<_>>()?;
        // Callers that need the same new plan wait for one of them to make it. That takes milliseconds.
        let mut plans = self.plans.lock();
        let plan =
            match plans.iter().position(|(planned, _)| *planned == specs).and_then(|at| plans.remove(at)) {
                Some((_, plan)) => plan,
                None => self.make_plan(&specs)?,
            };
        plans.push_front((specs, plan.clone()));
        plans.truncate(CACHED_PLANS);
        Ok(plan)
    }

    fn make_plan(&self, input_specs: &[Spec]) -> Result<Planned> {
        let inputs = self.outline.variables().filter_map(|(id, _)| match self.frozen.values[id].source {
            Source::Input(position) => Some((id, input_specs[position].clone())),
            _ => None,
        });
        let specs = self.outline.infer_specs(inputs.chain(self.weight_specs.iter().cloned()), self.mode)?;
        let mut graph = self.frozen.clone();
        graph.values.iter_mut().zip(specs).for_each(|(value, spec)| value.spec = spec);
        let context = Context { cpu: &self.cpu, mode: self.mode };
        Ok(match &self.gpu {
            None => Planned::Host(Arc::new(Plan::new(graph, &context)?)),
            Some((workers, weights)) => Planned::Device(
                Arc::new(DevicePlan::new(graph, workers.device, weights, &context)?),
                workers.clone(),
            ),
        })
    }
}

fn check_input_names(symbol: &Symbol, inputs: &[(String, DType)]) -> Result<()> {
    let (variables, _) = symbol.variables();
    for (position, (name, _)) in inputs.iter().enumerate() {
        ensure!(
            variables.iter().any(|variable| **variable.name() == **name),
            "the graph has no input named '{name}'"
        );
        ensure!(
            inputs[..position].iter().all(|(other, _)| other != name),
            "the input '{name}' is given twice"
        );
    }
    Ok(())
}

/// Makes each variable an input or a constant.
fn with_weights(outline: &Graph, weights: Params, inputs: &[(String, DType)]) -> Result<Graph> {
    let bare = |name: &str| {
        name.strip_prefix("arg:").or_else(|| name.strip_prefix("aux:")).unwrap_or(name).to_owned()
    };
    let weights: HashMap<String, Array> =
        weights.into_named().map(|(name, array)| (bare(&name), array)).collect();
    let (mut graph, mut missing) = (outline.clone(), Vec::new());
    for (id, variable) in outline.variables() {
        let name = &**variable.name();
        match (inputs.iter().position(|(input, _)| input == name), weights.get(name)) {
            (Some(position), _) => graph.values[id].source = Source::Input(position),
            (None, Some(weight)) => graph.set_constant(id, weight.to_dense()?),
            (None, None) => missing.push(name),
        }
    }
    const SHOWN: usize = 10;
    let more =
        if missing.len() > SHOWN { format!(" and {} more", missing.len() - SHOWN) } else { String::new() };
    missing.truncate(SHOWN);
    ensure!(
        missing.is_empty(),
        "the graph needs {}{more}, which the weights lack and no input gives",
        missing.join(", ")
    );
    Ok(graph)
}

/// Keeps the stored dtypes if they work. If not, the floating-point weights follow the inputs.
fn convert_weights(outline: &Graph, graph: &mut Graph, inputs: &[(String, DType)]) -> Result<()> {
    let infer = |keep: fn(DType) -> bool, undecided: Option<DType>| {
        let known = |id: ValueId| match &graph.values[id].source {
            Source::Input(position) => Some(inputs[*position].1),
            Source::Constant(weight) => Some(weight.dtype()).filter(|&dtype| keep(dtype)),
            _ => None,
        };
        let mut dtypes: Vec<_> = (0..graph.values.len()).map(known).collect();
        outline.infer_dtypes(&mut dtypes, undecided).map(|()| dtypes)
    };
    let real = inputs.iter().map(|input| input.1).find(|dtype| dtype.is_float()).unwrap_or(DType::F32);
    let dtypes = infer(|_| true, None).or_else(|_| infer(|dtype| !dtype.is_float(), Some(real)))?;
    for (id, variable) in outline.variables() {
        let Some((weight, dtype)) = graph.constant(id).zip(dtypes[id]) else { continue };
        if weight.dtype() != dtype {
            let name = variable.name();
            ensure!(
                dtype.is_float(),
                "the weight {name} is {}, but the inputs make it {dtype}",
                weight.dtype()
            );
            graph.set_constant(id, weight.cast(dtype)?);
        }
    }
    Ok(())
}
