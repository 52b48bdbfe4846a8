//! Layers that normalise by the mean and variance of the data itself.

use bytemuck::{cast_slice, cast_slice_mut};

use crate::memory::Block;
use crate::mxnet::prelude::*;
use crate::ops::rows::collapsed_positions;

const INPUTS: &[&str] = &["data", "gamma", "beta"];

pub(super) fn declare(registry: &mut Registry) {
    registry.declare("LayerNorm", "Normalises the values along an axis.").inputs(INPUTS).build(
        |given: LayerNorm| {
            Ok(Normalization {
                over: Over::Axis(given.axis),
                eps: given.eps,
                output_mean_var: given.output_mean_var,
            })
        },
    );
    registry.declare("GroupNorm", "Normalises each group of channels of each sample.").inputs(INPUTS).build(
        |given: GroupNorm| {
            check_positive("num_groups", given.num_groups)?;
            Ok(Normalization {
                over: Over::Groups(given.num_groups),
                eps: given.eps,
                output_mean_var: given.output_mean_var,
            })
        },
    );
    registry.declare("InstanceNorm", "Normalises each channel of each sample.").inputs(INPUTS).build(
        |given: InstanceNorm| {
            Ok(Normalization { over: Over::Planes, eps: given.eps, output_mean_var: false })
        },
    );
    registry.declare("moments", "The mean and the variance over some axes.").plain::<Moments>();
}

attributes! {
    struct LayerNorm { axis: i32 = "-1", eps: f32 = "1e-5", output_mean_var: bool = "false" }

    struct GroupNorm { num_groups: usize = "1", eps: f32 = "1e-5", output_mean_var: bool = "false" }

    struct InstanceNorm { eps: f32 = "0.001" }

    struct Moments { axes: Option<Dims> = "None", keepdims: bool = "false" }
}

/// Which values share their statistics.
#[derive(Clone, Copy)]
enum Over {
    Axis(i32),
    Groups(usize),
    Planes,
}

struct Normalization {
    over: Over,
    eps: f32,
    output_mean_var: bool,
}

impl Normalization {
    /// The elements before, among and after those that share their statistics.
    fn lines(&self, shape: &[usize]) -> Result<[usize; 3]> {
        Ok(match self.over {
            Over::Axis(axis) => resolve_axis(axis, shape.len()).map(|axis| split(shape, axis..axis + 1))?,
            Over::Groups(groups) => [shape[0] * groups, shape[1..].iter().product::<usize>() / groups, 1],
            Over::Planes => split(shape, 2..shape.len()),
        })
    }

    /// The mean and the standard deviation.
    #[inline(always)]
    fn statistics<T: Real>(&self, values: &[T]) -> [T; 2] {
        let count = T::count(values.len());
        let mean = sum(values, |value| value) / count;
        [mean, (sum(values, |value| (value - mean) * (value - mean)) / count + T::of(self.eps)).sqrt()]
    }

    fn compute<T: Real>(&self, cpu: &Cpu, inputs: &[Input<T>], outputs: &mut [Output<T>]) -> Result<()> {
        let (shape, gamma, beta) = (inputs[0].shape, inputs[1].values, inputs[2].values);
        let [_, len, inner] = self.lines(shape)?;
        let rows = transposed(cpu, inputs[0].values, len, inner)?;
        if let [_, means, deviations] = outputs {
            for (index, (mean, deviation)) in means.values.iter_mut().zip(&mut *deviations.values).enumerate()
            {
                [*mean, *deviation] = self.statistics(row(&rows, index, len));
            }
        }
        let is_along_axis = matches!(self.over, Over::Axis(_));
        write_transposed(cpu, outputs[0].values, len, inner, |output| {
            if T::IS_F32 && is_along_axis && len > 0 {
                cpu::layer_norm(
                    cpu,
                    cast_slice(&rows),
                    cast_slice(gamma),
                    cast_slice(beta),
                    self.eps,
                    cast_slice_mut(output),
                );
                return Ok(());
            }
            for_rows(
                cpu,
                output,
                len,
                0,
                #[inline(always)]
                |index, output| {
                    let values = row(&rows, index, len);
                    let [mean, deviation] = self.statistics(values);
                    if is_along_axis {
                        update(output, values, |_, value| (value - mean) / deviation);
                        update(output, gamma, |value, gamma| value * gamma);
                        update(output, beta, |value, beta| value + beta);
                    } else {
                        let (scale, shift) =
                            (gamma[index % gamma.len()] / deviation, beta[index % beta.len()]);
                        update(output, values, |_, value| (value - mean) * scale + shift);
                    }
                },
            );
            Ok(())
        })
    }
}

