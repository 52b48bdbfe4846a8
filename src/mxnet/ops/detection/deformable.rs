//! Convolutions whose taps are moved by learned offsets.

use crate::mxnet::ops::nn::bilinear::{Between, interpolate};
use crate::mxnet::ops::nn::convolution::{Filters, add_bias};
use crate::mxnet::ops::nn::sliding::{Axis, Sliding};
use crate::mxnet::prelude::*;

pub(super) fn declare(registry: &mut Registry) {
    registry
        .declare("_contrib_DeformableConvolution", "A 2-D convolution whose taps are moved by offsets.")
        .inputs(&["data", "offset", "weight", "bias?"])
        .build(|given: Plain| {
            let sliding = Sliding::new(&given.kernel, &given.stride, &given.dilate, &given.pad)?;
            let filters = Filters::new(sliding, given.num_filter, given.num_group, given.layout)?;
            Deformable {
                filters,
                fields: given.num_deformable_group,
                has_mask: false,
                no_bias: given.no_bias,
            }
            .checked()
        });
    registry
        .declare(
            "_contrib_ModulatedDeformableConvolution",
            "A deformable convolution whose taps are also weighted by a mask.",
        )
        .inputs(&["data", "offset", "mask", "weight", "bias?"])
        .build(|given: Modulated| {
            let sliding = Sliding::new(&given.kernel, &given.stride, &given.dilate, &given.pad)?;
            let filters = Filters::new(sliding, given.num_filter, given.num_group, given.layout)?;
            Deformable { filters, fields: given.num_deformable_group, has_mask: true, no_bias: given.no_bias }
                .checked()
        });
}

/// The two operators differ in one hint, which comes before `layout`.
macro_rules! deformable_attributes {
    ($name:ident $(, $hint:ident = $default:literal)?) => {
        attributes! {
            struct $name {
                kernel: Dims<usize>,
                stride: Dims<usize> = "()",
                dilate: Dims<usize> = "()",
                pad: Dims<usize> = "()",
                num_filter: usize,
                num_group: usize = "1",
                num_deformable_group: usize = "1",
                workspace: u64 = "1024",
                no_bias: bool = "false",
                $($hint: usize = $default,)?
                layout: Option<Layout> = "None",
            }
        }
    };
}

deformable_attributes!(Plain);
deformable_attributes!(Modulated, im2col_step = "64");

struct Deformable {
    filters: Filters,
    /// The channels are split among this many fields of offsets.
    fields: usize,
    has_mask: bool,
    no_bias: bool,
}

impl Deformable {
    fn checked(self) -> Result<Self> {
        let is_planar = self.filters.sliding.rank() == 2 && self.filters.layout == Channels::First;
        ensure!(is_planar, "the kernel must have 2 axes, and the layout must be NCHW");
        check_positive("num_deformable_group", self.fields).map(|()| self)
    }

    fn weight_input(&self) -> usize {
        2 + usize::from(self.has_mask)
    }

    /// The first version stops at the image's edge, and the modulated one fades out beyond it.
    #[inline(always)]
    fn locate<T: Real>(
        &self,
        axis: &Axis,
        position: usize,
        tap: usize,
        offset: T,
        extent: usize,
    ) -> Option<Between<T>> {
        let point = T::count(position * axis.stride + tap * axis.dilation) - T::count(axis.padding) + offset;
        if self.has_mask {
            Between::zero_padded(point, extent)
        } else {
            (point >= T::zero() && point < T::count(extent)).then(|| Between::clamped(point, extent))
        }
    }

    fn compute<T: Real>(&self, cpu: &Cpu, inputs: &[Input<T>], outputs: &mut [Output<T>]) -> Result<()> {
        let ([_, channels, height, width], [_, _, lines, len]) =
            (dims(inputs[0].shape), dims(outputs[0].shape));
        let ([_, down, across], taps, positions) =
            (self.filters.sliding.all_axes, self.filters.sliding.taps(), lines * len);
        let (weight, output) = (inputs[self.weight_input()].values, &mut *outputs[0].values);
        self.filters.convolve_columns(cpu, weight, positions, output, |image, columns| {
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

impl Operator for Deformable {
    of_one_float_dtype!();
    computed_as_real!();

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        let (maps, parameters) = inputs.split_at_mut(self.weight_input());
        let mut result = self.filters.refine(&mut maps[0], parameters, &mut outputs[0])?;
        divide(maps[0].extent(1), self.fields, "channels")?;
        for (map, (name, per_tap)) in maps[1..].iter_mut().zip([("offset", 2), ("mask", 1)]) {
            result.channels = product(&[per_tap, self.fields, self.filters.sliding.taps()].map(Some));
            Channels::First.constrain(map, name, &result)?;
        }
        Ok(())
    }

    fn input_names(&self) -> Option<&'static [&'static str]> {
        let names: &[&str] = if self.has_mask {
            &["data", "offset", "mask", "weight", "bias"]
        } else {
            &["data", "offset", "weight", "bias"]
        };
        (!self.no_bias).then_some(names)
    }
}
