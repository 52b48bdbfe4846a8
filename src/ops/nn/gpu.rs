//! What the layers that work on images share on a GPU.

use crate::cuda::Argument;

/// The kernels' `Images`.
pub(super) fn images(input: [usize; 3], output: [usize; 3], inner: usize) -> Argument {
    Argument::Struct(input.into_iter().chain(output).chain([inner]).map(|field| field as i64).collect())
}
