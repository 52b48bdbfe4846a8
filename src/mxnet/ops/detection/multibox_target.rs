//! The targets that SSD is trained on.

use super::boxes::encode;
use crate::mxnet::prelude::*;
use crate::ops::nn::boxes::{BoxFormat, Ranking, quad, quads};

/// An object and an anchor that overlap less are never paired.
const LEAST_OVERLAP: f32 = 1e-6;

/// An anchor that has no object.
const UNMATCHED: usize = usize::MAX;

pub(super) fn declare(registry: &mut Registry) {
    registry
        .declare(
            "_contrib_MultiBoxTarget",
            "Matches anchors with labelled boxes, and gives offsets, a mask and classes.",
        )
        .inputs(&["anchor", "label", "cls_pred"])
        .build(|target: Target| exactly::<4, _>("variances", &target.variances).map(|_| target));
}

attributes! {
    struct Target {
        overlap_threshold: f32 = "0.5",
        ignore_label: f32 = "-1",
        negative_mining_ratio: f32 = "-1",
        negative_mining_thresh: f32 = "0.5",
        minimum_negative_samples: i32 = "0",
        variances: Tuple = "(0.1,0.1,0.2,0.2)",
    }
}

/// The position and the value of the first maximum.
fn first_best<T: Real>(values: &[T]) -> (usize, T) {
    let better = |best: (usize, T), (at, &value)| if value > best.1 { (at, value) } else { best };
    values.iter().enumerate().fold((0, -T::one()), better)
}

impl Target {
    /// Each object first gets its best free anchor. Then any anchor that overlaps enough joins its best object.
    fn match_anchors<T: Real>(&self, cpu: &Cpu, overlaps: &[T], matches: &mut [usize]) -> Result<()> {
        let objects = overlaps.len() / matches.len();
        let mut is_taken = cpu.scratch::<u8>(objects)?;
        is_taken.fill(0);
        matches.fill(UNMATCHED);
        for pair in
            Ranking::new(cpu, overlaps.len(), usize::MAX, T::of(LEAST_OVERLAP), |at| overlaps[at], |_| true)?
                .indices()
        {
            let (anchor, object) = (pair / objects, pair % objects);
            if matches[anchor] == UNMATCHED && is_taken[object] == 0 {
                (matches[anchor], is_taken[object]) = (object, 1);
            }
        }
        for (matched, overlaps) in matches.iter_mut().zip(overlaps.chunks(objects)) {
            let (object, overlap) = first_best(overlaps);
            if *matched == UNMATCHED
                && self.overlap_threshold > 0.0
                && overlap > T::of(self.overlap_threshold)
            {
                *matched = object;
            }
        }
        Ok(())
    }

    /// Marks as background the unmatched anchors that the network least takes for it, or else all of them.
    fn choose_negatives<T: Real>(
        &self,
        cpu: &Cpu,
        overlaps: &[T],
        matches: &[usize],
        logits: &[T],
        classes: &mut [T],
    ) -> Result<()> {
        if self.negative_mining_ratio <= 0.0 {
            classes.fill(T::zero());
            return Ok(());
        }
        let (count, objects) = (matches.len(), overlaps.len() / matches.len());
        let positives = matches.iter().filter(|&&matched| matched != UNMATCHED).count();
        let hardness = |anchor: usize| {
            let logits = logits.iter().skip(anchor).step_by(count).copied();
            let peak = logits.clone().fold(T::neg_infinity(), T::at_least);
            let mut weights = logits.map(|logit| (logit - peak).exp());
            let total = weights.clone().sum::<T>();
            -weights.next().unwrap_or_default() / total
        };
        let is_far = |anchor: usize| {
            matches[anchor] == UNMATCHED
                && first_best(row(overlaps, anchor, objects)).1 < T::of(self.negative_mining_thresh)
        };
        let wanted = (positives as f32 * self.negative_mining_ratio) as usize;
        Ranking::new(cpu, count, wanted, T::neg_infinity(), hardness, is_far)?
            .indices()
            .for_each(|anchor| classes[anchor] = T::zero());
        Ok(())
    }

    fn compute<T: Real>(&self, cpu: &Cpu, inputs: &[Input<T>], outputs: &mut [Output<T>]) -> Result<()> {
        let (anchors, [batch, most_objects, width]) = (quads(inputs[0].values), dims(inputs[1].shape));
        let (count, mut matches) = (anchors.len(), cpu.scratch(anchors.len())?);
        for (output, blank) in outputs.iter_mut().zip([0.0, 0.0, self.ignore_label]) {
            output.values.fill(T::of(blank));
        }
        for image in 0..batch {
            let label = |object: usize| row(inputs[1].values, image * most_objects + object, width);
            let objects = (0..most_objects).take_while(|&object| label(object)[0] != -T::one()).count();
            if objects == 0 {
                continue;
            }
            let mut overlaps = cpu.scratch(count.saturating_mul(objects))?;
            for (pair, overlap) in overlaps.iter_mut().enumerate() {
                *overlap = BoxFormat::Corner.iou(anchors[pair / objects], quad(&label(pair % objects)[1..]));
            }
            self.match_anchors(cpu, &overlaps, &mut matches)?;
            let logits = row(inputs[2].values, image, inputs[2].values.len() / batch);
            self.choose_negatives(
                cpu,
                &overlaps,
                &matches,
                logits,
                row_mut(outputs[2].values, image, count),
            )?;
            for (anchor, &object) in matches.iter().enumerate().filter(|&(_, &object)| object != UNMATCHED) {
                let (at, label) = (image * count + anchor, label(object));
                let offsets = encode(
                    BoxFormat::Corner.centered(anchors[anchor]),
                    BoxFormat::Corner.centered(quad(&label[1..])),
                );
                let scaled: [T; 4] = std::array::from_fn(|side| offsets[side] / T::of(self.variances[side]));
                row_mut(outputs[0].values, at, 4).copy_from_slice(&scaled);
                row_mut(outputs[1].values, at, 4).fill(T::one());
                outputs[2].values[at] = label[0] + T::one();
            }
        }
        Ok(())
    }
}

impl Operator for Target {
    constant_gradient!();
    of_one_float_dtype!();
    computed_as_real!();

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        inputs[0].constrain("anchor", [Some(1), None, Some(4)])?;
        let (count, [batch, _, width]) = (inputs[0].extent(1), inputs[1].axes("label")?);
        ensure!(
            width.is_none_or(|width| width >= 5),
            "label is {}, but needs a class and four corners",
            inputs[1]
        );
        inputs[2].constrain("cls_pred", [batch, None, count])?;
        let offsets = product(&[count, Some(4)]);
        outputs
            .iter_mut()
            .zip([offsets, offsets, count])
            .try_for_each(|(output, len)| output.constrain("output", [batch, len]))
    }

    fn output_count(&self) -> usize {
        3
    }

    fn output_name(&self, index: usize) -> String {
        ["loc_target", "loc_mask", "cls_target"][index].to_owned()
    }
}
