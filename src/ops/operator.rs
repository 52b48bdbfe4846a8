//! What an operator must say about itself.

use std::any::Any;
use std::fmt::Debug;
use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

use super::rules::common_shape;
use super::{Builder, Context, Differentiable, GpuKernel, ValueId, ValueIds};
use crate::Result;
use crate::tensor::{DType, PartialShape, Shape, ShapeMode, Tensor, View, ViewMut, resolve_axis};

pub type Op = Arc<dyn Operator>;
pub type Shapes = SmallVec<[Shape; 1]>;
pub type DTypes = SmallVec<[DType; 4]>;

/// What a forward pass takes from an input.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum InputUse {
    Values,
    /// Its shape and dtype. In a graph its view may have no bytes.
    ShapeOnly,
    /// Nothing: it is a training label. Labels come last, and a model leaves them out of every call.
    Label,
}

/// Marks one of the core operators: those that passes and devices know. Its type is `Debug` and `PartialEq`.
macro_rules! core_operator {
    () => {
        fn as_core(&self) -> Option<&dyn $crate::ops::Core> {
            Some(self)
        }
    };
}

/// Marks an operator that has `lower` in place of `run`.
macro_rules! composite {
    () => {
        fn is_composite(&self) -> bool {
            true
        }
    };
}

/// A computation with typed attributes. It is of one of three kinds:
///
/// - a core operator has a kernel, and is known to passes and devices;
/// - a composite is a format's operator that stands for some core operators;
/// - any other only runs its kernel.
///
/// Each states its shapes once: in `refine` if it can reason from partly known ones, otherwise in `shapes`.
pub trait Operator: Any + Send + Sync {
    /// The outputs' shapes. This is also where the inputs' shapes are checked, so `run` may trust them.
    /// In the legacy mode, the caller turns a scalar's `()` into `(1)`.
    fn shapes(&self, inputs: &[&[usize]], mode: ShapeMode) -> Result<Shapes> {
        if self.is_elementwise() {
            return common_shape(inputs);
        }
        shapes_by_refining(inputs, self.output_count(), &|inputs, outputs| self.refine(inputs, outputs, mode))
    }

    /// Writes every element of `outputs`, which hold arbitrary values and overlap no input. It is not
    /// called if all outputs are empty.
    fn run(&self, _context: &Context<'_>, _inputs: &[View<'_>], _outputs: &mut [ViewMut<'_>]) -> Result<()> {
        bail!("the operator has no kernel of its own")
    }

    fn as_core(&self) -> Option<&dyn Core> {
        None
    }

    fn is_composite(&self) -> bool {
        false
    }

    /// Emits the operators that a composite stands for, and gives the values that are its outputs.
    fn lower(&self, _builder: &mut dyn Builder, _inputs: &[ValueId]) -> Result<ValueIds> {
        bail!("the operator is no composite")
    }

    /// The same operator for arrays of `rank` axes whose axis 1 has been moved to the end, if there is one.
    /// An element-wise operator need not say so.
    fn channels_last(&self, _rank: usize) -> Option<Twin> {
        None
    }

    /// For a layer, whose inputs are data, a weight and perhaps a bias: the output's axis of channels, 1 or -1.
    fn channel_axis(&self) -> Option<i32> {
        None
    }

    /// Without one, a call on a GPU's arrays runs through a copy on the host. A reshape needs none.
    fn gpu_kernel(&self) -> Option<&dyn GpuKernel> {
        None
    }

    /// Whether it stays on a GPU. Even then, an unusual dtype or size may be left to the CPU.
    fn has_gpu_kernel(&self) -> bool {
        self.is_composite() || self.is_reshape() || self.gpu_kernel().is_some()
    }

    fn gradient_rule(&self) -> Option<&dyn Differentiable> {
        None
    }

    /// Whether a gradient flows back to this input. If it flows to none that needs one, the operator needs no rule.
    fn passes_gradient(&self, index: usize) -> bool {
        self.input_use(index) == InputUse::Values
    }

    /// The outputs' dtypes, and the check of the inputs'. By default all are the same.
    fn dtypes(&self, inputs: &[DType]) -> Result<DTypes> {
        Ok(smallvec![common_dtype(inputs)?; self.output_count()])
    }

