//! Dropout, which in inference does nothing unless its mode is `always`.

use rand::RngExt;

use crate::mxnet::prelude::*;
use crate::ops::rows::collapsed_positions;

pub(super) fn declare(registry: &mut Registry) {
    registry
        .declare("Dropout", "The data itself or, in the mode always, with random elements zeroed.")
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
    fn is_off(&self) -> bool {
        self.mode == Mode::Training || self.p == 0.0
    }
}

impl Operator for Dropout {
    of_one_float_dtype!();

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        keep_shape(inputs, outputs)
    }

    fn run(&self, context: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        let data = inputs[0];
        let mut mask_shape = Shape::from_slice(data.shape);
        for &axis in self.axes.iter() {
            mask_shape[resolve_axis(axis, data.shape.len())?] = 1;
        }
        let (mut generator, kept_share) = (context.generator(), 1.0 - f64::from(self.p));
        let mut mask = context.cpu.scratch::<f64>(mask_shape.iter().product())?;
        mask.fill_with(|| if generator.random_bool(kept_share) { kept_share.recip() } else { 0.0 });
        let values = data.to::<f64>()?;
        outputs[0].write_as(|output: &mut [f64]| {
            let positions = collapsed_positions(data.shape, &mask_shape);
            output
                .iter_mut()
                .zip(&*values)
                .zip(positions)
                .for_each(|((slot, value), at)| *slot = value * mask[at]);
            Ok(())
        })
    }

    fn is_composite(&self) -> bool {
        self.is_off()
    }

    fn lower(&self, _: &mut dyn Builder, inputs: &[ValueId]) -> Result<ValueIds> {
        Ok(inputs.into())
    }

    fn is_deterministic(&self) -> bool {
        self.is_off()
    }
}
