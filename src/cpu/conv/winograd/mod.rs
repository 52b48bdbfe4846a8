//! Winograd convolution, for 3x3 filters at stride 1 or 2 and 4x4 filters at stride 1.
//!
//! Transformed weights are up to seven times as large as plain ones, and reading them from main memory takes
//! longer than making them. So they are never stored: each chunk is transformed in cache just before a block
//! of tiles uses it. One packed copy then serves every tile size, and the size can suit each input.

mod block;
mod kernels;
mod method;
pub(super) mod points;

use self::block::Blocks;
use self::method::Tile;
use super::{Algorithm, Job};
use crate::Result;
use crate::cpu::Cpu;
use crate::cpu::cache::cache_floats;
use crate::cpu::simd::{LINE, TILE_ROWS, Vector};
use crate::cpu::tasks::volume;
use crate::cpu::window::Axis;

/// Floats of transformed input that a thread may hold.
const MAX_TRANSFORMED: usize = 1 << 20;
const MOST_TILES: usize = 108;
/// With more output channels than this for each tile, threads share one block and divide the weights.
const CHANNELS_PER_TILE: usize = 2;

/// How a layer is cut into tiles, and the tiles into blocks.
#[derive(Clone, Copy)]
pub(super) struct Plan {
    tile: Tile,
    /// Tiles down and across an image.
    grid: [usize; 2],
    blocks: usize,
    threads: usize,
}

impl Plan {
    /// Gives nothing if the layer is to be computed directly.
    pub fn choose<V: Vector>(cpu: &Cpu, job: &Job, algorithm: Algorithm) -> Option<Self> {
        let (inputs, outputs) = (job.geometry.group_inputs(), job.geometry.group_outputs());
        let Axis { kernel, stride, .. } = job.axes[0];
        let suits = |axis: &Axis| {
            (axis.kernel, axis.stride) == (kernel, stride) && (stride == 1 || axis.dilation == 1)
        };
        if inputs == 0 || !job.axes.iter().all(suits) {
            return None;
        }
        let tiles = Tile::all(kernel, stride);
        let tile = match algorithm {
            Algorithm::Direct => return None,
            Algorithm::Winograd(side) => tiles.min_by_key(|tile| tile.side.abs_diff(side))?,
            Algorithm::Fastest if inputs < LINE => return None,
            Algorithm::Fastest => {
                let direct = job.output_pixels() as f32
                    * (job.order.taps * inputs * outputs.next_multiple_of(V::LANES)) as f32;
                // The tile decides how results round, so it must not depend on the real number of threads.
                let costs = tiles.map(|tile| (Self::new::<V>(job, tile, 2).cost::<V>(job), tile));
                costs.filter(|&(cost, _)| cost < direct).min_by(|a, b| a.0.total_cmp(&b.0))?.1
            }
        };
        let threads = cpu.threads_for(volume([job.output_pixels(), job.weights.shape.floats()]) / 2);
        Some(Self::new::<V>(job, tile, threads))
    }

    fn new<V: Vector>(job: &Job, tile: Tile, threads: usize) -> Self {
        // A dilated layer is a plain one on each of several interleaved grids.
        let tiles_along = |axis: Axis| {
            let span = tile.side * axis.dilation;
            axis.output / span * axis.dilation + axis.dilation.min(axis.output % span)
        };
        let grid = job.axes.map(tiles_along);
        let (tiles, points) = (job.batch * grid[0] * grid[1], tile.span().pow(2));
        let inputs = job.geometry.group_inputs();

        // Each block transforms all the weights again, which calls for large ones; the cache for small ones.
        let in_cache = cache_floats() / 2 / (points * V::TILE_COLUMNS);
        let most = in_cache.min(MOST_TILES).min(MAX_TRANSFORMED / (points * inputs)).max(4 * TILE_ROWS);
        let mut blocks = tiles.div_ceil(most);
        let bands = job.geometry.groups * job.geometry.group_outputs().div_ceil(V::TILE_COLUMNS);
        if blocks > 1 || bands < threads || tiles * CHANNELS_PER_TILE > job.geometry.out_channels {
            blocks = blocks.next_multiple_of(threads).min(tiles.div_ceil(2 * TILE_ROWS)).max(blocks);
        }
        Self { tile, grid, blocks, threads }
    }

    fn tiles(&self, job: &Job) -> usize {
        job.batch * self.grid[0] * self.grid[1]
    }

    /// An estimate, in multiply-adds, for one group. The weights of the steps were measured.
    fn cost<V: Vector>(&self, job: &Job) -> f32 {
        let [tiles, blocks, points, filters] =
            [self.tiles(job), self.blocks, self.tile.span().pow(2), self.tile.filters().pow(2)]
                .map(|count| count as f32);
        let inputs = job.geometry.group_inputs().next_multiple_of(V::LANES) as f32;
        let outputs = job.geometry.group_outputs().next_multiple_of(V::LANES) as f32;
        // Threads that share a block each transform its input.
        let repeats = (self.threads as f32 / (blocks * job.geometry.groups as f32)).max(1.0);
        // Transforming a filter costs as much as so many tiles. It waits for the cache, which AVX-512 outruns.
        let transform = if V::LANES == LINE { 12.0 } else { 4.0 };
        let products = (tiles.max(4.0) + transform * blocks * filters / points) * inputs * outputs;
        points * (1.05 * products + tiles * (12.0 * inputs * repeats + 10.0 * outputs))
    }

    pub fn run<V: Vector>(&self, cpu: &Cpu, job: &Job) -> Result<()> {
        let zeros = job.zero_pixel(cpu)?;
        Blocks::new::<V>(self, job, &zeros).run::<V>(cpu)
    }
}
