//! Letting `Thread.interrupt` end a long call.

use jni::{Env, JavaVM, jni_sig, jni_str};

use crate::ops::interruptible;

/// Runs `work`, which fails at its next step once this thread is interrupted. The thread stays marked so.
pub(super) fn until_interrupted<R>(work: impl FnOnce() -> R) -> R {
    interruptible(
        || JavaVM::singleton().and_then(|jvm| jvm.attach_current_thread(is_interrupted)).unwrap_or(false),
        work,
    )
}

fn is_interrupted(env: &mut Env<'_>) -> jni::errors::Result<bool> {
    let (class, signature) = (jni_str!("java/lang/Thread"), jni_sig!("()Ljava/lang/Thread;"));
    let thread = env.call_static_method(class, jni_str!("currentThread"), signature, &[])?.l()?;
    env.call_method(&thread, jni_str!("isInterrupted"), jni_sig!("()Z"), &[])?.z()
}
