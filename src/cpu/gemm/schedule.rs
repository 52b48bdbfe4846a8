//! Cuts a product into tasks, each a block of rows by a band of columns.

use std::ops::Range;

use super::panels::PanelShape;
use crate::cpu::cache::cache_floats;
use crate::cpu::simd::TILE_ROWS;
use crate::cpu::tasks::part;

/// Terms that a tile adds up before it goes back to memory.
pub(super) const CHUNK_DEPTH: usize = 512;

/// Blocks and bands that fill more than 512 KiB gain nothing, and leave threads fewer tasks to share.
fn usable_cache() -> usize {
    cache_floats().min(1 << 17)
}

/// Columns of one group, few enough for a chunk of their weights to stay in cache.
pub(super) struct Band {
    pub group: usize,
    pub columns: Range<usize>,
}

pub(super) struct Schedule {
    shape: PanelShape,
    tile_columns: usize,
    rows: usize,
    blocks: usize,
    /// In each group.
    bands: usize,
    /// Tasks go through all blocks for one share of the bands before they start on the next share.
    shares: usize,
}

impl Schedule {
    /// One block, for one thread.
    pub fn of_bands(shape: PanelShape, tile_columns: usize) -> Self {
        let band_tiles = usable_cache() / 4 / shape.depth.clamp(1, CHUNK_DEPTH) / tile_columns;
        let bands = shape.columns.div_ceil(tile_columns * band_tiles.max(1));
        Self { shape, tile_columns, rows: 0, blocks: 1, bands, shares: 1 }
    }

    /// Each of the `rows` rows takes `addresses` entries in its block's table.
    pub fn new(
        rows: usize,
        addresses: usize,
        shape: PanelShape,
        tile_columns: usize,
        threads: usize,
    ) -> Self {
        const TABLE_ENTRIES: usize = 1 << 14;
        // Every block streams all the weights, and every band reads all of a block's rows.
        let in_cache = (usable_cache() / 2 / shape.depth.max(1)).clamp(96, 384);
        let blocks = rows.div_ceil(in_cache.min(TABLE_ENTRIES / addresses).max(TILE_ROWS));
        let serial = Self { rows, blocks, ..Self::of_bands(shape, tile_columns) };
        if threads > 1 { serial.divided_among(threads) } else { serial }
    }

    /// Threads take runs of tasks, so each gets its own rows, or its own weights if those are larger.
    fn divided_among(self, threads: usize) -> Self {
        let PanelShape { groups, columns, .. } = self.shape;
        let (wanted, tiles) = (8 * threads, columns.div_ceil(self.tile_columns));
        let by_rows = self.rows > groups * columns;
        let blocks = if by_rows {
            wanted.div_ceil(groups * self.bands).max(self.blocks).next_multiple_of(threads)
        } else {
            (2 * threads).div_ceil(groups * tiles)
        };
        let blocks = blocks.min(self.rows.div_ceil(3 * TILE_ROWS)).max(self.blocks);
        let bands = wanted.div_ceil(blocks * groups).clamp(self.bands, tiles);
        let shares = if !by_rows && (groups * bands).is_multiple_of(threads) { threads } else { 1 };
        Self { blocks, bands, shares, ..self }
    }

    pub fn tasks(&self) -> usize {
        self.blocks * self.shape.groups * self.bands
    }

    /// Rows that stay together: whole tiles, unless there are so few that equal blocks matter more.
    fn grain(&self) -> usize {
        if self.rows >= 8 * TILE_ROWS * self.blocks { TILE_ROWS } else { 1 }
    }

    pub fn most_rows(&self) -> usize {
        self.rows.div_ceil(self.grain() * self.blocks) * self.grain()
    }

    fn share_len(&self) -> usize {
        self.shape.groups * self.bands / self.shares
    }

    pub fn rows(&self, task: usize) -> Range<usize> {
        let grains =
            part(self.rows.div_ceil(self.grain()), self.blocks, task / self.share_len() % self.blocks);
        grains.start * self.grain()..self.rows.min(grains.end * self.grain())
    }

    /// After the last task come the bands of the first again.
    pub fn band(&self, task: usize) -> Band {
        let (share_len, columns) = (self.share_len(), self.shape.columns);
        let index = task / (share_len * self.blocks) % self.shares * share_len + task % share_len;
        let tiles = part(columns.div_ceil(self.tile_columns), self.bands, index % self.bands);
        let columns = tiles.start * self.tile_columns..columns.min(tiles.end * self.tile_columns);
        Band { group: index / self.bands, columns }
    }
}
