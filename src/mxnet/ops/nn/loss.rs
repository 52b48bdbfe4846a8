//! The layers that end a network in training. In inference they give the prediction, and ignore the label.

use crate::mxnet::Attributes;
use crate::mxnet::prelude::*;
use crate::ops::nn::{Softmax, distribution};
use crate::ops::tensor::{Identity, Unary};

const LABELLED: &[&str] = &["data", "label"];

pub(super) fn declare(registry: &mut Registry) {
    for (name, alias, summary, head) in [
        (
            "LinearRegressionOutput",
            "_sparse_LinearRegressionOutput",
            "The data, as trained on squared error.",
            Head::Regression,
        ),
        (
            "MAERegressionOutput",
            "_sparse_MAERegressionOutput",
            "The data, as trained on absolute error.",
            Head::Regression,
        ),
        (
            "LogisticRegressionOutput",
            "_sparse_LogisticRegressionOutput",
            "The sigmoid of the data.",
            Head::Logistic,
        ),
    ] {
        registry.declare(name, summary).aliases(&[alias]).inputs(LABELLED).build(
            move |Regression { grad_scale }| {
                Ok(Loss {
                    head,
                    objective: Objective::Residual {
                        scale: grad_scale,
                        is_absolute: name.starts_with("MAE"),
                    },
                })
            },
        );
    }
    registry
        .declare("SVMOutput", "The data, as trained on hinge loss.")
        .inputs(LABELLED)
        .build(|hinge| Ok(Loss { head: Head::Hinge, objective: Objective::Hinge(hinge) }));
    registry
        .declare("SoftmaxOutput", "The softmax of the data, as trained on cross-entropy.")
        .aliases(&["Softmax"])
        .inputs(LABELLED)
        .build(|given: SoftmaxOutput| {
            let head = match (given.multi_output, given.preserve_shape) {
                (true, _) => Head::SoftmaxOfChannels,
                (false, true) => Head::SoftmaxOfLastAxis,
                (false, false) => Head::SoftmaxOfSamples,
            };
            Ok(Loss { head, objective: Objective::CrossEntropy(given) })
        });
    registry
        .declare("MakeLoss", "The data, marked as a loss.")
        .build(|given| Ok(Marker { output_name: "output", given }));
    registry
        .declare("make_loss", "The data, marked as a loss.")
        .aliases(&["_sparse_make_loss"])
        .build(|()| Ok(Marker { output_name: "loss", given: MakeLoss::read(&[])? }));
    registry
        .declare("IdentityAttachKLSparseReg", "The data, as trained with a sparseness penalty.")
        .inputs(&["data", "moving_avg"])
        .auxiliary(&["moving_avg"])
        .unlisted(&["moving_avg"])
        .plain::<Sparseness>();
    registry
        .declare(
            "softmax_cross_entropy",
            "The summed cross-entropy between the rows' softmax and their labels.",
        )
        .inputs(LABELLED)
        .build(|()| Ok(CrossEntropy));
}

choices! {
    pub(super) enum Normalization { Batch = "batch", Null = "null", Valid = "valid" }
}

attributes! {
    struct Regression { grad_scale: f32 = "1" }

    pub(super) struct Hinge { margin: f32 = "1", regularization_coefficient: f32 = "1", use_linear: bool = "false" }

    pub(super) struct SoftmaxOutput {
        grad_scale: f32 = "1",
        ignore_label: f32 = "-1",
        multi_output: bool = "false",
        use_ignore: bool = "false",
        preserve_shape: bool = "false",
        normalization: Normalization = "null",
        out_grad: bool = "false",
        smooth_alpha: f32 = "0",
    }

    pub(super) struct MakeLoss { grad_scale: f32 = "1", valid_thresh: f32 = "0", normalization: Normalization = "null" }

    pub(super) struct Sparseness { sparseness_target: f32 = "0.1", penalty: f32 = "0.001", momentum: f32 = "0.9" }
}

pub(super) struct Loss {
    pub head: Head,
    pub objective: Objective,
}

/// How the gradient follows from the prediction and the label.
pub(super) enum Objective {
    Residual { scale: f32, is_absolute: bool },
    Hinge(Hinge),
    CrossEntropy(SoftmaxOutput),
}

/// How the prediction follows from the data.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Head {
    Regression,
    Logistic,
    Hinge,
    SoftmaxOfSamples,
    SoftmaxOfChannels,
    SoftmaxOfLastAxis,
}

impl Head {
    fn is_regression(self) -> bool {
        matches!(self, Self::Regression | Self::Logistic)
    }

