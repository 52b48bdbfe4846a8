//! Einstein's notation for sums of products, and its lowering.

use std::iter::zip;

use super::{Arithmetic, Progression, Reduction, Slice};
use crate::ops::prelude::*;
use crate::tensor::MAX_RANK;

/// A letter's code, or `BROADCAST` plus the number of an ellipsis's axes that follow this one.
type Label = usize;
type Labels = SmallVec<[Label; 6]>;

/// Where the labels of an ellipsis's axes begin. In a term, it stands for the ellipsis itself.
const BROADCAST: Label = 128;
const LABELS: usize = BROADCAST + MAX_RANK;

pub(crate) struct Equation {
    inputs: Vec<Labels>,
    output: Labels,
}

fn parse_term(text: &str) -> Result<Labels> {
    let (before, after) =
        text.split_once("...").map_or((text, None), |(before, after)| (before, Some(after)));
    let is_valid =
        before.bytes().chain(after.unwrap_or_default().bytes()).all(|byte| byte.is_ascii_alphabetic());
    ensure!(is_valid, "'{text}' is not letters and at most one ellipsis");
    ensure!(text.len() <= MAX_RANK + "...".len(), "'{text}' has more than {MAX_RANK} axes");
    let rest =
        after.into_iter().flat_map(|after| [BROADCAST].into_iter().chain(after.bytes().map(Label::from)));
    Ok(before.bytes().map(Label::from).chain(rest).collect())
}

/// A term with a label for each of the `count` axes of its ellipsis.
fn spelled_out(term: &[Label], count: usize) -> Labels {
    let axes = |&label: &Label| (label..label + if label == BROADCAST { count } else { 1 }).rev();
    term.iter().flat_map(axes).collect()
}

impl Equation {
    pub fn parse(text: &str, input_count: usize) -> Result<Self> {
        let text = text.replace(' ', "");
        let (left, right) =
            text.split_once("->").map_or((&text[..], None), |(left, right)| (left, Some(right)));
        let inputs = left.split(',').map(parse_term).collect::<Result<Vec<_>>>()?;
        ensure!(inputs.len() == input_count, "there are {} terms for {input_count} inputs", inputs.len());
        let mut uses = [0_usize; LABELS];
        inputs.iter().flatten().for_each(|&label| uses[label] += 1);
        let implied =
            || [BROADCAST].into_iter().chain((0..BROADCAST).filter(|&label| uses[label] == 1)).collect();
        let output = right.map_or_else(|| Ok(implied()), parse_term)?;
        for (axis, &label) in output.iter().enumerate().filter(|&(_, &label)| label != BROADCAST) {
            let letter = char::from(label as u8);
            ensure!(uses[label] > 0, "no input has the output's {letter}");
            ensure!(!output[..axis].contains(&label), "the output has {letter} twice");
        }
        Ok(Self { inputs, output })
    }

    /// Multiplies the inputs from left to right, and sums over each label as soon as no later one has it.
    pub fn lower(&self, b: &mut dyn Builder, inputs: &[ValueId]) -> Result<ValueId> {
        let (mut extents, mut last_use, mut broadcast_rank) = ([1; LABELS], [0; LABELS], 0);
        let mut factors = Vec::new();
        for (position, (term, &input)) in zip(&self.inputs, inputs).enumerate() {
            let shape = b.shape(input)?;
            let unnamed =
                shape.len().saturating_sub(term.iter().filter(|&&label| label != BROADCAST).count());
            let labels = spelled_out(term, unnamed);
            ensure!(
                labels.len() == shape.len(),
                "input {position} is {}, which its term does not fit",
                show(&shape)
            );
            // An axis of extent 1 broadcasts, just as one that the factor lacks.
            let (labels, shape): (Labels, Shape) =
                zip(labels, shape).filter(|&(_, extent)| extent != 1).unzip();
            for (&label, &extent) in zip(&labels, &shape) {
                ensure!(
                    [1, extent].contains(&extents[label]),
                    "the extents {} and {extent} share a label",
                    extents[label]
                );
                (extents[label], last_use[label]) = (extent, position);
            }
            broadcast_rank = broadcast_rank.max(unnamed);
            factors.push(Factor { value: b.reshape(input, &shape)?, labels });
        }
        let output = spelled_out(&self.output, broadcast_rank);
        output.iter().for_each(|&label| last_use[label] = usize::MAX);
        let mut contraction = Contraction { b, extents };
        let mut product: Option<Factor> = None;
        for (position, factor) in factors.into_iter().enumerate() {
            let is_needed_later = |label: Label| last_use[label] > position;
            let is_needed = |label| {
                is_needed_later(label) || product.as_ref().is_some_and(|left| left.labels.contains(&label))
            };
            let factor = contraction.diagonals(factor)?;
            let factor = contraction.sum(factor, &is_needed)?;
            product = Some(match product {
                Some(left) => contraction.multiply(&left, &factor, &is_needed_later)?,
                None => factor,
            });
        }
        let groups = Vec::from_iter(output.chunks(1));
        contraction.grouped(&product.expect("there is at least one input"), &groups)
    }
}

