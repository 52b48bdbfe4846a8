//! Convolution as a matrix product whose rows are found through addresses, so no patch is ever copied.

use std::ops::Range;

use super::Job;
use crate::Result;
use crate::cpu::Cpu;
use crate::cpu::gemm::product::{Product, RowLayout};
use crate::cpu::simd::{LINE, Vector, kernel};
use crate::cpu::tasks::{STREAM_CHUNK, volume};

/// Calls `visit(index, image, y, columns)` for each run of `pixels` that lies in one output row, where
/// `index` counts the pixels before the run.
#[inline(always)]
fn for_rows(job: &Job, pixels: Range<usize>, mut visit: impl FnMut(usize, usize, usize, Range<usize>)) {
    let (height, width) = (job.axes[0].output, job.axes[1].output);
    let mut pixel = pixels.start;
    while pixel < pixels.end {
        let (row, x) = (pixel / width, pixel % width);
        let count = (width - x).min(pixels.end - pixel);
        visit(pixel - pixels.start, row / height, row % height, x..x + count);
        pixel += count;
    }
}

/// Each tap of each run of channels is a segment. One in the padding reads zeros, which keeps borders on the
/// full-size tile.
pub(super) fn run<V: Vector>(cpu: &Cpu, job: &Job) -> Result<()> {
    let [down, across] = job.axes;
    let zeros = job.zero_pixel(cpu)?;
    let (zeros, order) = (&*zeros, job.order);
    let locate = |pixels: Range<usize>, table: &mut [*const f32]| {
        let count = pixels.len();
        for_rows(job, pixels, |index, image, y, columns| {
            for tap_y in 0..down.kernel {
                for tap_x in 0..across.kernel {
                    let addresses = &mut table[(tap_y * across.kernel + tap_x) * count + index..];
                    for (x, address) in columns.clone().zip(addresses) {
                        *address = job
                            .pixel(image, down.source(y, tap_y), across.source(x, tap_x))
                            .unwrap_or(zeros.as_ptr());
                    }
                }
            }
        });
        for entry in order.taps * count..table.len() {
            table[entry] = table[entry - order.taps * count].wrapping_add(order.run);
        }
    };
    let inputs = job.geometry.group_inputs();
    let layout = RowLayout {
        segments: order.taps * (inputs / order.run).max(1),
        segment_stride: None,
        group_stride: inputs,
    };
    // SAFETY: every address is that of a whole pixel, and the sink holds all output pixels.
    unsafe { Product::new(layout, job.weights, job.sink).run::<V>(cpu, job.output_pixels(), &locate) }
}

/// Whether a tap has too few channels to be worth a segment, as in a network's first layer.
pub(super) fn is_narrow(job: &Job) -> bool {
    let is_dense = job.axes.iter().all(|axis| axis.dilation == 1 && axis.stride <= axis.kernel);
    job.geometry.groups == 1
        && (1..LINE).contains(&job.geometry.in_channels)
        && job.axes[1].kernel > 1
        && is_dense
}

/// Pads a copy of the input, which is NCHW if `planar`. A whole row of the window is then one segment.
pub(super) fn run_narrow<V: Vector>(cpu: &Cpu, job: &Job, planar: bool) -> Result<()> {
    let ([down, across], channels) = (job.axes, job.geometry.in_channels);
    let (height, row_len) = (down.reach(), volume([across.reach(), channels]));
    let mut padded = cpu.scratch(volume([job.batch, height, row_len]))?;
    let together = STREAM_CHUNK.div_ceil(row_len);
    cpu.for_chunks(&mut padded, together * row_len, |task, chunk| {
        for (index, row) in (task * together..).zip(chunk.chunks_exact_mut(row_len)) {
            pad_row::<V>(job, planar, index / height, (index % height).wrapping_add_signed(down.origin), row);
        }
    });
    let padded = &*padded;
    let locate = |pixels: Range<usize>, table: &mut [*const f32]| {
        for_rows(job, pixels, |index, image, y, columns| {
            let row = padded[(image * height + y * down.stride) * row_len..].as_ptr();
            for (x, address) in columns.zip(&mut table[index..]) {
                *address = row.wrapping_add(x * across.stride * channels);
            }
        });
    };
    let layout = RowLayout { segments: down.kernel, segment_stride: Some(row_len), group_stride: 0 };
    // SAFETY: the copy covers the reach of all windows, and the sink holds all output pixels.
    unsafe { Product::new(layout, job.weights, job.sink).run::<V>(cpu, job.output_pixels(), &locate) }
}

fn pad_row<V: Vector>(job: &Job, planar: bool, image: usize, y: usize, row: &mut [f32]) {
    let ([down, across], channels) = (job.axes, job.geometry.in_channels);
    let (left, skipped) = ((-across.origin).max(0) as usize, across.origin.max(0) as usize);
    let width = across.input.saturating_sub(skipped).min(across.reach().saturating_sub(left));
    if y >= down.input || width == 0 {
        return row.fill(0.0);
    }
    row[..left * channels].fill(0.0);
    row[(left + width) * channels..].fill(0.0);
    let row = &mut row[left * channels..][..width * channels];
    let plane_len = down.input * across.input;
    let (image, start) = (&job.input[image * plane_len * channels..], y * across.input + skipped);
    if !planar {
        return row.copy_from_slice(&image[start * channels..][..row.len()]);
    }
    let plane = move |channel: usize| &image[channel * plane_len + start..][..width];
    kernel!(
        V,
        if channels == 3 {
            let planes = plane(0).iter().zip(plane(1)).zip(plane(2));
            for (pixel, ((&red, &green), &blue)) in row.as_chunks_mut().0.iter_mut().zip(planes) {
                *pixel = [red, green, blue];
            }
        } else {
            for channel in 0..channels {
                for (pixel, &value) in row.chunks_exact_mut(channels).zip(plane(channel)) {
                    pixel[channel] = value;
                }
            }
        }
    );
}