impl Operator for Normalization {
    of_one_float_dtype!();
    computed_as_real!();
    on_gpu!(layer => !layer.output_mean_var);

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        keep_shape(inputs, outputs)?;
        let least_rank = if matches!(self.over, Over::Axis(_)) { 1 } else { 3 };
        let Some(mut extents) = inputs[0].at_least("data", least_rank)? else { return Ok(()) };
        let parameters = match self.over {
            Over::Axis(axis) => {
                let axis = resolve_axis(axis, extents.len())?;
                extents[axis].replace(1)
            }
            Over::Groups(groups) => {
                divide(extents[1], groups, "channels")?;
                extents = smallvec![extents[0], Some(groups)];
                Some(groups)
            }
            Over::Planes => extents[1],
        };
        inputs[1].constrain("gamma", [parameters])?;
        inputs[2].constrain("beta", [parameters])?;
        outputs[1..].iter_mut().try_for_each(|statistic| statistic.constrain("a statistic", extents.clone()))
    }

    fn output_count(&self) -> usize {
        if self.output_mean_var { 3 } else { 1 }
    }

    fn output_name(&self, index: usize) -> String {
        ["output", "mean", "std"][index].to_owned()
    }
}

impl GpuKernel for Normalization {
    fn emit(&self, work: &mut Work, inputs: &[Operand<'_>], outputs: &[Operand<'_>]) -> Option<()> {
        let (lines, gamma, beta) = (self.lines(inputs[0].shape).ok()?, inputs[1], inputs[2]);
        let period = if matches!(self.over, Over::Axis(_)) { 0 } else { gamma.count() };
        work.each_line(
            c"normalize",
            [outputs[0], inputs[0]],
            lines,
            arguments![gamma, beta, period, self.eps],
        )
    }
}

impl Moments {
    fn reduced_axes(&self, rank: usize) -> Result<SmallVec<[bool; 8]>> {
        let axes = self.axes.as_deref().unwrap_or_default();
        let mut reduced: SmallVec<_> = smallvec![axes.is_empty(); rank];
        for &axis in axes {
            let was_named = std::mem::replace(&mut reduced[resolve_axis(axis, rank)?], true);
            ensure!(!was_named, "axes is {}, which names an axis twice", show(axes));
        }
        Ok(reduced)
    }

    fn compute<T: Real>(&self, _: &Cpu, inputs: &[Input<T>], outputs: &mut [Output<T>]) -> Result<()> {
        let Input { shape, values } = inputs[0];
        let collapse = |(&extent, is_reduced)| if is_reduced { 1 } else { extent };
        let collapsed: SmallVec<[usize; 6]> =
            shape.iter().zip(self.reduced_axes(shape.len())?).map(collapse).collect();
        let groups = outputs[0].values.len();
        let average = |term: &dyn Fn(f64, usize) -> f64| {
            let mut totals = Block::<f64>::zeroed(groups)?;
            for (&value, group) in values.iter().zip(collapsed_positions(shape, &collapsed)) {
                totals[group] += term(value.cast(), group);
            }
            totals.iter_mut().for_each(|total| *total /= (values.len() / groups) as f64);
            Ok::<_, crate::Error>(totals)
        };
        let means = average(&|value, _| value)?;
        let variances = average(&|value, group| (value - means[group]).powi(2))?;
        for (output, results) in outputs.iter_mut().zip([means, variances]) {
            output.values.iter_mut().zip(&*results).for_each(|(slot, &result)| *slot = T::of(result));
        }
        Ok(())
    }
}

impl Operator for Moments {
    computed_as_real!();

    fn refine(
        &self,
        inputs: &mut [PartialShape],
        outputs: &mut [PartialShape],
        mode: ShapeMode,
    ) -> Result<()> {
        let Some(extents) = inputs[0].extents() else { return Ok(()) };
        let remains =
            |(&extent, is_reduced)| if is_reduced { self.keepdims.then_some(Some(1)) } else { Some(extent) };
        let mut result: SmallVec<[Extent; 6]> =
            extents.iter().zip(self.reduced_axes(extents.len())?).filter_map(remains).collect();
        if result.is_empty() && mode == ShapeMode::Legacy {
            result.push(Some(1));
        }
        outputs.iter_mut().try_for_each(|output| output.constrain("output", result.clone()))
    }

    fn output_count(&self) -> usize {
        2
    }
}
