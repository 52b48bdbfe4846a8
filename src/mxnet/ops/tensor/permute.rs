//! Operators that reorder axes, or the elements along them.

use super::arrangement::{Arrangement, Given};
use crate::mxnet::prelude::*;
use crate::ops::rules::{distinct_axes, one_shape, show_extents};
use crate::ops::strided::{Axes, Axis, Strided};
use crate::ops::tensor::{AddRows, OutOfRange, Progression, Range, Slice};

pub(super) fn declare(registry: &mut Registry) {
    registry
        .declare("transpose", "Puts the axes in the given order, or else in reverse.")
        .plain::<Transpose>();
    registry.declare("SwapAxis", "Exchanges two axes.").aliases(&["swapaxes"]).plain::<SwapAxis>();
    registry
        .declare("reverse", "Reverses the elements along the given axes.")
        .aliases(&["flip"])
        .plain::<Reverse>();
    registry
        .declare("depth_to_space", "Moves channels of an NCHW array into square blocks of pixels.")
        .plain::<DepthToSpace>();
    registry
        .declare("space_to_depth", "Moves square blocks of pixels of an NCHW array into channels.")
        .plain::<SpaceToDepth>();
    registry
        .declare("diag", "Extracts a diagonal, or makes a matrix with a vector on its diagonal.")
        .plain::<Diagonal>();
}

attributes! {
    struct Transpose { axes: Dims = "()" }

    struct SwapAxis { dim1: i32 = "0", dim2: i32 = "0" }

    struct Reverse { axis: Dims }

    struct DepthToSpace { block_size: usize }

    struct SpaceToDepth { block_size: usize }

    struct Diagonal { k: i32 = "0", axis1: i32 = "0", axis2: i32 = "1" }
}

arrangements!(moving: Transpose, SwapAxis, Reverse, DepthToSpace, SpaceToDepth);

impl Transpose {
    /// The axis of the data that each axis of the output is.
    fn order(&self, rank: usize) -> Result<Shape> {
        if self.axes.is_empty() {
            return Ok((0..rank).rev().collect());
        }
        ensure!(self.axes.len() == rank, "axes {} must name all {rank} axes", show(&self.axes));
        distinct_axes(&self.axes, rank)
    }
}

impl SwapAxis {
    /// The axis of the data that each axis of the output is.
    fn order(&self, rank: usize) -> Result<Shape> {
        let mut order: Shape = (0..rank).collect();
        order.swap(resolve_axis(self.dim1, rank)?, resolve_axis(self.dim2, rank)?);
        Ok(order)
    }
}

macro_rules! permutations {
    ($($operator:ty),+) => {$(
        impl Arrangement for $operator {
            fn extents(&self, Given { data, .. }: Given<'_>) -> Result<Extents> {
                Ok(self.order(data.len())?.iter().map(|&axis| data[axis]).collect())
            }

            fn data_extents(&self, output: &[Extent]) -> Result<Option<Extents>> {
                let mut data = Extents::from_slice(output);
                self.order(output.len())?.iter().zip(output).for_each(|(&axis, &extent)| data[axis] = extent);
                Ok(Some(data))
            }

            fn arrange(&self, builder: &mut dyn Builder, data: ValueId, _: &[usize]) -> Result<ValueId> {
                builder.transpose(data, &self.order(builder.rank(data)?)?)
            }
        }
    )+};
}

permutations!(Transpose, SwapAxis);

impl Arrangement for Reverse {
    fn extents(&self, Given { data, .. }: Given<'_>) -> Result<Extents> {
        self.axis.iter().try_for_each(|&axis| resolve_axis(axis, data.len()).map(drop))?;
        Ok(data.into())
    }

    fn data_extents(&self, output: &[Extent]) -> Result<Option<Extents>> {
        Ok(Some(output.into()))
    }

    fn arrange(&self, builder: &mut dyn Builder, data: ValueId, _: &[usize]) -> Result<ValueId> {
        let shape = builder.shape(data)?;
        let mut steps: SmallVec<[i64; 4]> = smallvec![1; shape.len()];
        for &axis in self.axis.iter() {
            steps[resolve_axis(axis, shape.len())?] *= -1;
        }
        let whole = |(&extent, step)| Progression::between(None, None, step, extent);
        builder.slice(data, Slice { axes: shape.iter().zip(steps).map(whole).collect() })
    }
}

fn image_extents(data: &[Extent]) -> Result<[Extent; 4]> {
    data.try_into().map_err(|_| failure!("the data must have 4 axes, but is {}", show_extents(data)))
}

