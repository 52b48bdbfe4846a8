//! Finding the layers whose data and weights are bytes, before the weights are folded into floats.

use std::collections::HashMap;
use std::sync::Arc;

use super::layer::{Draft, Operand, Outcome};
use super::{is_byte, is_single};
use crate::Result;
use crate::cpu::int8::{Filters, Weights};
use crate::cpu::{ConvGeometry, Cpu, Window};
use crate::graph::{Graph, Rewriter, Step};
use crate::memory::Block;
use crate::ops::nn::{Channels, Conv, Dense, Tail};
use crate::ops::tensor::{Arithmetic, Gather, MatMul, Transpose};
use crate::ops::{Dequantise, Factor, IntegerSums, Operator, Sharing, ValueId, ValueIds};
use crate::tensor::{DType, resolve_axis};

/// Floats do not wrap around. So many products of two bytes, and an offset of 24 bits, fit in 32 bits.
const DEEPEST_FOR_FLOATS: usize = 32_000;

pub(in crate::plan) fn adopt_layers(graph: &mut Graph, cpu: &Cpu) -> Result<()> {
    Rewriter::walk(graph, cpu, &mut |rewriter, step| {
        rewriter.holds = is_held;
        rewriter.resolve(step)
    })?;
    let mut packer = Packer { cpu, packed: HashMap::new() };
    Rewriter::walk(graph, cpu, &mut |rewriter, step| {
        let adopted = match step.downcast::<IntegerSums>() {
            Some(sums) => packer.adopt_sums(rewriter, sums, step)?,
            None if step.downcast::<Gather>().is_some() => gather_bytes(rewriter, step)?,
            None => packer.adopt_dequantised(rewriter, step)?,
        };
        Ok(adopted.map(|id| ValueIds::from_slice(&[id])))
    })
}

fn is_held(graph: &Graph, step: &Step) -> bool {
    let is_weight = |id| {
        graph.constant(id).is_some_and(|weight| is_byte(Some(weight.dtype())) && weight.shape().len() > 1)
    };
    (step.downcast::<IntegerSums>().is_some() && is_weight(step.inputs[1]))
        || (step.downcast::<Dequantise>().is_some() && is_weight(step.inputs[0]))
}

/// The dequantisation that computes `id`.
fn dequantisation(rewriter: &Rewriter<'_>, id: ValueId) -> Option<(Dequantise, Step)> {
    let step = rewriter.writer(id)?;
    Some((*step.downcast()?, step.clone()))
}

/// A table of embeddings stays in bytes.
fn gather_bytes(rewriter: &mut Rewriter<'_>, gather: &Step) -> Result<Option<ValueId>> {
    let has_one_scale =
        |(_, step): &(_, Step)| is_held(rewriter.graph, step) && is_single(rewriter.graph, step.inputs[1]);
    let Some((operator, Step { mut inputs, .. })) =
        dequantisation(rewriter, gather.inputs[0]).filter(has_one_scale)
    else {
        return Ok(None);
    };
    inputs[0] = rewriter.builder().emit_all(gather.operator.clone(), &[inputs[0], gather.inputs[1]])?[0];
    rewriter.builder().emit(operator, &inputs).map(Some)
}

/// How a layer reads its weight.
#[derive(Clone, Copy)]
struct Form {
    conv: Option<Conv>,
    /// Whether the weight has a column for each channel of the output, rather than a row.
    has_columns: bool,
}

impl Form {
    fn of(layer: &dyn Operator) -> Option<Self> {
        let has_columns = match (layer.downcast(), layer.downcast()) {
            (Some(MatMul { transpose_a: false, transpose_b }), _) => !transpose_b,
            (_, Some(Dense { flattens: false })) => false,
            _ => return layer.downcast().map(|&conv| Self { conv: Some(conv), has_columns: false }),
        };
        Some(Self { conv: None, has_columns })
    }

    /// `None` leaves the layer to floats, and a misshapen weight to inference, which names it.
    fn geometry(self, weight: &[usize]) -> Option<ConvGeometry> {
        match (self.conv, weight) {
            (Some(conv), _) => Conv { layout: Channels::First, ..conv }.geometry(weight),
            (None, &[rows @ (1..), columns @ (1..)]) => {
                let (in_channels, out_channels) =
                    if self.has_columns { (rows, columns) } else { (columns, rows) };
                Some(ConvGeometry { in_channels, out_channels, groups: 1, window: Window::POINT })
            }
            _ => None,
        }
    }
}

struct Packer<'a> {
    cpu: &'a Cpu,
    /// Layers that share a weight share its packing.
    packed: HashMap<(Factor, bool), Arc<Weights>>,
}

