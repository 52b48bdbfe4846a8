//! Replacing what lies between a dequantisation and a quantisation by steps on bytes.

use std::sync::Arc;

use smallvec::SmallVec;

use super::bytes::{IntegerArithmetic, IntegerPool, LookUp};
use super::{
    channels_to_end, channels_to_front, dequantised, fuse, grid_of, is_byte, is_single, sole_writer,
};
use crate::Result;
use crate::cpu::int8::{Coding, Combination, Grid, Table};
use crate::cpu::{self, Window};
use crate::graph::{Graph, Rewriter, Step};
use crate::memory::Block;
use crate::ops::nn::{Channels, Pool, Pooling, Windows};
use crate::ops::tensor::{Arithmetic, Binary, Cast, Concat, Expand, Gather, Slice, Transpose, Unary};
use crate::ops::{Context, Dequantise, Quantise, ValueId, ValueIds};
use crate::tensor::{DType, Locks, Spec, Tensor, View};

/// The steps of a function that is made a table, and the movements that a quantisation is taken back through.
const MOST_STEPS: usize = 24;
const MOST_MOVES: usize = 4;

/// A step that gives bytes which depend only on the same byte of one value becomes a table.
pub(super) fn function(rewriter: &mut Rewriter<'_>, step: &Step) -> Result<Option<ValueId>> {
    let is_done = step.operator.is_reshape() || step.downcast::<LookUp>().is_some();
    if is_done || !is_byte(rewriter.graph.fact(step.outputs[0]).dtype) {
        return Ok(None);
    }
    tabulate(rewriter, step)
}

/// Only the rank of the step's output is read.
fn tabulate(rewriter: &mut Rewriter<'_>, step: &Step) -> Result<Option<ValueId>> {
    let context = Context { cpu: &rewriter.builder().context().cpu.serial(), mode: rewriter.graph.mode };
    let mut trace = Trace { rewriter, context, source: None, budget: MOST_STEPS };
    let Some((results, source)) = trace.results_of(step).zip(trace.source) else { return Ok(None) };
    let rank = |id: ValueId| rewriter.graph.fact(id).shape.rank();
    let table = results.read(|view| Table::try_from(view.bytes)).ok();
    // A constant with more axes than the source would have added some.
    let Some(table) = table.filter(|_| rank(source).is_some() && rank(source) == rank(step.outputs[0]))
    else {
        return Ok(None);
    };
    if table.into_iter().eq(0..=u8::MAX) && rewriter.graph.fact(source).dtype == Some(results.dtype()) {
        return Ok(Some(source));
    }
    rewriter.builder().emit(LookUp { table: Arc::new(table), dtype: results.dtype() }, &[source]).map(Some)
}

/// Runs element-wise steps, by their own kernels, on each byte that their one source can hold.
struct Trace<'a, 'g> {
    rewriter: &'a Rewriter<'g>,
    context: Context<'a>,
    source: Option<ValueId>,
    budget: usize,
}

impl Trace<'_, '_> {
    fn values_of(&mut self, id: ValueId) -> Option<Tensor> {
        let (graph, writer) = (&*self.rewriter.graph, self.rewriter.writer(id));
        if let Some(constant) = graph.constant(id) {
            return constant.reshaped(&[1]).ok().filter(|_| is_single(graph, id));
        }
        let dtype = graph.fact(id).dtype;
        if !is_byte(dtype) || writer.is_some_and(|step| step.downcast::<LookUp>().is_some()) {
            return self.results_of(writer?);
        }
        let bytes = Block::collect(0..=u8::MAX).ok().filter(|_| *self.source.get_or_insert(id) == id)?;
        Tensor::from_bytes(bytes, Spec::new(&[size_of::<Table>()], dtype?).ok()?).ok()
    }

