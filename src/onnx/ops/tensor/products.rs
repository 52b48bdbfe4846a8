//! Matrix products, and Einstein's notation for them.

use crate::onnx::ops::prelude::*;
use crate::ops::tensor::{Equation, MatMul};

pub(in crate::onnx::ops) const OPERATORS: &[Declaration] = &[
    op("MatMul", 1.., 2..=2, |node| node.is(MatMul::default())),
    op("Einsum", 12.., 1..=MANY, |node| {
        let text: String = node.required("equation")?;
        let equation = Equation::parse(&text, node.input_count())
            .map_err(|error| error.within(format_args!("equation '{text}'")))?;
        node.lower(move |b, x| equation.lower(b, &x.all()))
    }),
];
