//! Building only those rows of a suppression's input that can reach its output.
//!
//! Some detectors assemble a row for every class of every anchor, often half a million, of which the suppression
//! looks at the few best. Here the scores are read where they were computed, and only the best rows are assembled.

use std::fmt;

use smallvec::smallvec;

use super::provenance::{Provenance, Run};
use crate::Result;
use crate::graph::{Graph, Links, Source, Step};
use crate::ops::nn::SuppressRows;
use crate::ops::tensor::Slice;
use crate::ops::{Context, Operator, Shapes};
use crate::tensor::{DType, PartialShape, Shape, ShapeMode, View, ViewMut};

/// Interleaved runs, such as one for each class, are cut this short and read in order of address.
const LONGEST_RUN: usize = 128;
/// Gathering pays if at most one row in so many is kept.
const ROWS_PER_CANDIDATE: usize = 4;
/// Bounds the plan's size for a graph whose scores are scattered one by one.
const MOST_RUNS: usize = 1 << 20;

pub(super) fn gather_before_suppression(graph: &mut Graph) {
    let links = Links::of(graph);
    let mut gathers = Vec::new();
    // In order, since a suppression may read the rows of an earlier one, whose output has shrunk.
    for position in 0..graph.steps.len() {
        let Some(best_rows) = BestRows::before(&graph.steps[position], graph, &links) else { continue };
        let output = graph.steps[position].outputs[0];
        graph.values[output].fact.shape = PartialShape::known(&best_rows.shape);
        let candidates = graph.add_value(Source::Step, graph.fact(output).clone());
        graph.steps[position].inputs[0] = candidates;
        let sources = best_rows.provenance.sources.clone();
        gathers.push((position, graph.steps[position].sibling(best_rows, &sources, candidates)));
    }
    gathers.into_iter().rev().for_each(|(position, gather)| graph.steps.insert(position, gather));
}

struct BestRows {
    provenance: Provenance,
    /// For each image.
    scores: Vec<Vec<ScoreRun>>,
    shape: Shape,
    rows: usize,
    row_len: usize,
    kept: usize,
    threshold: f32,
    /// The column of classes, and the class whose rows are dropped.
    background: Option<(usize, i32)>,
}

struct ScoreRun {
    source: usize,
    run: Run,
    first_row: usize,
}

impl BestRows {
    fn before(step: &Step, graph: &Graph, links: &Links) -> Option<Self> {
        let (suppression, data) = (step.downcast::<SuppressRows>()?, step.inputs[0]);
        let mut shape = graph.shape(data).filter(|_| graph.fact(data).dtype == Some(DType::F32))?;
        let (&[.., rows, row_len], kept) = (&shape[..], suppression.top_k?) else { return None };
        let row_axis = shape.len() - 2;
        // The suppression's output shrinks too, which is fine if only its first rows are read.
        let reads_first_rows = |&reader: &usize| {
            let taken = graph.steps[reader].downcast::<Slice>().map(|slice| &slice.axes[row_axis]);
            taken.is_some_and(|taken| taken.step == 1 && taken.first + taken.count <= kept)
        };
        let pays = (1..=rows / ROWS_PER_CANDIDATE).contains(&kept) && u32::try_from(rows).is_ok();
        if !pays || !links.readers(step.outputs[0])?.iter().all(reads_first_rows) {
            return None;
        }
        let provenance = Provenance::of(graph, links, data);
        let score_column = Some(suppression.score_column).filter(|&column| column < row_len)?;
        let mut allowance = MOST_RUNS;
        let scores_of = |image: usize| {
            let column = Run { start: image * rows * row_len + score_column, stride: row_len, len: rows };
            let (mut runs, mut first_row) = (Vec::new(), 0);
            while first_row < rows {
                allowance = allowance.checked_sub(1)?;
                let (source, run) = provenance.trace(column.part(first_row, LONGEST_RUN));
                runs.push(ScoreRun { source, run, first_row });
                first_row += run.len;
            }
            runs.sort_unstable_by_key(|scores| (scores.source, scores.run.start));
            Some(runs)
        };
        let scores = (0..shape[..row_axis].iter().product()).map(scores_of).collect::<Option<_>>()?;
        let background = suppression.class_column.zip(suppression.background);
        shape[row_axis] = kept;
        Some(Self {
            provenance,
            scores,
            shape,
            rows,
            row_len,
            kept,
            threshold: suppression.min_score,
            background,
        })
    }

    fn is_background(&self, image: usize, row: usize, sources: &[View<'_>]) -> bool {
        self.background.is_some_and(|(column, class)| {
            let start = (image * self.rows + row) * self.row_len + column;
            let (source, run) = self.provenance.trace(Run { start, stride: 1, len: 1 });
            sources[source].values::<f32>()[run.start] == class as f32
        })
    }

    /// Leaves the best rows' ranks at the start of `ranks`, which holds twice as many, and gives their count.
    fn select(&self, image: usize, sources: &[View<'_>], ranks: &mut [u64]) -> usize {
        let (mut count, mut floor) = (0, self.threshold);
        for ScoreRun { source, run, first_row } in &self.scores[image] {
            let scores = &sources[*source].values::<f32>()[run.start..];
            for step in 0..run.len {
                let score = scores[step * run.stride];
                if score > floor && !self.is_background(image, first_row + step, sources) {
                    ranks[count] = rank(score, first_row + step);
                    count += 1;
                }
                if count == ranks.len() {
                    // A score that ties with the worst kept one may still come from an earlier row.
                    floor = score_of(*ranks.select_nth_unstable(self.kept - 1).1).next_down().max(floor);
                    count = self.kept;
                }
            }
        }
        ranks[..count].sort_unstable();
        count.min(self.kept)
    }
}

/// Orders rows as the suppression does: by falling score, and equal scores by position.
fn rank(score: f32, row: usize) -> u64 {
    u64::from(falling((score + 0.0).to_bits())) << 32 | row as u64
}

fn score_of(rank: u64) -> f32 {
    f32::from_bits(falling((rank >> 32) as u32))
}

/// Maps a float's bits to an integer that falls as the float rises, and back.
fn falling(bits: u32) -> u32 {
    if bits >> 31 == 0 { bits ^ (u32::MAX >> 1) } else { bits }
}

impl fmt::Debug for BestRows {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("BestRows").field(&self.kept).finish()
    }
}

impl PartialEq for BestRows {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Operator for BestRows {
    core_operator!();

    fn shapes(&self, _: &[&[usize]], _: ShapeMode) -> Result<Shapes> {
        Ok(smallvec![self.shape.clone()])
    }

    fn run(&self, context: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        let mut ranks = context.cpu.scratch::<u64>(2 * self.kept)?;
        let images = outputs[0].values::<f32>().chunks_mut(self.kept * self.row_len);
        for (image, output) in images.enumerate() {
            let count = self.select(image, inputs, &mut ranks);
            let (chosen, padding) = output.split_at_mut(count * self.row_len);
            // No threshold lets these rows through.
            padding.fill(f32::NEG_INFINITY);
            for (row, &rank) in chosen.chunks_mut(self.row_len).zip(&*ranks) {
                let start = (image * self.rows + rank as u32 as usize) * self.row_len;
                let mut column = 0;
                while column < self.row_len {
                    let rest = Run { start, stride: 1, len: self.row_len }.part(column, usize::MAX);
                    let (source, run) = self.provenance.trace(rest);
                    let values = inputs[source].values::<f32>();
                    (0..run.len).for_each(|step| row[column + step] = values[run.start + step * run.stride]);
                    column += run.len;
                }
            }
        }
        Ok(())
    }
}
