//! Functions of two numbers, and the choice between two. Arrays broadcast, and take the wider dtype.

use std::f64::consts::PI;

use super::super::tensor::binary::ScalarAttributes;
use super::recipe::{Typing, cast_all, recipe};
use crate::mxnet::prelude::*;
use crate::ops::tensor::{Arithmetic, Scalar, Unary};

/// The names of one function: of two arrays, of an array and a scalar, and of a scalar and an array.
type Names = &'static [&'static str];
type Pairwise = fn(&mut dyn Builder, ValueId, ValueId) -> Result<ValueId>;

macro_rules! names {
    ($name:literal) => {
        &[concat!("_npi_", $name), concat!("_npi_", $name, "_scalar")]
    };
    ($name:literal, reversible) => {
        &[concat!("_npi_", $name), concat!("_npi_", $name, "_scalar"), concat!("_npi_r", $name, "_scalar")]
    };
}

const ARITHMETIC: [(Names, &str, Arithmetic); 6] = [
    (names!("add"), "Computes a + b.", Arithmetic::Add),
    (names!("subtract", reversible), "Computes a - b.", Arithmetic::Subtract),
    (names!("multiply"), "Computes a times b.", Arithmetic::Multiply),
    (names!("mod", reversible), "Computes a modulo b, with the sign of b.", Arithmetic::Modulo),
    (names!("power", reversible), "Raises a to the power b.", Arithmetic::Power),
    (&["_npi_hypot"], "Computes the hypotenuse of the sides a and b.", Arithmetic::Hypot),
];

const COMPARISONS: [(Names, &str, Arithmetic); 6] = [
    (names!("equal"), "Whether a equals b.", Arithmetic::Equal),
    (names!("not_equal"), "Whether a differs from b.", Arithmetic::NotEqual),
    (names!("greater"), "Whether a is above b.", Arithmetic::Greater),
    (names!("greater_equal"), "Whether a is at least b.", Arithmetic::GreaterEqual),
    (names!("less"), "Whether a is below b.", Arithmetic::Lesser),
    (names!("less_equal"), "Whether a is at most b.", Arithmetic::LesserEqual),
];

const BITWISE: [(Names, &str, Arithmetic); 3] = [
    (names!("bitwise_and"), "The bits that both a and b have.", Arithmetic::BitAnd),
    (names!("bitwise_or"), "The bits that a or b has.", Arithmetic::BitOr),
    (names!("bitwise_xor"), "The bits that just one of a and b has.", Arithmetic::BitXor),
];

pub(super) fn declare(registry: &mut Registry) {
    for (names, summary, arithmetic) in ARITHMETIC {
        declare_pair(registry, names[0], summary, Typing::Promoted, arithmetic);
        for (&name, comes_first) in names[1..].iter().zip([false, true]) {
            registry
                .declare(name, summary)
                .build(move |given: ScalarAttributes| Ok(with_scalar(arithmetic, &given, comes_first)));
        }
    }
    for (names, summary, comparison) in COMPARISONS {
        declare_comparison(registry, names, summary, comparison);
    }
    for (names, summary, arithmetic) in BITWISE {
        declare_pair(registry, names[0], summary, Typing::Integral, arithmetic);
        registry.declare(names[1], summary).build(move |ScalarAttributes { scalar, .. }| {
            recipe(Typing::Integral, move |b, x, _| b.with_scalar(arithmetic, x[0], scalar))
        });
    }
    declare_division(registry);
    declare_pairwise(
        registry,
        names!("arctan2", reversible),
        "The angle of the point (b, a).",
        Typing::Real,
        angle,
    );
    declare_pairwise(
        registry,
        names!("copysign", reversible),
        "The magnitude of a with the sign of b.",
        Typing::Promoted,
        copy_sign,
    );
    declare_choices(registry);
}

fn with_scalar(arithmetic: Arithmetic, given: &ScalarAttributes, comes_first: bool) -> Scalar {
    Scalar { arithmetic, scalar: given.scalar, comes_first, keeps_integers: given.is_int }
}

fn declare_pair(
    registry: &mut Registry,
    name: &'static str,
    summary: &'static str,
    typing: Typing,
    arithmetic: Arithmetic,
) {
    registry.declare(name, summary).inputs(&["lhs", "rhs"]).build(move |()| {
        recipe(typing, move |b, x, dtype| {
            let x = cast_all(b, x, dtype)?;
            b.binary(arithmetic, x[0], x[1])
        })
    });
}

fn declare_comparison(registry: &mut Registry, names: Names, summary: &'static str, comparison: Arithmetic) {
    registry.declare(names[0], summary).inputs(&["lhs", "rhs"]).build(move |()| {
        recipe(Typing::Fixed(DType::Bool), move |b, x, _| {
            let common = Typing::Promoted.apply(&[b.dtype(x[0])?, b.dtype(x[1])?])?;
            let x = cast_all(b, x, common)?;
            b.compare(comparison, x[0], x[1])
        })
    });
    registry.declare(names[1], summary).build(move |given: ScalarAttributes| {
        let test = with_scalar(comparison, &given, false);
        recipe(Typing::Fixed(DType::Bool), move |b, x, _| b.emit(test, x))
    });
}

