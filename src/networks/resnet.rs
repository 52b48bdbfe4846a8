//! ResNet (He and others, 2015), as a classifier and as a detector's backbone. Its tensors show how deep it is.

use super::config::Config;
use super::layers::{EPSILON, Window};
use super::net::{Net, extents};
use crate::Result;
use crate::ops::ValueId;
use crate::ops::nn::{Channels, Padding, Pool, Pooling, Rounding, Sliding, Windows};
use crate::ops::tensor::Unary;

pub(super) struct ResNet {
    /// What all its tensors' names start with.
    root: &'static str,
    library: Library,
    activation: Unary,
    first_stage_halves: bool,
    /// Whether a bottleneck's first convolution has the stride, and not its second.
    halves_early: bool,
    /// Whether the last stage widens its windows where it would have halved the size.
    dilates: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Library {
    Timm,
    Transformers,
}

/// The names of a convolution and of the normalisation that follows it.
type Unit = [String; 2];

/// Other variants, such as those that blur before they halve, cannot be told from their tensors.
pub(super) fn is_timm_resnet(name: &str) -> bool {
    let letters: String = name.chars().filter(|letter| !letter.is_ascii_digit()).collect();
    ["resnet", "resnetd", "wide_resnet_", "resnext_xd", "resnextd_xd"].contains(&&*letters)
}

pub(super) fn of_transformers(net: &mut Net, config: &Config) -> Result<&'static [&'static str]> {
    ResNet::of_transformers("", config)?.classifier(net, "classifier.1")
}

pub(super) fn of_timm(net: &mut Net, config: &Config) -> Result<&'static [&'static str]> {
    config.require::<String, _>("global_pool", "avg")?;
    config.require::<serde_json::Map<_, _>, _>("model_args", serde_json::Map::new())?;
    ResNet::of_timm("", &config.need::<String>("architecture")?, false)?.classifier(net, "fc")
}

impl ResNet {
    pub fn of_timm(root: &'static str, name: &str, dilates: bool) -> Result<Self> {
        ensure!(is_timm_resnet(name), "the backbone {name} is not supported");
        let (library, activation) = (Library::Timm, Unary::Relu);
        Ok(Self { root, library, activation, first_stage_halves: false, halves_early: false, dilates })
    }

    pub fn of_transformers(root: &'static str, config: &Config) -> Result<Self> {
        Ok(Self {
            root,
            library: Library::Transformers,
            activation: config.activation("hidden_act", Unary::Relu)?,
            first_stage_halves: config.or("downsample_in_first_stage", false)?,
            halves_early: config.or("downsample_in_bottleneck", false)?,
            dilates: false,
        })
    }

