//! The functions that the element-wise kernels compute.

macro_rules! formulas {
    ($($name:ident = $text:literal,)+) => {
        /// A function of an element `x`, a second element or parameter `y`, and a parameter `z`. A fixed kernel
        /// chooses it while it runs, and a generated one has its text.
        #[derive(Clone, Copy, Debug, Eq, PartialEq)]
        pub(crate) enum Formula {
            $($name),+
        }

        /// Each formula as a CUDA expression.
        const TEXTS: &[&str] = &[$($text),+];
    };
}

/// So many of the first formulas can end a layer.
const ACTIVATIONS: usize = Formula::Silu as usize + 1;

/// The macros that hold the cases of a `switch` over formulas.
pub(super) fn switches() -> String {
    use Formula::{Add, Clip, Divide, Multiply, Relu, Subtract};
    let define = |name: &str, codes: Vec<usize>| {
        let case = |code: usize| format!(" case {code}: return {};", TEXTS[code]);
        format!("#define {name}{}\n", String::from_iter(codes.into_iter().map(case)))
    };
    let cheap = [Relu, Clip, Add, Subtract, Multiply, Divide].map(|formula| formula as usize);
    define("ACTIVATION_CASES", (0..ACTIVATIONS).collect())
        + &define("CHEAP_CASES", cheap.into())
        + &define("FUNCTION_CASES", (0..TEXTS.len()).collect())
}

impl Formula {
    pub fn ends_layer(self) -> bool {
        (self as usize) < ACTIVATIONS
    }

    /// Whether the last bit of an operand can change the result by a step.
    pub fn is_abrupt(self) -> bool {
        use Formula::*;
        let rounds = matches!(self, Ceil | Floor | Truncate | RoundHalfAway | RoundHalfDown | RoundHalfEven);
        let compares = matches!(self, Equal | NotEqual | Greater | GreaterEqual | Lesser | LesserEqual);
        rounds || compares || matches!(self, Sign | Not | Modulo | Remainder | And | Or | Xor)
    }

    pub fn text(self) -> &'static str {
        TEXTS[self as usize]
    }

    /// For integers of 64 bits, if it is exact on them. They wrap around, which only unsigned ones may do in C++.
    pub fn text_for_integers(self) -> Option<&'static str> {
        use Formula::*;
        Some(match self {
            Abs => "is_negative(x) ? 0 - Word(x) : Word(x)",
            Negate => "0 - Word(x)",
            Sign => "is_negative(x) ? -1 : x != 0",
            Relu => "is_negative(x) ? 0 : x",
            Square => "Word(x) * Word(x)",
            Ceil | Floor | Truncate | RoundHalfAway | RoundHalfDown | RoundHalfEven => "x",
            Add => "Word(x) + Word(y)",
            Subtract => "Word(x) - Word(y)",
            Multiply => "Word(x) * Word(y)",
            Divide => "quotient(x, y, faults)",
            Power => "whole_power(x, y)",
            BitAnd => "x & y",
            BitOr => "x | y",
            BitXor => "x ^ y",
            ShiftLeft => "Word(y) < 64 ? Word(x) << y : 0",
            ShiftRight => "shifted_right(x, y)",
            Identity | Clip | Maximum | Minimum => self.text(),
            _ if self.is_abrupt() => self.text(),
            _ => return None,
        })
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
    Remainder = "left_over(x, y)",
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
    // These have no meaning for floats.
    BitAnd = "NAN",
    BitOr = "NAN",
    BitXor = "NAN",
    ShiftLeft = "NAN",
    ShiftRight = "NAN",
}
