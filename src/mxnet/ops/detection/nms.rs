//! Non-maximum suppression of rows that hold a box, a score and perhaps a class.

use crate::mxnet::prelude::*;
use crate::ops::nn::{BoxFormat, SuppressRows};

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
        in_format: BoxFormat = "corner",
        out_format: BoxFormat = "corner",
    }
}

impl BoxNms {
    fn suppression(&self) -> SuppressRows {
        let class_column = self.id_index.try_into().ok();
        SuppressRows {
            top_k: self.topk.try_into().ok(),
            min_score: self.valid_thresh,
            max_overlap: self.overlap_thresh,
            score_column: self.score_index,
            box_column: self.coord_start,
            class_column,
            background: class_column.map(|_| self.background_id),
            across_classes: self.force_suppress,
            format: self.in_format,
            output_format: self.out_format,
        }
    }
}

impl Operator for BoxNms {
    composite!();
    of_one_float_dtype!();

    fn lower(&self, builder: &mut dyn Builder, inputs: &[ValueId]) -> Result<ValueIds> {
        Ok(smallvec![builder.emit(self.suppression(), inputs)?])
    }

    fn refine(
        &self,
        inputs: &mut [PartialShape],
        outputs: &mut [PartialShape],
        mode: ShapeMode,
    ) -> Result<()> {
        self.suppression().refine(inputs, outputs, mode)
    }

    fn output_name(&self, _: usize) -> String {
        "output0".to_owned()
    }
}
