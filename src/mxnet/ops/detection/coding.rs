//! Boxes as offsets from anchors.

use super::boxes::{Decoder, encode};
use crate::mxnet::prelude::*;
use crate::ops::nn::boxes::{BoxFormat, quad, quads};

pub(super) fn declare(registry: &mut Registry) {
    registry
        .declare("_contrib_box_decode", "Applies predicted offsets to anchors, and gives the boxes' corners.")
        .inputs(&["data", "anchors"])
        .plain::<BoxDecode>();
    registry
        .declare(
            "_contrib_box_encode",
            "The offsets from anchors to their matched boxes, and a mask of the matches.",
        )
        .inputs(&["samples", "matches", "anchors", "refs", "means", "stds"])
        .build(|()| Ok(BoxEncode));
}

attributes! {
    struct BoxDecode {
        std0: f32 = "1",
        std1: f32 = "1",
        std2: f32 = "1",
        std3: f32 = "1",
        clip: f32 = "-1",
        format: BoxFormat = "center",
    }
}

impl BoxDecode {
    fn compute<T: Real>(&self, cpu: &Cpu, inputs: &[Input<T>], outputs: &mut [Output<T>]) -> Result<()> {
        const PIECE: usize = 2048;
        let max_growth = if self.clip > 0.0 { T::of(self.clip) } else { T::infinity() };
        let decoder = Decoder { scales: [self.std0, self.std1, self.std2, self.std3].map(T::of), max_growth };
        let count = inputs[0].shape[1];
        for_rows(cpu, outputs[0].values.as_chunks_mut::<4>().0, count, 16 * count, |image, boxes| {
            for_rows(
                cpu,
                boxes,
                PIECE,
                16 * PIECE,
                #[inline(always)]
                |piece, boxes| {
                    let offsets = &quads(inputs[0].values)[image * count + piece * PIECE..][..boxes.len()];
                    let anchors = &quads(inputs[1].values)[piece * PIECE..][..boxes.len()];
                    let anchor = |index: usize| self.format.centered(anchors[index]);
                    decoder.decode(
                        cpu,
                        boxes.len(),
                        |index| offsets[index],
                        anchor,
                        |index, corners| boxes[index] = corners,
                    );
                },
            );
        });
        Ok(())
    }
}

impl Operator for BoxDecode {
    constant_gradient!();
    of_one_float_dtype!();
    computed_as_real!();

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        inputs[0].constrain("data", [None, None, Some(4)])?;
        keep_shape(inputs, outputs)?;
        inputs[1].constrain("anchors", [Some(1), outputs[0].extent(1), Some(4)])
    }
}

struct BoxEncode;

impl BoxEncode {
    fn compute<T: Real>(&self, _: &Cpu, inputs: &[Input<T>], outputs: &mut [Output<T>]) -> Result<()> {
        let [samples, matches, anchors, references, means, deviations] =
            std::array::from_fn(|at| inputs[at].values);
        let (count, choices) = (inputs[0].shape[1], inputs[3].shape[1]);
        outputs.iter_mut().for_each(|output| output.values.fill(T::zero()));
        for index in (0..samples.len()).filter(|&index| samples[index] > T::of(0.5)) {
            let reference = quads(references)
                [index / count * choices + matches[index].index_below(choices, "a match")?];
            let offsets = encode(
                BoxFormat::Corner.centered(quad(&anchors[4 * index..])),
                BoxFormat::Corner.centered(reference),
            );
            let standardized: [T; 4] = std::array::from_fn(|at| (offsets[at] - means[at]) / deviations[at]);
            row_mut(outputs[0].values, index, 4).copy_from_slice(&standardized);
            row_mut(outputs[1].values, index, 4).fill(T::one());
        }
        Ok(())
    }
}

impl Operator for BoxEncode {
    constant_gradient!();
    of_one_float_dtype!();
    computed_as_real!();

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        let [batch, count] = inputs[0].axes("samples")?;
        inputs[1].constrain("matches", [batch, count])?;
        inputs[2].constrain("anchors", [batch, count, Some(4)])?;
        inputs[3].constrain("refs", [batch, None, Some(4)])?;
        inputs[4].constrain("means", [Some(4)])?;
        inputs[5].constrain("stds", [Some(4)])?;
        PartialShape::unify(outputs.iter_mut().chain([&mut inputs[2]]))
    }

    fn output_count(&self) -> usize {
        2
    }
}
