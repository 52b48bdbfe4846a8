//! Probability densities and masses.

use libm::lgamma;
use smallvec::smallvec;

use super::distribution::{Distribution, log_power};
use crate::Result;
use crate::mxnet::Registry;
use crate::ops::{Context, DTypes, Operator, Shapes, common_dtype};
use crate::tensor::{DType, ShapeMode, View, ViewMut, show};

attributes! {
    struct Scale { is_log: bool = "false" }
}

struct Density {
    /// `None` is the Dirichlet distribution, whose samples and parameters are vectors.
    distribution: Option<Distribution>,
    is_log: bool,
}

pub(super) fn declare(registry: &mut Registry) {
    use Distribution::*;
    for (name, summary, distribution) in [
        ("_random_pdf_uniform", "The uniform density, for samples between low and high.", Some(Uniform)),
        ("_random_pdf_normal", "The normal density at each sample.", Some(Normal)),
        (
            "_random_pdf_gamma",
            "The gamma density, of shape alpha and rate beta, at each sample.",
            Some(Gamma),
        ),
        ("_random_pdf_exponential", "The exponential density at each sample.", Some(Exponential)),
        ("_random_pdf_poisson", "The Poisson probability of each sample.", Some(Poisson)),
        (
            "_random_pdf_negative_binomial",
            "The negative binomial probability of each sample.",
            Some(NegativeBinomial),
        ),
        (
            "_random_pdf_generalized_negative_binomial",
            "The negative binomial probability of each sample, by mean and dispersion.",
            Some(GeneralizedNegativeBinomial),
        ),
        ("_random_pdf_dirichlet", "The Dirichlet density at each vector of samples.", None),
    ] {
        registry
            .declare(name, summary)
            .aliases(&[&name[1..]])
            .inputs(
                &[&["sample"][..], distribution.map_or(&["alpha"][..], Distribution::parameters)].concat(),
            )
            .attributes_after(2)
            .build(move |Scale { is_log }| Ok(Density { distribution, is_log }));
    }
}

fn dirichlet_log_density(alpha: &[f64], sample: &[f64]) -> f64 {
    let terms = alpha.iter().zip(sample).map(|(&alpha, &x)| log_power(x, alpha - 1.0) - lgamma(alpha));
    lgamma(alpha.iter().sum()) + terms.sum::<f64>()
}

impl Operator for Density {
    fn shapes(&self, inputs: &[&[usize]], _: ShapeMode) -> Result<Shapes> {
        let (samples, first, last) = (inputs[0], inputs[1], inputs[inputs.len() - 1]);
        ensure!(first == last, "the parameters' shapes {} and {} differ", show(first), show(last));
        let misfit = || failure!("samples of {} do not fit parameters of {}", show(samples), show(first));
        let (results, parameters) = match (self.distribution, samples, first) {
            (Some(_), ..) => (samples, first),
            (None, [results @ .., len], [parameters @ .., alpha_len]) if len == alpha_len => {
                (results, parameters)
            }
            _ => return Err(misfit()),
        };
        // Each set of parameters has one sample, or one axis of them.
        let fits = results.strip_prefix(parameters).is_some_and(|extra_axes| extra_axes.len() <= 1);
        fits.then(|| smallvec![results.into()]).ok_or_else(misfit)
    }

    fn dtypes(&self, inputs: &[DType]) -> Result<DTypes> {
        let dtype = common_dtype(inputs)?;
        ensure!(dtype.is_float(), "the dtype is {dtype}, not a floating-point one");
        Ok(smallvec![dtype])
    }

    fn run(&self, _: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        let (samples, first) = (inputs[0].to::<f64>()?, inputs[1].to::<f64>()?);
        let last = inputs[inputs.len() - 1].to::<f64>()?;
        outputs[0].write_as(|results: &mut [f64]| {
            let (sample_len, samples_per_set) =
                (samples.len() / results.len(), samples.len() / first.len().max(1));
            for (index, result) in results.iter_mut().enumerate() {
                let set = index / samples_per_set.max(1);
                let log_density = match self.distribution {
                    Some(distribution) => distribution.log_density([first[set], last[set]], samples[index]),
                    None => dirichlet_log_density(
                        &first[set * sample_len..][..sample_len],
                        &samples[index * sample_len..],
                    ),
                };
                *result = if self.is_log { log_density } else { log_density.exp() };
            }
            Ok(())
        })
    }
}
