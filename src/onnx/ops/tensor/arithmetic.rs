//! Arithmetic, comparisons, logic and casts: the element-wise operators of several inputs or dtypes.

use crate::onnx::ops::prelude::*;
use crate::ops::tensor::{Arithmetic, Binary, Compare, Select, Unary};

pub(in crate::onnx::ops) const OPERATORS: &[Declaration] = &[
    op("Add", 7.., 2..=2, |node| node.is(Binary::new(Arithmetic::Add))),
    op("Sub", 7.., 2..=2, |node| node.is(Binary::new(Arithmetic::Subtract))),
    op("Mul", 7.., 2..=2, |node| node.is(Binary::new(Arithmetic::Multiply))),
    op("Div", 7.., 2..=2, |node| node.is(Binary::new(Arithmetic::Divide))),
    op("Pow", 7.., 2..=2, |node| node.lower(|b, x| power(b, x[0], x[1]))),
    op("Mod", 10.., 2..=2, |node| {
        let arithmetic = if node.or("fmod", false)? { Arithmetic::Remainder } else { Arithmetic::Modulo };
        node.is(Binary::new(arithmetic))
    }),
    op("Max", 6.., 1..=MANY, |node| node.lower(|b, x| combine_all(b, Arithmetic::Maximum, &x.all()))),
    op("Min", 6.., 1..=MANY, |node| node.lower(|b, x| combine_all(b, Arithmetic::Minimum, &x.all()))),
    op("Sum", 6.., 1..=MANY, |node| node.lower(|b, x| combine_all(b, Arithmetic::Add, &x.all()))),
    op("Mean", 6.., 1..=MANY, |node| node.lower(|b, x| mean(b, &x.all()))),
    op("Clip", 6.., 1..=1, |node| {
        let clip = clip_between(node.or("min", f32::MIN)?, node.or("max", f32::MAX)?);
        node.is(clip)
    }),
    op("Clip", 11.., 1..=3, |node| node.lower(|b, x| clip(b, x[0], x.get(1), x.get(2)))),
    op("Equal", 7.., 2..=2, |node| node.is(Compare(Arithmetic::Equal))),
    op("Greater", 7.., 2..=2, |node| node.is(Compare(Arithmetic::Greater))),
    op("GreaterOrEqual", 12.., 2..=2, |node| node.is(Compare(Arithmetic::GreaterEqual))),
    op("Less", 7.., 2..=2, |node| node.is(Compare(Arithmetic::Lesser))),
    op("LessOrEqual", 12.., 2..=2, |node| node.is(Compare(Arithmetic::LesserEqual))),
    op("IsNaN", 9.., 1..=1, |node| node.lower(|b, x| b.compare(Arithmetic::NotEqual, x[0], x[0]))),
    op("IsInf", 10.., 1..=1, is_infinite),
    op("Where", 9.., 3..=3, |node| node.is(Select)),
    op("And", 7.., 2..=2, |node| node.is(Binary::new(Arithmetic::And))),
    op("Or", 7.., 2..=2, |node| node.is(Binary::new(Arithmetic::Or))),
    op("Xor", 7.., 2..=2, |node| node.is(Binary::new(Arithmetic::Xor))),
    op("BitwiseAnd", 18.., 2..=2, |node| node.is(Binary::new(Arithmetic::BitAnd))),
    op("BitwiseOr", 18.., 2..=2, |node| node.is(Binary::new(Arithmetic::BitOr))),
    op("BitwiseXor", 18.., 2..=2, |node| node.is(Binary::new(Arithmetic::BitXor))),
    op("BitwiseNot", 18.., 1..=1, |node| {
        node.lower(|b, x| {
            let ones = b.scalar(-1.0, b.dtype(x[0])?)?;
            b.binary(Arithmetic::BitXor, x[0], ones)
        })
    }),
    op("BitShift", 11.., 2..=2, |node| {
        let arithmetic = match node.required::<String>("direction")?.as_str() {
            "LEFT" => Arithmetic::ShiftLeft,
            "RIGHT" => Arithmetic::ShiftRight,
            other => bail!("direction is '{other}', not LEFT or RIGHT"),
        };
        node.is(Binary::new(arithmetic))
    }),
    op("Cast", 6.., 1..=1, |node| {
        node.ignore(FOR_FLOAT8);
        let dtype = node.required("to")?;
        node.lower(move |b, x| b.cast(x[0], dtype))
    }),
    op("CastLike", 15.., 2..=2, |node| {
        node.ignore(FOR_FLOAT8);
        node.lower(|b, x| b.cast(x[0], b.dtype(x[1])?))
    }),
    op("BitCast", 26.., 1..=1, |node| {
        let dtype = node.required("to")?;
        node.is(BitCast(dtype))
    }),
];

