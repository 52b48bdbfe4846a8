//! The layers that the architectures share, as PyTorch defines them. Their sizes are those of their weights.

use super::net::{Net, extents};
use crate::Result;
use crate::ops::nn::{
    Attention, BatchNorm, Channels, Conv, Dense, Normalise, Over, Padding, Sliding, Spread,
};
use crate::ops::tensor::Unary;
use crate::ops::{Builder, ValueId};

/// PyTorch's, for both kinds of normalisation.
pub(super) const EPSILON: f64 = 1e-5;
const AFFINE: &[&str] = &["weight", "bias"];

/// A convolution that is padded to keep the size at stride 1.
#[derive(Clone, Copy)]
pub(super) struct Window {
    pub stride: usize,
    pub dilation: usize,
    pub groups: usize,
}

impl Window {
    pub fn strided(stride: usize) -> Self {
        Self { stride, dilation: 1, groups: 1 }
    }
}

impl Net {
    fn kernel_of(&self, layer: &str) -> Result<[usize; 2]> {
        match self.shape_of(&format!("{layer}.weight"))?[..] {
            [_, _, height, width] => Ok([height, width]),
            _ => bail!("the tensor {layer}.weight must have 4 axes"),
        }
    }

    pub fn conv(&mut self, name: &str, data: ValueId, window: Window) -> Result<ValueId> {
        let kernel = self.kernel_of(name)?;
        let padding = kernel.map(|extent| Padding::even(extent / 2 * window.dilation));
        let sliding = Sliding::new(&kernel, &[window.stride; 2], &[window.dilation; 2], &padding)?;
        self.layer(Conv { sliding, groups: window.groups, layout: Channels::First }, name, data, AFFINE)
    }

    /// A convolution whose windows lie side by side.
    pub fn patches(&mut self, name: &str, data: ValueId) -> Result<ValueId> {
        let kernel = self.kernel_of(name)?;
        let sliding = Sliding::new(&kernel, &kernel, &[], &[])?;
        self.layer(Conv { sliding, groups: 1, layout: Channels::First }, name, data, AFFINE)
    }

    pub fn batch_norm(&mut self, name: &str, data: ValueId, epsilon: f64) -> Result<ValueId> {
        let operator = BatchNorm { epsilon, axis: 1, ignores_scale: false };
        self.layer(operator, name, data, &["weight", "bias", "running_mean", "running_var"])
    }

    pub fn layer_norm(&mut self, name: &str, data: ValueId, epsilon: f64) -> Result<ValueId> {
        self.layer(Normalise { over: Over::Axis(-1), by: Spread::Deviation, epsilon }, name, data, AFFINE)
    }

    pub fn dense(&mut self, name: &str, data: ValueId) -> Result<ValueId> {
        self.layer(Dense { flattens: false }, name, data, AFFINE)
    }

    /// `NAME.fc1`, the activation, and `NAME.fc2`.
    pub fn feed_forward(&mut self, name: &str, data: ValueId, activation: Unary) -> Result<ValueId> {
        let hidden = self.dense(&format!("{name}.fc1"), data)?;
        let hidden = self.unary(activation, hidden);
        self.dense(&format!("{name}.fc2"), hidden)
    }

    /// `NAME.layers.0` and so on, with rectifiers between them.
    pub fn perceptron(&mut self, name: &str, data: ValueId, layers: usize) -> Result<ValueId> {
        (0..layers).try_fold(data, |data, index| {
            let data = if index == 0 { data } else { self.unary(Unary::Relu, data) };
            self.dense(&format!("{name}.layers.{index}"), data)
        })
    }

    /// Multi-head attention over `[batch, length, width]`, with its four projections.
    pub fn attention(
        &mut self,
        name: &str,
        [query, key, value]: [ValueId; 3],
        heads: usize,
    ) -> Result<ValueId> {
        let query = self.dense(&format!("{name}.q_proj"), query)?;
        let key = self.dense(&format!("{name}.k_proj"), key)?;
        let value = self.dense(&format!("{name}.v_proj"), value)?;
        let heard = self.shaped([query, key, value], move |builder, [query, key, value]| {
            let [batch, len, width] = extents(builder, query)?;
            let inputs = [
                by_head(builder, query, heads)?,
                by_head(builder, key, heads)?,
                by_head(builder, value, heads)?,
            ];
            let scale = (heads as f64 / width as f64).sqrt();
            let mixed = builder.emit(Attention { scale, causal: None, interleaves_heads: true }, &inputs)?;
            builder.reshape(mixed, &[batch, len, width])
        });
        self.dense(&format!("{name}.o_proj"), heard)
    }

    /// Adds `update` to `stream`, and normalises the sum.
    pub fn add_and_norm(
        &mut self,
        name: &str,
        stream: ValueId,
        update: ValueId,
        epsilon: f64,
    ) -> Result<ValueId> {
        let sum = self.add(update, stream);
        self.layer_norm(name, sum, epsilon)
    }

    /// Images as `[batch, pixels, channels]`.
    pub fn tokens(&mut self, images: ValueId) -> ValueId {
        self.shaped([images], |builder, [images]| {
            let [batch, channels, height, width] = extents(builder, images)?;
            let pixels = builder.transpose(images, &[0, 2, 3, 1])?;
            builder.reshape(pixels, &[batch, height * width, channels])
        })
    }
}

pub(super) fn by_head(builder: &mut dyn Builder, tokens: ValueId, heads: usize) -> Result<ValueId> {
    let [batch, len, width] = extents(builder, tokens)?;
    ensure!(width.is_multiple_of(heads), "a width of {width} does not divide into {heads} heads");
    builder.reshape(tokens, &[batch, len, heads, width / heads])
}

/// `[1, pixels, width]`: for each pixel, the code of its row and then that of its column. Each code is `[extent, width / 2]`.
pub(super) fn grid_of(builder: &mut dyn Builder, [rows, columns]: [ValueId; 2]) -> Result<ValueId> {
    let ([height, half], [width, _]) = (extents(builder, rows)?, extents(builder, columns)?);
    let rows = builder.insert_axis(rows, 1)?;
    let halves =
        [builder.expand(rows, &[height, width, half])?, builder.expand(columns, &[height, width, half])?];
    let grid = builder.concat(&halves, 2)?;
    builder.reshape(grid, &[1, height * width, 2 * half])
}
