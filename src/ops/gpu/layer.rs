//! Convolutions and matrix products, with what follows their sums.

use super::{Mapping, Operand, Work};
use crate::cuda::{Formula, Product, Slot, Source, Task, arguments};

/// What is done to a layer's sums.
#[derive(Clone, Copy)]
pub(crate) struct Tail<'a> {
    /// With the axis that it runs along.
    pub bias: Option<(Operand<'a>, usize)>,
    pub residual_before: Option<Operand<'a>>,
    pub activation: Mapping,
    pub residual_after: Option<Operand<'a>>,
}

impl Tail<'_> {
    pub const NONE: Self = Self {
        bias: None,
        residual_before: None,
        activation: Mapping::of(Formula::Identity),
        residual_after: None,
    };
}

impl Work {
    /// The slots are those of the two factors and the result.
    pub(crate) fn multiply(&mut self, product: Product, slots: [Slot; 3]) {
        self.push(Task::Multiply(product, slots));
    }

    /// Updates `sums` in place.
    pub(crate) fn tail(&mut self, sums: Operand<'_>, tail: Tail<'_>) -> Option<()> {
        let Tail {
            bias,
            residual_before: before,
            activation: Mapping(function, [y, z]),
            residual_after: after,
        } = tail;
        if bias.is_none() && before.is_none() && after.is_none() && function == Tail::NONE.activation.0 {
            return Some(());
        }
        let (bias, axis) = bias.unzip();
        let (channels, inner) =
            axis.map_or((1, 1), |axis| (sums.shape[axis], sums.shape[axis + 1..].iter().product()));
        function.ends_layer().then_some(())?;
        let arguments = arguments![sums, sums.count(), bias, channels, inner, before, after, function, y, z];
        self.each_element(Source::Layers, c"tail", sums, arguments)
    }
}
