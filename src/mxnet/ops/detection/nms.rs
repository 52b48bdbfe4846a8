//! Non-maximum suppression of rows that hold a box, a score and perhaps a class.

use super::boxes::{Format, quad};
use super::gpu::{Candidates, Suppression, Verdict};
use super::ranking::Ranking;
use super::suppression::{Overlap, Survivors};
use crate::mxnet::prelude::*;

pub(super) fn declare(registry: &mut Registry) {
    registry
        .declare(
            "_contrib_box_nms",
            "Sorts boxes by score, and replaces those that better ones hide by rows of -1.",
        )
        .aliases(&["_contrib_box_non_maximum_suppression"])
        .plain::<BoxNms>();
}

attributes! {
    struct BoxNms {
        overlap_thresh: f32 = "0.5",
        valid_thresh: f32 = "0",
        topk: i32 = "-1",
        coord_start: usize = "2",
        score_index: usize = "1",
        id_index: i32 = "-1",
        background_id: i32 = "-1",
        force_suppress: bool = "false",
        in_format: Format = "corner",
        out_format: Format = "corner",
    }
}

impl BoxNms {
    fn class_column(&self) -> Option<usize> {
        self.id_index.try_into().ok()
    }

    fn check_columns(&self, width: usize) -> Result<()> {
        let (start, score, class) = (self.coord_start, self.score_index, self.class_column());
        let is_free = |column: usize| column < width && !(start..start + 4).contains(&column);
        ensure!(
            start + 4 <= width
                && is_free(score)
                && class.is_none_or(|class| is_free(class) && class != score),
            "coord_start {start}, score_index {score} and id_index {} are not separate columns of {width}",
            self.id_index
        );
        Ok(())
    }

    fn suppress<T: Real>(&self, cpu: &Cpu, rows: &[T], width: usize, output: &mut [T]) -> Result<()> {
        let (class_column, background) = (self.class_column(), T::of(self.background_id));
        let (limit, scores) = (self.topk.try_into().unwrap_or(usize::MAX), &rows[self.score_index..]);
        let is_object =
            |index: usize| class_column.is_none_or(|column| rows[index * width + column] != background);
        let ranking = Ranking::new(
            cpu,
            rows.len() / width,
            limit,
            T::of(self.valid_thresh),
            |index| scores[index * width],
            is_object,
        )?;

        let overlap = Overlap { threshold: T::of(self.overlap_thresh), inclusive: false, margin: T::zero() };
        let (mut survivors, mut kept) = (Survivors::new(cpu, overlap, ranking.indices().len())?, 0);
        for source in ranking.indices().map(|index| row(rows, index, width)) {
            let given = quad(&source[self.coord_start..]);
            let class = class_column
                .filter(|_| !self.force_suppress)
                .map_or(T::zero(), |column| source[column].trunc());
            if !survivors.admit(cpu, self.in_format.corners(given), self.in_format.area(given), class) {
                continue;
            }
            let target = row_mut(output, kept, width);
            target.copy_from_slice(source);
            // MXNet takes a negative first coordinate for a row of -1, and leaves that box as it is.
            if given[0] >= T::zero() {
                let converted = match self.out_format {
                    Format::Center => self.in_format.centered(given),
                    Format::Corner => self.in_format.corners(given),
                };
                target[self.coord_start..][..4].copy_from_slice(&converted);
            }
            kept += 1;
        }
        cpu.for_chunks(&mut output[kept * width..], 4 * TASK_ELEMENTS, |_, unused| unused.fill(-T::one()));
        Ok(())
    }

    fn compute<T: Real>(&self, cpu: &Cpu, inputs: &[Input<T>], outputs: &mut [Output<T>]) -> Result<()> {
        let Input { shape, values } = inputs[0];
        if self.topk == 0 {
            outputs[0].values.copy_from_slice(values);
            return Ok(());
        }
        let (width, len) = (shape[shape.len() - 1], shape[shape.len() - 2..].iter().product());
        try_for_rows(cpu, outputs[0].values, len, 16 * len, |index, output| {
            self.suppress(cpu, row(values, index, len), width, output)
        })
    }
}

impl Operator for BoxNms {
    of_one_float_dtype!();
    computed_as_real!();
    on_gpu!();

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        keep_shape(inputs, outputs)?;
        let width = inputs[0].at_least("data", 2)?.and_then(|extents| extents[extents.len() - 1]);
        width.map_or(Ok(()), |width| self.check_columns(width))
    }

    fn output_name(&self, _: usize) -> String {
        "output0".to_owned()
    }
}

impl GpuKernel for BoxNms {
    fn emit(&self, work: &mut Work, inputs: &[Operand<'_>], outputs: &[Operand<'_>]) -> Option<()> {
        if self.topk == 0 {
            work.convert(outputs[0], inputs[0]);
            return Some(());
        }
        let (dtype, &[.., rows, width]) = (inputs[0].computed_dtype(), inputs[0].shape) else { return None };
        let (data, count) = (work.read_as(inputs[0], dtype), inputs[0].count() / width);
        let (shape, Self { score_index, id_index, background_id, valid_thresh, coord_start, .. }) =
            ([count / rows, rows], self.clone());
        let candidates = Candidates::new(work, &shape, dtype, |scores| {
            (
                c"read_scores",
                arguments![scores, data, count, width, score_index, id_index, background_id, valid_thresh],
            )
        })?;
        let rule = Suppression {
            limit: self.topk.try_into().unwrap_or(rows),
            width,
            box_column: coord_start,
            class_column: self.class_column().filter(|_| !self.force_suppress),
            format: self.in_format,
            threshold: self.overlap_thresh,
            inclusive: false,
        };
        let Verdict { kept, kept_counts, .. } = candidates.suppress(work, data, false, &rule);
        let [from, to] = [self.in_format, self.out_format].map(|format| format == Format::Center);
        work.write_as(outputs[0], dtype, |work, output| {
            let arguments =
                arguments![output, data, kept, kept_counts, count, rows, width, coord_start, from, to];
            candidates.each_row(work, c"write_survivors", arguments);
            Some(())
        })
    }
}
