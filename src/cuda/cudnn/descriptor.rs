//! The objects of cuDNN's backend API, which are all made alike: created, given attributes, and finalized.

use std::ffi::c_void;
use std::ptr;
use std::sync::Arc;

use cudarc::cudnn::sys::{
    self, cudnnBackendAttributeName_t as Name, cudnnBackendAttributeType_t as Type,
    cudnnBackendAttributeType_t::*, cudnnBackendDescriptorType_t as Kind,
};

use crate::Result;
use crate::cuda::device::{Raw, message};

pub(super) struct Descriptor {
    raw: Raw<c_void>,
    /// Those that it refers to, which cuDNN needs to outlive it.
    parts: Vec<Arc<Descriptor>>,
}

/// The type of an attribute's elements.
///
/// # Safety
/// It has the size and the layout that cuDNN gives `TYPE`.
pub(super) unsafe trait Element: Copy {
    const TYPE: Type;
}

/// A `cudnnBackendNumericalNote_t`. Newer libraries know more of them than an enum could.
#[derive(Clone, Copy, Default, PartialEq)]
#[repr(transparent)]
pub(super) struct Note(pub u32);

macro_rules! elements {
    ($($element:ty => $type:ident,)+) => {$(
        // SAFETY: the pairs are those of cuDNN's manual.
        unsafe impl Element for $element {
            const TYPE: Type = $type;
        }
    )+};
}

elements! {
    bool => CUDNN_TYPE_BOOLEAN,
    u8 => CUDNN_TYPE_CHAR,
    i64 => CUDNN_TYPE_INT64,
    f32 => CUDNN_TYPE_FLOAT,
    f64 => CUDNN_TYPE_DOUBLE,
    *mut c_void => CUDNN_TYPE_VOID_PTR,
    Note => CUDNN_TYPE_NUMERICAL_NOTE,
    sys::cudnnHandle_t => CUDNN_TYPE_HANDLE,
    sys::cudnnDataType_t => CUDNN_TYPE_DATA_TYPE,
    sys::cudnnConvolutionMode_t => CUDNN_TYPE_CONVOLUTION_MODE,
    sys::cudnnPointwiseMode_t => CUDNN_TYPE_POINTWISE_MODE,
    sys::cudnnNanPropagation_t => CUDNN_TYPE_NAN_PROPOGATION,
    sys::cudnnBackendHeurMode_t => CUDNN_TYPE_HEUR_MODE,
}

impl Descriptor {
    pub fn new(kind: Kind) -> Result<Self> {
        let mut raw = ptr::null_mut();
        // SAFETY: it writes only `raw`.
        check(unsafe { sys::cudnnBackendCreateDescriptor(kind, &mut raw) })?;
        Ok(Self { raw: Raw(raw), parts: Vec::new() })
    }

    pub fn raw(&self) -> *mut c_void {
        self.raw.0
    }

    pub fn with<E: Element>(self, name: Name, elements: &[E]) -> Result<Self> {
        self.set(name, E::TYPE, elements).map(|()| self)
    }

    pub fn with_part(self, name: Name, part: &Arc<Self>) -> Result<Self> {
        self.with_parts(name, std::slice::from_ref(part))
    }

    pub fn with_parts(mut self, name: Name, parts: &[Arc<Self>]) -> Result<Self> {
        self.parts.extend_from_slice(parts);
        let raws = Vec::from_iter(parts.iter().map(|part| part.raw()));
        self.set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, &raws).map(|()| self)
    }

    pub fn finalized(self) -> Result<Arc<Self>> {
        // SAFETY: it and its parts are alive.
        check(unsafe { sys::cudnnBackendFinalize(self.raw()) }).map(|()| Arc::new(self))
    }

    /// The first `most` elements of an attribute.
    pub fn elements<E: Element + Default>(&self, name: Name, most: usize) -> Result<Vec<E>> {
        let mut elements = vec![E::default(); most];
        let count = self.get(name, E::TYPE, &mut elements)?;
        elements.truncate(count);
        Ok(elements)
    }

    pub fn number(&self, name: Name) -> Result<i64> {
        self.elements(name, 1)?.pop().ok_or_else(|| failure!("cuDNN gives no {name:?}"))
    }

    /// The first `most` descriptors of an attribute.
    pub fn descriptors(self: &Arc<Self>, name: Name, kind: Kind, most: usize) -> Result<Vec<Arc<Self>>> {
        let blanks = (0..most).map(|_| Self::new(kind)).collect::<Result<Vec<_>>>()?;
        let mut raws = Vec::from_iter(blanks.iter().map(Self::raw));
        let count = self.get(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, &mut raws)?;
        let adopt = |mut filled: Self| {
            filled.parts.push(self.clone());
            Arc::new(filled)
        };
        Ok(blanks.into_iter().take(count).map(adopt).collect())
    }

    /// How many descriptors an attribute has.
    pub fn count(&self, name: Name) -> Result<usize> {
        self.get::<*mut c_void>(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, &mut [])
    }

    fn set<E>(&self, name: Name, of: Type, elements: &[E]) -> Result<()> {
        let (count, first) = (elements.len() as i64, elements.as_ptr().cast());
        // SAFETY: the callers pair `E` with `of`, and cuDNN copies the elements.
        check(unsafe { sys::cudnnBackendSetAttribute(self.raw(), name, of, count, first) })
    }

    fn get<E>(&self, name: Name, of: Type, room: &mut [E]) -> Result<usize> {
        let (mut count, most) = (0, room.len() as i64);
        let first = if room.is_empty() { ptr::null_mut() } else { room.as_mut_ptr().cast() };
        // SAFETY: the callers pair `E` with `of`, and cuDNN writes no more elements than are asked for.
        check(unsafe { sys::cudnnBackendGetAttribute(self.raw(), name, of, most, &mut count, first) })?;
        Ok(count as usize)
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        // SAFETY: `new` made it, and whatever refers to it has gone.
        unsafe { sys::cudnnBackendDestroyDescriptor(self.raw()) };
    }
}

pub(super) fn check(status: sys::cudnnStatus_t) -> Result<()> {
    if status == sys::cudnnStatus_t::CUDNN_STATUS_SUCCESS {
        return Ok(());
    }
    let mut reason = [0; 512];
    // SAFETY: the name is a static string, and the reason stays terminated.
    let (name, reason) = unsafe {
        sys::cudnnGetLastErrorString(reason.as_mut_ptr(), reason.len() - 1);
        (message(sys::cudnnGetErrorString(status)), message(reason.as_ptr()))
    };
    bail!("cuDNN error {}, {name}: {reason}", status as u32)
}
