//! Arrays whose elements follow from attributes and shapes alone.

use bytemuck::{bytes_of, bytes_of_mut};
use smallvec::smallvec;

use super::arithmetic::{Number, with_number};
use crate::Result;
use crate::cuda::{Source, arguments};
use crate::mxnet::{Dims, Registry};
use crate::ops::rules::{common_shape, learn, one_shape};
use crate::ops::{Context, DTypes, GpuKernel, Operand, Operator, Shapes, Work};
use crate::tensor::{DType, Element, PartialShape, ShapeMode, View, ViewMut, resolve_axis, show};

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

/// An attribute's number, stored as one element of a dtype.
pub(super) struct Constant {
    storage: u64,
    dtype: DType,
}

impl Constant {
    pub fn new(value: f64, dtype: DType) -> Self {
        let mut storage = 0;
        ViewMut { shape: &[], dtype, bytes: &mut bytes_of_mut(&mut storage)[..dtype.size()] }.fill(value);
        Self { storage, dtype }
    }

    pub fn view(&self) -> View<'_> {
        View { shape: &[], dtype: self.dtype, bytes: &bytes_of(&self.storage)[..self.dtype.size()] }
    }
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
    dtype_from_attribute!();
    on_gpu!();

    fn refine(&self, _: &mut [PartialShape], outputs: &mut [PartialShape], mode: ShapeMode) -> Result<()> {
        let Some(shape) = &self.shape else { return Ok(()) };
        ensure!(shape.iter().all(|&extent| extent >= -1), "the shape {} has a negative extent", show(shape));
        outputs[0].merge(&PartialShape::spelled(shape, mode))
    }

    fn run(&self, _: &Context<'_>, _: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        outputs[0].fill(self.value);
        Ok(())
    }
}

impl GpuKernel for Full {
    fn emit(&self, work: &mut Work, _: &[Operand<'_>], outputs: &[Operand<'_>]) -> Option<()> {
        work.fill(outputs[0], self.value);
        Some(())
    }
}

struct FullLike(f64);

impl Operator for FullLike {
    reads_shapes_only!();
    on_gpu!();

    fn shapes(&self, inputs: &[&[usize]], _: ShapeMode) -> Result<Shapes> {
        common_shape(inputs)
    }

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        PartialShape::unify(inputs.iter_mut().chain(outputs))
    }

    fn run(&self, _: &Context<'_>, _: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        outputs[0].fill(self.0);
        Ok(())
    }
}

impl GpuKernel for FullLike {
    fn emit(&self, work: &mut Work, _: &[Operand<'_>], outputs: &[Operand<'_>]) -> Option<()> {
        work.fill(outputs[0], self.0);
        Some(())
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
    dtype_from_attribute!();
    on_gpu!();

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

    fn run(&self, _: &Context<'_>, _: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        count_up(self.bounds().0, self.step, self.repeat, &mut outputs[0])
    }
}

impl GpuKernel for Arange {
    fn emit(&self, work: &mut Work, _: &[Operand<'_>], outputs: &[Operand<'_>]) -> Option<()> {
        count_up_on_gpu(work, self.bounds().0, self.step, self.repeat, outputs[0])
    }
}

impl Operator for ArangeLike {
    reads_shapes_only!();
    on_gpu!();

    fn shapes(&self, inputs: &[&[usize]], _: ShapeMode) -> Result<Shapes> {
        check_repeat(self.repeat)?;
        match self.axis {
            Some(axis) => one_shape([&inputs[0][resolve_axis(axis, inputs[0].len())?]]),
            None => common_shape(inputs),
        }
    }

    fn run(&self, _: &Context<'_>, _: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        count_up(self.start, self.step, self.repeat, &mut outputs[0])
    }
}

impl GpuKernel for ArangeLike {
    fn emit(&self, work: &mut Work, _: &[Operand<'_>], outputs: &[Operand<'_>]) -> Option<()> {
        count_up_on_gpu(work, self.start, self.step, self.repeat, outputs[0])
    }
}

fn check_repeat(repeat: usize) -> Result<()> {
    ensure!(repeat > 0, "repeat must be at least 1, not {repeat}");
    Ok(())
}

/// For a dtype of integers, `start` and `step` lose their fractions first.
fn count_up(start: f64, step: f64, repeat: usize, output: &mut ViewMut<'_>) -> Result<()> {
    with_number!(output.dtype, T => output.write_as::<T>(|values| {
        let (start, step) = (T::from_f64(start), T::from_f64(step));
        for (index, run) in (0..).zip(values.chunks_mut(repeat)) {
            run.fill(start.plus(T::from_i64(index).times(step)));
        }
        Ok(())
    }))
}

fn count_up_on_gpu(work: &mut Work, start: f64, step: f64, repeat: usize, output: Operand<'_>) -> Option<()> {
    work.each_element(
        Source::Elementwise,
        c"count_up",
        output,
        arguments![output, output.count(), start, step, repeat],
    )
}

impl Operator for Linspace {
    dtype_from_attribute!();

    fn shapes(&self, _: &[&[usize]], _: ShapeMode) -> Result<Shapes> {
        one_shape([&self.num])
    }

    fn run(&self, _: &Context<'_>, _: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        let intervals = self.num - usize::from(self.endpoint);
        let step = if intervals == 0 { 0.0 } else { (self.stop - self.start) / intervals as f64 };
        outputs[0].write_as::<f64>(|values| {
            values.iter_mut().enumerate().for_each(|(index, slot)| *slot = self.start + step * index as f64);
            Ok(())
        })
    }
}
