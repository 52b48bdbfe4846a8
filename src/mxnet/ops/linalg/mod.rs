//! Linear algebra on batches of matrices, which are the last two axes.

mod bands;
mod factorisations;
mod khatri_rao;
mod orthogonal;
mod products;
mod triangular;

use smallvec::smallvec;

use crate::Result;
use crate::cpu::{Cpu, Gemm};
use crate::mxnet::Registry;
use crate::mxnet::registry::Draft;
use crate::ops::{DTypes, common_dtype};
use crate::tensor::{DType, Shape, View, ViewMut, show};

pub(in crate::mxnet) fn declare(registry: &mut Registry) {
    bands::declare(registry);
    factorisations::declare(registry);
    khatri_rao::declare(registry);
    products::declare(registry);
    triangular::declare(registry);
}

/// Starts the declaration of `_linalg_name`, which is also known as `linalg_name`.
fn declare_public<'a>(registry: &'a mut Registry, name: &'static str, summary: &'static str) -> Draft<'a> {
    registry.declare(name, summary).aliases(&[&name[1..]]).inputs(&["A"])
}

/// The batch axes, the rows and the columns.
fn matrices(shape: &[usize]) -> Result<(&[usize], usize, usize)> {
    match shape {
        [batch @ .., rows, columns] => Ok((batch, *rows, *columns)),
        _ => bail!("the shape {} is not a matrix or a batch of them", show(shape)),
    }
}

/// The batch axes and the side.
fn square_matrices(shape: &[usize]) -> Result<(&[usize], usize)> {
    let (batch, rows, columns) = matrices(shape)?;
    ensure!(rows == columns, "the matrices of the shape {} are not square", show(shape));
    Ok((batch, rows))
}

fn batched(batch: &[usize], each: &[usize]) -> Shape {
    batch.iter().chain(each).copied().collect()
}

fn real_dtypes(inputs: &[DType], outputs: usize) -> Result<DTypes> {
    let dtype = common_dtype(inputs)?;
    ensure!(matches!(dtype, DType::F32 | DType::F64), "the dtype is {dtype}, not float32 or float64");
    Ok(smallvec![dtype; outputs])
}

fn multiply(gemm: &Gemm, cpu: &Cpu, a: View<'_>, b: View<'_>, c: &mut ViewMut<'_>) -> Result<()> {
    if c.dtype == DType::F32 {
        return gemm.run(cpu, &a.to()?, &b.to()?, c.values());
    }
    gemm.run_f64(cpu, &a.to()?, &b.to()?, c.values());
    Ok(())
}
