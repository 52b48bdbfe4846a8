//! Where the extremes are. A NaN is more extreme than any number.

use super::reduce::ReducedAxes;
use crate::mxnet::prelude::*;
use crate::ops::tensor::ArgReduce;

pub(super) fn declare(registry: &mut Registry) {
    for (name, summary, finds_greatest) in [
        ("argmax", "The index of the first greatest element along an axis, or in the flattened array.", true),
        ("argmin", "The index of the first least element along an axis, or in the flattened array.", false),
    ] {
        registry.declare(name, summary).build(move |axis| Ok(Search { axis, finds_greatest }));
    }
    registry
        .declare("argmax_channel", "The index of the first greatest element along the second axis.")
        .build(|()| {
            Ok(Search { axis: SearchedAxis { axis: Some(1), keepdims: false }, finds_greatest: true })
        });
}

attributes! {
    struct SearchedAxis { axis: Option<i32> = "None", keepdims: bool = "false" }
}

struct Search {
    axis: SearchedAxis,
    finds_greatest: bool,
}

impl Operator for Search {
    composite!();

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        let axis = self.axis.axis.map(|axis| Dims(smallvec![axis.into()]));
        ReducedAxes { axis, keepdims: self.axis.keepdims, exclude: false }.refine(
            &inputs[0],
            &mut outputs[0],
            true,
        )
    }

    fn lower(&self, builder: &mut dyn Builder, inputs: &[ValueId]) -> Result<ValueIds> {
        let (data, axis) = builder.flat_without_axis(inputs[0], self.axis.axis)?;
        let search = ArgReduce {
            finds_greatest: self.finds_greatest,
            axis,
            keeps_axis: self.axis.keepdims,
            dtype: builder.dtype(data)?,
        };
        let indices = builder.emit(search, &[data])?;
        Ok(smallvec![builder.reshape(indices, &builder.expected_shape(0)?)?])
    }
}
