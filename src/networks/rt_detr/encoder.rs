//! Attention within the coarsest map, and then convolutions that mix the maps downwards and upwards.

use crate::Result;
use crate::memory::Block;
use crate::networks::config::Config;
use crate::networks::layers::{EPSILON, Window, grid_of};
use crate::networks::net::{Net, extents, tabulate};
use crate::ops::nn::{Alignment, Interpolation, Nearest, Resize};
use crate::ops::tensor::{Concat, Unary};
use crate::ops::{Builder, ValueId};
use crate::tensor::Tensor;

const BLOCKS_PER_MIX: usize = 3;

struct Mixer {
    activation: Unary,
    epsilon: f64,
}

/// `maps` and the result run from fine to coarse.
pub(super) fn encode(net: &mut Net, config: &Config, mut maps: Vec<ValueId>) -> Result<Vec<ValueId>> {
    for (index, level) in config.or("encode_proj_layers", vec![2_usize])?.into_iter().enumerate() {
        let map = maps.get_mut(level).ok_or_else(|| failure!("encode_proj_layers names no map: {level}"))?;
        *map = attend_within(net, config, &format!("model.encoder.aifi.{index}"), *map)?;
    }
    let mixer = Mixer {
        activation: config.activation("activation_function", Unary::Silu)?,
        epsilon: config.or("batch_norm_eps", EPSILON)?,
    };
    for (index, level) in (1..maps.len()).rev().enumerate() {
        maps[level] = mixer.convolve(net, &format!("model.encoder.lateral_convs.{index}"), maps[level], 1)?;
        let doubled = net.shaped([maps[level]], |builder, [map]| {
            let [_, _, height, width] = extents(builder, map)?;
            let nearest = Interpolation::Nearest(Nearest::Floor);
            builder.emit(Resize::planar([2 * height, 2 * width], nearest, Alignment::Origins), &[map])
        });
        maps[level - 1] =
            mixer.mix(net, &format!("model.encoder.fpn_blocks.{index}"), [doubled, maps[level - 1]])?;
    }
    for level in 1..maps.len() {
        let halved = mixer.convolve(
            net,
            &format!("model.encoder.downsample_convs.{}", level - 1),
            maps[level - 1],
            2,
        )?;
        maps[level] =
            mixer.mix(net, &format!("model.encoder.pan_blocks.{}", level - 1), [halved, maps[level]])?;
    }
    Ok(maps)
}

fn attend_within(net: &mut Net, config: &Config, name: &str, map: ValueId) -> Result<ValueId> {
    config.require::<bool, _>("normalize_before", false)?;
    ensure!(config.get::<Vec<usize>>("eval_size")?.is_none(), "eval_size is not supported");
    let (heads, epsilon) =
        (config.count("encoder_attention_heads", 8)?, config.or("layer_norm_eps", EPSILON)?);
    let activation = config.activation("encoder_activation_function", Unary::Gelu)?;
    let temperature = config.or("positional_encoding_temperature", 10_000.0)?;
    let places = net.shaped([map], move |builder, [map]| position_code(builder, map, temperature));
    let mut x = net.tokens(map);
    for layer in 0..config.or("encoder_layers", 1_usize)? {
        let (name, placed) = (format!("{name}.layers.{layer}"), net.add(x, places));
        let heard = net.attention(&format!("{name}.self_attn"), [placed, placed, x], heads)?;
        x = net.add_and_norm(&format!("{name}.self_attn_layer_norm"), x, heard, epsilon)?;
        let update = net.feed_forward(&name, x, activation)?;
        x = net.add_and_norm(&format!("{name}.final_layer_norm"), x, update, epsilon)?;
    }
    Ok(net.shaped([x, map], |builder, [tokens, map]| {
        let [batch, channels, height, width] = extents(builder, map)?;
        let pixels = builder.reshape(tokens, &[batch, height, width, channels])?;
        builder.transpose(pixels, &[0, 3, 1, 2])
    }))
}

