//! Steps whose rate follows each element's past gradients.

use super::update::{
    Formula, Roles, Step, Update, averaged, check_lists, clipped, declare_step, number, rescaled, sign,
};
use crate::mxnet::prelude::*;
use crate::tensor::Tensor;

attributes! {
    struct Adam {
        lr: f32, beta1: f32 = "0.9", beta2: f32 = "0.999", epsilon: f32 = "1e-8", wd: f32 = "0",
        rescale_grad: f32 = "1", clip_gradient: f32 = "-1", lazy_update: bool = "true",
    }
    struct AdamW {
        lr: f32, beta1: f32 = "0.9", beta2: f32 = "0.999", epsilon: f32 = "1e-8", wd: f32 = "0", eta: f32,
        clip_gradient: f32 = "-1",
    }
    struct SeveralAdamW {
        lrs: Tuple, beta1: f32 = "0.9", beta2: f32 = "0.999", epsilon: f32 = "1e-8", wds: Tuple, etas: Tuple,
        clip_gradient: f32 = "-1", num_weights: usize = "1",
    }
    /// The decay is not part of the gradient: each step takes the share `decay` off the weight.
    pub(super) struct DecoupledAdam {
        lr: f32, beta1: f32, beta2: f32, epsilon: f32, decay: f32, rescale_grad: f32, clip_gradient: f32,
    }
    struct RmsProp {
        lr: f32, gamma1: f32 = "0.95", epsilon: f32 = "1e-8", wd: f32 = "0", rescale_grad: f32 = "1",
        clip_gradient: f32 = "-1", clip_weights: f32 = "-1",
    }
    struct CentredRmsProp {
        lr: f32, gamma1: f32 = "0.95", gamma2: f32 = "0.9", epsilon: f32 = "1e-8", wd: f32 = "0",
        rescale_grad: f32 = "1", clip_gradient: f32 = "-1", clip_weights: f32 = "-1",
    }
    struct Ftml {
        lr: f32, beta1: f32 = "0.6", beta2: f32 = "0.999", epsilon: f64 = "1e-8", t: i32, wd: f32 = "0",
        rescale_grad: f32 = "1", clip_grad: f32 = "-1",
    }
    struct Ftrl {
        lr: f32, lamda1: f32 = "0.01", beta: f32 = "1", wd: f32 = "0", rescale_grad: f32 = "1",
        clip_gradient: f32 = "-1",
    }
    struct AdaGrad {
        lr: f32, epsilon: f32 = "1e-7", wd: f32 = "0", rescale_grad: f32 = "1", clip_gradient: f32 = "-1",
    }
    struct GroupAdaGrad { lr: f32, rescale_grad: f32 = "1", clip_gradient: f32 = "-1", epsilon: f32 = "1e-5" }
}

pub(super) const MOMENTS: Roles = &["weight", "grad", "mean", "var"];
pub(super) const MOMENTS_MIXED: Roles = &["weight", "grad", "mean", "var", "weight32"];

