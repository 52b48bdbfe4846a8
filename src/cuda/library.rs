//! A call of cuDNN or cuBLASLt, and the recipes that the library has for it.

use super::cublas::{Algorithm, Description, Preference};
use super::cudnn::{Configuration, Engine, Target};
use super::{Convolution, Formula, Lane, Precision, Product, libraries};
use crate::Result;

/// Every array's address is a multiple of this.
pub(super) const ALIGNMENT: u32 = 16;

/// What a call does to its sums.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Epilogue {
    pub has_bias: bool,
    /// Whether a residual is added before the activation.
    pub adds_before: bool,
    pub activation: Formula,
    pub parameters: [f64; 2],
    pub adds_after: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Data,
    Weight,
    Bias,
    Residual,
    Result,
}

impl Role {
    pub const ALL: [Self; 5] = [Self::Data, Self::Weight, Self::Bias, Self::Residual, Self::Result];
}

/// The address for each role, or 0.
pub(super) type Arrays = [u64; Role::ALL.len()];

#[derive(Clone, Debug)]
pub(crate) enum Call {
    Convolve(Convolution),
    Multiply(Product, Epilogue),
}

/// A recipe that a library proposes, and that may yet fail to be built.
pub(super) enum Proposal {
    Configuration(Configuration),
    Algorithm(Algorithm, bool),
}

pub(super) enum Recipe {
    Engine(Engine),
    /// With whether it may use TF32.
    Algorithm(Algorithm, bool),
}

impl Recipe {
    pub fn workspace_len(&self) -> usize {
        match self {
            Self::Engine(engine) => engine.workspace_len,
            Self::Algorithm(algorithm, _) => algorithm.workspace_len,
        }
    }
}

impl Lane {
    /// The order is the same each time, for one GPU and version of the library.
    pub(super) fn proposals(&mut self, call: &Call, allows_tf32: bool) -> Result<Vec<Proposal>> {
        Ok(match call {
            Call::Convolve(convolution) => {
                let configurations = self.dnn()?.target().configurations(convolution, allows_tf32)?;
                configurations.into_iter().map(Proposal::Configuration).collect()
            }
            Call::Multiply(product, epilogue) => {
                let algorithms = self.blas()?.algorithms(product, epilogue, allows_tf32)?;
                algorithms.into_iter().map(|algorithm| Proposal::Algorithm(algorithm, allows_tf32)).collect()
            }
        })
    }

    /// The lane must outlive the recipe, which any lane of the device can run.
    pub(super) fn build(&mut self, proposal: &Proposal) -> Result<Recipe> {
        match proposal {
            Proposal::Configuration(configuration) => {
                self.dnn()?.target().build(configuration).map(Recipe::Engine)
            }
            &Proposal::Algorithm(algorithm, allows_tf32) => Ok(Recipe::Algorithm(algorithm, allows_tf32)),
        }
    }

    pub(super) fn call(
        &mut self,
        call: &Call,
        recipe: &Recipe,
        arrays: Arrays,
        workspace: u64,
    ) -> Result<()> {
        let (stream, workspace) = (self.stream.0, if recipe.workspace_len() > 0 { workspace } else { 0 });
        match (call, recipe) {
            (Call::Convolve(_), Recipe::Engine(engine)) => self.dnn()?.run(engine, arrays, workspace),
            (Call::Multiply(product, epilogue), Recipe::Algorithm(algorithm, allows_tf32)) => {
                self.blas()?.run((product, epilogue, *allows_tf32), algorithm, arrays, workspace, stream)
            }
            _ => unreachable!("a recipe comes from its call's library"),
        }
    }
}

/// What NVIDIA's real libraries say to one way of computing a layer, with no device.
pub struct Rehearsal {
    pub layer: String,
    pub way: &'static str,
    /// Whether cuDNN could build an engine. cuBLASLt checks only the description of a product.
    pub has_engine: Option<bool>,
}

impl Call {
    /// Fails if the library refuses the call's description. `gpu` has a device's properties in cuDNN's JSON.
    pub(super) fn rehearse(&self, gpu: &str, precision: Precision) -> Result<Option<bool>> {
        let allows_tf32 = precision != Precision::Float32;
        libraries::cublas()?;
        match self {
            Self::Convolve(convolution) => {
                libraries::cudnn()?;
                let target = Target::described(gpu)?;
                let configurations = target.configurations(convolution, allows_tf32)?;
                Ok(Some(configurations.iter().any(|configuration| target.build(configuration).is_ok())))
            }
            Self::Multiply(product, epilogue) => {
                Description::new(product, epilogue, allows_tf32, ALIGNMENT.into())?;
                Preference::new(product.real).map(|_| None)
            }
        }
    }
}
