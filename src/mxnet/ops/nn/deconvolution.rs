//! Transposed convolution.

use super::convolution::{Filters, Tuning, inputs_with_bias};
use super::sliding::sliding;
use crate::mxnet::prelude::*;
use crate::ops::nn::{Conv, ConvTranspose, Padding};

pub(super) fn declare(registry: &mut Registry) {
    registry
        .declare("Deconvolution", "Applies the transpose of a convolution, which enlarges the data.")
        .inputs(&["data", "weight", "bias?"])
        .build(Deconvolution::new);
}

attributes! {
    struct Given {
        kernel: Dims<usize>,
        stride: Dims<usize> = "()",
        dilate: Dims<usize> = "()",
        pad: Dims<usize> = "()",
        adj: Dims<usize> = "()",
        target_shape: Dims<usize> = "()",
        num_filter: usize,
        num_group: usize = "1",
        workspace: u64 = "512",
        no_bias: bool = "true",
        cudnn_tune: Option<Tuning> = "None",
        cudnn_off: bool = "false",
        layout: Option<Layout> = "None",
    }
}

struct Deconvolution {
    filters: Filters,
    extension: [usize; 3],
    /// It overrides `pad` and `adj`.
    target: Option<Dims<usize>>,
    no_bias: bool,
}

impl Deconvolution {
    fn new(given: Given) -> Result<Self> {
        let sliding = sliding(&given.kernel, &given.stride, &given.dilate, &given.pad)?;
        let (rank, adj, mut extension) = (sliding.rank(), &given.adj, [0; 3]);
        ensure!([0, rank].contains(&adj.len()), "adj is {}, but the kernel has {rank} axes", show(adj));
        // Old files spell "none" as zeros.
        let target = Some(given.target_shape).filter(|target| target.iter().any(|&extent| extent > 0));
        if let Some(target) = &target {
            let fits = target.len() == rank && !target.contains(&0);
            ensure!(fits, "target_shape is {}, but must be {rank} positive sizes", show(target));
        } else {
            let fits = adj.iter().zip(sliding.axes()).all(|(&adj, axis)| adj < axis.stride);
            ensure!(fits, "adj is {}, but must be below the stride", show(adj));
            extension[..adj.len()].copy_from_slice(adj);
        }
        let filters = Filters::new(sliding, given.num_filter, given.num_group, given.layout)?;
        Ok(Self { filters, extension, target, no_bias: given.no_bias })
    }

    fn layer(&self, data: &PartialShape) -> Result<ConvTranspose> {
        let mut conv @ Conv { sliding, layout, .. } = self.filters.conv;
        if let Some(target) = &self.target {
            let mut padding = [Padding::NONE; 3];
            for (at, extent) in layout.read(data, "data", sliding.rank())?.size.into_iter().enumerate() {
                let Some(whole) = extent.map(|extent| sliding.axes()[at].covered(extent)) else { continue };
                ensure!(target[at] <= whole, "target_shape {} exceeds the extent {whole}", show(target));
                let excess = whole - target[at];
                padding[at] = Padding::Fixed([excess.div_ceil(2), excess / 2]);
            }
            conv.sliding = sliding.with_padding(&padding[..sliding.rank()])?;
        }
        Ok(ConvTranspose { conv, extension: self.extension })
    }
}

impl Operator for Deconvolution {
    composite!();
    of_one_float_dtype!();

    fn lower(&self, builder: &mut dyn Builder, inputs: &[ValueId]) -> Result<ValueIds> {
        let data = if self.target.is_some() {
            PartialShape::known(&builder.shape(inputs[0])?)
        } else {
            PartialShape::default()
        };
        self.filters.lower(self.layer(&data)?, builder, inputs)
    }

    fn refine(
        &self,
        inputs: &mut [PartialShape],
        outputs: &mut [PartialShape],
        mode: ShapeMode,
    ) -> Result<()> {
        let Filters { conv, count } = self.filters;
        self.filters.refine(
            &self.layer(&inputs[0])?,
            [None, Some(count / conv.groups)],
            inputs,
            outputs,
            mode,
        )
    }

    fn input_names(&self) -> Option<&'static [&'static str]> {
        inputs_with_bias(self.no_bias)
    }
}
