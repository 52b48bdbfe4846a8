//! Ending a long call from outside. Steps run on the caller's thread, so that is where it is asked.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use super::Context;
use crate::{Error, ErrorKind, Result};

/// Asking may cost a call into the JVM.
const INTERVAL: Duration = Duration::from_millis(5);

struct Watch {
    is_interrupted: Box<dyn Fn() -> bool>,
    asked: Instant,
}

thread_local! {
    static WATCH: RefCell<Option<Watch>> = const { RefCell::new(None) };
}

/// Runs `work`, which fails with [`ErrorKind::Interrupted`] at its next step once `is_interrupted` says so. That is
/// asked on this thread, every few milliseconds.
pub fn interruptible<R>(is_interrupted: impl Fn() -> bool + 'static, work: impl FnOnce() -> R) -> R {
    struct Restore(Option<Watch>);
    impl Drop for Restore {
        fn drop(&mut self) {
            WATCH.set(self.0.take());
        }
    }

    let _outer = Restore(
        WATCH.replace(Some(Watch { is_interrupted: Box::new(is_interrupted), asked: Instant::now() })),
    );
    work()
}

impl Context<'_> {
    /// To be called between steps.
    pub fn check_interruption(&self) -> Result<()> {
        let is_interrupted = WATCH.with_borrow_mut(|watch| {
            watch.as_mut().filter(|watch| watch.asked.elapsed() >= INTERVAL).is_some_and(|watch| {
                watch.asked = Instant::now();
                (watch.is_interrupted)()
            })
        });
        if is_interrupted {
            Err(Error::new(ErrorKind::Interrupted, "the call was interrupted"))
        } else {
            Ok(())
        }
    }
}
