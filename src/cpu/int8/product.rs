//! A convolution as a product: the windows of a block of pixels are copied into rows, which meet the panels.

use std::ops::Range;

use bytemuck::cast_slice_mut;

use super::finish::Output;
use super::kernel::{CHUNK, COLUMNS, Lanes, Magnitudes, PANEL, ROWS, Sums, Tile, UNIT};
use super::panels::Panels;
use super::{Coding, Images};
use crate::Result;
use crate::cpu::cache::cache_floats;
use crate::cpu::tasks::{runs, volume};
use crate::cpu::window::Axis;
use crate::cpu::{Cpu, vectorize};

/// The tiles in a block of rows. With fewer, the weights are fetched too often; with more, the tasks are too few.
const TILES: [usize; 2] = [2, 16];
/// Up to this zero point, bytes are best left as they are: data of one sign allows longer runs of 16-bit sums.
const LOW_ZERO: u8 = 24;
/// Windows are copied in pieces of this length, which may overshoot.
const PIECE: usize = 32;

pub(super) fn convolve(cpu: &Cpu, panels: &Panels, input: Images<'_>, output: &Output<'_>) -> Result<()> {
    let (geometry, depth, kernel) = (panels.geometry, panels.depth, panels.kernel);
    let result = geometry.output(input.extent);
    let (pixels, width) = (result.pixels(), geometry.out_channels / geometry.groups);
    let flip = input.coding.flip_to(kernel.takes_signed_data);
    let coding = Coding { is_signed: kernel.takes_signed_data, zero: input.coding.zero ^ flip };
    let windows = Windows {
        bytes: input.bytes,
        axes: geometry.window.axes(input.extent, result),
        channels: geometry.in_channels,
        group_channels: geometry.in_channels / geometry.groups,
        stride: depth.next_multiple_of(CHUNK),
        flip,
        zero: coding.zero,
    };
    let (stride, chunks, marks) = (windows.stride, depth.div_ceil(CHUNK), depth / UNIT + 1);
    // A block of rows, a strip of weights and the next strip share the second-level cache.
    let cache = cache_floats() * size_of::<f32>();
    let strip_width =
        [COLUMNS, COLUMNS / 2].into_iter().find(|width| width * depth <= cache / 4).unwrap_or(PANEL);
    let most_tiles = (cache / 3 / (ROWS * stride)).clamp(TILES[0], TILES[1]);
    let blocks = pixels.div_ceil(ROWS * most_tiles);
    let (tiles, strips) = (pixels.div_ceil(ROWS * blocks), width.div_ceil(strip_width));
    let blocks = pixels.div_ceil(ROWS * tiles);
    let lens = [
        COLUMNS / PANEL * marks * size_of::<Lanes>(),
        tiles * ROWS * stride + CHUNK,
        tiles * chunks * size_of::<Magnitudes>(),
        tiles * ROWS * size_of::<i32>(),
    ];
    let centre = if kernel.surveys.is_some() && coding.zero > LOW_ZERO { coding.zero } else { 0 };
    // What the kernel adds to a sum for each 1 in its weights.
    let excess = -coding.steps(centre);
    let limits = &panels.limits[usize::from(centre != 0)];

    let threads = cpu.threads_for(volume([pixels, depth, geometry.out_channels]) / 2);
    let floats = lens.iter().sum::<usize>() / size_of::<f32>();
    cpu.for_each_in_workspace(
        threads,
        volume([blocks, geometry.groups, strips]),
        floats,
        &|task, workspace| {
            let (block, group, strip) =
                (task / strips / geometry.groups, task / strips % geometry.groups, task % strips);
            let first_pixel = block * tiles * ROWS;
            let (count, is_new) =
                ((tiles * ROWS).min(pixels - first_pixel), workspace.switch_to(task / strips));
            let (origins, rest) =
                cast_slice_mut::<f32, u8>(&mut workspace.floats[..floats]).split_at_mut(lens[0]);
            let (rows, rest) = rest.split_at_mut(lens[1]);
            let (peaks, row_sums) = rest.split_at_mut(lens[2]);
            let (origins, peaks, row_sums): (&mut [Lanes], &mut [Magnitudes], &mut [i32]) =
                (cast_slice_mut(origins), cast_slice_mut(peaks), cast_slice_mut(row_sums));

            let columns = strip * strip_width..width.min((strip + 1) * strip_width);
            let first_panel = group * panels.panels_per_group + columns.start / PANEL;
            let weights =
                &panels.bytes[first_panel * depth * PANEL..][..columns.len().next_multiple_of(PANEL) * depth];
            if let Some(surveys) = kernel.surveys.as_ref().filter(|_| centre != 0) {
                for (panel, origins) in
                    weights.chunks_exact(depth * PANEL).zip(origins.chunks_exact_mut(marks))
                {
                    // SAFETY: weights are packed only for an available kernel.
                    unsafe { (surveys.origins)(panel, centre, origins) };
                }
            }
            let channels = group * width + columns.start..group * width + columns.end;
            let zeros = panels.zeros.get(channels.clone()).unwrap_or_default();
            let columns = output.columns(channels, excess, &panels.sums[first_panel * PANEL..]);
            let mut sums = Sums([[0; COLUMNS]; ROWS]);
            for (index, tile) in runs(count, ROWS).enumerate() {
                let (rows, peaks) =
                    (&mut rows[tile.start * stride..], &mut peaks[index * chunks..][..chunks]);
                let (own, row_sums) =
                    (first_pixel + tile.start..first_pixel + tile.end, &mut row_sums[tile.clone()]);
                output.prefetch(own.clone(), &columns);
                if is_new {
                    vectorize(
                        cpu,
                        #[inline(always)]
                        || windows.copy(own.clone(), group, rows),
                    );
                    if let Some(surveys) = &kernel.surveys {
                        // SAFETY: as above.
                        unsafe { (surveys.peaks)(&rows[..tile.len() * stride], centre, peaks) };
                    }
                    if !zeros.is_empty() {
                        vectorize(
                            cpu,
                            #[inline(always)]
                            || sum_rows(rows, stride, coding, row_sums),
                        );
                    }
                }
                let factors = Tile {
                    data: &rows[..ROWS * stride],
                    rows: tile.len(),
                    centre,
                    weights,
                    depth,
                    ahead: weights.as_ptr().wrapping_add(weights.len() + index.min(3) * weights.len() / 4),
                    peaks,
                    limits: limits.get(first_panel * chunks..).unwrap_or_default(),
                    origins,
                };
                // SAFETY: as above.
                unsafe { (kernel.multiply)(&factors, &mut sums) };
                if !zeros.is_empty() {
                    vectorize(
                        cpu,
                        #[inline(always)]
                        || take_off_zeros(&mut sums, row_sums, zeros),
                    );
                }
                // SAFETY: no other task has these pixels and channels.
                unsafe { output.store(&sums, own, &columns) };
            }
        },
    )
}

