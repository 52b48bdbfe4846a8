//! RT-DETR (Zhao and others, 2023) and its second version. For inference they differ only in two settings.

mod decoder;
mod encoder;

use super::config::Config;
use super::layers::{EPSILON, Window};
use super::net::Net;
use super::resnet::ResNet;
use crate::Result;
use crate::ops::ValueId;

pub(super) const RENAMINGS: &[(&str, &str)] = &[
    ("out_proj", "o_proj"),
    (".mlp.fc", ".fc"),
    ("encoder.encoder.", "encoder.aifi."),
    // The heads are stored under either name, or both.
    ("model.decoder.class_embed", "class_embed"),
    ("model.decoder.bbox_embed", "bbox_embed"),
];

pub(super) fn build(net: &mut Net, config: &Config) -> Result<&'static [&'static str]> {
    let backbone = config.section("backbone_config")?.unwrap_or_default();
    backbone.require::<String, _>("model_type", "rt_detr_resnet")?;
    let stages = ResNet::of_transformers("model.backbone.model.", &backbone)?.stages(net)?;
    let mut maps = Vec::new();
    for (level, stage) in backbone.or("out_indices", vec![2_usize, 3, 4])?.into_iter().enumerate() {
        let &features = stages.get(stage).ok_or_else(|| failure!("the backbone has no stage {stage}"))?;
        maps.push(project(net, &format!("model.encoder_input_proj.{level}"), features, 1, EPSILON)?);
    }
    let maps = encoder::encode(net, config, maps)?;

    let &coarsest = maps.last().ok_or_else(|| failure!("out_indices is empty"))?;
    let epsilon = config.or("batch_norm_eps", EPSILON)?;
    let mut levels = Vec::new();
    for level in 0..config.count("num_feature_levels", 3)?.max(maps.len()) {
        let (source, stride) = maps.get(level).map_or((coarsest, 2), |&map| (map, 1));
        levels.push(project(net, &format!("model.decoder_input_proj.{level}"), source, stride, epsilon)?);
    }
    decoder::decode(net, config, &levels)?;
    Ok(&["logits", "pred_boxes"])
}

fn project(net: &mut Net, name: &str, data: ValueId, stride: usize, epsilon: f64) -> Result<ValueId> {
    let sums = net.conv(&format!("{name}.0"), data, Window::strided(stride))?;
    net.batch_norm(&format!("{name}.1"), sums, epsilon)
}
