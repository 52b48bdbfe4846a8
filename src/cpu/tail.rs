//! What a kernel does to its sums before it stores them: bias, residual and activation.

use std::marker::PhantomData;
use std::ptr;

use super::math::{gelu, sigmoid, silu, tanh};
use super::simd::{LINE, Several, Vector, kernel, prefetch, with_tile};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Activation<'a> {
    #[default]
    Identity,
    Relu,
    Clip {
        min: f32,
        max: f32,
    },
    /// The slope below zero.
    Leaky(f32),
    /// A slope below zero for each channel.
    Prelu(&'a [f32]),
    Sigmoid,
    Tanh,
    /// `x * clip(x + 3, 0, 6) / 6`.
    HardSwish,
    Gelu,
    /// `x * sigmoid(x)`.
    Silu,
}

/// Values to add, laid out like the output.
#[derive(Clone, Copy, Debug, Default)]
pub enum Residual<'a> {
    #[default]
    None,
    BeforeActivation(&'a [f32]),
    AfterActivation(&'a [f32]),
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Tail<'a> {
    pub activation: Activation<'a>,
    pub residual: Residual<'a>,
}

impl<'a> From<Activation<'a>> for Tail<'a> {
    fn from(activation: Activation<'a>) -> Self {
        Self { activation, residual: Residual::None }
    }
}

/// A tile of sums: `R` pixels by `N` vectors of channels.
pub(super) type Sums<V, const R: usize, const N: usize> = [[V; N]; R];

/// Where a tile goes in the output.
#[derive(Clone, Copy)]
pub(super) struct Place {
    /// Floats from the start of the output to the tile's first value.
    pub offset: usize,
    /// Floats between the tile's pixels.
    pub stride: usize,
    pub channel: usize,
    /// Channels in the tile. Only its last vector may be partly filled.
    pub width: usize,
}

/// An output with its bias and tail. Tasks share it and write to different places.
#[derive(Clone, Copy)]
pub(super) struct Sink<'a> {
    output: *mut f32,
    bias: *const f32,
    add_before: *const f32,
    add_after: *const f32,
    activation: Activation<'a>,
    borrow: PhantomData<&'a mut [f32]>,
}

// SAFETY: the methods that write are unsafe, and their callers keep places apart.
unsafe impl Sync for Sink<'_> {}

/// The commonest tail, for kernels so short that the tests in [`Sink::finish`] would show.
#[derive(Clone, Copy)]
pub(super) struct Clamp {
    output: *mut f32,
    min: f32,
    max: f32,
}

impl Clamp {
    /// # Safety
    /// A vector at `offset` is inside the output, and no other thread uses it.
    #[inline(always)]
    pub(super) unsafe fn finish<V: Vector>(&self, sum: V, offset: usize) {
        // SAFETY: the caller's contract.
        unsafe { clip(sum, self.min, self.max).store(self.output.add(offset)) }
    }
}

/// Replaces each vector of a tile, or visits it with its offset in the output and the lanes in use.
macro_rules! each_vector {
    ($sums:ident, |$sum:ident| $result:expr) => {
        for r in 0..R {
            for n in 0..N {
                let $sum = $sums[r][n];
                $sums[r][n] = $result;
            }
        }
    };
    ($sums:ident at $place:ident, |$sum:ident, $offset:ident, $lanes:ident| $body:expr) => {
        if $place.width == N * V::LANES {
            each_vector!($sums at $place, N * V::LANES, |$sum, $offset, $lanes| $body)
        } else {
            each_vector!($sums at $place, $place.width, |$sum, $offset, $lanes| $body)
        }
    };
    ($sums:ident at $place:ident, $width:expr, |$sum:ident, $offset:ident, $lanes:ident| $body:expr) => {
        for r in 0..R {
            for n in 0..N {
                let ($sum, $offset) = (&mut $sums[r][n], $place.offset + r * $place.stride + n * V::LANES);
                let $lanes = if n + 1 < N { V::LANES } else { $width - n * V::LANES };
                $body;
            }
        }
    };
}

impl<'a> Sink<'a> {
    pub(super) fn new(
        output: &'a mut [f32],
        channels: usize,
        bias: Option<&'a [f32]>,
        tail: Tail<'a>,
    ) -> Self {
        let checked = |values: &[f32], len: usize| {
            assert_eq!(values.len(), len);
            values.as_ptr()
        };
        if let Activation::Prelu(slopes) = tail.activation {
            checked(slopes, channels);
        }
        let (add_before, add_after) = match tail.residual {
            Residual::None => (ptr::null(), ptr::null()),
            Residual::BeforeActivation(values) => (checked(values, output.len()), ptr::null()),
            Residual::AfterActivation(values) => (ptr::null(), checked(values, output.len())),
        };
        let bias = bias.map_or(ptr::null(), |bias| checked(bias, channels));
        let activation = tail.activation;
        Self { output: output.as_mut_ptr(), bias, add_before, add_after, activation, borrow: PhantomData }
    }

