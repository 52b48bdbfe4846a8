//! The steps of the JVM package's optimizers whose arithmetic is that of none of MXNet's operators.

use super::adaptive::{DecoupledAdam, MOMENTS};
use super::update::{Formula, averaged, declare_step, rescaled};
use crate::mxnet::prelude::*;

attributes! {
    struct Nag { lr: f32, momentum: f32, wd: f32, rescale_grad: f32, clip_gradient: f32 }
    struct AdaDelta { rho: f32, epsilon: f32, wd: f32, rescale_grad: f32, clip_gradient: f32 }
    struct RmsProp { lr: f32, gamma1: f32, gamma2: f32, wd: f32, rescale_grad: f32, clip_gradient: f32 }
    struct Dcasgd { lr: f32, momentum: f32, lamda: f32, wd: f32, rescale_grad: f32, clip_gradient: f32 }
}

pub(super) fn declare(registry: &mut Registry) {
    declare_step::<DecoupledAdam, 2>(registry, &["_jvm_adam_update"], "The step of optimizer.Adam.", MOMENTS);
    declare_step::<Nag, 1>(
        registry,
        &["_jvm_nag_update"],
        "The step of optimizer.NAG.",
        &["weight", "grad", "mom"],
    );
    let roles = &["weight", "grad", "acc_grad", "acc_delta"];
    declare_step::<AdaDelta, 2>(
        registry,
        &["_jvm_adadelta_update"],
        "The step of optimizer.AdaDelta.",
        roles,
    );
    let roles = &["weight", "grad", "n", "g", "delta"];
    declare_step::<RmsProp, 3>(registry, &["_jvm_rmsprop_update"], "The step of optimizer.RMSProp.", roles);
    let (summary, roles) =
        ("The step of optimizer.DCASGD without momentum.", &["weight", "grad", "previous"]);
    declare_step::<Dcasgd, 1>(registry, &["_jvm_dcasgd_update"], summary, roles);
    let (summary, roles) = ("The step of optimizer.DCASGD.", &["weight", "grad", "mom", "previous"]);
    declare_step::<Dcasgd, 2>(registry, &["_jvm_dcasgd_mom_update"], summary, roles);
}

/// The state sums gradients, not steps, so a change of the rate applies to all of it at once.
impl Formula<1> for Nag {
    #[inline(always)]
    fn step<T: Real>(&self, weight: T, gradient: T, [slopes]: &mut [T; 1]) -> T {
        let slope = rescaled(gradient, self.rescale_grad, self.clip_gradient) + T::of(self.wd) * weight;
        *slopes = T::of(self.momentum) * *slopes + slope;
        weight - T::of(self.lr) * (slope + T::of(self.momentum) * *slopes)
    }
}

impl Formula<2> for AdaDelta {
    #[inline(always)]
    fn step<T: Real>(&self, weight: T, gradient: T, [slopes, steps]: &mut [T; 2]) -> T {
        let (slope, epsilon) =
            (rescaled(gradient, self.rescale_grad, self.clip_gradient), T::of(self.epsilon));
        let step =
            (*steps + epsilon).sqrt() / (averaged(slopes, slope * slope, self.rho) + epsilon).sqrt() * slope;
        averaged(steps, step * step, self.rho);
        weight * (T::one() - T::of(self.wd)) - step
    }
}

impl Formula<3> for RmsProp {
    #[inline(always)]
    fn step<T: Real>(&self, weight: T, gradient: T, [square, mean, velocity]: &mut [T; 3]) -> T {
        let slope = rescaled(gradient, self.rescale_grad, self.clip_gradient);
        let (square, mean) =
            (averaged(square, slope * slope, self.gamma1), averaged(mean, slope, self.gamma1));
        // Rounding can make the variance of a steady gradient negative.
        let spread = ((square - mean * mean).at_least(T::zero()) + T::of(1e-4)).sqrt();
        *velocity =
            T::of(self.gamma2) * *velocity - T::of(self.lr) * (slope / spread + T::of(self.wd) * weight);
        weight + *velocity
    }
}

impl Formula<2> for Dcasgd {
    #[inline(always)]
    fn step<T: Real>(&self, weight: T, gradient: T, [velocity, previous]: &mut [T; 2]) -> T {
        let slope = rescaled(gradient, self.rescale_grad, self.clip_gradient);
        let compensation = T::of(self.lamda) * slope * slope * (weight - *previous);
        *velocity = T::of(self.momentum) * *velocity
            - T::of(self.lr) * (slope + T::of(self.wd) * weight + compensation);
        *previous = weight;
        weight + *velocity
    }
}

impl Formula<1> for Dcasgd {
    #[inline(always)]
    fn step<T: Real>(&self, weight: T, gradient: T, [previous]: &mut [T; 1]) -> T {
        self.step(weight, gradient, &mut [T::zero(), std::mem::replace(previous, weight)])
    }
}
