//! The declarations of the sparse family, and what each does to dense arrays, as in a graph.

use crate::memory::Block;
use crate::mxnet::ops::tensor::binary::ScalarAttributes;
use crate::mxnet::ops::tensor::dot::Storage;
use crate::mxnet::ops::tensor::reduce::Reducing;
use crate::mxnet::prelude::*;
use crate::ops::tensor::{Arithmetic, Binary, Gather, OutOfRange, Reduction, Scalar};

attributes! {
    pub(super) struct CastStorage { stype: Storage }
    struct Embedding {
        input_dim: usize,
        output_dim: usize,
        dtype: DType = "float32",
        sparse_grad: bool = "false",
    }
    struct NonzeroCount { axis: Option<i32> = "None" }
}

struct Retain;

pub(super) fn declare(registry: &mut Registry) {
    registry
        .declare("cast_storage", "Converts between dense, row_sparse and csr storage.")
        .aliases(&["_sparse_cast_storage"])
        .plain::<CastStorage>();
    registry
        .declare("_sparse_retain", "Keeps only the given rows of a row_sparse array.")
        .inputs(&["data", "indices"])
        .build(|()| Ok(Retain));
    registry
        .declare("_contrib_SparseEmbedding", "Looks up rows of a row_sparse table.")
        .inputs(&["data", "weight"])
        .plain::<Embedding>();
    registry
        .declare("_contrib_getnnz", "Counts the values that a csr matrix stores.")
        .plain::<NonzeroCount>();
    registry
        .declare("_scatter_elemwise_div", "Divides only the stored rows of a row_sparse array.")
        .inputs(&["lhs", "rhs"])
        .build(|()| Ok(Binary { arithmetic: Arithmetic::Divide, broadcasts: false }));
    for (name, summary, arithmetic) in [
        ("_scatter_plus_scalar", "Adds a scalar to only the stored values.", Arithmetic::Add),
        ("_scatter_minus_scalar", "Subtracts a scalar from only the stored values.", Arithmetic::Subtract),
    ] {
        registry.declare(name, summary).build(move |ScalarAttributes { scalar, is_int }| {
            Ok(Scalar { keeps_integers: is_int, ..Scalar::new(arithmetic, scalar) })
        });
    }
    registry
        .declare("_square_sum", "Sums the squares along the given axes.")
        .build(|axes| Ok(Reducing { axes, reduction: Reduction::SumOfSquares, dtype: None }));
}

/// `indices` of any dtype as row numbers below `rows`.
pub(super) fn row_numbers(indices: View<'_>, rows: usize) -> Result<Block<usize>> {
    let indices = indices.to::<i64>()?;
    if let Some(index) = indices.iter().find(|index| !(0..rows as i64).contains(index)) {
        bail!("the index {index} is outside the {rows} rows");
    }
    Block::collect(indices.iter().map(|&index| index as usize))
}

impl Operator for CastStorage {
    composite!();
    elementwise!();

    fn lower(&self, _: &mut dyn Builder, inputs: &[ValueId]) -> Result<ValueIds> {
        Ok(inputs.into())
    }
}

impl Operator for Retain {
    fn shapes(&self, inputs: &[&[usize]], _: ShapeMode) -> Result<Shapes> {
        ensure!(!inputs[0].is_empty(), "a scalar has no rows");
        Ok(smallvec![inputs[0].into()])
    }

    fn dtypes(&self, inputs: &[DType]) -> Result<DTypes> {
        Ok(smallvec![inputs[0]])
    }

    fn run(&self, _: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        let (data, retained) = (inputs[0], &mut *outputs[0].bytes);
        let row_bytes = data.bytes.len() / data.shape[0];
        retained.fill(0);
        for row in row_numbers(inputs[1], data.shape[0])?.iter() {
            retained[row * row_bytes..][..row_bytes]
                .copy_from_slice(&data.bytes[row * row_bytes..][..row_bytes]);
        }
        Ok(())
    }
}

impl Operator for Embedding {
    composite!();
    host_only!();

    fn shapes(&self, inputs: &[&[usize]], _: ShapeMode) -> Result<Shapes> {
        let table = [self.input_dim, self.output_dim];
        ensure!(inputs[1] == table, "weight is {}, not {}", show(inputs[1]), show(&table));
        Ok(smallvec![inputs[0].iter().copied().chain([self.output_dim]).collect()])
    }

    fn refine(&self, inputs: &mut [PartialShape], _: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        inputs[1].require(&[self.input_dim, self.output_dim])
    }

    fn dtypes(&self, inputs: &[DType]) -> Result<DTypes> {
        Ok(smallvec![inputs[1]])
    }

    fn default_input_dtype(&self, index: usize, known: DType) -> DType {
        if index == 1 { self.dtype } else { known }
    }

    fn lower(&self, builder: &mut dyn Builder, inputs: &[ValueId]) -> Result<ValueIds> {
        Ok(smallvec![
            builder.emit(Gather { axis: 0, out_of_range: OutOfRange::Refuse }, &[inputs[1], inputs[0]])?
        ])
    }
}

impl NonzeroCount {
    fn kept_axis(&self) -> Result<Option<usize>> {
        self.axis.map(|axis| Ok(1 - resolve_axis(axis, 2)?)).transpose()
    }
}

impl Operator for NonzeroCount {
    constant_gradient!();
    fn shapes(&self, inputs: &[&[usize]], _: ShapeMode) -> Result<Shapes> {
        ensure!(inputs[0].len() == 2, "the shape {} is not a matrix", show(inputs[0]));
        Ok(smallvec![smallvec![self.kept_axis()?.map_or(1, |axis| inputs[0][axis])]])
    }

    fn dtypes(&self, _: &[DType]) -> Result<DTypes> {
        Ok(smallvec![DType::I64])
    }

    fn run(&self, _: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        let (kept, columns, counts) = (self.kept_axis()?, inputs[0].shape[1], outputs[0].values::<i64>());
        counts.fill(0);
        for (position, &value) in inputs[0].to::<f64>()?.iter().enumerate() {
            counts[kept.map_or(0, |axis| [position / columns, position % columns][axis])] +=
                i64::from(value != 0.0);
        }
        Ok(())
    }
}
