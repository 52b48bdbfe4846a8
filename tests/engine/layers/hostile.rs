//! Valid calls, spoiled in one way at a time. Each must then give a result or an error, and never panic.

use std::panic::{AssertUnwindSafe, catch_unwind};

use remx::mxnet::{AttributeKind, Operation, declarations, find};
use remx::tensor::ShapeMode;

use super::{Grid, Trial, settings, trials};

/// An operator, its attributes and its inputs' shapes.
const CALLS: &str = "
Activation | act_type=softrelu | 2x3
BatchNorm | output_mean_var=1 | 2x3x4 3 3 3 3
BatchNorm_v1 | output_mean_var=1 | 2x3x4 3 3 3 3
BilinearSampler | | 3x4x5x6 3x2x7x8
CTCLoss | use_data_lengths=1 use_label_lengths=1 | 5x2x4 2x3 2 2
Convolution | kernel=(3,3) num_filter=4 | 2x7x5x6 4x7x3x3 4
Convolution | kernel=(1,1,3) num_filter=4 pad=(1,1,2) | 2x7x8x5x6 4x7x1x1x3 4
Convolution_v1 | kernel=(3,3) num_filter=4 num_group=4 pad=(2,2) no_bias=1 | 2x4x5x6 4x1x3x3
Correlation | pad_size=2 | 2x3x4x5 2x3x4x5
Crop | center_crop=1 | 2x3x6x7 2x3x4x5
Crop | h_w=(2,2) | 2x3x6x7
Deconvolution | kernel=(3,3) num_filter=4 stride=(2,2) | 2x7x5x6 7x4x3x3
Dropout | mode=always axes=(1,) | 2x3
Embedding | input_dim=4 output_dim=5 | 2x3 4x5
FullyConnected | num_hidden=4 | 2x3 4x3 4
GridGenerator | transform_type=affine target_shape=(3,4) | 2x6
GridGenerator | transform_type=warp | 3x2x4x5
GroupNorm | num_groups=2 output_mean_var=1 | 3x4x5 2 2
IdentityAttachKLSparseReg | | 2x3 3
InstanceNorm | | 2x3x4 3 3
L2Normalization | mode=channel | 2x3x4
LRN | nsize=3 | 2x3x4x5
LayerNorm | axis=1 output_mean_var=1 | 2x3x4 3 3
LeakyReLU | act_type=prelu | 2x3x4 3
LinearRegressionOutput | | 2x3 2x3
LogisticRegressionOutput | | 2x1 2
MAERegressionOutput | | 2x3 2x3
MakeLoss | | 2x3
Pad | mode=constant pad_width=(0,0,0,0,1,2,2,1) | 2x3x4x5
Pad | mode=reflect pad_width=(0,0,0,0,1,2,2,1) | 2x3x4x5
Pooling | kernel=(2,2) pad=(1,1) pool_type=avg pooling_convention=full | 2x3x4x5
Pooling | global_pool=1 layout=NHWC | 2x3x4x5
Pooling_v1 | kernel=(2,2) pad=(1,1) | 2x3x4x5
RNN | mode=rnn_tanh state_size=2 num_layers=1 state_outputs=1 use_sequence_length=1 | 5x3x4 16 1x3x2 3
ROIPooling | pooled_size=(2,2) spatial_scale=1 | 2x3x6x7 4x5
SVMOutput | | 2x3 2
SoftmaxActivation | mode=channel | 2x3x40
SoftmaxOutput | multi_output=1 | 2x3x4 2x4
SpatialTransformer | target_shape=(2,2) transform_type=affine sampler_type=bilinear | 2x3x4x5 2x6
UpSampling | scale=2 sample_type=nearest | 5x3x4x6 5x7x2x3
UpSampling | scale=2 sample_type=bilinear | 2x3x5x6 3x1x4x4
_contrib_AdaptiveAvgPooling2D | output_size=(3,2) | 2x3x4x5
_contrib_BatchNormWithReLU | | 2x3 3 3 3 3
_contrib_BilinearResize2D | height=3 width=7 | 2x3x4x5
_contrib_BilinearResize2D | mode=like | 2x3x4x5 2x3x6x7
_contrib_DeformableConvolution | kernel=(1,1) num_filter=4 | 3x7x5x6 3x2x5x6 4x7x1x1 4
_contrib_DeformablePSROIPooling | spatial_scale=1 output_dim=1 group_size=2 pooled_size=2 trans_std=1 | 8x4x6x7 3x5 3x2x2x2
_contrib_ModulatedDeformableConvolution | kernel=(1,1) num_filter=4 | 3x7x5x6 3x2x5x6 3x1x5x6 4x7x1x1 4
_contrib_MultiBoxDetection | | 2x3x5 2x20 1x5x4
_contrib_MultiBoxPrior | | 2x3x4x5
_contrib_MultiBoxTarget | negative_mining_ratio=3 | 1x6x4 2x3x5 2x7x6
_contrib_MultiProposal | scales=(1,) ratios=(1,) rpn_post_nms_top_n=4 | 7x2x5x6 7x4x5x6 7x3
_contrib_PSROIPooling | spatial_scale=1 output_dim=1 pooled_size=2 | 2x4x6x7 3x5
_contrib_Proposal | scales=(1,) ratios=(1,) rpn_post_nms_top_n=4 output_score=1 | 1x2x5x6 1x4x5x6 1x3
_contrib_ROIAlign | pooled_size=(2,2) spatial_scale=1 aligned=1 | 2x4x6x7 3x5
_contrib_RROIAlign | pooled_size=(2,2) spatial_scale=1 | 2x4x5x7 3x6
_contrib_SyncBatchNorm | key=a | 2x3 3 3 3 3
_contrib_bipartite_matching | threshold=0 | 2x3x4
_contrib_box_decode | | 2x3x4 1x3x4
_contrib_box_encode | | 2x3 2x3 2x3x4 2x5x4 4 4
_contrib_box_iou | | 2x4 3x4
_contrib_box_nms | id_index=0 | 2x3x6
_contrib_div_sqrt_dim | | 2x3
_contrib_hawkesll | | 2x3 3 3 2x3 2x4 2x4 2 2
_contrib_interleaved_matmul_encdec_qk | heads=2 | 3x2x4 5x2x8
_contrib_interleaved_matmul_encdec_valatt | heads=1 | 5x2x8 2x3x5
_contrib_interleaved_matmul_selfatt_qk | heads=2 | 3x2x12
_contrib_interleaved_matmul_selfatt_valatt | heads=1 | 3x2x12 2x3x3
col2im | output_size=(3,4) kernel=(2,2) | 2x8x6
hard_sigmoid | | 2x3
im2col | kernel=(2,2) pad=(1,1) | 2x3x4x5
log_softmax | | 2x3
make_loss | | 2x3
moments | axes=(1,) | 2x3x4
smooth_l1 | scalar=1 | 2x3
softmax | axis=1 use_length=1 | 2x3x4 2x4
softmax_cross_entropy | | 2x3 2
softmin | axis=0 | 2x3
";

