//! Values that take no computing.

use super::prelude::*;

pub(super) const OPERATORS: &[Declaration] =
    &[op("Constant", 1.., 0..=0, constant), op("Identity", 1.., 1..=1, |_| Ok(Lowering::Input))];

fn constant(node: &mut Node<'_>) -> Result<Lowering> {
    let forms = [
        node.get("value")?.map(Ok),
        node.get("sparse_value")?.map(Ok),
        node.get::<f32>("value_float")?.map(|value| Tensor::from_slice(&[], &[value])),
        node.get::<i64>("value_int")?.map(|value| Tensor::from_slice(&[], &[value])),
        node.get::<Vec<f32>>("value_floats")?.map(|values| Tensor::from_slice(&[values.len()], &values)),
        node.get::<Vec<i64>>("value_ints")?.map(|values| Tensor::from_slice(&[values.len()], &values)),
    ];
    let mut given = forms.into_iter().flatten();
    match (given.next(), given.next()) {
        (Some(tensor), None) => tensor.map(Lowering::Constant),
        _ => bail!("it must have exactly one value, and of numbers: strings are not supported"),
    }
}
