//! The vision transformer (Dosovitskiy and others, 2020), and DINOv2's (Oquab and others, 2023).

use super::config::Config;
use super::net::{Net, extents};
use crate::Result;
use crate::ops::nn::{Alignment, Interpolation, Resize};
use crate::ops::tensor::{Arithmetic, Reduction, Unary};
use crate::ops::{Builder, ValueId};

pub(super) const RENAMINGS: &[(&str, &str)] = &[
    ("vit.", ""),
    ("dinov2.", ""),
    ("encoder.layer.", "layers."),
    ("attention.attention.query", "attention.q_proj"),
    ("attention.attention.key", "attention.k_proj"),
    ("attention.attention.value", "attention.v_proj"),
    ("attention.output.dense", "attention.o_proj"),
    ("intermediate.dense", "mlp.fc1"),
    ("output.dense", "mlp.fc2"),
    ("mlp.weights_out", "mlp.down_proj"),
];

/// PyTorch's coefficient for bicubic resizing.
const CUBIC: f32 = -0.75;

struct Variant {
    norms: [&'static str; 2],
    epsilon: f64,
    /// Whether it takes photos of other sizes than it was trained on.
    resizes_positions: bool,
}

pub(super) fn vit(net: &mut Net, config: &Config) -> Result<&'static [&'static str]> {
    let variant =
        Variant { norms: ["layernorm_before", "layernorm_after"], epsilon: 1e-12, resizes_positions: false };
    let (_, summary) = encode(net, config, &variant)?;
    if net.has("pooler.dense.weight") {
        let pooled = net.dense("pooler.dense", summary)?;
        let pooled = net.unary(config.activation("pooler_act", Unary::Tanh)?, pooled);
        net.named("pooler_output", pooled);
    }
    classify(net, summary)
}

pub(super) fn dinov2(net: &mut Net, config: &Config) -> Result<&'static [&'static str]> {
    let (tokens, summary) =
        encode(net, config, &Variant { norms: ["norm1", "norm2"], epsilon: 1e-6, resizes_positions: true })?;
    let features = net.shaped([tokens, summary], |builder, [tokens, summary]| {
        let [_, len, _] = extents(builder, tokens)?;
        let patches = builder.slice_axis(tokens, 1, 1..len)?;
        let mean = builder.reduce(Reduction::Mean, patches, &[1], false)?;
        builder.concat(&[summary, mean], 1)
    });
    classify(net, features)
}

fn classify(net: &mut Net, features: ValueId) -> Result<&'static [&'static str]> {
    if !net.has("classifier.weight") {
        return Ok(&["last_hidden_state", "pooler_output"]);
    }
    let logits = net.dense("classifier", features)?;
    net.named("logits", logits);
    Ok(&["logits"])
}

/// Gives all tokens, and the first, which stands for the whole photo.
fn encode(net: &mut Net, config: &Config, variant: &Variant) -> Result<(ValueId, ValueId)> {
    let (epsilon, heads) =
        (config.or("layer_norm_eps", variant.epsilon)?, config.count("num_attention_heads", 12)?);
    let activation = config.activation("hidden_act", Unary::Gelu)?;
    let mut x = embed(net, variant.resizes_positions)?;
    for layer in 0..config.count("num_hidden_layers", 12)? {
        let name = |part: &str| format!("layers.{layer}.{part}");
        let normalised = net.layer_norm(&name(variant.norms[0]), x, epsilon)?;
        let heard = net.attention(&name("attention"), [normalised; 3], heads)?;
        x = add_scaled(net, &name("layer_scale1.lambda1"), x, heard)?;
        let normalised = net.layer_norm(&name(variant.norms[1]), x, epsilon)?;
        let update = if config.or("use_swiglu_ffn", false)? {
            gated_feed_forward(net, &name("mlp"), normalised)?
        } else {
            net.feed_forward(&name("mlp"), normalised, activation)?
        };
        x = add_scaled(net, &name("layer_scale2.lambda1"), x, update)?;
        net.named(&format!("layers.{layer}"), x);
    }
    let tokens = net.layer_norm("layernorm", x, epsilon)?;
    let summary = net.shaped([tokens], |builder, [tokens]| {
        let [batch, _, width] = extents(builder, tokens)?;
        let first = builder.slice_axis(tokens, 1, 0..1)?;
        builder.reshape(first, &[batch, width])
    });
    Ok((net.named("last_hidden_state", tokens), net.named("pooler_output", summary)))
}

fn embed(net: &mut Net, resizes_positions: bool) -> Result<ValueId> {
    let cells = net.patches("embeddings.patch_embeddings.projection", net.photos())?;
    let [first, positions] =
        [net.weight("embeddings.cls_token")?, net.weight("embeddings.position_embeddings")?];
    let patches = net.tokens(cells);
    Ok(net.shaped([cells, patches, first, positions], move |builder, [cells, patches, first, positions]| {
        let ([batch, width, rows, columns], [_, places, _]) =
            (extents(builder, cells)?, extents(builder, positions)?);
        let side = places.saturating_sub(1).isqrt();
        let fits = [rows, columns] == [side; 2] || (!resizes_positions && rows * columns + 1 == places);
        ensure!(
            fits || resizes_positions,
            "the photo makes {rows} by {columns} patches, but the model takes {side} by {side}"
        );
        let positions = if fits { positions } else { resized(builder, positions, side, [rows, columns])? };
        let first = builder.expand(first, &[batch, 1, width])?;
        let tokens = builder.concat(&[first, patches], 1)?;
        builder.binary(Arithmetic::Add, tokens, positions)
    }))
}

fn resized(builder: &mut dyn Builder, positions: ValueId, side: usize, size: [usize; 2]) -> Result<ValueId> {
    let [_, places, width] = extents(builder, positions)?;
    let parts = builder.split(positions, 1, [1, places.saturating_sub(1)])?;
    let planes = builder.shuffle(parts[1], &[side * side, width], &[1, 0], &[1, width, side, side])?;
    let planes =
        builder.emit(Resize::planar(size, Interpolation::Cubic(CUBIC), Alignment::Edges), &[planes])?;
    let cells = size[0] * size[1];
    let patches = builder.shuffle(planes, &[width, cells], &[1, 0], &[1, cells, width])?;
    builder.concat(&[parts[0], patches], 1)
}

fn add_scaled(net: &mut Net, scale: &str, stream: ValueId, mut update: ValueId) -> Result<ValueId> {
    if net.has(scale) {
        let scale = net.weight(scale)?;
        update = net.multiply(update, scale);
    }
    Ok(net.add(update, stream))
}

fn gated_feed_forward(net: &mut Net, name: &str, data: ValueId) -> Result<ValueId> {
    // The original checkpoints stack both projections in one tensor.
    for part in ["weight", "bias"] {
        let stacked = format!("{name}.weights_in.{part}");
        if net.has(&stacked) {
            let both = net.take(&stacked)?;
            let rows = both.shape().first().copied().unwrap_or_default();
            for (projection, rows) in [("gate", 0..rows / 2), ("up", rows / 2..rows)] {
                net.put(format!("{name}.{projection}_proj.{part}"), both.rows(rows)?.cast(both.dtype())?);
            }
        }
    }
    let gate = net.dense(&format!("{name}.gate_proj"), data)?;
    let gate = net.unary(Unary::Silu, gate);
    let hidden = net.dense(&format!("{name}.up_proj"), data)?;
    let hidden = net.multiply(gate, hidden);
    net.dense(&format!("{name}.down_proj"), hidden)
}
