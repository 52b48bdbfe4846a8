//! Softmax and its variants.

use crate::mxnet::prelude::*;
use crate::ops::nn::gradients::SoftmaxGradient;
use crate::ops::nn::{self, distribution};

pub(super) fn declare(registry: &mut Registry) {
    registry
        .declare("softmax", "Turns the values along an axis into probabilities.")
        .inputs(&["data", "length?"])
        .build(|given| Softmax::new(Flavour::Plain, given));
    registry
        .declare("log_softmax", "The logarithm of softmax.")
        .build(|given| Softmax::new(Flavour::Log, given));
    registry
        .declare("softmin", "The softmax of the negated data.")
        .build(|given| Softmax::new(Flavour::Negated, given));
    registry
        .declare("SoftmaxActivation", "Applies softmax along the last axis, or along the channels.")
        .plain::<SoftmaxActivation>();
}

choices! {
    enum Mode { Channel = "channel", Instance = "instance" }
}

attributes! {
    struct Given {
        axis: i32 = "-1",
        temperature: Option<f64> = "None",
        dtype: Option<DType> = "None",
        use_length: Option<bool> = "false",
    }

    struct SoftmaxActivation { mode: Mode = "instance" }
}

#[derive(Clone, Copy, PartialEq)]
enum Flavour {
    Plain,
    Log,
    Negated,
}

struct Softmax {
    softmax: nn::Softmax,
    dtype: Option<DType>,
    use_length: bool,
}

impl Softmax {
    fn new(flavour: Flavour, given: Given) -> Result<Self> {
        let use_length = given.use_length == Some(true);
        ensure!(
            !use_length || flavour == Flavour::Plain,
            "use_length is true, but only softmax takes lengths"
        );
        let dtype = given.dtype.map(check_float).transpose()?;
        let sign = if flavour == Flavour::Negated { -1.0 } else { 1.0 };
        let (scale, takes_log) = (sign / given.temperature.unwrap_or(1.0), flavour == Flavour::Log);
        Ok(Self {
            softmax: nn::Softmax { scale, takes_log, ..nn::Softmax::along(given.axis) },
            dtype,
            use_length,
        })
    }

    /// With lengths, past which a distribution is 0.
    fn compute<T: Real>(&self, cpu: &Cpu, inputs: &[Input<T>], outputs: &mut [Output<T>]) -> Result<()> {
        let (data, lengths) = (inputs[0], inputs[1].values);
        let axis = resolve_axis(self.softmax.axis, data.shape.len())?;
        let [_, len, inner] = split(data.shape, axis..axis + 1);
        let rows = transposed(cpu, data.values, len, inner)?;
        write_transposed(cpu, outputs[0].values, len, inner, |output| {
            try_for_rows(
                cpu,
                output,
                len,
                0,
                #[inline(always)]
                |index, output| {
                    let (valid, rest) = output.split_at_mut(lengths[index].index_below(len + 1, "a length")?);
                    distribution(
                        cpu,
                        &row(&rows, index, len)[..valid.len()],
                        T::of(self.softmax.scale),
                        false,
                        valid,
                    );
                    rest.fill(T::zero());
                    Ok(())
                },
            )
        })
    }
}

impl Operator for Softmax {
    computed_as_real!();

    fn is_composite(&self) -> bool {
        !self.use_length
    }

    fn gradient_rule(&self) -> Option<&dyn Differentiable> {
        self.use_length.then_some(self)
    }

    fn passes_gradient(&self, index: usize) -> bool {
        index == 0
    }

    fn lower(&self, builder: &mut dyn Builder, inputs: &[ValueId]) -> Result<ValueIds> {
        let Some(dtype) = self.dtype else { return Ok(smallvec![builder.emit(self.softmax, inputs)?]) };
        // It is computed in the wider of the two dtypes.
        let data = if dtype.size() > builder.dtype(inputs[0])?.size() {
            builder.cast(inputs[0], dtype)?
        } else {
            inputs[0]
        };
        let output = builder.emit(self.softmax, &[data])?;
        Ok(smallvec![builder.cast(output, dtype)?])
    }

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        keep_shape(inputs, outputs)?;
        let Some(mut extents) = inputs[0].at_least("data", usize::from(self.use_length))? else {
            return Ok(());
        };
        let axis = resolve_axis(self.softmax.axis, extents.len().max(1))?;
        let Some(lengths) = inputs.get_mut(1) else { return Ok(()) };
        extents.remove(axis);
        if extents.is_empty() && lengths.rank() != Some(0) {
            extents.push(Some(1));
        }
        lengths.constrain("length", extents)
    }

    fn dtypes(&self, inputs: &[DType]) -> Result<DTypes> {
        Ok(smallvec![self.dtype.unwrap_or(check_float(inputs[0])?)])
    }

    fn default_input_dtype(&self, index: usize, _: DType) -> DType {
        if index == 0 { DType::F32 } else { DType::I32 }
    }

    fn input_names(&self) -> Option<&'static [&'static str]> {
        self.use_length.then_some(&["data", "length"])
    }
}

/// Past its length a distribution is 0, and so is the gradient that the usual rule gives there.
impl Differentiable for Softmax {
    fn backward(&self, builder: &mut dyn Builder, step: &Backward<'_>) -> Result<Gradients> {
        Ok(smallvec![
            Some(builder.emit(SoftmaxGradient(self.softmax), &[step.gradient, step.outputs[0]])?),
            None
        ])
    }
}

impl Operator for SoftmaxActivation {
    composite!();
    of_one_float_dtype!();

    fn lower(&self, builder: &mut dyn Builder, inputs: &[ValueId]) -> Result<ValueIds> {
        Ok(smallvec![
            builder.emit(nn::Softmax::along(if self.mode == Mode::Channel { 1 } else { -1 }), inputs)?
        ])
    }

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        inputs[0].at_least("data", if self.mode == Mode::Channel { 3 } else { 1 })?;
        keep_shape(inputs, outputs)
    }
}
