//! Draws from each distribution in three forms: to a shape, like an array, and from arrays of parameters.

use half::f16;
use rand_pcg::Pcg64;
use smallvec::smallvec;

use super::distribution::Distribution;
use super::stated_shape;
use crate::Result;
use crate::mxnet::{Dims, Registry};
use crate::ops::{Context, DTypes, InputUse, Operator, Shapes};
use crate::tensor::{DType, PartialShape, ShapeMode, View, ViewMut, show};

attributes! {
    struct PerParameter { shape: Dims<usize> = "()", dtype: Option<DType> = "None" }
}

/// Draws with fixed parameters. An input, if there is one, gives the shape and the dtype.
struct Draw {
    distribution: Distribution,
    parameters: [f64; 2],
    shape: Option<Dims>,
    dtype: Option<DType>,
}

/// Draws `shape` values for each element of the parameters.
struct DrawEach {
    distribution: Distribution,
    shape: Dims<usize>,
    dtype: DType,
}

macro_rules! declare_forms {
    ($registry:ident; $(
        $distribution:ident, $name:literal $(or $alias:literal)?, $subject:literal,
        { $($parameter:ident: $type:ty = $default:literal),+ }
    )+) => {$({
        attributes! {
            struct Shaped {
                $($parameter: $type = $default,)+
                shape: Option<Dims> = "None",
                ctx: String = "",
                dtype: Option<DType> = "None",
            }
            struct Like { $($parameter: $type = $default),+ }
        }
        let distribution = Distribution::$distribution;
        $registry
            .declare(concat!("_random_", $name), concat!("Draws ", $subject, "."))
            .aliases(&[concat!("random_", $name), $($alias)?])
            .inputs(&[])
            .build(move |it: Shaped| {
                Draw::new(distribution, &[$(it.$parameter.into()),+], it.shape, it.dtype)
            });
        $registry
            .declare(concat!("_random_", $name, "_like"), concat!("Draws ", $subject, ", shaped like data."))
            .attributes_after(0)
            .build(move |it: Like| Draw::new(distribution, &[$(it.$parameter.into()),+], None, None));
        $registry
            .declare(concat!("_sample_", $name), concat!("Draws ", $subject, ", for each set of parameters."))
            .aliases(&[concat!("sample_", $name)])
            .inputs(distribution.parameters())
            .attributes_after(1)
            .build(move |PerParameter { shape, dtype }| {
                Ok(DrawEach { distribution, shape, dtype: float_dtype(dtype)? })
            });
    })+};
}

pub(super) fn declare(registry: &mut Registry) {
    declare_forms! { registry;
        Uniform, "uniform" or "uniform", "uniformly from [low, high)",
            { low: f32 = "0", high: f32 = "1" }
        Normal, "normal" or "normal", "from a normal distribution",
            { loc: f32 = "0", scale: f32 = "1" }
        Gamma, "gamma", "from the gamma distribution of shape alpha and scale beta",
            { alpha: f32 = "1", beta: f32 = "1" }
        Exponential, "exponential", "from the exponential distribution of rate lam",
            { lam: f32 = "1" }
        Poisson, "poisson", "from the Poisson distribution of rate lam",
            { lam: f32 = "1" }
        NegativeBinomial, "negative_binomial", "the number of failures before k successes of probability p",
            { k: i32 = "1", p: f32 = "1" }
        GeneralizedNegativeBinomial, "generalized_negative_binomial",
            "from the negative binomial distribution of mean mu and dispersion alpha",
            { mu: f32 = "1", alpha: f32 = "1" }
    }
}

fn float_dtype(dtype: Option<DType>) -> Result<DType> {
    let dtype = dtype.unwrap_or(DType::F32);
    ensure!(
        matches!(dtype, DType::F16 | DType::F32 | DType::F64),
        "the dtype is {dtype}, not float16, float32 or float64"
    );
    Ok(dtype)
}

/// Fills an equal share of `output` for each set of parameters.
fn draw_runs(
    distribution: Distribution,
    parameters: &mut dyn ExactSizeIterator<Item = [f64; 2]>,
    generator: &mut Pcg64,
    output: &mut ViewMut<'_>,
) -> Result<()> {
    let (run_bytes, dtype) = (output.bytes.len() / parameters.len(), output.dtype);
    output.bytes.chunks_exact_mut(run_bytes).zip(parameters).try_for_each(|(run, parameters)| match dtype {
        DType::F16 => distribution.draw::<f16>(parameters, generator, bytemuck::cast_slice_mut(run)),
        DType::F64 => distribution.draw::<f64>(parameters, generator, bytemuck::cast_slice_mut(run)),
        _ => distribution.draw::<f32>(parameters, generator, bytemuck::cast_slice_mut(run)),
    })
}

impl Draw {
    fn new(
        distribution: Distribution,
        given: &[f64],
        shape: Option<Dims>,
        dtype: Option<DType>,
    ) -> Result<Self> {
        let parameters = [given[0], given[given.len() - 1]];
        distribution.check(parameters)?;
        Ok(Self { distribution, parameters, shape, dtype })
    }
}

impl Operator for Draw {
    constant_gradient!();
    fn shapes(&self, inputs: &[&[usize]], mode: ShapeMode) -> Result<Shapes> {
        Ok(smallvec![match inputs {
            [like] => (*like).into(),
            _ => stated_shape(self.shape.as_ref(), mode)?,
        }])
    }

    fn refine(
        &self,
        inputs: &mut [PartialShape],
        outputs: &mut [PartialShape],
        mode: ShapeMode,
    ) -> Result<()> {
        match &self.shape {
            Some(shape) => outputs[0].merge(&PartialShape::spelled(shape, mode)),
            None => PartialShape::unify(inputs.iter_mut().chain(outputs)),
        }
    }

    fn dtypes(&self, inputs: &[DType]) -> Result<DTypes> {
        Ok(smallvec![float_dtype(inputs.first().copied().or(self.dtype))?])
    }

    fn input_use(&self, _: usize) -> InputUse {
        InputUse::ShapeOnly
    }

    fn is_deterministic(&self) -> bool {
        false
    }

    fn run(&self, context: &Context<'_>, _: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        draw_runs(
            self.distribution,
            &mut std::iter::once(self.parameters),
            &mut context.generator(),
            &mut outputs[0],
        )
    }
}

impl Operator for DrawEach {
    constant_gradient!();
    fn shapes(&self, inputs: &[&[usize]], _: ShapeMode) -> Result<Shapes> {
        let (first, last) = (inputs[0], inputs[inputs.len() - 1]);
        ensure!(first == last, "the parameters' shapes {} and {} differ", show(first), show(last));
        Ok(smallvec![first.iter().chain(self.shape.iter()).copied().collect()])
    }

    fn dtypes(&self, _: &[DType]) -> Result<DTypes> {
        Ok(smallvec![self.dtype])
    }

    fn is_deterministic(&self) -> bool {
        false
    }

    fn run(&self, context: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        let (first, last) = (inputs[0].to::<f64>()?, inputs[inputs.len() - 1].to::<f64>()?);
        let mut parameters = first.iter().zip(last.iter()).map(|(&a, &b)| [a, b]);
        draw_runs(self.distribution, &mut parameters, &mut context.generator(), &mut outputs[0])
    }
}
