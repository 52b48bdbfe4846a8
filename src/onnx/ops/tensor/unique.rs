//! Finding and counting equal elements or slices.

use std::cmp::Ordering;
use std::iter::zip;

use crate::memory::Block;
use crate::onnx::ops::prelude::*;

pub(in crate::onnx::ops) const OPERATORS: &[Declaration] = &[op("Unique", 11.., 1..=1, unique).outputs(4)];

fn unique(node: &mut Node) -> Result<Lowering> {
    let (axis, sorts) = (node.get("axis")?, node.or("sorted", true)?);
    node.lower_all(move |b, x| {
        let (data, axis) = b.flat_without_axis(x[0], axis)?;
        let rank = b.rank(data)?;
        let position = resolve_axis(axis, rank)?;
        let rows = b.transpose(
            data,
            &Shape::from_iter([position].into_iter().chain((0..rank).filter(|&other| other != position))),
        )?;
        let mut outputs = b.emit_all(std::sync::Arc::new(DistinctRows { sorts }), &[rows])?;
        outputs.insert(0, b.gather(data, outputs[0], axis)?);
        Ok(outputs)
    })
}

/// Gives where each distinct row first appears, which of those each row is, and how often each appears.
struct DistinctRows {
    /// If not, they are in the order of their first appearance.
    sorts: bool,
}

/// Compares rows of `width` values in turn. NaN is the greatest, and equals itself.
fn compare_rows<T: Element>(values: &[T], width: usize, first: usize, second: usize) -> Ordering {
    let is_nan = |value: &T| value.partial_cmp(value).is_none();
    let compare = |(a, b): (&T, &T)| a.partial_cmp(b).unwrap_or_else(|| is_nan(a).cmp(&is_nan(b)));
    zip(row(values, first, width), row(values, second, width))
        .map(compare)
        .find(|order| order.is_ne())
        .unwrap_or(Ordering::Equal)
}

impl DistinctRows {
    fn find(&self, len: usize, compare: &dyn Fn(usize, usize) -> Ordering) -> Result<Vec<Tensor>> {
        let mut order = Block::collect(0..len)?;
        order.sort_unstable_by(|&a, &b| compare(a, b).then(a.cmp(&b)));
        let runs = || order.chunk_by(|&a, &b| compare(a, b).is_eq());
        // For each distinct row: its first appearance, and its run in `order`.
        let (mut groups, mut start) = (Block::<[usize; 3]>::for_overwrite(runs().count())?, 0);
        for (group, run) in zip(&mut *groups, runs()) {
            (*group, start) = ([run[0], start, run.len()], start + run.len());
        }
        if !self.sorts {
            groups.sort_unstable();
        }
        let mut memberships = Block::for_overwrite(len)?;
        for (number, &[_, start, count]) in zip(0_i64.., &*groups) {
            order[start..][..count].iter().for_each(|&member| memberships[member] = number);
        }
        let column = |index: usize| Block::collect(groups.iter().map(|group| group[index] as i64));
        [column(0)?, memberships, column(2)?]
            .into_iter()
            .map(|values| Tensor::from_block(&[values.len()], values))
            .collect()
    }
}

impl Operator for DistinctRows {
    fn dtypes(&self, _: &[DType]) -> Result<DTypes> {
        Ok(smallvec![DType::I64; self.output_count()])
    }

    fn output_count(&self) -> usize {
        3
    }

    fn has_data_dependent_shape(&self) -> bool {
        true
    }

    fn run_unplanned(&self, _: &Context<'_>, inputs: &[View<'_>]) -> Result<Vec<Tensor>> {
        let (data, len, width) = (inputs[0], inputs[0].shape[0], inputs[0].shape[1..].iter().product());
        macro_rules! find_as {
            ($T:ty) => {{
                let values = data.to::<$T>()?;
                self.find(len, &|first, second| compare_rows(&values, width, first, second))
            }};
        }
        match data.dtype {
            DType::U64 => find_as!(u64),
            dtype if dtype.is_float() => find_as!(f64),
            _ => find_as!(i64),
        }
    }
}
