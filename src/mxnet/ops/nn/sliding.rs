//! The attributes of a sliding window, and the operators that unfold it into columns.

use crate::mxnet::prelude::*;
use crate::ops::nn::{Fold, Padding, Sliding};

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

struct Unfold(Sliding);

impl Unfold {
    fn compute<T: Real>(&self, cpu: &Cpu, inputs: &[Input<T>], outputs: &mut [Output<T>]) -> Result<()> {
        let size = Channels::First.image(inputs[0].shape).size;
        self.0.unfold(cpu, inputs[0].values, size, self.0.positions_in(size)?, outputs[0].values);
        Ok(())
    }
}

impl Operator for Unfold {
    of_one_float_dtype!();
    computed_as_real!();

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        self.0.refine_columns(
            &Channels::First.read(&inputs[0], "data", self.0.rank())?,
            &mut outputs[0],
            "output",
        )
    }
}
