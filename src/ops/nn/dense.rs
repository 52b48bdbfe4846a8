//! The fully connected layer.

use crate::cuda::Product;
use crate::ops::gpu::Tail;
use crate::ops::prelude::*;
use crate::ops::tensor::MatMul;

/// The inputs are data, a weight of `[outputs, inputs]`, and perhaps a bias.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Dense {
    /// Whether all axes of the data but the first are inputs. Otherwise only the last is.
    pub flattens: bool,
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

impl Dense {
    fn compute<T: Real>(&self, cpu: &Cpu, inputs: &[Input<T>], outputs: &mut [Output<T>]) -> Result<()> {
        let bias = inputs.get(2).map(|bias| bias.values);
        affine(cpu, inputs[0].values, inputs[1].values, bias, inputs[1].shape[0], outputs[0].values)
    }
}

impl Operator for Dense {
    differentiable!();
    core_operator!();
    of_one_float_dtype!();
    computed_as_real!();
    on_gpu!();

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        let [width, _] = inputs[1].axes("weight")?;
        inputs.get_mut(2).map_or(Ok(()), |bias| bias.constrain("bias", [width]))?;
        let Some(mut data) = inputs[0].at_least("data", 1)? else { return Ok(()) };
        let kept = if self.flattens { 1 } else { data.len() - 1 };
        inputs[1].constrain("weight", [width, product(&data[kept..])])?;
        outputs[0].constrain("output", data[..kept].iter().copied().chain([width]))?;
        data[..kept].iter_mut().enumerate().for_each(|(axis, extent)| *extent = outputs[0].extent(axis));
        inputs[0].constrain("data", data)
    }

    fn channel_axis(&self) -> Option<i32> {
        Some(-1)
    }
}

impl Differentiable for Dense {
    fn backward(&self, builder: &mut dyn Builder, step: &Backward<'_>) -> Result<Gradients> {
        let (data, weight, shape) = (step.inputs[0], step.inputs[1], builder.shape(step.outputs[0])?);
        let [width, depth] = dims(&builder.shape(weight)?);
        let rows = shape[..shape.len() - 1].iter().product();
        let gradient = builder.reshape(step.gradient, &[rows, width])?;
        step.each(|index| match index {
            0 => builder.matmul(gradient, weight),
            1 => {
                let data = builder.reshape(data, &[rows, depth])?;
                builder.emit(MatMul { transpose_a: true, transpose_b: false }, &[gradient, data])
            }
            _ => builder.sum_to(gradient, &[width]),
        })
    }
}

impl GpuKernel for Dense {
    fn emit(&self, work: &mut Work, inputs: &[Operand<'_>], outputs: &[Operand<'_>]) -> Option<()> {
        work.layer(self, inputs, Tail::NONE, outputs[0])
    }

    fn emit_layer(
        &self,
        work: &mut Work,
        [data, weight]: [Operand<'_>; 2],
        tail: Tail<'_>,
        output: Operand<'_>,
    ) -> Option<()> {
        let n = weight.shape[0];
        let (m, k) = (output.count() / n, weight.count() / n);
        let product =
            Product { real: output.real()?, batch: 1, m, n, k, transpose_a: false, transpose_b: true };
        work.multiply_with(product, [data.slot, weight.slot, output.slot], tail)
    }
}
