//! Gradient descent, with and without momentum.

use super::update::{
    Formula, Roles, Step, Update, averaged, check_lists, declare_step, number, rescaled, sign,
};
use crate::mxnet::prelude::*;

attributes! {
    struct Sgd {
        lr: f32, wd: f32 = "0", rescale_grad: f32 = "1", clip_gradient: f32 = "-1", lazy_update: bool = "true",
    }
    struct Momentum {
        lr: f32, momentum: f32 = "0", wd: f32 = "0", rescale_grad: f32 = "1", clip_gradient: f32 = "-1",
        lazy_update: bool = "true",
    }
    struct Nesterov {
        lr: f32, momentum: f32 = "0", wd: f32 = "0", rescale_grad: f32 = "1", clip_gradient: f32 = "-1",
    }
    struct SignSgd { lr: f32, wd: f32 = "0", rescale_grad: f32 = "1", clip_gradient: f32 = "-1" }
    struct Signum {
        lr: f32, momentum: f32 = "0", wd: f32 = "0", rescale_grad: f32 = "1", clip_gradient: f32 = "-1",
        wd_lh: f32 = "0",
    }
    struct Several {
        lrs: Tuple, wds: Tuple, rescale_grad: f32 = "1", clip_gradient: f32 = "-1", num_weights: usize = "1",
    }
    struct SeveralWithMomentum {
        lrs: Tuple, wds: Tuple, momentum: f32 = "0", rescale_grad: f32 = "1", clip_gradient: f32 = "-1",
        num_weights: usize = "1",
    }
    struct Preloaded { rescale_grad: f32 = "1", clip_gradient: f32 = "-1", num_weights: usize = "1" }
    struct PreloadedWithMomentum {
        momentum: f32 = "0", rescale_grad: f32 = "1", clip_gradient: f32 = "-1", num_weights: usize = "1",
    }
}

const PLAIN: Roles = &["weight", "grad"];
const MOVING: Roles = &["weight", "grad", "mom"];
const PLAIN_MIXED: Roles = &["weight", "grad", "weight32"];
const MOVING_MIXED: Roles = &["weight", "grad", "mom", "weight32"];

pub(super) fn declare(registry: &mut Registry) {
    const MIXED: &str = "As without mp, on a float32 copy of the weight.";
    declare_step::<Sgd, 0>(
        registry,
        &["sgd_update", "_sparse_sgd_update"],
        "A step of gradient descent.",
        PLAIN,
    );
    declare_step::<Sgd, 0>(registry, &["mp_sgd_update"], MIXED, PLAIN_MIXED);
    let names = &["sgd_mom_update", "_sparse_sgd_mom_update"];
    declare_step::<Momentum, 1>(registry, names, "A step of gradient descent with momentum.", MOVING);
    declare_step::<Momentum, 1>(registry, &["mp_sgd_mom_update"], MIXED, MOVING_MIXED);
    declare_step::<Nesterov, 1>(registry, &["nag_mom_update"], "A step with Nesterov's momentum.", MOVING);
    declare_step::<Nesterov, 1>(registry, &["mp_nag_mom_update"], MIXED, MOVING_MIXED);
    declare_step::<SignSgd, 0>(registry, &["signsgd_update"], "A step against the gradient's sign.", PLAIN);
    declare_step::<Signum, 1>(registry, &["signum_update"], "A step along the momentum's sign.", MOVING);

    const LISTED: &str = "As without multi, for several weights, each followed by its other arrays.";
    for (name, roles) in [("multi_sgd_update", PLAIN), ("multi_mp_sgd_update", PLAIN_MIXED)] {
        registry.declare(name, LISTED).inputs(&["data[]"]).build(
            move |Several { lrs, wds, rescale_grad, clip_gradient, num_weights }| {
                let all = PreloadedWithMomentum { momentum: 0.0, rescale_grad, clip_gradient, num_weights };
                all.listed(roles, lrs, wds)
            },
        );
    }
    for (name, roles) in [("multi_sgd_mom_update", MOVING), ("multi_mp_sgd_mom_update", MOVING_MIXED)] {
        registry.declare(name, LISTED).inputs(&["data[]"]).build(
            move |SeveralWithMomentum { lrs, wds, momentum, rescale_grad, clip_gradient, num_weights }| {
                PreloadedWithMomentum { momentum, rescale_grad, clip_gradient, num_weights }
                    .listed(roles, lrs, wds)
            },
        );
    }
    const PRELOADED: &str = "As without preloaded, with the rates and the decays as the last two arrays.";
    for (name, roles) in
        [("preloaded_multi_sgd_update", PLAIN), ("preloaded_multi_mp_sgd_update", PLAIN_MIXED)]
    {
        registry.declare(name, PRELOADED).inputs(&["data[]"]).build(
            move |Preloaded { rescale_grad, clip_gradient, num_weights }| {
                Ok(PreloadedWithMomentum { momentum: 0.0, rescale_grad, clip_gradient, num_weights }
                    .preloaded(roles))
            },
        );
    }
    for (name, roles) in
        [("preloaded_multi_sgd_mom_update", MOVING), ("preloaded_multi_mp_sgd_mom_update", MOVING_MIXED)]
    {
        registry
            .declare(name, PRELOADED)
            .inputs(&["data[]"])
            .build(move |all: PreloadedWithMomentum| Ok(all.preloaded(roles)));
    }
}

