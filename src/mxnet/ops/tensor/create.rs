//! Arrays whose elements follow from attributes and shapes alone.

use crate::mxnet::prelude::*;
use crate::ops::rules::{common_shape, one_shape};
use crate::ops::tensor::Range;

pub(super) fn declare(registry: &mut Registry) {
    for (name, summary, value) in
        [("_zeros", "Makes an array of zeros.", 0.0), ("_ones", "Makes an array of ones.", 1.0)]
    {
        registry
            .declare(name, summary)
            .inputs(&[])
            .build(move |Blank { shape, ctx, dtype }| Ok(Full { shape: Some(shape), ctx, dtype, value }));
    }
    registry
        .declare("_zeros_without_dtype", "Makes an array of zeros, whose dtype is given by its id.")
        .inputs(&[])
        .build(|BlankWithDTypeId { shape, ctx, dtype }| {
            let dtype = if dtype == -1 { DType::F32 } else { DType::from_id(dtype)? };
            Ok(Full { shape, ctx, dtype, value: 0.0 })
        });
    registry.declare("_full", "Makes an array filled with one value.").inputs(&[]).plain::<Full>();
    registry
        .declare("zeros_like", "Makes an array of zeros with the shape and dtype of another.")
        .aliases(&["_sparse_zeros_like"])
        .build(|()| Ok(FullLike(0.0)));
    registry
        .declare("ones_like", "Makes an array of ones with the shape and dtype of another.")
        .build(|()| Ok(FullLike(1.0)));
    registry
        .declare("_eye", "Makes a matrix with ones on one diagonal and zeros elsewhere.")
        .inputs(&[])
        .plain::<Eye>();
    registry
        .declare("_arange", "Counts from start towards stop in even steps.")
        .inputs(&[])
        .plain::<Arange>();
    registry
        .declare(
            "_contrib_arange_like",
            "Counts in even steps, in the shape of an array or of one of its axes.",
        )
        .plain::<ArangeLike>();
    registry
        .declare("_linspace", "Makes num evenly spaced values from start to stop.")
        .inputs(&[])
        .plain::<Linspace>();
}

attributes! {
    struct Blank { shape: Dims = "()", ctx: String = "", dtype: DType = "float32" }

    struct BlankWithDTypeId { shape: Option<Dims> = "None", ctx: String = "", dtype: i32 = "-1" }

    struct Full { shape: Option<Dims> = "None", ctx: String = "", dtype: DType = "float32", value: f64 }

    struct Eye { N: u64, M: u64 = "0", k: i64 = "0", ctx: String = "", dtype: DType = "float32" }

    struct Arange {
        start: f64,
        stop: Option<f64> = "None",
        step: f64 = "1",
        repeat: usize = "1",
        infer_range: bool = "false",
        ctx: String = "",
        dtype: DType = "float32",
    }

    struct ArangeLike {
        start: f64 = "0",
        step: f64 = "1",
        repeat: usize = "1",
        ctx: String = "",
        axis: Option<i32> = "None",
    }

    struct Linspace {
        start: f64,
        stop: f64,
        num: usize,
        endpoint: bool = "true",
        ctx: String = "",
        dtype: DType = "float32",
    }
}

macro_rules! dtype_from_attribute {
    () => {
        fn dtypes(&self, _: &[DType]) -> Result<DTypes> {
            Ok(smallvec![self.dtype])
        }
    };
}

impl Operator for Full {
    composite!();
    dtype_from_attribute!();

    fn refine(&self, _: &mut [PartialShape], outputs: &mut [PartialShape], mode: ShapeMode) -> Result<()> {
        let Some(shape) = &self.shape else { return Ok(()) };
        ensure!(shape.iter().all(|&extent| extent >= -1), "the shape {} has a negative extent", show(shape));
        outputs[0].merge(&PartialShape::spelled(shape, mode))
    }

    fn lower(&self, builder: &mut dyn Builder, _: &[ValueId]) -> Result<ValueIds> {
        Ok(smallvec![builder.fill(self.value, &builder.expected_shape(0)?, self.dtype)?])
    }
}

struct FullLike(f64);

impl Operator for FullLike {
    composite!();
    reads_shapes_only!();