    fn classifier(&self, net: &mut Net, head: &str) -> Result<&'static [&'static str]> {
        let stages = self.stages(net)?;
        let features = net.named("last_hidden_state", stages[stages.len() - 1]);
        let average = Pooling::Average { counts_padding: false };
        let pooled = net
            .apply(Pool { pooling: average, windows: Windows::Whole, layout: Channels::First }, &[features]);
        let pooled = net.shaped([pooled], |builder, [pooled]| {
            let [batch, channels, _, _] = extents(builder, pooled)?;
            builder.reshape(pooled, &[batch, channels])
        });
        net.named("pooler_output", pooled);
        if !net.has(&format!("{head}.weight")) {
            return Ok(&["last_hidden_state", "pooler_output"]);
        }
        let logits = net.dense(head, pooled)?;
        net.named("logits", logits);
        Ok(&["logits"])
    }

    /// What the stem gives, and then each stage.
    pub fn stages(&self, net: &mut Net) -> Result<Vec<ValueId>> {
        let mut x = net.photos();
        let stem = self.stem(net);
        ensure!(!stem.is_empty(), "the weights lack the first convolution of a ResNet");
        for (index, unit) in stem.iter().enumerate() {
            x = convolve(net, unit, x, Window::strided(if index == 0 { 2 } else { 1 }))?;
            x = net.unary(self.activation, x);
        }
        let mut stages = vec![pool(net, x, Pooling::Max, 3, Rounding::Down)?];
        for stage in 0.. {
            let exists = |block: &usize| !self.units(net, &self.block_name(stage, *block)).is_empty();
            let blocks = (0..).take_while(exists).count();
            if blocks == 0 {
                break;
            }
            let x = (0..blocks).try_fold(stages[stage], |x, block| self.block(net, stage, block, x))?;
            stages.push(x);
        }
        Ok(stages)
    }

    fn block(&self, net: &mut Net, stage: usize, block: usize, input: ValueId) -> Result<ValueId> {
        let (name, is_dilated) = (self.block_name(stage, block), self.dilates && stage == 3);
        let stride = if block == 0 && !is_dilated && (stage > 0 || self.first_stage_halves) { 2 } else { 1 };
        let units = self.units(net, &name);
        let wide = usize::from(units.len() == 3);
        let strided = if self.halves_early { 0 } else { wide };
        let (mut x, mut channels) = (input, 0);
        for (index, unit) in units.iter().enumerate() {
            let shape = net.shape_of(&format!("{}.weight", unit[0]))?;
            let &[outputs, group_inputs @ (1..), _, _] = &shape[..] else {
                bail!("{}.weight is no filter", unit[0])
            };
            let window = Window {
                stride: if index == strided { stride } else { 1 },
                dilation: if is_dilated && (block > 0 || index > wide) { 2 } else { 1 },
                groups: (channels / group_inputs).max(1),
            };
            x = if index == 0 { x } else { net.unary(self.activation, x) };
            (x, channels) = (convolve(net, unit, x, window)?, outputs);
        }
        let shortcut = match self.shortcuts(&name).into_iter().enumerate().find(|(_, unit)| exists(net, unit))
        {
            None => input,
            Some((0, unit)) => convolve(net, &unit, input, Window::strided(stride))?,
            Some((_, unit)) => {
                ensure!(!is_dilated, "dilation is not supported where a shortcut averages");
                let average = Pooling::Average { counts_padding: false };
                let halved = if stride == 1 { input } else { pool(net, input, average, 2, Rounding::Up)? };
                convolve(net, &unit, halved, Window::strided(1))?
            }
        };
        let sum = net.add(x, shortcut);
        let output = net.unary(self.activation, sum);
        Ok(net.named(&name, output))
    }

    /// One wide convolution, or three narrow ones.
    fn stem(&self, net: &Net) -> Vec<Unit> {
        let root = self.root;
        let candidates = match self.library {
            Library::Timm => [("1", "bn1"), ("1.0", "conv1.1"), ("1.3", "conv1.4"), ("1.6", "bn1")]
                .map(|(conv, norm)| [format!("{root}conv{conv}"), format!("{root}{norm}")]),
            Library::Transformers => {
                ["", ".0", ".1", ".2"].map(|index| paired(&format!("{root}embedder.embedder{index}")))
            }
        };
        candidates.into_iter().filter(|unit| exists(net, unit)).collect()
    }

    fn block_name(&self, stage: usize, block: usize) -> String {
        match self.library {
            Library::Timm => format!("{}layer{}.{block}", self.root, stage + 1),
            Library::Transformers => format!("{}encoder.stages.{stage}.layers.{block}", self.root),
        }
    }

    /// Two in a basic block, and three in a bottleneck.
    fn units(&self, net: &Net, block: &str) -> Vec<Unit> {
        let unit = |index: usize| match self.library {
            Library::Timm => [format!("{block}.conv{}", index + 1), format!("{block}.bn{}", index + 1)],
            Library::Transformers => paired(&format!("{block}.layer.{index}")),
        };
        (0..3).map(unit).take_while(|unit| exists(net, unit)).collect()
    }

    /// The shortcut that has the stride, and the one that follows an average.
    fn shortcuts(&self, block: &str) -> [Unit; 2] {
        match self.library {
            Library::Timm => {
                [0, 1].map(|first| [first, first + 1].map(|index| format!("{block}.downsample.{index}")))
            }
            Library::Transformers => ["", ".1"].map(|index| paired(&format!("{block}.shortcut{index}"))),
        }
    }
}

fn paired(name: &str) -> Unit {
    [format!("{name}.convolution"), format!("{name}.normalization")]
}

fn exists(net: &Net, [conv, _]: &Unit) -> bool {
    net.has(&format!("{conv}.weight"))
}

fn convolve(net: &mut Net, [conv, norm]: &Unit, data: ValueId, window: Window) -> Result<ValueId> {
    let sums = net.conv(conv, data, window)?;
    net.batch_norm(norm, sums, EPSILON)
}

/// Halves the size.
fn pool(net: &mut Net, data: ValueId, pooling: Pooling, side: usize, rounding: Rounding) -> Result<ValueId> {
    let sliding = Sliding::new(&[side; 2], &[2; 2], &[], &[Padding::even((side - 1) / 2); 2])?;
    Ok(net.apply(
        Pool { pooling, windows: Windows::Sliding(sliding, rounding), layout: Channels::First },
        &[data],
    ))
}