#[inline(always)]
fn sum_rows(rows: &[u8], stride: usize, coding: Coding, sums: &mut [i32]) {
    for (sum, row) in sums.iter_mut().zip(rows.chunks_exact(stride)) {
        *sum = 0;
        for &byte in row {
            *sum = sum.wrapping_add(coding.steps(byte));
        }
    }
}

#[inline(always)]
fn take_off_zeros(sums: &mut Sums, row_sums: &[i32], zeros: &[i32]) {
    for (sums, row_sum) in sums.0.iter_mut().zip(row_sums) {
        for (sum, &zero) in sums.iter_mut().zip(zeros) {
            *sum = sum.wrapping_sub(row_sum.wrapping_mul(zero));
        }
    }
}

/// The input, as the rows that a kernel takes.
struct Windows<'a> {
    bytes: &'a [u8],
    axes: [Axis; 2],
    channels: usize,
    group_channels: usize,
    stride: usize,
    flip: u8,
    /// What padding is, once flipped.
    zero: u8,
}

impl Windows<'_> {
    /// Writes a row for each pixel, and perhaps a chunk of the row after them.
    #[inline(always)]
    fn copy(&self, pixels: Range<usize>, group: usize, rows: &mut [u8]) {
        let ([down, across], len) = (self.axes, self.group_channels);
        let taps_adjoin = across.dilation == 1 && len == self.channels;
        let line = pixels.start / across.output;
        let (mut image, mut y, mut x) =
            (line / down.output, line % down.output, pixels.start % across.output);
        let (spans, pitch) = ([down.span(), across.span()], across.input.wrapping_mul(self.channels));
        for index in 0..pixels.len() {
            let (row, mut done) = (&mut rows[index * self.stride..], 0);
            let (top, left) = (down.source(y, 0), across.source(x, 0));
            let covers = |start: usize, span: usize, extent: usize| start < extent && span <= extent - start;
            if taps_adjoin && covers(top, spans[0], down.input) && covers(left, spans[1], across.input) {
                let corner = (image * down.input + top) * pitch + left * len;
                for tap_y in 0..down.kernel {
                    let source = &self.bytes[corner + tap_y * down.dilation * pitch..];
                    self.copy_run(source, &mut row[done..], across.kernel * len);
                    done += across.kernel * len;
                }
            } else {
                done = self.copy_taps([image, y, x], group, taps_adjoin, row);
            }
            self.pad(&mut row[done..], self.stride - done);
            x += 1;
            if x == across.output {
                (x, y) = (0, y + 1);
                if y == down.output {
                    (y, image) = (0, image + 1);
                }
            }
        }
    }

    /// Writes any window up to its last tap inside the input, and says how long that is.
    #[inline(always)]
    fn copy_taps(&self, [image, y, x]: [usize; 3], group: usize, taps_adjoin: bool, row: &mut [u8]) -> usize {
        let ([down, across], len, mut done) = (self.axes, self.group_channels, 0);
        let columns = across.taps_inside(x);
        let together = if taps_adjoin { columns.len() } else { 1 };
        for tap_y in down.taps_inside(y) {
            let (line, mut tap_x) =
                ((image * down.input + down.source(y, tap_y)) * across.input, columns.start);
            while tap_x < columns.end {
                let start = (tap_y * across.kernel + tap_x) * len;
                self.pad(&mut row[done..], start - done);
                let source = (line + across.source(x, tap_x)) * self.channels + group * len;
                self.copy_run(&self.bytes[source..], &mut row[start..], together * len);
                (done, tap_x) = (start + together * len, tap_x + together);
            }
        }
        done
    }

    #[inline(always)]
    fn pad(&self, target: &mut [u8], len: usize) {
        match len {
            0 => {}
            1..=CHUNK => target[..CHUNK].fill(self.zero),
            _ => target[..len].fill(self.zero),
        }
    }

    #[inline(always)]
    fn copy_run(&self, source: &[u8], target: &mut [u8], len: usize) {
        let Some(source) = source.get(..len.next_multiple_of(PIECE)) else {
            return target.iter_mut().zip(&source[..len]).for_each(|(slot, byte)| *slot = byte ^ self.flip);
        };
        let targets = target[..source.len()].as_chunks_mut::<PIECE>().0;
        for (target, &(mut piece)) in targets.iter_mut().zip(source.as_chunks::<PIECE>().0) {
            for byte in &mut piece {
                *byte ^= self.flip;
            }
            *target = piece;
        }
    }
}