fn blocks_in(extent: Extent, block: usize) -> Result<Extent> {
    ensure!(block > 0, "block_size must be at least 1, not {block}");
    let Some(extent) = extent else { return Ok(None) };
    ensure!(extent.is_multiple_of(block), "the extent {extent} is not a multiple of {block}");
    Ok(Some(extent / block))
}

impl Arrangement for DepthToSpace {
    fn extents(&self, given: Given<'_>) -> Result<Extents> {
        let ([batch, channels, height, width], side) = (image_extents(given.data)?, self.block_size);
        let grown = |extent| product(&[extent, Some(side)]);
        Ok(smallvec![batch, blocks_in(channels, side * side)?, grown(height), grown(width)])
    }

    fn arrange(&self, builder: &mut dyn Builder, data: ValueId, output: &[usize]) -> Result<ValueId> {
        let ([batch, _, height, width], side) = (dims(&builder.shape(data)?), self.block_size);
        builder.shuffle(data, &[batch, side, side, output[1], height, width], &[0, 3, 4, 1, 5, 2], output)
    }
}

impl Arrangement for SpaceToDepth {
    fn extents(&self, given: Given<'_>) -> Result<Extents> {
        let ([batch, channels, height, width], side) = (image_extents(given.data)?, self.block_size);
        Ok(smallvec![
            batch,
            product(&[channels, Some(side * side)]),
            blocks_in(height, side)?,
            blocks_in(width, side)?
        ])
    }

    fn arrange(&self, builder: &mut dyn Builder, data: ValueId, output: &[usize]) -> Result<ValueId> {
        let ([batch, channels, _, _], side) = (dims(&builder.shape(data)?), self.block_size);
        builder.shuffle(
            data,
            &[batch, channels, output[2], side, output[3], side],
            &[0, 3, 5, 1, 2, 4],
            output,
        )
    }
}

impl Diagonal {
    /// The offset and the axes of the diagonals that `axis1` and `axis2` span in an array of `shape`.
    fn within(&self, shape: &[usize], [axis1, axis2]: [i32; 2]) -> Result<(isize, Axes)> {
        let (all, spanning) = (Axis::all_of(shape), distinct_axes(&[axis1, axis2], shape.len())?);
        let (rows, columns) = (all[spanning[0]], all[spanning[1]]);
        let (shifted, other) = if self.k >= 0 { (columns, rows) } else { (rows, columns) };
        let shift = shifted.extent.min(self.k.unsigned_abs() as usize);
        let diagonal =
            Axis { extent: other.extent.min(shifted.extent - shift), stride: rows.stride + columns.stride };
        let kept = (0..shape.len()).filter(|axis| !spanning.contains(axis)).map(|axis| all[axis]);
        Ok((shifted.offset_of(shift), kept.chain([diagonal]).collect()))
    }
}

impl Operator for Diagonal {
    differentiable!();
    fn shapes(&self, inputs: &[&[usize]], _: ShapeMode) -> Result<Shapes> {
        match inputs[0] {
            [len] => one_shape(&[len + self.k.unsigned_abs() as usize; 2]),
            shape => {
                one_shape(self.within(shape, [self.axis1, self.axis2])?.1.iter().map(|axis| &axis.extent))
            }
        }
    }

    fn run(&self, context: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        let (data, output) = (inputs[0], &mut outputs[0]);
        if data.shape.len() == 1 {
            let (offset, axes) = self.within(output.shape, [0, 1])?;
            output.fill(0.0);
            with_bits!(data.dtype, T => Strided::new(offset, axes).scatter(output.values(), |at| data.values::<T>()[at]));
        } else {
            let (offset, axes) = self.within(data.shape, [self.axis1, self.axis2])?;
            Strided::new(offset, axes).copy(context.cpu, data, output);
        }
        Ok(())
    }
}

impl Differentiable for Diagonal {
    fn backward(&self, builder: &mut dyn Builder, step: &Backward<'_>) -> Result<Gradients> {
        let shape = builder.shape(step.inputs[0])?;
        if shape.len() == 1 {
            return step.each(|_| builder.emit(Self { axis1: 0, axis2: 1, ..*self }, &[step.gradient]));
        }
        let count = element_count(&shape)?;
        let places = builder.emit(Range { start: 0.0, step: 1.0, count, dtype: DType::I64 }, &[])?;
        let places = builder.reshape(places, &shape)?;
        let taken = builder.emit(self.clone(), &[places])?;
        let add = AddRows { shape: smallvec![count], axis: 0, out_of_range: OutOfRange::Refuse };
        Ok(smallvec![Some(builder.emit(add, &[step.gradient, taken])?)])
    }
}
