//! The table of the objects that the JVM holds. A handle is a generational key, never a pointer: a stale
//! one misses, and a call keeps what it has looked up alive until it returns.

use std::any::{Any, type_name};
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use slotmap::{DefaultKey, Key, KeyData, SlotMap};

use super::Failure;

type Table = SlotMap<DefaultKey, Arc<dyn Any + Send + Sync>>;

static TABLE: LazyLock<Mutex<Table>> = LazyLock::new(Mutex::default);

/// No key is 0, since the generation of an occupied slot is odd.
pub(super) const NONE: i64 = 0;

fn key(handle: i64) -> DefaultKey {
    KeyData::from_ffi(handle.cast_unsigned()).into()
}

pub(super) fn insert<T: Any + Send + Sync>(object: Arc<T>) -> i64 {
    TABLE.lock().insert(object).data().as_ffi().cast_signed()
}

pub(super) fn get<T: Any + Send + Sync>(handle: i64) -> Result<Arc<T>, Failure> {
    let object = TABLE.lock().get(key(handle)).cloned().ok_or(Failure::StaleHandle)?;
    object.downcast().map_err(|_| failure!("the handle {handle:#x} is not a {}", type_name::<T>()).into())
}

pub(super) fn remove(handle: i64) {
    let object = TABLE.lock().remove(key(handle));
    // Freeing can be slow, so the lock is let go first.
    drop(object);
}

pub(super) fn count() -> usize {
    TABLE.lock().len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stale_handle_misses_although_its_slot_is_reused() {
        let first = insert(Arc::new(1_u8));
        let held = get::<u8>(first).unwrap();
        remove(first);
        let second = insert(Arc::new(2_u8));
        remove(first);

        assert!(matches!(get::<u8>(first), Err(Failure::StaleHandle)));
        assert!(matches!(get::<u8>(NONE), Err(Failure::StaleHandle)));
        assert!(matches!(get::<u16>(second), Err(Failure::Engine(_))));
        assert_eq!((*held, *get::<u8>(second).unwrap()), (1, 2));
    }
}
