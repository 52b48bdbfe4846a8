//! What a kernel for integer products is given, and the choice of one.

use std::sync::OnceLock;

use super::{Coding, Filters, Finish, Images, Target, Weights, dot};
use crate::Result;
use crate::cpu::{ConvGeometry, Cpu, Extent, Isa, Window};

/// The rows and the columns of a tile.
pub(super) const ROWS: usize = 6;
pub(super) const COLUMNS: usize = 64;
/// Columns whose weights lie together: four neighbouring ones of each column, then the next four of each.
pub(super) const PANEL: usize = 16;
pub(super) const QUAD: usize = 4;
/// The depth of weights is a multiple of this.
pub(super) const UNIT: usize = 16;
/// The depth of data is a multiple of this.
pub(super) const CHUNK: usize = 64;

#[repr(align(64))]
pub(super) struct Sums(pub [[i32; COLUMNS]; ROWS]);

/// The factors of a tile.
#[derive(Clone, Copy)]
#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code, reason = "only an x86 kernel makes surveys"))]
pub(super) struct Tile<'a> {
    /// Always [`ROWS`] rows, of which only the first `rows` need to be multiplied.
    pub data: &'a [u8],
    pub rows: usize,
    /// What is taken off each byte of data. Only a kernel with [`Surveys`] is given anything but 0.
    pub centre: u8,
    /// Whole panels, as signed bytes.
    pub weights: &'a [u8],
    pub depth: usize,
    /// Where to fetch a quarter as many weights from, for a later tile. It need not be valid.
    pub ahead: *const u8,
    /// What [`Surveys`] found, for each chunk of the data and of each panel.
    pub peaks: &'a [Magnitudes],
    pub limits: &'a [Magnitudes],
    pub origins: &'a [Lanes],
}

/// Measures of a chunk of data, or their limits. Only the kernel knows which is which.
pub(super) type Magnitudes = [[u16; 2]; 8];
/// Two sums for each column of a panel.
pub(super) type Lanes = [i16; 2 * PANEL];

impl Tile<'_> {
    pub fn stride(&self) -> usize {
        self.depth.next_multiple_of(CHUNK)
    }

    pub fn panels(&self) -> usize {
        self.weights.len() / (self.depth * PANEL)
    }

    /// What the kernels' raw pointers rely on.
    pub fn assert_valid(&self) {
        assert!(self.depth.is_multiple_of(UNIT) && self.data.len() == ROWS * self.stride());
        assert!(self.panels() <= COLUMNS / PANEL);
    }
}

/// Its functions may be called only if `is_available`.
pub(super) struct Kernel {
    pub name: &'static str,
    pub is_available: fn() -> bool,
    pub takes_signed_data: bool,
    /// Overwrites the tile's sums.
    pub multiply: unsafe fn(&Tile<'_>, &mut Sums),
    pub surveys: Option<Surveys>,
    pub is_proven: OnceLock<bool>,
}

/// For a kernel that has to know the size of its factors.
pub(super) struct Surveys {
    /// The limits of a panel's chunks, for data whose centre is 0 or is not.
    pub limits: unsafe fn(panel: &[u8], limits: [&mut [Magnitudes]; 2]),
    pub peaks: unsafe fn(rows: &[u8], centre: u8, peaks: &mut [Magnitudes]),
    /// A panel's product with the centre, before each unit and after the last.
    pub origins: unsafe fn(panel: &[u8], centre: u8, origins: &mut [Lanes]),
}

/// Calls `$function::<.., R>` with a tile height that covers `$rows`.
macro_rules! with_rows {
    ($function:ident $(::<$($generic:tt),+>)?[$rows:expr] $arguments:tt) => {
        match $rows {
            1 => $function::<$($($generic,)+)? 1> $arguments,
            2 => $function::<$($($generic,)+)? 2> $arguments,
            3 | 4 => $function::<$($($generic,)+)? 4> $arguments,
            _ => $function::<$($($generic,)+)? 6> $arguments,
        }
    };
}
pub(super) use with_rows;

impl Kernel {
    /// Those that this processor runs within `isa`, the fastest first. The portable one is not among them.
    pub fn tuned(isa: Isa) -> impl Iterator<Item = &'static Self> {
        let kernels: &[_] = &[
            #[cfg(target_arch = "x86_64")]
            (isa == Isa::Avx512).then_some(&dot::x86::AVX512_VNNI),
            #[cfg(target_arch = "x86_64")]
            Some(&dot::x86::AVX_VNNI),
            #[cfg(target_arch = "x86_64")]
            Some(&super::pairs::AVX2),
            #[cfg(target_arch = "aarch64")]
            Some(&dot::arm::DOT_PRODUCT),
            #[cfg(target_arch = "aarch64")]
            Some(&dot::arm::NEON),
        ];
        let usable = |kernel: &&Self| isa != Isa::Portable && (kernel.is_available)();
        Vec::from_iter(kernels.iter().flatten().copied().filter(usable)).into_iter()
    }

    /// A kernel is not chosen before it has agreed with the portable one on this very processor.
    pub fn best(cpu: &Cpu) -> Result<&'static Self> {
        for kernel in Self::tuned(cpu.isa()) {
            if kernel.is_proven.get().is_none() {
                let agrees = kernel.trial(cpu)? == dot::PORTABLE.trial(cpu)?;
                if kernel.is_proven.set(agrees).is_ok() && !agrees {
                    log::warn!(
                        "the {} kernel for integers gives wrong sums here, and is not used",
                        kernel.name
                    );
                }
            }
            if kernel.is_proven.get() == Some(&true) {
                return Ok(kernel);
            }
        }
        Ok(&dot::PORTABLE)
    }

    /// A product with a partial tile in each direction, in which some rows are faint and some span all bytes.
    fn trial(&'static self, cpu: &Cpu) -> Result<Vec<i32>> {
        const SIZES: [usize; 3] = [ROWS + 2, CHUNK + UNIT, COLUMNS + 3 * PANEL];
        let ([rows, depth, columns], cpu) = (SIZES, &cpu.serial());
        let scattered = |at: usize| ((at as u32).wrapping_mul(0x9e37_79b9) >> 24) as u8;
        let data = Vec::from_iter(
            (0..rows * depth).map(|at| scattered(at) >> if at < ROWS * depth { 4 } else { 0 }),
        );
        let bytes = Vec::from_iter((0..columns * depth).map(|at| scattered(7 * at)));
        let geometry =
            ConvGeometry { in_channels: depth, out_channels: columns, groups: 1, window: Window::POINT };
        let filters = Filters { bytes: &bytes, are_columns: false, is_signed: true, zeros: &[0] };
        let (extent, coding) =
            (Extent { batch: 1, height: 1, width: rows }, Coding { is_signed: false, zero: 3 });
        let mut sums = vec![0; rows * columns];
        let finish = Finish { offsets: &[], scales: &[], bias: &[], target: Target::Sums(&mut sums) };
        Weights::pack_for(self, cpu, geometry, filters)?.run(
            cpu,
            Images { bytes: &data, extent, coding },
            finish,
        )?;
        Ok(sums)
    }
}
