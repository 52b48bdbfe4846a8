//! Dropout, which in inference does nothing unless its mode is `always`.

use crate::mxnet::prelude::*;
use crate::ops::nn::{RandomMask, Thin};

pub(super) fn declare(registry: &mut Registry) {
    registry
        .declare("Dropout", "The data with random elements zeroed, in training or in the mode always.")
        .build(|dropout: Dropout| {
            ensure!((0.0..=1.0).contains(&dropout.p), "p is {}, but must be from 0 to 1", dropout.p);
            Ok(dropout)
        });
}

choices! {
    enum Mode { Always = "always", Training = "training" }
}

attributes! {
    struct Dropout {
        p: f32 = "0.5",
        mode: Mode = "training",
        axes: Dims = "()",
        cudnn_off: Option<bool> = "false",
    }
}

impl Dropout {
    fn is_off_in_inference(&self) -> bool {
        self.mode == Mode::Training || self.p == 0.0
    }
}

impl Operator for Dropout {
    composite!();
    of_one_float_dtype!();

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        keep_shape(inputs, outputs)
    }

    fn lower(&self, builder: &mut dyn Builder, inputs: &[ValueId]) -> Result<ValueIds> {
        if self.p == 0.0 || (self.is_off_in_inference() && !builder.is_training()) {
            return Ok(inputs.into());
        }
        let (shape, probability) = (builder.shape(inputs[0])?, 1.0 - f64::from(self.p));
        let mut drawn = shape.clone();
        for &axis in self.axes.iter() {
            drawn[resolve_axis(axis, shape.len())?] = 1;
        }
        let mask = builder.emit(RandomMask { probability, shape: drawn }, &[])?;
        let mask = builder.expand(mask, &shape)?;
        Ok(smallvec![builder.emit(Thin { scale: probability.recip() }, &[inputs[0], mask])?])
    }

    fn has_gpu_kernel(&self) -> bool {
        self.is_off_in_inference()
    }

    fn is_deterministic(&self) -> bool {
        self.is_off_in_inference()
    }
}
