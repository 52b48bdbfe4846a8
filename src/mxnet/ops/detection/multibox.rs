//! The anchors and the detections of SSD.

use super::boxes::{Decoder, positive_limit};
use crate::cuda::Launch;
use crate::mxnet::prelude::*;
use crate::ops::nn::boxes::gpu::{Candidates, Suppression, Verdict};
use crate::ops::nn::boxes::{BoxFormat, Overlap, Ranking, Survivors, quad, quads};

/// A detection is a class, a score and four corners.
const COLUMNS: usize = 6;
/// Anchors are classified in tiles that stay in the first-level cache.
const TILE: usize = 2048;

pub(super) fn declare(registry: &mut Registry) {
    registry
        .declare("_contrib_MultiBoxPrior", "The anchors for each pixel of a feature map.")
        .build(Prior::checked);
    registry
        .declare(
            "_contrib_MultiBoxDetection",
            "Turns SSD's predictions into rows of class, score and corners.",
        )
        .inputs(&["cls_prob", "loc_pred", "anchor"])
        .build(|detection: Detection| exactly::<4, _>("variances", &detection.variances).map(|_| detection));
}

attributes! {
    struct Prior {
        sizes: Tuple = "(1,)",
        ratios: Tuple = "(1,)",
        clip: bool = "false",
        steps: Tuple = "(-1,-1)",
        offsets: Tuple = "(0.5,0.5)",
    }

    struct Detection {
        clip: bool = "true",
        threshold: f32 = "0.01",
        background_id: i32 = "0",
        nms_threshold: f32 = "0.5",
        force_suppress: bool = "false",
        variances: Tuple = "(0.1,0.1,0.2,0.2)",
        nms_topk: i32 = "-1",
    }
}

#[inline(always)]
fn clipped<T: Real>(corners: [T; 4], clip: bool) -> [T; 4] {
    if clip { corners.map(|corner| corner.at_least(T::zero()).at_most(T::one())) } else { corners }
}

impl Prior {
    fn checked(self) -> Result<Self> {
        ensure!(!self.sizes.is_empty() && !self.ratios.is_empty(), "sizes and ratios must not be empty");
        let [step_y, step_x] = exactly("steps", &self.steps)?;
        ensure!(step_y * step_x >= 0.0, "steps is {}, but both or neither must be given", show(&self.steps));
        let are_inside =
            exactly::<2, _>("offsets", &self.offsets)?.iter().all(|offset| (0.0..=1.0).contains(offset));
        ensure!(are_inside, "offsets is {}, but each must be from 0 to 1", show(&self.offsets));
        Ok(self)
    }

    fn anchors_per_pixel(&self) -> usize {
        self.sizes.len() + self.ratios.len() - 1
    }

    /// The distance between pixels, down and across.
    fn steps(&self, height: usize, width: usize) -> [f32; 2] {
        let has_steps = self.steps.iter().all(|&step| step > 0.0);
        if has_steps {
            [self.steps[0], self.steps[1]]
        } else {
            [height, width].map(|extent| 1.0 / extent as f32)
        }
    }

    /// The width and height of each of a pixel's anchors.
    fn boxes(&self, height: usize, width: usize) -> impl Iterator<Item = [f32; 2]> {
        let of_each_size = self.sizes.iter().map(|&size| (size, self.ratios[0]));
        let of_each_ratio = self.ratios[1..].iter().map(|&ratio| (self.sizes[0], ratio));
        let sides = move |(size, ratio): (f32, f32)| {
            [size * height as f32 / width as f32 * ratio.sqrt(), size / ratio.sqrt()]
        };
        of_each_size.chain(of_each_ratio).map(sides)
    }

    fn compute<T: Real>(&self, _: &Cpu, inputs: &[Input<T>], outputs: &mut [Output<T>]) -> Result<()> {
        let (height, width) = (inputs[0].shape[2], inputs[0].shape[3]);
        let steps = self.steps(height, width);
        for (pixel, anchors) in outputs[0].values.chunks_mut(4 * self.anchors_per_pixel()).enumerate() {
            let y = ((pixel / width) as f32 + self.offsets[0]) * steps[0];
            let x = ((pixel % width) as f32 + self.offsets[1]) * steps[1];
            for (anchor, [across, down]) in
                anchors.as_chunks_mut().0.iter_mut().zip(self.boxes(height, width))
            {
                *anchor = clipped(BoxFormat::Center.corners([x, y, across, down]), self.clip).map(T::of);
            }
        }
        Ok(())
    }
}

