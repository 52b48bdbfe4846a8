//! Element-wise work as an expression, and the kernel that is generated for it.
//!
//! The text holds no size and no number, so one kernel serves every shape, and all layers of the same form.

use smallvec::SmallVec;

use super::{GpuKernel, Operand, Work};
use crate::cuda::{Argument, Formula, Kernel, Launch, Slot, Source, arguments};
use crate::ops::strided::{Axis, Strided};
use crate::tensor::{DType, Element, Shape};

/// With their walks, so many stay within the 4 KB of a kernel's parameters.
const MOST_ARRAYS: usize = 16;

/// An operator of which each element depends only on those that its inputs broadcast to that place.
pub trait Elementwise {
    /// Adds the output, which has `dtype`. `None` leaves this case to the CPU.
    fn express(&self, expression: &mut Expression, inputs: &[Term], dtype: DType) -> Option<Term>;

    /// For an input that does not broadcast as it stands, such as one value for each channel: the shape that does.
    fn parameter_shape(&self, _index: usize, _count: usize, _rank: usize) -> Option<Shape> {
        None
    }
}

impl<E: Elementwise> GpuKernel for E {
    fn emit(&self, work: &mut Work, inputs: &[Operand<'_>], outputs: &[Operand<'_>]) -> Option<()> {
        let (mut expression, output) = (Expression::default(), outputs[0]);
        let read = |(index, input): (usize, &Operand<'_>)| {
            let shape = self.parameter_shape(index, input.count(), output.shape.len());
            let layout = Strided::broadcast(shape.as_deref().unwrap_or(input.shape), output.shape);
            expression.array(index, input.dtype, layout)
        };
        let terms = Vec::from_iter(inputs.iter().enumerate().map(read));
        let result = self.express(&mut expression, &terms, output.dtype)?;
        work.compute(output, &expression, result, inputs)
    }

    fn as_elementwise(&self) -> Option<&dyn Elementwise> {
        Some(self)
    }
}

/// A formula, and its parameters `y` and `z`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Mapping(pub Formula, pub [f64; 2]);

impl Mapping {
    pub const fn of(formula: Formula) -> Self {
        Self(formula, [0.0; 2])
    }
}

/// A value of an [`Expression`].
#[derive(Clone, Copy, PartialEq)]
pub struct Term(usize);

#[derive(PartialEq)]
enum Node {
    /// The elements of the input at this position.
    Array(usize, Strided),
    /// The bits of a value of the type in which its dtype is computed.
    Number(u64),
    /// Each element's position in the output.
    Position,
    Apply(Formula, SmallVec<[Term; 3]>),
    Choose([Term; 3]),
    Convert(Term),
}

#[derive(Default)]
pub struct Expression(Vec<(Node, DType)>);

/// The C++ types that store a dtype and that compute it.
fn types(dtype: DType) -> [&'static str; 2] {
    match dtype {
        DType::F32 => ["float"; 2],
        DType::F64 => ["double"; 2],
        DType::F16 => ["Half", "float"],
        DType::BF16 => ["BFloat16", "float"],
        DType::U64 => ["Word"; 2],
        DType::I64 => ["long long"; 2],
        DType::I32 => ["int", "long long"],
        DType::U32 => ["unsigned", "long long"],
        DType::I16 => ["short", "long long"],
        DType::U16 => ["unsigned short", "long long"],
        DType::I8 => ["signed char", "long long"],
        DType::U8 => ["unsigned char", "long long"],
        DType::Bool => ["bool", "long long"],
    }
}

impl Expression {
    fn add(&mut self, node: Node, dtype: DType) -> Term {
        self.0.push((node, dtype));
        Term(self.0.len() - 1)
    }

    pub(crate) fn dtype(&self, term: Term) -> DType {
        self.0[term.0].1
    }

    pub(crate) fn array(&mut self, input: usize, dtype: DType, layout: Strided) -> Term {
        let array = Node::Array(input, layout);
        let known = self.0.iter().position(|(node, _)| *node == array);
        known.map_or_else(|| self.add(array, dtype), Term)
    }

    pub(crate) fn position(&mut self) -> Term {
        self.add(Node::Position, DType::I64)
    }

