//! The operators that Gluon exports in NumPy mode. They always follow NumPy's shape rules, and so does their graph.

mod arithmetic;
mod create;
mod functions;
mod join;
mod matrices;
mod products;
mod recipe;
mod reduce;
mod shapes;

use crate::mxnet::Registry;

pub(in crate::mxnet) const FAMILY: &str = "numpy";

/// Further names that NumPy mode has for operators, most of which are of other families.
const ALIASES: &[(&str, &[&str])] = &[
    ("Activation", &["_npx_activation"]),
    ("argsort", &["_npi_argsort"]),
    ("batch_dot", &["_npx_batch_dot"]),
    ("BatchNorm", &["_npx_batch_norm"]),
    ("broadcast_maximum", &["_npi_maximum"]),
    ("broadcast_minimum", &["_npi_minimum"]),
    ("Cast", &["_npi_cast", "_npx_cast"]),
    ("clip", &["_npi_clip"]),
    ("_contrib_arange_like", &["_npx_arange_like"]),
    ("_contrib_boolean_mask", &["_npi_boolean_mask"]),
    ("_contrib_MultiBoxDetection", &["_npx_multibox_detection"]),
    ("_contrib_MultiBoxPrior", &["_npx_multibox_prior"]),
    ("_contrib_MultiBoxTarget", &["_npx_multibox_target"]),
    ("Convolution", &["_npx_convolution"]),
    ("_cvimdecode", &["_npi_cvimdecode"]),
    ("_cvimread", &["_npi_cvimread"]),
    ("_cvimresize", &["_npi_cvimresize"]),
    ("Deconvolution", &["_npx_deconvolution"]),
    ("Dropout", &["_npx_dropout"]),
    ("Embedding", &["_npx_embedding"]),
    ("erf", &["_npx_erf"]),
    ("erfinv", &["_npx_erfinv"]),
    ("expand_dims", &["_npi_expand_dims"]),
    ("Flatten", &["_npx_batch_flatten"]),
    ("_full", &["_npi_full"]),
    ("FullyConnected", &["_npx_fully_connected"]),
    ("gamma", &["_npx_gamma"]),
    ("gammaln", &["_npx_gammaln"]),
    ("gather_nd", &["_npi_gather_nd", "_npx_gather_nd"]),
    ("_histogram", &["_npi_histogram"]),
    ("_hypot_scalar", &["_npi_hypot_scalar"]),
    ("_image_adjust_lighting", &["_npx__image_adjust_lighting"]),
    ("_image_crop", &["_npx__image_crop"]),
    ("_image_flip_left_right", &["_npx__image_flip_left_right"]),
    ("_image_flip_top_bottom", &["_npx__image_flip_top_bottom"]),
    ("_image_normalize", &["_npx__image_normalize"]),
    ("_image_random_brightness", &["_npx__image_random_brightness"]),
    ("_image_random_color_jitter", &["_npx__image_random_color_jitter"]),
    ("_image_random_contrast", &["_npx__image_random_contrast"]),
    ("_image_random_flip_left_right", &["_npx__image_random_flip_left_right"]),
    ("_image_random_flip_top_bottom", &["_npx__image_random_flip_top_bottom"]),
    ("_image_random_hue", &["_npx__image_random_hue"]),
    ("_image_random_lighting", &["_npx__image_random_lighting"]),
    ("_image_random_saturation", &["_npx__image_random_saturation"]),
    ("_image_resize", &["_npx__image_resize"]),
    ("_image_to_tensor", &["_npx__image_to_tensor"]),
    ("LayerNorm", &["_npx_layer_norm"]),
    ("LeakyReLU", &["_npx_leaky_relu"]),
    ("_linalg_det", &["_npi_det"]),
    ("_linalg_inverse", &["_npi_inv"]),
    ("_linalg_slogdet", &["_npi_slogdet"]),
    ("_linspace", &["_npi_linspace"]),
    ("log_softmax", &["_npx_log_softmax"]),
    ("_maximum_scalar", &["_npi_maximum_scalar"]),
    ("_minimum_scalar", &["_npi_minimum_scalar"]),
    ("_npi_absolute", &["_npi_abs"]),
    ("one_hot", &["_npx_one_hot"]),
    ("pick", &["_npx_pick"]),
    ("Pooling", &["_npx_pooling"]),
    ("_random_randint", &["_npi_random_randint"]),
    ("repeat", &["_np_repeat"]),
    ("reshape_like", &["_npx_reshape_like"]),
    ("RNN", &["_npx_rnn"]),
    ("_rnn_param_concat", &["_npi_rnn_param_concat"]),
    ("ROIPooling", &["_npx_roi_pooling"]),
    ("SequenceMask", &["_npx_sequence_mask"]),
    ("shape_array", &["_npx_shape_array"]),
    ("_shuffle", &["_npi_shuffle"]),
    ("slice", &["_npi_slice", "_npx_slice"]),
    ("_slice_assign", &["_npi_slice_assign"]),
    ("_slice_assign_scalar", &["_npi_slice_assign_scalar"]),
    ("smooth_l1", &["_npx_smooth_l1"]),
    ("softmax", &["_npx_softmax"]),
    ("sort", &["_npi_sort"]),
    ("_split_v2", &["_npi_split"]),
    ("SwapAxis", &["_npi_swapaxes"]),
    ("take", &["_npi_take"]),
    ("tile", &["_npi_tile"]),
    ("topk", &["_npx_topk"]),
];

pub(in crate::mxnet) fn declare(registry: &mut Registry) {
    arithmetic::declare(registry);
    functions::declare(registry);
    reduce::declare(registry);
    products::declare(registry);
    shapes::declare(registry);
    join::declare(registry);
    matrices::declare(registry);
    create::declare(registry);
    for &(name, aliases) in ALIASES {
        registry.declared(name).aliases.extend(aliases);
    }
}