pub(super) fn declare(registry: &mut Registry) {
    let summary = "A step of Adam, whose bias correction is left to lr.";
    declare_step::<Adam, 2>(registry, &["adam_update", "_sparse_adam_update"], summary, MOMENTS);
    declare_step::<RmsProp, 1>(registry, &["rmsprop_update"], "A step of RMSProp.", &["weight", "grad", "n"]);
    let roles = &["weight", "grad", "n", "g", "delta"];
    declare_step::<CentredRmsProp, 3>(
        registry,
        &["rmspropalex_update"],
        "A step of Graves's RMSProp.",
        roles,
    );
    let (names, roles) = (&["ftrl_update", "_sparse_ftrl_update"], &["weight", "grad", "z", "n"]);
    declare_step::<Ftrl, 2>(registry, names, "A step of Follow the Regularized Leader.", roles);
    let (names, roles) = (&["_sparse_adagrad_update"], &["weight", "grad", "history"]);
    declare_step::<AdaGrad, 1>(registry, names, "A step of AdaGrad.", roles);

    const LEADER: Roles = &["weight", "grad", "d", "v", "z"];
    registry.declare("ftml_update", "A step of Follow the Moving Leader.").inputs(LEADER).build(
        |ftml: Ftml| {
            let corrections = [ftml.beta1, ftml.beta2].map(|beta| 1.0 - f64::from(beta).powi(ftml.t));
            let formula = (ftml, corrections);
            Ok(Update::new(LEADER, move |step| step.apply(&formula)))
        },
    );
    registry
        .declare("_contrib_group_adagrad_update", "A step of AdaGrad with one history for each row.")
        .inputs(&["weight", "grad", "history"])
        .build(|how: GroupAdaGrad| {
            Ok(Update::new(&["weight", "grad", "row_history"], move |step| how.apply(step)))
        });

    let single: [(_, Roles, _); 2] = [
        ("_adamw_update", &["weight", "grad", "mean", "var", "rescale_grad"], MOMENTS),
        ("_mp_adamw_update", &["weight", "grad", "mean", "var", "weight32", "rescale_grad"], MOMENTS_MIXED),
    ];
    for (name, inputs, roles) in single {
        registry
            .declare(name, "A step of AdamW, unless rescale_grad is 0 or not finite.")
            .inputs(inputs)
            .build(move |adam: AdamW| Ok(Update::new(roles, move |step| adam.apply(step)).followed_by(1)));
    }
    for (name, roles) in [("_multi_adamw_update", MOMENTS), ("_multi_mp_adamw_update", MOMENTS_MIXED)] {
        registry
            .declare(name, "Steps of AdamW for several weights; rescale_grad comes last.")
            .inputs(&["data[]"])
            .build(
                move |SeveralAdamW { lrs, beta1, beta2, epsilon, wds, etas, clip_gradient, num_weights }| {
                    check_lists(
                        num_weights,
                        &[("lrs", lrs.len()), ("wds", wds.len()), ("etas", etas.len())],
                    )?;
                    let update = Update::new(roles, move |step| {
                        let (lr, wd, eta) = (lrs[step.index], wds[step.index], etas[step.index]);
                        AdamW { lr, beta1, beta2, epsilon, wd, eta, clip_gradient }.apply(step)
                    });
                    Ok(update.of_weights(num_weights).followed_by(1))
                },
            );
    }
}

impl AdamW {
    fn apply(&self, step: &Step<'_>) -> Result<()> {
        let Self { lr, beta1, beta2, epsilon, wd, eta, clip_gradient } = *self;
        let rescale_grad = number(step.trailing[0], 0, 1)?;
        if rescale_grad == 0.0 || !rescale_grad.is_finite() {
            return step.result.copy_from(step.arrays[0]);
        }
        step.apply(&DecoupledAdam {
            lr: eta * lr,
            beta1,
            beta2,
            epsilon,
            decay: eta * wd,
            rescale_grad,
            clip_gradient,
        })
    }
}

impl GroupAdaGrad {
    fn apply(&self, step: &Step<'_>) -> Result<()> {
        let (weight, history) = (step.arrays[0].spec(), step.arrays[2]);
        let rows = weight.shape().first().copied().unwrap_or(1);
        ensure!(history.spec().count() == rows, "history is {}, but the weight is {weight}", history.spec());
        let read = |index: usize| step.arrays[index].to_dense()?.to_block::<f64>();
        let (mut weights, gradients, mut sums) = (read(0)?, read(1)?, read(2)?);
        let len = (weight.count() / rows.max(1)).max(1);
        for ((weights, gradients), total) in
            weights.chunks_mut(len).zip(gradients.chunks(len)).zip(&mut *sums)
        {
            let slope = |gradient| rescaled(gradient, self.rescale_grad, self.clip_gradient);
            *total += sum(gradients, |gradient| slope(gradient).powi(2)) / len as f64;
            let rate = f64::from(self.lr) / (*total + f64::from(self.epsilon)).sqrt();
            update(weights, gradients, |weight, gradient| weight - rate * slope(gradient));
        }
        let (sums, weights) =
            (Tensor::from_block(history.spec().shape(), sums)?, Tensor::from_block(weight.shape(), weights)?);
        history.copy_from(&sums.into())?;
        step.result.copy_from(&weights.into())
    }
}