impl Operator for Prior {
    of_one_float_dtype!();
    computed_as_real!();
    on_gpu!();

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        let Some(data) = inputs[0].at_least("data", 4)? else { return Ok(()) };
        outputs[0].constrain(
            "output",
            [Some(1), product(&[data[2], data[3], Some(self.anchors_per_pixel())]), Some(4)],
        )
    }

    fn input_use(&self, _: usize) -> InputUse {
        InputUse::ShapeOnly
    }
}

impl GpuKernel for Prior {
    fn emit(&self, work: &mut Work, inputs: &[Operand<'_>], outputs: &[Operand<'_>]) -> Option<()> {
        let (height, width) = (inputs[0].shape[2], inputs[0].shape[3]);
        let (pixels, kinds, [step_y, step_x]) =
            (height * width, self.anchors_per_pixel(), self.steps(height, width));
        work.write_as(outputs[0], outputs[0].computed_dtype(), |work, output| {
            for (kind, [across, down]) in self.boxes(height, width).enumerate() {
                let mut arguments =
                    arguments![output, pixels, width, kinds, kind, self.offsets[0], self.offsets[1]];
                arguments.extend(arguments![step_y, step_x, across, down, self.clip]);
                work.launch(Launch::for_each(
                    Source::Detection.kernel(output.real()?, c"anchors"),
                    pixels,
                    arguments,
                ));
            }
            Some(())
        })
    }
}

impl Detection {
    fn suppresses(&self) -> bool {
        self.nms_threshold > 0.0 && self.nms_threshold <= 1.0
    }

    /// Writes each anchor's best class and its score. The class is -1 if the score is too low.
    fn classify<T: Real>(&self, cpu: &Cpu, probabilities: &[T], best: &mut [[T; 2]]) {
        let (count, threshold) = (best.len(), T::of(self.threshold));
        for_rows(
            cpu,
            best,
            TILE,
            probabilities.len() / count * TILE,
            #[inline(always)]
            |tile, best| {
                let (mut classes, mut scores) = ([-T::one(); TILE], [-T::one(); TILE]);
                let objects = probabilities
                    .chunks(count)
                    .enumerate()
                    .filter(|&(at, _)| Ok(at) != self.background_id.try_into());
                for (class, (_, line)) in objects.enumerate() {
                    let class = T::count(class);
                    for ((best_class, best_score), &score) in
                        classes.iter_mut().zip(&mut scores).zip(&line[tile * TILE..])
                    {
                        let is_better = score > *best_score;
                        *best_class = if is_better { class } else { *best_class };
                        *best_score = if is_better { score } else { *best_score };
                    }
                }
                for ((slot, class), score) in best.iter_mut().zip(classes).zip(scores) {
                    *slot = [if score < threshold { -T::one() } else { class }, score];
                }
            },
        );
    }

    /// Moves the best rows to the front, in order. All others, and those that a better one hides, lose their class.
    fn suppress<T: Real>(&self, cpu: &Cpu, rows: &mut [[T; COLUMNS]]) -> Result<()> {
        let ranking =
            Ranking::of_all(cpu, rows.len(), positive_limit(self.nms_topk), |index| rows[index][1])?;
        let mut best = cpu.scratch::<[T; COLUMNS]>(ranking.indices().len())?;
        let overlap = Overlap { threshold: T::of(self.nms_threshold), inclusive: true, margin: T::zero() };
        let mut survivors = Survivors::new(cpu, overlap, best.len())?;
        for (slot, index) in best.iter_mut().zip(ranking.indices()) {
            *slot = rows[index];
            let (corners, class) = (quad(&slot[2..]), if self.force_suppress { T::zero() } else { slot[0] });
            if !survivors.admit(cpu, corners, BoxFormat::Corner.area(corners), class) {
                slot[0] = -T::one();
            }
        }
        rows[..best.len()].copy_from_slice(&best);
        rows[best.len()..].iter_mut().for_each(|row| row[0] = -T::one());
        Ok(())
    }

