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
        (DType::F32, _) => store::<f32>(cast_slice(source), target, to),
        (_, DType::F32) => load::<f32>(source, from, cast_slice_mut(target)),
        (_, DType::F64) => load::<f64>(source, from, cast_slice_mut(target)),
        (_, DType::I64) => load::<i64>(source, from, cast_slice_mut(target)),
        _ if from.converts_through_f64(to) => staged::<f64>(source, from, target, to),
        _ => staged::<i64>(source, from, target, to),
    }
}

/// Goes through `W` in pieces that stay in cache, so that no loop is compiled for each pair of types.
fn staged<W: Element>(source: &[u8], from: DType, target: &mut [u8], to: DType) {
    const PIECE: usize = 256;
    if from == W::DTYPE {
        return store::<W>(cast_slice(source), target, to);
    }
    let mut wide = [W::default(); PIECE];
    for (source, target) in source.chunks(PIECE * from.size()).zip(target.chunks_mut(PIECE * to.size())) {
        let wide = &mut wide[..source.len() / from.size()];
        load(source, from, wide);
        store(wide, target, to);
    }
}

fn load<T: Element>(source: &[u8], from: DType, target: &mut [T]) {
    with_element!(from, S => convert::<S, T>(cast_slice(source), target));
}

fn store<S: Element>(source: &[S], target: &mut [u8], to: DType) {
    if to == DType::Bool {
        target.iter_mut().zip(source).for_each(|(slot, value)| *slot = u8::from(*value != S::default()));
    } else {
        with_element!(to, T => convert::<S, T>(source, cast_slice_mut(target)));
    }
}

fn convert<S: Element, T: Element>(source: &[S], target: &mut [T]) {
    target.iter_mut().zip(source).for_each(|(slot, value)| *slot = value.cast());
}