    /// The same sink with `floats` added to the offset of every place.
    pub(super) fn advanced(self, floats: usize) -> Self {
        let advance =
            |values: *const f32| if values.is_null() { values } else { values.wrapping_add(floats) };
        Self {
            output: self.output.wrapping_add(floats),
            add_before: advance(self.add_before),
            add_after: advance(self.add_after),
            ..self
        }
    }

    /// The whole tail, if it does no more than keep values between two bounds.
    pub(super) fn clamp(&self) -> Option<Clamp> {
        let (min, max) = match self.activation {
            Activation::Identity => (f32::NEG_INFINITY, f32::INFINITY),
            Activation::Relu => (0.0, f32::INFINITY),
            Activation::Clip { min, max } => (min, max),
            _ => return None,
        };
        (self.add_before.is_null() && self.add_after.is_null()).then_some(Clamp {
            output: self.output,
            min,
            max,
        })
    }

    /// Starts to fetch what [`Sink::finish`] will touch in `pixels` pixels at `place`.
    #[inline(always)]
    pub(super) fn prefetch(&self, place: Place, pixels: usize) {
        let residual = if self.add_before.is_null() { self.add_after } else { self.add_before };
        for column in (0..place.width).step_by(LINE) {
            for pixel in 0..pixels {
                let offset = place.offset + pixel * place.stride + column;
                prefetch(self.output.wrapping_add(offset));
                if !residual.is_null() {
                    prefetch(residual.wrapping_add(offset));
                }
            }
        }
    }

    /// The bias, as the start of a tile's sums.
    ///
    /// # Safety
    /// The place's channels exist.
    #[inline(always)]
    pub(super) unsafe fn start<V: Vector, const R: usize, const N: usize>(
        &self,
        place: Place,
    ) -> Sums<V, R, N> {
        let mut bias = [V::zero(); N];
        if !self.bias.is_null() {
            for n in 0..N {
                let lanes = if n + 1 < N { V::LANES } else { place.width - n * V::LANES };
                // SAFETY: there is a bias for each channel.
                bias[n] = unsafe { V::load_up_to(self.bias.add(place.channel + n * V::LANES), lanes) };
            }
        }
        [bias; R]
    }

    /// Reads back sums that are not complete yet.
    ///
    /// # Safety
    /// The place is inside the output, and no other thread uses it.
    #[inline(always)]
    pub(super) unsafe fn resume<V: Vector, const R: usize, const N: usize>(
        &self,
        place: Place,
    ) -> Sums<V, R, N> {
        let mut sums = [[V::zero(); N]; R];
        // SAFETY: the caller's contract.
        unsafe {
            each_vector!(sums at place, |sum, at, lanes| *sum = V::load_up_to(self.output.add(at), lanes))
        };
        sums
    }

    /// Stores sums as they are.
    ///
    /// # Safety
    /// As for [`Sink::resume`].
    #[inline(always)]
    pub(super) unsafe fn store<V: Vector, const R: usize, const N: usize>(
        &self,
        mut sums: Sums<V, R, N>,
        place: Place,
    ) {
        let output = self.output;
        // SAFETY: the caller's contract.
        unsafe { each_vector!(sums at place, |sum, at, lanes| sum.store_up_to(output.add(at), lanes)) };
    }

    /// Applies the tail to complete sums and stores them.
    ///
    /// # Safety
    /// As for [`Sink::resume`].
    #[inline(always)]
    pub(super) unsafe fn finish<V: Vector, const R: usize, const N: usize>(
        &self,
        mut sums: Sums<V, R, N>,
        place: Place,
    ) {
        // SAFETY: residuals are as long as the output, and there is a slope for each channel.
        unsafe {
            if !self.add_before.is_null() {
                each_vector!(sums at place, |sum, at, lanes| {
                    *sum = *sum + V::load_up_to(self.add_before.add(at), lanes)
                });
            }
            match self.activation {
                Activation::Identity => {}
                Activation::Relu => each_vector!(sums, |sum| V::zero().max(sum)),
                Activation::Clip { min, max } => {
                    each_vector!(sums, |sum| clip(sum, min, max));
                }
                Activation::Leaky(slope) => {
                    each_vector!(sums, |sum| leak(sum, V::splat(slope)));
                }
                _ => {}
            }
            self.store(sums, place);
            self.complete::<V>(place, R);
        }
    }

    /// Adds the bias to one vector of each of a few pixels, stores them, and leaves the rest to [`Sink::complete`].
    ///
    /// # Safety
    /// As for [`Sink::resume`]. Only the place's first vector is touched.
    #[inline(always)]
    pub(super) unsafe fn finish_vectors<V: Vector>(&self, sums: &[V], place: Place, pixels: usize) {
        // SAFETY: the caller's contract; residuals are as long as the output.
        unsafe {
            let [[bias]] = self.start::<V, 1, 1>(place);
            for pixel in 0..sums.len() {
                if pixel < pixels {
                    let (mut sum, at) = (sums[pixel] + bias, place.offset + pixel * place.stride);
                    if !self.add_before.is_null() {
                        sum = sum + V::load_up_to(self.add_before.add(at), place.width);
                    }
                    if let Activation::Relu = self.activation {
                        sum = V::zero().max(sum);
                    } else if let Activation::Clip { min, max } = self.activation {
                        sum = clip(sum, min, max);
                    } else if let Activation::Leaky(slope) = self.activation {
                        sum = leak(sum, V::splat(slope));
                    }
                    sum.store_up_to(self.output.add(at), place.width);
                }
            }
        }
    }

