//! The mapping of errors and panics to exceptions.

use jni::errors::{Error as JniError, JniError as JniCode};
use jni::strings::{JNIStr, JNIString};
use jni::{EnvUnowned, Outcome, jni_str};

use super::custom::take_thrown;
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
                    jni_str!("org/apache/mxnet/internal/jni/NativeMemoryExhausted")
                }
                ErrorKind::UnreadablePhoto => jni_str!("org/apache/mxnet/UnreadableImageException"),
                _ => ENGINE_ERROR,
            },
            Self::Jni(JniError::JniCall(JniCode::NoMemory)) => jni_str!("java/lang/OutOfMemoryError"),
            Self::Jni(JniError::NullPtr(_)) | Self::Null => jni_str!("java/lang/IllegalArgumentException"),
            Self::Jni(_) => ENGINE_ERROR,
            Self::StaleHandle => jni_str!("org/apache/mxnet/internal/jni/StaleHandleException"),
        }
    }
}

/// Gives a native method's body its type, and a boundary for `return` and `?`.
#[inline(always)]
pub(super) fn attempt<T>(body: impl FnOnce() -> Result<T, Failure>) -> Result<T, Failure> {
    body()
}

/// The value for the JVM. After a failure it is a placeholder, and an exception is pending.
#[inline(always)]
pub(super) fn conclude<T: Default>(unowned: &mut EnvUnowned<'_>, outcome: Outcome<T, Failure>) -> T {
    match outcome {
        Outcome::Ok(value) => return value,
        Outcome::Err(failure) => {
            let is_thrown = matches!(&failure, Failure::Engine(error) if error.kind() == ErrorKind::Thrown);
            if let Some(original) = take_thrown().filter(|_| is_thrown) {
                let _ = unowned.with_env(|env| env.throw(&original));
            }
            throw(unowned, failure.class(), &failure.to_string());
        }
        Outcome::Panic(payload) => {
            let text =
                payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref().copied());
            throw(unowned, ENGINE_ERROR, &format!("internal error in remx: {}", text.unwrap_or("a panic")));
        }
    }
    T::default()
}

/// Throws, unless an exception is already on its way.
#[cold]
fn throw(unowned: &mut EnvUnowned<'_>, class: &JNIStr, message: &str) {
    // The outcome is an `Err` even on success, so only the pending exception tells.
    let _ = unowned.with_env(|env| {
        if env.exception_check() {
            return Ok(());
        }
        let outcome = env.throw_new(class, JNIString::new(message));
        if env.exception_check() {
            return outcome;
        }
        env.throw(format!("{message} (cannot throw {class}: {outcome:?})").as_str())
    });
}
