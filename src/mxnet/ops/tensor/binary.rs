//! Arithmetic between two arrays of one shape, two that broadcast, or an array and a scalar.

use smallvec::smallvec;

use super::arithmetic::{Arithmetic, sum_of};
use super::create::Constant;
use crate::Result;
use crate::mxnet::Registry;
use crate::ops::gpu::Mapping;
use crate::ops::rules::{Extent, Extents, common_shape, known, learn, show_extents};
use crate::ops::tasks::in_chunks;
use crate::ops::{Context, DTypes, GpuKernel, Operand, Operator, Shapes, Work, common_dtype};
use crate::tensor::{DType, Element, PartialShape, ShapeMode, View, ViewMut};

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

/// A GPU knows each function by the name of its broadcasting form.
fn mapping(arithmetic: Arithmetic, scalar: f64) -> Option<Mapping<'static>> {
    let forms = FORMS.iter().find(|forms| forms.arithmetic == arithmetic)?;
    Some(Mapping(forms.broadcast.0[0], [scalar, 0.0]))
}

#[derive(Clone, Copy)]
pub(crate) struct Binary {
    pub arithmetic: Arithmetic,
    pub broadcasts: bool,
}

impl Operator for Binary {
    on_gpu!();

    fn shapes(&self, inputs: &[&[usize]], _: ShapeMode) -> Result<Shapes> {
        if !self.broadcasts || inputs[0] == inputs[1] {
            return common_shape(inputs);
        }
        Ok(smallvec![broadcast(&known(inputs[0]), &known(inputs[1]))?.into_iter().flatten().collect()])
    }

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        if !self.broadcasts {
            return PartialShape::unify(inputs.iter_mut().chain(outputs));
        }
        let (Some(lhs), Some(rhs)) = (inputs[0].extents(), inputs[1].extents()) else { return Ok(()) };
        learn(&mut outputs[0], broadcast(lhs, rhs)?)?;
        let output = outputs[0].extents().unwrap_or_default();
        let implied = [implied_operand(lhs.len(), rhs, output), implied_operand(rhs.len(), lhs, output)];
        inputs.iter_mut().zip(implied).try_for_each(|(input, extents)| learn(input, extents))
    }

    fn run(&self, context: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        self.arithmetic.run(context.cpu, [inputs[0], inputs[1]], &mut outputs[0])
    }

    fn is_elementwise(&self) -> bool {
        !self.broadcasts
    }
}

impl GpuKernel for Binary {
    fn emit(&self, work: &mut Work, inputs: &[Operand<'_>], outputs: &[Operand<'_>]) -> Option<()> {
        work.combine(outputs[0], mapping(self.arithmetic, 0.0)?, [Some(inputs[0]), Some(inputs[1])])
    }
}

/// The extent of the axis that has `later` axes after it. One that a shape lacks is 1.
fn from_end(extents: &[Extent], later: usize) -> Extent {
    extents.iter().rev().nth(later).copied().unwrap_or(Some(1))
}

fn broadcast(lhs: &[Extent], rhs: &[Extent]) -> Result<Extents> {
    let extent = |later| match (from_end(lhs, later), from_end(rhs, later)) {
        (Some(1), other) | (other, Some(1)) | (None, other) | (other, None) => Ok(other),
        (left, right) if left == right => Ok(left),
        _ => bail!("the shapes {} and {} do not broadcast", show_extents(lhs), show_extents(rhs)),
    };
    (0..lhs.len().max(rhs.len())).rev().map(extent).collect()
}

/// An operand has the output's extent wherever that is 1, or the other operand's is.
fn implied_operand(rank: usize, other: &[Extent], output: &[Extent]) -> Extents {
    let extent =
        |later| from_end(output, later).filter(|&extent| extent == 1 || from_end(other, later) == Some(1));
    (0..rank).rev().map(extent).collect()
}

attributes! {
    pub(super) struct ScalarAttributes { scalar: f64 = "1", is_int: bool = "true" }
}

pub(crate) struct Scalar {
    pub arithmetic: Arithmetic,
    pub scalar: f64,
    /// Whether the scalar is the left operand.
    pub comes_first: bool,
    /// Whether the scalar is converted to the dtype of an array of integers. If not, both become float64.
    keeps_integers: bool,
}

impl Operator for Scalar {
    elementwise!();
    on_gpu!();

    fn dtypes(&self, inputs: &[DType]) -> Result<DTypes> {
        Ok(smallvec![match inputs[0] {
            dtype if !dtype.is_float() && !self.keeps_integers => DType::F64,
            DType::Bool => DType::I64,
            dtype => dtype,
        }])
    }

    fn run(&self, context: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        let scalar = Constant::new(self.scalar, outputs[0].dtype);
        let operands = if self.comes_first { [scalar.view(), inputs[0]] } else { [inputs[0], scalar.view()] };
        self.arithmetic.run(context.cpu, operands, &mut outputs[0])
    }
}

impl GpuKernel for Scalar {
    fn emit(&self, work: &mut Work, inputs: &[Operand<'_>], outputs: &[Operand<'_>]) -> Option<()> {
        let scalar =
            with_element!(outputs[0].dtype, T => Element::to_f64(<T as Element>::from_f64(self.scalar)));
        let operands = if self.comes_first { [None, Some(inputs[0])] } else { [Some(inputs[0]), None] };
        work.combine(outputs[0], mapping(self.arithmetic, scalar)?, operands)
    }
}

struct AddAll;

impl Operator for AddAll {
    elementwise!();
    on_gpu!();

    fn dtypes(&self, inputs: &[DType]) -> Result<DTypes> {
        let dtype = common_dtype(inputs)?;
        ensure!(dtype != DType::Bool, "bool arrays cannot be added");
        Ok(smallvec![dtype])
    }

    fn run(&self, context: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        with_element!(outputs[0].dtype, T => {
            in_chunks(context.cpu, outputs[0].values::<T>(), 1, inputs.len(), &|first, sums| {
                sums.copy_from_slice(&inputs[0].values()[first..][..sums.len()]);
                for input in &inputs[1..] {
                    sums.iter_mut().zip(&input.values()[first..]).for_each(|(sum, &value)| *sum = sum_of(*sum, value));
                }
            });
        });
        Ok(())
    }
}

impl GpuKernel for AddAll {
    fn emit(&self, work: &mut Work, inputs: &[Operand<'_>], outputs: &[Operand<'_>]) -> Option<()> {
        let (sums, add) = (outputs[0], mapping(Arithmetic::Add, 0.0)?);
        work.convert(sums, inputs[0]);
        inputs[1..].iter().try_for_each(|&input| work.combine(sums, add, [Some(sums), Some(input)]))
    }
}
