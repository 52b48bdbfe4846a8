//! Convolution, and what its relatives share with it.

use super::sliding::sliding;
use crate::mxnet::prelude::*;
use crate::ops::nn::{Conv, Sliding};

pub(super) fn declare(registry: &mut Registry) {
    for (name, summary) in [
        ("Convolution", "Convolves data of one to three spatial axes with a bank of filters."),
        ("Convolution_v1", "The first version of Convolution."),
    ] {
        registry.declare(name, summary).inputs(&["data", "weight", "bias?"]).build(|given: Given| {
            let sliding = sliding(&given.kernel, &given.stride, &given.dilate, &given.pad)?;
            Ok(Convolution {
                filters: Filters::new(sliding, given.num_filter, given.num_group, given.layout)?,
                no_bias: given.no_bias,
            })
        });
    }
}

choices! {
    pub(crate) enum Tuning { Fastest = "fastest", LimitedWorkspace = "limited_workspace", Off = "off" }
}

attributes! {
    struct Given {
        kernel: Dims<usize>,
        stride: Dims<usize> = "()",
        dilate: Dims<usize> = "()",
        pad: Dims<usize> = "()",
        num_filter: usize,
        num_group: usize = "1",
        workspace: u64 = "1024",
        no_bias: bool = "false",
        cudnn_tune: Option<Tuning> = "None",
        cudnn_off: bool = "false",
        layout: Option<Layout> = "None",
    }
}

/// A checked bank of filters. Its weight has the layout of the data.
#[derive(Clone, Copy)]
pub(crate) struct Filters {
    pub conv: Conv,
    pub count: usize,
}

impl Filters {
    pub fn new(sliding: Sliding, count: usize, groups: usize, layout: Option<Layout>) -> Result<Self> {
        check_positive("num_filter", count)?;
        check_positive("num_group", groups)?;
        divide(Some(count), groups, "filters")?;
        Ok(Self { conv: Conv { sliding, groups, layout: Channels::of(layout, sliding.rank())? }, count })
    }

    /// Applies the rule of a core layer, whose weight has its channels first and starts with the extents `leading`.
    pub fn refine(
        &self,
        layer: &dyn Operator,
        leading: [Extent; 2],
        inputs: &mut [PartialShape],
        outputs: &mut [PartialShape],
        mode: ShapeMode,
    ) -> Result<()> {
        let (layout, rank) = (self.conv.layout, self.conv.sliding.rank());
        let moved = |weight: &PartialShape, from: Channels, to: Channels| {
            let mut moved = PartialShape::default();
            to.constrain(&mut moved, "weight", &from.read(weight, "weight", rank)?).map(|()| moved)
        };
        inputs[1] = moved(&inputs[1], layout, Channels::First)?;
        let outcome = self
            .conv
            .refine_weight(&mut inputs[1], leading)
            .and_then(|()| layer.refine(inputs, outputs, mode));
        inputs[1] = moved(&inputs[1], Channels::First, layout)?;
        outcome
    }

    /// Emits a core layer, whose weight has its channels first.
    pub fn lower(
        &self,
        layer: impl Operator,
        builder: &mut dyn Builder,
        inputs: &[ValueId],
    ) -> Result<ValueIds> {
        let (mut inputs, last) = (ValueIds::from_slice(inputs), self.conv.sliding.rank() + 1);
        if self.conv.layout == Channels::Last {
            inputs[1] =
                builder.transpose(inputs[1], &[0, last].into_iter().chain(1..last).collect::<Shape>())?;
        }
        Ok(smallvec![builder.emit(layer, &inputs)?])
    }
}

pub(super) fn inputs_with_bias(no_bias: bool) -> Option<&'static [&'static str]> {
    (!no_bias).then_some(&["data", "weight", "bias"])
}

struct Convolution {
    filters: Filters,
    no_bias: bool,
}

impl Operator for Convolution {
    composite!();
    of_one_float_dtype!();

    fn lower(&self, builder: &mut dyn Builder, inputs: &[ValueId]) -> Result<ValueIds> {
        self.filters.lower(self.filters.conv, builder, inputs)
    }

    fn refine(
        &self,
        inputs: &mut [PartialShape],
        outputs: &mut [PartialShape],
        mode: ShapeMode,
    ) -> Result<()> {
        self.filters.refine(&self.filters.conv, [Some(self.filters.count), None], inputs, outputs, mode)
    }

    fn input_names(&self) -> Option<&'static [&'static str]> {
        inputs_with_bias(self.no_bias)
    }
}
