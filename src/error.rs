//! The engine's one error type.

use std::fmt::Display;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What a caller can do about an error. Each kind maps to one exception class.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum ErrorKind {
    Failed,
    /// The call would have worked with `requested` more bytes, so it may be tried again.
    OutOfMemory {
        requested: usize,
    },
    UnreadablePhoto,
    /// An operator cannot be lowered until more is known of its inputs.
    NotYetKnown,
    /// The caller asked for the call to end.
    Interrupted,
    /// Code that the host program has supplied has failed, and the program knows how.
    Thrown,
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

impl Error {
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Display) -> Self {
        Self { kind, message: message.to_string() }
    }

    #[cold]
    pub fn failed(message: impl Display) -> Self {
        Self::new(ErrorKind::Failed, message)
    }

    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Says where the error arose: a file, a node or an operator.
    #[cold]
    pub fn within(self, place: impl Display) -> Self {
        Self { kind: self.kind, message: format!("{place}: {}", self.message) }
    }
}

/// An [`Error`] of the ordinary kind, from a format string.
macro_rules! failure {
    ($($message:tt)+) => { $crate::Error::failed(format_args!($($message)+)) };
}

macro_rules! bail {
    ($($message:tt)+) => { return Err(failure!($($message)+)) };
}

macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            bail!($($message)+);
        }
    };
}
