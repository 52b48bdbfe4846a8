//! LAMB, which scales Adam's direction to the norm of each weight.

use super::adaptive::{MOMENTS, MOMENTS_MIXED};
use super::statistics::sum_of_squares;
use super::update::{Formula, Roles, Step, Update, averaged, check_lists, number, rescaled};
use crate::mxnet::prelude::*;
use crate::tensor::Array;

attributes! {
    struct Direction {
        beta1: f32 = "0.9", beta2: f32 = "0.999", epsilon: f32 = "1e-6", t: i32, bias_correction: bool = "true",
        wd: f32, rescale_grad: f32 = "1", clip_gradient: f32 = "-1",
    }
    struct Stride { lr: f32, lower_bound: f32 = "-1", upper_bound: f32 = "-1" }
    struct Several {
        learning_rates: Tuple, beta1: f32 = "0.9", beta2: f32 = "0.999", epsilon: f32 = "1e-6", wds: Tuple,
        rescale_grad: f32 = "1", lower_bound: f32 = "-1", upper_bound: f32 = "-1", clip_gradient: f32 = "-1",
        bias_correction: bool = "true", step_count: Dims<i32>, num_tensors: usize = "1",
    }
}

pub(super) fn declare(registry: &mut Registry) {
    for (name, roles) in [("lamb_update_phase1", MOMENTS), ("mp_lamb_update_phase1", MOMENTS_MIXED)] {
        registry.declare(name, "The direction of a step of LAMB.").inputs(roles).build(
            move |how: Direction| {
                let update = Update::new(roles, move |step| step.result.copy_from(&how.of(step)?));
                Ok(update.with_result_like(Some(2)))
            },
        );
    }
    let second: [(_, Roles); 2] = [
        ("lamb_update_phase2", &["weight", "g", "r1", "r2"]),
        ("mp_lamb_update_phase2", &["weight", "g", "r1", "r2", "weight32"]),
    ];
    for (name, roles) in second {
        registry.declare(name, "A step against g, scaled by the norms r1 / r2.").inputs(roles).build(
            move |stride: Stride| {
                Ok(Update::new(roles, move |step| {
                    let norms = [number(step.arrays[2], 0, 1)?, number(step.arrays[3], 0, 1)?];
                    stride.take(step, step.arrays[1], norms)
                }))
            },
        );
    }
    for (name, roles) in [("_multi_lamb_update", MOMENTS), ("_multi_mp_lamb_update", MOMENTS_MIXED)] {
        registry.declare(name, "Whole steps of LAMB for several weights.").inputs(&["data[]"]).build(
            move |all: Several| {
                let lists = [
                    ("learning_rates", all.learning_rates.len()),
                    ("wds", all.wds.len()),
                    ("step_count", all.step_count.len()),
                ];
                let weights = all.num_tensors;
                check_lists(weights, &lists)?;
                Ok(Update::new(roles, move |step| all.apply(step)).of_weights(weights))
            },
        );
    }
}

impl Several {
    fn apply(&self, step: &Step<'_>) -> Result<()> {
        let Self { beta1, beta2, epsilon, rescale_grad, clip_gradient, bias_correction, .. } = *self;
        let (t, wd) = (self.step_count[step.index], self.wds[step.index]);
        let direction =
            Direction { beta1, beta2, epsilon, t, bias_correction, wd, rescale_grad, clip_gradient }
                .of(step)?;
        let norm = |array: &Array| array.to_dense()?.read(sum_of_squares).map(f32::sqrt);
        let Self { lower_bound, upper_bound, .. } = *self;
        let stride = Stride { lr: self.learning_rates[step.index], lower_bound, upper_bound };
        stride.take(step, &direction, [norm(step.weight())?, norm(&direction)?])
    }
}

impl Direction {
    fn of(&self, step: &Step<'_>) -> Result<Array> {
        let correction =
            |beta: f32| if self.bias_correction { 1.0 - f64::from(beta).powi(self.t) } else { 1.0 };
        step.evaluate(&(self.clone(), [correction(self.beta1), correction(self.beta2)]))
    }
}

/// With the bias corrections of both means.
impl Formula<2> for (Direction, [f64; 2]) {
    #[inline(always)]
    fn step<T: Real>(&self, weight: T, gradient: T, [mean, variance]: &mut [T; 2]) -> T {
        let (how, [first, second]) = self;
        let slope = rescaled(gradient, how.rescale_grad, how.clip_gradient);
        let spread =
            (averaged(variance, slope * slope, how.beta2) / T::of(*second)).sqrt() + T::of(how.epsilon);
        averaged(mean, slope, how.beta1) / T::of(*first) / spread + T::of(how.wd) * weight
    }
}

impl Stride {
    fn take(
        &self,
        step: &Step<'_>,
        direction: &Array,
        [mut of_weight, of_direction]: [f32; 2],
    ) -> Result<()> {
        if self.lower_bound >= 0.0 {
            of_weight = of_weight.max(self.lower_bound);
        }
        if self.upper_bound >= 0.0 {
            of_weight = of_weight.min(self.upper_bound);
        }
        let trust = if of_weight == 0.0 || of_direction == 0.0 { 1.0 } else { of_weight / of_direction };
        step.apply_along(&Self { lr: self.lr * trust, ..*self }, direction, std::iter::empty())
    }
}

impl Formula<0> for Stride {
    #[inline(always)]
    fn step<T: Real>(&self, weight: T, direction: T, _: &mut [T; 0]) -> T {
        weight - T::of(self.lr) * direction
    }
}
