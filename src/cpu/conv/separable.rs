//! A depthwise convolution with the pointwise ones around it, run over strips of rows so that the wide
//! tensors between them never leave the cache.

use std::ops::Range;

use super::ConvWeights;
use super::depthwise::RowFilter;
use crate::Result;
use crate::cpu::cache::cache_floats;
use crate::cpu::gemm::product::{Product, RowLayout, as_table, evenly_spaced, table_floats};
use crate::cpu::gemm::strassen;
use crate::cpu::simd::{LINE, Vector, dispatch};
use crate::cpu::tail::Sink;
use crate::cpu::tasks::{Workspace, part, volume};
use crate::cpu::window::Axis;
use crate::cpu::{Activation, Cpu, Extent, Tail};

/// Pixels in a strip. Each strip streams all the weights, so it is larger if they do not stay in cache.
const SMALL_STRIP: usize = 24;
const LARGE_STRIP: usize = 96;
const STRIPS_PER_THREAD: usize = 2;
/// The expansion runs a row at a time, and at most one row in so many may be expanded twice.
const NARROWEST_ROW: usize = 12;
const ROWS_PER_REPEAT: usize = 12;

/// An optional pointwise layer, a depthwise one, and another pointwise one.
#[derive(Clone, Copy)]
pub struct Separable<'a> {
    pub expand: Option<(&'a ConvWeights, Activation<'a>)>,
    pub depthwise: (&'a ConvWeights, Activation<'a>),
    pub project: &'a ConvWeights,
}

impl Separable<'_> {
    /// Gives what the layers would give one after the other. `tail` belongs to the last.
    pub fn run(
        &self,
        cpu: &Cpu,
        input: &[f32],
        extent: Extent,
        tail: Tail,
        output: &mut [f32],
    ) -> Result<()> {
        let (depthwise, activation) = self.depthwise;
        let filtered = depthwise.geometry.output(extent);
        let strips = dispatch!(cpu, V => self.strips::<V>(cpu, extent));
        if let Some(strips) = strips {
            let first = self.expand.map_or(depthwise, |(expand, _)| expand);
            assert_eq!(input.len(), extent.floats(first.geometry.in_channels));
            assert_eq!(output.len(), filtered.floats(self.project.geometry.out_channels));
            let fused = Fused {
                layers: self,
                strips,
                axes: depthwise.axes(extent),
                input,
                sink: self.project.sink(output, tail),
            };
            return dispatch!(cpu, V => fused.run::<V>(cpu, extent.batch));
        }
        if let Some((expand, activation)) = self.expand {
            let wide = expand.geometry.output(extent);
            let mut expanded = cpu.scratch(wide.floats(expand.geometry.out_channels))?;
            expand.run(cpu, input, extent, activation.into(), &mut expanded)?;
            return Self { expand: None, ..*self }.run(cpu, &expanded, wide, tail, output);
        }
        let mut between = cpu.scratch(filtered.floats(depthwise.geometry.out_channels))?;
        depthwise.run(cpu, input, extent, activation.into(), &mut between)?;
        self.project.run(cpu, &between, filtered, tail, output)
    }

    /// How to cut each image into strips, if running the layers together pays.
    fn strips<V: Vector>(&self, cpu: &Cpu, extent: Extent) -> Option<Strips> {
        let (depthwise, project) = (&self.depthwise.0.geometry, &self.project.geometry);
        let (channels, filtered) = (depthwise.in_channels, depthwise.output(extent));
        let expand = self.expand.map(|(expand, _)| &expand.geometry);
        let fits = depthwise.is_depthwise()
            && project.is_pointwise()
            && [depthwise.out_channels, project.in_channels] == [channels; 2]
            && expand.is_none_or(|expand| expand.is_pointwise() && expand.out_channels == channels);
        if !fits || extent.pixels() == 0 || filtered.floats(project.out_channels) == 0 {
            return None;
        }
        // Strips depend on the number of threads, and the way that Strassen's method rounds must not.
        let takes_strassen = |layer: &ConvWeights, pixels: usize| {
            strassen::Plan::choose::<V>(pixels, layer.packed.panels.shape).is_some()
        };
        if takes_strassen(self.project, filtered.pixels())
            || self.expand.is_some_and(|(expand, _)| takes_strassen(expand, extent.pixels()))
        {
            return None;
        }
        let weights = channels * (project.out_channels + expand.map_or(0, |expand| expand.in_channels));
        let pixels = if weights > cache_floats() / 2 { LARGE_STRIP } else { SMALL_STRIP };
        let threads = cpu.threads_for(volume([filtered.pixels(), weights]));
        let most = (filtered.height / usize::div_ceil(pixels, filtered.width)).max(1);
        let count = if most >= threads { most - most % threads } else { most };
        let [down, _] = self.depthwise.0.axes(extent);
        let ring = expand.map_or(0, |_| down.span().min(extent.height));
        // A thread's first strip repeats the expansion of the rows that it shares with the strip above.
        let repeated = expand.map_or(0, |_| ring.saturating_sub(down.stride) * (threads - 1));
        let pays = count * extent.batch >= STRIPS_PER_THREAD * threads
            && repeated * ROWS_PER_REPEAT <= extent.batch * extent.height
            && expand.is_none_or(|_| extent.width >= NARROWEST_ROW && weights <= cache_floats() / 2);
        pays.then_some(Strips { count, ring, threads })
    }
}

