//! A pointwise layer that finds its channels in several arrays, so that joining and splitting them copies nothing.

use std::ops::Range;

use smallvec::SmallVec;

use crate::Result;
use crate::cpu::Cpu;
use crate::cpu::gemm::panels::Panels;
use crate::cpu::gemm::product::{Product, RowLayout};
use crate::cpu::simd::{LINE, Vector};
use crate::cpu::tail::Sink;

/// Some channels of an NHWC array.
pub struct Part<'a> {
    pub values: &'a [f32],
    pub channels: Range<usize>,
}

impl Part<'_> {
    /// Each part has a multiple of this many channels. Shorter runs would cost more than the copy.
    pub const GRAIN: usize = LINE;
}

pub(super) fn run<V: Vector>(
    cpu: &Cpu,
    weights: &Panels,
    parts: &[Part],
    pixels: usize,
    sink: Sink,
) -> Result<()> {
    if pixels == 0 {
        return Ok(());
    }
    let divides = |len: &usize| parts.iter().all(|part| part.channels.len().is_multiple_of(*len));
    let len =
        (1..=parts[0].channels.len() / Part::GRAIN).rev().map(|grains| grains * Part::GRAIN).find(divides);
    let len = len.expect("parts are made of whole grains");
    let mut segments = SmallVec::<[(&[f32], usize); 16]>::new();
    for Part { values, channels } in parts {
        assert!(values.len().is_multiple_of(pixels) && channels.end <= values.len() / pixels);
        segments.extend(channels.clone().step_by(len).map(|first| (&values[first..], values.len() / pixels)));
    }
    assert_eq!(segments.len() * len, weights.shape.depth);
    let locate = |rows: Range<usize>, table: &mut [*const f32]| {
        for ((values, stride), addresses) in segments.iter().zip(table.chunks_exact_mut(rows.len())) {
            rows.clone()
                .zip(addresses)
                .for_each(|(row, address)| *address = values.as_ptr().wrapping_add(row * stride));
        }
    };
    let layout = RowLayout { segments: segments.len(), segment_stride: None, group_stride: 0 };
    // SAFETY: each segment lies inside the pixels of its array, and the sink holds as many pixels.
    unsafe { Product::new(layout, weights, sink).run::<V>(cpu, pixels, &locate) }
}
