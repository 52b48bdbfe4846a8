//! Sorting and selection along an axis. Equal elements keep their order, and NaN is the greatest.

use crate::mxnet::prelude::*;
use crate::ops::tensor::{GatherElements, OutOfRange, ScatterElements, TopK};

pub(super) fn declare(registry: &mut Registry) {
    registry
        .declare("topk", "The k greatest or least elements along an axis: their indices, values or a mask.")
        .plain::<Ranking>();
    registry.declare("sort", "Sorts along an axis, or the flattened array.").build(
        |Sort { axis, is_ascend }| {
            Ok(Ranking { axis, k: 0, ret_typ: Returned::Values, is_ascend, dtype: DType::F32 })
        },
    );
    registry.declare("argsort", "The indices that sort along an axis, or the flattened array.").build(
        |ArgSort { axis, is_ascend, dtype }| {
            Ok(Ranking { axis, k: 0, ret_typ: Returned::Indices, is_ascend, dtype })
        },
    );
}

choices! {
    enum Returned { Both = "both", Indices = "indices", Mask = "mask", Values = "value" }
}

attributes! {
    struct Ranking {
        axis: Option<i32> = "-1",
        /// 0 or less takes all.
        k: i32 = "1",
        ret_typ: Returned = "indices",
        is_ascend: bool = "false",
        dtype: DType = "float32",
    }

    struct Sort { axis: Option<i32> = "-1", is_ascend: bool = "true" }

    struct ArgSort { axis: Option<i32> = "-1", is_ascend: bool = "true", dtype: DType = "float32" }
}

impl Ranking {
    fn taken_of(&self, len: usize) -> Result<usize> {
        let taken = if self.k > 0 { self.k as usize } else { len };
        ensure!(taken <= len, "k is {taken}, but there are only {len} elements");
        Ok(taken)
    }
}

impl Operator for Ranking {
    composite!();
    fn shapes(&self, inputs: &[&[usize]], _: ShapeMode) -> Result<Shapes> {
        let data = inputs[0];
        let taken = self.taken_of(Along::axis_or_flat(data, self.axis)?.len)?;
        let mut shape = Shape::from_slice(data);
        match self.axis {
            _ if self.ret_typ == Returned::Mask => {}
            Some(axis) => shape[resolve_axis(axis, data.len())?] = taken,
            None => shape = smallvec![taken],
        }
        Ok(smallvec![shape; self.output_count()])
    }

    fn dtypes(&self, inputs: &[DType]) -> Result<DTypes> {
        Ok(match self.ret_typ {
            Returned::Both => smallvec![inputs[0], self.dtype],
            Returned::Indices => smallvec![self.dtype],
            Returned::Mask | Returned::Values => smallvec![inputs[0]],
        })
    }

    fn lower(&self, builder: &mut dyn Builder, inputs: &[ValueId]) -> Result<ValueIds> {
        let (data, axis) = builder.flat_without_axis(inputs[0], self.axis)?;
        let shape = builder.shape(data)?;
        let count = self.taken_of(shape[resolve_axis(axis, shape.len())?])?;
        let indices = builder.emit(TopK { axis, count, descending: !self.is_ascend }, &[data])?;
        let (mut outputs, out_of_range) = (ValueIds::new(), OutOfRange::Refuse);
        if self.ret_typ == Returned::Mask {
            let dtype = builder.dtype(data)?;
            let (zeros, ones) =
                (builder.fill(0.0, &shape, dtype)?, builder.fill(1.0, &builder.shape(indices)?, dtype)?);
            let mask = builder
                .emit(ScatterElements { axis, combine: None, out_of_range }, &[zeros, indices, ones])?;
            outputs.push(builder.reshape(mask, &builder.expected_shape(0)?)?);
        }
        if matches!(self.ret_typ, Returned::Both | Returned::Values) {
            outputs.push(builder.emit(GatherElements { axis, out_of_range }, &[data, indices])?);
        }
        if matches!(self.ret_typ, Returned::Both | Returned::Indices) {
            outputs.push(builder.cast(indices, self.dtype)?);
        }
        Ok(outputs)
    }

    fn output_count(&self) -> usize {
        1 + usize::from(self.ret_typ == Returned::Both)
    }

    /// In MXNet, values always come with a second output of indices, if only a hidden one.
    fn output_name(&self, index: usize) -> String {
        match self.ret_typ {
            Returned::Both | Returned::Values => format!("output{index}"),
            Returned::Indices | Returned::Mask => "output".to_owned(),
        }
    }
}
