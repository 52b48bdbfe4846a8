//! Operators that the host program has written.

use std::collections::BTreeMap;
use std::iter::zip;
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};

use crate::cpu::outside_pass;
use crate::mxnet::prelude::*;
use crate::mxnet::{Attribute, AttributeKind, Attributes, Settings, is_annotation};
use crate::ops::Op;
use crate::tensor::{Array, Spec, Tensor};

pub(in crate::mxnet) const NAME: &str = "Custom";
pub(in crate::mxnet) const TYPE_KEY: &str = "op_type";

static TYPES: RwLock<BTreeMap<String, Arc<dyn CustomType>>> = RwLock::new(BTreeMap::new());

/// The program's description of an operator. `keywords` are one node's attributes: keys and values by turns.
pub trait CustomType: Send + Sync {
    fn signature(&self, keywords: &[String]) -> Result<CustomSignature>;

    /// Those of the arguments, the outputs and the states, from those of the arguments. An unknown one has no axes.
    fn shapes(&self, keywords: &[String], arguments: Vec<Vec<i64>>) -> Result<Vec<Vec<i64>>>;

    /// Those of the arguments, the outputs and the states, from those of the arguments.
    fn dtypes(&self, keywords: &[String], arguments: &[DType]) -> Result<Vec<DType>>;

    fn create(&self, keywords: &[String], arguments: &[Spec]) -> Result<Arc<dyn CustomKernel>>;
}

pub struct CustomSignature {
    pub arguments: Vec<String>,
    pub outputs: Vec<String>,
    pub states: Vec<String>,
    /// Whether its backward pass does without the gradients of its outputs.
    pub is_loss: bool,
}

/// One node's operator in one executor. It may keep the arrays that it is given.
pub trait CustomKernel: Send + Sync {
    /// `arrays` are the arguments, the outputs to fill, and the states.
    fn forward(&self, is_training: bool, arrays: &[Tensor]) -> Result<()>;

    /// `arrays` are the outputs' gradients, the arguments, the outputs, the arguments' gradients to fill, and the states.
    fn backward(&self, wanted: &[bool], arrays: &[Tensor]) -> Result<()>;
}

/// Makes `name` an `op_type`. Nodes that were made before keep the type that had the name then.
pub fn register_custom(name: &str, custom: Arc<dyn CustomType>) {
    TYPES.write().insert(name.to_owned(), custom);
}

pub(in crate::mxnet) fn is_registered(name: &str) -> bool {
    TYPES.read().contains_key(name)
}

pub(in crate::mxnet) fn declare(registry: &mut Registry) {
    registry
        .declare(NAME, "Runs the operator that the program has registered as op_type, and hands it all other attributes.")
        .inputs(&[])
        .build(|definition| Ok(Custom { definition: Arc::new(definition), binding: None }));
}

struct Definition {
    custom: Arc<dyn CustomType>,
    keywords: Vec<String>,
    signature: CustomSignature,
}

impl Attributes for Definition {
    const DECLARED: &'static [Attribute] = &[Attribute::new(TYPE_KEY, AttributeKind::Text, &[])];

    fn read(settings: &Settings<'_>) -> Result<Self> {
        let name: String = Self::DECLARED[0].read(settings)?;
        let custom = TYPES.read().get(&name).cloned();
        let custom = custom.ok_or_else(|| failure!("no custom operator is registered as '{name}'"))?;
        let own = settings.iter().filter(|(key, _)| *key != TYPE_KEY && !is_annotation(key));
        let keywords = Vec::from_iter(own.flat_map(|&(key, value)| [key.to_owned(), value.to_owned()]));
        let signature = custom.signature(&keywords)?;
        ensure!(
            !signature.arguments.is_empty() && !signature.outputs.is_empty(),
            "'{name}' needs an argument and an output"
        );
        Ok(Self { custom, keywords, signature })
    }
}

impl Definition {
    /// Parts what the program has inferred into what concerns the inputs, and the outputs.
    fn parted<T>(&self, mut all: Vec<T>) -> Result<[Vec<T>; 2]> {
        let CustomSignature { arguments, outputs, states, .. } = &self.signature;
        let needed = arguments.len() + outputs.len() + states.len();
        ensure!(
            all.len() == needed,
            "it has {needed} arguments, outputs and states, but infers {}",
            all.len()
        );
        let outputs = all.drain(arguments.len()..arguments.len() + outputs.len()).collect();
        Ok([all, outputs])
    }
}

