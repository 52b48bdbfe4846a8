//! What the layers that work on images share on a GPU.

use super::convolution::Filters;
use super::sliding::{Axis, Sliding};
use crate::cuda::{self, Argument, Convolution, Task, Window};
use crate::mxnet::prelude::*;
use crate::ops::gpu::Tail;
use crate::ops::strided::Strided;

/// The kernels' `Images`.
pub(crate) fn images(image: &Image, result: &Image) -> Argument {
    let fields = image.size.iter().chain(&result.size).chain([&image.inner]);
    Argument::Struct(fields.map(|&field| field as i64).collect())
}

impl Sliding {
    /// The window as cuDNN takes it, if `result` has a pixel for each position at which it fits into `image`.
    pub(super) fn for_cudnn(&self, real: cuda::Real, image: &Image, result: &Image) -> Option<Window> {
        let fits = |at: usize| {
            self.all_axes[at]
                .positions(Some(image.size[at]))
                .is_ok_and(|count| count == Some(result.size[at]))
        };
        // cuDNN has no images of one axis.
        let first = 3 - self.rank().max(2);
        let shape = |image: &Image| {
            [image.batch, image.channels]
                .iter()
                .chain(&image.size[first..])
                .map(|&extent| extent as i32)
                .collect()
        };
        let each = |field: fn(&Axis) -> usize| {
            self.all_axes[first..].iter().map(|axis| field(axis) as i32).collect()
        };
        (0..3).all(fits).then(|| Window {
            real,
            input: shape(image),
            output: shape(result),
            kernel: each(|axis| axis.kernel),
            stride: each(|axis| axis.stride),
            dilation: each(|axis| axis.dilation),
            padding: each(|axis| axis.padding),
        })
    }
}

impl Filters {
    /// `inputs` are the data, the weight and perhaps a bias. cuDNN gets them all with their channels first, the one
    /// layout for which it has every kind of convolution.
    pub(super) fn emit(
        &self,
        work: &mut Work,
        inputs: &[Operand<'_>],
        output: Operand<'_>,
        is_transposed: bool,
    ) -> Option<()> {
        let (mut image, mut result) = (self.layout.image(inputs[0].shape), self.layout.image(output.shape));
        if is_transposed {
            std::mem::swap(&mut image, &mut result);
        }
        let window = self.sliding.for_cudnn(output.real()?, &image, &result)?;
        let convolution = Convolution { window, groups: self.groups as i32, is_transposed };
        let mut channel_axis = 1;
        if self.layout == Channels::First {
            work.push(Task::Convolve(convolution, [inputs[0].slot, inputs[1].slot, output.slot]));
        } else {
            let channels_first = |operand: Operand<'_>| {
                let image = self.layout.image(operand.shape);
                Strided::permuted(&[image.batch, image.pixels(), image.channels], &[0, 2, 1])
            };
            let [data, weight, sums] =
                [inputs[0], inputs[1], output].map(|operand| work.scratch(operand.shape, operand.dtype));
            work.gather(data, inputs[0], &channels_first(inputs[0]))?;
            work.gather(weight, inputs[1], &channels_first(inputs[1]))?;
            work.push(Task::Convolve(convolution, [data.slot, weight.slot, sums.slot]));
            work.scatter(output, &channels_first(output), sums)?;
            channel_axis = output.shape.len() - 1;
        }
        work.tail(output, Tail { bias: inputs.get(2).map(|&bias| (bias, channel_axis)), ..Tail::NONE })
    }
}
