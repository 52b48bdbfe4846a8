//! Calls of a single operator on a GPU's arrays.

use std::collections::BTreeSet;

use bytemuck::bytes_of_mut;
use parking_lot::Mutex;

use crate::Result;
use crate::cuda::{Addresses, Buffer, Device, Lane, Program, Settings};
use crate::ops::eager::{check_outputs, copy_results};
use crate::ops::{Arrays, Context, Operator, Specs};
use crate::tensor::{Array, DType, DeviceTensor, Spec, View, place};

/// The GPU on which all of `arrays` lie, or `None` if they are all on the host.
pub(crate) fn device_of<'a>(arrays: impl IntoIterator<Item = &'a Array>) -> Result<Option<&'static Device>> {
    let mut devices = arrays.into_iter().map(Array::device);
    let first = devices.next().flatten();
    match devices.find(|&device| device != first) {
        Some(other) => bail!(
            "the arrays are on {} and {}: move them to one device with asInContext",
            place(first),
            place(other)
        ),
        None => Ok(first),
    }
}

/// Logs, once for each operator, that it runs on the CPU although its arrays are on a GPU.
pub(crate) fn note_host_copy(operator: &str, inputs: &[&Spec]) {
    static NOTED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    if NOTED.lock().insert(operator.to_owned()) {
        let inputs: Vec<_> = inputs.iter().take(8).map(ToString::to_string).collect();
        log::warn!(
            "{operator}({}) has no GPU kernel, so it runs on the CPU through a copy",
            inputs.join(", ")
        );
    }
}

impl dyn Operator {
    /// Runs on `device`, where the arrays are: into `outputs` if there are any, and otherwise into new arrays. The work
    /// is only queued, so a fault of the device surfaces at a later read.
    pub(crate) fn compute_on(
        &self,
        name: &str,
        device: &'static Device,
        inputs: &[&Array],
        outputs: &[&Array],
        context: &Context<'_>,
    ) -> Result<Arrays> {
        let input_specs: Vec<_> = inputs.iter().map(|input| input.spec()).collect();
        let fits = |_: &_| outputs.is_empty() || !self.has_data_dependent_shape();
        let Some((program, specs)) = self.plan_call(&input_specs, context)?.filter(fits) else {
            note_host_copy(name, &input_specs);
            return self.compute_on_copies(device, inputs, outputs, context);
        };
        if !outputs.is_empty() {
            check_outputs(specs.iter(), outputs.iter().map(|output| output.spec()))?;
        }
        let results =
            specs.into_iter().map(|spec| DeviceTensor::allocate(device, spec)).collect::<Result<Vec<_>>>()?;
        let program = program.settle(device, Settings::configured().precision_of_arrays())?;
        let scratch = Buffer::new(device, program.scratch_len)?;

        let lane = &mut device.array_lane();
        let inputs = inputs.iter().filter_map(|input| input.on_device()).map(|input| input.aligned(lane));
        let inputs = inputs.collect::<Result<Vec<_>>>()?;
        let [sources, targets] =
            [&inputs, &results].map(|tensors| Vec::from_iter(tensors.iter().map(DeviceTensor::address)));
        let addresses = Addresses { inputs: &sources, outputs: &targets, scratch: scratch.address() };
        lane.run(&program, &addresses)?;
        if outputs.is_empty() {
            return Ok(self.trim(&input_specs, results, lane)?.into_iter().map(Array::Device).collect());
        }
        let mut outputs = outputs.iter().filter_map(|output| output.on_device()).zip(&results);
        outputs.try_for_each(|(output, result)| output.assign_on(lane, result)).map(|()| Arrays::new())
    }

    /// The work of a call and the arrays that it writes, unless it is left to the CPU. `trim` makes those the outputs.
    pub(crate) fn plan_call(
        &self,
        inputs: &[&Spec],
        context: &Context<'_>,
    ) -> Result<Option<(Program, Specs)>> {
        if !self.has_gpu_kernel() {
            return Ok(None);
        }
        let outlines: Vec<_> =
            inputs.iter().map(|spec| View { shape: spec.shape(), dtype: spec.dtype(), bytes: &[] }).collect();
        let specs = match self.bound(inputs) {
            Some((largest, _)) if largest.count() > 0 => {
                Specs::from_iter([largest, Spec::new(&[], DType::I64)?])
            }
            _ if self.has_data_dependent_shape() => return Ok(None),
            _ => self.output_specs(&outlines, context.mode)?,
        };
        let program = self.gpu_program(inputs, &Vec::from_iter(&specs));
        Ok(program.map(|program| (program, specs)))
    }

    fn bound(&self, inputs: &[&Spec]) -> Option<(Spec, usize)> {
        self.gpu_kernel()?.bound(inputs)
    }

    /// Where the output's size depends on data, this waits to learn it.
    pub(crate) fn trim(
        &self,
        inputs: &[&Spec],
        results: Vec<DeviceTensor>,
        lane: &mut Lane,
    ) -> Result<Vec<DeviceTensor>> {
        let Some((largest, axis)) = self.bound(inputs) else { return Ok(results) };
        let (mut shape, mut extent) = (largest.shape().to_vec(), 0_u64);
        lane.download(results[1].address(), bytes_of_mut(&mut extent))?;
        shape[axis] = extent as usize;
        Ok(vec![results[0].reshaped(&shape)?])
    }

    fn compute_on_copies(
        &self,
        device: &'static Device,
        inputs: &[&Array],
        outputs: &[&Array],
        context: &Context<'_>,
    ) -> Result<Arrays> {
        let copies = inputs.iter().map(|input| input.placed(None)).collect::<Result<Vec<_>>>()?;
        let results = self.compute(&Vec::from_iter(&copies), context)?;
        if outputs.is_empty() {
            return results.iter().map(|result| result.placed(Some(device))).collect();
        }
        copy_results(&results, outputs).map(|()| Arrays::new())
    }
}
