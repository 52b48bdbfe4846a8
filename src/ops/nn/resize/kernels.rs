//! Applying taps: to two axes at once for the common filters, and otherwise to one.

use super::taps::Taps;
use crate::ops::prelude::*;

const LINES_PER_TASK: usize = 64;

/// Resizes the middle axis of `[outer, len, inner]`.
pub(super) fn along_axis<T: Real>(
    cpu: &Cpu,
    [_, len, inner]: [usize; 3],
    taps: &Taps<T>,
    input: &[T],
    output: &mut [T],
) {
    let (each, resized) = (taps.each, taps.pixels.len() / taps.each);
    let taps_of = |position| row(&taps.pixels, position, each).iter().zip(row(&taps.weights, position, each));
    if inner == 1 {
        return for_rows(cpu, output, resized, resized * each, |index, line| {
            let source = row(input, index, len);
            for (position, slot) in line.iter_mut().enumerate() {
                *slot = taps_of(position).map(|(&pixel, &weight)| source[pixel] * weight).sum();
            }
        });
    }
    for_rows(
        cpu,
        output,
        inner,
        inner.saturating_mul(each),
        #[inline(always)]
        |index, line| {
            line.fill(T::zero());
            for (&pixel, &weight) in taps_of(index % resized) {
                update(line, row(input, index / resized * len + pixel, inner), |total, value| {
                    total + weight * value
                });
            }
        },
    );
}

/// For one tap along each axis.
pub(super) fn pick<T: Real>(
    cpu: &Cpu,
    [image, result]: [Image; 2],
    [down, across]: [&Taps<T>; 2],
    input: &[T],
    output: &mut [T],
) {
    let (columns, inner) = (&*across.pixels, image.inner);
    let doubles =
        columns.len() == 2 * image.size[2] && columns.iter().enumerate().all(|(x, &column)| column == x / 2);
    for_rows(
        cpu,
        output,
        result.line_len(),
        0,
        #[inline(always)]
        |index, line| {
            let [plane, _, y] = result.locate_line(index);
            let source = image.line(input, [plane, 0, down.pixels[y]]);
            if inner > 1 {
                for (pixel, &column) in line.chunks_exact_mut(inner).zip(columns) {
                    update(pixel, row(source, column, inner), |_, value| value);
                }
            } else if doubles {
                // With a constant factor, the compiler uses vectors.
                line.as_chunks_mut().0.iter_mut().zip(source).for_each(|(pair, &value)| *pair = [value; 2]);
            } else {
                line.iter_mut().zip(columns).for_each(|(slot, &column)| *slot = source[column]);
            }
        },
    );
}

/// For two neighbouring taps along each axis.
pub(super) fn blend_planes<T: Real>(
    cpu: &Cpu,
    [image, result]: [Image; 2],
    [down, across]: [&Taps<T>; 2],
    input: &[T],
    output: &mut [T],
) -> Result<()> {
    let (columns, weights) = (across.pixels.as_chunks().0, across.weights.as_chunks().0);
    let len = result.line_len();
    try_for_rows(
        cpu,
        output,
        LINES_PER_TASK * len,
        0,
        #[inline(always)]
        |task, lines| {
            // The two source lines, resized along their width, serve all output lines between them.
            let (mut resized, mut held) = (cpu.scratch(2 * len)?, [None; 2]);
            for (index, line) in (task * LINES_PER_TASK..).zip(lines.chunks_exact_mut(len)) {
                let [plane, _, y] = result.locate_line(index);
                let [top, bottom] = down.pixels.as_chunks().0[y];
                for y in [top, bottom] {
                    if held[y % 2].replace([plane, y]) != Some([plane, y]) {
                        let source = image.line(input, [plane, 0, y]);
                        resize_line(source, columns, weights, row_mut(&mut resized, y % 2, len));
                    }
                }
                let (above, below) = (row(&resized, top % 2, len), row(&resized, bottom % 2, len));
                blend([above, below], down.weights.as_chunks().0[y], line);
            }
            Ok(())
        },
    )
}

#[inline(always)]
fn blend<T: Real>([first, second]: [&[T]; 2], weights: [T; 2], output: &mut [T]) {
    for ((slot, &first), &second) in output.iter_mut().zip(first).zip(second) {
        *slot = weights[0] * first + weights[1] * second;
    }
}

/// Each pixel of `line` blends two `columns` of `source`.
#[inline(always)]
fn resize_line<T: Real>(source: &[T], columns: &[[usize; 2]], weights: &[[T; 2]], line: &mut [T]) {
    let (channels, taps) = (line.len() / columns.len(), columns.iter().zip(weights));
    if channels == 1 {
        for (slot, (&[left, right], weights)) in line.iter_mut().zip(taps) {
            *slot = weights[0] * source[left] + weights[1] * source[right];
        }
    } else {
        for (pixel, (&[left, right], &weights)) in line.chunks_exact_mut(channels).zip(taps) {
            blend([row(source, left, channels), row(source, right, channels)], weights, pixel);
        }
    }
}
