//! The loss of connectionist temporal classification.

use crate::mxnet::prelude::*;
use crate::ops::nn::distribution;

pub(super) fn declare(registry: &mut Registry) {
    registry
        .declare("CTCLoss", "The negative log-likelihood of each label sequence, over all its alignments.")
        .aliases(&["_contrib_CTCLoss", "_contrib_ctc_loss", "ctc_loss"])
        .inputs(&["data", "label", "data_lengths?", "label_lengths?"])
        .plain::<CtcLoss>();
}

choices! {
    enum Blank { First = "first", Last = "last" }
}

attributes! {
    struct CtcLoss { use_data_lengths: bool = "false", use_label_lengths: bool = "false", blank_label: Blank = "first" }
}

fn log_add<T: Real>(a: T, b: T) -> T {
    let (low, high) = if a < b { (a, b) } else { (b, a) };
    if low == T::neg_infinity() { high } else { high + (low - high).exp().ln_1p() }
}

impl CtcLoss {
    fn loss<T: Real>(&self, cpu: &Cpu, inputs: &[Input<T>], sample: usize) -> Result<T> {
        let [mut steps, batch, classes] = dims(inputs[0].shape);
        let (blank, padding) = if self.blank_label == Blank::First { (0, 0) } else { (classes - 1, -1) };
        if self.use_data_lengths {
            steps = inputs[2].values[sample].index_below(steps + 1, "a data length")?;
        }
        let labels = row(inputs[1].values, sample, inputs[1].shape[1]);
        let len = match inputs.last().filter(|_| self.use_label_lengths) {
            Some(lengths) => lengths.values[sample].index_below(labels.len() + 1, "a label length")?,
            None => labels.iter().take_while(|label| label.cast::<i64>() != padding).count(),
        };
        // MXNet gives no loss to a label sequence that no alignment can spell.
        if len + labels[..len].windows(2).filter(|pair| pair[0] == pair[1]).count() > steps {
            return Ok(T::zero());
        }

        let mut path = cpu.scratch::<usize>(2 * len + 1)?;
        for (at, class) in path.iter_mut().enumerate() {
            *class = if at % 2 == 0 { blank } else { labels[at / 2].index_below(classes, "a label")? };
        }
        let (mut reached, mut logs) = (cpu.scratch::<T>(path.len())?, cpu.scratch(classes)?);
        reached.fill(T::neg_infinity());
        reached[0] = T::zero();
        for step in 0..steps {
            distribution(
                cpu,
                row(inputs[0].values, step * batch + sample, classes),
                T::one(),
                true,
                &mut logs,
            );
            for at in (0..path.len()).rev() {
                let may_skip_blank = at >= 2 && path[at] != blank && path[at] != path[at - 2];
                let origins = &reached[at.saturating_sub(1 + usize::from(may_skip_blank))..=at];
                reached[at] = origins.iter().copied().fold(T::neg_infinity(), log_add) + logs[path[at]];
            }
        }
        Ok(-reached.iter().rev().take(2).copied().fold(T::neg_infinity(), log_add))
    }

    fn compute<T: Real>(&self, cpu: &Cpu, inputs: &[Input<T>], outputs: &mut [Output<T>]) -> Result<()> {
        check_positive("the number of classes", inputs[0].shape[2])?;
        let cost = inputs[0].values.len() / outputs[0].values.len();
        try_for_rows(cpu, outputs[0].values, 1, cost, |sample, slot| {
            self.loss(cpu, inputs, sample).map(|loss| slot[0] = loss)
        })
    }
}

impl Operator for CtcLoss {
    computed_as_real!();

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        let [steps, batch, _] = inputs[0].axes("data")?;
        inputs[1].constrain("label", [batch, None])?;
        if let Some((steps, labels)) = steps.zip(inputs[1].extent(1)) {
            ensure!(labels <= steps, "{labels} labels are more than the data's {steps} steps");
        }
        inputs[2..].iter_mut().try_for_each(|lengths| lengths.constrain("the lengths", [batch]))?;
        outputs[0].constrain("output", [batch])
    }

    fn dtypes(&self, inputs: &[DType]) -> Result<DTypes> {
        float_dtypes(&inputs[..1], 1)
    }

    fn input_names(&self) -> Option<&'static [&'static str]> {
        match (self.use_data_lengths, self.use_label_lengths) {
            (true, true) => Some(&["data", "label", "data_lengths", "label_lengths"]),
            (true, false) => Some(&["data", "label", "data_lengths"]),
            (false, true) => Some(&["data", "label", "label_lengths"]),
            (false, false) => None,
        }
    }

    fn output_name(&self, _: usize) -> String {
        "output0".to_owned()
    }
}