/// Its inputs are the arguments and then the states.
#[derive(Clone)]
pub(in crate::mxnet) struct Custom {
    definition: Arc<Definition>,
    binding: Option<Arc<Binding>>,
}

/// What all passes of one executor share.
struct Binding {
    states: Vec<Array>,
    kernel: Mutex<Option<Arc<dyn CustomKernel>>>,
}

impl Custom {
    pub fn argument_count(&self) -> usize {
        self.definition.signature.arguments.len()
    }

    pub fn all_input_names(&self) -> impl Iterator<Item = &String> {
        self.definition.signature.arguments.iter().chain(&self.definition.signature.states)
    }

    /// A form that keeps one kernel, which changes these very states. Without that, it sees copies.
    pub fn bound_to(&self, states: Vec<Array>) -> Op {
        Arc::new(Self {
            binding: Some(Arc::new(Binding { states, kernel: Mutex::default() })),
            ..self.clone()
        })
    }

    fn kernel(&self, builder: &dyn Builder, inputs: &[ValueId]) -> Result<Arc<dyn CustomKernel>> {
        let Definition { custom, keywords, .. } = &*self.definition;
        let arguments = specs(builder, &inputs[..self.argument_count()])?;
        let Some(binding) = &self.binding else { return custom.create(keywords, &arguments) };
        match &mut *binding.kernel.lock() {
            Some(kernel) => Ok(kernel.clone()),
            vacant => Ok(vacant.insert(custom.create(keywords, &arguments)?).clone()),
        }
    }

    /// Emits a call of the kernel on `read`, with results of `specs`.
    fn call(
        &self,
        builder: &mut dyn Builder,
        inputs: &[ValueId],
        read: &[ValueId],
        pass: Pass,
        specs: Vec<Spec>,
    ) -> Result<ValueIds> {
        let kernel = self.kernel(builder, inputs)?;
        let states = if self.binding.is_some() { &[] } else { &inputs[self.argument_count()..] };
        let copies: ValueIds =
            read.iter().chain(states).map(|&id| builder.emit(Detach, &[id])).collect::<Result<_>>()?;
        let call = Call { kernel, pass, specs, read_count: read.len(), binding: self.binding.clone() };
        builder.emit_all(Arc::new(call), &copies)
    }
}

fn specs(builder: &dyn Builder, values: &[ValueId]) -> Result<Vec<Spec>> {
    values.iter().map(|&id| Spec::new(&builder.shape(id)?, builder.dtype(id)?)).collect()
}

impl Operator for Custom {
    composite!();
    differentiable!();
    host_only!();

    fn refine(
        &self,
        inputs: &mut [PartialShape],
        outputs: &mut [PartialShape],
        mode: ShapeMode,
    ) -> Result<()> {
        // Programs infer everything from the first argument.
        if inputs[0].complete().is_none() {
            return Ok(());
        }
        let spelled = |shape: &PartialShape| {
            shape.complete().into_iter().flatten().map(|extent| extent as i64).collect()
        };
        let Definition { custom, keywords, .. } = &*self.definition;
        let found = custom.shapes(keywords, inputs[..self.argument_count()].iter().map(spelled).collect())?;
        let [of_inputs, of_outputs] = self.definition.parted(found)?;
        let mut all = zip(inputs, of_inputs).chain(zip(outputs, of_outputs));
        all.try_for_each(|(shape, found)| shape.merge(&PartialShape::spelled(&found, mode)))
    }

    fn dtypes(&self, inputs: &[DType]) -> Result<DTypes> {
        let Definition { custom, keywords, .. } = &*self.definition;
        let [_, outputs] =
            self.definition.parted(custom.dtypes(keywords, &inputs[..self.argument_count()])?)?;
        Ok(outputs.into())
    }

