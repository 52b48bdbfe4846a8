//! The stages of suppression on a GPU.

use std::ffi::CStr;

use super::BoxFormat;
use crate::cuda::{Argument, Kernel, Launch, Real, Source, arguments};
use crate::ops::{Operand, Work};
use crate::tensor::DType;

/// The scored rows of a batch. Each array is shaped `[images, rows]`, and each image's entries start at its front.
pub(crate) struct Candidates<'a> {
    real: Real,
    shape: &'a [usize; 2],
    pub found: Operand<'a>,
    pub scores: Operand<'a>,
    pub counts: Operand<'a>,
}

/// Where a row has its parts, and when it hides another.
pub(crate) struct Suppression {
    pub limit: usize,
    pub width: usize,
    pub box_column: usize,
    pub class_column: Option<usize>,
    pub format: BoxFormat,
    pub threshold: f32,
    pub inclusive: bool,
}

/// See the kernels `rank` and `suppress`.
pub(crate) struct Verdict<'a> {
    pub order: Operand<'a>,
    pub hidden: Operand<'a>,
    pub kept: Operand<'a>,
    pub kept_counts: Operand<'a>,
}

impl<'a> Candidates<'a> {
    /// `score` launches what writes each row's score, or NaN to leave the row out.
    pub fn new(
        work: &mut Work,
        shape: &'a [usize; 2],
        dtype: DType,
        score: impl FnOnce(Operand<'_>) -> (&'static CStr, Vec<Argument>),
    ) -> Option<Self> {
        let [all_scores, scores] = [dtype; 2].map(|dtype| work.scratch(shape, dtype));
        let (found, counts) = (work.scratch(shape, DType::I32), work.scratch(&shape[..1], DType::I32));
        let candidates = Self { real: scores.real()?, shape, found, scores, counts };
        let (name, arguments) = score(all_scores);
        candidates.each_row(work, name, arguments);
        candidates.each_image(work, c"compact", arguments![found, scores, counts, all_scores, shape[1]]);
        Some(candidates)
    }

    /// `data` holds the rows: all of them if `is_compacted` is false, and otherwise those of the candidates.
    pub fn suppress(
        &self,
        work: &mut Work,
        data: Operand<'_>,
        is_compacted: bool,
        rule: &Suppression,
    ) -> Verdict<'a> {
        let &Suppression { limit, width, box_column, class_column, format, threshold, inclusive } = rule;
        let [order, hidden, kept] = [DType::I32; 3].map(|dtype| work.scratch(self.shape, dtype));
        let (kept_counts, rows) = (work.scratch(&self.shape[..1], DType::I32), self.shape[1]);
        let found = (!is_compacted).then_some(self.found);
        self.each_row(
            work,
            c"rank",
            arguments![order, found, self.scores, self.counts, order.count(), rows, limit],
        );
        let mut arguments =
            arguments![hidden, kept, kept_counts, data, order, self.counts, rows, limit, width, box_column];
        let class_column = class_column.map_or(-1, |column| column as i32);
        arguments.extend(arguments![class_column, format == BoxFormat::Center, threshold, inclusive]);
        self.each_image(work, c"suppress", arguments);
        Verdict { order, hidden, kept, kept_counts }
    }

    pub fn each_row(&self, work: &mut Work, name: &'static CStr, arguments: Vec<Argument>) {
        work.launch(Launch::for_each(self.kernel(name), self.found.count(), arguments));
    }

    fn each_image(&self, work: &mut Work, name: &'static CStr, arguments: Vec<Argument>) {
        work.launch(Launch { kernel: self.kernel(name), blocks: self.shape[0], arguments });
    }

    fn kernel(&self, name: &'static CStr) -> Kernel {
        Source::Detection.kernel(self.real, name)
    }
}
