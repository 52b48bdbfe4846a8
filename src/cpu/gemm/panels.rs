//! The right-hand side of a product, packed so that a tile kernel reads it in order.

use std::sync::OnceLock;

use super::strassen::Balance;
use crate::Result;
use crate::cpu::Cpu;
use crate::cpu::simd::{LINE, Vector, dispatch, kernel};
use crate::cpu::tasks::{STREAM_CHUNK, runs, volume};
use crate::cpu::transpose::transpose_block;
use crate::memory::Block;

/// Matrices laid out as `[group][panel][depth][LINE]`: a panel is sixteen columns, padded with zeros. The
/// layout is the same on every ISA; a wide tile reads several panels at once.
pub(in crate::cpu) struct Panels {
    values: Block<f32>,
    pub shape: PanelShape,
    /// Only a layer's weights have one, which is measured when it is first needed.
    balance: Option<OnceLock<Option<Box<Balance>>>>,
}

#[derive(Clone, Copy)]
pub(in crate::cpu) struct PanelShape {
    pub groups: usize,
    pub depth: usize,
    /// In each group.
    pub columns: usize,
}

impl PanelShape {
    pub fn floats(&self) -> usize {
        volume([self.groups, self.panels(), self.lines(), LINE])
    }

    /// Lines from one panel to the next. At a multiple of 4 KB, the panels that a tile reads side by side
    /// would compete for the same sets of the first-level cache.
    #[inline(always)]
    fn lines(&self) -> usize {
        if self.depth < 64 { self.depth } else { self.depth | 1 }
    }

    fn panels(&self) -> usize {
        self.columns.div_ceil(LINE)
    }
}

/// How the values to pack are laid out, in each group.
#[derive(Clone, Copy)]
pub(in crate::cpu) enum Unpacked<'a> {
    /// `[depth][column]`, and a factor for all.
    Rows { scale: f32 },
    /// `[column][channel][tap]`, and a factor for each column or for all.
    Filters { order: TapOrder, scales: Option<&'a [f32]>, scale: f32 },
}

impl Unpacked<'_> {
    pub fn matrix(is_transposed: bool, scale: f32) -> Self {
        if is_transposed {
            Self::Filters { order: TapOrder::MATRIX, scales: None, scale }
        } else {
            Self::Rows { scale }
        }
    }
}

/// The depth of packed filters is `[run of channels][tap][channel]`.
#[derive(Clone, Copy)]
pub(in crate::cpu) struct TapOrder {
    pub taps: usize,
    /// Channels in a run. It divides their number.
    pub run: usize,
}

impl TapOrder {
    /// For a matrix with a row for each output.
    pub const MATRIX: Self = Self { taps: 1, run: 1 };

    /// Lines from the start of a panel to a channel's first tap.
    #[inline(always)]
    pub fn line(&self, channel: usize) -> usize {
        channel / self.run * self.run * self.taps + channel % self.run
    }
}

impl Panels {
    pub fn of_weights(
        cpu: &Cpu,
        shape: PanelShape,
        order: TapOrder,
        weights: &[f32],
        scales: Option<&[f32]>,
    ) -> Result<Self> {
        assert!(scales.is_none_or(|scales| scales.len() == shape.groups * shape.columns));
        let memory = Block::for_overwrite(shape.floats())?;
        let panels = Self::pack(cpu, shape, Unpacked::Filters { order, scales, scale: 1.0 }, weights, memory);
        Ok(Self { balance: Some(OnceLock::new()), ..panels })
    }

    pub fn pack(
        cpu: &Cpu,
        shape: PanelShape,
        layout: Unpacked,
        source: &[f32],
        mut values: Block<f32>,
    ) -> Self {
        let PanelShape { groups, depth, columns } = shape;
        assert_eq!((source.len(), values.len()), (volume([groups, depth, columns]), shape.floats()));
        if !values.is_empty() {
            let panel_len = shape.lines() * LINE;
            let together = (4 * STREAM_CHUNK).div_ceil(panel_len);
            cpu.for_chunks(&mut values, together * panel_len, |task, chunk| {
                for (index, panel) in (task * together..).zip(chunk.chunks_exact_mut(panel_len)) {
                    let panel = &mut panel[..depth * LINE];
                    dispatch!(cpu, V => pack_panel::<V>(shape, layout, source, index, panel));
                }
            });
        }
        Self { values, shape, balance: None }
    }

