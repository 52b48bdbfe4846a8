//! The settings of a `config.json`. transformers leaves out those that have their default.

use std::fmt::Debug;

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::ops::tensor::Unary;
use crate::{Error, Result};

/// No count of layers, heads or points comes near this. It keeps their products from overflowing.
const MAX_COUNT: usize = 4096;

#[derive(Default)]
pub(super) struct Config(Map<String, Value>);

impl Config {
    pub fn parse(json: &[u8]) -> Result<Self> {
        serde_json::from_slice(json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json))
            .map(Self)
            .map_err(Error::failed)
    }

    /// `null` counts as absent.
    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let given = self.0.get(key).filter(|value| !value.is_null());
        given.map(|value| T::deserialize(value).map_err(|error| failure!("{key}: {error}"))).transpose()
    }

    pub fn need<T: DeserializeOwned>(&self, key: &str) -> Result<T> {
        self.get(key)?.ok_or_else(|| failure!("the configuration has no {key}"))
    }

    pub fn or<T: DeserializeOwned>(&self, key: &str, default: T) -> Result<T> {
        Ok(self.get(key)?.unwrap_or(default))
    }

    pub fn count(&self, key: &str, default: usize) -> Result<usize> {
        let count = self.or(key, default)?;
        ensure!((1..=MAX_COUNT).contains(&count), "{key} is {count}, but must be from 1 to {MAX_COUNT}");
        Ok(count)
    }

    pub fn section(&self, key: &str) -> Result<Option<Self>> {
        Ok(self.get(key)?.map(Self))
    }

    /// Refuses any other value than the one that is built.
    pub fn require<T: DeserializeOwned + Debug + PartialEq<S>, S: Debug>(
        &self,
        key: &str,
        built: S,
    ) -> Result<()> {
        match self.get::<T>(key)? {
            Some(other) if other != built => bail!("{key} is {other:?}, and only {built:?} is supported"),
            _ => Ok(()),
        }
    }

    pub fn activation(&self, key: &str, default: Unary) -> Result<Unary> {
        Ok(match self.get::<String>(key)?.as_deref() {
            None => default,
            Some("relu") => Unary::Relu,
            Some("gelu" | "gelu_python") => Unary::Gelu,
            Some("gelu_new" | "gelu_pytorch_tanh") => Unary::GeluTanh,
            Some("silu" | "swish") => Unary::Silu,
            Some("tanh") => Unary::Tanh,
            Some(other) => bail!("{key} is \"{other}\", which is not supported"),
        })
    }
}