/// An array with a label for each axis.
struct Factor {
    value: ValueId,
    labels: Labels,
}

impl Factor {
    fn labels_where(&self, holds: impl Fn(Label) -> bool) -> Labels {
        self.labels.iter().copied().filter(|&label| holds(label)).collect()
    }
}

struct Contraction<'a> {
    b: &'a mut dyn Builder,
    extents: [usize; LABELS],
}

impl Contraction<'_> {
    fn shape(&self, labels: &[Label]) -> Shape {
        labels.iter().map(|&label| self.extents[label]).collect()
    }

    /// The factor with one axis for each group of labels. Those that it lacks must have the extent 1.
    fn grouped(&mut self, factor: &Factor, groups: &[&[Label]]) -> Result<ValueId> {
        let axis_of = |label: &Label| factor.labels.iter().position(|own| own == label);
        let ordered = self.b.transpose(
            factor.value,
            &Shape::from_iter(groups.iter().copied().flatten().filter_map(axis_of)),
        )?;
        let shape = Shape::from_iter(groups.iter().map(|group| self.shape(group).iter().product()));
        self.b.reshape(ordered, &shape)
    }

    /// Takes the diagonal of any two axes that have one label.
    fn diagonals(&mut self, Factor { mut value, mut labels }: Factor) -> Result<Factor> {
        let twin_of =
            |labels: &[Label], axis: usize| labels[..axis].iter().position(|&label| label == labels[axis]);
        while let Some(pair) = (0..labels.len()).find_map(|axis| Some([twin_of(&labels, axis)?, axis])) {
            let order: Shape =
                pair.into_iter().chain((0..labels.len()).filter(|axis| !pair.contains(axis))).collect();
            let ordered = self.b.transpose(value, &order)?;
            labels = order[1..].iter().map(|&axis| labels[axis]).collect();
            let mut shape = self.shape(&labels);
            let side = shape[0];
            shape[0] *= side;
            let squares = self.b.reshape(ordered, &shape)?;
            value = self.b.slice(
                squares,
                Slice::along(&shape, 0, Progression::between(None, None, side as i64 + 1, shape[0])),
            )?;
        }
        Ok(Factor { value, labels })
    }

    fn sum(&mut self, factor: Factor, is_needed: &dyn Fn(Label) -> bool) -> Result<Factor> {
        let axes = Vec::from_iter(
            zip(0.., &factor.labels).filter(|&(_, &label)| !is_needed(label)).map(|(axis, _)| axis),
        );
        if axes.is_empty() {
            return Ok(factor);
        }
        Ok(Factor {
            value: self.b.reduce(Reduction::Sum, factor.value, &axes, false)?,
            labels: factor.labels_where(is_needed),
        })
    }

    fn multiply(
        &mut self,
        left: &Factor,
        right: &Factor,
        is_needed: &dyn Fn(Label) -> bool,
    ) -> Result<Factor> {
        let is_shared = |label| left.labels.contains(&label) && right.labels.contains(&label);
        let [batch, summed] = [true, false]
            .map(|stays| left.labels_where(|label| is_shared(label) && is_needed(label) == stays));
        let [rows, columns] = [left, right].map(|factor| factor.labels_where(|label| !is_shared(label)));
        let (lhs, rhs) = (
            self.grouped(left, &[&batch, &rows, &summed])?,
            self.grouped(right, &[&batch, &summed, &columns])?,
        );
        let product = if summed.is_empty() {
            self.b.binary(Arithmetic::Multiply, lhs, rhs)?
        } else {
            self.b.matmul(lhs, rhs)?
        };
        let labels: Labels = batch.into_iter().chain(rows).chain(columns).collect();
        let shape = self.shape(&labels);
        Ok(Factor { value: self.b.reshape(product, &shape)?, labels })
    }
}
