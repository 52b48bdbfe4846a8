//! Choosing elements by a condition.

use crate::mxnet::prelude::*;

pub(super) fn declare(registry: &mut Registry) {
    registry
        .declare("where", "Takes elements or rows from x where the condition is not 0, and from y elsewhere.")
        .aliases(&["_sparse_where"])
        .inputs(&["condition", "x", "y"])
        .build(|()| Ok(Where));
    registry
        .declare("_contrib_boolean_mask", "Keeps the rows for which index is not 0.")
        .inputs(&["data", "index"])
        .build(|mask: BooleanMask| {
            ensure!(mask.axis == 0, "axis must be 0, not {}", mask.axis);
            Ok(mask)
        });
}

struct Where;

impl Operator for Where {
    composite!();

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        let (condition, choices) = inputs.split_at_mut(1);
        let (condition, output) = (&mut condition[0], &mut outputs[0]);
        if condition.rank() != Some(1) {
            return PartialShape::unify(choices.iter_mut().chain([condition, output]));
        }
        PartialShape::unify(choices.iter_mut().chain([&mut *output]))?;
        match output.rank() {
            Some(0) => condition.merge(output),
            _ => learn(condition, [output.extent(0)]),
        }
    }

    fn dtypes(&self, inputs: &[DType]) -> Result<DTypes> {
        Ok(smallvec![common_dtype(&inputs[1..])?])
    }

    fn lower(&self, builder: &mut dyn Builder, inputs: &[ValueId]) -> Result<ValueIds> {
        let mut condition = inputs[0];
        for _ in builder.rank(condition)?..builder.rank(inputs[1])? {
            condition = builder.insert_axis(condition, -1)?;
        }
        Ok(smallvec![builder.select(condition, inputs[1], inputs[2])?])
    }
}

attributes! {
    struct BooleanMask { axis: i32 = "0" }
}

impl Operator for BooleanMask {
    composite!();
    dtype_of_input!(0);

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        let (data, index) = inputs.split_at_mut(1);
        let Some(extents) = data[0].extents() else { return Ok(()) };
        let (&rows, row) = extents.split_first().ok_or_else(|| failure!("a scalar has no rows"))?;
        learn(&mut index[0], [rows])?;
        learn(&mut outputs[0], [None].iter().chain(row).copied())
    }

    fn lower(&self, builder: &mut dyn Builder, inputs: &[ValueId]) -> Result<ValueIds> {
        let mut shapes =
            [builder.shape(inputs[0])?, builder.shape(inputs[1])?].map(|shape| PartialShape::known(&shape));
        self.refine(&mut shapes, &mut [PartialShape::default()], builder.mode())?;
        Ok(smallvec![builder.compress(inputs[0], inputs[1], 0)?])
    }

    fn has_data_dependent_shape(&self) -> bool {
        true
    }
}