    /// Adds whatever follows from shapes that are only partly known, in either direction: weights from
    /// data, a batch size from an output. `shapes` takes over once all inputs are known.
    fn refine(
        &self,
        inputs: &mut [PartialShape],
        outputs: &mut [PartialShape],
        _mode: ShapeMode,
    ) -> Result<()> {
        if self.is_elementwise() { PartialShape::unify(inputs.iter_mut().chain(outputs)) } else { Ok(()) }
    }

    /// The dtype of a graph's variable that has none yet, given that of the first input that has one.
    fn default_input_dtype(&self, _index: usize, known: DType) -> DType {
        known
    }

    /// The inputs that these attributes call for, where a format names inputs and some are optional.
    fn input_names(&self) -> Option<&'static [&'static str]> {
        None
    }

    fn input_use(&self, _index: usize) -> InputUse {
        InputUse::Values
    }

    fn output_count(&self) -> usize {
        1
    }

    fn output_name(&self, index: usize) -> String {
        if self.output_count() == 1 { "output".to_owned() } else { format!("output{index}") }
    }

    /// Whether all inputs and the one output have the same shape, and each element depends only on those
    /// at its own position. Such an operator runs in any layout, and piece by piece.
    fn is_elementwise(&self) -> bool {
        false
    }

    /// Whether the one output has exactly the bytes of the first input, so that a graph need not run it.
    fn is_reshape(&self) -> bool {
        false
    }

    /// Whether equal inputs give equal outputs, so that a graph may compute them ahead of time.
    fn is_deterministic(&self) -> bool {
        true
    }

    /// Whether the outputs' shapes depend on values. Then `run_unplanned` replaces `shapes` and `run`.
    fn has_data_dependent_shape(&self) -> bool {
        false
    }

    fn run_unplanned(&self, _context: &Context<'_>, _inputs: &[View<'_>]) -> Result<Vec<Tensor>> {
        bail!("the operator's shapes do not depend on values")
    }
}

pub trait Core: Debug {
    fn equals(&self, other: &dyn Operator) -> bool;

    /// The name of its type or, in an enum, of its variant.
    fn title(&self) -> String {
        format!("{self:?}").chars().take_while(char::is_ascii_alphanumeric).collect()
    }
}

impl<O: Operator + Debug + PartialEq> Core for O {
    fn equals(&self, other: &dyn Operator) -> bool {
        other.downcast() == Some(self)
    }
}

/// An operator's form for channels-last arrays.
pub struct Twin {
    pub operator: Op,
    /// How many of the leading inputs are laid out so. The rest, such as weights, stay as they are.
    pub images: usize,
}

impl Twin {
    /// For `images`: every input.
    pub const ALL: usize = usize::MAX;

    pub fn of(operator: impl Operator, images: usize) -> Option<Self> {
        Some(Self { operator: Arc::new(operator), images })
    }

    /// Where `axis` lies once axis 1 has been moved to the end.
    pub fn axis(axis: impl Into<i64>, rank: usize) -> Option<usize> {
        Some(match resolve_axis(axis, rank).ok()? {
            0 => 0,
            1 => rank - 1,
            later => later - 1,
        })
    }
}

type Refine<'a> = &'a dyn Fn(&mut [PartialShape], &mut [PartialShape]) -> Result<()>;

fn shapes_by_refining(inputs: &[&[usize]], output_count: usize, refine: Refine<'_>) -> Result<Shapes> {
    let mut inputs: SmallVec<[_; 5]> = inputs.iter().map(|shape| PartialShape::known(shape)).collect();
    let mut outputs: SmallVec<[_; 3]> = smallvec![PartialShape::default(); output_count];
    refine(&mut inputs, &mut outputs)?;
    let complete =
        |shape: &PartialShape| shape.complete().ok_or_else(|| failure!("an output's shape is {shape}"));
    outputs.iter().map(complete).collect()
}

/// The dtype that all of `inputs` have: float32 if there are none.
pub fn common_dtype(inputs: &[DType]) -> Result<DType> {
    let first = inputs.first().copied().unwrap_or(DType::F32);
    match inputs.iter().find(|&&dtype| dtype != first) {
        Some(other) => bail!("the inputs must have one dtype, but are {first} and {other}"),
        None => Ok(first),
    }
}
