//! Diagonals and triangles of square matrices, to and from flat vectors.

use smallvec::smallvec;

use super::{batched, declare_public, square_matrices};
use crate::Result;
use crate::mxnet::Registry;
use crate::ops::{Context, Operator, Shapes};
use crate::tensor::{ShapeMode, View, ViewMut};

attributes! {
    struct Diagonal { offset: i32 = "0" }
    struct Triangle { offset: i32 = "0", lower: bool = "true" }
}

/// The diagonal that lies `distance` above or below the main one, alone or with all that is beyond it.
#[derive(Clone, Copy)]
struct Band {
    distance: usize,
    is_below: bool,
    is_triangle: bool,
}

struct Extract(Band);
struct Make(Band);

pub(super) fn declare(registry: &mut Registry) {
    declare_public(registry, "_linalg_extractdiag", "A diagonal of each square matrix.")
        .build(|diagonal: Diagonal| Ok(Extract(diagonal.into())));
    declare_public(registry, "_linalg_makediag", "A square matrix with each vector on a diagonal.")
        .build(|diagonal: Diagonal| Ok(Make(diagonal.into())));
    declare_public(
        registry,
        "_linalg_extracttrian",
        "A triangle of each square matrix: a lower one by rows, an upper one by columns.",
    )
    .build(|triangle: Triangle| Ok(Extract(triangle.into())));
    declare_public(registry, "_linalg_maketrian", "A square matrix with each vector in a triangle.")
        .build(|triangle: Triangle| Ok(Make(triangle.into())));
}

impl From<Diagonal> for Band {
    fn from(Diagonal { offset }: Diagonal) -> Self {
        Self { distance: offset.unsigned_abs() as usize, is_below: offset < 0, is_triangle: false }
    }
}

impl From<Triangle> for Band {
    fn from(Triangle { offset, lower }: Triangle) -> Self {
        Self {
            is_below: offset < 0 || (offset == 0 && lower),
            is_triangle: true,
            ..Diagonal { offset }.into()
        }
    }
}

impl Band {
    /// The number of values, given the length of the longest diagonal.
    fn len(self, longest: usize) -> usize {
        if self.is_triangle { longest * (longest + 1) / 2 } else { longest }
    }

    /// The position of each value in the matrices. An upper band is listed as the lower one's mirror image.
    fn positions(self, shape: &[usize]) -> Result<impl Iterator<Item = usize>> {
        let (batch, side) = square_matrices(shape)?;
        let (row_step, column_step) = if self.is_below { (side, 1) } else { (1, side) };
        let longest = side - self.distance;
        Ok((0..batch.iter().product::<usize>() * longest).flat_map(move |index| {
            let (matrix, step) = (index / longest, index % longest);
            let row_start = matrix * side * side + (step + self.distance) * row_step;
            (if self.is_triangle { 0 } else { step }..=step)
                .map(move |column| row_start + column * column_step)
        }))
    }
}

impl Operator for Extract {
    fn shapes(&self, inputs: &[&[usize]], _: ShapeMode) -> Result<Shapes> {
        let ((batch, side), distance) = (square_matrices(inputs[0])?, self.0.distance);
        ensure!(distance < side.max(1), "an offset of {distance} is outside a {side}x{side} matrix");
        Ok(smallvec![batched(batch, &[self.0.len(side - distance)])])
    }

    fn run(&self, _: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        let (input, size) = (inputs[0], inputs[0].dtype.size());
        for (value, position) in outputs[0].bytes.chunks_exact_mut(size).zip(self.0.positions(input.shape)?) {
            value.copy_from_slice(&input.bytes[position * size..][..size]);
        }
        Ok(())
    }
}

impl Operator for Make {
    fn shapes(&self, inputs: &[&[usize]], _: ShapeMode) -> Result<Shapes> {
        let Some((&len, batch)) = inputs[0].split_last() else {
            bail!("the input is a scalar, not a vector")
        };
        let longest = if self.0.is_triangle { (2 * len).isqrt() } else { len };
        ensure!(self.0.len(longest) == len, "{len} values do not fill a triangle");
        Ok(smallvec![batched(batch, &[longest + self.0.distance; 2])])
    }

    fn run(&self, _: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        let (output, size) = (&mut outputs[0], inputs[0].dtype.size());
        output.bytes.fill(0);
        for (value, position) in inputs[0].bytes.chunks_exact(size).zip(self.0.positions(output.shape)?) {
            output.bytes[position * size..][..size].copy_from_slice(value);
        }
        Ok(())
    }
}