    fn shapes(&self, inputs: &[&[usize]], _: ShapeMode) -> Result<Shapes> {
        common_shape(inputs)
    }

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        PartialShape::unify(inputs.iter_mut().chain(outputs))
    }

    fn lower(&self, builder: &mut dyn Builder, inputs: &[ValueId]) -> Result<ValueIds> {
        Ok(smallvec![builder.fill(self.0, &builder.expected_shape(0)?, builder.dtype(inputs[0])?)?])
    }
}

impl Operator for Eye {
    dtype_from_attribute!();

    fn shapes(&self, _: &[&[usize]], _: ShapeMode) -> Result<Shapes> {
        one_shape(&[self.N as usize, if self.M == 0 { self.N } else { self.M } as usize])
    }

    fn run(&self, _: &Context<'_>, _: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        let output = &mut outputs[0];
        let columns = output.shape[1];
        output.fill(0.0);
        with_element!(output.dtype, T => for (index, row) in output.values::<T>().chunks_exact_mut(columns).enumerate() {
            if let Some(slot) = index.checked_add_signed(self.k as isize).and_then(|column| row.get_mut(column)) {
                *slot = T::from_i64(1);
            }
        });
        Ok(())
    }
}

impl Arange {
    /// A lone `start` is the stop, unless the length is left to shape inference.
    fn bounds(&self) -> (f64, Option<f64>) {
        if self.stop.is_none() && !self.infer_range {
            (0.0, Some(self.start))
        } else {
            (self.start, self.stop)
        }
    }
}

impl Operator for Arange {
    composite!();
    dtype_from_attribute!();

    fn refine(&self, _: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        check_repeat(self.repeat)?;
        let (start, Some(stop)) = self.bounds() else { return learn(&mut outputs[0], [None]) };
        let steps = ((stop - start) / self.step).ceil();
        ensure!(
            steps.is_finite() && steps > 0.0,
            "steps of {} do not lead from {start} to {stop}",
            self.step
        );
        outputs[0].require(&[(steps as usize).saturating_mul(self.repeat)])
    }

    fn lower(&self, builder: &mut dyn Builder, _: &[ValueId]) -> Result<ValueIds> {
        count_up(builder, self.bounds().0, self.step, self.repeat, self.dtype)
    }
}

impl Operator for ArangeLike {
    composite!();
    reads_shapes_only!();

    fn shapes(&self, inputs: &[&[usize]], _: ShapeMode) -> Result<Shapes> {
        check_repeat(self.repeat)?;
        match self.axis {
            Some(axis) => one_shape([&inputs[0][resolve_axis(axis, inputs[0].len())?]]),
            None => common_shape(inputs),
        }
    }

    fn lower(&self, builder: &mut dyn Builder, inputs: &[ValueId]) -> Result<ValueIds> {
        let dtype = builder.dtype(inputs[0])?;
        count_up(builder, self.start, self.step, self.repeat, dtype)
    }
}

fn check_repeat(repeat: usize) -> Result<()> {
    ensure!(repeat > 0, "repeat must be at least 1, not {repeat}");
    Ok(())
}

/// Fills the output's shape with a range, each of whose values comes `repeat` times.
fn count_up(
    builder: &mut dyn Builder,
    start: f64,
    step: f64,
    repeat: usize,
    dtype: DType,
) -> Result<ValueIds> {
    let shape = builder.expected_shape(0)?;
    let len: usize = shape.iter().product();
    let mut values = builder.emit(Range { start, step, count: len.div_ceil(repeat), dtype }, &[])?;
    if repeat > 1 {
        let repeated = builder.repeat(values, 0, repeat.min(len))?;
        values = builder.slice_axis(repeated, 0, 0..len)?;
    }
    Ok(smallvec![builder.reshape(values, &shape)?])
}

impl Operator for Linspace {
    composite!();
    dtype_from_attribute!();

    fn shapes(&self, _: &[&[usize]], _: ShapeMode) -> Result<Shapes> {
        one_shape([&self.num])
    }

    fn lower(&self, builder: &mut dyn Builder, _: &[ValueId]) -> Result<ValueIds> {
        let intervals = self.num.saturating_sub(self.endpoint.into());
        let step = if intervals == 0 { 0.0 } else { (self.stop - self.start) / intervals as f64 };
        let values =
            builder.emit(Range { start: self.start, step, count: self.num, dtype: DType::F64 }, &[])?;
        Ok(smallvec![builder.cast(values, self.dtype)?])
    }
}