impl PreloadedWithMomentum {
    fn listed(self, roles: Roles, lrs: Tuple, wds: Tuple) -> Result<Update> {
        let weights = self.num_weights;
        check_lists(weights, &[("lrs", lrs.len()), ("wds", wds.len())])?;
        Ok(Update::new(roles, move |step| self.descend(step, lrs[step.index], wds[step.index]))
            .of_weights(weights))
    }

    fn preloaded(self, roles: Roles) -> Update {
        let weights = self.num_weights;
        let update = Update::new(roles, move |step| {
            let read = |list: usize| number(step.trailing[list], step.index, weights);
            self.descend(step, read(0)?, read(1)?)
        });
        update.of_weights(weights).followed_by(2)
    }

    fn descend(&self, step: &Step<'_>, lr: f32, wd: f32) -> Result<()> {
        let Self { momentum, rescale_grad, clip_gradient, .. } = *self;
        if step.states().next().is_some() {
            step.apply(&Momentum { lr, momentum, wd, rescale_grad, clip_gradient, lazy_update: false })
        } else {
            step.apply(&Sgd { lr, wd, rescale_grad, clip_gradient, lazy_update: false })
        }
    }
}

impl Formula<0> for Sgd {
    #[inline(always)]
    fn step<T: Real>(&self, weight: T, gradient: T, _: &mut [T; 0]) -> T {
        weight
            - T::of(self.lr)
                * (rescaled(gradient, self.rescale_grad, self.clip_gradient) + T::of(self.wd) * weight)
    }

    fn is_lazy(&self) -> bool {
        self.lazy_update
    }
}

impl Formula<1> for Momentum {
    #[inline(always)]
    fn step<T: Real>(&self, weight: T, gradient: T, [velocity]: &mut [T; 1]) -> T {
        let slope = rescaled(gradient, self.rescale_grad, self.clip_gradient) + T::of(self.wd) * weight;
        *velocity = T::of(self.momentum) * *velocity - T::of(self.lr) * slope;
        weight + *velocity
    }

    fn is_lazy(&self) -> bool {
        self.lazy_update
    }
}

impl Formula<1> for Nesterov {
    #[inline(always)]
    fn step<T: Real>(&self, weight: T, gradient: T, [velocity]: &mut [T; 1]) -> T {
        let slope = rescaled(gradient, self.rescale_grad, self.clip_gradient) + T::of(self.wd) * weight;
        *velocity = T::of(self.momentum) * *velocity - T::of(self.lr) * slope;
        weight + T::of(self.momentum) * *velocity - T::of(self.lr) * slope
    }
}

impl Formula<0> for SignSgd {
    #[inline(always)]
    fn step<T: Real>(&self, weight: T, gradient: T, _: &mut [T; 0]) -> T {
        weight - T::of(self.lr) * (sign(gradient) + T::of(self.wd) * weight)
    }
}

impl Formula<1> for Signum {
    #[inline(always)]
    fn step<T: Real>(&self, weight: T, gradient: T, [velocity]: &mut [T; 1]) -> T {
        let slope = rescaled(gradient, self.rescale_grad, self.clip_gradient) + T::of(self.wd) * weight;
        let direction = sign(averaged(velocity, -slope, self.momentum));
        weight + T::of(self.lr) * (direction - T::of(self.wd_lh) * weight)
    }
}