impl Formula<2> for Adam {
    #[inline(always)]
    fn step<T: Real>(&self, weight: T, gradient: T, [mean, variance]: &mut [T; 2]) -> T {
        let slope =
            clipped(gradient * T::of(self.rescale_grad) + T::of(self.wd) * weight, self.clip_gradient);
        let spread = averaged(variance, slope * slope, self.beta2).sqrt() + T::of(self.epsilon);
        weight - T::of(self.lr) * averaged(mean, slope, self.beta1) / spread
    }

    fn is_lazy(&self) -> bool {
        self.lazy_update
    }
}

impl Formula<2> for DecoupledAdam {
    #[inline(always)]
    fn step<T: Real>(&self, weight: T, gradient: T, [mean, variance]: &mut [T; 2]) -> T {
        let slope = rescaled(gradient, self.rescale_grad, self.clip_gradient);
        let spread = averaged(variance, slope * slope, self.beta2).sqrt() + T::of(self.epsilon);
        weight - (T::of(self.lr) * averaged(mean, slope, self.beta1) / spread + T::of(self.decay) * weight)
    }
}

impl Formula<1> for RmsProp {
    #[inline(always)]
    fn step<T: Real>(&self, weight: T, gradient: T, [square]: &mut [T; 1]) -> T {
        let slope =
            clipped(gradient * T::of(self.rescale_grad) + T::of(self.wd) * weight, self.clip_gradient);
        let spread = (averaged(square, slope * slope, self.gamma1) + T::of(self.epsilon)).sqrt();
        clipped(weight - T::of(self.lr) * slope / spread, self.clip_weights)
    }
}

impl Formula<3> for CentredRmsProp {
    #[inline(always)]
    fn step<T: Real>(&self, weight: T, gradient: T, [square, mean, velocity]: &mut [T; 3]) -> T {
        let slope =
            clipped(gradient * T::of(self.rescale_grad) + T::of(self.wd) * weight, self.clip_gradient);
        let (square, mean) =
            (averaged(square, slope * slope, self.gamma1), averaged(mean, slope, self.gamma1));
        let spread = (square - mean * mean + T::of(self.epsilon)).sqrt();
        *velocity = T::of(self.gamma2) * *velocity - T::of(self.lr) * slope / spread;
        clipped(weight + *velocity, self.clip_weights)
    }
}

/// With the bias corrections of both means.
impl Formula<3> for (Ftml, [f64; 2]) {
    #[inline(always)]
    fn step<T: Real>(&self, weight: T, gradient: T, [scale, square, leader]: &mut [T; 3]) -> T {
        let (how, [first, second]) = self;
        let slope = clipped(gradient * T::of(how.rescale_grad) + T::of(how.wd) * weight, how.clip_grad);
        let spread =
            (averaged(square, slope * slope, how.beta2) / T::of(*second)).sqrt() + T::of(how.epsilon);
        let new_scale = T::of(*first) / T::of(how.lr) * spread;
        *leader = averaged(leader, slope, how.beta1) - (new_scale - T::of(how.beta1) * *scale) * weight;
        *scale = new_scale;
        -*leader / new_scale
    }
}

impl Formula<2> for Ftrl {
    #[inline(always)]
    fn step<T: Real>(&self, weight: T, gradient: T, [leader, squares]: &mut [T; 2]) -> T {
        let (slope, rate) = (rescaled(gradient, self.rescale_grad, self.clip_gradient), T::of(self.lr));
        let former = squares.sqrt();
        *squares += slope * slope;
        *leader += slope - (squares.sqrt() - former) * weight / rate;
        let scale = (T::of(self.beta) + squares.sqrt()) / rate + T::of(self.wd);
        let shrunk = (sign(*leader) * T::of(self.lamda1) - *leader) / scale;
        if leader.abs() <= T::of(self.lamda1) { T::zero() } else { shrunk }
    }

    fn is_lazy(&self) -> bool {
        true
    }
}

impl Formula<1> for AdaGrad {
    #[inline(always)]
    fn step<T: Real>(&self, weight: T, gradient: T, [squares]: &mut [T; 1]) -> T {
        let slope = rescaled(gradient, self.rescale_grad, self.clip_gradient);
        *squares += slope * slope;
        weight - T::of(self.lr) * (slope / (*squares + T::of(self.epsilon)).sqrt() + T::of(self.wd) * weight)
    }

    fn is_lazy(&self) -> bool {
        self.wd == 0.0
    }
}
