//! The kernels' source text.

use std::collections::HashSet;
use std::ffi::CStr;
use std::sync::LazyLock;

use parking_lot::Mutex;

use super::formulas::switches;

/// The threads of a block, in most files.
pub(crate) const THREADS: usize = 256;

/// The type that a kernel's arrays store. Those of 16 bits are computed as floats.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub(crate) enum Real {
    Half,
    BFloat16,
    Float,
    Double,
}

/// A file of `kernels/`, or one that was generated.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub(crate) enum Source {
    Movement,
    Indexing,
    Sorting,
    Elementwise,
    Lines,
    Reductions,
    /// The same kernels for int64.
    IntegerReductions,
    /// For heads of up to one of [`Source::HEAD_WIDTHS`].
    Attention(usize),
    Windows,
    Sampling,
    Recurrent,
    Detection,
    Layers,
    Photo,
    Trial,
    Generated(&'static Generated),
}

#[derive(Debug, Eq, Hash, PartialEq)]
pub(crate) struct Generated {
    text: String,
    contracts: bool,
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
    /// A kernel whose text may use `chain.cuh`. The text is kept for ever, as its module is, so it names no size.
    pub fn generated(name: &'static CStr, text: String, contracts: bool) -> Self {
        static KNOWN: LazyLock<Mutex<HashSet<&'static Generated>>> = LazyLock::new(Mutex::default);
        let (generated, mut known) = (Generated { text, contracts }, KNOWN.lock());
        let kept = known.get(&generated).copied().unwrap_or_else(|| Box::leak(Box::new(generated)));
        known.insert(kept);
        Source::Generated(kept).kernel(Real::Float, name)
    }

    pub(super) fn file(&self) -> File {
        File(self.source, self.real)
    }
}

impl File {
    /// All but the generated ones.
    pub(super) fn all() -> Vec<Self> {
        let variants = |source: Source| source.reals().iter().map(move |&real| Self(source, real));
        let sources = Source::PLAIN.iter().copied().chain(Source::HEAD_WIDTHS.map(Source::Attention));
        sources.flat_map(variants).collect()
    }

    pub(super) fn text(&self) -> String {
        let Self(source, real) = *self;
        let (stored, computed) = match real {
            _ if source == Source::IntegerReductions => ("long long", "long long"),
            Real::Half => ("Half", "float"),
            Real::BFloat16 => ("BFloat16", "float"),
            Real::Float => ("float", "float"),
            Real::Double => ("double", "double"),
        };
        let particular = match source {
            Source::Attention(width) => format!(
                "#define WIDTH {width}\n#define IS_NARROW {}\n#define IS_HALF {}\n",
                real != Real::Float,
                real == Real::Half
            ),
            _ => switches(),
        };
        format!(
            "#define THREADS {}\n#define STORED {stored}\n#define COMPUTED {computed}\n{particular}{}{}",
            source.threads(),
            include_str!("kernels/common.cuh"),
            source.parts().concat(),
        )
    }

    /// Whether a product and a sum may be rounded as one. Without that, a comparison such as an overlap with its
    /// threshold falls as on the CPU.
    pub(super) fn contracts(&self) -> bool {
        match self.0 {
            Source::Generated(generated) => generated.contracts,
            source => source != Source::Detection,
        }
    }
}

impl Source {
    pub const HEAD_WIDTHS: [usize; 3] = [32, 64, 128];
    const PLAIN: &[Self] = &[
        Self::Movement,
        Self::Indexing,
        Self::Sorting,
        Self::Elementwise,
        Self::Lines,
        Self::Reductions,
        Self::IntegerReductions,
        Self::Windows,
        Self::Sampling,
        Self::Recurrent,
        Self::Detection,
        Self::Layers,
        Self::Photo,
        Self::Trial,
    ];

    pub fn kernel(self, real: Real, name: &'static CStr) -> Kernel {
        debug_assert!(self.reals().contains(&real));
        Kernel { source: self, real, name }
    }

    /// Of each block.
    pub fn threads(self) -> usize {
        match self {
            Self::Attention(_) => 128,
            Self::Sorting => 512,
            _ => THREADS,
        }
    }

    /// The types that the file is compiled for. One that takes any dtype, as an argument, counts as for floats.
    fn reals(self) -> &'static [Real] {
        match self {
            Self::Movement | Self::Indexing | Self::Sorting | Self::IntegerReductions | Self::Photo => {
                &[Real::Float]
            }
            Self::Recurrent | Self::Detection => &[Real::Float, Real::Double],
            Self::Attention(_) => &[Real::Half, Real::BFloat16, Real::Float],
            _ => &[Real::Half, Real::BFloat16, Real::Float, Real::Double],
        }
    }

    fn parts(self) -> Vec<&'static str> {
        macro_rules! files {
            ($($name:literal),+) => { vec![$(include_str!(concat!("kernels/", $name))),+] };
        }
        match self {
            Self::Movement => files!["elements.cuh", "movement.cu"],
            Self::Indexing => files!["elements.cuh", "indexing.cu"],
            Self::Sorting => files!["elements.cuh", "sorting.cu"],
            Self::Elementwise => files!["elements.cuh", "chain.cuh", "elementwise.cu"],
            Self::Lines => files!["teams.cuh", "lines.cu"],
            Self::Reductions | Self::IntegerReductions => {
                files!["elements.cuh", "teams.cuh", "reductions.cu"]
            }
            Self::Attention(_) => files!["attention.cu"],
            Self::Windows => files!["filters.cuh", "windows.cu"],
            Self::Sampling => files!["filters.cuh", "sampling.cu"],
            Self::Recurrent => files!["recurrent.cu"],
            Self::Detection => files!["detection.cu"],
            Self::Layers => files!["layers.cu"],
            Self::Photo => files!["photo.cu"],
            Self::Trial => files!["trial.cu"],
            Self::Generated(Generated { text, .. }) => {
                [files!["elements.cuh", "chain.cuh"], vec![text]].concat()
            }
        }
    }
}
