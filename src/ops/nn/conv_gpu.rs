//! The ways in which a GPU can compute a convolution or a transposed one.

use super::{Conv, ConvTranspose, Padding, Slide, Sliding};
use crate::cuda::{Argument, Call, Convolution, Launch, Product, Window};
use crate::ops::gpu::{Layer, Tail, Way};
use crate::ops::prelude::*;
use crate::ops::strided::{Axis, Strided};

/// Tensor cores read the channels of a pixel in pieces of this many bytes.
const PIECE_BYTES: usize = 16;

/// A layer whose images have their channels last, and whose weight has had its axis 1 moved to the end too. That is
/// how tensor cores read it. Only a GPU's plan has such layers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum FiltersLast {
    Conv(Conv),
    ConvTranspose(ConvTranspose),
}

impl FiltersLast {
    /// The form of a layer in either layout, and that layout.
    pub fn of(layer: &dyn Operator) -> Option<(Self, Channels)> {
        let last = |conv: Conv| Conv { layout: Channels::Last, ..conv };
        if let Some(&conv) = layer.downcast::<Conv>() {
            return Some((Self::Conv(last(conv)), conv.layout));
        }
        let &ConvTranspose { conv, extension } = layer.downcast()?;
        Some((Self::ConvTranspose(ConvTranspose { conv: last(conv), extension }), conv.layout))
    }
}

impl Operator for FiltersLast {
    core_operator!();
    on_gpu!();

    fn shapes(&self, inputs: &[&[usize]], mode: ShapeMode) -> Result<Shapes> {
        let mut weight = Shape::from_slice(inputs[1]);
        weight[1..].rotate_right(1);
        let mut inputs = inputs.to_vec();
        inputs[1] = &weight;
        match self {
            Self::Conv(conv) => conv.shapes(&inputs, mode),
            Self::ConvTranspose(conv) => conv.shapes(&inputs, mode),
        }
    }

    fn channel_axis(&self) -> Option<i32> {
        Some(-1)
    }
}