impl Packer<'_> {
    fn pack(&mut self, graph: &Graph, form: Form, factor: Factor) -> Result<Option<Arc<Weights>>> {
        let Some(weight) = graph.constant(factor.0).filter(|weight| is_byte(Some(weight.dtype()))) else {
            return Ok(None);
        };
        let Some(geometry) = form.geometry(weight.shape()) else { return Ok(None) };
        let known = self.packed.get(&(factor, form.has_columns));
        if let Some(known) = known.filter(|known| known.geometry() == geometry) {
            return Ok(Some(known.clone()));
        }
        let fits = |id| {
            is_single(graph, id) || graph.shape(id).is_some_and(|shape| shape[..] == [geometry.out_channels])
        };
        let zeros = match factor
            .1
            .map(|id| graph.constant(id).filter(|zeros| zeros.dtype() == weight.dtype() && fits(id)))
        {
            None => None,
            Some(None) => return Ok(None),
            Some(Some(zeros)) => Some(zeros.read(|view| Block::copy_of(view.bytes))?),
        };
        let packed = Arc::new(weight.read(|view| {
            let (is_signed, zeros) = (view.dtype == DType::I8, zeros.as_deref().unwrap_or(&[0]));
            Weights::pack(
                self.cpu,
                geometry,
                Filters { bytes: view.bytes, are_columns: form.has_columns, is_signed, zeros },
            )
        })?);
        self.packed.insert((factor, form.has_columns), packed.clone());
        Ok(Some(packed))
    }

    fn adopt_sums(
        &mut self,
        rewriter: &mut Rewriter<'_>,
        sums: &IntegerSums,
        step: &Step,
    ) -> Result<Option<ValueId>> {
        let [(data, zero), weight] = sums.factors(&step.inputs);
        let has_one_zero = zero.is_none_or(|zero| is_single(rewriter.graph, zero));
        let Some(form) = Form::of(&*sums.layer).filter(|_| has_one_zero) else { return Ok(None) };
        let Some(weights) = self.pack(rewriter.graph, form, weight)? else { return Ok(None) };
        Draft::new(weights, form.conv, Outcome::Sums, data)
            .with(Operand::Zero, zero)
            .emit(rewriter.builder())
            .map(Some)
    }

    fn adopt_dequantised(&mut self, rewriter: &mut Rewriter<'_>, step: &Step) -> Result<Option<ValueId>> {
        let Some(Dequantised { form, dtype, data, weight }) = Dequantised::of(rewriter, step) else {
            return Ok(None);
        };
        let Some(weights) = self.pack(rewriter.graph, form, (weight[0], weight.get(2).copied()))? else {
            return Ok(None);
        };
        let builder = rewriter.builder();
        let mut in_floats = |id| builder.cast(id, DType::F32);
        let (data_scale, weight_scales) = (in_floats(data[1])?, in_floats(weight[1])?);
        let bias = step.inputs.get(2).map(|&bias| in_floats(bias)).transpose()?;
        let scales = builder.binary(Arithmetic::Multiply, data_scale, weight_scales)?;
        let floats = Draft::new(weights, form.conv, Outcome::Floats(Tail::default()), data[0])
            .with(Operand::Zero, data.get(2).copied())
            .with(Operand::Scales, scales)
            .with(Operand::Bias, bias)
            .emit(builder)?;
        builder.cast(floats, dtype).map(Some)
    }
}

/// A layer on floats whose scales can be taken out of its sums.
struct Dequantised {
    form: Form,
    dtype: DType,
    /// The inputs of the two dequantisations.
    data: ValueIds,
    weight: ValueIds,
}

impl Dequantised {
    fn of(rewriter: &Rewriter<'_>, layer: &Step) -> Option<Self> {
        let (mut form, graph) = (Form::of(&*layer.operator)?, &*rewriter.graph);
        let mut weight = layer.inputs[1];
        let transposes = |step: &&Step| step.downcast().is_some_and(|Transpose { axes }| axes[..] == [1, 0]);
        if let Some(transposition) = rewriter.writer(weight).filter(transposes) {
            (weight, form.has_columns) = (transposition.inputs[0], !form.has_columns);
        }
        let (Dequantise { dtype, .. }, Step { inputs: data, .. }) =
            dequantisation(rewriter, layer.inputs[0])?;
        let (Dequantise { sharing, dtype: weight_dtype }, Step { inputs: weight, .. }) =
            dequantisation(rewriter, weight)?;
        let stored = graph.spec(weight[0])?;
        let channels = form.geometry(stored.shape())?.out_channels;
        let by_channel = matches!(sharing, Sharing::Slices(axis)
            if resolve_axis(axis, stored.shape().len()).ok() == Some(usize::from(form.has_columns)));
        let is_vector = |id| graph.shape(id).is_some_and(|shape| shape[..] == [channels]);
        let fits = is_byte(graph.fact(data[0]).dtype.or_else(|| graph.fact(*data.get(2)?).dtype))
            && data[1..].iter().all(|&id| is_single(graph, id))
            && (is_single(graph, weight[1]) || (by_channel && is_vector(weight[1])))
            && layer.inputs.get(2).is_none_or(|&bias| is_vector(bias))
            && stored.count() / channels <= DEEPEST_FOR_FLOATS
            && dtype == weight_dtype
            && dtype != DType::F64;
        fits.then_some(Self { form, dtype, data, weight })
    }
}