    fn detect<T: Real>(
        &self,
        cpu: &Cpu,
        probabilities: &[T],
        offsets: &[[T; 4]],
        anchors: &[[T; 4]],
        rows: &mut [[T; COLUMNS]],
    ) -> Result<()> {
        const PIECE: usize = 2048;
        let (mut best, mut found) = (cpu.scratch(rows.len())?, cpu.scratch::<usize>(rows.len())?);
        self.classify(cpu, probabilities, &mut best);
        let mut count = 0;
        for (anchor, [class, _]) in best.iter().enumerate() {
            found[count] = anchor;
            count += usize::from(*class >= T::zero());
        }
        let (rows, unused) = rows.split_at_mut(count);
        unused.as_flattened_mut().fill(-T::one());

        let decoder = Decoder { scales: quad(&self.variances).map(T::of), max_growth: T::infinity() };
        for_rows(
            cpu,
            rows,
            PIECE,
            16 * PIECE,
            #[inline(always)]
            |piece, rows| {
                let found = &found[piece * PIECE..][..rows.len()];
                let anchor = |index: usize| BoxFormat::Corner.centered(anchors[found[index]]);
                decoder.decode(
                    cpu,
                    rows.len(),
                    |index| offsets[found[index]],
                    anchor,
                    |index, corners| {
                        let ([class, score], [left, top, right, bottom]) =
                            (best[found[index]], clipped(corners, self.clip));
                        rows[index] = [class, score, left, top, right, bottom];
                    },
                );
            },
        );
        if self.suppresses() { self.suppress(cpu, rows) } else { Ok(()) }
    }

    fn compute<T: Real>(&self, cpu: &Cpu, inputs: &[Input<T>], outputs: &mut [Output<T>]) -> Result<()> {
        let [_, classes, count] = dims(inputs[0].shape);
        try_for_rows(cpu, outputs[0].values.as_chunks_mut().0, count, classes * count, |image, rows| {
            let (probabilities, offsets) =
                (row(inputs[0].values, image, classes * count), row(quads(inputs[1].values), image, count));
            self.detect(cpu, probabilities, offsets, quads(inputs[2].values), rows)
        })
    }
}

impl Operator for Detection {
    constant_gradient!();
    of_one_float_dtype!();
    computed_as_real!();
    on_gpu!();

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        let [batch, _, count] = inputs[0].axes("cls_prob")?;
        inputs[1].constrain("loc_pred", [batch, product(&[count, Some(4)])])?;
        // All images share the first set of anchors.
        let sets = inputs[2].extent(0).unwrap_or(1).max(1);
        inputs[2].constrain("anchor", [Some(sets), count, Some(4)])?;
        outputs[0].constrain("output", [batch, count, Some(COLUMNS)])
    }
}

impl GpuKernel for Detection {
    fn emit(&self, work: &mut Work, inputs: &[Operand<'_>], outputs: &[Operand<'_>]) -> Option<()> {
        let (dtype, [images, classes, rows]) = (inputs[0].computed_dtype(), dims(inputs[0].shape));
        let [probabilities, offsets, anchors] = [0, 1, 2].map(|index| work.read_as(inputs[index], dtype));
        let (shape, count) = ([images, rows], images * rows);
        let best = work.scratch(&shape, dtype);
        let candidates @ Candidates { found, scores, counts, .. } =
            &Candidates::new(work, &shape, dtype, |scores| {
                (
                    c"classify",
                    arguments![
                        scores,
                        best,
                        probabilities,
                        count,
                        rows,
                        classes,
                        self.background_id,
                        self.threshold
                    ],
                )
            })?;
        work.write_as(outputs[0], dtype, |work, output| {
            let decoded = if self.suppresses() { work.scratch(output.shape, dtype) } else { output };
            let mut arguments =
                arguments![decoded, *found, *scores, *counts, best, offsets, anchors, count, rows];
            arguments.extend(self.variances.iter().map(|&scale| scale.into()).chain([self.clip.into()]));
            candidates.each_row(work, c"decode", arguments);
            if self.suppresses() {
                let limit = positive_limit(self.nms_topk).min(rows);
                let rule = Suppression {
                    limit,
                    width: COLUMNS,
                    box_column: 2,
                    class_column: (!self.force_suppress).then_some(0),
                    format: BoxFormat::Corner,
                    threshold: self.nms_threshold,
                    inclusive: true,
                };
                let Verdict { order, hidden, .. } = candidates.suppress(work, decoded, true, &rule);
                candidates.each_row(
                    work,
                    c"write_detections",
                    arguments![output, decoded, order, hidden, *counts, count, rows, limit],
                );
            }
            Some(())
        })
    }
}