    fn lower(&self, builder: &mut dyn Builder, inputs: &[ValueId]) -> Result<ValueIds> {
        let (shapes, dtypes): (Vec<_>, Vec<_>) = specs(builder, inputs)?
            .iter()
            .map(|spec| (Shape::from_slice(spec.shape()), spec.dtype()))
            .unzip();
        let shapes = self.shapes(&Vec::from_iter(shapes.iter().map(Shape::as_slice)), builder.mode())?;
        let outputs = zip(shapes, self.dtypes(&dtypes)?).map(|(shape, dtype)| Spec::new(&shape, dtype));
        let pass = Pass::Forward { is_training: builder.is_training() };
        self.call(builder, inputs, &inputs[..self.argument_count()], pass, outputs.collect::<Result<_>>()?)
    }

    fn passes_gradient(&self, index: usize) -> bool {
        index < self.argument_count()
    }

    fn output_count(&self) -> usize {
        self.definition.signature.outputs.len()
    }

    fn output_name(&self, index: usize) -> String {
        self.definition.signature.outputs[index].clone()
    }

    fn is_deterministic(&self) -> bool {
        false
    }
}

impl Differentiable for Custom {
    fn backward(&self, builder: &mut dyn Builder, step: &Backward<'_>) -> Result<Gradients> {
        let (arguments, mut read) = (&step.inputs[..self.argument_count()], Vec::new());
        for (&output, gradient) in zip(step.outputs, step.gradients) {
            read.push(gradient.filter(|_| !self.is_loss()).map_or_else(|| builder.zeros_like(output), Ok)?);
        }
        read.extend(arguments.iter().chain(step.outputs));
        let pass = Pass::Backward { wanted: step.wanted[..arguments.len()].to_vec() };
        let specs = specs(builder, arguments)?;
        Ok(self.call(builder, step.inputs, &read, pass, specs)?.into_iter().map(Some).collect())
    }

    fn is_loss(&self) -> bool {
        self.definition.signature.is_loss
    }
}

/// A copy, so that no bound array is locked while the program's code runs.
struct Detach;

impl Operator for Detach {
    elementwise!();

    fn run(&self, _: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        outputs[0].copy_from(inputs[0]);
        Ok(())
    }
}

enum Pass {
    Forward { is_training: bool },
    Backward { wanted: Vec<bool> },
}

/// The inputs are `read_count` arrays that come before the results in the kernel's list and, unless bound, the states.
struct Call {
    kernel: Arc<dyn CustomKernel>,
    pass: Pass,
    specs: Vec<Spec>,
    read_count: usize,
    binding: Option<Arc<Binding>>,
}

impl Operator for Call {
    fn shapes(&self, _: &[&[usize]], _: ShapeMode) -> Result<Shapes> {
        Ok(self.specs.iter().map(|spec| spec.shape().into()).collect())
    }

    fn dtypes(&self, _: &[DType]) -> Result<DTypes> {
        Ok(self.specs.iter().map(Spec::dtype).collect())
    }

    fn run(&self, _: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        let states = self.binding.as_ref().map_or(&[][..], |binding| &binding.states);
        let (read, unbound_states) = inputs.split_at(self.read_count);
        let arrays = (read.iter().copied().map(Tensor::copy_of))
            .chain(self.specs.iter().map(|spec| Tensor::zeros(spec.shape(), spec.dtype())))
            .chain(unbound_states.iter().copied().map(Tensor::copy_of))
            .chain(states.iter().map(Array::to_dense))
            .collect::<Result<Vec<_>>>()?;
        outside_pass(|| match &self.pass {
            Pass::Forward { is_training } => self.kernel.forward(*is_training, &arrays),
            Pass::Backward { wanted } => self.kernel.backward(wanted, &arrays),
        })?;
        zip(outputs, &arrays[read.len()..])
            .for_each(|(output, result)| result.read(|view| output.copy_from(view)));
        let copied = zip(states, &arrays[arrays.len() - states.len()..]);
        let mut copied = copied.filter(|(state, _)| !matches!(state, Array::Dense(_)));
        copied.try_for_each(|(state, copy)| state.copy_from(&copy.clone().into()))
    }

    fn output_count(&self) -> usize {
        self.specs.len()
    }

    fn is_deterministic(&self) -> bool {
        false
    }
}
