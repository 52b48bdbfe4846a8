//! What becomes of a tile of integer sums.

use std::marker::PhantomData;
use std::ops::Range;
use std::slice;

use super::elements::Combination;
use super::kernel::{COLUMNS, ROWS, Sums};
use super::{Grid, Table, leading, store_leading};
use crate::cpu::simd::{Vector, dispatch, prefetch};
use crate::cpu::tail::{Place, Sink};
use crate::cpu::tasks::{runs, volume};
use crate::cpu::{Cpu, Tail, vectorize};

/// A result is `(sum + offset) * scale + bias`. Each list has an item for each channel, one for all, or none.
pub struct Finish<'a> {
    pub offsets: &'a [i32],
    pub scales: &'a [f32],
    pub bias: &'a [f32],
    pub target: Target<'a>,
}

pub enum Target<'a> {
    /// Only the offsets apply.
    Sums(&'a mut [i32]),
    Floats(&'a mut [f32], Tail<'a>),
    /// The result is rounded to the grid. Then the addend applies, and last the table.
    Bytes {
        bytes: &'a mut [u8],
        grid: Grid,
        addend: Option<Addend<'a>>,
        table: Option<&'a Table>,
    },
}

/// Bytes that are laid out like the output.
#[derive(Clone, Copy)]
pub struct Addend<'a> {
    pub bytes: &'a [u8],
    pub grid: Grid,
    /// What the sum is rounded to.
    pub result: Grid,
}

/// A [`Finish`] that tasks share. They write to different places.
pub(super) struct Output<'a> {
    cpu: &'a Cpu,
    pixels: usize,
    channels: usize,
    offsets: &'a [i32],
    scales: &'a [f32],
    bias: &'a [f32],
    place: Destination<'a>,
    borrow: PhantomData<&'a mut [u8]>,
}

// SAFETY: the method that writes is unsafe, and its callers keep places apart.
unsafe impl Sync for Output<'_> {}

