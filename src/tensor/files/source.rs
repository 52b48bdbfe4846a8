//! Reading from a stream whose length is known, so that a false size is refused before it is allocated.

use std::io::Read;

use bytemuck::Pod;

use crate::memory::Block;
use crate::tensor::{DType, Spec, Tensor};
use crate::{Error, Result};

pub struct Source<'a> {
    reader: &'a mut dyn Read,
    remaining: u64,
}

impl<'a> Source<'a> {
    pub fn new(reader: &'a mut dyn Read, len: u64) -> Self {
        Self { reader, remaining: len }
    }

    pub fn remaining(&self) -> u64 {
        self.remaining
    }

    /// Row-major, little-endian elements.
    pub fn tensor(&mut self, spec: Spec) -> Result<Tensor> {
        let mut bytes = self.block::<u8>(spec.byte_len())?;
        if spec.dtype() == DType::Bool {
            // Other programs take any byte but 0 as true, and our kernels count on 1.
            bytes.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
        }
        Tensor::from_bytes(bytes, spec)
    }

    pub fn block<T: Pod>(&mut self, len: usize) -> Result<Block<T>> {
        self.consume(len.saturating_mul(size_of::<T>()))?;
        let mut block = Block::for_overwrite(len)?;
        self.reader.read_exact(bytemuck::cast_slice_mut(&mut block)).map_err(Error::failed)?;
        Ok(block)
    }

    /// Little-endian, like every processor that we build for.
    pub fn number<T: Pod>(&mut self) -> Result<T> {
        const { assert!(cfg!(target_endian = "little")) };
        self.consume(size_of::<T>())?;
        let mut number = T::zeroed();
        self.reader.read_exact(bytemuck::bytes_of_mut(&mut number)).map_err(Error::failed)?;
        Ok(number)
    }

    fn consume(&mut self, bytes: usize) -> Result<()> {
        let left = self.remaining;
        ensure!(
            bytes as u64 <= left,
            "the file is truncated or corrupt: {bytes} bytes are needed and {left} are left"
        );
        self.remaining -= bytes as u64;
        Ok(())
    }
}
