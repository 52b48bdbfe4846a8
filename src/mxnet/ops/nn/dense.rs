//! Layers that are a matrix: multiplied, or looked up by row.

use super::convolution::inputs_with_bias;
use crate::cuda::{Product, Task};
use crate::mxnet::prelude::*;
use crate::ops::gpu::Tail;
use crate::tensor::Element;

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
    pub(crate) struct FullyConnected { num_hidden: usize, no_bias: bool = "false", flatten: bool = "true" }

    struct Embedding { input_dim: usize, output_dim: usize, dtype: DType = "float32", sparse_grad: bool = "false" }
}

/// Sets `output`, whose rows have `width` values, to `input * transpose(weight) + bias`.
pub(super) fn affine<T: Real>(
    cpu: &Cpu,
    input: &[T],
    weight: &[T],
    bias: Option<&[T]>,
    width: usize,
    output: &mut [T],
) -> Result<()> {
    let gemm = Gemm { transpose_b: true, ..Gemm::new(output.len() / width, width, weight.len() / width) };
    T::multiply(gemm, cpu, input, weight, output)?;
    if let Some(bias) = bias {
        for_rows(
            cpu,
            output,
            width,
            0,
            #[inline(always)]
            |_, values| update(values, bias, |value, bias| value + bias),
        );
    }
    Ok(())
}

impl FullyConnected {
    fn compute<T: Real>(&self, cpu: &Cpu, inputs: &[Input<T>], outputs: &mut [Output<T>]) -> Result<()> {
        let bias = inputs.get(2).map(|bias| bias.values);
        affine(cpu, inputs[0].values, inputs[1].values, bias, self.num_hidden, outputs[0].values)
    }
}

impl Operator for FullyConnected {
    of_one_float_dtype!();
    computed_as_real!();
    on_gpu!();

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        let width = Some(self.num_hidden);
        if let Some(bias) = inputs.get_mut(2) {
            // A sparse bias is a column.
            let rank = if bias.rank() == Some(2) { 2 } else { 1 };
            bias.constrain("bias", [width, Some(1)].into_iter().take(rank))?;
        }
        let Some(mut data) = inputs[0].at_least("data", 1)? else { return Ok(()) };
        let kept = if self.flatten { 1 } else { data.len() - 1 };
        inputs[1].constrain("weight", [width, product(&data[kept..])])?;
        outputs[0].constrain("output", data[..kept].iter().copied().chain([width]))?;
        data[..kept].iter_mut().enumerate().for_each(|(axis, extent)| *extent = outputs[0].extent(axis));
        inputs[0].constrain("data", data)
    }

    fn input_names(&self) -> Option<&'static [&'static str]> {
        inputs_with_bias(self.no_bias)
    }
}

impl GpuKernel for FullyConnected {
    fn emit(&self, work: &mut Work, inputs: &[Operand<'_>], outputs: &[Operand<'_>]) -> Option<()> {
        let (output, n) = (outputs[0], self.num_hidden);
        let (m, k) = (output.count() / n, inputs[1].count() / n);
        let product =
            Product { real: output.real()?, batch: 1, m, n, k, transpose_a: false, transpose_b: true };
        work.push(Task::Multiply(product, [inputs[0].slot, inputs[1].slot, output.slot]));
        work.tail(
            output,
            Tail { bias: inputs.get(2).map(|&bias| (bias, output.shape.len() - 1)), ..Tail::NONE },
        )
    }
}

impl Embedding {
    fn look_up<I: Element>(&self, cpu: &Cpu, indices: &[I], table: &[u8], output: &mut [u8]) {
        let len = table.len() / self.input_dim;
        for_rows(cpu, output, len, 0, |position, target| {
            let index = indices[position].to_i64().clamp(0, self.input_dim as i64 - 1);
            target.copy_from_slice(row(table, index as usize, len));
        });
    }
}

impl Operator for Embedding {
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

    fn run(&self, context: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        with_element!(inputs[0].dtype, I => self.look_up::<I>(context.cpu, inputs[0].values(), inputs[1].bytes, outputs[0].bytes));
        Ok(())
    }
}
