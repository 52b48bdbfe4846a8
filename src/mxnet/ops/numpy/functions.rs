//! Functions of one number, applied to each element.

use super::recipe::{Typing, recipe};
use crate::mxnet::prelude::*;
use crate::ops::tensor::{Arithmetic, Scalar, Unary};

/// Each operator, and the one of another family that computes the same.
const NAMESAKES: &[(&str, &str)] = {
    macro_rules! prefixed {
        ($($name:ident)+) => {
            &[
                ("_npi_absolute", "abs"),
                ("_npx_relu", "relu"),
                ("_npx_sigmoid", "sigmoid"),
                ("_np_copy", "_copy"),
                $((concat!("_npi_", stringify!($name)), stringify!($name))),+
            ]
        };
    }
    prefixed! {
        negative sign square reciprocal sqrt cbrt ceil floor trunc fix rint exp expm1 log log2 log10 log1p
        degrees radians sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arccosh arctanh
    }
};

/// A name, a summary, whether the sign is dropped first, and the comparison with a bound.
const RANGE_TESTS: [(&str, &str, bool, Arithmetic, f64); 4] = [
    ("_npi_isfinite", "Whether each element is finite.", true, Arithmetic::Lesser, f64::INFINITY),
    ("_npi_isinf", "Whether each element is infinite.", true, Arithmetic::Equal, f64::INFINITY),
    ("_npi_isposinf", "Whether each element is plus infinity.", false, Arithmetic::Equal, f64::INFINITY),
    ("_npi_isneginf", "Whether each element is minus infinity.", false, Arithmetic::Equal, f64::NEG_INFINITY),
];

pub(super) fn declare(registry: &mut Registry) {
    const TRUTH: Typing = Typing::Fixed(DType::Bool);
    for &(name, original) in NAMESAKES {
        registry.declare_like(name, original);
    }
    for (name, summary, drops_sign, comparison, bound) in RANGE_TESTS {
        let test = Scalar { keeps_integers: false, ..Scalar::new(comparison, bound) };
        registry.declare(name, summary).build(move |()| {
            recipe(TRUTH, move |b, x, _| {
                let data = if drops_sign { b.unary(Unary::Abs, x[0])? } else { x[0] };
                b.emit(test, &[data])
            })
        });
    }
    registry
        .declare("_npi_isnan", "Whether each element is NaN.")
        .build(|()| recipe(TRUTH, |b, x, _| b.compare(Arithmetic::NotEqual, x[0], x[0])));
    registry
        .declare("_npi_logical_not", "Whether each element is 0.")
        .build(|()| recipe(TRUTH, |b, x, _| b.unary(Unary::Not, x[0])));
    registry
        .declare("_npi_bitwise_not", "Inverts the bits of each element.")
        .build(|()| recipe(Typing::Integral, |b, x, dtype| invert(b, x[0], dtype)));
    registry
        .declare("_npi_around", "Rounds each element to so many decimals, and halves to an even digit.")
        .build(|Around { decimals }| recipe(Typing::Promoted, move |b, x, _| round(b, x[0], decimals)));
    registry.declare("_npi_nan_to_num", "Replaces NaN and the infinities with numbers.").build(
        |given: Replacements| recipe(Typing::Promoted, move |b, x, dtype| given.apply(b, x[0], dtype)),
    );
}

attributes! {
    struct Around { decimals: i32 = "0" }

    struct Replacements { copy: bool = "true", nan: f64 = "0", posinf: Option<f64> = "None", neginf: Option<f64> = "None" }
}

fn invert(b: &mut dyn Builder, data: ValueId, dtype: DType) -> Result<ValueId> {
    if dtype == DType::Bool {
        return b.unary(Unary::Not, data);
    }
    let negated = b.unary(Unary::Negate, data)?;
    b.with_scalar(Arithmetic::Subtract, negated, 1.0)
}

fn round(b: &mut dyn Builder, data: ValueId, decimals: i32) -> Result<ValueId> {
    if decimals == 0 || (decimals > 0 && !b.dtype(data)?.is_float()) {
        return b.unary(Unary::RoundHalfEven, data);
    }
    let scale = 10_f64.powf(f64::from(decimals).abs());
    let (there, back) = if decimals > 0 {
        (Arithmetic::Multiply, Arithmetic::Divide)
    } else {
        (Arithmetic::Divide, Arithmetic::Multiply)
    };
    b.precisely(data, |b, data| {
        let scaled = b.with_scalar(there, data, scale)?;
        let rounded = b.unary(Unary::RoundHalfEven, scaled)?;
        b.with_scalar(back, rounded, scale)
    })
}

impl Replacements {
    fn apply(&self, b: &mut dyn Builder, data: ValueId, dtype: DType) -> Result<ValueId> {
        let greatest = match dtype {
            DType::F16 => half::f16::MAX.to_f64(),
            DType::BF16 => half::bf16::MAX.to_f64(),
            DType::F32 => f64::from(f32::MAX),
            DType::F64 => f64::MAX,
            _ => return Ok(data),
        };
        let cases = [
            (b.compare(Arithmetic::NotEqual, data, data)?, self.nan),
            (b.with_scalar(Arithmetic::Equal, data, f64::INFINITY)?, self.posinf.unwrap_or(greatest)),
            (b.with_scalar(Arithmetic::Equal, data, f64::NEG_INFINITY)?, self.neginf.unwrap_or(-greatest)),
        ];
        cases.into_iter().try_fold(data, |data, (applies, number)| {
            let number = b.scalar(number, dtype)?;
            b.select(applies, number, data)
        })
    }
}
