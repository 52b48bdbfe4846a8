//! Reverse-mode differentiation: adding to a graph the steps that compute its inputs' gradients.
//!
//! The result is one graph, so both passes get the same rewrites, layouts and arena.

use std::collections::BTreeSet;
use std::iter::zip;
use std::sync::Arc;

use smallvec::SmallVec;

use super::{Graph, Origin, Rewriter, Step};
use crate::Result;
use crate::cpu::Cpu;
use crate::ops::tensor::{Arithmetic, Identity, MatMul, PlaceSlices};
use crate::ops::{Backward, Builder, Differentiable, Fact, Gradients, Operator, ValueId, ValueIds};
use crate::tensor::DType;

/// A forward pass in operators that all have the gradient rules that it needs.
pub struct Tape {
    graph: Graph,
    /// How many of the graph's outputs may be given a gradient. Any others are reports, or updates of states.
    output_count: usize,
    /// The positions of the inputs whose gradients are wanted.
    wanted: Vec<Option<usize>>,
    /// For each value, whether a gradient flows from it to one of those inputs.
    leads_back: Vec<bool>,
}

/// A graph with a backward pass. Its first inputs and outputs are those of the forward pass.
pub struct Differentiated {
    pub graph: Graph,
    /// For each added input, the position of the output whose gradient it is.
    pub heads: Vec<usize>,
    /// For each gradient that need not be 0: its place among those wanted, and the position of the output that holds it.
    pub gradients: Vec<(usize, usize)>,
    /// The names of the probes that the backward pass came by, and the positions of the outputs with their gradients.
    pub probes: Vec<(Arc<str>, usize)>,
}

/// Its input, whose gradient is to be reported. If one probe of a `node` gets a gradient, the others report zeros.
pub struct Probe {
    pub name: Arc<str>,
    pub node: usize,
}

impl Operator for Probe {
    composite!();
    differentiable!();
    elementwise!();

    fn lower(&self, _: &mut dyn Builder, inputs: &[ValueId]) -> Result<ValueIds> {
        Ok(inputs.into())
    }
}

impl Differentiable for Probe {
    fn backward(&self, builder: &mut dyn Builder, step: &Backward<'_>) -> Result<Gradients> {
        Identity.backward(builder, step)
    }
}

impl Tape {
    /// Lowers a graph whose inputs' shapes are known. It fails with the names of all operators that lack a rule.
    pub fn record(
        mut graph: Graph,
        output_count: usize,
        wanted: &[Option<usize>],
        cpu: &Cpu,
    ) -> Result<Self> {
        Rewriter::record(&mut graph, cpu)?;
        let mut leads_back = vec![false; graph.values.len()];
        let has_gradient = |id: ValueId| graph.fact(id).dtype != Some(DType::Bool);
        wanted
            .iter()
            .flatten()
            .map(|&position| graph.inputs[position])
            .for_each(|id| leads_back[id] = has_gradient(id));
        for step in &graph.steps {
            if receivers(step, &leads_back).contains(&true) {
                step.outputs.iter().for_each(|&id| leads_back[id] = has_gradient(id));
            }
        }
        let tape = Self { graph, output_count, wanted: wanted.to_vec(), leads_back };
        tape.check_rules().map(|()| tape)
    }

    fn check_rules(&self) -> Result<()> {
        let (mut is_reached, mut lacking) = (vec![false; self.leads_back.len()], BTreeSet::new());
        self.graph.outputs[..self.output_count].iter().for_each(|&id| is_reached[id] = self.leads_back[id]);
        for step in self.graph.steps.iter().rev() {
            let (rule, receivers) = (step.operator.gradient_rule(), receivers(step, &self.leads_back));
            let sends =
                rule.is_some_and(Differentiable::is_loss) || step.outputs.iter().any(|&id| is_reached[id]);
            if !sends || !receivers.contains(&true) {
                continue;
            }
            let name = &step.origin.operator;
            if step.inputs.iter().chain(&step.outputs).any(|&id| self.graph.spec(id).is_none()) {
                lacking.insert(format!("{name} (with a shape that depends on data)"));
            } else if rule.is_none() {
                lacking.insert(name.clone());
            }
            zip(&step.inputs, receivers).for_each(|(&id, receives)| is_reached[id] |= receives);
        }
        ensure!(
            lacking.is_empty(),
            "the graph cannot be trained, since these operators have no gradient: {}",
            Vec::from_iter(lacking).join(", ")
        );
        Ok(())
    }

