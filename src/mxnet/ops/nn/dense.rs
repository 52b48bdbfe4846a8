//! Layers that are a matrix: multiplied, or looked up by row.

use super::convolution::inputs_with_bias;
use crate::mxnet::prelude::*;
use crate::ops::nn::Dense;
use crate::ops::tensor::{Gather, OutOfRange};

pub(super) fn declare(registry: &mut Registry) {
    registry
        .declare("FullyConnected", "Multiplies the data by the transposed weight and adds the bias.")
        .aliases(&["_sparse_FullyConnected"])
        .inputs(&["data", "weight", "bias?"])
        .build(|layer: FullyConnected| check_positive("num_hidden", layer.num_hidden).map(|()| layer));
    registry
        .declare("Embedding", "Looks up a row of the weight for each index, clipped to the rows there are.")
        .aliases(&["_sparse_Embedding"])
        .inputs(&["data", "weight"])
        .build(|layer: Embedding| {
            check_positive("input_dim", layer.input_dim)?;
            check_positive("output_dim", layer.output_dim).map(|()| layer)
        });
}

attributes! {
    struct FullyConnected { num_hidden: usize, no_bias: bool = "false", flatten: bool = "true" }

    struct Embedding { input_dim: usize, output_dim: usize, dtype: DType = "float32", sparse_grad: bool = "false" }
}

impl Operator for FullyConnected {
    composite!();
    of_one_float_dtype!();

    fn lower(&self, builder: &mut dyn Builder, inputs: &[ValueId]) -> Result<ValueIds> {
        let mut inputs = ValueIds::from_slice(inputs);
        if let Some(bias) = inputs.get_mut(2).filter(|bias| builder.fact(**bias).shape.rank() != Some(1)) {
            *bias = builder.flatten(*bias)?;
        }
        Ok(smallvec![builder.emit(Dense { flattens: self.flatten }, &inputs)?])
    }

    fn refine(
        &self,
        inputs: &mut [PartialShape],
        outputs: &mut [PartialShape],
        mode: ShapeMode,
    ) -> Result<()> {
        let width = Some(self.num_hidden);
        if let Some(bias) = inputs.get_mut(2) {
            // A sparse bias is a column.
            let rank = if bias.rank() == Some(2) { 2 } else { 1 };
            bias.constrain("bias", [width, Some(1)].into_iter().take(rank))?;
        }
        inputs[1].constrain("weight", [width, None])?;
        Dense { flattens: self.flatten }.refine(&mut inputs[..2], outputs, mode)
    }

    fn input_names(&self) -> Option<&'static [&'static str]> {
        inputs_with_bias(self.no_bias)
    }
}

impl Operator for Embedding {
    composite!();

    fn lower(&self, builder: &mut dyn Builder, inputs: &[ValueId]) -> Result<ValueIds> {
        Ok(smallvec![
            builder.emit(Gather { axis: 0, out_of_range: OutOfRange::Clip }, &[inputs[1], inputs[0]])?
        ])
    }

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        inputs[1].constrain("weight", [Some(self.input_dim), Some(self.output_dim)])?;
        let Some(indices) = inputs[0].extents() else { return Ok(()) };
        let rank = indices.len();
        outputs[0].constrain("output", indices.iter().copied().chain([Some(self.output_dim)]))?;
        inputs[0].constrain("data", (0..rank).map(|axis| outputs[0].extent(axis)))
    }

    fn dtypes(&self, inputs: &[DType]) -> Result<DTypes> {
        Ok(smallvec![inputs[1]])
    }

    fn default_input_dtype(&self, index: usize, _: DType) -> DType {
        if index == 0 { DType::F32 } else { self.dtype }
    }
}
