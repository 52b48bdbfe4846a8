//! What the definition of nearly every operator uses.

pub(crate) use smallvec::{SmallVec, smallvec};

pub(crate) use super::gpu::{Elementwise, Expression, Term};
pub(crate) use super::images::{Channels, Image, PartialImage, split, transposed, write_transposed};
pub(crate) use super::real::{Input, Output, Real, check_float, dims, float_dtypes};
pub(crate) use super::rows::{
    TASK_ELEMENTS, fold, for_rows, map_into, row, row_mut, sum, try_for_rows, update,
};
pub(crate) use super::rules::{
    Along, Extent, Extents, Rule, check_positive, divide, exactly, keep_shape, learn, product,
};
pub(crate) use super::{
    Backward, Builder, Context, DTypes, Differentiable, GpuKernel, Gradients, InputUse, Operand, Operator,
    Shapes, Twin, ValueId, ValueIds, Work, common_dtype,
};
pub(crate) use crate::Result;
pub(crate) use crate::cpu::{self, Cpu, Function, Gemm};
pub(crate) use crate::cuda::{Source, arguments};
pub(crate) use crate::tensor::{
    DType, Element, PartialShape, Shape, ShapeMode, View, ViewMut, element_count, resolve_axis, show,
};
