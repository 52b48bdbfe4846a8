//! Conversion between element types. It runs on the caller's thread and never waits for the pool.

use bytemuck::{cast_slice, cast_slice_mut};
use half::f16;
use half::slice::HalfFloatSliceExt;

use super::{DType, Element};

/// Converts each element of `source` into `target`. Both are aligned for their dtypes, and equally many.
pub fn cast_bytes(source: &[u8], from: DType, target: &mut [u8], to: DType) {
    assert_eq!(source.len() / from.size(), target.len() / to.size(), "a cast keeps the element count");
    if source.is_empty() {
        return;
    }
    match (from, to) {
        _ if from == to => target.copy_from_slice(source),
        (DType::F32, DType::F16) => {
            cast_slice_mut::<u8, f16>(target).convert_from_f32_slice(cast_slice(source))
        }
        (DType::F16, DType::F32) => {
            cast_slice::<u8, f16>(source).convert_to_f32_slice(cast_slice_mut(target))
        }
        _ => with_element!(from, S => cast_from::<S>(cast_slice(source), target, to)),
    }
}

fn cast_from<S: Element>(source: &[S], target: &mut [u8], to: DType) {
    if to == DType::Bool {
        return target
            .iter_mut()
            .zip(source)
            .for_each(|(slot, value)| *slot = u8::from(*value != S::default()));
    }
    with_element!(to, T => {
        cast_slice_mut::<u8, T>(target).iter_mut().zip(source).for_each(|(slot, value)| *slot = value.cast());
    });
}
