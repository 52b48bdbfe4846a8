//! The kernels' source text.

use std::ffi::CStr;

use super::formulas::{ACTIVATIONS, TEXTS};

/// The threads of every block.
pub(crate) const THREADS: usize = 256;

/// The type that a kernel's arrays store. Those of 16 bits are computed as floats.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub(crate) enum Real {
    Half,
    BFloat16,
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
    Layers,
    Photo,
    Trial,
}

#[derive(Clone, Copy, Eq, Hash, PartialEq)]
pub(crate) struct Kernel {
    pub source: Source,
    pub real: Real,
    pub name: &'static CStr,
}

/// What is compiled in one go.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub(crate) struct File(Source, Real);

impl Kernel {
    pub(super) fn file(&self) -> File {
        File(self.source, self.real)
    }
}

impl File {
    pub(super) fn all() -> Vec<Self> {
        let variants = |source: Source| source.reals().iter().map(move |&real| Self(source, real));
        Source::ALL.into_iter().flat_map(variants).collect()
    }

    pub(super) fn text(&self) -> String {
        self.0.text(self.1)
    }

    /// Whether a product and a sum may be rounded as one. Without that, a comparison such as an overlap with its
    /// threshold falls as on the CPU.
    pub(super) fn contracts(&self) -> bool {
        self.0 != Source::Detection
    }
}

impl Source {
    const ALL: [Self; 8] = [
        Self::Movement,
        Self::Elementwise,
        Self::Lines,
        Self::Windows,
        Self::Detection,
        Self::Layers,
        Self::Photo,
        Self::Trial,
    ];

    pub fn kernel(self, real: Real, name: &'static CStr) -> Kernel {
        debug_assert!(self.reals().contains(&real));
        Kernel { source: self, real, name }
    }

    /// The types that the file is compiled for. Movement takes any dtype, as an argument.
    fn reals(self) -> &'static [Real] {
        match self {
            Self::Movement | Self::Photo => &[Real::Float],
            Self::Detection => &[Real::Float, Real::Double],
            _ => &[Real::Half, Real::BFloat16, Real::Float, Real::Double],
        }
    }

    fn text(self, real: Real) -> String {
        let (stored, computed) = match real {
            Real::Half => ("Half", "float"),
            Real::BFloat16 => ("BFloat16", "float"),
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
            Self::Layers => include_str!("kernels/layers.cu"),
            Self::Photo => include_str!("kernels/photo.cu"),
            Self::Trial => include_str!("kernels/trial.cu"),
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
