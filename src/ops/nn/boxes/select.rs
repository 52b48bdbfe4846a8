//! Non-maximum suppression that gives the indices of the boxes that stay.

use super::{BoxFormat, Overlap, Ranking, Survivors, quads};
use crate::cuda::{self, Fields, Launch};
use crate::memory::Block;
use crate::ops::prelude::*;
use crate::tensor::{Spec, Tensor};

/// The inputs are boxes, `[batch, boxes, 4]`, and scores, `[batch, classes, boxes]`. Each row of the output is an image, a
/// class and a box. Within a class the best comes first.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SelectBoxes {
    pub most_per_class: usize,
    /// A score must exceed this.
    pub min_score: f32,
    /// A greater intersection over union hides a box.
    pub max_overlap: f32,
    /// Corners may come in either order.
    pub format: BoxFormat,
}

impl SelectBoxes {
    /// Writes the indices of the boxes that stay, and then -1 if there is room.
    fn select(&self, cpu: &Cpu, boxes: &[[f32; 4]], scores: &[f32], kept: &mut [i64]) -> Result<()> {
        let ranking =
            Ranking::new(cpu, scores.len(), usize::MAX, self.min_score, |index| scores[index], |_| true)?;
        let overlap = Overlap { threshold: self.max_overlap, inclusive: false, margin: 0.0 };
        let mut survivors = Survivors::new(cpu, overlap, kept.len().min(ranking.indices().len()))?;
        let mut chosen = ranking
            .indices()
            .filter(|&index| {
                let [a, b, c, d] = self.format.corners(boxes[index]);
                let corners = [a.min(c), b.min(d), a.max(c), b.max(d)];
                survivors.admit(cpu, corners, BoxFormat::Corner.area(corners), 0.0)
            })
            .fuse();
        kept.fill_with(|| chosen.next().map_or(-1, |index| index as i64));
        Ok(())
    }
}

impl Operator for SelectBoxes {
    core_operator!();
    on_gpu!();

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        let [batch, _, boxes] = inputs[1].axes("scores")?;
        inputs[0].constrain("boxes", [batch, boxes, Some(4)])?;
        outputs[0].constrain("output", [None, Some(3)])
    }

    fn dtypes(&self, inputs: &[DType]) -> Result<DTypes> {
        float_dtypes(inputs, 1).map(|_| smallvec![DType::I64])
    }

    fn has_data_dependent_shape(&self) -> bool {
        true
    }

    fn run_unplanned(&self, context: &Context<'_>, inputs: &[View<'_>]) -> Result<Vec<Tensor>> {
        let mut shapes = [inputs[0], inputs[1]].map(|input| PartialShape::known(input.shape));
        self.refine(&mut shapes, &mut [PartialShape::default()], context.mode)?;
        let ([batch, classes, count], cpu) = (dims(inputs[1].shape), context.cpu);
        let (boxes, scores, room) =
            (inputs[0].to::<f32>()?, inputs[1].to::<f32>()?, self.most_per_class.min(count));
        let mut kept = cpu.scratch::<i64>(batch * classes * room)?;
        try_for_rows(cpu, &mut kept, room, 16 * count, |line, kept| {
            self.select(cpu, row(quads(&boxes), line / classes, count), row(&scores, line, count), kept)
        })?;
        let found = || kept.iter().enumerate().filter(|(_, index)| **index >= 0);
        let mut rows = Block::<i64>::for_overwrite(3 * found().count())?;
        for (target, (slot, &index)) in rows.as_chunks_mut().0.iter_mut().zip(found()) {
            *target = [(slot / room / classes) as i64, (slot / room % classes) as i64, index];
        }
        Ok(vec![Tensor::from_block(&[rows.len() / 3, 3], rows)?])
    }
}

impl GpuKernel for SelectBoxes {
    fn emit(&self, work: &mut Work, inputs: &[Operand<'_>], outputs: &[Operand<'_>]) -> Option<()> {
        let [boxes, scores] = [0, 1].map(|index| work.read_as(inputs[index], DType::F32));
        let ([batch, classes, rows], [output, total]) = (dims(scores.shape), [outputs[0], outputs[1]]);
        let (lines, room, real) = (batch * classes, self.most_per_class.min(rows), cuda::Real::Float);
        let (order, shape) = (work.scratch(scores.shape, DType::I64), [lines, room]);
        let (kept, counts) = (work.scratch(&shape, DType::U32), work.scratch(&shape[..1], DType::U32));
        work.rank(order, scores, [lines, rows, 1], true)?;
        let mut arguments = arguments![
            kept,
            counts,
            boxes,
            scores,
            order,
            rows,
            classes,
            room,
            self.format == BoxFormat::Center
        ];
        arguments.extend([self.min_score, self.max_overlap].map(|bound| real.argument(bound.into())));
        work.launch(Launch {
            kernel: Source::Detection.kernel(real, c"select_boxes"),
            blocks: lines,
            arguments,
        });
        work.count_before(counts, total);
        let arguments = arguments![output, kept.count(), Fields::divisor(room), classes, kept, counts, total];
        work.each_item(Source::Detection, c"list_boxes", kept.count(), arguments);
        Some(())
    }

    fn bound(&self, inputs: &[&Spec]) -> Option<(Spec, usize)> {
        let &[batch, classes, rows] = inputs[1].shape() else { return None };
        (inputs[0].shape() == [batch, rows, 4]).then_some(())?;
        let dtype = self.dtypes(&[inputs[0].dtype(), inputs[1].dtype()]).ok()?[0];
        Some((Spec::new(&[batch * classes * self.most_per_class.min(rows), 3], dtype).ok()?, 0))
    }
}