    pub fn differentiate(self, cpu: &Cpu) -> Result<Differentiated> {
        let Self { mut graph, output_count, wanted, leads_back } = self;
        let heads = Vec::from_iter((0..output_count).filter(|&position| leads_back[graph.outputs[position]]));
        let mut sums = Vec::from_iter(graph.values.iter().map(|_| Sum::default()));
        let mut seeds = Vec::new();
        for &position in &heads {
            let output = graph.outputs[position];
            let fact = Fact { value: None, ..graph.fact(output).clone() };
            seeds.push((output, graph.add_input(format!("the gradient of output {position}"), fact)));
        }
        let (steps, inputs) = (graph.steps.clone(), graph.inputs.clone());
        let mut first_readers = vec![usize::MAX; sums.len()];
        for (index, step) in steps.iter().enumerate().rev() {
            step.inputs.iter().for_each(|&id| first_readers[id] = index);
        }
        let probed = Rewriter::append(&mut graph, cpu, |rewriter| {
            seeds.into_iter().try_for_each(|(output, seed)| sums[output].add(seed, rewriter))?;
            for (index, step) in steps.iter().enumerate().rev() {
                rewriter
                    .set_origin(Origin::new(format!("{}_backward", step.origin.name), &step.origin.operator));
                let outcome = send_back(step, &leads_back, &mut sums, rewriter);
                outcome.map_err(|error| {
                    step.explain(error, step.inputs.iter().map(|&id| rewriter.graph.fact(id)))
                })?;
                // A sum that is closed at once lets go of its terms.
                for &id in step.inputs.iter().filter(|&&id| first_readers[id] == index) {
                    sums[id].close(rewriter)?;
                }
            }
            probed_gradients(&steps, &sums, rewriter.builder())
        })?;
        let mut add_output = |id| {
            graph.outputs.push(id);
            graph.outputs.len() - 1
        };
        let totals = wanted.iter().map(|&position| sums[inputs[position?]].total).enumerate();
        let gradients = totals.filter_map(|(place, total)| Some((place, add_output(total?)))).collect();
        let probes = probed.into_iter().map(|(name, id)| (name, add_output(id))).collect();
        Ok(Differentiated { graph, heads, gradients, probes })
    }
}

fn probed_gradients(
    steps: &[Step],
    sums: &[Sum],
    builder: &mut dyn Builder,
) -> Result<Vec<(Arc<str>, ValueId)>> {
    let probes = || steps.iter().filter_map(|step| Some((step.downcast::<Probe>()?, step.outputs[0])));
    let reached = BTreeSet::from_iter(
        probes().filter(|&(_, id)| sums[id].total.is_some()).map(|(probe, _)| probe.node),
    );
    let gradient = |(probe, id): (&Probe, ValueId)| {
        Ok((probe.name.clone(), sums[id].total.map_or_else(|| builder.zeros_like(id), Ok)?))
    };
    probes().filter(|(probe, _)| reached.contains(&probe.node)).map(gradient).collect()
}

/// Which inputs of a step need a gradient from it.
fn receivers(step: &Step, leads_back: &[bool]) -> SmallVec<[bool; 8]> {
    let inputs = step.inputs.iter().enumerate();
    inputs.map(|(index, &id)| leads_back[id] && step.operator.passes_gradient(index)).collect()
}

