//! The region proposals of Faster R-CNN. Coordinates are pixels, and name the last pixel inside.

use super::boxes::positive_limit;
use crate::mxnet::prelude::*;
use crate::ops::nn::boxes::{Overlap, Ranking, Survivors, quad};

pub(super) fn declare(registry: &mut Registry) {
    for (name, summary, batch) in [
        ("_contrib_Proposal", "The best regions of one image, from a region proposal network.", Some(1)),
        ("_contrib_MultiProposal", "The best regions of each image, from a region proposal network.", None),
    ] {
        registry.declare(name, summary).inputs(&["cls_prob", "bbox_pred", "im_info"]).build(
            move |given: Given| {
                check_positive("rpn_post_nms_top_n", given.rpn_post_nms_top_n)?;
                check_positive("feature_stride", given.feature_stride).map(|()| Proposal { given, batch })
            },
        );
    }
}

attributes! {
    struct Given {
        rpn_pre_nms_top_n: i32 = "6000",
        rpn_post_nms_top_n: usize = "300",
        threshold: f32 = "0.7",
        rpn_min_size: i32 = "16",
        scales: Tuple = "(4,8,16,32)",
        ratios: Tuple = "(0.5,1,2)",
        feature_stride: usize = "16",
        output_score: bool = "false",
        iou_loss: bool = "false",
    }
}

struct Proposal {
    given: Given,
    /// The only batch size allowed, if there is one.
    batch: Extent,
}

/// The width and the height.
fn size<T: Real>([left, top, right, bottom]: [T; 4]) -> [T; 2] {
    [right - left + T::one(), bottom - top + T::one()]
}

fn around<T: Real>([x, y]: [T; 2], size: [T; 2]) -> [T; 4] {
    let [across, down] = size.map(|side| (side - T::one()).half());
    [x - across, y - down, x + across, y + down]
}

impl Given {
    fn anchors_per_pixel(&self) -> usize {
        self.scales.len() * self.ratios.len()
    }

    fn anchor<T: Real>(&self, kind: usize, [x, y]: [usize; 2]) -> [T; 4] {
        let (ratio, scale) = (self.ratios[kind / self.scales.len()], self.scales[kind % self.scales.len()]);
        let stride = self.feature_stride as f32;
        let width = ((stride * stride / ratio).floor().sqrt() + 0.5).floor();
        let size = [width * scale, (width * ratio + 0.5).floor() * scale];
        around([x, y].map(|at| T::of(at as f32 * stride + (stride - 1.0).half())), size.map(T::of))
    }

    fn moved<T: Real>(&self, anchor: [T; 4], offsets: [T; 4]) -> [T; 4] {
        if self.iou_loss {
            return std::array::from_fn(|side| anchor[side] + offsets[side]);
        }
        let size = size(anchor);
        let center =
            [0, 1].map(|axis| offsets[axis] * size[axis] + (anchor[axis] + (size[axis] - T::one()).half()));
        around(center, [0, 1].map(|axis| offsets[axis + 2].exp() * size[axis]))
    }

    /// Writes the corners and the score of every anchor. One that is too small or outside the image scores -1.
    fn propose<T: Real>(&self, cpu: &Cpu, inputs: &[Input<T>], image: usize, proposals: &mut [[T; 5]]) {
        let ([_, _, height, width], kinds) = (dims(inputs[0].shape), self.anchors_per_pixel());
        let (info, pixels) = (row(inputs[2].values, image, 3), height * width);
        let (bounds, least) = ([info[1], info[0]], T::of(self.rpn_min_size) * info[2]);
        for_rows(cpu, proposals, kinds, 32 * kinds, |pixel, proposals| {
            let point = [pixel % width, pixel / width];
            let is_outside = (0..2)
                .any(|axis| T::count(point[axis]) >= (bounds[axis] / T::count(self.feature_stride)).trunc());
            for (kind, proposal) in proposals.iter_mut().enumerate() {
                let offsets = std::array::from_fn(|side| {
                    inputs[1].values[((image * kinds + kind) * 4 + side) * pixels + pixel]
                });
                let moved = self.moved(self.anchor(kind, point), offsets);
                let corners: [T; 4] = std::array::from_fn(|side| {
                    moved[side].at_most(bounds[side % 2] - T::one()).at_least(T::zero())
                });
                let is_small = size(corners).iter().any(|&side| side < least);
                let growth = if is_small { least.half() } else { T::zero() };
                let score = inputs[0].values[((2 * image + 1) * kinds + kind) * pixels + pixel];
                let score = if is_small || is_outside { -T::one() } else { score };
                *proposal = [
                    corners[0] - growth,
                    corners[1] - growth,
                    corners[2] + growth,
                    corners[3] + growth,
                    score,
                ];
            }
        });
    }
}

impl Proposal {
    fn compute<T: Real>(&self, cpu: &Cpu, inputs: &[Input<T>], outputs: &mut [Output<T>]) -> Result<()> {
        let (given, batch) = (&self.given, inputs[0].shape[0]);
        let (count, wanted) = (inputs[1].values.len() / batch / 4, given.rpn_post_nms_top_n);
        check_positive("the number of anchors", count)?;
        let (mut proposals, mut kept) = (cpu.scratch(count)?, cpu.scratch::<usize>(wanted.min(count))?);
        for image in 0..batch {
            given.propose(cpu, inputs, image, &mut proposals);
            let ranking = Ranking::of_all(cpu, count, positive_limit(given.rpn_pre_nms_top_n), |index| {
                proposals[index][4]
            })?;
            let overlap = Overlap { threshold: T::of(given.threshold), inclusive: false, margin: T::one() };
            let mut survivors = Survivors::new(cpu, overlap, kept.len())?;
            let admitted = ranking.indices().filter(|&index| {
                let corners = quad(&proposals[index]);
                survivors.admit(cpu, corners, size(corners)[0] * size(corners)[1], T::zero())
            });
            let found = kept.iter_mut().zip(admitted).map(|(slot, index)| *slot = index).count();

            // Too few regions are repeated.
            for (at, &index) in (image * wanted..(image + 1) * wanted).zip(kept[..found].iter().cycle()) {
                let [left, top, right, bottom, score] = proposals[index];
                row_mut(outputs[0].values, at, 5).copy_from_slice(&[
                    T::count(image),
                    left,
                    top,
                    right,
                    bottom,
                ]);
                if let Some(scores) = outputs.get_mut(1) {
                    scores.values[at] = score;
                }
            }
        }
        Ok(())
    }
}

impl Operator for Proposal {
    constant_gradient!();
    of_one_float_dtype!();
    computed_as_real!();

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        let kinds = self.given.anchors_per_pixel();
        inputs[0].constrain("cls_prob", [self.batch, Some(2 * kinds), None, None])?;
        let [batch, _, height, width] = inputs[0].axes("cls_prob")?;
        inputs[1].constrain("bbox_pred", [batch, Some(4 * kinds), height, width])?;
        inputs[2].constrain("im_info", [batch, Some(3)])?;
        let regions = product(&[batch, Some(self.given.rpn_post_nms_top_n)]);
        outputs
            .iter_mut()
            .zip([5, 1])
            .try_for_each(|(output, width)| output.constrain("output", [regions, Some(width)]))
    }

    fn output_count(&self) -> usize {
        1 + usize::from(self.given.output_score)
    }

    fn output_name(&self, index: usize) -> String {
        ["output", "score"][index].to_owned()
    }
}