/// Calls with larger results only have their shapes worked out.
const MOST_ELEMENTS: usize = 10_000;

#[derive(Clone, Debug)]
struct Call {
    name: &'static str,
    attrs: String,
    inputs: Vec<Grid>,
}

/// Values from 0 to 1, which are also valid as indices and lengths.
fn filled(shape: &[usize]) -> Grid {
    let values = (0..shape.iter().product()).map(|at: usize| (at * 7 % 10) as f64 / 10.0).collect();
    Grid { shape: shape.to_vec(), values }
}

fn calls() -> impl Iterator<Item = Call> {
    CALLS.trim().lines().map(|line| {
        let [name, attrs, shapes] = Vec::from_iter(line.split('|').map(str::trim)).try_into().unwrap();
        let input =
            |shape: &str| filled(&Vec::from_iter(shape.split('x').map(|extent| extent.parse().unwrap())));
        Call { name, attrs: attrs.to_owned(), inputs: shapes.split(' ').map(input).collect() }
    })
}

impl Call {
    fn run(&self, trial: &Trial) -> remx::Result<()> {
        let operation = Operation::new(self.name, &settings(&self.attrs), self.inputs.len())?;
        if operation.input_count() == self.inputs.len() {
            let shapes: Vec<_> = self.inputs.iter().map(|input| &input.shape[..]).collect();
            if operation.shapes(&shapes, ShapeMode::NumPy)?[0].iter().product::<usize>() > MOST_ELEMENTS {
                return Ok(());
            }
        }
        trial.try_run(self.name, &self.attrs, &Vec::from_iter(&self.inputs)).map(drop)
    }

