//! The attributes of a sliding window, and the operators that unfold it into columns.

use crate::mxnet::prelude::*;
use crate::ops::nn::{Fold, Padding, Sliding, Unfold};

pub(super) fn declare(registry: &mut Registry) {
    registry
        .declare("im2col", "Copies each position of a sliding window into a column.")
        .build(|given: Window| Ok(Unfold(sliding(&given.kernel, &given.stride, &given.dilate, &given.pad)?)));
    registry.declare("col2im", "Adds the columns of im2col back into images.").build(|given: SizedWindow| {
        let sliding = sliding(&given.kernel, &given.stride, &given.dilate, &given.pad)?;
        let size = SmallVec::from_slice(&given.output_size);
        ensure!(size.len() == sliding.rank(), "output_size is {}, unlike the kernel's rank", show(&size));
        Ok(Fold { sliding, size })
    });
}

attributes! {
    struct Window {
        kernel: Dims<usize>,
        stride: Dims<usize> = "()",
        dilate: Dims<usize> = "()",
        pad: Dims<usize> = "()",
    }

    struct SizedWindow {
        output_size: Dims<usize>,
        kernel: Dims<usize>,
        stride: Dims<usize> = "()",
        dilate: Dims<usize> = "()",
        pad: Dims<usize> = "()",
    }
}

pub(crate) fn sliding(
    kernel: &[usize],
    stride: &[usize],
    dilate: &[usize],
    pad: &[usize],
) -> Result<Sliding> {
    Sliding::new(
        kernel,
        stride,
        dilate,
        &pad.iter().copied().map(Padding::even).collect::<SmallVec<[_; 3]>>(),
    )
}
