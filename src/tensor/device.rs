//! Dense tensors in a GPU's memory. Writes are queued on the device's array lane, and reads wait for it.

use std::sync::Arc;

use bytemuck::bytes_of_mut;

use super::{DType, Spec, Tensor, ViewMut};
use crate::Result;
use crate::cuda::{Addresses, Buffer, Device, Lane, Launch, Slot};

/// NVIDIA's libraries read in pieces of this many bytes.
const LIBRARY_ALIGNMENT: u64 = 16;

pub type DeviceTensor = Tensor<Buffer>;

impl DeviceTensor {
    /// A tensor with arbitrary elements.
    pub(crate) fn allocate(device: &'static Device, spec: Spec) -> Result<Self> {
        Ok(Self::over(Arc::new(Buffer::new(device, spec.byte_len())?), spec))
    }

    pub(crate) fn from_buffer(bytes: Buffer, spec: Spec) -> Result<Self> {
        ensure!(bytes.len() == spec.byte_len(), "{bytes:?} do not make a {spec} array");
        Ok(Self::over(Arc::new(bytes), spec))
    }

    pub fn filled(device: &'static Device, spec: Spec, value: f64) -> Result<Self> {
        let tensor = Self::allocate(device, spec)?;
        tensor.fill(value)?;
        Ok(tensor)
    }

    pub fn uploaded(device: &'static Device, source: &Tensor) -> Result<Self> {
        let tensor = Self::allocate(device, source.spec().clone())?;
        tensor.upload(source)?;
        Ok(tensor)
    }

    pub fn device(&self) -> &'static Device {
        self.storage.device()
    }

    pub(crate) fn address(&self) -> u64 {
        self.storage.address() + self.byte_range().start as u64
    }

    /// Waits for the work that writes the elements.
    pub fn download(&self) -> Result<Tensor> {
        Tensor::build(self.spec().clone(), |copy| {
            self.device().array_lane().download(self.address(), copy.bytes)
        })
    }

    /// Overwrites the elements with those of `source`, which may have another dtype.
    pub fn upload(&self, source: &Tensor) -> Result<()> {
        self.check_copy_of(source.shape())?;
        let source = if source.dtype() == self.dtype() { source } else { &source.cast(self.dtype())? };
        source.read(|view| self.device().array_lane().upload(self.address(), view.bytes))
    }

    pub fn fill(&self, value: f64) -> Result<()> {
        let launch = fill_launch(Slot::Output(0), self.spec().count(), self.dtype(), value);
        self.device()
            .array_lane()
            .launch(&launch, &Addresses { inputs: &[], outputs: &[self.address()], scratch: 0 })
    }

    /// A copy with its own storage.
    pub fn converted(&self, dtype: DType) -> Result<Self> {
        self.convert_on(&mut self.device().array_lane(), dtype)
    }

    /// Overwrites the elements with those of `source`, which may overlap them, or have another dtype or device.
    pub fn assign(&self, source: &Self) -> Result<()> {
        self.check_copy_of(source.shape())?;
        if source.device() != self.device() {
            return self.upload(&source.download()?);
        }
        let lane = &mut self.device().array_lane();
        let source =
            if self.shares_storage(source) { &source.convert_on(lane, source.dtype())? } else { source };
        self.assign_on(lane, source)
    }

    /// `source` has the same shape and other storage.
    pub(crate) fn assign_on(&self, lane: &mut Lane, source: &Self) -> Result<()> {
        if source.dtype() == self.dtype() {
            return lane.copy(source.address(), self.address(), self.spec().byte_len());
        }
        let (output, input) = ((Slot::Output(0), self.dtype().id()), (Slot::Input(0), source.dtype().id()));
        let addresses = Addresses { inputs: &[source.address()], outputs: &[self.address()], scratch: 0 };
        lane.launch(&Launch::cast(output, input, self.spec().count()), &addresses)
    }

    /// The tensor itself or, for a view that starts at an awkward address, a copy.
    pub(crate) fn aligned(&self, lane: &mut Lane) -> Result<Self> {
        if self.address().is_multiple_of(LIBRARY_ALIGNMENT) {
            Ok(self.clone())
        } else {
            self.convert_on(lane, self.dtype())
        }
    }

    fn convert_on(&self, lane: &mut Lane, dtype: DType) -> Result<Self> {
        let copy = Self::allocate(self.device(), Spec::new(self.shape(), dtype)?)?;
        copy.assign_on(lane, self)?;
        Ok(copy)
    }
}

pub(crate) fn fill_launch(output: Slot, count: usize, dtype: DType, value: f64) -> Launch {
    let mut bits = 0_u64;
    ViewMut { shape: &[], dtype, bytes: &mut bytes_of_mut(&mut bits)[..dtype.size()] }.fill(value);
    Launch::fill(output, count, dtype.size(), bits)
}
