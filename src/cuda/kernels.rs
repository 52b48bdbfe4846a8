//! The kernels' source text.

use std::ffi::CStr;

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
            let case = |(code, (_, value)): (usize, &(&str, &str))| format!("case {code}: return {value}; ");
            FUNCTIONS[..count].iter().enumerate().map(case).collect()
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
            cases(FUNCTIONS.len()),
            include_str!("kernels/common.cuh"),
        )
    }
}

/// A function of an element `x`, a second element or parameter `y`, and a parameter `z`. Kernels choose it while
/// they run, which costs nothing beside the memory traffic and keeps the set of kernels small and fixed.
#[derive(Clone, Copy)]
pub(crate) struct Function(pub(super) usize);

impl Function {
    /// Most are named as their operators are.
    pub fn named(name: &str) -> Option<Self> {
        FUNCTIONS.iter().position(|(known, _)| *known == name).map(Self)
    }
}

/// So many of the first functions can end a layer.
const ACTIVATIONS: usize = 8;

const FUNCTIONS: &[(&str, &str)] = &[
    ("identity", "x"),
    ("relu", "x < 0 ? 0 : x"),
    ("clip", "x > z ? z : x < y ? y : x"),
    ("leaky", "x > 0 ? x : x * y"),
    ("sigmoid", "1 / (1 + exp(-x))"),
    ("tanh", "tanh(x)"),
    ("hard_swish", "x * (lesser<Real>(greater<Real>(x + 3, 0), 6) / 6)"),
    ("gelu", "x / 2 * (1 + erf(x * Real(0.70710678118654752)))"),
    ("elu", "z * (x > 0 ? x : y * expm1(x))"),
    ("softrelu", "x > 20 ? x : log1p(exp(x))"),
    ("softsign", "x / (1 + fabs(x))"),
    ("hard_sigmoid", "lesser<Real>(greater<Real>(x * y + z, 0), 1)"),
    ("abs", "fabs(x)"),
    ("negative", "-x"),
    ("sign", "x > 0 ? 1 : x < 0 ? -1 : x"),
    ("logical_not", "x == 0"),
    ("square", "x * x"),
    ("reciprocal", "1 / x"),
    ("sqrt", "sqrt(x)"),
    ("rsqrt", "1 / sqrt(x)"),
    ("cbrt", "cbrt(x)"),
    ("rcbrt", "1 / cbrt(x)"),
    ("ceil", "ceil(x)"),
    ("floor", "floor(x)"),
    ("trunc", "trunc(x)"),
    ("fix", "trunc(x)"),
    ("round", "round(x)"),
    ("rint", "x - floor(x) <= ceil(x) - x ? floor(x) : ceil(x)"),
    ("exp", "exp(x)"),
    ("expm1", "expm1(x)"),
    ("log", "log(x)"),
    ("log2", "log2(x)"),
    ("log10", "log10(x)"),
    ("log1p", "log1p(x)"),
    ("degrees", "x * Real(57.295779513082321)"),
    ("radians", "x * Real(0.017453292519943295)"),
    ("sin", "sin(x)"),
    ("cos", "cos(x)"),
    ("tan", "tan(x)"),
    ("arcsin", "asin(x)"),
    ("arccos", "acos(x)"),
    ("arctan", "atan(x)"),
    ("sinh", "sinh(x)"),
    ("cosh", "cosh(x)"),
    ("arcsinh", "asinh(x)"),
    ("arccosh", "acosh(x)"),
    ("arctanh", "atanh(x)"),
    ("erf", "erf(x)"),
    ("gamma", "tgamma(x)"),
    ("gammaln", "lgamma(x)"),
    ("broadcast_add", "x + y"),
    ("broadcast_sub", "x - y"),
    ("broadcast_mul", "x * y"),
    ("broadcast_div", "x / y"),
    ("broadcast_mod", "modulo(x, y)"),
    ("broadcast_power", "pow(x, y)"),
    ("broadcast_hypot", "hypot(x, y)"),
    ("broadcast_maximum", "greater(x, y)"),
    ("broadcast_minimum", "lesser(x, y)"),
    ("broadcast_equal", "x == y"),
    ("broadcast_not_equal", "x != y"),
    ("broadcast_greater", "x > y"),
    ("broadcast_greater_equal", "x >= y"),
    ("broadcast_lesser", "x < y"),
    ("broadcast_lesser_equal", "x <= y"),
    ("broadcast_logical_and", "x != 0 && y != 0"),
    ("broadcast_logical_or", "x != 0 || y != 0"),
    ("broadcast_logical_xor", "(x != 0) != (y != 0)"),
];
