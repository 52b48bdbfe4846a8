//! DETR (Carion and others, 2020), for any batch size and any shape of photo.

use std::f64::consts::TAU;

use super::config::Config;
use super::layers::{EPSILON, Window, grid_of};
use super::net::{Net, extents, tabulate};
use super::resnet::ResNet;
use crate::Result;
use crate::ops::tensor::Unary;
use crate::ops::{Builder, ValueId};
use crate::tensor::DType;

pub(super) const RENAMINGS: &[(&str, &str)] = &[
    ("backbone.conv_encoder.", "backbone."),
    ("._backbone.", "."),
    ("out_proj", "o_proj"),
    (".mlp.fc", ".fc"),
];

const BACKBONE: &str = "model.backbone.model.";
/// The longest wave of the position code is this many times the shortest.
const TEMPERATURE: f64 = 10_000.0;

pub(super) fn build(net: &mut Net, config: &Config) -> Result<&'static [&'static str]> {
    config.require::<String, _>("position_embedding_type", "sine")?;
    let activation = config.activation("activation_function", Unary::Relu)?;
    let stages = backbone(config)?.stages(net)?;
    let features = net.conv("model.input_projection", stages[stages.len() - 1], Window::strided(1))?;
    let places = net.shaped([features], |builder, [features]| position_code(builder, features));

    let mut memory = net.tokens(features);
    let heads = config.count("encoder_attention_heads", 8)?;
    for layer in 0..config.count("encoder_layers", 6)? {
        let (name, placed) = (format!("model.encoder.layers.{layer}"), net.add(memory, places));
        memory = attend(net, &format!("{name}.self_attn"), memory, [placed, placed, memory], heads)?;
        memory = think(net, &name, memory, activation)?;
    }
    net.named("encoder_last_hidden_state", memory);

    let (queries, placed_memory) =
        (net.weight("model.query_position_embeddings.weight")?, net.add(memory, places));
    let mut x = net.shaped([memory, queries], |builder, [memory, queries]| {
        let ([batch, _, _], [count, width]) = (extents(builder, memory)?, extents(builder, queries)?);
        builder.fill(0.0, &[batch, count, width], DType::F32)
    });
    let heads = config.count("decoder_attention_heads", 8)?;
    for layer in 0..config.count("decoder_layers", 6)? {
        let (name, placed) = (format!("model.decoder.layers.{layer}"), net.add(x, queries));
        x = attend(net, &format!("{name}.self_attn"), x, [placed, placed, x], heads)?;
        let placed = net.add(x, queries);
        x = attend(net, &format!("{name}.encoder_attn"), x, [placed, placed_memory, memory], heads)?;
        x = think(net, &name, x, activation)?;
    }
    let decoded = net.layer_norm("model.decoder.layernorm", x, EPSILON)?;
    net.named("last_hidden_state", decoded);

    let logits = net.dense("class_labels_classifier", decoded)?;
    net.named("logits", logits);
    let boxes = net.perceptron("bbox_predictor", decoded, 3)?;
    let boxes = net.unary(Unary::Sigmoid, boxes);
    net.named("pred_boxes", boxes);
    Ok(&["logits", "pred_boxes"])
}

/// transformers 4 names a timm backbone at the top, and transformers 5 in a section of its own.
fn backbone(config: &Config) -> Result<ResNet> {
    let (name, settings) = match config.section("backbone_config")? {
        Some(section) => match &*section.need::<String>("model_type")? {
            "resnet" => return ResNet::of_transformers(BACKBONE, &section),
            "timm_backbone" => (section.need("backbone")?, section),
            other => bail!("the backbone {other} is not supported"),
        },
        None => (
            config.or("backbone", "resnet50".to_owned())?,
            config.section("backbone_kwargs")?.unwrap_or_default(),
        ),
    };
    let is_legacy_dilated = config.section("backbone_config")?.is_none() && config.or("dilation", false)?;
    let stride = settings.or("output_stride", if is_legacy_dilated { 16 } else { 32 })?;
    ensure!([16, 32].contains(&stride), "an output_stride of {stride} is not supported");
    ResNet::of_timm(BACKBONE, &name, stride == 16)
}

fn attend(net: &mut Net, name: &str, stream: ValueId, inputs: [ValueId; 3], heads: usize) -> Result<ValueId> {
    let heard = net.attention(name, inputs, heads)?;
    net.add_and_norm(&format!("{name}_layer_norm"), stream, heard, EPSILON)
}

fn think(net: &mut Net, name: &str, stream: ValueId, activation: Unary) -> Result<ValueId> {
    let update = net.feed_forward(name, stream, activation)?;
    net.add_and_norm(&format!("{name}.final_layer_norm"), stream, update, EPSILON)
}

/// Sines and cosines in turn, of how far down and how far across each cell lies.
fn position_code(builder: &mut dyn Builder, features: ValueId) -> Result<ValueId> {
    let [_, channels, height, width] = extents(builder, features)?;
    let half = channels / 2;
    let mut code = |cells: usize| {
        tabulate(builder, &[cells, half], |at| {
            let (turn, wave) = ((at / half + 1) as f64 / (cells as f64 + 1e-6), at % half);
            let angle = TAU * turn / TEMPERATURE.powf((wave / 2 * 2) as f64 / half as f64);
            if wave.is_multiple_of(2) { angle.sin() } else { angle.cos() }
        })
    };
    let codes = [code(height)?, code(width)?];
    grid_of(builder, codes)
}