macro_rules! layers {
    ($($type:ty: $layer:ident => $parts:expr;)+) => {$(
        impl GpuKernel for $type {
            fn emit(&self, work: &mut Work, inputs: &[Operand<'_>], outputs: &[Operand<'_>]) -> Option<()> {
                work.layer(self, inputs, Tail::NONE, outputs[0])
            }

            fn emit_layer(&self, work: &mut Work, [data, weight]: [Operand<'_>; 2], tail: Tail<'_>, output: Operand<'_>) -> Option<()> {
                let $layer = self;
                let (conv, is_transposed, filters): (&Conv, _, _) = $parts;
                let [image, result] = [data, output].map(|operand| conv.layout.image(operand.shape));
                Problem { conv: *conv, is_transposed, filters, image, result }.offer(work, Layer { data, weight, tail, output })
            }
        }
    )+};
}

layers! {
    Conv: layer => (layer, false, Channels::First);
    ConvTranspose: layer => (&layer.conv, true, Channels::First);
    FiltersLast: layer => match layer {
        Self::Conv(conv) => (conv, false, Channels::Last),
        Self::ConvTranspose(layer) => (&layer.conv, true, Channels::Last),
    };
}

struct Problem {
    conv: Conv,
    is_transposed: bool,
    /// The weight's layout.
    filters: Channels,
    image: Image,
    result: Image,
}

/// How the operands are handed to cuDNN.
#[derive(Clone, Copy)]
struct Form {
    layout: Channels,
    /// Those of the data, and any of zeros after them.
    channels: usize,
    /// Whether cuDNN also does the tail.
    is_fused: bool,
}

impl Problem {
    fn offer(&self, work: &mut Work, layer: Layer<'_>) -> Option<()> {
        let Self { conv: Conv { sliding, groups, layout }, is_transposed, filters, image, result } = *self;
        let whole = Form { layout, channels: image.channels, is_fused: true };
        let bare = Form { is_fused: false, ..whole };
        let has_tail = !layer.tail.is_empty();
        let channels = image.channels.next_multiple_of(PIECE_BYTES / layer.data.dtype.size());
        let may_widen =
            channels > image.channels && groups == 1 && !is_transposed && layout == Channels::Last;
        // Without tensor cores, cuDNN's best engines for larger windows take planes.
        let may_use_planes =
            layout == Channels::Last && layer.data.dtype.size() > 2 && sliding.taps() > 1 && groups == 1;
        let by_cudnn = |applies: bool, form| {
            move |work: &mut Work, layer: Layer<'_>| applies.then(|| self.by_cudnn(work, layer, form))?
        };
        let ways: [Way<'_, Layer<'_>>; 9] = [
            ("the plain kernel", &|work, layer| self.plainly(work, layer)),
            ("cuDNN", &by_cudnn(true, whole)),
            ("cuDNN and a tail", &by_cudnn(has_tail, bare)),
            ("cuDNN on more channels", &by_cudnn(may_widen, Form { channels, ..whole })),
            (
                "cuDNN on more channels, and a tail",
                &by_cudnn(may_widen && has_tail, Form { channels, ..bare }),
            ),
            ("cuDNN on planes", &by_cudnn(may_use_planes, Form { layout: Channels::First, ..bare })),
            ("cuBLASLt", &|work, layer| work.multiply_whole(self.as_product(layer)?, layer)),
            ("cuBLASLt and a tail", &|work, layer| work.multiply_then_tail(self.as_product(layer)?, layer)),
            ("the depthwise kernel", &|work, layer| self.depthwise(work, layer)),
        ];
        let kind = format!(
            "{}convolution {:?} of {} to {} channels {layout:?} in {groups} groups, filters {filters:?}",
            if is_transposed { "transposed " } else { "" },
            sliding.axes(),
            image.channels,
            result.channels,
        );
        let name = format!("{kind}, from {:?} to {:?}", layer.data.shape, layer.output.shape);
        let overlap =
            if is_transposed { sliding.axes().iter().map(|axis| axis.stride as f64).product() } else { 1.0 };
        let taps = (sliding.taps() as f64 / overlap).ceil() as usize;
        work.choose_layer([name, kind], layer, image.channels / groups * taps, &ways)
    }

    /// The images that the window slides over, and those of its positions.
    fn wide_and_narrow(&self) -> (Image, Image) {
        if self.is_transposed { (self.result, self.image) } else { (self.image, self.result) }
    }

    /// The kernels' `Layer`.
    fn argument(&self) -> Argument {
        let Self { conv: Conv { sliding, groups, layout }, image, result, .. } = self;
        let flags = [*layout == Channels::Last, self.filters == Channels::Last, self.is_transposed];
        let axis = |at: usize| {
            let axis = sliding.all_axes()[at];
            let [before, _] = axis.padding_around(self.wide_and_narrow().0.size[at]);
            [image.size[at], result.size[at], axis.kernel, axis.stride, axis.dilation, before]
        };
        let fields = [*groups, image.channels / groups, result.channels / groups].into_iter();
        let fields = fields.chain(flags.map(usize::from)).chain((0..3).flat_map(axis));
        Argument::Struct(fields.map(|field| field as i64).collect())
    }

    fn plainly(&self, work: &mut Work, Layer { data, weight, tail, output }: Layer<'_>) -> Option<()> {
        let arguments = arguments![output, data, weight, output.count(), self.argument()];
        work.each_element(Source::Layers, c"plain_convolution", output, tail.after(arguments))
    }

    fn depthwise(&self, work: &mut Work, Layer { data, weight, tail, output }: Layer<'_>) -> Option<()> {
        let Self { conv: Conv { sliding, groups, layout }, image, result, .. } = self;
        let fits = |at: usize| i32::try_from(sliding.all_axes()[at].padded(image.size[at])).is_ok();
        let is_depthwise = [image.channels, result.channels] == [*groups; 2] && groups.is_multiple_of(4);
        let is_flat = *layout == Channels::Last && sliding.rank() < 3 && !self.is_transposed;
        (is_depthwise && is_flat && (0..3).all(fits)).then_some(())?;
        let mut axes = Axis::all_of(&[*groups, sliding.taps()]);
        axes.reverse();
        let by_tap = work.scratch(weight.shape, weight.dtype);
        work.gather(by_tap, weight, &Strided::new(0, axes))?;
        let (kernel, count) = (Source::Layers.kernel(output.real()?, c"depthwise"), output.count() / 4);
        let arguments = arguments![output, data, by_tap, count, self.argument()];
        work.launch(Launch::for_each(kernel, count, tail.after(arguments)));
        Some(())
    }

    /// A window of one pixel is a product, where the channels come last.
    fn as_product(&self, layer: Layer<'_>) -> Option<Product> {
        let Self { conv: Conv { sliding, groups, layout }, image, result, is_transposed, .. } = *self;
        let is_point = |axis: &Slide| axis.kernel == 1 && axis.stride == 1 && axis.padding == Padding::NONE;
        let is_product = sliding.axes().iter().all(is_point) && image.size == result.size;
        (is_product && groups == 1 && layout == Channels::Last).then_some(Product {
            real: layer.output.real()?,
            batch: 1,
            m: image.batch * image.pixels(),
            n: result.channels,
            k: image.channels,
            transpose_a: false,
            transpose_b: !is_transposed,
        })
    }

    /// What is not in `form` is copied, and padding that cuDNN cannot spell is made in memory.
    fn by_cudnn(&self, work: &mut Work, layer: Layer<'_>, form: Form) -> Option<()> {
        let Self { conv: Conv { sliding, groups, layout }, image, result, is_transposed, .. } = *self;
        let (wide, narrow) = self.wide_and_narrow();
        let mut padded = Image { channels: wide.channels + form.channels - image.channels, ..wide };
        let mut corner = [0; 3];
        let window = sliding.for_cudnn(&padded, &narrow).or_else(|| {
            let axes = sliding.all_axes();
            padded.size = [0, 1, 2].map(|at| axes[at].padded(wide.size[at]));
            corner = [0, 1, 2].map(|at| axes[at].padding_around(wide.size[at])[0]);
            sliding.with_padding(&[]).ok()?.for_cudnn(&padded, &narrow)
        })?;
        let (wide, narrow) =
            (Frame::new(&padded, corner, form.layout)?, Frame::new(&narrow, [0; 3], form.layout)?);
        let (source, target) = if is_transposed { (narrow, wide) } else { (wide, narrow) };
        let filters = self.filters.image(layer.weight.shape);
        let widened = Image { channels: filters.channels + form.channels - image.channels, ..filters };
        let bank = Frame::new(&widened, [0; 3], form.layout)?;

        let is_direct = target.is(&result, layout);
        let tail = if form.is_fused { layer.tail } else { Tail::NONE };
        let epilogue = tail.epilogue();
        (Convolution::takes(&epilogue) && (is_direct || tail.is_empty())).then_some(())?;
        let data = source.holding(work, layer.data, &image, layout)?;
        let weight = bank.holding(work, layer.weight, &filters, self.filters)?;
        let output = if is_direct { layer.output } else { work.scratch(&target.shape, layer.output.dtype) };
        let convolution = Convolution {
            real: output.real()?,
            window,
            groups: groups as i64,
            is_transposed,
            has_channels_last: form.layout == Channels::Last,
            epilogue,
        };
        work.call_library(Call::Convolve(convolution), Layer { data, weight, tail, output });
        if !is_direct {
            work.gather(layer.output, output, &target.place(&result, layout))?;
        }
        let inner = if layout == Channels::Last { 1 } else { result.pixels() };
        work.tail(layer.output, [result.channels, inner], if form.is_fused { Tail::NONE } else { layer.tail })
    }
}

impl Sliding {
    /// The window as cuDNN's engines take it, with both ends padded alike. That must give `result` its pixels.
    fn for_cudnn(&self, image: &Image, result: &Image) -> Option<Window> {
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
                .map(|&extent| extent as i64)
                .collect()
        };
        let each = |field: &dyn Fn(usize) -> usize| (first..3).map(|at| field(at) as i64).collect();
        (0..3).all(fits).then(|| Window {
            input: shape(image),
            output: shape(result),
            kernel: each(&|at| axes[at].kernel),
            stride: each(&|at| axes[at].stride),
            dilation: each(&|at| axes[at].dilation),
            padding: each(&before),
        })
    }
}

