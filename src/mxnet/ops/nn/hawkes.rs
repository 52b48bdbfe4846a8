//! The likelihood of event sequences under a marked Hawkes process.

use crate::mxnet::prelude::*;

const INPUTS: [&str; 8] = ["lda", "alpha", "beta", "state", "lags", "marks", "valid_length", "max_time"];
const MARKS: usize = 5;

pub(super) fn declare(registry: &mut Registry) {
    registry
        .declare("_contrib_hawkesll", "The log-likelihood of a Hawkes process, and its state at the end.")
        .inputs(&INPUTS)
        .build(|()| Ok(Hawkes));
}

struct Hawkes;

impl Hawkes {
    fn compute<T: Real>(&self, cpu: &Cpu, inputs: &[Input<T>], outputs: &mut [Output<T>]) -> Result<()> {
        let [baselines, alpha, beta, initial, lags, marks, lengths, ends] =
            std::array::from_fn(|at| inputs[at].values);
        let (kinds, steps) = (alpha.len(), inputs[MARKS].shape[1]);
        outputs[1].values.copy_from_slice(initial);
        let mut last_seen = cpu.scratch::<T>(kinds)?;
        for (sample, length) in lengths.iter().enumerate() {
            let (baseline, state) =
                (row(baselines, sample, kinds), row_mut(outputs[1].values, sample, kinds));
            last_seen.fill(T::zero());
            // Decays a kind's state up to `time`, and gives the number of its events expected meanwhile.
            let mut wait = |state: &mut [T], kind: usize, time: T| {
                let elapsed = time - std::mem::replace(&mut last_seen[kind], time);
                let (former, decay) = (state[kind], (-beta[kind] * elapsed).exp());
                state[kind] *= decay;
                baseline[kind] * elapsed + alpha[kind] * former * (T::one() - decay)
            };
            let (mut time, mut likelihood) = (T::zero(), T::zero());
            for event in
                (0..length.ceil().index_below(steps + 1, "a valid length")?).map(|at| sample * steps + at)
            {
                let kind = marks[event].index_below(kinds, "a mark")?;
                time += lags[event];
                likelihood -= wait(state, kind, time);
                likelihood += (baseline[kind] + alpha[kind] * beta[kind] * state[kind]).ln();
                state[kind] += T::one();
            }
            outputs[0].values[sample] =
                likelihood - (0..kinds).map(|kind| wait(state, kind, ends[sample])).sum::<T>();
        }
        Ok(())
    }
}

impl Operator for Hawkes {
    computed_as_real!();

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        let ([batch, steps], kinds) = (inputs[4].axes("lags")?, inputs[0].extent(1));
        let (states, events) = (&[batch, kinds][..], &[batch, steps][..]);
        let extents = [states, &[kinds], &[kinds], states, events, events, &[batch], &[batch]];
        for ((input, name), extents) in inputs.iter_mut().zip(INPUTS).zip(extents) {
            input.constrain(name, extents.iter().copied())?;
        }
        outputs[0].constrain("output", [batch])?;
        outputs[1].constrain("out_state", [batch, kinds])
    }

    fn dtypes(&self, inputs: &[DType]) -> Result<DTypes> {
        float_dtypes(&inputs[..MARKS], 2)
    }

    fn default_input_dtype(&self, index: usize, known: DType) -> DType {
        if index == MARKS { DType::I32 } else { known }
    }

    fn output_count(&self) -> usize {
        2
    }

    fn output_name(&self, index: usize) -> String {
        ["output", "out_state"][index].to_owned()
    }
}