/// Adds a step's share to the gradients of its inputs. Those of its outputs are complete.
fn send_back(step: &Step, leads_back: &[bool], sums: &mut [Sum], rewriter: &mut Rewriter<'_>) -> Result<()> {
    let wanted = receivers(step, leads_back);
    let gradients: Gradients = step.outputs.iter().map(|&id| sums[id].total).collect();
    let sends = |rule: &&dyn Differentiable| rule.is_loss() || gradients.iter().any(Option::is_some);
    let Some(rule) = step.operator.gradient_rule().filter(sends).filter(|_| wanted.contains(&true)) else {
        return Ok(());
    };
    let builder = rewriter.builder();
    let gradient = gradients[0].map_or_else(|| builder.zeros_like(step.outputs[0]), Ok)?;
    let (inputs, outputs) = (&step.inputs, &step.outputs);
    let terms = rule
        .backward(builder, &Backward { inputs, outputs, gradient, gradients: &gradients, wanted: &wanted })?;
    for ((&input, term), &is_wanted) in zip(zip(inputs, terms), &wanted) {
        let Some(term) = term.filter(|_| is_wanted) else { continue };
        let builder = rewriter.builder();
        let term = builder.cast(term, builder.dtype(input)?)?;
        let term = builder.reshape(term, &builder.shape(input)?)?;
        sums[input].add(term, rewriter)?;
    }
    Ok(())
}

/// The gradient of a value that several steps read.
///
/// An unrolled recurrence takes many slices of one array, and multiplies many small batches by one weight. Adding those
/// terms one by one would write the whole array or weight each time, so they are set aside and computed in one step.
#[derive(Default)]
struct Sum {
    total: Option<ValueId>,
    slices: Vec<Step>,
    products: Vec<Step>,
}

const OF_COLUMNS: MatMul = MatMul { transpose_a: true, transpose_b: false };

impl Sum {
    fn add(&mut self, term: ValueId, rewriter: &mut Rewriter<'_>) -> Result<()> {
        let is_thin_product = |step: &Step| {
            let spec =
                |index: usize| rewriter.graph.spec(step.inputs[index]).filter(|spec| spec.shape().len() == 2);
            step.downcast() == Some(&OF_COLUMNS)
                && spec(0)
                    .zip(spec(1))
                    .is_some_and(|(a, b)| a.count() + b.count() < a.shape()[1] * b.shape()[1])
        };
        match rewriter.writer(term) {
            Some(step) if step.downcast::<PlaceSlices>().is_some() => self.slices.push(step.clone()),
            Some(step) if is_thin_product(step) => self.products.push(step.clone()),
            _ => self.add_now(term, rewriter)?,
        }
        Ok(())
    }

    fn add_now(&mut self, term: ValueId, rewriter: &mut Rewriter<'_>) -> Result<()> {
        let sum = self.total.map(|total| rewriter.builder().binary(Arithmetic::Add, total, term));
        self.total = Some(sum.unwrap_or(Ok(term))?);
        Ok(())
    }

    /// Adds the terms that were set aside.
    fn close(&mut self, rewriter: &mut Rewriter<'_>) -> Result<()> {
        match &std::mem::take(&mut self.slices)[..] {
            [] => {}
            [only] => self.add_now(only.outputs[0], rewriter)?,
            steps => {
                let placings = steps.iter().filter_map(Step::downcast::<PlaceSlices>);
                let slices = placings.flat_map(|placing| placing.slices.clone()).collect();
                let shape = rewriter.builder().shape(steps[0].outputs[0])?;
                let parts = Vec::from_iter(steps.iter().flat_map(|step| step.inputs.clone()));
                self.add_now(rewriter.builder().emit(PlaceSlices { shape, slices }, &parts)?, rewriter)?;
            }
        }
        match &std::mem::take(&mut self.products)[..] {
            [] => Ok(()),
            [only] => self.add_now(only.outputs[0], rewriter),
            steps => {
                let mut stack = |side: usize| {
                    rewriter.builder().concat(&Vec::from_iter(steps.iter().map(|step| step.inputs[side])), 0)
                };
                let factors = [stack(0)?, stack(1)?];
                self.add_now(rewriter.builder().emit(OF_COLUMNS, &factors)?, rewriter)
            }
        }
    }
}