#[derive(Clone, Copy)]
struct Strips {
    /// In each image.
    count: usize,
    /// Expanded rows that are kept at once.
    ring: usize,
    threads: usize,
}

struct Fused<'a> {
    layers: &'a Separable<'a>,
    strips: Strips,
    axes: [Axis; 2],
    input: &'a [f32],
    sink: Sink<'a>,
}

impl Fused<'_> {
    fn channels(&self) -> usize {
        self.layers.depthwise.0.geometry.in_channels
    }

    /// The floats of a workspace's table, ring of expanded rows, and strip of filtered rows.
    fn workspace(&self) -> [usize; 3] {
        let [down, across] = self.axes;
        let pixels = down.output.div_ceil(self.strips.count) * across.output;
        let ring = volume([self.strips.ring, across.input, self.channels()]);
        [
            table_floats(pixels.max(across.input)),
            ring.saturating_add(LINE) / LINE * LINE,
            volume([pixels, self.channels()]),
        ]
    }

    fn run<V: Vector>(&self, cpu: &Cpu, batch: usize) -> Result<()> {
        let floats = self.workspace().into_iter().fold(0, usize::saturating_add);
        let filter = RowFilter::new(&self.layers.depthwise.0.packed.panels, self.axes);
        cpu.for_each_in_workspace(
            self.strips.threads,
            batch * self.strips.count,
            floats,
            &|task, workspace| {
                self.run_strip::<V>(&filter, task, workspace);
            },
        )
    }

    fn run_strip<V: Vector>(&self, filter: &RowFilter, task: usize, workspace: &mut Workspace) {
        let ([down, across], channels, Strips { count, ring, .. }) =
            (self.axes, self.channels(), self.strips);
        let (image, rows) = (task / count, part(down.output, count, task % count));
        // The ring still holds the rows of the strip above if this thread has just done that one.
        let is_warm = !workspace.switch_to(task) && rows.start > 0;
        workspace.switch_to(task + 1);
        let [table_len, ring_len, _] = self.workspace();
        let (table, buffers) = workspace.floats.split_at_mut(table_len);
        let (table, (expanded, filtered)) = (as_table(table), buffers.split_at_mut(ring_len));
        let row_len = across.input * channels;
        let (depthwise, activation) = self.layers.depthwise;
        let filtered_sink = depthwise.sink(filtered, activation.into());

        let mut ready = if is_warm { self.rows_under(rows.start - 1).end } else { 0 };
        for (index, y) in rows.clone().enumerate() {
            if let Some((expand, activation)) = self.layers.expand {
                let (needed, in_channels) = (self.rows_under(y), expand.geometry.in_channels);
                for row in needed.start.max(ready)..needed.end {
                    let source = &self.input[(image * down.input + row) * across.input * in_channels..];
                    let sink =
                        expand.sink(&mut expanded[row % ring * row_len..][..row_len], activation.into());
                    // SAFETY: source and sink each hold a row of pixels, and the sink is this thread's.
                    unsafe { mix_channels::<V>(expand, source, across.input, table, sink, &[]) };
                }
                ready = needed.end;
            }
            let source = |row: usize| match self.layers.expand {
                Some(_) => expanded[row % ring * row_len..].as_ptr(),
                None => self.input[(image * down.input + row) * row_len..].as_ptr(),
            };
            // SAFETY: these are whole rows, and the strip has room for this one.
            unsafe { filter.run::<V>(y, &source, &filtered_sink, index * across.output * channels) };
        }
        let project = self.layers.project;
        let sink = self
            .sink
            .advanced((image * down.output + rows.start) * across.output * project.geometry.out_channels);
        let next_input = self.input_after(image, rows.clone());
        // SAFETY: the strip's pixels are in `filtered`, and their outputs belong to this task.
        unsafe { mix_channels::<V>(project, filtered, rows.len() * across.output, table, sink, next_input) };
    }

    /// The input that the strip below `rows` adds to theirs.
    fn input_after(&self, image: usize, rows: Range<usize>) -> &[f32] {
        let [down, across] = self.axes;
        let channels = self.layers.expand.map_or(self.channels(), |(expand, _)| expand.geometry.in_channels);
        let [start, end] = [rows.end, down.output.min(rows.end + rows.len())]
            .map(|y| (image * down.input + self.rows_under(y - 1).end) * across.input * channels);
        &self.input[start..end]
    }

    /// The input rows from the first to the last tap of output row `y`.
    fn rows_under(&self, y: usize) -> Range<usize> {
        let down = self.axes[0];
        let clamp = |row: isize| row.clamp(0, down.input as isize) as usize;
        let first = down.source(y, 0) as isize;
        clamp(first)..clamp(first + down.span() as isize)
    }
}

/// Runs a pointwise layer on this thread.
///
/// # Safety
/// `input` and `sink` hold `pixels` pixels of the layer, and no other thread uses those of the sink.
unsafe fn mix_channels<V: Vector>(
    layer: &ConvWeights,
    input: &[f32],
    pixels: usize,
    table: &mut [*const f32],
    sink: Sink,
    next_input: &[f32],
) {
    let table = &mut table[..pixels];
    evenly_spaced(input, layer.geometry.in_channels)(0..pixels, table);
    let product = Product { next_input, ..Product::new(RowLayout::CONTIGUOUS, &layer.packed.panels, sink) };
    // SAFETY: the caller's contract.
    unsafe { product.run_rows::<V>(table, 0..pixels) };
}
