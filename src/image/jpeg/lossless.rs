//! Lossless JPEG, which predicts each sample from its neighbours (T.81, annex H).

use super::huffman::{Bits, Table};
use super::scan::after_restart;
use super::segments::{MAX_COMPONENTS, Next};
use super::{Jpeg, Planes, ends_early, fault};
use crate::Result;
use crate::image::pixels::level;
use crate::image::{Size, unreadable};
use crate::memory::Block;

impl Jpeg<'_> {
    pub(super) fn for_each_lossless_row(self, visit: &mut dyn FnMut(usize, Planes)) -> Result<()> {
        let Self { mut segments, frame, mut scan } = self;
        let Size { width, height } = frame.size;
        if frame.full_sampling() != (Size { width: 1, height: 1 }) {
            return Err(unreadable("subsampled lossless JPEG is not supported"));
        }
        let mut levels = Block::<u8>::for_overwrite(frame.size.values(frame.components.len())?)?;
        let mut rows = Block::<u16>::zeroed(width * MAX_COMPONENTS)?;
        let mut missing: Vec<usize> = (0..frame.components.len()).collect();
        loop {
            if !segments.restart_interval.is_multiple_of(width) {
                return Err(fault("it restarts within a row"));
            }
            let interval_rows =
                if segments.restart_interval == 0 { height } else { segments.restart_interval / width };
            let tables = scan.members.iter().map(|member| Table::new(&segments, 0, member.dc_table));
            let tables = tables.collect::<Result<Vec<_>>>()?;
            let depth = u32::from(frame.precision - scan.shift);
            let mut bits = Bits::new(scan.data);
            for y in 0..height {
                let is_top = y.is_multiple_of(interval_rows);
                if is_top && y > 0 {
                    bits = Bits::new(after_restart(bits.unread()?, y / interval_rows)?);
                }
                let mut corners = [0; MAX_COMPONENTS];
                for x in 0..width {
                    for (index, (member, table)) in scan.members.iter().zip(&tables).enumerate() {
                        let row = &mut rows[index * width..];
                        let (left, above) = (i32::from(row[x.saturating_sub(1)]), i32::from(row[x]));
                        let corner = std::mem::replace(&mut corners[index], above);
                        let predicted = match (x, is_top) {
                            (0, true) => 1 << (depth - 1),
                            (_, true) => left,
                            (0, false) => above,
                            _ => predict(scan.first, left, above, corner),
                        };
                        // The size 16 has no bits of its own, and stands for 32768.
                        let (is_largest, difference) = bits.run_and_value(table);
                        row[x] = (predicted + i32::from(difference) + ((is_largest as i32) << 15)) as u16;
                        levels[(member.component * height + y) * width + x] =
                            level(u64::from(row[x]) << scan.shift, frame.precision.into());
                    }
                }
                bits.unread()?;
            }
            missing.retain(|&component| scan.members.iter().all(|member| member.component != component));
            if missing.is_empty() {
                break;
            }
            let Next::Scan(next) = segments.read(bits.unread()?)? else { return Err(ends_early()) };
            scan = next;
        }
        for y in 0..height {
            let row = |component: usize| levels.get((component * height + y) * width..).unwrap_or_default();
            visit(y, std::array::from_fn(row));
        }
        Ok(())
    }
}

fn predict(predictor: usize, left: i32, above: i32, corner: i32) -> i32 {
    match predictor {
        1 => left,
        2 => above,
        3 => corner,
        4 => left + above - corner,
        5 => left + ((above - corner) >> 1),
        6 => above + ((left - corner) >> 1),
        _ => (left + above) >> 1,
    }
}
