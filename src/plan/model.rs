//! A graph with frozen weights, which many threads run at once at any input shapes.

use std::sync::Arc;

use quick_cache::sync::Cache;
use quick_cache::{DefaultHashBuilder, OptionsBuilder, Weighter};

use super::cpu::{self, Packer};
use super::gpu::{DevicePlan, Weights, Workers, steps_without_device};
use super::run::Plan;
use super::{LayerTime, PlannedStep};
use crate::Result;
use crate::cpu::Cpu;
use crate::cuda::{Device, Precision};
use crate::graph::{Graph, passes};
use crate::memory::{self, Spares};
use crate::ops::Context;
use crate::tensor::{Array, DType, Shape, Spec, Tensor};

/// What a model's plans may hold together. Weights are not part of that, since all plans share them.
const PLAN_BYTES: u64 = 16 << 20;
/// However large they are, so many plans are kept.
const FEWEST_PLANS: u64 = 8;
const TYPICAL_PLANS: usize = 256;

pub struct Model {
    /// The graph as its file has it, without the weights. Shapes are checked on it, so that an error
    /// names the user's own nodes and weights.
    outline: Graph,
    /// The same graph after the rewrites that hold for every shape.
    frozen: Graph,
    inputs: Vec<(String, DType)>,
    cpu: Cpu,
    target: Target,
    /// By input shapes. Only callers that need the same new plan wait for each other.
    plans: Cache<Vec<Shape>, Planned, PlanBytes>,
}

enum Target {
    Host(Packer, Arc<Spares>),
    Device(Workers, Weights),
}

#[derive(Clone)]
enum Planned {
    Host(Arc<Plan>),
    Device(Arc<DevicePlan>),
}

impl Planned {
    fn arrangement(&self) -> &Plan {
        match self {
            Self::Host(plan) => plan,
            Self::Device(plan) => &plan.plan,
        }
    }
}

#[derive(Clone)]
struct PlanBytes {
    shared_values: usize,
}

impl Weighter<Vec<Shape>, Planned> for PlanBytes {
    fn weight(&self, _: &Vec<Shape>, plan: &Planned) -> u64 {
        (plan.arrangement().own_bytes(self.shared_values) as u64).min(PLAN_BYTES / FEWEST_PLANS)
    }
}

impl Model {
    /// Each input of `graph` has a name and a dtype.
    pub fn open(graph: Graph, cpu: &Cpu) -> Result<Self> {
        Self::open_on(None, graph, cpu)
    }