enum Destination<'a> {
    Sums(*mut i32),
    Floats(Sink<'a>),
    Bytes(*mut u8, Rounding<'a>),
}

#[derive(Clone, Copy)]
struct Rounding<'a> {
    grid: Grid,
    addend: Option<(&'a [u8], Combination)>,
    table: Option<&'a Table>,
}

/// The parameters of a tile's channels. For bytes, they give multiples of the grid's scale.
#[repr(C, align(64))]
pub(super) struct Columns {
    offsets: [i32; COLUMNS],
    scales: [f32; COLUMNS],
    bias: [f32; COLUMNS],
    channels: Range<usize>,
}

impl Columns {
    #[inline(always)]
    fn scaled(&self, sums: &[i32; COLUMNS], column: usize) -> f32 {
        sums[column].wrapping_add(self.offsets[column]) as f32 * self.scales[column] + self.bias[column]
    }
}

impl<'a> Output<'a> {
    pub fn new(cpu: &'a Cpu, finish: Finish<'a>, pixels: usize, channels: usize) -> Self {
        let Finish { offsets, scales, bias, target } = finish;
        assert!([offsets.len(), scales.len(), bias.len()].iter().all(|&len| len <= 1 || len == channels));
        let (len, place) = match target {
            Target::Sums(sums) => (sums.len(), Destination::Sums(sums.as_mut_ptr())),
            Target::Floats(floats, tail) => {
                (floats.len(), Destination::Floats(Sink::new(floats, channels, None, tail)))
            }
            Target::Bytes { bytes, grid, addend, table } => {
                assert!(addend.is_none_or(|addend| addend.bytes.len() == bytes.len()));
                let addend =
                    addend.map(|addend| (addend.bytes, Combination::sum([grid, addend.grid], addend.result)));
                (bytes.len(), Destination::Bytes(bytes.as_mut_ptr(), Rounding { grid, addend, table }))
            }
        };
        assert_eq!(len, volume([pixels, channels]));
        Self { cpu, pixels, channels, offsets, scales, bias, place, borrow: PhantomData }
    }

    /// For sums that are too high by `excess` times the sum of their weights.
    pub fn columns(&self, channels: Range<usize>, excess: i32, weight_sums: &[i32]) -> Columns {
        fn spread<T: Copy>(values: &[T], channels: &Range<usize>, neutral: T) -> [T; COLUMNS] {
            let mut spread = [values.first().copied().unwrap_or(neutral); COLUMNS];
            if values.len() > 1 {
                spread[..channels.len()].copy_from_slice(&values[channels.clone()]);
            }
            spread
        }
        assert!(channels.end <= self.channels && channels.len() <= COLUMNS);
        let mut columns = Columns {
            offsets: spread(self.offsets, &channels, 0),
            scales: spread(self.scales, &channels, 1.0),
            bias: spread(self.bias, &channels, 0.0),
            channels,
        };
        for (offset, sum) in columns.offsets.iter_mut().zip(weight_sums) {
            *offset = offset.wrapping_sub(sum.wrapping_mul(excess));
        }
        if let Destination::Bytes(_, Rounding { grid, .. }) = self.place {
            columns.scales = columns.scales.map(|scale| scale / grid.scale);
            columns.bias = columns.bias.map(|bias| bias / grid.scale);
        }
        columns
    }

    /// # Safety
    /// No other thread uses these channels of these pixels.
    pub unsafe fn store(&self, sums: &Sums, pixels: Range<usize>, columns: &Columns) {
        assert!(pixels.end <= self.pixels && columns.channels.end <= self.channels);
        let (sums, width) = (&sums.0[..pixels.len()], columns.channels.len());
        let offset = |row: usize| (pixels.start + row) * self.channels + columns.channels.start;
        match self.place {
            Destination::Sums(output) => {
                for (row, sums) in sums.iter().enumerate() {
                    // SAFETY: it lies inside the output, and is the caller's.
                    let target = unsafe { slice::from_raw_parts_mut(output.add(offset(row)), width) };
                    for (slot, (sum, &offset)) in target.iter_mut().zip(sums.iter().zip(&columns.offsets)) {
                        *slot = sum.wrapping_add(offset);
                    }
                }
            }
            Destination::Floats(ref sink) => {
                let mut floats = [[0.0; COLUMNS]; ROWS];
                vectorize(
                    self.cpu,
                    #[inline(always)]
                    || scale(sums, columns, &mut floats),
                );
                dispatch!(self.cpu, V => for part in runs(width, V::TILE_COLUMNS) {
                    let (offset, channel) = (offset(0) + part.start, columns.channels.start + part.start);
                    let place = Place { offset, stride: self.channels, channel, width: part.len() };
                    let source = floats.as_flattened()[part.start..].as_ptr();
                    // SAFETY: as above, and `floats` has whole vectors for each pixel.
                    unsafe { sink.finish_from::<V>(source, COLUMNS, place, sums.len()) };
                });
            }
            Destination::Bytes(output, ref rounding) => {
                let place = Place { offset: offset(0), stride: self.channels, channel: 0, width };
                let store = match width {
                    ..=16 => Rounding::store::<16>,
                    17..=32 => Rounding::store::<32>,
                    _ => Rounding::store::<COLUMNS>,
                };
                // SAFETY: as above.
                unsafe { store(rounding, self.cpu, sums, columns, output, place) };
            }
        }
    }

    /// Starts to fetch what [`Output::store`] will touch.
    pub fn prefetch(&self, pixels: Range<usize>, columns: &Columns) {
        let offset = pixels.start * self.channels + columns.channels.start;
        match &self.place {
            Destination::Sums(_) => {}
            Destination::Floats(sink) => {
                let (channel, width) = (columns.channels.start, columns.channels.len());
                sink.prefetch(Place { offset, stride: self.channels, channel, width }, pixels.len());
            }
            Destination::Bytes(output, rounding) => {
                for at in (0..pixels.len()).map(|row| offset + row * self.channels) {
                    prefetch(output.wrapping_add(at).cast());
                    if let Some((addend, _)) = rounding.addend {
                        prefetch(addend.as_ptr().wrapping_add(at).cast());
                    }
                }
            }
        }
    }
}

#[inline(always)]
fn scale(sums: &[[i32; COLUMNS]], columns: &Columns, floats: &mut [[f32; COLUMNS]; ROWS]) {
    for (floats, sums) in floats.iter_mut().zip(sums) {
        for column in 0..COLUMNS {
            floats[column] = columns.scaled(sums, column);
        }
    }
}

impl Rounding<'_> {
    /// Computes `N` columns, which are at least as many as the place is wide.
    ///
    /// # Safety
    /// The place has a row in `output` for each row of sums, and no other thread uses it.
    unsafe fn store<const N: usize>(
        &self,
        cpu: &Cpu,
        sums: &[[i32; COLUMNS]],
        columns: &Columns,
        output: *mut u8,
        place: Place,
    ) {
        // SAFETY: the caller's contract.
        let target = move |at: usize| unsafe { slice::from_raw_parts_mut(output.add(at), place.width) };
        // A loop of its own for each case keeps its constants in registers.
        macro_rules! each_row {
            (|$at:ident| $before:expr, |$row:pat_param, $column:ident, $steps:ident| $wide_byte:expr) => {
                vectorize(
                    cpu,
                    #[inline(always)]
                    move || {
                        for (row, sums) in sums.iter().enumerate() {
                            let $at = place.offset + row * place.stride;
                            let ($row, mut wide, mut bytes) = ($before, [0; N], [0; N]);
                            for $column in 0..N {
                                let $steps = columns.scaled(sums, $column);
                                wide[$column] = $wide_byte;
                            }
                            for column in 0..N {
                                bytes[column] = wide[column] as u8;
                            }
                            store_leading(bytes, target($at));
                        }
                    },
                )
            };
        }
        let grid = self.grid;
        match self.addend {
            Some((addend, sum)) => each_row!(|at| leading::<N>(&addend[at..]), |terms, column, steps| {
                sum.add(grid.nearest(steps), terms[column])
            }),
            None => each_row!(|at| (), |(), column, steps| grid.wide_byte(steps)),
        }
        if let Some(table) = self.table {
            for row in 0..sums.len() {
                let bytes = target(place.offset + row * place.stride);
                bytes.iter_mut().for_each(|byte| *byte = table[usize::from(*byte)]);
            }
        }
    }
}
