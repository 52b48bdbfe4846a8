//! Architectures that are built from the `config.json` and the tensors of a model on the Hugging Face hub.
//!
//! Each takes `pixel_values`, a batch of normalised channels-first photos, and names its outputs as transformers does.

#![forbid(unsafe_code)]

mod config;
mod detr;
mod layers;
mod net;
mod resnet;
mod rt_detr;
mod vit;

use config::Config;
use net::Net;

use crate::Result;
use crate::graph::Graph;
use crate::ops::ValueId;
use crate::tensor::files::Contents;

pub const INPUT: &str = "pixel_values";

struct Architecture {
    model_type: &'static str,
    /// Each release of transformers has its own names for some tensors. These replacements make them one.
    renamings: &'static [(&'static str, &'static str)],
    /// Gives the outputs' names. The first is the main one.
    build: fn(&mut Net, &Config) -> Result<&'static [&'static str]>,
}

/// What a configuration of timm's is, which has no `model_type`.
const TIMM: &str = "timm";

const ARCHITECTURES: [Architecture; 7] = [
    Architecture { model_type: "detr", renamings: detr::RENAMINGS, build: detr::build },
    Architecture { model_type: "rt_detr", renamings: rt_detr::RENAMINGS, build: rt_detr::build },
    Architecture { model_type: "rt_detr_v2", renamings: rt_detr::RENAMINGS, build: rt_detr::build },
    Architecture { model_type: "resnet", renamings: &[("resnet.", "")], build: resnet::of_transformers },
    Architecture { model_type: TIMM, renamings: &[("timm_model.", "")], build: resnet::of_timm },
    Architecture { model_type: "vit", renamings: vit::RENAMINGS, build: vit::vit },
    Architecture { model_type: "dinov2", renamings: vit::RENAMINGS, build: vit::dinov2 },
];

pub struct Network {
    graph: Graph,
    outputs: &'static [&'static str],
    layers: Vec<(String, ValueId)>,
}

impl Network {
    /// Refuses an architecture that is not built in, before anyone fetches its weights.
    pub fn check(config: &[u8]) -> Result<()> {
        architecture(&Config::parse(config)?).map(drop)
    }

    pub fn build(config: &[u8], tensors: Contents) -> Result<Self> {
        let config = Config::parse(config)?;
        let architecture = architecture(&config)?;
        let mut net = Net::new(tensors, architecture.renamings);
        let outputs = (architecture.build)(&mut net, &config)?;
        let (graph, layers) = net.finish()?;
        Ok(Self { graph, outputs, layers })
    }

    pub fn outputs(&self) -> &'static [&'static str] {
        self.outputs
    }

    /// Whatever can be asked for as an output: those above, and the layers by the names of their weights.
    pub fn layer_names(&self) -> impl Iterator<Item = &str> {
        self.layers.iter().map(|(name, _)| &**name)
    }

    /// The graph with its weights, for [`Model::open`](crate::plan::Model::open).
    pub fn into_graph(mut self, outputs: &[&str]) -> Result<Graph> {
        let find = |wanted: &&str| {
            let layer = self.layers.iter().rfind(|(name, _)| name == wanted);
            layer
                .map(|&(_, id)| id)
                .ok_or_else(|| failure!("the network has no output or layer named '{wanted}'"))
        };
        self.graph.outputs = outputs.iter().map(find).collect::<Result<_>>()?;
        Ok(self.graph)
    }
}

fn architecture(config: &Config) -> Result<&'static Architecture> {
    let (model_type, name) = match config.get::<String>("architecture")? {
        Some(name) if resnet::is_timm_resnet(&name) => (TIMM.to_owned(), name),
        Some(name) => (String::new(), name),
        None => config.need::<String>("model_type").map(|name| (name.clone(), name))?,
    };
    ARCHITECTURES.iter().find(|known| known.model_type == model_type).ok_or_else(|| {
        failure!(
            "the architecture '{name}' is not built in, as DETR, RT-DETR, ResNet, ViT and DINOv2 are. \
             Export it to ONNX, with `optimum-cli export onnx --model MODEL FOLDER`, and open that folder"
        )
    })
}
