//! Comparing two sets of boxes, and pairing them off.

use super::boxes::positive_limit;
use crate::mxnet::prelude::*;
use crate::ops::nn::boxes::{BoxFormat, Ranking, quads};

pub(super) fn declare(registry: &mut Registry) {
    registry
        .declare(
            "_contrib_box_iou",
            "The intersection over union of each box on the left with each on the right.",
        )
        .inputs(&["lhs", "rhs"])
        .plain::<BoxIou>();
    registry
        .declare(
            "_contrib_bipartite_matching",
            "Pairs the rows and columns of score matrices, best score first.",
        )
        .plain::<BipartiteMatching>();
}

attributes! {
    struct BoxIou { format: BoxFormat = "corner" }

    struct BipartiteMatching { is_ascend: bool = "false", threshold: f32, topk: i32 = "-1" }
}

impl BoxIou {
    fn compute<T: Real>(&self, cpu: &Cpu, inputs: &[Input<T>], outputs: &mut [Output<T>]) -> Result<()> {
        let (lefts, rights) = (quads(inputs[0].values), quads(inputs[1].values));
        for_rows(cpu, outputs[0].values, rights.len(), 8 * rights.len(), |index, line| {
            line.iter_mut()
                .zip(rights)
                .for_each(|(slot, &right)| *slot = self.format.iou(lefts[index], right));
        });
        Ok(())
    }
}

impl Operator for BoxIou {
    constant_gradient!();
    of_one_float_dtype!();
    computed_as_real!();

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        let mut result = SmallVec::<[Extent; 6]>::new();
        for (input, name) in inputs.iter_mut().zip(["lhs", "rhs"]) {
            let Some(mut extents) = input.at_least(name, 2)? else { return Ok(()) };
            extents.pop();
            input.constrain(name, extents.iter().copied().chain([Some(4)]))?;
            result.extend(extents);
        }
        outputs[0].constrain("output", result)
    }
}

impl BipartiteMatching {
    fn compute<T: Real>(&self, cpu: &Cpu, inputs: &[Input<T>], outputs: &mut [Output<T>]) -> Result<()> {
        let ([height, width], unmatched) = (dims(&inputs[0].shape[inputs[0].shape.len() - 2..]), -T::one());
        let sign = if self.is_ascend { -T::one() } else { T::one() };
        // MXNet stops one pair after `topk`.
        let most_pairs = positive_limit(self.topk).saturating_add(1);
        outputs.iter_mut().for_each(|output| output.values.fill(unmatched));
        for (matrix, scores) in inputs[0].values.chunks((height * width).max(1)).enumerate() {
            let (floor, mut pairs) = (sign * T::of(self.threshold), 0);
            for index in Ranking::new(cpu, scores.len(), usize::MAX, floor, |at| sign * scores[at], |_| true)?
                .indices()
            {
                let (y, x) = (index / width, index % width);
                let slots = [matrix * height + y, matrix * width + x];
                if pairs < most_pairs
                    && outputs.iter().zip(slots).all(|(output, slot)| output.values[slot] == unmatched)
                {
                    (outputs[0].values[slots[0]], outputs[1].values[slots[1]]) = (T::count(x), T::count(y));
                    pairs += 1;
                }
            }
        }
        Ok(())
    }
}

impl Operator for BipartiteMatching {
    constant_gradient!();
    of_one_float_dtype!();
    computed_as_real!();

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        let Some(extents) = inputs[0].at_least("data", 2)? else { return Ok(()) };
        let (leading, sides) = extents.split_at(extents.len() - 2);
        outputs
            .iter_mut()
            .zip(sides)
            .try_for_each(|(output, side)| output.constrain("output", leading.iter().chain([side]).copied()))
    }

    fn output_count(&self) -> usize {
        2
    }
}