    /// A number as exact as arithmetic on `dtype` is.
    pub(crate) fn number(&mut self, value: f64, dtype: DType) -> Term {
        let bits = match dtype {
            DType::F64 => value.to_bits(),
            DType::U64 => <u64 as Element>::from_f64(value),
            _ if dtype.is_float() => (value as f32).to_bits().into(),
            _ => (value as i64).cast_unsigned(),
        };
        self.add(Node::Number(bits), dtype)
    }

    pub(crate) fn convert(&mut self, term: Term, dtype: DType) -> Term {
        if self.dtype(term) == dtype { term } else { self.add(Node::Convert(term), dtype) }
    }

    pub(crate) fn choose(&mut self, condition: Term, x: Term, y: Term) -> Term {
        self.add(Node::Choose([condition, x, y]), self.dtype(x))
    }

    /// The operands have one dtype. Integers go through float64 unless the formula is exact on them.
    pub(crate) fn apply(&mut self, formula: Formula, operands: &[Term]) -> Term {
        let dtype = self.dtype(operands[0]);
        let computed = Self::computed(formula, dtype);
        let operands = operands.iter().map(|&operand| self.convert(operand, computed)).collect();
        let result = self.add(Node::Apply(formula, operands), computed);
        self.convert(result, dtype)
    }

    pub(crate) fn map(&mut self, Mapping(formula, parameters): Mapping, x: Term) -> Term {
        if parameters == [0.0; 2] {
            return self.apply(formula, &[x]);
        }
        let (dtype, computed) = (self.dtype(x), Self::computed(formula, self.dtype(x)));
        let (x, [y, z]) = (self.convert(x, computed), parameters.map(|value| self.number(value, computed)));
        let result = self.apply(formula, &[x, y, z]);
        self.convert(result, dtype)
    }

    fn computed(formula: Formula, dtype: DType) -> DType {
        if dtype.is_float() || formula.text_for_integers().is_some() { dtype } else { DType::F64 }
    }

    /// Whether a last bit may decide something. Each step is then rounded as the CPU rounds it.
    fn must_be_exact(&self) -> bool {
        let is_float = |term: Term| self.dtype(term).is_float();
        self.0.iter().any(|(node, dtype)| match *node {
            Node::Apply(formula, _) => dtype.is_float() && formula.is_abrupt(),
            Node::Choose([condition, ..]) => is_float(condition),
            Node::Convert(term) => is_float(term) && !dtype.is_float(),
            Node::Array(..) | Node::Number(_) | Node::Position => false,
        })
    }

    fn can_fault(&self) -> bool {
        self.0
            .iter()
            .any(|(node, dtype)| matches!(node, Node::Apply(Formula::Divide, _)) && !dtype.is_float())
    }

    fn arrays(&self) -> impl Iterator<Item = (&Strided, DType)> {
        self.0.iter().filter_map(|(node, dtype)| match node {
            Node::Array(_, layout) => Some((layout, *dtype)),
            _ => None,
        })
    }

    /// How many runs of `width` elements can be read as packs.
    fn packs(&self, count: usize, width: usize) -> usize {
        let packs = |(layout, _): (&Strided, DType)| {
            let Axis { extent, stride } = layout.columns();
            let outer = layout.axes[..layout.axes.len() - 1].iter().map(|axis| axis.stride);
            let is_aligned =
                outer.chain([layout.offset]).all(|step| step.unsigned_abs().is_multiple_of(width));
            (extent == count || extent.is_multiple_of(width)) && (stride == 0 || (stride == 1 && is_aligned))
        };
        if self.arrays().all(packs) { count / width } else { 0 }
    }

