//! Arithmetic between two arrays of one shape, two that broadcast, or an array and a scalar.

use crate::mxnet::prelude::*;
use crate::ops::tensor::{Arithmetic, Binary, Scalar};

/// An operator's name, and then its aliases.
type Names = &'static [&'static str];

/// One function in all of its forms.
struct Forms {
    arithmetic: Arithmetic,
    same_shape: (Names, &'static str),
    broadcast: (Names, &'static str),
    scalar: (Names, &'static str),
}

macro_rules! forms {
    ($($arithmetic:ident $phrase:literal: $same_shape:expr, $broadcast:expr, $scalar:expr;)+) => {
        &[$(Forms {
            arithmetic: Arithmetic::$arithmetic,
            same_shape: (&$same_shape, concat!($phrase, ", for arrays a and b of one shape.")),
            broadcast: (&$broadcast, concat!($phrase, ", for arrays a and b that are broadcast to one shape.")),
            scalar: (&$scalar, concat!($phrase, ", for an array a and a scalar b.")),
        }),+]
    };
}

const FORMS: &[Forms] = forms! {
    Add "Computes a + b":
        ["elemwise_add", "_Plus", "_add", "_plus", "_sparse_elemwise_add"],
        ["broadcast_add", "_sparse_broadcast_add", "_sparse_broadcast_plus", "broadcast_plus"],
        ["_plus_scalar", "_PlusScalar"];
    Subtract "Computes a - b":
        ["elemwise_sub", "_Minus", "_minus", "_sparse_elemwise_sub", "_sub"],
        ["broadcast_sub", "_sparse_broadcast_minus", "_sparse_broadcast_sub", "broadcast_minus"],
        ["_minus_scalar", "_MinusScalar"];
    Multiply "Computes a times b":
        ["elemwise_mul", "_Mul", "_mul", "_sparse_elemwise_mul"],
        ["broadcast_mul", "_sparse_broadcast_mul"],
        ["_mul_scalar", "_MulScalar"];
    Divide "Computes a divided by b":
        ["elemwise_div", "_Div", "_div", "_sparse_elemwise_div"],
        ["broadcast_div", "_sparse_broadcast_div"],
        ["_div_scalar", "_DivScalar"];
    Modulo "Computes a modulo b, with the sign of b":
        ["_mod", "_Mod"], ["broadcast_mod"], ["_mod_scalar", "_ModScalar"];
    Power "Raises a to the power b":
        ["_power", "_Power"], ["broadcast_power"], ["_power_scalar", "_PowerScalar"];
    Hypot "Computes the hypotenuse of the sides a and b":
        ["_hypot", "_Hypot"], ["broadcast_hypot"], ["_hypot_scalar", "_HypotScalar"];
    Maximum "Takes the greater of a and b":
        ["_maximum", "_Maximum"], ["broadcast_maximum"], ["_maximum_scalar", "_MaximumScalar"];
    Minimum "Takes the lesser of a and b":
        ["_minimum", "_Minimum"], ["broadcast_minimum"], ["_minimum_scalar", "_MinimumScalar"];
    Equal "Gives 1 where a equals b and 0 elsewhere":
        ["_equal", "_Equal"], ["broadcast_equal"], ["_equal_scalar", "_EqualScalar"];
    NotEqual "Gives 1 where a differs from b and 0 elsewhere":
        ["_not_equal", "_Not_Equal"], ["broadcast_not_equal"], ["_not_equal_scalar", "_NotEqualScalar"];
    Greater "Gives 1 where a is above b and 0 elsewhere":
        ["_greater", "_Greater"], ["broadcast_greater"], ["_greater_scalar", "_GreaterScalar"];
    GreaterEqual "Gives 1 where a is at least b and 0 elsewhere":
        ["_greater_equal", "_Greater_Equal"],
        ["broadcast_greater_equal"],
        ["_greater_equal_scalar", "_GreaterEqualScalar"];
    Lesser "Gives 1 where a is below b and 0 elsewhere":
        ["_lesser", "_Lesser"], ["broadcast_lesser"], ["_lesser_scalar", "_LesserScalar"];
    LesserEqual "Gives 1 where a is at most b and 0 elsewhere":
        ["_lesser_equal", "_Lesser_Equal"],
        ["broadcast_lesser_equal"],
        ["_lesser_equal_scalar", "_LesserEqualScalar"];
    And "Gives 1 where neither a nor b is 0, and 0 elsewhere":
        ["_logical_and", "_Logical_And"], ["broadcast_logical_and"], ["_logical_and_scalar", "_LogicalAndScalar"];
    Or "Gives 0 where both a and b are 0, and 1 elsewhere":
        ["_logical_or", "_Logical_Or"], ["broadcast_logical_or"], ["_logical_or_scalar", "_LogicalOrScalar"];
    Xor "Gives 1 where just one of a and b is 0, and 0 elsewhere":
        ["_logical_xor", "_Logical_Xor"], ["broadcast_logical_xor"], ["_logical_xor_scalar", "_LogicalXorScalar"];
};

const SCALAR_FIRST: [(Arithmetic, (Names, &str)); 4] = [
    (Arithmetic::Subtract, (&["_rminus_scalar", "_RMinusScalar"], "Subtracts each element from a scalar.")),
    (Arithmetic::Divide, (&["_rdiv_scalar", "_RDivScalar"], "Divides a scalar by each element.")),
    (Arithmetic::Modulo, (&["_rmod_scalar", "_RModScalar"], "Computes a scalar modulo each element.")),
    (
        Arithmetic::Power,
        (&["_rpower_scalar", "_RPowerScalar"], "Raises a scalar to the power of each element."),
    ),
];

pub(super) fn declare(registry: &mut Registry) {
    for forms in FORMS {
        declare_binary(
            registry,
            forms.same_shape,
            Binary { arithmetic: forms.arithmetic, broadcasts: false },
        );
        declare_binary(registry, forms.broadcast, Binary { arithmetic: forms.arithmetic, broadcasts: true });
        declare_scalar(registry, forms.scalar, forms.arithmetic, false);
    }
    for (arithmetic, form) in SCALAR_FIRST {
        declare_scalar(registry, form, arithmetic, true);
    }
    let add = Binary { arithmetic: Arithmetic::Add, broadcasts: false };
    declare_binary(registry, (&["_grad_add"], "Adds two arrays of one shape."), add);
    registry
        .declare("add_n", "Adds any number of arrays of one shape.")
        .aliases(&["ElementWiseSum", "_sparse_ElementWiseSum", "_sparse_add_n"])
        .inputs(&["args[]"])
        .build(|()| Ok(AddAll));
}

fn declare_binary(registry: &mut Registry, (names, summary): (Names, &'static str), operator: Binary) {
    registry
        .declare(names[0], summary)
        .aliases(&names[1..])
        .inputs(&["lhs", "rhs"])
        .build(move |()| Ok(operator));
}

fn declare_scalar(
    registry: &mut Registry,
    (names, summary): (Names, &'static str),
    arithmetic: Arithmetic,
    comes_first: bool,
) {
    registry.declare(names[0], summary).aliases(&names[1..]).build(
        move |ScalarAttributes { scalar, is_int }| {
            Ok(Scalar { arithmetic, scalar, comes_first, keeps_integers: is_int })
        },
    );
}

attributes! {
    pub(crate) struct ScalarAttributes { scalar: f64 = "1", is_int: bool = "true" }
}

struct AddAll;

impl Operator for AddAll {
    composite!();
    elementwise!();

    fn dtypes(&self, inputs: &[DType]) -> Result<DTypes> {
        let dtype = common_dtype(inputs)?;
        ensure!(dtype != DType::Bool, "bool arrays cannot be added");
        Ok(smallvec![dtype])
    }

    fn lower(&self, builder: &mut dyn Builder, inputs: &[ValueId]) -> Result<ValueIds> {
        let add = Binary { arithmetic: Arithmetic::Add, broadcasts: false };
        Ok(smallvec![inputs[1..].iter().try_fold(inputs[0], |sum, &term| builder.emit(add, &[sum, term]))?])
    }
}
