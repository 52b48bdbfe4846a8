//! The distributions, each with at most two parameters.

use std::f64::consts::TAU;

use libm::lgamma;
use rand::RngExt;
use rand_distr::{Exp1, Gamma, Poisson, StandardNormal};
use rand_pcg::Pcg64;

use crate::Result;
use crate::tensor::Element;

#[derive(Clone, Copy)]
pub(super) enum Distribution {
    Uniform,
    Normal,
    Gamma,
    Exponential,
    Poisson,
    NegativeBinomial,
    GeneralizedNegativeBinomial,
}

impl Distribution {
    /// The parameters' names where they are arrays.
    pub(super) const fn parameters(self) -> &'static [&'static str] {
        match self {
            Self::Uniform => &["low", "high"],
            Self::Normal => &["mu", "sigma"],
            Self::Gamma => &["alpha", "beta"],
            Self::Exponential | Self::Poisson => &["lam"],
            Self::NegativeBinomial => &["k", "p"],
            Self::GeneralizedNegativeBinomial => &["mu", "alpha"],
        }
    }

    pub(super) fn check(self, [a, b]: [f64; 2]) -> Result<()> {
        let (holds, rule) = match self {
            Self::Uniform => (a <= b, "low <= high"),
            Self::Normal => (b >= 0.0, "a standard deviation >= 0"),
            Self::Gamma => (a > 0.0 && b > 0.0, "alpha > 0 and beta > 0"),
            Self::Exponential => (a > 0.0, "lam > 0"),
            Self::Poisson => (a >= 0.0, "lam >= 0"),
            Self::NegativeBinomial => (a >= 0.0 && b > 0.0 && b <= 1.0, "k >= 0 and 0 < p <= 1"),
            Self::GeneralizedNegativeBinomial => (a >= 0.0 && b >= 0.0, "mu >= 0 and alpha >= 0"),
        };
        let given = || crate::tensor::show(&[a, b][..self.parameters().len()]);
        ensure!(
            holds && a.is_finite() && b.is_finite(),
            "the parameters {} must be finite, with {rule}",
            given()
        );
        Ok(())
    }

    pub(super) fn draw<T: Element>(
        self,
        [a, b]: [f64; 2],
        generator: &mut Pcg64,
        values: &mut [T],
    ) -> Result<()> {
        self.check([a, b])?;
        for value in values.iter_mut() {
            *value = T::from_f64(self.draw_one(a, b, generator));
        }
        if let Self::Uniform = self {
            // Rounding to a narrower type can reach `high`, which the interval leaves out.
            values.iter_mut().filter(|value| value.to_f64() >= b).for_each(|value| *value = T::from_f64(a));
        }
        Ok(())
    }

    #[inline]
    fn draw_one(self, a: f64, b: f64, generator: &mut Pcg64) -> f64 {
        match self {
            Self::Uniform => a + (b - a) * generator.random::<f64>(),
            Self::Normal => a + b * generator.sample::<f64, _>(StandardNormal),
            Self::Gamma => gamma(a, generator) * b,
            Self::Exponential => generator.sample::<f64, _>(Exp1) / a,
            Self::Poisson => poisson(a, generator),
            Self::NegativeBinomial => poisson(gamma(a, generator) * (1.0 - b) / b, generator),
            Self::GeneralizedNegativeBinomial if b == 0.0 => poisson(a, generator),
            Self::GeneralizedNegativeBinomial => poisson(gamma(1.0 / b, generator) * b * a, generator),
        }
    }

    /// As in MXNet, `x` is taken to lie in the support, and gamma's `beta` is a rate here, not a scale.
    pub(super) fn log_density(self, [a, b]: [f64; 2], x: f64) -> f64 {
        match self {
            Self::Uniform => -(b - a).ln(),
            Self::Normal => -0.5 * (((x - a) / b).powi(2) + TAU.ln()) - b.ln(),
            Self::Gamma => a * b.ln() + log_power(x, a - 1.0) - b * x - lgamma(a),
            Self::Exponential => a.ln() - a * x,
            Self::Poisson => log_power(a, x) - lgamma(x + 1.0) - a,
            Self::NegativeBinomial => {
                lgamma(x + a) - lgamma(x + 1.0) - lgamma(a) + log_power(b, a) + log_power(1.0 - b, x)
            }
            Self::GeneralizedNegativeBinomial if b == 0.0 => Self::Poisson.log_density([a, b], x),
            Self::GeneralizedNegativeBinomial => {
                Self::NegativeBinomial.log_density([1.0 / b, 1.0 / (a * b + 1.0)], x)
            }
        }
    }
}

/// The logarithm of `base` to the power of `exponent`, where 0 to the power of 0 is 1.
pub(super) fn log_power(base: f64, exponent: f64) -> f64 {
    if exponent == 0.0 { 0.0 } else { exponent * base.ln() }
}

/// A shape of 0 has all its weight at 0.
fn gamma(shape: f64, generator: &mut Pcg64) -> f64 {
    Gamma::new(shape, 1.0).map_or(0.0, |gamma| generator.sample(gamma))
}

/// The rates that the library refuses, 0 and those beyond 1e19, have no spread to speak of.
fn poisson(rate: f64, generator: &mut Pcg64) -> f64 {
    Poisson::new(rate).map_or(rate, |poisson| generator.sample(poisson))
}
