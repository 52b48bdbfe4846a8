//! Activation functions.

use crate::mxnet::prelude::*;
use crate::mxnet::{Attribute, AttributeKind, Attributes, Settings};
use crate::ops::gpu::Mapping;

const SELU_ALPHA: f64 = 1.673_263_242_354_377_2;
const SELU_SCALE: f64 = 1.050_700_987_355_480_5;

pub(super) fn declare(registry: &mut Registry) {
    registry.declare("Activation", "Applies an activation function to each element.").plain::<Activation>();
    registry
        .declare("LeakyReLU", "Applies a rectifier that lets some of each negative element through.")
        .inputs(&["data", "gamma?"])
        .unlisted(&["layout"])
        .plain::<LeakyReLU>();
    registry
        .declare("hard_sigmoid", "Clips alpha * x + beta to the range from 0 to 1.")
        .plain::<HardSigmoid>();
    registry.declare("smooth_l1", "The L1 loss of each element, made quadratic near 0.").plain::<SmoothL1>();
}

choices! {
    pub(crate) enum ActivationType {
        Relu = "relu", Sigmoid = "sigmoid", SoftRelu = "softrelu", SoftSign = "softsign", Tanh = "tanh",
    }

    pub(crate) enum LeakyType {
        Elu = "elu", Gelu = "gelu", Leaky = "leaky", Prelu = "prelu", Rrelu = "rrelu", Selu = "selu",
    }
}

attributes! {
    pub(crate) struct Activation { act_type: ActivationType }

    pub(crate) struct LeakyReLU {
        act_type: LeakyType = "leaky",
        slope: f32 = "0.25",
        lower_bound: f32 = "0.125",
        upper_bound: f32 = "0.334",
        layout: Channels = "NCHW",
    }

    struct HardSigmoid { alpha: f32 = "0.2", beta: f32 = "0.5" }
}

/// Applies `function` in pieces that stay in the first-level cache between the copy and the function.
pub(super) fn map_function<T: Real>(cpu: &Cpu, function: Function, input: &[T], output: &mut [T]) {
    const PIECE: usize = 2048;
    for_rows(cpu, output, PIECE, 2 * PIECE, |index, piece| {
        piece.copy_from_slice(&input[index * PIECE..][..piece.len()]);
        T::apply(function, cpu, piece);
    });
}

#[inline(always)]
fn leak<T: Real>(value: T, slope: T) -> T {
    if value > T::zero() { value } else { value * slope }
}

fn elu<T: Real>(value: T, alpha: T) -> T {
    if value > T::zero() { value } else { alpha * value.exp_m1() }
}

impl Activation {
    fn compute<T: Real>(&self, cpu: &Cpu, inputs: &[Input<T>], outputs: &mut [Output<T>]) -> Result<()> {
        let (input, output) = (inputs[0].values, &mut *outputs[0].values);
        match self.act_type {
            ActivationType::Relu => map_into(cpu, input, output, |x| x.at_least(T::zero())),
            ActivationType::Sigmoid => map_function(cpu, Function::Sigmoid, input, output),
            ActivationType::Tanh => map_function(cpu, Function::Tanh, input, output),
            ActivationType::SoftSign => map_into(cpu, input, output, |x| x / (T::one() + x.abs())),
            ActivationType::SoftRelu => {
                map_into(cpu, input, output, |x| if x > T::of(20) { x } else { x.exp().ln_1p() })
            }
        }
        Ok(())
    }
}

impl Operator for Activation {
    of_one_float_dtype!();
    computed_as_real!();
    on_gpu!();

    fn is_elementwise(&self) -> bool {
        true
    }
}

impl GpuKernel for Activation {
    fn emit(&self, work: &mut Work, inputs: &[Operand<'_>], outputs: &[Operand<'_>]) -> Option<()> {
        let function = match self.act_type {
            ActivationType::Relu => "relu",
            ActivationType::Sigmoid => "sigmoid",
            ActivationType::SoftRelu => "softrelu",
            ActivationType::SoftSign => "softsign",
            ActivationType::Tanh => "tanh",
        };
        work.map(outputs[0], Mapping::of(function), inputs[0])
    }
}

