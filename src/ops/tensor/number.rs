//! The types in which operators compute.

use std::hint::select_unpredictable;

use crate::tensor::Element;

/// A type in which operators compute. Integers wrap around.
pub(super) trait Number: Element {
    const ZERO: Self;
    const ONE: Self;
    const LEAST: Self;
    const GREATEST: Self;

    fn plus(self, other: Self) -> Self;
    fn minus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
    fn over(self, other: Self) -> Self;
    /// The remainder of a division that rounds towards zero. That of an integer by 0 is 0.
    fn remainder(self, other: Self) -> Self;
    fn power(self, exponent: Self) -> Self;
    fn hypotenuse(self, other: Self) -> Self;
    fn magnitude(self) -> Self;

    #[inline(always)]
    fn is_nan(self) -> bool {
        self.partial_cmp(&self).is_none()
    }

    /// NaN if either is.
    #[inline(always)]
    fn greater(self, other: Self) -> Self {
        select_unpredictable((self > other) | self.is_nan(), self, other)
    }

    /// NaN if either is.
    #[inline(always)]
    fn lesser(self, other: Self) -> Self {
        select_unpredictable((self < other) | self.is_nan(), self, other)
    }

    /// Has the sign of `divisor`, and is 0 if that is.
    fn modulo(self, divisor: Self) -> Self {
        if divisor == Self::ZERO {
            return Self::ZERO;
        }
        let rest = self.remainder(divisor);
        if rest != Self::ZERO && (rest < Self::ZERO) != (divisor < Self::ZERO) {
            rest.plus(divisor)
        } else {
            rest
        }
    }

    #[inline(always)]
    fn truth(holds: bool) -> Self {
        if holds { Self::ONE } else { Self::ZERO }
    }
}

macro_rules! numbers {
    ($($type:ty),+: $least:ident..$greatest:ident, $methods:tt) => {$(
        numbers!(@one $type, $least, $greatest, $methods);
    )+};
    (@one $type:ty, $least:ident, $greatest:ident, { $($method:ident($a:ident $(, $b:ident)?) = $value:expr;)+ }) => {
        impl Number for $type {
            const ZERO: Self = 0_u8 as Self;
            const ONE: Self = 1_u8 as Self;
            const LEAST: Self = Self::$least;
            const GREATEST: Self = Self::$greatest;

            $(#[inline(always)]
            fn $method(self $(, $b: Self)?) -> Self {
                let $a = self;
                $value
            })+
        }
    };
}

numbers!(f32, f64: NEG_INFINITY..INFINITY, {
    plus(a, b) = a + b;
    minus(a, b) = a - b;
    times(a, b) = a * b;
    over(a, b) = a / b;
    remainder(a, b) = a % b;
    power(a, b) = a.powf(b);
    hypotenuse(a, b) = a.hypot(b);
    magnitude(a) = a.abs();
});

numbers!(i64, u64: MIN..MAX, {
    plus(a, b) = a.wrapping_add(b);
    minus(a, b) = a.wrapping_sub(b);
    times(a, b) = a.wrapping_mul(b);
    over(a, b) = a.wrapping_div(b);
    remainder(a, b) = a.checked_rem(b).unwrap_or(0);
    power(a, b) = whole_power(a.to_i64(), b.into()) as Self;
    hypotenuse(a, b) = (a as f64).hypot(b as f64) as Self;
    magnitude(a) = a.abs_diff(0) as Self;
});

/// A power with a negative exponent is rounded towards zero.
fn whole_power(base: i64, exponent: i128) -> i64 {
    if exponent < 0 && !matches!(base, -1 | 1) {
        return 0;
    }
    let (high, low) = (exponent.unsigned_abs() >> 31, exponent.unsigned_abs() % (1 << 31));
    let large_part = if high == 0 { 1 } else { whole_power(base.wrapping_pow(1 << 31), high.cast_signed()) };
    large_part.wrapping_mul(base.wrapping_pow(low as u32))
}

/// Evaluates `$body` with `$T` as the `Number` in which `$dtype` is computed.
macro_rules! with_number {
    ($dtype:expr, $T:ident => $body:expr) => {
        with_element!($dtype, $T => $body, F32 | F16 | BF16: f32, F64: f64, U64: u64, I8 | I16 | I32 | I64 | U8 | U16 | U32 | Bool: i64)
    };
}