/// A cast's attributes that only bear on 8-bit floats, which are refused by their dtype.
const FOR_FLOAT8: &[&str] = &["saturate", "round_mode"];

fn combine_all(b: &mut dyn Builder, arithmetic: Arithmetic, operands: &[ValueId]) -> Result<ValueId> {
    operands[1..].iter().try_fold(operands[0], |total, &operand| b.binary(arithmetic, total, operand))
}

fn mean(b: &mut dyn Builder, terms: &[ValueId]) -> Result<ValueId> {
    b.precisely(terms[0], |b, first| {
        let dtype = b.dtype(first)?;
        let sum = terms[1..].iter().try_fold(first, |sum, &term| {
            let term = b.cast(term, dtype)?;
            b.binary(Arithmetic::Add, sum, term)
        })?;
        b.with_scalar(Arithmetic::Divide, sum, terms.len() as f64)
    })
}

/// The exponent may have any dtype, and the power has the base's.
fn power(b: &mut dyn Builder, base: ValueId, exponent: ValueId) -> Result<ValueId> {
    let dtype = b.dtype(base)?;
    let common = match (dtype, b.dtype(exponent)?) {
        (_, other) if other == dtype || is_constant_of(b, exponent, dtype)? => dtype,
        (DType::F32, DType::F16 | DType::BF16) | (DType::F16 | DType::BF16, DType::F32) => DType::F32,
        (_, other) if other.is_float() || dtype.is_float() => DType::F64,
        _ => DType::I64,
    };
    let (base, exponent) = (b.cast(base, common)?, b.cast(exponent, common)?);
    let power = b.binary(Arithmetic::Power, base, exponent)?;
    b.cast(power, dtype)
}

/// Whether `value` is one known number that the float `dtype` holds exactly.
fn is_constant_of(b: &dyn Builder, value: ValueId, dtype: DType) -> Result<bool> {
    let single = b.fact(value).value.as_ref().filter(|known| known.spec().count() == 1 && dtype.is_float());
    let Some(number) = single else { return Ok(false) };
    let restored = number.cast(dtype)?.cast(number.dtype())?;
    Ok(restored.read(|restored| number.read(|number| restored.bytes == number.bytes)))
}

/// If the bounds cross, every element becomes `max`.
fn clip_between(min: f32, max: f32) -> Unary {
    Unary::Clip { min: min.min(max), max }
}

fn clip(
    b: &mut dyn Builder,
    mut data: ValueId,
    min: Option<ValueId>,
    max: Option<ValueId>,
) -> Result<ValueId> {
    let single = |bound: Option<ValueId>, absent: f32| {
        let Some(bound) = bound else { return Some(absent) };
        let value = b.fact(bound).value.as_ref().filter(|value| value.spec().count() == 1)?;
        let is_exact = matches!(value.dtype(), DType::F32 | DType::F16 | DType::BF16);
        Some(value.to_block::<f32>().ok().filter(|_| is_exact)?[0])
    };
    let constants = single(min, f32::NEG_INFINITY).zip(single(max, f32::INFINITY));
    if let Some((min, max)) = constants.filter(|_| min.or(max).is_some()) {
        return b.unary(clip_between(min, max), data);
    }
    for (arithmetic, bound) in [(Arithmetic::Maximum, min), (Arithmetic::Minimum, max)] {
        if let Some(bound) = bound {
            let bound = b.reshape(bound, &[])?;
            data = b.binary(arithmetic, data, bound)?;
        }
    }
    Ok(data)
}

fn is_infinite(node: &mut Node) -> Result<Lowering> {
    let signs = (node.or("detect_negative", true)?, node.or("detect_positive", true)?);
    node.lower(move |b, x| {
        let (data, sought) = match signs {
            (true, true) => (b.unary(Unary::Abs, x[0])?, f64::INFINITY),
            (true, false) => (x[0], f64::NEG_INFINITY),
            (false, true) => (x[0], f64::INFINITY),
            (false, false) => (x[0], f64::NAN),
        };
        let sought = b.scalar(sought, check_float(b.dtype(data)?)?)?;
        b.compare(Arithmetic::Equal, data, sought)
    })
}

/// The same bits as another dtype.
struct BitCast(DType);

impl Operator for BitCast {
    elementwise!();

    fn dtypes(&self, inputs: &[DType]) -> Result<DTypes> {
        ensure!(inputs[0].size() == self.0.size(), "{} and {} differ in size", inputs[0], self.0);
        Ok(smallvec![self.0])
    }

    fn run(&self, _: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        // A bool must be stored as 0 or 1.
        outputs[0]
            .copy_from(View { dtype: if self.0 == DType::Bool { DType::U8 } else { self.0 }, ..inputs[0] });
        Ok(())
    }
}
