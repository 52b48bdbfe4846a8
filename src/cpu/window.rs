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

/// A sliding window. Each pair is `[y, x]`, and the padding is on both sides.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Window {
    pub kernel: [usize; 2],
    pub stride: [usize; 2],
    pub dilation: [usize; 2],
    pub padding: [usize; 2],
}

impl Window {
    pub(super) fn taps(&self) -> usize {
        volume(self.kernel)
    }

    pub(super) fn assert_valid(&self) {
        let sizes = [self.kernel, self.stride, self.dilation, self.padding];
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
            origin: -(self.padding[axis] as isize),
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