/// Memory that holds images, each from `corner` on, and otherwise zeros.
struct Frame {
    /// With the channels second, wherever they are stored.
    shape: [usize; 5],
    corner: [usize; 3],
    layout: Channels,
}

impl Frame {
    fn new(image: &Image, corner: [usize; 3], layout: Channels) -> Option<Self> {
        let &Image { batch, channels, size: [depth, height, width], .. } = image;
        let shape = [batch, channels, depth, height, width];
        i32::try_from(shape.into_iter().fold(1, usize::saturating_mul)).ok()?;
        Some(Self { shape, corner, layout })
    }

    /// Whether the images' own memory is such a frame.
    fn is(&self, image: &Image, layout: Channels) -> bool {
        let is_in_order = layout == self.layout || image.channels.min(image.pixels()) == 1;
        is_in_order && self.shape[1] == image.channels && self.shape[2..] == image.size
    }

    /// `images` themselves, or a copy that is such a frame.
    fn holding<'a>(
        &'a self,
        work: &mut Work,
        images: Operand<'a>,
        image: &Image,
        layout: Channels,
    ) -> Option<Operand<'a>> {
        if self.is(image, layout) {
            return Some(images);
        }
        let copy = work.scratch(&self.shape, images.dtype);
        if copy.count() > images.count() {
            work.fill(copy, 0.0);
        }
        work.scatter(copy, &self.place(image, layout), images).map(|()| copy)
    }

    /// Where each element of images in `layout` lies.
    fn place(&self, image: &Image, layout: Channels) -> Strided {
        let (mut stored, turns) = (self.shape, usize::from(self.layout == Channels::Last));
        stored[1..].rotate_left(turns);
        let (mut axes, mut offset) = (Axis::all_of(&stored), 0);
        axes[1..].rotate_right(turns);
        axes[1].extent = image.channels;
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
