//! Layers that scale the data by a sum of squares.

use crate::mxnet::prelude::*;
use crate::ops::nn::{LocalResponse, Normalise, Over, Spread};

pub(super) fn declare(registry: &mut Registry) {
    registry
        .declare("L2Normalization", "Scales each sample, pixel or plane to unit length.")
        .plain::<L2Normalization>();
    registry.declare("LRN", "Scales each value by the energy of its neighbouring channels.").build(
        |lrn: Lrn| {
            ensure!(lrn.nsize % 2 == 1, "nsize is {}, but must be odd", lrn.nsize);
            Ok(lrn)
        },
    );
}

choices! {
    enum Mode { Channel = "channel", Instance = "instance", Spatial = "spatial" }
}

attributes! {
    struct L2Normalization { eps: f32 = "1e-10", mode: Mode = "instance" }

    struct Lrn {
        alpha: f32 = "0.0001",
        beta: f32 = "0.75",
        knorm: f32 = "2",
        nsize: usize,
    }
}

impl Operator for L2Normalization {
    composite!();
    of_one_float_dtype!();

    fn lower(&self, builder: &mut dyn Builder, inputs: &[ValueId]) -> Result<ValueIds> {
        let over = match self.mode {
            Mode::Channel => Over::Axis(1),
            Mode::Instance => Over::From(1),
            Mode::Spatial => Over::Planes(Channels::First),
        };
        Ok(smallvec![builder.emit(Normalise { over, by: Spread::Length, epsilon: self.eps.into() }, inputs)?])
    }

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        inputs[0].at_least("data", if self.mode == Mode::Instance { 1 } else { 3 })?;
        keep_shape(inputs, outputs)
    }
}

impl Operator for Lrn {
    composite!();
    of_one_float_dtype!();

    fn lower(&self, builder: &mut dyn Builder, inputs: &[ValueId]) -> Result<ValueIds> {
        let Self { alpha, beta, knorm: offset, nsize: size } = *self;
        Ok(smallvec![
            builder.emit(LocalResponse { size, alpha, beta, offset, layout: Channels::First }, inputs)?
        ])
    }

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        inputs[0].axes::<4>("data")?;
        keep_shape(inputs, outputs)
    }
}