    /// Gives nothing for a matrix that must be multiplied the plain way.
    pub(super) fn balance(
        &self,
        measure: impl FnOnce() -> Result<Option<Balance>>,
    ) -> Result<Option<&Balance>> {
        let Some(known) = &self.balance else { return Ok(None) };
        if known.get().is_none() {
            // Whoever else measured meanwhile found the same.
            let _ = known.set(measure()?.map(Box::new));
        }
        Ok(known.get().and_then(Option::as_deref))
    }

    /// The lines of a panel, counted through all groups.
    #[inline(always)]
    pub fn panel(&self, index: usize) -> &[[f32; LINE]] {
        self.values[index * self.stride()..][..self.shape.depth * LINE].as_chunks().0
    }

    /// Floats from one panel to the next.
    #[inline(always)]
    pub fn stride(&self) -> usize {
        self.shape.lines() * LINE
    }

    /// The address of a column's first value. It is in bounds if the group and the column are.
    #[inline(always)]
    pub fn column(&self, group: usize, column: usize) -> *const f32 {
        let panel = group * self.shape.panels() + column / LINE;
        self.values.as_ptr().wrapping_add(panel * self.stride() + column % LINE)
    }
}

/// Floats from the start of a panel to the `n`th vector of a tile that starts there.
#[inline(always)]
pub(in crate::cpu) fn vector_offset<V: Vector>(n: usize, panel_stride: usize) -> usize {
    n * V::LANES / LINE * panel_stride + n * V::LANES % LINE
}

fn pack_panel<V: Vector>(
    shape: PanelShape,
    layout: Unpacked,
    source: &[f32],
    index: usize,
    panel: &mut [f32],
) {
    let PanelShape { depth, columns, .. } = shape;
    let (group, column) = (index / shape.panels(), index % shape.panels() * LINE);
    let (first, width) = (group * columns + column, LINE.min(columns - column));
    match layout {
        Unpacked::Rows { scale } => {
            pack_rows::<V>(&source[group * depth * columns + column..], columns, width, scale, panel)
        }
        Unpacked::Filters { order, scales, scale } => {
            let mut factors = [0.0; LINE];
            match scales {
                Some(scales) => factors[..width].copy_from_slice(&scales[first..first + width]),
                None => factors[..width].fill(scale),
            }
            pack_filters::<V>(&source[first * depth..][..width * depth], order, &factors, panel);
        }
    }
}

fn pack_rows<V: Vector>(source: &[f32], stride: usize, width: usize, scale: f32, panel: &mut [f32]) {
    kernel!(
        V,
        for (row, line) in source.chunks(stride).zip(panel.as_chunks_mut::<LINE>().0) {
            for lane in (0..LINE).step_by(V::LANES) {
                (V::read(&row[lane.min(width)..width]) * V::splat(scale)).write(&mut line[lane..]);
            }
        }
    );
}

fn pack_filters<V: Vector>(filters: &[f32], order: TapOrder, factors: &[f32; LINE], panel: &mut [f32]) {
    const BATCH: usize = 64;
    let lines = panel.as_chunks_mut::<LINE>().0;
    let depth = lines.len();
    let mut turned = [[0.0; LINE]; BATCH];
    let (mut run_start, mut channel, mut tap) = (0, 0, 0);
    kernel!(
        V,
        for run in runs(depth, BATCH) {
            let size = [filters.len() / depth, run.len()];
            // SAFETY: there are at most `LINE` filters of `depth` values, and the run has at most `BATCH`.
            unsafe {
                transpose_block::<V>(
                    filters.as_ptr().add(run.start),
                    depth,
                    turned.as_mut_ptr().cast(),
                    LINE,
                    size,
                )
            };
            for values in &turned[..run.len()] {
                let line = &mut lines[run_start + tap * order.run + channel];
                for lane in (0..LINE).step_by(V::LANES) {
                    (V::read(&values[lane..]) * V::read(&factors[lane..])).write(&mut line[lane..]);
                }
                tap += 1;
                if tap == order.taps {
                    (channel, tap) = (channel + 1, 0);
                }
                if channel == order.run {
                    (run_start, channel) = (run_start + order.taps * order.run, 0);
                }
            }
        }
    );
}
