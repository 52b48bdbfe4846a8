//! Patterns over steps, and the named rules that replace what they match.

use std::ops::{Add, Div, Index, Mul, Sub};
use std::sync::Arc;

use smallvec::SmallVec;

use super::{Graph, Rewriter, Step};
use crate::cpu::Cpu;
use crate::ops::tensor::{Arithmetic, Binary, Scalar, Unary};
use crate::ops::{Operator, ValueId, ValueIds};
use crate::{ErrorKind, Result};

/// Exporters print a constant such as the root of 2 in single precision.
const SCALAR_TOLERANCE: f64 = 1e-6;

/// Describes how a value is computed. Arithmetic on patterns gives the pattern of that arithmetic.
#[derive(Clone)]
pub(crate) struct Pattern(Arc<Form>);

type Test = Box<dyn Fn(&dyn Operator) -> bool + Send + Sync>;

enum Form {
    Any,
    /// `inputs` describes the leading ones.
    Step {
        test: Test,
        inputs: Vec<Pattern>,
    },
    Named(&'static str, Pattern),
    ReadOnce(Pattern),
    Either([Pattern; 2]),
}

/// Any value. All places of one name must hold the same.
pub(crate) fn value(name: &'static str) -> Pattern {
    Pattern(Arc::new(Form::Any)).named(name)
}

/// The output of a step that passes `test`.
pub(crate) fn step<const N: usize>(
    test: impl Fn(&dyn Operator) -> bool + Send + Sync + 'static,
    inputs: [Pattern; N],
) -> Pattern {
    Pattern(Arc::new(Form::Step { test: Box::new(test), inputs: inputs.into() }))
}

/// The output of any operator of type `O`.
pub(crate) fn any<O: Operator, const N: usize>(inputs: [Pattern; N]) -> Pattern {
    step(|operator| operator.downcast::<O>().is_some(), inputs)
}

pub(crate) fn unary(function: Unary, input: Pattern) -> Pattern {
    step(move |operator| operator.downcast() == Some(&function), [input])
}

pub(crate) fn binary(arithmetic: Arithmetic, left: Pattern, right: Pattern) -> Pattern {
    let test = move |operator: &dyn Operator| {
        operator.downcast().is_some_and(|found: &Binary| found.arithmetic == arithmetic)
    };
    let in_order = step(test, [left.clone(), right.clone()]);
    if commutes(arithmetic) { in_order.or(step(test, [right, left])) } else { in_order }
}

/// Arithmetic with a scalar on the right that passes `test`.
pub(crate) fn with_scalar(
    arithmetic: Arithmetic,
    input: Pattern,
    test: impl Fn(f64) -> bool + Send + Sync + 'static,
) -> Pattern {
    let fits = move |found: &Scalar| {
        found.arithmetic == arithmetic && (!found.comes_first || commutes(arithmetic)) && test(found.scalar)
    };
    step(move |operator| operator.downcast().is_some_and(&fits), [input])
}

fn commutes(arithmetic: Arithmetic) -> bool {
    matches!(arithmetic, Arithmetic::Add | Arithmetic::Multiply)
}

pub(crate) fn near(wanted: f64) -> impl Fn(f64) -> bool + Copy {
    move |found| (found - wanted).abs() <= SCALAR_TOLERANCE * wanted.abs()
}

type Captures = SmallVec<[(&'static str, ValueId); 6]>;

impl Pattern {
    pub fn named(self, name: &'static str) -> Self {
        Self(Arc::new(Form::Named(name, self)))
    }

    /// Only if nothing else reads the value.
    pub fn read_once(self) -> Self {
        Self(Arc::new(Form::ReadOnce(self)))
    }

    pub fn or(self, other: Self) -> Self {
        Self(Arc::new(Form::Either([self, other])))
    }

    /// Adds each way in which `id` fits to `found`. It recurses only as deep as the pattern is.
    fn find(&self, id: ValueId, so_far: &Captures, place: (&Rewriter<'_>, &Step), found: &mut Vec<Captures>) {
        let (rewriter, root) = place;
        match &*self.0 {
            Form::Any => found.push(so_far.clone()),
            Form::Named(name, inner) => match so_far.iter().find(|(known, _)| known == name) {
                Some(&(_, known)) if known != id => {}
                Some(_) => inner.find(id, so_far, place, found),
                None => inner.find(id, &so_far.iter().copied().chain([(*name, id)]).collect(), place, found),
            },
            Form::ReadOnce(inner) if rewriter.has_one_reader(id) => inner.find(id, so_far, place, found),
            Form::ReadOnce(_) => {}
            Form::Either(choices) => choices.iter().for_each(|choice| choice.find(id, so_far, place, found)),
            Form::Step { test, inputs } => {
                let writer = if id == root.outputs[0] { Some(root) } else { rewriter.writer(id) };
                let fits = |step: &&Step| {
                    step.outputs.len() == 1 && step.inputs.len() >= inputs.len() && test(&*step.operator)
                };
                let Some(step) = writer.filter(fits) else { return };
                let mut ways = vec![so_far.clone()];
                for (pattern, &input) in inputs.iter().zip(&step.inputs) {
                    for way in std::mem::take(&mut ways) {
                        pattern.find(input, &way, place, &mut ways);
                    }
                }
                found.append(&mut ways);
            }
        }
    }
}

macro_rules! arithmetic_on_patterns {
    ($($trait:ident $method:ident $arithmetic:ident),+) => {$(
        impl $trait for Pattern {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                binary(Arithmetic::$arithmetic, self, other)
            }
        }
    )+};
}

arithmetic_on_patterns!(Add add Add, Sub sub Subtract, Mul mul Multiply, Div div Divide);

impl Add<f64> for Pattern {
    type Output = Self;

    fn add(self, term: f64) -> Self {
        with_scalar(Arithmetic::Add, self, near(term))
    }
}

/// It also matches a division by the reciprocal.
impl Mul<f64> for Pattern {
    type Output = Self;

    fn mul(self, factor: f64) -> Self {
        let divided = with_scalar(Arithmetic::Divide, self.clone(), near(factor.recip()));
        with_scalar(Arithmetic::Multiply, self, near(factor)).or(divided)
    }
}

/// One way in which a step fits a pattern. Indexing by name gives the captured values.
pub(crate) struct Match<'a> {
    pub root: &'a Step,
    captures: Captures,
}

impl Match<'_> {
    /// For a name that only some of a pattern's choices have.
    pub fn get(&self, name: &str) -> Option<ValueId> {
        self.captures.iter().find(|(known, _)| *known == name).map(|&(_, id)| id)
    }

    /// The operator that computes a captured value.
    pub fn operator<O: Operator + Clone>(&self, name: &str, rewriter: &Rewriter<'_>) -> Option<O> {
        let id = self.get(name)?;
        let step = if id == self.root.outputs[0] { self.root } else { rewriter.writer(id)? };
        step.downcast().cloned()
    }
}

impl Index<&str> for Match<'_> {
    type Output = ValueId;

