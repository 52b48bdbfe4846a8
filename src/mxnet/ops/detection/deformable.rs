//! Convolutions whose taps are moved by learned offsets.

use crate::mxnet::ops::nn::convolution::Filters;
use crate::mxnet::ops::nn::sliding::sliding;
use crate::mxnet::prelude::*;
use crate::ops::nn::DeformableConv;

pub(super) fn declare(registry: &mut Registry) {
    registry
        .declare("_contrib_DeformableConvolution", "A 2-D convolution whose taps are moved by offsets.")
        .inputs(&["data", "offset", "weight", "bias?"])
        .build(|given: Plain| {
            let sliding = sliding(&given.kernel, &given.stride, &given.dilate, &given.pad)?;
            let filters = Filters::new(sliding, given.num_filter, given.num_group, given.layout)?;
            Deformable::new(filters, given.num_deformable_group, false, given.no_bias)
        });
    registry
        .declare(
            "_contrib_ModulatedDeformableConvolution",
            "A deformable convolution whose taps are also weighted by a mask.",
        )
        .inputs(&["data", "offset", "mask", "weight", "bias?"])
        .build(|given: Modulated| {
            let sliding = sliding(&given.kernel, &given.stride, &given.dilate, &given.pad)?;
            let filters = Filters::new(sliding, given.num_filter, given.num_group, given.layout)?;
            Deformable::new(filters, given.num_deformable_group, true, given.no_bias)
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
    layer: DeformableConv,
    filters: usize,
    no_bias: bool,
}

impl Deformable {
    /// The first version stops at the image's edge, and the modulated one fades out beyond it.
    fn new(Filters { conv, count }: Filters, fields: usize, has_mask: bool, no_bias: bool) -> Result<Self> {
        let is_planar = conv.sliding.rank() == 2 && conv.layout == Channels::First;
        ensure!(is_planar, "the kernel must have 2 axes, and the layout must be NCHW");
        check_positive("num_deformable_group", fields)?;
        Ok(Self {
            layer: DeformableConv { conv, fields, has_mask, fades: has_mask },
            filters: count,
            no_bias,
        })
    }
}

impl Operator for Deformable {
    composite!();
    host_only!();
    of_one_float_dtype!();

    fn lower(&self, builder: &mut dyn Builder, inputs: &[ValueId]) -> Result<ValueIds> {
        Ok(smallvec![builder.emit(self.layer, inputs)?])
    }

    fn refine(
        &self,
        inputs: &mut [PartialShape],
        outputs: &mut [PartialShape],
        mode: ShapeMode,
    ) -> Result<()> {
        self.layer
            .conv
            .refine_weight(&mut inputs[2 + usize::from(self.layer.has_mask)], [Some(self.filters), None])?;
        self.layer.refine(inputs, outputs, mode)
    }

    fn input_names(&self) -> Option<&'static [&'static str]> {
        let names: &[&str] = if self.layer.has_mask {
            &["data", "offset", "mask", "weight", "bias"]
        } else {
            &["data", "offset", "weight", "bias"]
        };
        (!self.no_bias).then_some(names)
    }
}
