//! Multiplying by triangular matrices, and dividing by them.

use smallvec::smallvec;

use super::{declare_public, matrices, multiply, real_dtypes, square_matrices};
use crate::Result;
use crate::cpu::Gemm;
use crate::memory::Block;
use crate::mxnet::Registry;
use crate::ops::elimination::{clear_beyond_diagonal, substitute, transpose, transpose_square};
use crate::ops::{Context, DTypes, Operator, Shapes};
use crate::tensor::{DType, ShapeMode, View, ViewMut, show};

attributes! {
    struct Triangle {
        transpose: bool = "false",
        rightside: bool = "false",
        lower: bool = "true",
        alpha: f64 = "1",
    }
}

struct Triangular {
    triangle: Triangle,
    solves: bool,
}

pub(super) fn declare(registry: &mut Registry) {
    for (name, summary, solves) in [
        ("_linalg_trmm", "Multiplies B by the triangular matrix A, from the left or the right.", false),
        ("_linalg_trsm", "Solves A * X = alpha * B, or X * A = alpha * B, for a triangular A.", true),
    ] {
        declare_public(registry, name, summary)
            .inputs(&["A", "B"])
            .build(move |triangle| Ok(Triangular { triangle, solves }));
    }
}

impl Triangle {
    fn multiply(
        &self,
        context: &Context<'_>,
        a: View<'_>,
        b: View<'_>,
        output: &mut ViewMut<'_>,
    ) -> Result<()> {
        let ((batch, side), (_, rows, columns)) = (square_matrices(a.shape)?, matrices(b.shape)?);
        let mut triangles = Block::copy_of(&a.to::<f64>()?)?;
        for triangle in triangles.chunks_exact_mut(side * side) {
            clear_beyond_diagonal(triangle, side, self.lower);
        }
        let a = View::of(a.shape, &triangles);
        let gemm =
            Gemm { batch: batch.iter().product(), alpha: self.alpha, ..Gemm::new(rows, columns, side) };
        if self.rightside {
            multiply(&Gemm { transpose_b: self.transpose, ..gemm }, context.cpu, b, a, output)
        } else {
            multiply(&Gemm { transpose_a: self.transpose, ..gemm }, context.cpu, a, b, output)
        }
    }

    fn solve(&self, a: View<'_>, b: View<'_>, solutions: &mut [f64]) -> Result<()> {
        let ((_, side), (_, rows, columns)) = (square_matrices(a.shape)?, matrices(b.shape)?);
        let mut triangles = Block::copy_of(&a.to::<f64>()?)?;
        solutions
            .iter_mut()
            .zip(b.to::<f64>()?.iter())
            .for_each(|(solution, value)| *solution = self.alpha * value);
        // X * A = B is solved as its transpose, which has A on the left.
        let is_transposed = self.transpose != self.rightside;
        let mut turned = Block::for_overwrite(if self.rightside { rows * columns } else { 0 })?;
        let systems = triangles.chunks_exact_mut(side * side).zip(solutions.chunks_exact_mut(rows * columns));
        for (triangle, solution) in systems {
            if is_transposed {
                transpose_square(triangle, side);
            }
            if self.rightside {
                transpose(solution, columns, &mut turned);
                substitute(triangle, side, self.lower != is_transposed, &mut turned);
                transpose(&turned, rows, solution);
            } else {
                substitute(triangle, side, self.lower != is_transposed, solution);
            }
        }
        Ok(())
    }
}

impl Operator for Triangular {
    fn shapes(&self, inputs: &[&[usize]], _: ShapeMode) -> Result<Shapes> {
        let ((batch, side), (other_batch, rows, columns)) =
            (square_matrices(inputs[0])?, matrices(inputs[1])?);
        ensure!(
            batch == other_batch && side == if self.triangle.rightside { columns } else { rows },
            "A of the shape {} does not fit B of the shape {}",
            show(inputs[0]),
            show(inputs[1])
        );
        Ok(smallvec![inputs[1].into()])
    }

    fn dtypes(&self, inputs: &[DType]) -> Result<DTypes> {
        real_dtypes(inputs, 1)
    }

    fn run(&self, context: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        if self.solves {
            outputs[0].write_as(|solutions| self.triangle.solve(inputs[0], inputs[1], solutions))
        } else {
            self.triangle.multiply(context, inputs[0], inputs[1], &mut outputs[0])
        }
    }
}
