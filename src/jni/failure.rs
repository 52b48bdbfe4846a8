//! The mapping of errors and panics to exceptions.

use std::any::Any;

use jni::errors::{Error as JniError, ErrorPolicy, JniError as JniCode};
use jni::strings::{JNIStr, JNIString};
use jni::{Env, jni_str};

use crate::{Error, ErrorKind, memory};

const ENGINE_ERROR: &JNIStr = jni_str!("org/apache/mxnet/MXNetError");

#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error(transparent)]
    Engine(#[from] Error),
    #[error(transparent)]
    Jni(#[from] JniError),
    #[error("an argument is null")]
    Null,
    #[error("the native object was already freed")]
    StaleHandle,
}

impl Failure {
    fn class(&self) -> &'static JNIStr {
        match self {
            Self::Engine(error) => match error.kind() {
                // Waiting cannot help a request that exceeds the whole cap.
                ErrorKind::OutOfMemory { requested } if requested <= memory::cap() => {
                    jni_str!("org/apache/mxnet/NativeMemoryExhausted")
                }
                ErrorKind::UnreadablePhoto => jni_str!("org/apache/mxnet/UnreadableImageException"),
                _ => ENGINE_ERROR,
            },
            Self::Jni(JniError::JniCall(JniCode::NoMemory)) => jni_str!("java/lang/OutOfMemoryError"),
            Self::Jni(JniError::NullPtr(_)) | Self::Null => jni_str!("java/lang/IllegalArgumentException"),
            Self::Jni(_) => ENGINE_ERROR,
            Self::StaleHandle => jni_str!("org/apache/mxnet/StaleHandleException"),
        }
    }
}

/// Gives a native method's body its type, and a boundary for `return` and `?`.
#[inline(always)]
pub(super) fn attempt<T>(body: impl FnOnce() -> Result<T, Failure>) -> Result<T, Failure> {
    body()
}

/// Throws, unless an exception is already on its way.
pub(super) struct Throw;

impl<T: Default> ErrorPolicy<T, Failure> for Throw {
    type Captures<'local: 'call, 'call> = ();

    fn on_error<'local: 'call, 'call>(
        env: &mut Env<'local>,
        _: &mut (),
        failure: Failure,
    ) -> Result<T, JniError> {
        throw(env, failure.class(), &failure.to_string());
        Ok(T::default())
    }

    fn on_panic<'local: 'call, 'call>(
        env: &mut Env<'local>,
        _: &mut (),
        payload: Box<dyn Any + Send>,
    ) -> Result<T, JniError> {
        let text = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref().copied());
        throw(env, ENGINE_ERROR, &format!("internal error in remx: {}", text.unwrap_or("a panic")));
        Ok(T::default())
    }
}

#[cold]
fn throw(env: &mut Env<'_>, class: &JNIStr, message: &str) {
    if !env.exception_check() {
        // The outcome is an `Err` even on success, so only the pending exception tells.
        let outcome = env.throw_new(class, JNIString::new(message));
        if !env.exception_check() {
            let _ = env.throw(format!("{message} (cannot throw {class}: {outcome:?})").as_str());
        }
    }
}