    fn index(&self, name: &str) -> &ValueId {
        &self.captures.iter().find(|(known, _)| *known == name).expect("the pattern has that name").1
    }
}

/// Gives the value that replaces the match's root. It declines with `None`, or by asking for a fact that is unknown.
type Rewrite = Box<dyn Fn(&Match<'_>, &mut Rewriter<'_>) -> Result<Option<ValueId>> + Send + Sync>;

pub(crate) struct Rule {
    name: &'static str,
    pattern: Pattern,
    rewrite: Rewrite,
}

impl Rule {
    pub fn new(
        name: &'static str,
        pattern: Pattern,
        rewrite: impl Fn(&Match<'_>, &mut Rewriter<'_>) -> Result<Option<ValueId>> + Send + Sync + 'static,
    ) -> Self {
        Self { name, pattern, rewrite: Box::new(rewrite) }
    }

    fn try_on(&self, root: &Step, rewriter: &mut Rewriter<'_>) -> Result<Option<ValueId>> {
        let mut ways = Vec::new();
        self.pattern.find(root.outputs[0], &Captures::new(), (rewriter, root), &mut ways);
        for captures in ways {
            match (self.rewrite)(&Match { root, captures }, rewriter) {
                Ok(None) => {}
                Err(error) if error.kind() == ErrorKind::NotYetKnown => {}
                outcome => {
                    log::trace!("{}: {}", root.origin.name, self.name);
                    return outcome;
                }
            }
        }
        Ok(None)
    }
}

/// Gives each step to the first rule that takes it, and what that rule makes to the rules again.
pub(crate) fn apply(rules: &[Rule], graph: &mut Graph, cpu: &Cpu) -> Result<()> {
    Rewriter::walk(graph, cpu, &mut |rewriter, step| {
        let mut outcomes =
            rules.iter().filter(|_| step.outputs.len() == 1).map(|rule| rule.try_on(step, rewriter));
        Ok(outcomes.find_map(Result::transpose).transpose()?.map(|id| ValueIds::from_slice(&[id])))
    })
}
