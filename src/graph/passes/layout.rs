//! Keeping images channels-last, as the convolutions need them, from the first layer to the last.
//!
//! A value's twin holds the same elements with axis 1 moved to the end. A step that can work on twins
//! does, and is followed by a transposition that restores its outputs. Nearly all of those end up unused.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::movement::transposed_axes;
use super::packed::{Kernel, Packed};
use super::planned_ahead;
use crate::Result;
use crate::graph::AttributeMap;
use crate::graph::flat::{Graph, Source, Step, ValueId, ValueIds};
use crate::ops::{self, Context, Dims, Operator, Shapes};
use crate::tensor::{Shape, ShapeMode, Spec, View, ViewMut, resolve_axis, show};

pub(super) fn keep_channels_last(graph: &mut Graph, mode: ShapeMode) -> Result<()> {
    let steps = std::mem::take(&mut graph.steps);
    let mut rewriter = Rewriter { graph, mode, twins: HashMap::new(), computed_as_twins: HashSet::new() };
    for step in steps {
        if !rewriter.rewrite(&step)? {
            rewriter.graph.steps.push(step);
        }
    }
    Ok(())
}

/// The same bytes under another shape.
struct Reinterpret;

impl Operator for Reinterpret {
    fn shapes(&self, _: &[&[usize]], _: ShapeMode) -> Result<Shapes> {
        planned_ahead()
    }

    fn run(&self, _: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        outputs[0].copy_from(inputs[0]);
        Ok(())
    }

    fn is_reshape(&self) -> bool {
        true
    }
}

struct Rewriter<'a> {
    graph: &'a mut Graph,
    mode: ShapeMode,
    twins: HashMap<ValueId, ValueId>,
    computed_as_twins: HashSet<ValueId>,
}

/// How a declared operator runs on twins.
struct Variant {
    attributes: AttributeMap,
    /// How many of the leading inputs are images. The rest, such as a BatchNorm's weights, stay as they are.
    images: usize,
}

fn twin_axes(rank: usize) -> Shape {
    [0].into_iter().chain(2..rank).chain([1]).collect()
}

/// Where each axis of a value lies in its twin.
fn restoring_axes(rank: usize) -> Shape {
    [0, rank - 1].into_iter().chain(1..rank - 1).collect()
}

fn permuted(shape: &[usize], axes: &[usize]) -> Shape {
    axes.iter().map(|&axis| shape[axis]).collect()
}

