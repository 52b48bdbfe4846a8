//! `OperatorNatives`: eager calls.

use std::sync::{Arc, LazyLock, OnceLock};
use std::{ptr, slice};

use smallvec::SmallVec;

use super::gpu::{device, moved};
use super::{context, natives};
use crate::mxnet::{self, Operation};
use crate::ops;
use crate::tensor::{Array, Locks, Tensor};

/// The operators that arithmetic has called with no attributes, by their place among the declarations.
static BARE: LazyLock<Vec<OnceLock<Operation>>> =
    LazyLock::new(|| mxnet::declarations().iter().map(|_| OnceLock::new()).collect());

natives! { "OperatorNatives":
    /// `attributes` alternates keys and values. With `outputs`, nothing new is returned; without, the results are on `gpu`.
    fn invoke(
        name: String,
        attributes: Vec<String>,
        inputs: Vec<Arc<Array>>,
        outputs: Vec<Arc<Array>>,
        numpy: bool,
        gpu: i32,
    ) -> Vec<Arc<Array>> {
        let settings: Vec<_> = attributes.chunks_exact(2).map(|pair| (&*pair[0], &*pair[1])).collect();
        let operation = match (&inputs[..], &outputs[..]) {
            ([], [output]) => Operation::filling(&name, &settings, output.spec())?,
            _ => Operation::new(&name, &settings, inputs.len())?,
        };
        if outputs.is_empty() {
            let results = match device(gpu)? {
                Some(device) if inputs.is_empty() => operation.create_on(device, &context(numpy))?,
                _ => operation.call(&borrowed(&inputs), &context(numpy))?,
            };
            return results.into_iter().map(|result| Ok(moved(result, gpu)?)).collect();
        }
        operation.call_into(&borrowed(&inputs), &borrowed(&outputs), &context(numpy))?;
        Ok(Vec::new())
    }

    fn indexOf(name: String) -> i32 {
        let is_named = |declaration: &mxnet::Declaration| mxnet::find(&name).is_some_and(|named| ptr::eq(named, declaration));
        let index = mxnet::declarations().iter().position(is_named);
        Ok(index.ok_or_else(|| failure!("there is no operator named '{name}'"))? as i32)
    }

    /// Arithmetic on two arrays, which passes no text and parses none. See [`shortcut`].
    fn binary(index: i32, left: Arc<Array>, right: Arc<Array>) -> Option<Arc<Array>> {
        let cached = &BARE[index as usize];
        let operation = match cached.get() {
            Some(operation) => operation,
            None => {
                let operation = Operation::new(mxnet::declarations()[index as usize].name, &[], 2)?;
                cached.get_or_init(|| operation)
            }
        };
        let (Array::Dense(left), Array::Dense(right)) = (&*left, &*right) else { return Ok(None) };
        Ok(shortcut(operation, [left, right]))
    }

    fn scalar(index: i32, array: Arc<Array>, value: String) -> Option<Arc<Array>> {
        let operation = Operation::with_scalar(mxnet::declarations()[index as usize].name, &value)?;
        let Array::Dense(tensor) = &*array else { return Ok(None) };
        Ok(shortcut(&operation, [tensor]))
    }

    fn seed(seed: i64) -> () {
        ops::seed(seed.cast_unsigned());
        Ok(())
    }
}

/// Runs an element-wise operator whose result is just like its inputs, so that neither side need work out a
/// shape. It gives nothing in any other case, failures included, and the caller turns to `invoke`.
fn shortcut<const N: usize>(operation: &Operation, inputs: [&Tensor; N]) -> Option<Arc<Array>> {
    let spec = inputs[0].spec();
    // Scalars and empty arrays depend on the shape mode.
    let applies = operation.is_elementwise()
        && !spec.shape().is_empty()
        && spec.count() > 0
        && inputs.iter().all(|input| input.spec() == spec)
        && operation.dtypes(&[spec.dtype(); N]).is_ok_and(|dtypes| dtypes[..] == [spec.dtype()]);
    if !applies {
        return None;
    }
    let locks = Locks::new(inputs, []);
    let views = inputs.map(|input| locks.view(input));
    let result =
        Tensor::build(spec.clone(), |out| operation.run(&context(false), &views, slice::from_mut(out)));
    Some(Arc::new(result.ok()?.into()))
}

fn borrowed(arrays: &[Arc<Array>]) -> SmallVec<[&Array; 4]> {
    arrays.iter().map(Arc::as_ref).collect()
}
