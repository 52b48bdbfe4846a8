//! Kernels are written once for `f32` and `f64`. Other dtypes are converted on the way in and out.

use std::iter::Sum;

use num_traits::{Float, NumAssign};
use smallvec::{SmallVec, smallvec};

use crate::Result;
use crate::cpu::{self, Cpu, Function, Gemm};
use crate::memory::Block;
use crate::ops::{DTypes, common_dtype};
use crate::tensor::{DType, Element, Values, View, ViewMut};

pub(crate) trait Real: Element + Float + NumAssign + Sum {
    /// Whether slices may be cast to `f32` for the tuned kernels.
    const IS_F32: bool = matches!(Self::DTYPE, DType::F32);

    fn apply(function: Function, cpu: &Cpu, values: &mut [Self]);
    fn multiply(gemm: Gemm, cpu: &Cpu, a: &[Self], b: &[Self], product: &mut [Self]) -> Result<()>;
    /// Transposes each `[rows, columns]` matrix.
    fn transpose(cpu: &Cpu, input: &[Self], rows: usize, columns: usize, output: &mut [Self]);

    #[inline(always)]
    fn of(value: impl Into<f64>) -> Self {
        Self::from_f64(value.into())
    }

    #[inline(always)]
    fn count(count: usize) -> Self {
        Self::from_i64(count as i64)
    }

    #[inline(always)]
    fn half(self) -> Self {
        self * Self::of(0.5)
    }

    /// One instruction, unlike `max`. A NaN in `self` stays, and one in `floor` is ignored.
    #[inline(always)]
    fn at_least(self, floor: Self) -> Self {
        if floor > self { floor } else { self }
    }

    #[inline(always)]
    fn at_most(self, ceiling: Self) -> Self {
        if ceiling < self { ceiling } else { self }
    }

    /// The value as a position below `limit`, without its fraction.
    fn index_below(self, limit: usize, what: &str) -> Result<usize> {
        let index = usize::try_from(Element::to_i64(self)).ok().filter(|&index| index < limit);
        index.ok_or_else(|| failure!("{what} is {self:?}, but must be at least 0 and below {limit}"))
    }
}

impl Real for f32 {
    fn apply(function: Function, cpu: &Cpu, values: &mut [Self]) {
        function.apply(cpu, values);
    }

    fn multiply(gemm: Gemm, cpu: &Cpu, a: &[Self], b: &[Self], product: &mut [Self]) -> Result<()> {
        gemm.run(cpu, a, b, product)
    }

    fn transpose(cpu: &Cpu, input: &[Self], rows: usize, columns: usize, output: &mut [Self]) {
        cpu::transpose(cpu, input, rows, columns, output);
    }
}

impl Real for f64 {
    fn apply(function: Function, _: &Cpu, values: &mut [Self]) {
        let function: fn(Self) -> Self = match function {
            Function::Exp => Self::exp,
            Function::Log => Self::ln,
            Function::Sigmoid => |x| 1.0 / (1.0 + (-x).exp()),
            Function::Tanh => Self::tanh,
            Function::Erf => libm::erf,
            Function::Gelu => |x| 0.5 * x * (1.0 + libm::erf(x * std::f64::consts::FRAC_1_SQRT_2)),
        };
        values.iter_mut().for_each(|value| *value = function(*value));
    }

    fn multiply(gemm: Gemm, cpu: &Cpu, a: &[Self], b: &[Self], product: &mut [Self]) -> Result<()> {
        gemm.run_f64(cpu, a, b, product);
        Ok(())
    }

    fn transpose(cpu: &Cpu, input: &[Self], rows: usize, columns: usize, output: &mut [Self]) {
        super::rows::for_rows(cpu, output, rows, rows, |index, column| {
            let source = input[index / columns * rows * columns + index % columns..].iter().step_by(columns);
            column.iter_mut().zip(source).for_each(|(slot, value)| *slot = *value);
        });
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Input<'a, T> {
    pub shape: &'a [usize],
    pub values: &'a [T],
}

pub(crate) struct Output<'a, T> {
    pub shape: &'a [usize],
    pub values: &'a mut [T],
}

/// The extents of a shape whose rank has been checked.
pub(crate) fn dims<const N: usize>(shape: &[usize]) -> [usize; N] {
    shape.try_into().expect("the shape rule checked the rank")
}

pub(crate) fn check_float(dtype: DType) -> Result<DType> {
    ensure!(dtype.is_float(), "the data must be float16, float32 or float64, not {dtype}");
    Ok(dtype)
}

/// The dtypes of `outputs` results of `inputs` that all have one float dtype.
pub(crate) fn float_dtypes(inputs: &[DType], outputs: usize) -> Result<DTypes> {
    Ok(smallvec![check_float(common_dtype(inputs)?)?; outputs])
}

pub(crate) fn needs_f64(inputs: &[View<'_>], outputs: &[ViewMut<'_>]) -> bool {
    matches!(inputs[0].dtype, DType::F64 | DType::I32 | DType::I64 | DType::U32 | DType::U64)
        || outputs[0].dtype == DType::F64
}

type Kernel<'a, T> = &'a dyn Fn(&[Input<'_, T>], &mut [Output<'_, T>]) -> Result<()>;

/// Runs `kernel` with every input and output as `T`.
pub(crate) fn run_as<T: Real>(
    inputs: &[View<'_>],
    outputs: &mut [ViewMut<'_>],
    kernel: Kernel<'_, T>,
) -> Result<()> {
    // An input that only lends its shape may have no bytes.
    let converted: SmallVec<[Values<T>; 5]> = (inputs.iter())
        .map(|input| if input.bytes.is_empty() { Ok(Values::Borrowed(&[])) } else { input.to() })
        .collect::<Result<_>>()?;
    let sources: SmallVec<[Input<T>; 5]> =
        inputs.iter().zip(&converted).map(|(input, values)| Input { shape: input.shape, values }).collect();
    let mut staged: SmallVec<[Option<Block<T>>; 3]> = (outputs.iter())
        .map(|output| (output.dtype != T::DTYPE).then(|| Block::for_overwrite(output.count())).transpose())
        .collect::<Result<_>>()?;
    let mut targets: SmallVec<[Output<T>; 3]> = (outputs.iter_mut().zip(&mut staged))
        .map(|(output, staged)| Output {
            shape: output.shape,
            values: staged.as_deref_mut().unwrap_or_else(|| output.values()),
        })
        .collect();
    kernel(&sources, &mut targets)?;
    drop(targets);
    for (output, staged) in outputs.iter_mut().zip(&staged) {
        if let Some(staged) = staged {
            output.copy_from(View::of(output.shape, staged));
        }
    }
    Ok(())
}

/// `Operator::run` for an operator that has a method `compute<T: Real>`.
macro_rules! computed_as_real {
    () => {
        fn run(&self, context: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
            use $crate::ops::real::{needs_f64, run_as};
            if needs_f64(inputs, outputs) {
                run_as::<f64>(inputs, outputs, &|inputs, outputs| self.compute(context.cpu, inputs, outputs))
            } else {
                run_as::<f32>(inputs, outputs, &|inputs, outputs| self.compute(context.cpu, inputs, outputs))
            }
        }
    };
}