impl Rewriter<'_> {
    /// Adds steps that replace `step`, or says that it stays.
    fn rewrite(&mut self, step: &Step) -> Result<bool> {
        if step.inputs.is_empty()
            || !step.inputs.iter().chain(&step.outputs).all(|&id| self.graph.spec(id).is_some())
        {
            return Ok(false);
        }
        if let Some(packed) =
            step.downcast::<Packed>().filter(|packed| !matches!(packed.kernel, Kernel::Dense(_)))
        {
            return self.rewrite_packed(step, packed).map(|()| true);
        }
        let (input, output) = (self.shape(step.inputs[0]), self.shape(step.outputs[0]));
        let follows_twin = step.inputs.iter().any(|id| self.computed_as_twins.contains(id));
        if let Some(axes) = transposed_axes(step, input.len()).filter(|axes| axes.len() >= 3) {
            if follows_twin {
                let axes = permuted(&restoring_axes(axes.len()), &axes);
                self.permute(&step.name, self.twins[&step.inputs[0]], &axes, step.outputs[0])?;
            } else if axes == restoring_axes(axes.len()) {
                self.set_twin(step.outputs[0], step.inputs[0]);
            }
            return Ok(follows_twin);
        }
        if !follows_twin || output.len() < 3 {
            return Ok(false);
        }
        if step.operator.is_reshape() {
            let keeps_channels = input.len() >= 3 && input[..2] == output[..2];
            if keeps_channels {
                let twin = self.twin(&step.name, step.inputs[0], input.len())?;
                self.push_on_twins(Step::internal(
                    &step.name,
                    "Reshape",
                    Reinterpret,
                    &[twin],
                    step.outputs[0],
                ))?;
            }
            return Ok(keeps_channels);
        }
        match Variant::of(step, output.len()) {
            Some(variant) => self.rewrite_declared(step, variant, output.len()),
            None => Ok(false),
        }
    }

    fn rewrite_packed(&mut self, step: &Step, packed: &Packed) -> Result<()> {
        let mut step = step.clone();
        let mut first_image = 0;
        if let Kernel::Convolution(weights) = &packed.kernel
            && !self.twins.contains_key(&step.inputs[0])
        {
            step.operator =
                Arc::new(Packed { kernel: Kernel::FirstConvolution(weights.clone()), ..packed.clone() });
            first_image = 1;
        }
        for input in &mut step.inputs[first_image..] {
            *input = self.twin(&step.name, *input, 4)?;
        }
        self.push_on_twins(step)
    }

    fn rewrite_declared(&mut self, step: &Step, variant: Variant, rank: usize) -> Result<bool> {
        let images = &step.inputs[..variant.images];
        let may_be_shorter = step.kind.starts_with("broadcast_");
        let fits =
            |id: &ValueId| self.shape(*id).len() == rank || (may_be_shorter && self.shape(*id).len() < rank);
        if !images.iter().chain(&step.outputs).all(fits) {
            return Ok(false);
        }
        let mut inputs = step.inputs.clone();
        for input in &mut inputs[..variant.images] {
            *input = self.twin(&step.name, *input, rank)?;
        }
        let Ok(rewritten) = Step::declared(&step.name, step.kind, variant.attributes, &inputs, &step.outputs)
        else {
            return Ok(false);
        };
        // The operator's own rule has the last word on whether it takes this layout.
        let shapes: Vec<_> = inputs.iter().filter_map(|&id| self.graph.shape(id)).collect();
        let expected: Shapes =
            step.outputs.iter().map(|&id| permuted(&self.shape(id), &twin_axes(rank))).collect();
        let agrees = rewritten.operator.shapes(&shapes, self.mode).is_ok_and(|found| found == expected);
        if agrees {
            self.push_on_twins(rewritten)?;
        }
        Ok(agrees)
    }

    /// Adds `step`, which reads twins, with twins in place of its outputs.
    fn push_on_twins(&mut self, mut step: Step) -> Result<()> {
        let (name, outputs) = (step.name.clone(), std::mem::take(&mut step.outputs));
        let rank = self.shape(outputs[0]).len();
        let twins: ValueIds = outputs
            .iter()
            .map(|&id| self.like(id, &permuted(&self.shape(id), &twin_axes(rank))))
            .collect::<Result<_>>()?;
        self.graph.steps.push(Step { outputs: twins.clone(), ..step });
        for (&id, twin) in outputs.iter().zip(twins) {
            self.set_twin(id, twin);
            self.permute(&name, twin, &restoring_axes(rank), id)?;
        }
        Ok(())
    }

    fn set_twin(&mut self, id: ValueId, twin: ValueId) {
        self.twins.insert(id, twin);
        self.computed_as_twins.insert(id);
    }

    /// The twin of a value, after leading axes of extent 1 have brought it to `rank`, as in broadcasting.
    fn twin(&mut self, name: &Arc<str>, id: ValueId, rank: usize) -> Result<ValueId> {
        let mut shape = self.shape(id);
        let mut planar = id;
        if shape.len() < rank {
            shape.insert_many(0, std::iter::repeat_n(1, rank - shape.len()));
            planar = self.like(id, &shape)?;
            self.graph.steps.push(Step::internal(name, "Reshape", Reinterpret, &[id], planar));
        } else if let Some(&twin) = self.twins.get(&id) {
            return Ok(twin);
        }
        let twin = self.like(planar, &permuted(&shape, &twin_axes(rank)))?;
        if matches!(self.graph.values[id].source, Source::Outline) {
            self.graph.values[twin].source = Source::Outline;
        } else {
            self.permute(name, planar, &twin_axes(rank), twin)?;
        }
        self.twins.insert(planar, twin);
        Ok(twin)
    }

    fn permute(&mut self, name: &Arc<str>, input: ValueId, axes: &[usize], output: ValueId) -> Result<()> {
        let shape = self.shape(input);
        self.graph.steps.push(if axes.iter().filter(|&&axis| shape[axis] != 1).is_sorted() {
            Step::internal(name, "Reshape", Reinterpret, &[input], output)
        } else {
            Step::declared(name, "transpose", [("axes".to_owned(), show(axes))].into(), &[input], &[output])?
        });
        Ok(())
    }

    /// A new value with the dtype of another.
    fn like(&mut self, id: ValueId, shape: &[usize]) -> Result<ValueId> {
        let spec = self.graph.spec(id).map(|spec| Spec::new(shape, spec.dtype())).transpose()?;
        Ok(self.graph.add_value(Source::Step, spec))
    }

    fn shape(&self, id: ValueId) -> Shape {
        Shape::from_slice(self.graph.shape(id).expect("only steps with planned shapes are rewritten"))
    }
}

impl Variant {
    fn of(step: &Step, rank: usize) -> Option<Self> {
        let declaration = ops::find(step.kind)?;
        let all = step.inputs.len();
        let moved = |axis: i64| Some(restoring_axes(rank)[resolve_axis(axis, rank).ok()?]);
        let axis = |name| Some((name, moved(step.attribute(name)?)?.to_string()));
        let axes = |name| {
            let axes = step.attribute::<Dims>(name).filter(|axes| !axes.is_empty())?;
            Some((name, show(&axes.iter().map(|&axis| moved(axis)).collect::<Option<Shape>>()?)))
        };
        let is_channels_first = || ["None", "NCHW"].iter().any(|layout| step.has_word("layout", layout));
        let (changed, images) = match step.kind {
            _ if step.operator.is_elementwise() => (None, all),
            kind if kind.starts_with("broadcast_") && declaration.attributes.is_empty() => (None, all),
            "Concat" => (Some(axis("dim")?), all),
            "slice_axis" | "SliceChannel" | "repeat" | "softmax" | "log_softmax" if all == 1 => {
                (Some(axis("axis")?), 1)
            }
            "BatchNorm" => (Some(axis("axis")?), 1),
            "slice_like" => (Some(axes("axes")?), all),
            "sum" | "mean" | "max" | "min" => (Some(axes("axis")?), 1),
            kind if kind.contains("onvolution") => return None,
            kind if rank == 4 && is_channels_first() => {
                let has_other_inputs = matches!(kind, "_contrib_ROIAlign" | "LeakyReLU");
                (Some(("layout", "NHWC".to_owned())), if has_other_inputs { 1 } else { all })
            }
            _ => return None,
        };
        let mut attributes = AttributeMap::clone(&step.attributes);
        attributes.extend(changed.map(|(name, value)| (name.to_owned(), value)));
        Some(Self { attributes, images })
    }
}
