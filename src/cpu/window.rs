//! The shapes that convolution and pooling share.

use std::ops::Range;

use super::tasks::volume;

/// The first three axes of an NHWC tensor.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Extent {
    pub batch: usize,
    pub height: usize,
    pub width: usize,
}

impl Extent {
    pub fn pixels(self) -> usize {
        volume([self.batch, self.height, self.width])
    }

    pub(super) fn floats(self, channels: usize) -> usize {
        volume([self.pixels(), channels])
    }

    pub(super) fn resized(self, [height, width]: [usize; 2]) -> Self {
        Self { height, width, ..self }
    }
}

/// What is added around one axis of an image.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Padding {
    /// So much before it, and so much after.
    Fixed([usize; 2]),
    /// The least that gives a window a position for every `stride` pixels, shared between the two ends.
    Same { stride: usize, odd_one_first: bool },
}

impl Padding {
    pub const NONE: Self = Self::even(0);

    pub const fn even(each: usize) -> Self {
        Self::Fixed([each; 2])
    }

    /// The padding before and after `extent` pixels, for a window that spans `span`.
    #[inline]
    pub fn around(self, extent: usize, span: usize) -> [usize; 2] {
        match self {
            Self::Fixed(padding) => padding,
            Self::Same { stride, odd_one_first } => {
                let total = (span - 1).saturating_sub(extent.saturating_sub(1) % stride);
                let before = (total + usize::from(odd_one_first)) / 2;
                [before, total - before]
            }
        }
    }
}

/// A sliding window. Each pair is `[y, x]`.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Window {
    pub kernel: [usize; 2],
    pub stride: [usize; 2],
    pub dilation: [usize; 2],
    pub padding: [Padding; 2],
}

impl Window {
    /// The window that is one pixel.
    pub const POINT: Self =
        Self { kernel: [1; 2], stride: [1; 2], dilation: [1; 2], padding: [Padding::NONE; 2] };

    /// The padding before and after `extent` pixels along an axis.
    pub(super) fn padding_around(&self, axis: usize, extent: usize) -> [usize; 2] {
        self.padding[axis].around(extent, (self.kernel[axis] - 1) * self.dilation[axis] + 1)
    }

    /// The height and the width of `input` with its padding.
    pub(super) fn padded(&self, input: Extent) -> [usize; 2] {
        [(0, input.height), (1, input.width)].map(|(axis, extent)| {
            self.padding_around(axis, extent).into_iter().fold(extent, usize::saturating_add)
        })
    }

    pub(super) fn taps(&self) -> usize {
        volume(self.kernel)
    }

    pub(super) fn assert_valid(&self) {
        let [down, across] = self.padding.map(|padding| padding.around(1, 1));
        let sizes = [self.kernel, self.stride, self.dilation, down, across];
        assert!(!sizes[..3].as_flattened().contains(&0), "an empty window: {self:?}");
        // This keeps every coordinate inside an `isize`.
        assert!(
            sizes.as_flattened().iter().all(|&size| size <= i32::MAX as usize),
            "a huge window: {self:?}"
        );
    }

    /// The window's travel over `input` for an output of the given size.
    pub(super) fn axes(&self, input: Extent, output: Extent) -> [Axis; 2] {
        [(0, input.height, output.height), (1, input.width, output.width)].map(|(axis, input, output)| Axis {
            input,
            output,
            kernel: self.kernel[axis],
            stride: self.stride[axis],
            dilation: self.dilation[axis],
            origin: -(self.padding_around(axis, input)[0] as isize),
        })
    }
}

/// A window's travel along one axis.
#[derive(Clone, Copy, Debug)]
pub(super) struct Axis {
    pub input: usize,
    pub output: usize,
    pub kernel: usize,
    pub stride: usize,
    pub dilation: usize,
    /// The input coordinate under the first tap of the first output.
    pub origin: isize,
}

impl Axis {
    /// Input positions that one window spans.
    pub(super) fn span(&self) -> usize {
        (self.kernel - 1) * self.dilation + 1
    }

    /// Input positions, padding included, that all windows together span.
    pub(super) fn reach(&self) -> usize {
        volume([self.output - 1, self.stride]).saturating_add(self.span())
    }

    /// The input coordinate under a tap. One before the start wraps around, so `< input` tests both ends.
    #[inline(always)]
    pub(super) fn source(&self, output: usize, tap: usize) -> usize {
        (output * self.stride + tap * self.dilation).wrapping_add_signed(self.origin)
    }

    /// The taps of `output` that fall inside the input.
    #[inline(always)]
    pub(super) fn taps_inside(&self, output: usize) -> Range<usize> {
        let first = self.source(output, 0) as isize;
        let taps_before = |bound: isize| {
            let distance = (bound - first).max(0) as usize;
            self.kernel.min(if self.dilation == 1 { distance } else { distance.div_ceil(self.dilation) })
        };
        taps_before(0)..taps_before(self.input as isize)
    }

    /// The outputs whose taps all fall inside the input.
    pub(super) fn interior(&self) -> Range<usize> {
        let outputs_before =
            |bound: isize| self.output.min(((bound - self.origin).max(0) as usize).div_ceil(self.stride));
        let start = outputs_before(0);
        start..outputs_before(self.input as isize + 1 - self.span() as isize).max(start)
    }
}