impl LeakyReLU {
    /// How many images and channels have slopes of their own. From the end, each axis of `gamma` goes to
    /// the first of those two that it fits.
    fn slope_counts(&self, data: &[usize], gamma: &[usize]) -> Result<[usize; 2]> {
        let channel_axis = if self.layout == Channels::Last { data.len().max(2) - 1 } else { 1 };
        let (mut counts, mut left) = ([1, 1], gamma);
        for (count, axis) in counts.iter_mut().zip([0, channel_axis]).rev() {
            if let (Some((&slopes, rest)), Some(&extent)) = (left.split_last(), data.get(axis))
                && (slopes == extent || slopes == 1)
            {
                (*count, left) = (slopes, rest);
            }
        }
        ensure!(
            left.is_empty(),
            "gamma is {}, which does not fit the channels of {}",
            show(gamma),
            show(data)
        );
        Ok(counts)
    }

    fn prelu<T: Real>(&self, cpu: &Cpu, data: Input<T>, gamma: Input<T>, output: &mut [T]) -> Result<()> {
        let [images, channels] = self.slope_counts(data.shape, gamma.shape)?;
        let image_len = output.len() / images;
        let slopes = |start: usize| row(gamma.values, start / image_len, channels);
        if channels > 1 && (self.layout == Channels::Last || image_len == channels) {
            for_rows(
                cpu,
                output,
                channels,
                0,
                #[inline(always)]
                |index, pixel| {
                    let sources = row(data.values, index, channels).iter().zip(slopes(index * channels));
                    pixel
                        .iter_mut()
                        .zip(sources)
                        .for_each(|(slot, (&value, &slope))| *slot = leak(value, slope));
                },
            );
        } else {
            let len = if channels == 1 { image_len } else { data.shape[2..].iter().product() };
            for_rows(
                cpu,
                output,
                len,
                0,
                #[inline(always)]
                |index, plane| {
                    let slope = slopes(index * len)[index % channels];
                    update(plane, row(data.values, index, len), |_, value| leak(value, slope));
                },
            );
        }
        Ok(())
    }

    fn compute<T: Real>(&self, cpu: &Cpu, inputs: &[Input<T>], outputs: &mut [Output<T>]) -> Result<()> {
        let (input, output, slope) = (inputs[0].values, &mut *outputs[0].values, T::of(self.slope));
        match self.act_type {
            LeakyType::Leaky => map_into(cpu, input, output, |x| leak(x, slope)),
            LeakyType::Elu => map_into(cpu, input, output, |x| elu(x, slope)),
            LeakyType::Selu => {
                map_into(cpu, input, output, |x| T::of(SELU_SCALE) * elu(x, T::of(SELU_ALPHA)))
            }
            LeakyType::Gelu => map_function(cpu, Function::Gelu, input, output),
            LeakyType::Prelu => self.prelu(cpu, inputs[0], inputs[1], output)?,
            LeakyType::Rrelu => {
                let slope = T::of(self.lower_bound + self.upper_bound).half();
                map_into(cpu, input, output, |x| leak(x, slope));
                outputs[1].values.fill(slope);
            }
        }
        Ok(())
    }
}

impl Operator for LeakyReLU {
    of_one_float_dtype!();
    computed_as_real!();
    on_gpu!();

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        PartialShape::unify(inputs[..1].iter_mut().chain(outputs))?;
        let [data, gamma] = inputs else { return Ok(()) };
        match (data.complete(), gamma.complete(), data.rank()) {
            (Some(data), Some(gamma), _) => self.slope_counts(&data, &gamma).map(drop),
            (_, _, Some(rank @ 2..))
                if gamma.rank().is_none_or(|rank| rank == 1) && gamma.extent(0).is_none() =>
            {
                gamma.constrain(
                    "gamma",
                    [data.extent(if self.layout == Channels::Last { rank - 1 } else { 1 })],
                )
            }
            _ => Ok(()),
        }
    }

    fn input_names(&self) -> Option<&'static [&'static str]> {
        (self.act_type == LeakyType::Prelu).then_some(&["data", "gamma"])
    }

    fn output_count(&self) -> usize {
        if self.act_type == LeakyType::Rrelu { 2 } else { 1 }
    }

    fn output_name(&self, index: usize) -> String {
        ["output", "mask"][index].to_owned()
    }

    fn is_elementwise(&self) -> bool {
        !matches!(self.act_type, LeakyType::Prelu | LeakyType::Rrelu)
    }
}

