//! Convolutions through cuDNN's graph API.

mod descriptor;
mod graph;

use std::ffi::c_void;
use std::ptr;
use std::sync::Arc;

use cudarc::cudnn::sys::cudnnBackendAttributeName_t::{self as Name, *};
use cudarc::cudnn::sys::cudnnBackendDescriptorType_t::*;
use cudarc::cudnn::sys::cudnnBackendHeurMode_t::{self, *};
use cudarc::cudnn::sys::{self, cudnnBackendNumericalNote_t::*};
use cudarc::driver::sys::CUstream;
use descriptor::{Descriptor, Note, check};
pub(crate) use graph::{Convolution, Window};
use parking_lot::Mutex;

use super::Real;
use super::device::Raw;
use super::library::{Arrays, Role};
use crate::Result;

/// How many configurations are tried from each of cuDNN's lists. The second has those that take any shape.
const LISTS: [(cudnnBackendHeurMode_t, usize); 2] = [(CUDNN_HEUR_MODE_A, 6), (CUDNN_HEUR_MODE_FALLBACK, 2)];
/// A list starts with dozens of tilings of one engine, which may all fail alike.
const MOST_OF_ONE_ENGINE: usize = 3;
const MOST_NOTES: usize = 32;

pub(super) struct Dnn(Raw<sys::cudnnContext>);

/// The GPU that engines are sought for.
pub(super) struct Target(Gpu);

enum Gpu {
    Present(sys::cudnnHandle_t),
    Described(Arc<Descriptor>),
}

/// An engine with its knobs set.
pub(super) struct Configuration(Arc<Descriptor>);

/// An engine that is ready to run. Not every engine may be called by two threads at once.
pub(super) struct Engine {
    plan: Mutex<Arc<Descriptor>>,
    pub workspace_len: usize,
}

impl Dnn {
    pub fn new(stream: CUstream) -> Result<Self> {
        let mut handle = ptr::null_mut();
        // SAFETY: the lane keeps the stream for as long as the handle.
        unsafe {
            check(sys::cudnnCreate(&mut handle))?;
            let dnn = Self(Raw(handle));
            check(sys::cudnnSetStream(handle, stream.cast()))?;
            Ok(dnn)
        }
    }

    /// The handle must outlive the engines that are built for it.
    pub fn target(&self) -> Target {
        Target(Gpu::Present(self.0.0))
    }

    pub fn run(&mut self, engine: &Engine, arrays: Arrays, workspace: u64) -> Result<()> {
        let present = Role::ALL.into_iter().filter(|&role| arrays[role as usize] != 0);
        let (ids, addresses): (Vec<_>, Vec<_>) =
            present.map(|role| (role as i64, arrays[role as usize] as *mut c_void)).unzip();
        let pack = Descriptor::new(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)?
            .with(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, &ids)?
            .with(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, &addresses)?
            .with(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, &[workspace as *mut c_void])?
            .finalized()?;
        let plan = engine.plan.lock();
        // SAFETY: the only host memory is the descriptors, which are alive.
        check(unsafe { sys::cudnnBackendExecute(self.0.0, plan.raw(), pack.raw()) })
    }
}

impl Drop for Dnn {
    fn drop(&mut self) {
        // SAFETY: `new` made it.
        unsafe { sys::cudnnDestroy(self.0.0) };
    }
}

impl Target {
    /// A GPU that is not there, from its properties in cuDNN's JSON. It needs cuDNN 9.8.
    pub fn described(properties: &str) -> Result<Self> {
        let text = [properties.as_bytes(), &[0]].concat();
        let blank = Descriptor::new(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR)?;
        Ok(Self(Gpu::Described(blank.with(CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, &text)?.finalized()?)))
    }

    /// What is worth trying, the most promising first.
    pub fn configurations(&self, convolution: &Convolution, allows_tf32: bool) -> Result<Vec<Configuration>> {
        let graph = Descriptor::new(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)?
            .with_parts(CUDNN_ATTR_OPERATIONGRAPH_OPS, &convolution.operations()?)?;
        let graph = self.name_in(graph, Some(CUDNN_ATTR_OPERATIONGRAPH_HANDLE), None)?.finalized()?;
        let mut shunned = vec![
            CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS,
            CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION,
            CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC,
        ];
        // On float32, tensor cores mean TF32.
        if convolution.real == Real::Float && !allows_tf32 {
            shunned.push(CUDNN_NUMERICAL_NOTE_TENSOR_CORE);
        }
        let (mut found, mut engines) = (Vec::new(), Vec::new());
        for (mode, most) in LISTS {
            let enough = found.len() + most;
            for configuration in self.list(&graph, mode)? {
                let engine = configuration.descriptors(
                    CUDNN_ATTR_ENGINECFG_ENGINE,
                    CUDNN_BACKEND_ENGINE_DESCRIPTOR,
                    1,
                )?;
                let Some(engine) = engine.first() else { continue };
                let index = engine.number(CUDNN_ATTR_ENGINE_GLOBAL_INDEX)?;
                let notes = engine.elements::<Note>(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, MOST_NOTES)?;
                if engines.iter().filter(|&&other| other == index).count() < MOST_OF_ONE_ENGINE
                    && !shunned.iter().any(|&note| notes.contains(&Note(note as u32)))
                {
                    engines.push(index);
                    found.push(Configuration(configuration));
                }
                if found.len() == enough {
                    break;
                }
            }
        }
        Ok(found)
    }

    fn list(&self, graph: &Arc<Descriptor>, mode: cudnnBackendHeurMode_t) -> Result<Vec<Arc<Descriptor>>> {
        let heuristic = Descriptor::new(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)?
            .with_part(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)?
            .with(CUDNN_ATTR_ENGINEHEUR_MODE, &[mode])?;
        // A list that does not cover the graph may refuse it, and the other may still have engines.
        let Ok(heuristic) =
            self.name_in(heuristic, None, Some(CUDNN_ATTR_ENGINEHEUR_DEVICEPROP))?.finalized()
        else {
            return Ok(Vec::new());
        };
        let count = heuristic.count(CUDNN_ATTR_ENGINEHEUR_RESULTS).unwrap_or(0);
        if count == 0 {
            return Ok(Vec::new());
        }
        heuristic.descriptors(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, count)
    }

    /// Some engines compile their kernel here.
    pub fn build(&self, configuration: &Configuration) -> Result<Engine> {
        let plan = Descriptor::new(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)?
            .with_part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, &configuration.0)?;
        let names = (CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP);
        let plan = self.name_in(plan, Some(names.0), Some(names.1))?.finalized()?;
        let workspace_len = plan.number(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE)? as usize;
        Ok(Engine { plan: Mutex::new(plan), workspace_len })
    }

    fn name_in(
        &self,
        descriptor: Descriptor,
        handle: Option<Name>,
        properties: Option<Name>,
    ) -> Result<Descriptor> {
        match (&self.0, handle, properties) {
            (&Gpu::Present(handle), Some(name), _) => descriptor.with(name, &[handle]),
            (Gpu::Described(properties), _, Some(name)) => descriptor.with_part(name, properties),
            _ => Ok(descriptor),
        }
    }
}