    fn reshaped(&self, reshape: impl Fn(usize, &[usize]) -> Vec<usize>) -> Self {
        let inputs =
            self.inputs.iter().enumerate().map(|(at, input)| filled(&reshape(at, &input.shape))).collect();
        Self { inputs, ..self.clone() }
    }
}

fn assert_no_panic(spoil: impl Fn(&Call) -> Vec<Call>) {
    let (trials, mut panicked): (Vec<_>, Vec<_>) = (trials(2).collect(), Vec::new());
    for call in calls().flat_map(|call| spoil(&call)) {
        if trials.iter().any(|trial| catch_unwind(AssertUnwindSafe(|| call.run(trial))).is_err()) {
            panicked.push(format!(
                "{} {} {:?}",
                call.name,
                call.attrs,
                Vec::from_iter(call.inputs.iter().map(|input| &input.shape))
            ));
        }
    }
    assert!(panicked.is_empty(), "{}", panicked.join("\n"));
}

#[test]
fn the_unspoiled_calls_are_valid_and_cover_every_operator() {
    let trial = trials(1).next().unwrap();
    calls().for_each(|call| call.run(&trial).unwrap_or_else(|error| panic!("{}: {error}", call.name)));
    for declaration in
        declarations().iter().filter(|declaration| ["nn", "detection"].contains(&declaration.family))
    {
        assert!(calls().any(|call| call.name == declaration.name), "{} has no call", declaration.name);
    }
}

#[test]
fn odd_attributes_never_panic() {
    assert_no_panic(|call| {
        let odd_values = |kind| match kind {
            AttributeKind::Boolean => "0 1",
            AttributeKind::Int | AttributeKind::Long => "-2147483648 -1 0 1 2 3 9 2147483647",
            AttributeKind::Float | AttributeKind::Double => "-1 0 1 3e38 inf nan",
            AttributeKind::Shape | AttributeKind::Tuple => {
                "() 0 1 (0,0) (0,9) (9,1) (-1,-1) (1,1,1) (1,1,1,1) (1,2147483647) (2147483647,2147483647)"
            }
            AttributeKind::Text => "None NCW NHWC NDHWC int8 float16 same lp like sum",
        };
        let attributes = find(call.name).unwrap().attributes.iter();
        let odd = attributes
            .flat_map(|attribute| odd_values(attribute.kind).split(' ').map(|value| (attribute.name, value)));
        odd.map(|(key, value)| Call { attrs: format!("{} {key}={value}", call.attrs), ..call.clone() })
            .collect()
    });
}

#[test]
fn odd_shapes_never_panic() {
    assert_no_panic(|call| {
        let mut spoiled = Vec::new();
        for new in [0, 1, 9] {
            // Changing every equal extent together keeps many calls valid.
            for old in 1..=40 {
                if call.inputs.iter().any(|input| input.shape.contains(&old)) {
                    spoiled.push(call.reshaped(|_, shape| {
                        shape.iter().map(|&extent| if extent == old { new } else { extent }).collect()
                    }));
                }
            }
        }
        for rank in 0..=6 {
            let with_rank = |shape: &[usize]| shape.iter().copied().chain([1; 6]).take(rank).collect();
            spoiled.push(call.reshaped(|_, shape| with_rank(shape)));
            for input in 0..call.inputs.len() {
                spoiled.push(
                    call.reshaped(|at, shape| if at == input { with_rank(shape) } else { shape.to_vec() }),
                );
            }
        }
        spoiled
    });
}

#[test]
fn odd_values_never_panic() {
    assert_no_panic(|call| {
        let mut spoiled = Vec::new();
        for value in [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 1e30, -1e30, -1.0, 3.0, 50.0] {
            for (input, (first, step)) in (0..call.inputs.len())
                .flat_map(|input| [(0, 1), (1, 5), (3, 5)].map(|pattern| (input, pattern)))
            {
                let mut call = call.clone();
                call.inputs[input].values.iter_mut().skip(first).step_by(step).for_each(|slot| *slot = value);
                spoiled.push(call);
            }
        }
        spoiled
    });
}
