//! The operators that factorise each matrix. All compute in float64.

use smallvec::smallvec;

use super::orthogonal::{eigen, lq};
use super::{batched, declare_public, matrices, real_dtypes, square_matrices};
use crate::Result;
use crate::memory::Block;
use crate::mxnet::Registry;
use crate::ops::elimination::{
    cholesky, clear_beyond_diagonal, diagonal, eliminate, set_identity, substitute, transpose_square,
};
use crate::ops::{Context, DTypes, Operator, Shapes};
use crate::tensor::{DType, ShapeMode, View, ViewMut};

attributes! {
    struct Half { lower: bool = "true" }
}

#[derive(Clone, Copy)]
enum Factorisation {
    Cholesky { lower: bool },
    CholeskyInverse { lower: bool },
    Inverse,
    Determinant,
    LogDeterminant,
    SumLogDiagonal,
    Lq,
    Eigen,
}

use Factorisation::*;

pub(super) fn declare(registry: &mut Registry) {
    declare_public(registry, "_linalg_potrf", "The Cholesky factor of each positive definite matrix.")
        .unlisted(&["lower"])
        .build(|Half { lower }| Ok(Cholesky { lower }));
    declare_public(registry, "_linalg_potri", "The inverse of each matrix, given its Cholesky factor.")
        .unlisted(&["lower"])
        .build(|Half { lower }| Ok(CholeskyInverse { lower }));
    for (name, summary, operator) in [
        ("_linalg_inverse", "The inverse of each matrix.", Inverse),
        ("_linalg_det", "The determinant of each matrix.", Determinant),
        ("_linalg_slogdet", "The sign and the logarithm of the size of each determinant.", LogDeterminant),
        ("_linalg_sumlogdiag", "The sum of the logarithms of each matrix's diagonal.", SumLogDiagonal),
        ("_linalg_gelqf", "Q with orthonormal rows and lower triangular L, such that A = L * Q.", Lq),
    ] {
        declare_public(registry, name, summary).build(move |()| Ok(operator));
    }
    declare_public(
        registry,
        "_linalg_syevd",
        "The eigenvectors, as rows, and ascending eigenvalues of each symmetric matrix.",
    )
    .build(|()| Ok(Eigen));
}

impl Factorisation {
    /// Spoils `matrix`, which is not empty. `second` is empty unless there are two outputs.
    fn apply(self, matrix: &mut [f64], columns: usize, first: &mut [f64], second: &mut [f64]) -> Result<()> {
        if let Cholesky { lower: false } | CholeskyInverse { lower: false } = self {
            transpose_square(matrix, columns);
        }
        match self {
            Cholesky { lower } => {
                cholesky(matrix, columns)?;
                first.copy_from_slice(matrix);
                clear_beyond_diagonal(first, columns, true);
                if !lower {
                    transpose_square(first, columns);
                }
            }
            CholeskyInverse { .. } => {
                require_full_rank(matrix, columns)?;
                set_identity(first, columns);
                substitute(matrix, columns, true, first);
                transpose_square(matrix, columns);
                substitute(matrix, columns, false, first);
            }
            Inverse => {
                set_identity(first, columns);
                eliminate(matrix, columns, first);
                require_full_rank(matrix, columns)?;
                substitute(matrix, columns, false, first);
            }
            Determinant => {
                first[0] = eliminate(matrix, columns, &mut []) * diagonal(matrix, columns).product::<f64>();
            }
            LogDeterminant => {
                let sign = |pivot: f64| if pivot == 0.0 { 0.0 } else { pivot.signum() };
                first[0] = eliminate(matrix, columns, &mut [])
                    * diagonal(matrix, columns).map(sign).product::<f64>();
                second[0] = diagonal(matrix, columns).map(|pivot| pivot.abs().ln()).sum();
            }
            SumLogDiagonal => first[0] = diagonal(matrix, columns).map(f64::ln).sum(),
            Lq => lq(matrix, columns, first, second)?,
            Eigen => eigen(matrix, first, second)?,
        }
        Ok(())
    }
}

fn require_full_rank(triangle: &[f64], side: usize) -> Result<()> {
    match diagonal(triangle, side).position(|pivot| pivot == 0.0) {
        Some(index) => bail!("the matrix is singular: pivot {index} is 0"),
        None => Ok(()),
    }
}

impl Operator for Factorisation {
    fn shapes(&self, inputs: &[&[usize]], _: ShapeMode) -> Result<Shapes> {
        let (batch, rows, columns) = matrices(inputs[0])?;
        if let Lq = self {
            ensure!(rows <= columns, "the {rows}x{columns} matrix has more rows than columns");
        } else {
            square_matrices(inputs[0])?;
        }
        Ok(match self {
            Cholesky { .. } | CholeskyInverse { .. } | Inverse => smallvec![inputs[0].into()],
            Determinant | LogDeterminant | SumLogDiagonal => smallvec![batch.into(); self.output_count()],
            Lq => smallvec![inputs[0].into(), batched(batch, &[rows, rows])],
            Eigen => smallvec![inputs[0].into(), batched(batch, &[rows])],
        })
    }

    fn dtypes(&self, inputs: &[DType]) -> Result<DTypes> {
        real_dtypes(inputs, self.output_count())
    }

    fn output_count(&self) -> usize {
        if matches!(self, LogDeterminant | Lq | Eigen) { 2 } else { 1 }
    }

    fn output_name(&self, index: usize) -> String {
        // MXNet's determinant has hidden outputs, so its visible one is numbered too.
        let is_numbered = self.output_count() > 1 || matches!(self, Determinant);
        if is_numbered { format!("output{index}") } else { "output".to_owned() }
    }

    fn run(&self, _: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        let (batch, rows, columns) = matrices(inputs[0].shape)?;
        if rows == 0 {
            // What is left of an empty matrix is an empty product or an empty sum.
            outputs.iter_mut().for_each(|output| output.fill(0.0));
            outputs[0].fill(if matches!(self, SumLogDiagonal) { 0.0 } else { 1.0 });
            return Ok(());
        }
        let count: usize = batch.iter().product();
        let buffer = |index: usize| {
            Block::for_overwrite(outputs.get(index).map_or(0, |output| output.count() / count))
        };
        let mut results = [buffer(0)?, buffer(1)?];
        let mut matrix = Block::for_overwrite(rows * columns)?;
        for (index, bytes) in inputs[0].bytes.chunks_exact(inputs[0].bytes.len() / count).enumerate() {
            ViewMut::of(&[], &mut matrix).copy_from(View { bytes, ..inputs[0] });
            let [first, second] = &mut results;
            self.apply(&mut matrix, columns, first, second)
                .map_err(|error| error.within(format_args!("matrix {index}")))?;
            for (output, result) in outputs.iter_mut().zip(&results) {
                let len = output.bytes.len() / count;
                ViewMut { bytes: &mut output.bytes[index * len..][..len], ..*output }
                    .copy_from(View::of(&[], result));
            }
        }
        Ok(())
    }
}
