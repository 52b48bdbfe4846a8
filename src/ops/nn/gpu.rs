//! What the layers that work on images share on a GPU.

use super::{Conv, Padding, Slide, Sliding};
use crate::cuda::{self, Argument, Convolution, Task, Window};
use crate::ops::gpu::Tail;
use crate::ops::prelude::*;
use crate::ops::strided::{Axis, Strided};

/// The kernels' `Images`.
pub(super) fn images(input: [usize; 3], output: [usize; 3], inner: usize) -> Argument {
    Argument::Struct(input.into_iter().chain(output).chain([inner]).map(|field| field as i64).collect())
}

impl Sliding {
    /// The window as cuDNN takes it, which pads both ends alike. That must give `result` its pixels.
    pub(super) fn for_cudnn(&self, real: cuda::Real, image: &Image, result: &Image) -> Option<Window> {
        let axes = self.all_axes();
        let before = |at: usize| axes[at].padding_around(image.size[at])[0];
        let fits = |at: usize| {
            let even = Slide { padding: Padding::even(before(at)), ..axes[at] };
            even.positions(image.size[at]).is_ok_and(|count| count == result.size[at])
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
        let each = |field: &dyn Fn(usize) -> usize| (first..3).map(|at| field(at) as i32).collect();
        (0..3).all(fits).then(|| Window {
            real,
            input: shape(image),
            output: shape(result),
            kernel: each(&|at| axes[at].kernel),
            stride: each(&|at| axes[at].stride),
            dilation: each(&|at| axes[at].dilation),
            padding: each(&before),
        })
    }
}

impl Conv {
    /// `inputs` are the data, the weight and perhaps a bias. cuDNN gets them all with their channels first, the one
    /// layout for which it has every kind of convolution. Padding that it cannot spell is made in memory.
    pub(super) fn convolve_on_gpu(
        &self,
        work: &mut Work,
        inputs: &[Operand<'_>],
        output: Operand<'_>,
        is_transposed: bool,
    ) -> Option<()> {
        let (data, weight, real) = (inputs[0], inputs[1], output.real()?);
        let [image, result] = [data, output].map(|operand| self.layout.image(operand.shape));
        // The window slides over the wide side.
        let (wide, narrow) = if is_transposed { (result, image) } else { (image, result) };
        let (mut padded, mut corner) = (wide, [0; 3]);
        let window = self.sliding.for_cudnn(real, &wide, &narrow).or_else(|| {
            let axes = self.sliding.all_axes();
            padded.size = [0, 1, 2].map(|at| axes[at].padded(wide.size[at]));
            corner = [0, 1, 2].map(|at| axes[at].padding_around(wide.size[at])[0]);
            let count = padded.size.into_iter().fold(wide.batch * wide.channels, usize::saturating_mul);
            i32::try_from(count).ok()?;
            self.sliding.with_padding(&[]).ok()?.for_cudnn(real, &padded, &narrow)
        })?;
        let frames = [(padded, corner), (narrow, [0; 3])].map(|(image, corner)| Frame::new(&image, corner));
        let [source, target] =
            if is_transposed { [&frames[1], &frames[0]] } else { [&frames[0], &frames[1]] };

        let mut planes = data;
        if !source.is(&image, self.layout) {
            planes = work.scratch(&source.shape, data.dtype);
            if planes.count() > data.count() {
                work.fill(planes, 0.0);
            }
            work.scatter(planes, &source.place(&image, self.layout), data)?;
        }
        let is_direct = target.is(&result, self.layout);
        let sums = if is_direct { output } else { work.scratch(&target.shape, output.dtype) };
        let convolution = Convolution { window, groups: self.groups as i32, is_transposed };
        work.push(Task::Convolve(convolution, [planes.slot, weight.slot, sums.slot]));
        if !is_direct {
            work.gather(output, sums, &target.place(&result, self.layout))?;
        }
        let channel_axis = resolve_axis(self.layout.axis(), output.shape.len()).ok()?;
        work.tail(output, Tail { bias: inputs.get(2).map(|&bias| (bias, channel_axis)), ..Tail::NONE })
    }
}

/// Channels-first memory that holds images, each from `corner` on.
struct Frame {
    shape: [usize; 5],
    corner: [usize; 3],
}

impl Frame {
    fn new(&Image { batch, channels, size: [depth, height, width], .. }: &Image, corner: [usize; 3]) -> Self {
        Self { shape: [batch, channels, depth, height, width], corner }
    }

    /// Whether the images' own memory is such a frame.
    fn is(&self, image: &Image, layout: Channels) -> bool {
        layout == Channels::First && self.shape[2..] == image.size
    }

    /// Where each element of images in `layout` lies.
    fn place(&self, image: &Image, layout: Channels) -> Strided {
        let (mut axes, mut offset) = (Axis::all_of(&self.shape), 0);
        for (at, axis) in axes[2..].iter_mut().enumerate() {
            offset += axis.offset_of(self.corner[at]);
            axis.extent = image.size[at];
        }
        if layout == Channels::Last {
            axes[1..].rotate_left(1);
        }
        Strided::new(offset, axes)
    }
}
