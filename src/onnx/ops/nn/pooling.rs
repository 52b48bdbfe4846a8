//! Pooling, and its reverse.

use super::sizes;
use super::window::Window;
use crate::onnx::ops::prelude::*;
use crate::ops::nn::{Pool, Pooling, Rounding, Sliding, Windows};
use crate::ops::tensor::{OutOfRange, ScatterElements, Unary};

pub(in crate::onnx::ops) const OPERATORS: &[Declaration] = &[
    op("AveragePool", 7.., 1..=1, |node| {
        let pooling = Pooling::Average { counts_padding: node.or("count_include_pad", false)? };
        let (sliding, rounding) = sliding(node)?;
        node.is(pool(pooling, Windows::Sliding(sliding, rounding)))
    }),
    op("MaxPool", 1.., 1..=1, max_pool).outputs(2),
    op("LpPool", 2.., 1..=1, |node| {
        sliding(node).and_then(|(sliding, rounding)| norm(node, Windows::Sliding(sliding, rounding)))
    }),
    op("GlobalAveragePool", 1.., 1..=1, |node| {
        node.is(pool(Pooling::Average { counts_padding: false }, Windows::Whole))
    }),
    op("GlobalMaxPool", 1.., 1..=1, |node| node.is(pool(Pooling::Max, Windows::Whole))),
    op("GlobalLpPool", 2.., 1..=1, |node| norm(node, Windows::Whole)),
    op("MaxUnpool", 9.., 2..=3, unpool),
];

fn pool(pooling: Pooling, windows: Windows) -> Pool {
    Pool { pooling, windows, layout: Channels::First }
}

pub(in crate::onnx::ops) fn sliding(node: &mut Node<'_>) -> Result<(Sliding, Rounding)> {
    let rounding = if node.or("ceil_mode", false)? { Rounding::UpInside } else { Rounding::Down };
    Ok((Window::read(node)?.sliding()?, rounding))
}

fn norm(node: &mut Node<'_>, windows: Windows) -> Result<Lowering> {
    let power: i32 = node.or("p", 2)?;
    ensure!(power > 0, "p is {power}, but must be at least 1");
    node.lower(move |b, x| {
        let data = if power % 2 == 1 { b.unary(Unary::Abs, x[0])? } else { x[0] };
        b.emit(pool(if power == 1 { Pooling::Sum } else { Pooling::Norm(power) }, windows), &[data])
    })
}

fn max_pool(node: &mut Node<'_>) -> Result<Lowering> {
    let ((sliding, rounding), wants_indices) = (sliding(node)?, node.wants_output(1));
    let (pool, is_column_major) =
        (pool(Pooling::Max, Windows::Sliding(sliding, rounding)), node.or("storage_order", false)?);
    node.lower_all(move |b, x| {
        let dtype = b.dtype(x[0])?;
        let data = if dtype.is_float() { x[0] } else { b.cast(x[0], DType::F32)? };
        let peaks = b.emit(pool, &[data])?;
        let indices = wants_indices.then(|| b.emit(PeakIndices { pool, sliding, is_column_major }, &[data]));
        [b.cast(peaks, dtype)].into_iter().chain(indices).collect()
    })
}

/// Where in the whole array each window has its first maximum, or -1 if it covers only padding.
struct PeakIndices {
    pool: Pool,
    sliding: Sliding,
    /// Whether pixels are counted with the first spatial axis running fastest.
    is_column_major: bool,
}

impl Operator for PeakIndices {
    fn refine(
        &self,
        inputs: &mut [PartialShape],
        outputs: &mut [PartialShape],
        mode: ShapeMode,
    ) -> Result<()> {
        self.pool.refine(inputs, outputs, mode)
    }

    fn dtypes(&self, _: &[DType]) -> Result<DTypes> {
        Ok(smallvec![DType::I64])
    }

    fn run(&self, context: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        let [image, result] = [inputs[0].shape, outputs[0].shape].map(|shape| Channels::First.image(shape));
        let (values, [depth, height, width]) = (inputs[0].to::<f64>()?, image.size);
        let (axes, cost) = (self.sliding.all_axes(), result.line_len().saturating_mul(self.sliding.taps()));
        let along = |axis: usize, position| axes[axis].pixels(position, image.size[axis]);
        for_rows(context.cpu, outputs[0].values::<i64>(), result.line_len(), cost, |index, peaks| {
            let [plane, z, y] = result.locate_line(index);
            let value = |[z, y, x]: [usize; 3]| image.line(&values, [plane, z, y])[x];
            let number = |[z, y, x]: [usize; 3]| {
                let pixel = if self.is_column_major {
                    (x * height + y) * depth + z
                } else {
                    (z * height + y) * width + x
                };
                (plane * image.pixels() + pixel) as i64
            };
            for (x, slot) in peaks.iter_mut().enumerate() {
                let lines = along(0, z).flat_map(|z| along(1, y).map(move |y| [z, y]));
                let pixels = lines.flat_map(|[z, y]| along(2, x).map(move |x| [z, y, x]));
                *slot = pixels
                    .reduce(|peak, pixel| if value(pixel) > value(peak) { pixel } else { peak })
                    .map_or(-1, number);
            }
        });
        Ok(())
    }
}

/// The indices count through the output, as those do that pooling an array of its shape gives.
fn unpool(node: &mut Node<'_>) -> Result<Lowering> {
    let sliding = Window::read(node)?.sliding()?;
    node.lower(move |b, x| {
        let mut shape = b.shape(x[0])?;
        ensure!(shape.len() == sliding.rank() + 2, "the data {} does not fit the kernel", show(&shape));
        for (extent, axis) in shape[2..].iter_mut().zip(sliding.axes()) {
            *extent = axis.covered(*extent).saturating_sub(axis.padding_around(*extent).iter().sum());
        }
        let shape = x.integers(b, 2)?.map_or(Ok(shape), |given| sizes("output_shape", &given))?;
        let inputs =
            [b.fill(0.0, &[element_count(&shape)?], b.dtype(x[0])?)?, b.flatten(x[1])?, b.flatten(x[0])?];
        let spread =
            b.emit(ScatterElements { axis: 0, combine: None, out_of_range: OutOfRange::Refuse }, &inputs)?;
        b.reshape(spread, &shape)
    })
}
