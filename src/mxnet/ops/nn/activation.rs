//! Activation functions.

use rand::RngExt;

use crate::mxnet::prelude::*;
use crate::mxnet::{Attribute, AttributeKind, Attributes, Settings};
use crate::ops::nn::PRelu;
use crate::ops::tensor::{Arithmetic, Unary};

const SELU_ALPHA: f64 = 1.673_263_242_354_377_2;
const SELU_SCALE: f64 = 1.050_700_987_355_480_5;

pub(super) fn declare(registry: &mut Registry) {
    registry
        .declare("Activation", "Applies an activation function to each element.")
        .build(|Activation { act_type }| Ok(OnFloats(act_type.function())));
    registry
        .declare("LeakyReLU", "Applies a rectifier that lets some of each negative element through.")
        .inputs(&["data", "gamma?"])
        .plain::<LeakyReLU>();
    registry
        .declare("hard_sigmoid", "Clips alpha * x + beta to the range from 0 to 1.")
        .build(|HardSigmoid { alpha, beta }| Ok(OnFloats(Unary::HardSigmoid { slope: alpha, offset: beta })));
    registry.declare("smooth_l1", "The L1 loss of each element, made quadratic near 0.").plain::<SmoothL1>();
}

choices! {
    enum ActivationType {
        Relu = "relu", Sigmoid = "sigmoid", SoftRelu = "softrelu", SoftSign = "softsign", Tanh = "tanh",
    }

    enum LeakyType {
        Elu = "elu", Gelu = "gelu", Leaky = "leaky", Prelu = "prelu", Rrelu = "rrelu", Selu = "selu",
    }
}

attributes! {
    struct Activation { act_type: ActivationType }

    struct LeakyReLU {
        act_type: LeakyType = "leaky",
        slope: f32 = "0.25",
        lower_bound: f32 = "0.125",
        upper_bound: f32 = "0.334",
    }

    struct HardSigmoid { alpha: f32 = "0.2", beta: f32 = "0.5" }
}

impl ActivationType {
    fn function(self) -> Unary {
        match self {
            Self::Relu => Unary::Relu,
            Self::Sigmoid => Unary::Sigmoid,
            Self::SoftRelu => Unary::Softplus,
            Self::SoftSign => Unary::Softsign,
            Self::Tanh => Unary::Tanh,
        }
    }
}

/// A function that refuses integers.
struct OnFloats(Unary);

impl Operator for OnFloats {
    composite!();
    elementwise!();
    of_one_float_dtype!();

    fn lower(&self, builder: &mut dyn Builder, inputs: &[ValueId]) -> Result<ValueIds> {
        Ok(smallvec![builder.unary(self.0, inputs[0])?])
    }
}

/// How many images and channels have slopes of their own. From the end, each axis of `gamma` goes to
/// the first of those two that it fits.
fn slope_counts(data: &[usize], gamma: &[usize]) -> Result<[usize; 2]> {
    let (mut counts, mut left) = ([1, 1], gamma);
    for (count, axis) in counts.iter_mut().zip([0, 1]).rev() {
        if let (Some((&slopes, rest)), Some(&extent)) = (left.split_last(), data.get(axis))
            && (slopes == extent || slopes == 1)
        {
            (*count, left) = (slopes, rest);
        }
    }
    ensure!(left.is_empty(), "gamma is {}, which does not fit the channels of {}", show(gamma), show(data));
    Ok(counts)
}

fn prelu(builder: &mut dyn Builder, data: ValueId, gamma: ValueId) -> Result<ValueId> {
    let slopes = builder.shape(gamma)?;
    if slopes.len() == 1 && builder.shape(data).is_err() {
        return builder.emit(PRelu { axis: 1 }, &[data, gamma]);
    }
    let shape = builder.shape(data)?;
    let counts = slope_counts(&shape, &slopes)?;
    if counts[0] == 1 && shape.len() >= 2 {
        let gamma = builder.flatten(gamma)?;
        return builder.emit(PRelu { axis: 1 }, &[data, gamma]);
    }
    let aligned: Shape = (0..shape.len()).map(|axis| counts.get(axis).copied().unwrap_or(1)).collect();
    let gamma = builder.reshape(gamma, &aligned)?;
    leak(builder, data, gamma)
}

/// For slopes that broadcast to the data.
fn leak(builder: &mut dyn Builder, data: ValueId, slopes: ValueId) -> Result<ValueId> {
    let is_positive = builder.with_scalar(Arithmetic::Greater, data, 0.0)?;
    let leaked = builder.binary(Arithmetic::Multiply, data, slopes)?;
    builder.select(is_positive, data, leaked)
}

/// A slope between these bounds for each element of the data.
struct RandomSlopes([f32; 2]);

impl Operator for RandomSlopes {
    reads_shapes_only!();

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        keep_shape(inputs, outputs)
    }

    fn run(&self, context: &Context<'_>, _: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        let (mut generator, [low, high]) = (context.generator(), self.0);
        outputs[0].write_as(|slopes: &mut [f32]| {
            slopes.fill_with(|| low + (high - low) * generator.random::<f32>());
            Ok(())
        })
    }

    fn is_deterministic(&self) -> bool {
        false
    }
}

impl Operator for LeakyReLU {
    composite!();
    of_one_float_dtype!();

    fn lower(&self, builder: &mut dyn Builder, inputs: &[ValueId]) -> Result<ValueIds> {
        let (data, mean_slope) = (inputs[0], (self.lower_bound + self.upper_bound) / 2.0);
        let function = match self.act_type {
            LeakyType::Prelu => return Ok(smallvec![prelu(builder, data, inputs[1])?]),
            LeakyType::Leaky => Unary::Leaky(self.slope),
            LeakyType::Rrelu if builder.is_training() => {
                let slopes = builder.emit(RandomSlopes([self.lower_bound, self.upper_bound]), &[data])?;
                return Ok(smallvec![leak(builder, data, slopes)?, slopes]);
            }
            LeakyType::Rrelu => Unary::Leaky(mean_slope),
            LeakyType::Elu => Unary::Elu { alpha: self.slope.into(), scale: 1.0 },
            LeakyType::Selu => Unary::Elu { alpha: SELU_ALPHA, scale: SELU_SCALE },
            LeakyType::Gelu => Unary::Gelu,
        };
        let mut outputs: ValueIds = smallvec![builder.unary(function, data)?];
        if self.act_type == LeakyType::Rrelu {
            outputs.push(builder.fill(mean_slope.into(), &builder.shape(data)?, builder.dtype(data)?)?);
        }
        Ok(outputs)
    }

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        PartialShape::unify(inputs[..1].iter_mut().chain(outputs))?;
        let [data, gamma] = inputs else { return Ok(()) };
        match (data.complete(), gamma.complete(), data.rank()) {
            (Some(data), Some(gamma), _) => slope_counts(&data, &gamma).map(drop),
            (_, _, Some(2..)) if gamma.rank().is_none_or(|rank| rank == 1) && gamma.extent(0).is_none() => {
                gamma.constrain("gamma", [data.extent(1)])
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
    differentiable!();
    computed_as_real!();
    elementwise!();
}

impl Differentiable for SmoothL1 {
    fn backward(&self, builder: &mut dyn Builder, step: &Backward<'_>) -> Result<Gradients> {
        let scaled = builder.with_scalar(Arithmetic::Multiply, step.inputs[0], self.sigma * self.sigma)?;
        let slopes = builder.unary(Unary::Clip { min: -1.0, max: 1.0 }, scaled)?;
        step.each(|_| builder.multiply(step.gradient, slopes))
    }
}