    fn results_of(&mut self, step: &Step) -> Option<Tensor> {
        let operator = &step.operator;
        let converts = step.downcast::<Quantise>().is_some() || step.downcast::<Dequantise>().is_some();
        let is_elementwise = operator.is_elementwise()
            || step.downcast::<Binary>().is_some()
            || (converts && step.inputs[1..].iter().all(|&id| self.rewriter.graph.constant(id).is_some()));
        if !is_elementwise || !operator.is_deterministic() || operator.as_core().is_none() {
            return None;
        }
        self.budget = self.budget.checked_sub(1)?;
        let inputs: Vec<Tensor> = step.inputs.iter().map(|&id| self.values_of(id)).collect::<Option<_>>()?;
        let locks = Locks::new(&inputs, []);
        let views: SmallVec<[View<'_>; 3]> = inputs.iter().map(|input| locks.view(input)).collect();
        // A byte that the function refuses may never occur.
        operator.evaluate(&self.context, &views).ok()?.pop()
    }
}

fn quantised_to(step: &Step, graph: &Graph) -> Option<Grid> {
    step.downcast::<Quantise>().and_then(|_| grid_of(step, graph))
}

/// A sum or a product, which may be clipped.
pub(super) fn combination(rewriter: &mut Rewriter<'_>, step: &Step) -> Result<Option<ValueId>> {
    let Some((mut result, mut step)) =
        quantised_to(step, rewriter.graph).zip(sole_writer(rewriter, step.inputs[0]))
    else {
        return Ok(None);
    };
    if let Some(&function) = step.downcast::<Unary>() {
        let Some(inner) = fuse::clipped(result, function).zip(sole_writer(rewriter, step.inputs[0])) else {
            return Ok(None);
        };
        (result, step) = inner;
    }
    let Some(&Binary { arithmetic, .. }) = step.downcast() else { return Ok(None) };
    let (Some(left), Some(right)) =
        (dequantised(rewriter, step.inputs[0]), dequantised(rewriter, step.inputs[1]))
    else {
        return Ok(None);
    };
    let combination = match arithmetic {
        Arithmetic::Add => {
            for (term, addend) in [((step.inputs[0], left.1), right), ((step.inputs[1], right.1), left)] {
                if let Some(sum) = fuse::addend(rewriter, term, addend, result)? {
                    return Ok(Some(sum));
                }
            }
            Combination::sum([left.1, right.1], result)
        }
        Arithmetic::Multiply => Combination::product([left.1, right.1], result),
        _ => return Ok(None),
    };
    rewriter.name_after(step.outputs[0]);
    rewriter
        .builder()
        .emit(IntegerArithmetic { combination, result: result.coding }, &[left.0, right.0])
        .map(Some)
}

pub(super) fn average(rewriter: &mut Rewriter<'_>, step: &Step) -> Result<Option<ValueId>> {
    let Some((result, step)) = quantised_to(step, rewriter.graph).zip(sole_writer(rewriter, step.inputs[0]))
    else {
        return Ok(None);
    };
    let Some(&pool @ Pool { pooling: Pooling::Average { .. }, .. }) = step.downcast() else {
        return Ok(None);
    };
    let Some((data, grid)) = dequantised(rewriter, step.inputs[0]) else { return Ok(None) };
    rewriter.name_after(step.outputs[0]);
    pool_bytes(rewriter, pool, data, [grid, result])
}

fn pool_bytes(
    rewriter: &mut Rewriter<'_>,
    pool: Pool,
    data: ValueId,
    grids: [Grid; 2],
) -> Result<Option<ValueId>> {
    let is_image = |shape: &[usize]| matches!(shape.len(), 3 | 4) && !shape.contains(&0);
    let Some(shape) = rewriter.graph.shape(data).filter(|shape| is_image(shape)) else { return Ok(None) };
    let [_, height, width] = pool.layout.image(&shape).size;
    let window = match pool.windows {
        Windows::Sliding(sliding, _) => sliding.planar(),
        Windows::Whole => {
            i32::try_from(height.max(width)).ok().map(|_| Window { kernel: [height, width], ..Window::POINT })
        }
        Windows::Adaptive(_) => None,
    };
    let pooling = match pool.pooling {
        Pooling::Max => Some(cpu::Pooling::Max),
        Pooling::Average { counts_padding } => Some(cpu::Pooling::Average { count_padding: counts_padding }),
        Pooling::Sum | Pooling::Norm(_) => None,
    };
    let Some(kernel) = pooling.zip(window) else { return Ok(None) };
    let (operator, builder) =
        (IntegerPool { pool: Pool { layout: Channels::Last, ..pool }, kernel, grids }, rewriter.builder());
    if pool.layout == Channels::Last {
        return builder.emit(operator, &[data]).map(Some);
    }
    let data = channels_to_end(builder, data, shape.len())?;
    let pooled = builder.emit(operator, &[data])?;
    channels_to_front(builder, pooled, shape.len()).map(Some)
}

/// Moving values, or picking the largest, can as well follow their quantisation.
pub(super) fn movement(rewriter: &mut Rewriter<'_>, step: &Step) -> Result<Option<ValueId>> {
    match quantised_to(step, rewriter.graph) {
        Some(grid) => moved(rewriter, step, grid, step.inputs[0], MOST_MOVES),
        None => maximum_through_casts(rewriter, step),
    }
}

/// What `quantisation` would make of `id`, if that comes from bytes by movements alone.
fn moved(
    rewriter: &mut Rewriter<'_>,
    quantisation: &Step,
    grid: Grid,
    id: ValueId,
    moves: usize,
) -> Result<Option<ValueId>> {
    let Some(step) = sole_writer(rewriter, id).filter(|step| moves > 0 && !step.operator.is_composite())
    else {
        return Ok(None);
    };
    let maximum = step.downcast::<Pool>().copied().filter(|pool| pool.pooling == Pooling::Max);
    let moves_first = step.operator.is_reshape()
        || maximum.is_some()
        || step.downcast::<Transpose>().is_some()
        || step.downcast::<Slice>().is_some()
        || step.downcast::<Expand>().is_some()
        || step.downcast::<Gather>().is_some();
    let count =
        if step.downcast::<Concat>().is_some() { step.inputs.len() } else { usize::from(moves_first) };
    let mut inputs = step.inputs.clone();
    for input in &mut inputs[..count] {
        let mut earlier = Step { outputs: ValueIds::from_slice(&[*input]), ..quantisation.clone() };
        earlier.inputs[0] = *input;
        let bytes = match tabulate(rewriter, &earlier)? {
            None => moved(rewriter, quantisation, grid, *input, moves - 1)?,
            found => found,
        };
        let Some(bytes) = bytes else { return Ok(None) };
        *input = bytes;
    }
    rewriter.name_after(id);
    match maximum {
        Some(pool) => pool_bytes(rewriter, pool, inputs[0], [grid; 2]),
        None if count > 0 => Ok(Some(rewriter.builder().emit_all(step.operator, &inputs)?[0])),
        None => Ok(None),
    }
}

/// Bytes that are floats only for as long as they are pooled.
fn maximum_through_casts(rewriter: &mut Rewriter<'_>, step: &Step) -> Result<Option<ValueId>> {
    let found = || {
        let &Cast { dtype } = step.downcast()?;
        let pooling = sole_writer(rewriter, step.inputs[0])?;
        let pool = *pooling.downcast::<Pool>().filter(|pool| pool.pooling == Pooling::Max)?;
        let data =
            rewriter.writer(pooling.inputs[0]).filter(|step| step.downcast::<Cast>().is_some())?.inputs[0];
        (is_byte(Some(dtype)) && rewriter.graph.fact(data).dtype == Some(dtype))
            .then_some((pool, data, dtype))
    };
    let Some((pool, data, dtype)) = found() else { return Ok(None) };
    pool_bytes(rewriter, pool, data, [Grid::new(Coding { is_signed: dtype == DType::I8, zero: 0 }, 1.0); 2])
}
