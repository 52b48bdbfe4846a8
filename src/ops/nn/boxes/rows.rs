//! Non-maximum suppression of rows that hold a box, a score and perhaps a class.

use super::gpu::{Candidates, Suppression, Verdict};
use super::{BoxFormat, Overlap, Ranking, Survivors, quad};
use crate::ops::prelude::*;
use crate::ops::tensor::{AddRows, Arithmetic, OutOfRange, Range};

/// Sorts the rows of each matrix by score, and replaces those that better ones hide by rows of -1 at the end.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SuppressRows {
    /// Only so many of the best rows are looked at. With 0, the data stays as it is.
    pub top_k: Option<usize>,
    /// A score must exceed this.
    pub min_score: f32,
    /// A greater intersection over union hides a box.
    pub max_overlap: f32,
    pub score_column: usize,
    pub box_column: usize,
    pub class_column: Option<usize>,
    /// Rows of this class are dropped.
    pub background: Option<i32>,
    /// Whether a box also hides those of other classes.
    pub across_classes: bool,
    pub format: BoxFormat,
    pub output_format: BoxFormat,
}

impl SuppressRows {
    fn check_columns(&self, width: usize) -> Result<()> {
        let (start, score, class) = (self.box_column, self.score_column, self.class_column);
        let is_free = |column: usize| column < width && !(start..start + 4).contains(&column);
        ensure!(
            start + 4 <= width
                && is_free(score)
                && class.is_none_or(|class| is_free(class) && class != score),
            "the box at {start}, the score at {score} and the class at {} are not separate columns of {width}",
            class.map_or("none".to_owned(), |class| class.to_string())
        );
        Ok(())
    }

    fn suppress<T: Real>(&self, cpu: &Cpu, rows: &[T], width: usize, output: &mut [T]) -> Result<()> {
        let (class_column, background) = (self.class_column, self.background.map(T::of));
        let (limit, scores) = (self.top_k.unwrap_or(usize::MAX), &rows[self.score_column..]);
        let is_object =
            |index: usize| class_column.is_none_or(|column| Some(rows[index * width + column]) != background);
        let ranking = Ranking::new(
            cpu,
            rows.len() / width,
            limit,
            T::of(self.min_score),
            |index| scores[index * width],
            is_object,
        )?;

        let overlap = Overlap { threshold: T::of(self.max_overlap), inclusive: false, margin: T::zero() };
        let (mut survivors, mut kept) = (Survivors::new(cpu, overlap, ranking.indices().len())?, 0);
        for source in ranking.indices().map(|index| row(rows, index, width)) {
            let given = quad(&source[self.box_column..]);
            let class = class_column
                .filter(|_| !self.across_classes)
                .map_or(T::zero(), |column| source[column].trunc());
            if !survivors.admit(cpu, self.format.corners(given), self.format.area(given), class) {
                continue;
            }
            let target = row_mut(output, kept, width);
            target.copy_from_slice(source);
            // A negative first coordinate marks a row of -1, whose box stays as it is.
            if given[0] >= T::zero() {
                let converted = match self.output_format {
                    BoxFormat::Center => self.format.centered(given),
                    BoxFormat::Corner => self.format.corners(given),
                };
                target[self.box_column..][..4].copy_from_slice(&converted);
            }
            kept += 1;
        }
        cpu.for_chunks(&mut output[kept * width..], 4 * TASK_ELEMENTS, |_, unused| unused.fill(-T::one()));
        Ok(())
    }

    fn compute<T: Real>(&self, cpu: &Cpu, inputs: &[Input<T>], outputs: &mut [Output<T>]) -> Result<()> {
        let Input { shape, values } = inputs[0];
        if self.top_k == Some(0) {
            outputs[0].values.copy_from_slice(values);
            return Ok(());
        }
        let (width, len) = (shape[shape.len() - 1], shape[shape.len() - 2..].iter().product());
        try_for_rows(cpu, outputs[0].values, len, 16 * len, |index, output| {
            self.suppress(cpu, row(values, index, len), width, output)
        })
    }
}

impl Operator for SuppressRows {
    core_operator!();
    of_one_float_dtype!();
    computed_as_real!();
    on_gpu!();

    fn gradient_rule(&self) -> Option<&dyn Differentiable> {
        (self.format == self.output_format).then_some(self)
    }

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        keep_shape(inputs, outputs)?;
        let width = inputs[0].at_least("data", 2)?.and_then(|extents| extents[extents.len() - 1]);
        width.map_or(Ok(()), |width| self.check_columns(width))
    }
}

impl GpuKernel for SuppressRows {
    fn emit(&self, work: &mut Work, inputs: &[Operand<'_>], outputs: &[Operand<'_>]) -> Option<()> {
        if self.top_k == Some(0) {
            work.convert(outputs[0], inputs[0]);
            return Some(());
        }
        let (dtype, &[.., rows, width]) = (inputs[0].computed_dtype(), inputs[0].shape) else { return None };
        let (data, count) = (work.read_as(inputs[0], dtype), inputs[0].count() / width);
        let (shape, Self { score_column, min_score, box_column, .. }) = ([count / rows, rows], *self);
        let (class_column, background) =
            self.class_column.zip(self.background).map_or((-1, 0), |(column, class)| (column as i32, class));
        let candidates = Candidates::new(work, &shape, dtype, |scores| {
            (
                c"read_scores",
                arguments![scores, data, count, width, score_column, class_column, background, min_score],
            )
        })?;
        let rule = Suppression {
            limit: self.top_k.unwrap_or(rows),
            width,
            box_column,
            class_column: self.class_column.filter(|_| !self.across_classes),
            format: self.format,
            threshold: self.max_overlap,
            inclusive: false,
        };
        let Verdict { kept, kept_counts, .. } = candidates.suppress(work, data, false, &rule);
        let [from, to] = [self.format, self.output_format].map(|format| format == BoxFormat::Center);
        work.write_as(outputs[0], dtype, |work, output| {
            let arguments =
                arguments![output, data, kept, kept_counts, count, rows, width, box_column, from, to];
            candidates.each_row(work, c"write_survivors", arguments);
            Some(())
        })
    }
}

impl Differentiable for SuppressRows {
    /// A further column with the rows' numbers, suppressed alike, tells where each survivor came from.
    fn backward(&self, builder: &mut dyn Builder, step: &Backward<'_>) -> Result<Gradients> {
        let mut shape = builder.shape(step.inputs[0])?;
        let last = shape.len() - 1;
        let width = std::mem::replace(&mut shape[last], 1);
        let count = element_count(&shape)?;
        let is_single = builder.dtype(step.inputs[0])? != DType::F64 && count < 1 << f32::MANTISSA_DIGITS;
        let dtype = if is_single { DType::F32 } else { DType::F64 };
        let numbers = builder.emit(Range { start: 0.0, step: 1.0, count, dtype }, &[])?;
        let columns = [builder.cast(step.inputs[0], dtype)?, builder.reshape(numbers, &shape)?];
        let numbered = builder.concat(&columns, -1)?;
        let survivors = builder.emit(*self, &[numbered])?;
        let sources = builder.slice_axis(survivors, last, width..width + 1)?;
        let is_survivor = builder.with_scalar(Arithmetic::GreaterEqual, sources, 0.0)?;
        let rows = builder.only_where(is_survivor, step.gradient)?;
        let add = AddRows { shape: smallvec![count, width], axis: 0, out_of_range: OutOfRange::Clip };
        step.each(|_| builder.emit(add.clone(), &[rows, sources]))
    }
}