impl GpuKernel for LeakyReLU {
    fn emit(&self, work: &mut Work, inputs: &[Operand<'_>], outputs: &[Operand<'_>]) -> Option<()> {
        let (data, slope) = (inputs[0], f64::from(self.slope));
        let mapping = match self.act_type {
            LeakyType::Leaky => Mapping("leaky", [slope, 0.0]),
            LeakyType::Elu => Mapping("elu", [slope, 1.0]),
            LeakyType::Selu => Mapping("elu", [SELU_ALPHA, SELU_SCALE]),
            LeakyType::Gelu => Mapping::of("gelu"),
            LeakyType::Rrelu => {
                let slope = f64::from(self.lower_bound + self.upper_bound) / 2.0;
                work.fill(outputs[1], slope);
                Mapping("leaky", [slope, 0.0])
            }
            LeakyType::Prelu => {
                let [images, channels] = self.slope_counts(data.shape, inputs[1].shape).ok()?;
                let last = data.shape.len().checked_sub(1)?;
                let mut shape = vec![1; last + 1];
                shape[0] = images;
                shape[if self.layout == Channels::Last { last } else { last.min(1) }] *= channels;
                let slopes = Operand { shape: &shape, ..inputs[1] };
                return work.combine(outputs[0], Mapping::of("leaky"), [Some(data), Some(slopes)]);
            }
        };
        work.map(outputs[0], mapping, data)
    }
}

impl HardSigmoid {
    fn compute<T: Real>(&self, cpu: &Cpu, inputs: &[Input<T>], outputs: &mut [Output<T>]) -> Result<()> {
        let (alpha, beta) = (T::of(self.alpha), T::of(self.beta));
        map_into(cpu, inputs[0].values, outputs[0].values, |x| {
            (alpha * x + beta).at_least(T::zero()).at_most(T::one())
        });
        Ok(())
    }
}

impl Operator for HardSigmoid {
    of_one_float_dtype!();
    computed_as_real!();
    on_gpu!();

    fn is_elementwise(&self) -> bool {
        true
    }
}

impl GpuKernel for HardSigmoid {
    fn emit(&self, work: &mut Work, inputs: &[Operand<'_>], outputs: &[Operand<'_>]) -> Option<()> {
        work.map(outputs[0], Mapping("hard_sigmoid", [self.alpha.into(), self.beta.into()]), inputs[0])
    }
}

struct SmoothL1 {
    sigma: f64,
}

/// The typed functions require `scalar`, yet a call may leave it out.
impl Attributes for SmoothL1 {
    const DECLARED: &'static [Attribute] = &[Attribute::new("scalar", AttributeKind::Float, &[])];

    fn read(settings: &Settings<'_>) -> Result<Self> {
        Ok(Self { sigma: Attribute { default: Some("1"), ..Self::DECLARED[0] }.read(settings)? })
    }
}

impl SmoothL1 {
    fn compute<T: Real>(&self, cpu: &Cpu, inputs: &[Input<T>], outputs: &mut [Output<T>]) -> Result<()> {
        let curvature = T::of(self.sigma * self.sigma);
        let knee = curvature.recip();
        let loss = |x: T| if x.abs() > knee { x.abs() - knee.half() } else { (x * x * curvature).half() };
        map_into(cpu, inputs[0].values, outputs[0].values, loss);
        Ok(())
    }
}

impl Operator for SmoothL1 {
    computed_as_real!();

    fn is_elementwise(&self) -> bool {
        true
    }
}
