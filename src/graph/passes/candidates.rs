//! Building only those rows of an NMS's input that can reach its output.
//!
//! Gluon's detectors assemble a row for every class of every anchor, often half a million, of which
//! `box_nms` looks at the `topk` best. Here the scores are read where they were computed, and only the best
//! rows are assembled.

use super::links::Links;
use super::movement::{Provenance, Run};
use super::planned_ahead;
use super::simplify::remove_unused;
use crate::Result;
use crate::graph::flat::{Graph, Source, Step};
use crate::ops::{Context, Operator, Shapes};
use crate::tensor::{DType, ShapeMode, Spec, View, ViewMut, resolve_axis};

/// Interleaved runs, such as one for each class, are cut this short and read in order of address.
const LONGEST_RUN: usize = 128;
/// Gathering pays if at most one row in so many is kept.
const ROWS_PER_CANDIDATE: usize = 4;
/// Bounds the plan's size for a graph whose scores are scattered one by one.
const MOST_RUNS: usize = 1 << 20;

pub(super) fn gather_before_nms(graph: &mut Graph) -> Result<()> {
    let links = Links::of(graph);
    let mut found: Vec<_> = (graph.steps.iter().enumerate())
        .filter_map(|(position, step)| Some((position, BestRows::for_nms(graph, &links, step)?)))
        .collect();
    while let Some((position, best_rows)) = found.pop() {
        let nms = &graph.steps[position];
        let (name, output) = (nms.name.clone(), nms.outputs[0]);
        let mut shape = graph.shape(output).expect("the NMS has a planned shape").to_vec();
        let row_axis = shape.len() - 2;
        shape[row_axis] = best_rows.kept;
        let spec = Some(Spec::new(&shape, DType::F32)?);
        let candidates = graph.add_value(Source::Step, spec.clone());
        graph.values[output].spec = spec;
        graph.steps[position].inputs[0] = candidates;
        let sources = best_rows.provenance.sources.clone();
        graph.steps.insert(position, Step::internal(&name, "BestRows", best_rows, &sources, candidates));
    }
    remove_unused(graph);
    Ok(())
}

struct BestRows {
    provenance: Provenance,
    /// For each image.
    scores: Vec<Vec<ScoreRun>>,
    rows: usize,
    row_len: usize,
    kept: usize,
    threshold: f32,
}

struct ScoreRun {
    source: usize,
    run: Run,
    first_row: usize,
}

impl BestRows {
    fn for_nms(graph: &Graph, links: &Links, nms: &Step) -> Option<Self> {
        let data =
            *nms.inputs.first().filter(|&&data| nms.kind == "_contrib_box_nms" && graph.is_float32(data))?;
        let shape @ [.., rows, row_len] = graph.shape(data)? else { return None };
        let (rows, row_len, kept) = (*rows, *row_len, nms.attribute::<usize>("topk")?);
        // The NMS's output shrinks too, which is fine if only its first rows are read.
        let reads_first_rows = |&reader: &usize| {
            let slice = &graph.steps[reader];
            let axis = slice.attribute::<i64>("axis").and_then(|axis| resolve_axis(axis, shape.len()).ok());
            let is_kept = |name| slice.attribute::<usize>(name).is_some_and(|row| row <= kept);
            slice.kind == "slice_axis" && axis == Some(shape.len() - 2) && is_kept("begin") && is_kept("end")
        };
        let pays = (1..=rows / ROWS_PER_CANDIDATE).contains(&kept) && u32::try_from(rows).is_ok();
        let only_scores_decide = nms.attribute::<i32>("background_id")? < 0;
        if !pays || !only_scores_decide || !links.readers(nms.outputs[0])?.iter().all(reads_first_rows) {
            return None;
        }
        let provenance = Provenance::of(graph, links, data);
        let score_column = nms.attribute::<usize>("score_index").filter(|&column| column < row_len)?;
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
        let scores = (0..shape[..shape.len() - 2].iter().product()).map(scores_of).collect::<Option<_>>()?;
        Some(Self { provenance, scores, rows, row_len, kept, threshold: nms.attribute("valid_thresh")? })
    }

    /// Leaves the best rows' ranks at the start of `ranks`, which holds twice as many, and gives their count.
    fn select(&self, runs: &[ScoreRun], sources: &[View<'_>], ranks: &mut [u64]) -> usize {
        let (mut count, mut floor) = (0, self.threshold);
        for ScoreRun { source, run, first_row } in runs {
            let scores = &sources[*source].values::<f32>()[run.start..];
            for step in 0..run.len {
                let score = scores[step * run.stride];
                if score > floor {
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

/// Orders rows as NMS does: by falling score, and equal scores by position.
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

impl Operator for BestRows {
    fn shapes(&self, _: &[&[usize]], _: ShapeMode) -> Result<Shapes> {
        planned_ahead()
    }

    fn run(&self, context: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        let mut ranks = context.cpu.scratch::<u64>(2 * self.kept)?;
        let images = outputs[0].values::<f32>().chunks_mut(self.kept * self.row_len);
        for (image, (output, runs)) in images.zip(&self.scores).enumerate() {
            let count = self.select(runs, inputs, &mut ranks);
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
