//! ONNX's operators: a table for each family.

mod constants;
mod control;
mod determinant;
mod ngrams;
mod nn;
mod quantised;
mod signal;
mod tensor;

use std::collections::HashMap;
use std::ops::{RangeFrom, RangeInclusive};
use std::sync::LazyLock;

use super::node::{Lowering, Node};
use crate::Result;

/// What the tables of operators use.
mod prelude {
    pub(super) use super::{Declaration, MANY, microsoft, op};
    pub(super) use crate::onnx::node::{Inputs, Lowering, Node};
    pub(super) use crate::ops::prelude::*;
    pub(super) use crate::tensor::Tensor;
}

/// A later opset may change what an operator means.
pub const NEWEST_OPSET: i64 = 27;

/// Each family's title in the docs, and its operators.
pub const FAMILIES: &[(&str, &[Declaration])] = &[
    ("Constants", constants::OPERATORS),
    ("Arithmetic, logic and casts", tensor::arithmetic::OPERATORS),
    ("Functions and activations", tensor::functions::OPERATORS),
    ("Shapes", tensor::shapes::OPERATORS),
    ("Movement", tensor::movement::OPERATORS),
    ("Generators", tensor::generators::OPERATORS),
    ("Indexing", tensor::indexing::OPERATORS),
    ("Reductions", tensor::reductions::OPERATORS),
    ("Products", tensor::products::OPERATORS),
    ("Distinct values", tensor::unique::OPERATORS),
    ("Convolution", nn::convolution::OPERATORS),
    ("Dense layers", nn::dense::OPERATORS),
    ("Pooling", nn::pooling::OPERATORS),
    ("Normalisation and softmax", nn::normalisation::OPERATORS),
    ("Resampling", nn::resampling::OPERATORS),
    ("Detection", nn::detection::OPERATORS),
    ("Recurrent layers", nn::recurrent::OPERATORS),
    ("Attention", nn::attention::OPERATORS),
    ("ONNX Runtime's fused layers", nn::fused::OPERATORS),
    ("Control flow", control::OPERATORS),
    ("Quantisation", quantised::OPERATORS),
    ("Signals", signal::OPERATORS),
    ("Linear algebra", determinant::OPERATORS),
    ("Text", ngrams::OPERATORS),
];

/// As many inputs or outputs as a node likes.
const MANY: usize = usize::MAX;

type Read = fn(&mut Node<'_>) -> Result<Lowering>;

pub struct Declaration {
    /// Empty for ONNX's own.
    pub domain: &'static str,
    pub name: &'static str,
    /// The first opset. The row holds until another of the same name begins.
    pub since: i64,
    /// How many a node may have. The fewest are required, and the others may be left out singly.
    pub(super) inputs: RangeInclusive<usize>,
    /// The most that a node may have.
    pub(super) outputs: usize,
    /// Runs on opening. An attribute that it does not read is refused.
    pub(super) read: Read,
}

const fn op(
    name: &'static str,
    opsets: RangeFrom<i64>,
    inputs: RangeInclusive<usize>,
    read: Read,
) -> Declaration {
    Declaration { domain: "", name, since: opsets.start, inputs, outputs: 1, read }
}

/// One of ONNX Runtime's own operators.
const fn microsoft(name: &'static str, inputs: RangeInclusive<usize>, read: Read) -> Declaration {
    Declaration { domain: "com.microsoft", ..op(name, 1.., inputs, read) }
}

impl Declaration {
    const fn outputs(self, most: usize) -> Self {
        Self { outputs: most, ..self }
    }
}

/// The rows of an operator.
pub(super) fn named(domain: &str, name: &str) -> &'static [&'static Declaration] {
    type ByName = HashMap<&'static str, Vec<&'static Declaration>>;
    static BY_DOMAIN: LazyLock<HashMap<&str, ByName>> = LazyLock::new(|| {
        let mut by_domain = HashMap::<_, ByName>::new();
        for row in FAMILIES.iter().flat_map(|(_, rows)| *rows) {
            by_domain.entry(row.domain).or_default().entry(row.name).or_default().push(row);
        }
        by_domain
    });
    BY_DOMAIN.get(domain).and_then(|by_name| by_name.get(name)).map_or(&[], Vec::as_slice)
}
