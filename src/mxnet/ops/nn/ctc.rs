//! The loss of connectionist temporal classification.

use crate::memory::Block;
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

/// The classes that one sample's alignments go through: its labels, with a blank before, between and after them.
struct Path {
    classes: Block<usize>,
    blank: usize,
    steps: usize,
}

impl Path {
    /// Whether an alignment may come to this place straight from the label before, without the blank between them.
    fn may_skip_to(&self, at: usize) -> bool {
        let classes = &self.classes;
        (2..classes.len()).contains(&at) && classes[at] != self.blank && classes[at] != classes[at - 2]
    }

    /// The log-likelihood of the labels. After each step it calls `visit(step, the logarithm of each class's
    /// probability, that of being at each place)`.
    fn follow<T: Real>(
        &self,
        cpu: &Cpu,
        data: Input<T>,
        sample: usize,
        mut visit: impl FnMut(usize, &[T], &[T]),
    ) -> Result<T> {
        let [_, batch, classes] = dims(data.shape);
        let (mut reached, mut logs) = (cpu.scratch::<T>(self.classes.len())?, cpu.scratch(classes)?);
        reached.fill(T::neg_infinity());
        reached[0] = T::zero();
        for step in 0..self.steps {
            distribution(cpu, row(data.values, step * batch + sample, classes), T::one(), true, &mut logs);
            for at in (0..reached.len()).rev() {
                let origins = &reached[at.saturating_sub(1 + usize::from(self.may_skip_to(at)))..=at];
                reached[at] =
                    origins.iter().copied().fold(T::neg_infinity(), log_add) + logs[self.classes[at]];
            }
            visit(step, &logs, &reached);
        }
        Ok(reached.iter().rev().take(2).copied().fold(T::neg_infinity(), log_add))
    }

    /// Writes the gradient of the loss for each step: each class's probability, less its share of the alignments.
    fn gradient<T: Real>(&self, cpu: &Cpu, data: Input<T>, sample: usize, output: &mut [T]) -> Result<()> {
        let (classes, places) = (data.shape[2], self.classes.len());
        let mut forwards = cpu.scratch::<T>(self.steps.saturating_mul(places))?;
        let likelihood = self.follow(cpu, data, sample, |step, logs, reached| {
            row_mut(output, step, classes).copy_from_slice(logs);
            row_mut(&mut forwards, step, places).copy_from_slice(reached);
        })?;
        // For each place, the logarithm of the probability that the later steps finish the labels from there.
        let mut onwards = cpu.scratch::<T>(places)?;
        onwards.fill(T::neg_infinity());
        onwards[places.saturating_sub(2)..].fill(T::zero());
        for step in (0..self.steps).rev() {
            let (line, shares) = (row_mut(output, step, classes), row_mut(&mut forwards, step, places));
            update(shares, &onwards, |reached, onwards| (reached + onwards - likelihood).exp());
            onwards.iter_mut().zip(&*self.classes).for_each(|(onwards, &class)| *onwards += line[class]);
            for at in 0..places {
                let successors = onwards[at..].iter().take(2 + usize::from(self.may_skip_to(at + 2)));
                onwards[at] = successors.copied().fold(T::neg_infinity(), log_add);
            }
            T::apply(Function::Exp, cpu, line);
            self.classes.iter().zip(&*shares).for_each(|(&class, &share)| line[class] -= share);
        }
        Ok(())
    }
}

impl CtcLoss {
    /// MXNet gives no loss to a label sequence that no alignment can spell. It has no path.
    fn path<T: Real>(&self, cpu: &Cpu, inputs: &[Input<T>], sample: usize) -> Result<Option<Path>> {
        let [mut steps, _, classes] = dims(inputs[0].shape);
        let (blank, padding) = if self.blank_label == Blank::First { (0, 0) } else { (classes - 1, -1) };
        if self.use_data_lengths {
            steps = inputs[2].values[sample].index_below(steps + 1, "a data length")?;
        }
        let labels = row(inputs[1].values, sample, inputs[1].shape[1]);
        let len = match inputs.last().filter(|_| self.use_label_lengths) {
            Some(lengths) => lengths.values[sample].index_below(labels.len() + 1, "a label length")?,
            None => labels.iter().take_while(|label| label.cast::<i64>() != padding).count(),
        };
        if len + labels[..len].windows(2).filter(|pair| pair[0] == pair[1]).count() > steps {
            return Ok(None);
        }
        let mut path = Path { classes: cpu.scratch(2 * len + 1)?, blank, steps };
        for (at, class) in path.classes.iter_mut().enumerate() {
            *class = if at % 2 == 0 { blank } else { labels[at / 2].index_below(classes, "a label")? };
        }
        Ok(Some(path))
    }

    fn compute<T: Real>(&self, cpu: &Cpu, inputs: &[Input<T>], outputs: &mut [Output<T>]) -> Result<()> {
        check_positive("the number of classes", inputs[0].shape[2])?;
        let cost = inputs[0].values.len() / outputs[0].values.len();
        try_for_rows(cpu, outputs[0].values, 1, cost, |sample, slot| {
            slot[0] = match self.path(cpu, inputs, sample)? {
                Some(path) => -path.follow(cpu, inputs[0], sample, |_, _, _| {})?,
                None => T::zero(),
            };
            Ok(())
        })
    }
}

impl Operator for CtcLoss {
    differentiable!(by 0);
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

impl Differentiable for CtcLoss {
    fn backward(&self, builder: &mut dyn Builder, step: &Backward<'_>) -> Result<Gradients> {
        let by_sample =
            builder.emit(CtcGradient(CtcLoss { ..*self }), &[&[step.gradient], step.inputs].concat())?;
        step.each(|_| builder.transpose(by_sample, &[1, 0, 2]))
    }
}

/// The inputs are the gradient of each sample's loss, and then the loss's own. The output is `[batch, steps, classes]`.
struct CtcGradient(CtcLoss);

impl CtcGradient {
    fn compute<T: Real>(&self, cpu: &Cpu, inputs: &[Input<T>], outputs: &mut [Output<T>]) -> Result<()> {
        let ([steps, _, classes], weights, inputs) = (dims(inputs[1].shape), inputs[0].values, &inputs[1..]);
        try_for_rows(cpu, outputs[0].values, steps * classes, 8 * steps * classes, |sample, output| {
            output.fill(T::zero());
            if let Some(path) = self.0.path(cpu, inputs, sample)? {
                path.gradient(cpu, inputs[0], sample, output)?;
                output.iter_mut().for_each(|gradient| *gradient *= weights[sample]);
            }
            Ok(())
        })
    }
}

impl Operator for CtcGradient {
    computed_as_real!();

    fn shapes(&self, inputs: &[&[usize]], _: ShapeMode) -> Result<Shapes> {
        let [steps, batch, classes] = dims(inputs[1]);
        Ok(smallvec![smallvec![batch, steps, classes]])
    }

    fn dtypes(&self, inputs: &[DType]) -> Result<DTypes> {
        float_dtypes(&inputs[..1], 1)
    }
}