    /// The shape that a label gets when it has none.
    fn usual_label(self, data: &[Extent]) -> SmallVec<[Extent; 5]> {
        let mut label = SmallVec::from_slice(data);
        match data {
            [_] => {}
            _ if self == Self::SoftmaxOfChannels => drop(label.remove(1)),
            [_, Some(1)] => drop(label.pop()),
            _ if self.is_regression() => {}
            _ => drop(label.pop()),
        }
        label
    }

    /// Whether training takes `label` although it is not the usual shape.
    fn also_takes(self, data: &[usize], label: &[usize]) -> bool {
        let holds = |extents: &[usize]| {
            label.first() == data.first()
                && label[1..].iter().product::<usize>() == extents.iter().product::<usize>()
        };
        match self {
            Self::Regression | Self::Logistic => holds(&data[1..]),
            Self::SoftmaxOfChannels => label == data || holds(&data[2..]),
            Self::SoftmaxOfSamples | Self::SoftmaxOfLastAxis => label == data || data.len() == 1,
            Self::Hinge => data.len() == 1,
        }
    }
}

impl Operator for Loss {
    differentiable!();
    composite!();

    fn lower(&self, builder: &mut dyn Builder, inputs: &[ValueId]) -> Result<ValueIds> {
        let data = inputs[0];
        let output = match self.head {
            Head::Regression | Head::Hinge => builder.emit(Identity, &[data]),
            Head::Logistic => builder.unary(Unary::Sigmoid, data),
            Head::SoftmaxOfSamples => builder.emit(Softmax { flattens: true, ..Softmax::along(1) }, &[data]),
            Head::SoftmaxOfChannels => builder.emit(Softmax::along(1), &[data]),
            Head::SoftmaxOfLastAxis => builder.emit(Softmax::along(-1), &[data]),
        };
        Ok(smallvec![output?])
    }

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        keep_shape(inputs, outputs)?;
        let extents = inputs[0].at_least("data", if self.head == Head::SoftmaxOfChannels { 2 } else { 1 })?;
        let ([data, label], Some(extents)) = (inputs, extents) else { return Ok(()) };
        // The usual label depends on the data's extents, so it waits for all of them.
        match (data.complete(), label.complete()) {
            (None, _) => Ok(()),
            (Some(data), Some(label)) if self.head.also_takes(&data, &label) => Ok(()),
            _ => label.constrain("label", self.head.usual_label(&extents)),
        }
    }

    fn dtypes(&self, inputs: &[DType]) -> Result<DTypes> {
        float_dtypes(&inputs[..1], 1)
    }

    fn input_use(&self, index: usize) -> InputUse {
        if index == 0 { InputUse::Values } else { InputUse::Label }
    }
}

pub(super) struct Marker {
    output_name: &'static str,
    pub given: MakeLoss,
}

impl Operator for Marker {
    differentiable!();
    composite!();
    elementwise!();

    fn lower(&self, builder: &mut dyn Builder, inputs: &[ValueId]) -> Result<ValueIds> {
        Ok(smallvec![builder.emit(Identity, inputs)?])
    }

    fn output_name(&self, _: usize) -> String {
        self.output_name.to_owned()
    }
}

impl Operator for Sparseness {
    composite!();
    of_one_float_dtype!();

    fn lower(&self, builder: &mut dyn Builder, inputs: &[ValueId]) -> Result<ValueIds> {
        Ok(smallvec![self.attach(builder, [inputs[0], inputs[1]])?])
    }

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        keep_shape(inputs, outputs)?;
        let Some(data) = inputs[0].at_least("data", 2)? else { return Ok(()) };
        inputs[1].constrain("moving_avg", [data[1]])
    }
}

pub(super) struct CrossEntropy;

impl CrossEntropy {
    /// A smaller probability counts as this one.
    const LEAST_PROBABILITY: f32 = 1e-8;

    fn compute<T: Real>(&self, cpu: &Cpu, inputs: &[Input<T>], outputs: &mut [Output<T>]) -> Result<()> {
        let classes = inputs[0].shape[1];
        let (mut logs, mut total) = (cpu.scratch(classes)?, 0.0);
        for (index, label) in inputs[1].values.iter().enumerate() {
            distribution(cpu, row(inputs[0].values, index, classes), T::one(), true, &mut logs);
            total -= logs[label.index_below(classes, "a label")?]
                .at_least(T::of(Self::LEAST_PROBABILITY).ln())
                .to_f64();
        }
        outputs[0].values[0] = T::of(total);
        Ok(())
    }
}

impl Operator for CrossEntropy {
    differentiable!(by 0);
    of_one_float_dtype!();
    computed_as_real!();

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        let [rows, _] = inputs[0].axes("data")?;
        inputs[1].constrain("label", [rows])?;
        outputs[0].constrain("output", [Some(1)])
    }
}
