//! Calls of a single kernel on arrays that other threads may be using.

use parking_lot::Mutex;
use smallvec::SmallVec;

use super::{Context, Operator};
use crate::Result;
use crate::memory::Block;
use crate::tensor::{Array, Locks, Spec, Tensor, View, ViewMut};

/// An in-place call works through pieces of this many bytes, which stay in cache.
const PIECE_BYTES: usize = 32 << 10;

pub type Arrays = SmallVec<[Array; 1]>;

impl dyn Operator {
    /// Runs on the host, into new arrays.
    pub(crate) fn compute(&self, inputs: &[&Array], context: &Context<'_>) -> Result<Arrays> {
        let inputs = dense(inputs)?;
        let locks = Locks::new(&inputs, []);
        let views: SmallVec<[View; 4]> = inputs.iter().map(|input| locks.view(input)).collect();
        Ok(self.evaluate(context, &views)?.into_iter().map(Array::Dense).collect())
    }

    /// Runs on the host, into `outputs`, which may be or overlap inputs. On dense arrays the call is atomic.
    pub(crate) fn overwrite(
        &self,
        inputs: &[&Array],
        outputs: &[&Array],
        context: &Context<'_>,
    ) -> Result<()> {
        if outputs.iter().any(|output| output.is_sparse()) || self.has_data_dependent_shape() {
            return copy_results(&self.compute(inputs, context)?, outputs);
        }
        let (inputs, targets) = (dense(inputs)?, dense(outputs)?);
        let mut locks = Locks::new(&inputs, &targets);
        let views: SmallVec<[View; 4]> = inputs.iter().map(|input| locks.view(input)).collect();
        let specs = self.output_specs(&views, context.mode)?;
        check_outputs(specs.iter(), outputs.iter().map(|output| output.spec()))?;

        let overlaps = |(index, target): (usize, &Tensor)| {
            inputs.iter().chain(&targets[..index]).any(|other| other.shares_storage(target))
        };
        if !targets.iter().enumerate().any(overlaps) {
            drop(views);
            let (sources, mut targets) = locks.split(&inputs, &targets);
            return self.fill(context, &sources, &mut targets);
        }
        let is_same_or_apart =
            |input: &Tensor| input.has_same_elements(&targets[0]) || !input.shares_storage(&targets[0]);
        if self.is_elementwise() && specs[0].byte_len() > PIECE_BYTES && inputs.iter().all(is_same_or_apart) {
            drop(views);
            return self.update_in_pieces(&mut locks, &inputs, &targets[0], context);
        }
        let results = self.evaluate_as(specs, context, &views)?;
        drop(views);
        for (target, result) in targets.iter().zip(&results) {
            result.read(|result| locks.view_mut(target).copy_from(result));
        }
        Ok(())
    }

    /// Runs `a += b` and its kin without a temporary of the whole size.
    fn update_in_pieces(
        &self,
        locks: &mut Locks<'_>,
        inputs: &[Tensor],
        target: &Tensor,
        context: &Context<'_>,
    ) -> Result<()> {
        let (others, mut targets) =
            locks.split(inputs.iter().filter(|input| !input.shares_storage(target)), [target]);
        let (dtype, serial) = (target.dtype(), context.cpu.serial());
        let update = |index: usize, piece: &mut [u8]| {
            let former = Block::copy_of(piece)?;
            let (first, shape) = (index * PIECE_BYTES / dtype.size(), [piece.len() / dtype.size()]);
            let mut others = others.iter();
            let piece_of =
                |input: &Tensor| match (!input.shares_storage(target)).then(|| others.next()).flatten() {
                    Some(&View { dtype, bytes, .. }) => View {
                        shape: &shape,
                        dtype,
                        bytes: &bytes[first * dtype.size()..][..shape[0] * dtype.size()],
                    },
                    None => View { shape: &shape, dtype, bytes: &former },
                };
            let sources: SmallVec<[View; 4]> = inputs.iter().map(piece_of).collect();
            self.run(
                &Context { cpu: &serial, ..*context },
                &sources,
                &mut [ViewMut { shape: &shape, dtype, bytes: piece }],
            )
        };
        let outcome = Mutex::new(Ok(()));
        context.cpu.for_chunks(targets[0].bytes, PIECE_BYTES, |index, piece| {
            if let Err(error) = update(index, piece) {
                *outcome.lock() = Err(error);
            }
        });
        outcome.into_inner()
    }
}

fn dense(arrays: &[&Array]) -> Result<SmallVec<[Tensor; 2]>> {
    arrays.iter().map(|array| array.to_dense()).collect()
}

pub(crate) fn copy_results(results: &[Array], outputs: &[&Array]) -> Result<()> {
    check_outputs(results.iter().map(Array::spec), outputs.iter().map(|output| output.spec()))?;
    outputs.iter().zip(results).try_for_each(|(output, result)| output.copy_from(result))
}

pub(crate) fn check_outputs<'a>(
    results: impl ExactSizeIterator<Item = &'a Spec>,
    outputs: impl ExactSizeIterator<Item = &'a Spec>,
) -> Result<()> {
    ensure!(
        results.len() == outputs.len(),
        "there are {} results, but out has {}",
        results.len(),
        outputs.len()
    );
    match results.zip(outputs).find(|(result, output)| result != output) {
        Some((result, output)) => bail!("the result is {result}, but out is {output}"),
        None => Ok(()),
    }
}