    /// Does to stored pixels what of the tail is not done in registers.
    ///
    /// # Safety
    /// As for [`Sink::resume`].
    #[inline(always)]
    pub(super) unsafe fn complete<V: Vector>(&self, place: Place, pixels: usize) {
        use Activation::{Clip, Identity, Leaky, Relu};
        if !(self.add_after.is_null() && matches!(self.activation, Identity | Relu | Clip { .. } | Leaky(_)))
        {
            // SAFETY: the caller's contract.
            unsafe { self.finish_in_memory::<V>(place, pixels) };
        }
    }

    /// Adds the bias to sums that are in memory, `stride` floats from pixel to pixel, and finishes them.
    ///
    /// # Safety
    /// As for [`Sink::resume`]; `pixels` and the place's width fit a tile, and `sums` holds whole vectors.
    #[inline(always)]
    pub(super) unsafe fn finish_from<V: Vector>(
        &self,
        sums: *const f32,
        stride: usize,
        place: Place,
        pixels: usize,
    ) {
        unsafe fn tile<V: Vector, const R: usize, const N: usize>(
            sink: &Sink,
            source: *const f32,
            stride: usize,
            place: &Place,
        ) {
            // SAFETY: the contract of `finish_from`.
            kernel!(V, unsafe {
                let mut sums: Sums<V, R, N> = sink.start(*place);
                for r in 0..R {
                    for n in 0..N {
                        sums[r][n] = sums[r][n] + V::load(source.add(r * stride + n * V::LANES));
                    }
                }
                sink.finish(sums, *place);
            });
        }
        // SAFETY: the caller's contract.
        unsafe { with_tile!(tile::<V>[pixels, place.width.div_ceil(V::LANES)](self, sums, stride, &place)) }
    }

    /// The rarer steps, which would bloat every tile kernel. They run while the tile is in cache.
    ///
    /// # Safety
    /// As for [`Sink::resume`].
    #[inline(never)]
    unsafe fn finish_in_memory<V: Vector>(&self, place: Place, pixels: usize) {
        /// Pixels that go through a function together.
        const TOGETHER: usize = 3;

        /// The last of `pixels` stands in for those after it.
        #[inline(always)]
        unsafe fn load<V: Vector>(
            first: *const f32,
            stride: usize,
            pixels: usize,
            lanes: usize,
        ) -> Several<V, TOGETHER> {
            let mut values = [V::zero(); TOGETHER];
            for n in 0..TOGETHER {
                // SAFETY: the caller has that many pixels and lanes.
                values[n] = unsafe { V::load_up_to(first.add(n.min(pixels - 1) * stride), lanes) };
            }
            Several(values)
        }

        macro_rules! update {
            (|$x:ident $(, $channel:ident, $lanes:ident)?| $result:expr) => {
                kernel!(
                    V,
                    for first in (0..pixels).step_by(TOGETHER) {
                        for column in (0..place.width).step_by(V::LANES) {
                            let (at, lanes) = (place.offset + first * place.stride + column, place.width - column);
                            $(let ($channel, $lanes) = (place.channel + column, lanes);)?
                            let $x = load::<V>(self.output.add(at), place.stride, pixels - first, lanes);
                            let mut results = $result;
                            if !self.add_after.is_null() {
                                results = results + load(self.add_after.add(at), place.stride, pixels - first, lanes);
                            }
                            for n in 0..TOGETHER {
                                if first + n < pixels {
                                    results.0[n].store_up_to(self.output.add(at + n * place.stride), lanes);
                                }
                            }
                        }
                    }
                )
            };
        }
        // SAFETY: as in `finish`.
        unsafe {
            match self.activation {
                Activation::Prelu(slopes) => {
                    update!(|x, channel, lanes| leak(x, load(slopes.as_ptr().add(channel), 0, 1, lanes)));
                }
                Activation::HardSwish => update!(|x| hard_swish(x)),
                Activation::Sigmoid => update!(|x| sigmoid(x)),
                Activation::Tanh => update!(|x| tanh(x)),
                Activation::Gelu => update!(|x| gelu(x)),
                Activation::Silu => update!(|x| silu(x)),
                _ => update!(|x| x),
            }
        }
    }
}

#[inline(always)]
fn clip<V: Vector>(x: V, min: f32, max: f32) -> V {
    V::splat(max).min(V::splat(min).max(x))
}

#[inline(always)]
fn leak<V: Vector>(x: V, slope: V) -> V {
    x.if_below(V::zero(), x * slope, x)
}

#[inline(always)]
fn hard_swish<V: Vector>(x: V) -> V {
    x * V::splat(1.0).min(V::zero().max(x.mul_add(V::splat(1.0 / 6.0), V::splat(0.5))))
}
