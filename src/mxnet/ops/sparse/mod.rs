//! Operators that are made for sparse arrays, and the compressed forms of ordinary ones.
//!
//! A result is sparse where MXNet's is. Any call that has no compressed form runs on dense copies.

mod dot;
mod elementwise;
mod operators;
mod reduce;
mod select;
mod snapshot;

use smallvec::smallvec;

use self::operators::CastStorage;
use self::snapshot::Snapshot;
use super::tensor::dot::Storage;
use crate::mxnet::{Operation, Registry};
use crate::ops::{Arrays, Context};
use crate::tensor::{Array, Shape, ShapeMode, SparseFormat, SparseTensor, Spec, Tensor, View};
use crate::{Result, graph};

/// The operators of one array that act on its stored values alone, provided they map 0 to 0.
const ZERO_PRESERVING: &str = "abs sign round rint ceil floor trunc fix square sqrt cbrt relu negative \
    sin tan arcsin arctan sinh tanh arcsinh arctanh log1p expm1 degrees radians _copy BlockGrad clip \
    _mul_scalar _div_scalar _plus_scalar _minus_scalar";

pub(in crate::mxnet) fn declare(registry: &mut Registry) {
    operators::declare(registry);
}

/// Runs `operation` on compressed arrays, or gives `None` to have it run on dense copies.
pub(in crate::mxnet) fn invoke(
    operation: &Operation,
    inputs: &[&Array],
    context: &Context<'_>,
) -> Option<Result<Arrays>> {
    let kernel = kernel_for(operation.name())?;
    let result = Call::new(operation, inputs, context).and_then(|call| kernel(&call));
    Some(result.transpose()?.map(|array| smallvec![array]))
}

/// Gives `None` for formats or attributes that it does not cover.
type Kernel = fn(&Call<'_>) -> Result<Option<Array>>;

fn kernel_for(name: &str) -> Option<Kernel> {
    Some(match name {
        "cast_storage" => cast_storage,
        "dot" => dot::multiply,
        "zeros_like" => elementwise::zeros_like,
        "_scatter_plus_scalar" | "_scatter_minus_scalar" => elementwise::map_stored,
        "elemwise_add" | "elemwise_sub" | "add_n" => elementwise::merge,
        "elemwise_mul" | "_scatter_elemwise_div" | "broadcast_mul" | "broadcast_div" => elementwise::scale,
        "sum" | "mean" | "_square_sum" => reduce::sum,
        "norm" => reduce::norm,
        "_contrib_getnnz" => reduce::count_stored,
        "_sparse_retain" => select::retain,
        "_contrib_SparseEmbedding" => select::embed,
        "slice" => select::slice,
        "take" => select::take,
        "Concat" => select::concatenate,
        _ if ZERO_PRESERVING.split_whitespace().any(|known| known == name) => elementwise::map_nonzero,
        _ => return None,
    })
}

/// A call of one output, whose shapes and dtypes have passed the operator's checks.
struct Call<'a> {
    operation: &'a Operation,
    inputs: &'a [&'a Array],
    context: &'a Context<'a>,
    output: Spec,
}

impl<'a> Call<'a> {
    fn new(operation: &'a Operation, inputs: &'a [&'a Array], context: &'a Context<'a>) -> Result<Self> {
        let outline =
            |input: &&'a Array| View { shape: input.spec().shape(), dtype: input.spec().dtype(), bytes: &[] };
        let outlines: Vec<_> = inputs.iter().map(outline).collect();
        let output = operation.output_specs(&outlines, context.mode)?.swap_remove(0);
        Ok(Self { operation, inputs, context, output })
    }

    fn sparse(&self, index: usize) -> Option<Snapshot> {
        match self.inputs[index] {
            Array::Sparse(tensor) => Some(Snapshot::of(tensor)),
            Array::Dense(_) | Array::Device(_) => None,
        }
    }

    fn sparse_in(&self, format: SparseFormat, index: usize) -> Option<Snapshot> {
        self.sparse(index).filter(|input| input.format == format)
    }

    /// All the inputs, if they have one sparse format.
    fn all_sparse(&self) -> Option<Vec<Snapshot>> {
        let format = self.sparse(0)?.format;
        (0..self.inputs.len()).map(|index| self.sparse_in(format, index)).collect()
    }

    /// Runs the operator's dense kernel on other inputs.
    fn run_on(&self, inputs: &[Tensor]) -> Result<Tensor> {
        let inputs = Vec::from_iter(inputs.iter().cloned().map(Array::from));
        // Stored parts can be empty, whatever the caller's shape mode.
        let context = Context { mode: ShapeMode::NumPy, ..*self.context };
        let call = graph::Call { name: self.operation.name(), device: None, context: &context };
        call.run(self.operation.operator(), &Vec::from_iter(&inputs), &[])?[0].to_dense()
    }

    /// The output's shape for other inputs, which shows what the attributes do to each axis.
    fn shape_for(&self, inputs: &[&[usize]]) -> Result<Shape> {
        Ok(self.operation.shapes(inputs, self.context.mode)?.swap_remove(0))
    }
}

fn format_of(storage: Storage) -> Option<SparseFormat> {
    match storage {
        Storage::Dense => None,
        Storage::RowSparse => Some(SparseFormat::RowSparse),
        Storage::Csr => Some(SparseFormat::Csr),
    }
}

fn cast_storage(call: &Call<'_>) -> Result<Option<Array>> {
    let (input, dtype) = (call.inputs[0], call.output.dtype());
    let storage = call.operation.downcast::<CastStorage>().map(|cast| cast.stype);
    Ok(Some(match storage.and_then(format_of) {
        Some(format) => SparseTensor::from_array(format, input)?.cast(dtype)?.into(),
        None if input.is_sparse() => input.to_dense()?.into(),
        None => return Ok(None),
    }))
}
