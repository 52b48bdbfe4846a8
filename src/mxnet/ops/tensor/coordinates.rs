//! Shapes and positions as values.

use smallvec::smallvec;

use crate::Result;
use crate::mxnet::{Dims, Registry};
use crate::ops::rules::{learn, one_shape};
use crate::ops::tensor::Constant;
use crate::ops::{Context, DTypes, Operator, Shapes};
use crate::tensor::{DType, PartialShape, Shape, ShapeMode, View, ViewMut, resolve_axis, show};

pub(super) fn declare(registry: &mut Registry) {
    registry
        .declare("shape_array", "The shape of an array, as a vector of int64.")
        .build(|()| Ok(Measure::Shape));
    registry
        .declare("size_array", "The number of elements in an array, as one int64.")
        .build(|()| Ok(Measure::Size));
    registry
        .declare("_contrib_index_array", "The coordinates of each element, along a new last axis.")
        .plain::<IndexArray>();
    registry
        .declare("one_hot", "Turns each index into a vector that has on_value there and off_value elsewhere.")
        .inputs(&["indices"])
        .plain::<OneHot>();
    registry
        .declare("_ravel_multi_index", "Turns columns of coordinates into positions in the flattened shape.")
        .aliases(&["ravel_multi_index"])
        .build(|grid: Grid| grid.extents().map(Ravel));
    registry
        .declare("_unravel_index", "Turns positions in the flattened shape into columns of coordinates.")
        .aliases(&["unravel_index"])
        .build(|grid: Grid| grid.extents().map(Unravel));
}

attributes! {
    struct IndexArray { axes: Option<Dims> = "None" }

    struct OneHot { depth: usize, on_value: f64 = "1", off_value: f64 = "0", dtype: DType = "float32" }

    struct Grid { shape: Option<Dims> = "None" }
}

enum Measure {
    Shape,
    Size,
}

impl Operator for Measure {
    reads_shapes_only!();

    fn shapes(&self, inputs: &[&[usize]], _: ShapeMode) -> Result<Shapes> {
        one_shape(&[if matches!(self, Self::Shape) { inputs[0].len() } else { 1 }])
    }

    fn dtypes(&self, _: &[DType]) -> Result<DTypes> {
        Ok(smallvec![DType::I64])
    }

    fn run(&self, _: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        let measures = if matches!(self, Self::Shape) { inputs[0].shape } else { &[inputs[0].count()] };
        outputs[0].values().iter_mut().zip(measures).for_each(|(slot, &measure)| *slot = measure as i64);
        Ok(())
    }
}

impl IndexArray {
    fn axes(&self, rank: usize) -> Result<Shape> {
        match &self.axes {
            Some(axes) => axes.iter().map(|&axis| resolve_axis(axis, rank)).collect(),
            None => Ok((0..rank).collect()),
        }
    }
}

impl Operator for IndexArray {
    reads_shapes_only!();

    fn shapes(&self, inputs: &[&[usize]], _: ShapeMode) -> Result<Shapes> {
        one_shape(inputs[0].iter().chain([&self.axes(inputs[0].len())?.len()]))
    }

    fn dtypes(&self, _: &[DType]) -> Result<DTypes> {
        Ok(smallvec![DType::I64])
    }

    fn run(&self, _: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        let shape = inputs[0].shape;
        let axes = self.axes(shape.len())?;
        for (column, &axis) in axes.iter().enumerate() {
            let stride: usize = shape[axis + 1..].iter().product();
            for (position, row) in outputs[0].values::<i64>().chunks_exact_mut(axes.len()).enumerate() {
                row[column] = (position / stride % shape[axis]) as i64;
            }
        }
        Ok(())
    }
}

impl Operator for OneHot {
    constant_gradient!();
    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        let Some(indices) = inputs[0].extents() else { return Ok(()) };
        learn(&mut outputs[0], indices.iter().copied().chain([Some(self.depth)]))
    }

    fn dtypes(&self, _: &[DType]) -> Result<DTypes> {
        Ok(smallvec![self.dtype])
    }

    fn run(&self, _: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        let (on, size) = (Constant::new(self.on_value, self.dtype), self.dtype.size());
        outputs[0].fill(self.off_value);
        for (row, &index) in
            outputs[0].bytes.chunks_exact_mut(self.depth * size).zip(&*inputs[0].to::<i64>()?)
        {
            if let Some(slot) =
                usize::try_from(index).ok().and_then(|index| row.chunks_exact_mut(size).nth(index))
            {
                slot.copy_from_slice(on.view().bytes);
            }
        }
        Ok(())
    }
}

impl Grid {
    /// The first extent is never used, so it may be unknown.
    fn extents(self) -> Result<Dims> {
        let shape = self.shape.unwrap_or_default();
        let is_valid = shape.split_first().is_some_and(|(_, rest)| rest.iter().all(|&extent| extent > 0));
        ensure!(is_valid, "shape {} must have an extent, and positive ones after the first", show(&shape));
        Ok(shape)
    }
}

struct Ravel(Dims);

impl Operator for Ravel {
    constant_gradient!();
    fn shapes(&self, inputs: &[&[usize]], _: ShapeMode) -> Result<Shapes> {
        match inputs[0] {
            [rank, count] if *rank == self.0.len() => one_shape([count]),
            shape => bail!("data must be a matrix of {} rows, but is {}", self.0.len(), show(shape)),
        }
    }

    fn run(&self, _: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        outputs[0].write_as::<i64>(|positions| {
            positions.fill(0);
            for (row, &extent) in inputs[0].to::<i64>()?.chunks_exact(positions.len()).zip(self.0.iter()) {
                for (position, &coordinate) in positions.iter_mut().zip(row) {
                    *position = position.wrapping_mul(extent).wrapping_add(coordinate);
                }
            }
            Ok(())
        })
    }
}

struct Unravel(Dims);

impl Operator for Unravel {
    constant_gradient!();
    fn shapes(&self, inputs: &[&[usize]], _: ShapeMode) -> Result<Shapes> {
        one_shape([&self.0.len()].into_iter().chain(inputs[0]))
    }

    fn run(&self, _: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        outputs[0].write_as::<i64>(|coordinates| {
            let (rests, later_rows) = coordinates.split_at_mut(inputs[0].count());
            rests.copy_from_slice(&inputs[0].to()?);
            for (row, &extent) in later_rows.chunks_exact_mut(rests.len()).zip(&self.0[1..]).rev() {
                for (coordinate, rest) in row.iter_mut().zip(&mut *rests) {
                    (*rest, *coordinate) = (*rest / extent, *rest % extent);
                }
            }
            Ok(())
        })
    }
}