/// The sines and then the cosines of each cell's row, and those of its column.
fn position_code(builder: &mut dyn Builder, map: ValueId, temperature: f64) -> Result<ValueId> {
    let [_, channels, height, width] = extents(builder, map)?;
    let (half, waves) = (channels / 2, (channels / 4).max(1));
    let mut code = |cells: usize| {
        tabulate(builder, &[cells, half], |at| {
            let angle = (at / half) as f64 / temperature.powf((at % waves) as f64 / waves as f64);
            if at % half < waves { angle.sin() } else { angle.cos() }
        })
    };
    let codes = [code(height)?, code(width)?];
    grid_of(builder, codes)
}

impl Mixer {
    fn convolve(&self, net: &mut Net, name: &str, data: ValueId, stride: usize) -> Result<ValueId> {
        let sums = net.conv(&format!("{name}.conv"), data, Window::strided(stride))?;
        let normalised = net.batch_norm(&format!("{name}.norm"), sums, self.epsilon)?;
        Ok(net.unary(self.activation, normalised))
    }

    fn mix(&self, net: &mut Net, name: &str, maps: [ValueId; 2]) -> Result<ValueId> {
        let joined = net.apply(Concat { axis: 1 }, &maps);
        let mut deep = self.convolve(net, &format!("{name}.conv1"), joined, 1)?;
        for block in (0..BLOCKS_PER_MIX).map(|block| format!("{name}.bottlenecks.{block}")) {
            self.merge_branches(net, &block)?;
            let sums = net.conv(&block, deep, Window::strided(1))?;
            deep = net.unary(self.activation, sums);
        }
        let shallow = self.convolve(net, &format!("{name}.conv2"), joined, 1)?;
        let (sum, last) = (net.add(deep, shallow), format!("{name}.conv3"));
        if net.has(&format!("{last}.conv.weight")) { self.convolve(net, &last, sum, 1) } else { Ok(sum) }
    }

    /// A block adds a normalised 3x3 and a normalised 1x1 convolution. Together they are one 3x3 with a bias.
    fn merge_branches(&self, net: &mut Net, block: &str) -> Result<()> {
        let shape = net.shape_of(&format!("{block}.conv1.conv.weight"))?;
        let [outputs, inputs @ (1..), 3, 3] = shape[..] else {
            bail!("{block}.conv1.conv.weight is no 3x3 filter")
        };
        let (mut weight, mut bias) =
            (Block::<f32>::zeroed(outputs * inputs * 9)?, Block::<f32>::zeroed(outputs)?);
        for (branch, taps) in [("conv1", 0..9), ("conv2", 4..5)] {
            let mut take = |part: &str, count: usize| {
                let name = format!("{block}.{branch}.{part}");
                let values = net.take(&name)?.to_block::<f32>()?;
                ensure!(values.len() == count, "the tensor {name} has {} values, not {count}", values.len());
                Ok(values)
            };
            let filters = take("conv.weight", outputs * inputs * taps.len())?;
            let (gamma, beta) = (take("norm.weight", outputs)?, take("norm.bias", outputs)?);
            let (mean, variance) = (take("norm.running_mean", outputs)?, take("norm.running_var", outputs)?);
            let scale = |output: usize| gamma[output] / (variance[output] + self.epsilon as f32).sqrt();
            (0..outputs).for_each(|output| bias[output] += beta[output] - mean[output] * scale(output));
            for (index, (merged, window)) in weight.chunks_mut(9).zip(filters.chunks(taps.len())).enumerate()
            {
                let scale = scale(index / inputs);
                merged[taps.clone()].iter_mut().zip(window).for_each(|(sum, tap)| *sum += tap * scale);
            }
        }
        net.put(format!("{block}.weight"), Tensor::from_block(&shape, weight)?);
        net.put(format!("{block}.bias"), Tensor::from_block(&[outputs], bias)?);
        Ok(())
    }
}
