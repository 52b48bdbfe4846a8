//! New arrays, and the places of an array's elements.

use super::matrices::band;
use super::recipe::{Typing, recipe};
use crate::mxnet::prelude::*;
use crate::ops::Composite;
use crate::ops::tensor::{Arithmetic, NonZero, Transpose};

pub(super) fn declare(registry: &mut Registry) {
    registry.declare_like("_npi_zeros", "_zeros");
    registry.declare_like("_npi_ones", "_ones");
    registry.declare_like("_npi_arange", "_arange");
    registry.declare("_npi_full_like", "Makes an array of one value, in the shape of another.").build(
        |FullLike { fill_value, dtype, .. }| {
            recipe(Typing::Promoted.unless(dtype), move |b, x, dtype| {
                let shape = b.shape(x[0])?;
                b.fill(fill_value, &shape, dtype)
            })
        },
    );
    registry.declare("_npi_eye", "Makes a matrix with ones on the diagonal k.").inputs(&[]).build(
        |eye: Eye| {
            let sides = [eye.N, eye.M.unwrap_or(eye.N)];
            recipe(Typing::Fixed(eye.dtype), move |b, _, _| band(b, sides, Arithmetic::Equal, eye.k.into()))
        },
    );
    registry.declare("_npi_identity", "Makes an identity matrix.").inputs(&[]).build(
        |Identity { shape, dtype, .. }| {
            let sides: [usize; 2] =
                shape[..].try_into().map_err(|_| failure!("the shape {} is no matrix's", show(&shape)))?;
            recipe(Typing::Fixed(dtype), move |b, _, _| band(b, sides, Arithmetic::Equal, 0.0))
        },
    );
    registry
        .declare("_npx_nonzero", "The int64 coordinates of the elements that are not 0, a row for each.")
        .aliases(&["_npi_nonzero"])
        .build(|()| {
            Ok(Composite::new(1, |b, x| {
                let columns = b.emit(NonZero, x)?;
                Ok(smallvec![b.emit(Transpose { axes: smallvec![1, 0] }, &[columns])?])
            }))
        });
}

attributes! {
    struct FullLike { fill_value: f64, ctx: String = "", dtype: Option<DType> = "None" }

    struct Eye { N: usize, M: Option<usize> = "None", k: i32 = "0", ctx: String = "", dtype: DType = "float32" }

    struct Identity { shape: Dims<usize>, ctx: String = "", dtype: DType = "float32" }
}
