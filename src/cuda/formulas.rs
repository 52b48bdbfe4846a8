//! The functions that the element-wise kernels compute.

macro_rules! formulas {
    ($($name:ident = $text:literal,)+) => {
        /// A function of an element `x`, a second element or parameter `y`, and a parameter `z`. Kernels choose it
        /// while they run, which costs nothing beside the memory traffic and keeps the set of kernels small and fixed.
        #[derive(Clone, Copy, Debug, Eq, PartialEq)]
        pub(crate) enum Formula {
            $($name),+
        }

        /// Each formula as a CUDA expression.
        pub(super) const TEXTS: &[&str] = &[$($text),+];
    };
}

/// So many of the first formulas can end a layer.
pub(super) const ACTIVATIONS: usize = Formula::Silu as usize + 1;

impl Formula {
    pub fn ends_layer(self) -> bool {
        (self as usize) < ACTIVATIONS
    }
}

formulas! {
    Identity = "x",
    Relu = "x < 0 ? 0 : x",
    Clip = "x > z ? z : x < y ? y : x",
    Leaky = "x > 0 ? x : x * y",
    Sigmoid = "1 / (1 + exp(-x))",
    Tanh = "tanh(x)",
    HardSwish = "x * (lesser<Real>(greater<Real>(x + 3, 0), 6) / 6)",
    HardSigmoid = "lesser<Real>(greater<Real>(x * y + z, 0), 1)",
    Gelu = "x / 2 * (1 + erf(x * Real(0.70710678118654752)))",
    GeluTanh = "x / 2 * (1 + tanh(x * (Real(0.79788456080286536) + Real(0.035677408136300125) * x * x)))",
    Silu = "x / (1 + exp(-x))",
    Elu = "z * (x > 0 ? x : y * expm1(x))",
    Softplus = "x > 20 ? x : log1p(exp(x))",
    Softsign = "x / (1 + fabs(x))",
    Abs = "fabs(x)",
    Negate = "-x",
    Sign = "x > 0 ? 1 : x < 0 ? -1 : x",
    Not = "x == 0",
    Square = "x * x",
    Reciprocal = "1 / x",
    Sqrt = "sqrt(x)",
    ReciprocalSqrt = "1 / sqrt(x)",
    Cbrt = "cbrt(x)",
    ReciprocalCbrt = "1 / cbrt(x)",
    Ceil = "ceil(x)",
    Floor = "floor(x)",
    Truncate = "trunc(x)",
    RoundHalfAway = "round(x)",
    RoundHalfDown = "x - floor(x) <= ceil(x) - x ? floor(x) : ceil(x)",
    RoundHalfEven = "rint(x)",
    Exp = "exp(x)",
    ExpM1 = "expm1(x)",
    Log = "log(x)",
    Log2 = "log2(x)",
    Log10 = "log10(x)",
    Log1p = "log1p(x)",
    ToDegrees = "x * Real(57.295779513082321)",
    ToRadians = "x * Real(0.017453292519943295)",
    Sin = "sin(x)",
    Cos = "cos(x)",
    Tan = "tan(x)",
    Asin = "asin(x)",
    Acos = "acos(x)",
    Atan = "atan(x)",
    Sinh = "sinh(x)",
    Cosh = "cosh(x)",
    Asinh = "asinh(x)",
    Acosh = "acosh(x)",
    Atanh = "atanh(x)",
    Erf = "erf(x)",
    Gamma = "tgamma(x)",
    LogGamma = "lgamma(x)",
    Add = "x + y",
    Subtract = "x - y",
    Multiply = "x * y",
    Divide = "x / y",
    Modulo = "modulo(x, y)",
    Remainder = "fmod(x, y)",
    Power = "pow(x, y)",
    Hypot = "hypot(x, y)",
    Maximum = "greater(x, y)",
    Minimum = "lesser(x, y)",
    Equal = "x == y",
    NotEqual = "x != y",
    Greater = "x > y",
    GreaterEqual = "x >= y",
    Lesser = "x < y",
    LesserEqual = "x <= y",
    And = "x != 0 && y != 0",
    Or = "x != 0 || y != 0",
    Xor = "(x != 0) != (y != 0)",
}