    fn text(&self, result: Term, width: usize) -> String {
        let (mut parameters, mut loads, mut steps) = (String::new(), String::new(), String::new());
        let is_exact = self.must_be_exact();
        for (at, (node, dtype)) in self.0.iter().enumerate() {
            let [stored, computed] = types(*dtype);
            let rounded = |value: &str| format!("widen(convert<{stored}>({value}))");
            let value = match node {
                Node::Array(..) => {
                    parameters += &format!(", const {stored} *data{at}, Walk walk{at}");
                    loads += &format!("        auto pack{at} = load(width, data{at}, walk{at}, first);\n");
                    format!("widen(pack{at}.at[lane])")
                }
                Node::Number(_) => {
                    parameters += &format!(", {computed} number{at}");
                    format!("number{at}")
                }
                Node::Position => "first + lane".to_owned(),
                Node::Choose([Term(condition), Term(x), Term(y)]) => {
                    format!("v{condition} != 0 ? v{x} : v{y}")
                }
                Node::Convert(Term(x)) => rounded(&format!("v{x}")),
                Node::Apply(formula, operands) => {
                    let text =
                        formula.text_for_integers().filter(|_| !dtype.is_float()).unwrap_or(formula.text());
                    let [x, y, z] = [0, 1, 2]
                        .map(|at| operands.get(at).map_or("0".to_owned(), |Term(x)| format!("v{x}")));
                    steps +=
                        &format!("            {computed} r{at};\n            {{ typedef {computed} Real; ");
                    steps +=
                        &format!("[[maybe_unused]] Real x = {x}, y = {y}, z = {z}; r{at} = {text}; }}\n");
                    if is_exact || !dtype.is_float() { rounded(&format!("r{at}")) } else { format!("r{at}") }
                }
            };
            steps += &format!("            [[maybe_unused]] {computed} v{at} = {value};\n");
        }
        let ([output, _], faults) =
            (types(self.dtype(result)), if self.can_fault() { ", Faults faults" } else { "" });
        format!(
            "KERNEL(chain, {output} *output, unsigned count, unsigned packs{parameters}{faults}) {{
    each_pack<{width}>(count, packs, [&](auto width, unsigned first) {{
{loads}        store(width, output + first, [&]([[maybe_unused]] int lane) {{
{steps}            return v{};
        }});
    }});
}}
",
            result.0
        )
    }

    /// The arguments of the kernel `map` from its function on, if all that there is to do is one formula on floats.
    fn as_map(&self, result: Term, inputs: &[Operand<'_>]) -> Option<Vec<Argument>> {
        let (Node::Apply(formula, operands), dtype) = &self.0[result.0] else { return None };
        let (mut arguments, mut numbers) = (arguments![*formula], [0; 2]);
        for at in 0..3 {
            let (mut slot, mut layout) = (Slot::Absent, &Strided::new(0, []));
            match operands.get(at).map(|operand| &self.0[operand.0]) {
                Some((Node::Array(input, own), _)) if at < 2 => (slot, layout) = (inputs[*input].slot, own),
                Some((Node::Number(bits), _)) => numbers[at / 2] = *bits,
                Some(_) => return None,
                None => {}
            }
            if at < 2 {
                arguments.extend(arguments![slot, Work::walk(layout)?]);
            }
        }
        arguments.extend(numbers.map(Argument::Word));
        dtype.is_float().then_some(arguments)
    }
}

impl Work {
    /// Fills `output` with `result`, which has its dtype, in one kernel. `inputs` are those of the expression's arrays.
    pub(crate) fn compute(
        &mut self,
        output: Operand<'_>,
        expression: &Expression,
        result: Term,
        inputs: &[Operand<'_>],
    ) -> Option<()> {
        let count = output.count();
        let (kernel, width, own) = match expression.as_map(result, inputs) {
            Some(own) => (Source::Elementwise.kernel(output.real()?, c"map"), output.lanes(), own),
            None => {
                (expression.arrays().count() <= MOST_ARRAYS).then_some(())?;
                let is_narrow =
                    expression.arrays().all(|(_, dtype)| dtype.size() <= 2) && output.dtype.size() <= 2;
                let (width, mut own) = (if is_narrow { 8 } else { 4 }, Vec::new());
                for (node, _) in &expression.0 {
                    match node {
                        Node::Array(input, layout) => {
                            own.extend(arguments![inputs[*input], Self::walk(layout)?])
                        }
                        Node::Number(bits) => own.push(Argument::Word(*bits)),
                        _ => {}
                    }
                }
                own.extend(expression.can_fault().then_some(Argument::Faults));
                let text = expression.text(result, width);
                (Kernel::generated(c"chain", text, !expression.must_be_exact()), width, own)
            }
        };
        let packs = expression.packs(count, width);
        let mut arguments = arguments![output, count, packs];
        arguments.extend(own);
        self.launch(Launch::for_each(kernel, if packs > 0 { packs } else { count }, arguments));
        Some(())
    }
}
