//! What the operators on regions of interest share. A region is a row: an image's index, and then a box.

use crate::mxnet::prelude::*;

pub(super) fn pooled_size(pooled_size: &[usize]) -> Result<[usize; 2]> {
    ensure!(!pooled_size.contains(&0), "pooled_size is {}, but must be positive", show(pooled_size));
    exactly("pooled_size", pooled_size)
}

pub(super) fn check_scale(spatial_scale: f32) -> Result<()> {
    ensure!(
        (0.0..=1.0).contains(&spatial_scale),
        "spatial_scale is {spatial_scale}, but must be from 0 to 1"
    );
    Ok(())
}
