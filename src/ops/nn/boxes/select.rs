//! Non-maximum suppression that gives the indices of the boxes that stay.

use super::{BoxFormat, Overlap, Ranking, Survivors, quads};
use crate::memory::Block;
use crate::ops::prelude::*;
use crate::tensor::Tensor;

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