    /// Like `open`, for a GPU if one is given. `run` takes and gives the host's tensors in either case.
    pub fn open_on(gpu: Option<(&'static Device, Precision)>, mut graph: Graph, cpu: &Cpu) -> Result<Self> {
        let described = |&id: &usize| {
            let (name, dtype) = (graph.values[id].name.as_deref().unwrap_or_default(), graph.fact(id).dtype);
            Ok((name.to_owned(), dtype.ok_or_else(|| failure!("the input '{name}' has no dtype"))?))
        };
        let inputs = graph.inputs.iter().map(described).collect::<Result<_>>()?;
        let outline = graph.outline();
        let target = cpu.enter(|cpu| {
            if gpu.is_none() {
                cpu::integers::adopt_layers(&mut graph, cpu)?;
            }
            passes::prepare(&mut graph, cpu)?;
            Ok(match gpu {
                Some((device, precision)) => {
                    Target::Device(Workers::new(device, precision), Weights::default())
                }
                None => {
                    let packer = Packer::default();
                    packer.pack(&mut graph, &[], cpu)?;
                    Target::Host(packer, Spares::new(Cpu::configured().threads().max(4)))
                }
            })
        })?;
        // The unpacked weights would otherwise stay resident as spares.
        memory::release_common_spares();
        let options = OptionsBuilder::new()
            .shards(1)
            .estimated_items_capacity(TYPICAL_PLANS)
            .weight_capacity(PLAN_BYTES)
            .build();
        let plans = Cache::with_options(
            options.expect("both capacities are given"),
            PlanBytes { shared_values: graph.values.len() },
            DefaultHashBuilder::default(),
            Default::default(),
        );
        Ok(Self { outline, frozen: graph, inputs, cpu: cpu.with_own_scratch(), target, plans })
    }

    pub fn inputs(&self) -> &[(String, DType)] {
        &self.inputs
    }

    /// Checks the inputs' shapes against the weights. An output whose shape depends on data gives `None`.
    pub fn output_specs(&self, input_shapes: &[&[usize]]) -> Result<Vec<Option<Spec>>> {
        Ok(self.plan(input_shapes)?.arrangement().output_specs())
    }

    /// The bytes that one running call borrows for its intermediate values.
    pub fn arena_bytes(&self, input_shapes: &[&[usize]]) -> Result<usize> {
        Ok(match self.plan(input_shapes)? {
            Planned::Host(plan) => plan.arena_len(),
            Planned::Device(plan) => plan.arena_len(),
        })
    }

    /// What a call on inputs of these shapes does.
    pub fn steps(&self, input_shapes: &[&[usize]]) -> Result<Vec<PlannedStep>> {
        Ok(match self.plan(input_shapes)? {
            Planned::Host(plan) => {
                plan.graph.steps.iter().map(|step| PlannedStep::of(step, &plan.graph)).collect()
            }
            Planned::Device(plan) => plan.steps(),
        })
    }

    /// The steps on any GPU, less what trials on a device choose. It needs no driver.
    pub fn steps_on_any_gpu(
        mut graph: Graph,
        precision: Precision,
        input_shapes: &[&[usize]],
        cpu: &Cpu,
    ) -> Result<Vec<PlannedStep>> {
        let outline = graph.outline();
        cpu.enter(|cpu| passes::prepare(&mut graph, cpu))?;
        let mut graph = with_shapes(graph, input_shapes, &outline)?;
        passes::specialise(&mut graph, cpu)?;
        steps_without_device(graph, precision, cpu)
    }

    /// An input of another dtype than the model's is converted.
    pub fn run(&self, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
        self.forward(&self.cpu, inputs, None)
    }

    /// Like `run`, from arrays anywhere to arrays on `place`. What is on the model's GPU never passes through the host.
    pub fn run_arrays(&self, inputs: &[&Array], place: Option<&'static Device>) -> Result<Vec<Array>> {
        let outputs = match &self.target {
            Target::Device(workers, _) => {
                let Planned::Device(plan) =
                    self.plan(&Vec::from_iter(inputs.iter().map(|input| input.spec().shape())))?
                else {
                    unreachable!("a plan is made for its model's target")
                };
                let convert = |(&input, &(_, dtype)): (&&Array, &(String, DType))| match input.on_device() {
                    Some(tensor) if tensor.device() == workers.device => {
                        if tensor.dtype() == dtype {
                            Ok(input.clone())
                        } else {
                            tensor.converted(dtype).map(Array::Device)
                        }
                    }
                    _ => converted(&input.to_dense()?, dtype).map(Array::from),
                };
                let inputs = inputs.iter().zip(&self.inputs).map(convert).collect::<Result<Vec<_>>>()?;
                let context = Context { cpu: &self.cpu, mode: self.frozen.mode };
                workers.run(&plan, &inputs, place == Some(workers.device), &context, None)?
            }
            Target::Host(..) => {
                let inputs = inputs.iter().map(|input| input.to_dense()).collect::<Result<Vec<_>>>()?;
                self.run(&Vec::from_iter(&inputs))?.into_iter().map(Array::from).collect()
            }
        };
        outputs.iter().map(|output| output.placed(place)).collect()
    }

    /// Runs as part of another model's step, on that one's workers.
    pub(crate) fn run_within(&self, cpu: &Cpu, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
        self.forward(cpu, inputs, None)
    }

    pub fn profile(&self, inputs: &[&Tensor]) -> Result<Vec<LayerTime>> {
        let mut layers = Vec::new();
        self.forward(&self.cpu, inputs, Some(&mut layers))?;
        Ok(layers)
    }

    fn forward(
        &self,
        cpu: &Cpu,
        inputs: &[&Tensor],
        profile: Option<&mut Vec<LayerTime>>,
    ) -> Result<Vec<Tensor>> {
        let plan = self.plan(&Vec::from_iter(inputs.iter().map(|input| input.shape())))?;
        let convert = |(&input, (_, dtype)): (&&Tensor, &(String, DType))| converted(input, *dtype);
        let inputs = inputs.iter().zip(&self.inputs).map(convert).collect::<Result<Vec<_>>>()?;
        match (plan, &self.target) {
            (Planned::Host(plan), Target::Host(_, arenas)) => {
                plan.run(cpu, arenas, &Vec::from_iter(&inputs), profile)
            }
            (Planned::Device(plan), Target::Device(workers, _)) => {
                let inputs = Vec::from_iter(inputs.into_iter().map(Array::from));
                let outputs =
                    workers.run(&plan, &inputs, false, &Context { cpu, mode: self.frozen.mode }, profile)?;
                outputs.iter().map(Array::to_dense).collect()
            }
            _ => unreachable!("a plan is made for its model's target"),
        }
    }

    fn plan(&self, shapes: &[&[usize]]) -> Result<Planned> {
        let key: Vec<_> = shapes.iter().map(|shape| Shape::from_slice(shape)).collect();
        self.plans.get_or_insert_with(&key, || self.make_plan(shapes))
    }

    /// The graph in core operators for inputs of these shapes, before anything is fused.
    pub fn lowered(&self, shapes: &[&[usize]]) -> Result<Graph> {
        let mut graph = self.for_shapes(shapes)?;
        passes::lower(&mut graph, &self.cpu).map(|()| graph)
    }

    fn for_shapes(&self, shapes: &[&[usize]]) -> Result<Graph> {
        with_shapes(self.frozen.clone(), shapes, &self.outline)
    }

    fn make_plan(&self, shapes: &[&[usize]]) -> Result<Planned> {
        let mut graph = self.for_shapes(shapes)?;
        passes::specialise(&mut graph, &self.cpu)?;
        Ok(match &self.target {
            Target::Host(packer, _) => Planned::Host(Arc::new(cpu::place(graph, packer, &[], &self.cpu)?)),
            Target::Device(workers, weights) => Planned::Device(Arc::new(DevicePlan::new(
                graph,
                workers.device,
                workers.precision,
                weights,
                &self.cpu,
            )?)),
        })
    }
}

fn with_shapes(mut graph: Graph, shapes: &[&[usize]], outline: &Graph) -> Result<Graph> {
    let (wanted, given) = (graph.inputs.len(), shapes.len());
    ensure!(given == wanted, "the model takes {wanted} inputs, not {given}");
    graph.assume_shapes(shapes, outline).map(|()| graph)
}

fn converted(input: &Tensor, dtype: DType) -> Result<Tensor> {
    if input.dtype() == dtype { Ok(input.clone()) } else { input.cast(dtype) }
}