fn declare_division(registry: &mut Registry) {
    let (names, summary): (Names, _) =
        (names!("true_divide", reversible), "Computes a divided by b. Integers give float32.");
    declare_pair(registry, names[0], summary, Typing::Real, Arithmetic::Divide);
    for (&name, comes_first) in names[1..].iter().zip([false, true]) {
        registry.declare(name, summary).build(move |given: ScalarAttributes| {
            let division = with_scalar(Arithmetic::Divide, &given, comes_first);
            recipe(Typing::Real, move |b, x, dtype| {
                let data = b.cast(x[0], dtype)?;
                b.emit(division, &[data])
            })
        });
    }
}

/// For a function that takes several steps.
fn declare_pairwise(
    registry: &mut Registry,
    names: Names,
    summary: &'static str,
    typing: Typing,
    steps: Pairwise,
) {
    registry.declare(names[0], summary).inputs(&["lhs", "rhs"]).build(move |()| {
        recipe(typing, move |b, x, dtype| {
            let x = cast_all(b, x, dtype)?;
            steps(b, x[0], x[1])
        })
    });
    for (&name, comes_first) in names[1..].iter().zip([false, true]) {
        registry.declare(name, summary).build(move |ScalarAttributes { scalar, .. }| {
            recipe(typing, move |b, x, dtype| {
                let (data, scalar) = (b.cast(x[0], dtype)?, b.scalar(scalar, dtype)?);
                if comes_first { steps(b, scalar, data) } else { steps(b, data, scalar) }
            })
        });
    }
}

/// Holds for -0 too, whose reciprocal is negative.
fn is_negative(b: &mut dyn Builder, data: ValueId) -> Result<ValueId> {
    b.precisely(data, |b, data| {
        let reciprocal = b.unary(Unary::Reciprocal, data)?;
        let sum = b.binary(Arithmetic::Add, data, reciprocal)?;
        b.with_scalar(Arithmetic::Lesser, sum, 0.0)
    })
}

fn copy_sign(b: &mut dyn Builder, data: ValueId, sign: ValueId) -> Result<ValueId> {
    let (magnitude, turns) = (b.unary(Unary::Abs, data)?, is_negative(b, sign)?);
    let negated = b.unary(Unary::Negate, magnitude)?;
    b.select(turns, negated, magnitude)
}

fn angle(b: &mut dyn Builder, y: ValueId, x: ValueId) -> Result<ValueId> {
    let (height, width) = (b.unary(Unary::Abs, y)?, b.unary(Unary::Abs, x)?);
    // Two zeros, or two infinities, have no quotient.
    let (are_equal, even) = (b.compare(Arithmetic::Equal, height, width)?, b.unary(Unary::Sign, height)?);
    let quotient = b.binary(Arithmetic::Divide, height, width)?;
    let slope = b.select(are_equal, even, quotient)?;
    let (acute, is_left) = (b.unary(Unary::Atan, slope)?, is_negative(b, x)?);
    let obtuse = b.emit(Scalar { comes_first: true, ..Scalar::new(Arithmetic::Subtract, PI) }, &[acute])?;
    let unsigned = b.select(is_left, obtuse, acute)?;
    copy_sign(b, unsigned, y)
}

attributes! {
    struct OneScalar { scalar: f64 = "0" }

    struct TwoScalars { x: f64 = "0", y: f64 = "0" }
}

fn declare_choices(registry: &mut Registry) {
    const SUMMARY: &str = "Takes x where the condition holds, and y elsewhere.";
    registry.declare("_npi_where", SUMMARY).inputs(&["condition", "x", "y"]).build(|()| {
        recipe(Typing::Chosen, |b, x, dtype| {
            let choices = cast_all(b, &x[1..], dtype)?;
            b.select(x[0], choices[0], choices[1])
        })
    });
    for (name, array, comes_first) in [("_npi_where_lscalar", "y", true), ("_npi_where_rscalar", "x", false)]
    {
        registry.declare(name, SUMMARY).inputs(&["condition", array]).build(move |OneScalar { scalar }| {
            recipe(Typing::Chosen, move |b, x, dtype| {
                let scalar = b.scalar(scalar, dtype)?;
                if comes_first { b.select(x[0], scalar, x[1]) } else { b.select(x[0], x[1], scalar) }
            })
        });
    }
    registry.declare("_npi_where_scalar2", SUMMARY).inputs(&["condition"]).build(|TwoScalars { x, y }| {
        recipe(Typing::Fixed(DType::F32), move |b, inputs, dtype| {
            let (x, y) = (b.scalar(x, dtype)?, b.scalar(y, dtype)?);
            b.select(inputs[0], x, y)
        })
    });
}
