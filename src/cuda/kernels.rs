//! The kernels' source text.

use std::ffi::CStr;

use super::formulas::{ACTIVATIONS, TEXTS};

/// The threads of every block.
pub(crate) const THREADS: usize = 256;

/// The type that a kernel's arrays store. Halves are computed as floats.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub(crate) enum Real {
    Half,
    Float,
    Double,
}

/// A file of `kernels/`.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub(crate) enum Source {
    Movement,
    Elementwise,
    Lines,
    Windows,
    Detection,
}

#[derive(Clone, Copy, Eq, Hash, PartialEq)]
pub(crate) struct Kernel {
    pub source: Source,
    pub real: Real,
    pub name: &'static CStr,
}

impl Source {
    pub(super) const ALL: [Self; 5] =
        [Self::Movement, Self::Elementwise, Self::Lines, Self::Windows, Self::Detection];

    pub fn kernel(self, real: Real, name: &'static CStr) -> Kernel {
        debug_assert!(self.reals().contains(&real));
        Kernel { source: self, real, name }
    }

    /// The types that the file is compiled for. Movement takes any dtype, as an argument.
    pub(super) fn reals(self) -> &'static [Real] {
        match self {
            Self::Movement => &[Real::Float],
            Self::Detection => &[Real::Float, Real::Double],
            _ => &[Real::Half, Real::Float, Real::Double],
        }
    }

    pub(super) fn text(self, real: Real) -> String {
        let (stored, computed) = match real {
            Real::Half => ("Half", "float"),
            Real::Float => ("float", "float"),
            Real::Double => ("double", "double"),
        };
        let cases = |count: usize| -> String {
            let case = |(code, value)| format!("case {code}: return {value}; ");
            TEXTS[..count].iter().enumerate().map(case).collect()
        };
        let kernels = match self {
            Self::Movement => include_str!("kernels/movement.cu"),
            Self::Elementwise => include_str!("kernels/elementwise.cu"),
            Self::Lines => include_str!("kernels/lines.cu"),
            Self::Windows => include_str!("kernels/windows.cu"),
            Self::Detection => include_str!("kernels/detection.cu"),
        };
        format!(
            "#define THREADS {THREADS}\n#define STORED {stored}\n#define COMPUTED {computed}\n\
             #define ACTIVATION_CASES {}\n#define FUNCTION_CASES {}\n{}\n{kernels}",
            cases(ACTIVATIONS),
            cases(TEXTS.len()),
            include_str!("kernels/common.cuh"),
        )
    }
}
