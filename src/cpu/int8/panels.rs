//! Weights in the one layout that all kernels for integer products read.

use super::Filters;
use super::kernel::{CHUNK, Kernel, Magnitudes, PANEL, QUAD, UNIT};
use crate::Result;
use crate::cpu::tasks::{Shared, volume};
use crate::cpu::{ConvGeometry, Cpu, vectorize};
use crate::memory::Block;

pub(super) struct Panels {
    pub kernel: &'static Kernel,
    /// Groups that are narrower than a panel have been joined, with zeros between them.
    pub geometry: ConvGeometry,
    /// A group's taps times its channels, in that order, and padding.
    pub depth: usize,
    pub panels_per_group: usize,
    /// Signed.
    pub bytes: Block<u8>,
    /// Of each column's bytes, padding included.
    pub sums: Block<i32>,
    /// The filters' zero points as signed bytes, or nothing if all are 0.
    pub zeros: Block<i32>,
    /// For each panel, those for data whose centre is 0, and those for other data.
    pub limits: [Block<Magnitudes>; 2],
}

impl Panels {
    pub fn pack(
        kernel: &'static Kernel,
        cpu: &Cpu,
        given: ConvGeometry,
        filters: Filters<'_>,
    ) -> Result<Self> {
        let (inputs, outputs, taps) =
            (given.in_channels / given.groups, given.out_channels / given.groups, given.window.taps());
        let joined = (1..=PANEL / outputs).rfind(|&count| given.groups.is_multiple_of(count)).unwrap_or(1);
        let geometry = ConvGeometry { groups: given.groups / joined, ..given };
        let depth = volume([taps, joined, inputs]).next_multiple_of(UNIT);
        let panels_per_group = (joined * outputs).div_ceil(PANEL);
        let (panels, chunks) = (
            geometry.groups * panels_per_group,
            kernel.surveys.as_ref().map_or(0, |_| depth.div_ceil(CHUNK)),
        );

        let flip = filters.coding(0).flip_to(true);
        let has_zeros = filters.zeros.iter().any(|&zero| zero != flip);
        let zero = |filter: usize| filters.coding(filter).zero ^ flip;
        let zeros =
            (0..if has_zeros { given.out_channels } else { 0 }).map(|filter| i32::from(zero(filter) as i8));
        let (zeros, mut sums) = (Block::collect(zeros)?, Block::<i32>::zeroed(panels * PANEL)?);
        let mut limits = [Block::<Magnitudes>::zeroed(panels * chunks)?, Block::zeroed(panels * chunks)?];
        let mut bytes = Block::for_overwrite(volume([panels, depth, PANEL]))?;

        let [filter_stride, weight_stride] = filters.strides(given.out_channels);
        let shared = (Shared(sums.as_mut_ptr()), limits.each_mut().map(|limits| Shared(limits.as_mut_ptr())));
        cpu.for_chunks(&mut bytes, depth * PANEL, |index, panel| {
            let (group, first) = (index / panels_per_group, index % panels_per_group * PANEL);
            let place = |column: usize, at: usize| at / QUAD * QUAD * PANEL + column * QUAD + at % QUAD;
            panel.fill(0);
            for column in 0..PANEL.min(joined * outputs - first) {
                let (filter, member) =
                    (group * joined * outputs + first + column, (first + column) / outputs);
                if joined > 1 {
                    (0..taps * joined * inputs).for_each(|at| panel[place(column, at)] = zero(filter));
                }
                for tap in 0..taps {
                    let stored = filters.bytes[filter * filter_stride + tap * weight_stride..].iter();
                    let start = (tap * joined + member) * inputs;
                    for (at, byte) in (start..start + inputs).zip(stored.step_by(taps * weight_stride)) {
                        panel[place(column, at)] = byte ^ flip;
                    }
                }
            }
            let totals = vectorize(
                cpu,
                #[inline(always)]
                || column_sums(panel),
            );
            // SAFETY: each panel has its own sums and limits, and only available kernels are passed.
            unsafe {
                shared.0.get().add(index * PANEL).cast::<[i32; PANEL]>().write(totals);
                if let Some(surveys) = &kernel.surveys {
                    let own = |all: Shared<*mut Magnitudes>| {
                        std::slice::from_raw_parts_mut(all.get().add(index * chunks), chunks)
                    };
                    (surveys.limits)(panel, shared.1.map(own));
                }
            }
        });
        Ok(Self { kernel, geometry, depth, panels_per_group, bytes, sums, zeros, limits })
    }
}

#[inline(always)]
fn column_sums(panel: &[u8]) -> [i32; PANEL] {
    let mut sums = [0_i32; PANEL * QUAD];
    for quads in panel.as_chunks::<{ PANEL * QUAD }>().0 {
        for at in 0..PANEL * QUAD {
            sums[at] = sums[at].wrapping_add((quads[at] as i8).into());
        }
    }
    std::array::from_fn(|column| {
        sums[column * QUAD..][..QUAD].iter().fold(0, |sum, &term| term.wrapping_add(sum))
    })
}
