//! The precisions in which a float32 model can run, on any device.

use std::str::FromStr;

use crate::{Error, Result};

/// How convolutions and matrix products multiply float32 values. They always add in float32.
#[derive(Clone, Copy, Debug, Default, Eq, Hash, PartialEq)]
pub enum Precision {
    #[default]
    Float32,
    Tf32,
    Float16,
    BFloat16,
}

impl Precision {
    const ALL: [Self; 4] = [Self::Float32, Self::Tf32, Self::Float16, Self::BFloat16];

    pub fn name(self) -> &'static str {
        match self {
            Self::Float32 => "float32",
            Self::Tf32 => "tf32",
            Self::Float16 => "float16",
            Self::BFloat16 => "bfloat16",
        }
    }
}

impl FromStr for Precision {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Self::ALL.into_iter().find(|precision| precision.name() == name).ok_or_else(|| {
            failure!("the precision is '{name}', not one of {}", Self::ALL.map(Self::name).join(", "))
        })
    }
}
