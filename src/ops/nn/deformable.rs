//! Convolution whose taps are moved by learned offsets.

use super::bilinear::{Between, interpolate};
use super::conv::add_bias;
use super::{Conv, Slide};
use crate::ops::prelude::*;

/// The inputs are data, offsets, perhaps a mask, and then those of `conv`, which is planar and has its channels first.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct DeformableConv {
    pub conv: Conv,
    /// The channels are divided among this many fields of offsets.
    pub fields: usize,
    pub has_mask: bool,
    /// Whether samples fade out beyond the image's edge. Otherwise they stop at it.
    pub fades: bool,
}

impl DeformableConv {
    fn weight_input(&self) -> usize {
        2 + usize::from(self.has_mask)
    }

    #[inline(always)]
    fn locate<T: Real>(
        &self,
        axis: &Slide,
        position: usize,
        tap: usize,
        offset: T,
        extent: usize,
    ) -> Option<Between<T>> {
        let point = T::count(position * axis.stride + tap * axis.dilation)
            - T::count(axis.padding_around(extent)[0])
            + offset;
        if self.fades {
            Between::zero_padded(point, extent)
        } else {
            (point >= T::zero() && point < T::count(extent)).then(|| Between::clamped(point, extent))
        }
    }

    fn compute<T: Real>(&self, cpu: &Cpu, inputs: &[Input<T>], outputs: &mut [Output<T>]) -> Result<()> {
        let ([_, channels, height, width], [_, _, lines, len]) =
            (dims(inputs[0].shape), dims(outputs[0].shape));
        let ([_, down, across], taps, positions) =
            (self.conv.sliding.all_axes(), self.conv.sliding.taps(), lines * len);
        let (weight, output) = (inputs[self.weight_input()], &mut *outputs[0].values);
        self.conv.convolve_columns(cpu, weight, positions, output, |image, columns| {
            for_rows(cpu, columns, positions, 8 * positions, |index, samples| {
                let (channel, tap) = (index / taps, index % taps);
                let plane = row(inputs[0].values, image * channels + channel, height * width);
                let field = (image * self.fields + channel / (channels / self.fields)) * taps + tap;
                let (dys, dxs) = row(inputs[1].values, field, 2 * positions).split_at(positions);
                for (position, slot) in samples.iter_mut().enumerate() {
                    let y = self.locate(&down, position / len, tap / across.kernel, dys[position], height);
                    let x = self.locate(&across, position % len, tap % across.kernel, dxs[position], width);
                    *slot = interpolate(plane, width, y, x);
                }
                if self.has_mask {
                    update(samples, row(inputs[2].values, field, positions), |sample, mask| sample * mask);
                }
            });
        })?;
        add_bias(cpu, inputs.get(self.weight_input() + 1), positions, output);
        Ok(())
    }
}

impl Operator for DeformableConv {
    core_operator!();
    of_one_float_dtype!();
    computed_as_real!();

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        let is_planar = self.conv.sliding.rank() == 2 && self.conv.layout == Channels::First;
        ensure!(is_planar, "the kernel must have 2 axes, and the channels must come first");
        check_positive("the number of groups of offsets", self.fields)?;
        let (maps, parameters) = inputs.split_at_mut(self.weight_input());
        let mut result = self.conv.refine_forwards(&mut maps[0], parameters, &mut outputs[0])?;
        divide(maps[0].extent(1), self.fields, "channels")?;
        for (map, (name, per_tap)) in maps[1..].iter_mut().zip([("offset", 2), ("mask", 1)]) {
            result.channels = product(&[per_tap, self.fields, self.conv.sliding.taps()].map(Some));
            Channels::First.constrain(map, name, &result)?;
        }
        Ok(())
    }
}
