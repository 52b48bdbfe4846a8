//! The best cells become queries, and each layer refines their boxes from a few points around them.

use smallvec::smallvec;

use crate::Result;
use crate::networks::config::Config;
use crate::networks::layers::{EPSILON, by_head};
use crate::networks::net::{Net, extents, tabulate};
use crate::ops::nn::{GridSample, Interpolation, Outside, Softmax};
use crate::ops::tensor::{Arithmetic, Concat, GatherElements, OutOfRange, Reduction, Scalar, TopK, Unary};
use crate::ops::{Builder, Composite, ValueId};

/// The side of an anchor of the finest map, as a fraction of the photo. It doubles with each map.
const ANCHOR_SIDE: f64 = 0.05;
/// An anchor with a coordinate this near to 0 or 1 is left out.
const ANCHOR_MARGIN: f32 = 0.01;
/// Keeps the logit of a box finite.
const LEAST_SHARE: f32 = 1e-5;

type Sizes = Vec<[usize; 2]>;

pub(super) fn decode(net: &mut Net, config: &Config, maps: &[ValueId]) -> Result<()> {
    config.require::<String, _>("decoder_method", "default")?;
    config.require::<bool, _>("learn_initial_query", false)?;
    let (epsilon, heads) =
        (config.or("layer_norm_eps", EPSILON)?, config.count("decoder_attention_heads", 8)?);
    let activation = config.activation("decoder_activation_function", Unary::Relu)?;
    let sampler = Sampler {
        heads,
        points: config.count("decoder_n_points", 4)?,
        reach: config.or("decoder_offset_scale", 0.5)?,
    };

    let tokens: Vec<_> = maps.iter().map(|&map| net.tokens(map)).collect();
    let memory = net.apply(Concat { axis: 1 }, &tokens);
    let (mut x, mut boxes) = propose(net, maps, memory, config.count("num_queries", 300)?, epsilon)?;
    let layers = config.count("decoder_layers", 6)?;
    for layer in 0..layers {
        let name = |part: &str| format!("model.decoder.layers.{layer}{part}");
        let places = net.perceptron("model.decoder.query_pos_head", boxes, 2)?;
        let placed = net.add(x, places);
        let heard = net.attention(&name(".self_attn"), [placed, placed, x], heads)?;
        x = net.add_and_norm(&name(".self_attn_layer_norm"), x, heard, epsilon)?;
        let placed = net.add(x, places);
        let seen = sampler.attend(net, &name(".encoder_attn"), [placed, memory, boxes], maps)?;
        x = net.add_and_norm(&name(".encoder_attn_layer_norm"), x, seen, epsilon)?;
        let update = net.feed_forward(&name(""), x, activation)?;
        x = net.add_and_norm(&name(".final_layer_norm"), x, update, epsilon)?;
        let change = net.perceptron(&format!("bbox_embed.{layer}"), x, 3)?;
        boxes = refine(net, boxes, change);
    }
    net.named("last_hidden_state", x);
    let logits = net.dense(&format!("class_embed.{}", layers - 1), x)?;
    // The earlier layers' scores only serve training.
    net.ignore("class_embed.");
    net.named("logits", logits);
    net.named("pred_boxes", boxes);
    Ok(())
}

/// Like [`Net::shaped`], with the size of each map.
fn over_maps<const N: usize>(
    net: &mut Net,
    maps: &[ValueId],
    inputs: [ValueId; N],
    spell: impl Fn(&mut dyn Builder, &Sizes, [ValueId; N]) -> Result<ValueId> + Send + Sync + 'static,
) -> ValueId {
    let lowering = move |builder: &mut dyn Builder, inputs: &[ValueId]| {
        let size = |&map: &ValueId| extents(builder, map).map(|[_, _, height, width]| [height, width]);
        let sizes = inputs[N..].iter().map(size).collect::<Result<_>>()?;
        Ok(smallvec![spell(builder, &sizes, std::array::from_fn(|index| inputs[index]))?])
    };
    net.apply(Composite::new(1, lowering), &[&inputs[..], maps].concat())
}

/// The centre and size of the anchor of each cell, unless it is left out.
fn anchor(sizes: &Sizes, mut cell: usize) -> Option<[f64; 4]> {
    for (level, &[height, width]) in (0..).zip(sizes) {
        if cell < height * width {
            let centre = |place: usize, extent: usize| (place as f64 + 0.5) / extent as f64;
            let side = ANCHOR_SIDE * 2_f64.powi(level);
            let anchor = [centre(cell % width, width), centre(cell / width, height), side, side];
            let is_inside =
                |&share: &f64| share as f32 > ANCHOR_MARGIN && (share as f32) < 1.0 - ANCHOR_MARGIN;
            return anchor.iter().all(is_inside).then_some(anchor);
        }
        cell -= height * width;
    }
    None
}

/// Gives the first queries and their boxes.
fn propose(
    net: &mut Net,
    maps: &[ValueId],
    memory: ValueId,
    count: usize,
    epsilon: f64,
) -> Result<(ValueId, ValueId)> {
    let inside = over_maps(net, maps, [memory], |builder, sizes, [memory]| {
        let [_, cells, _] = extents(builder, memory)?;
        let mask = tabulate(builder, &[cells, 1], |cell| anchor(sizes, cell).is_some().into())?;
        builder.binary(Arithmetic::Multiply, memory, mask)
    });
    let cells = net.dense("model.enc_output.0", inside)?;
    let cells = net.layer_norm("model.enc_output.1", cells, epsilon)?;
    let scores = net.dense("model.enc_score_head", cells)?;
    let best = net.shaped([scores], move |builder, [scores]| {
        let scores = builder.reduce(Reduction::Max, scores, &[2], true)?;
        builder.emit(TopK { axis: 1, count, descending: true }, &[scores])
    });
    let queries = net.shaped([cells, best], |builder, [cells, best]| rows_at(builder, cells, best));
    let anchors = over_maps(net, maps, [cells, best], |builder, sizes, [cells, best]| {
        let [batch, cells, _] = extents(builder, cells)?;
        let logit = |at: usize| {
            anchor(sizes, at / 4)
                .map_or(f32::MAX.into(), |shares| (shares[at % 4] / (1.0 - shares[at % 4])).ln())
        };
        let logits = tabulate(builder, &[cells, 4], logit)?;
        let logits = builder.expand(logits, &[batch, cells, 4])?;
        rows_at(builder, logits, best)
    });
    let change = net.perceptron("model.enc_bbox_head", queries, 3)?;
    let boxes = net.add(change, anchors);
    Ok((queries, net.unary(Unary::Sigmoid, boxes)))
}

/// `indices` is `[batch, count, 1]`.
fn rows_at(builder: &mut dyn Builder, rows: ValueId, indices: ValueId) -> Result<ValueId> {
    let ([batch, count, _], [_, _, width]) = (extents(builder, indices)?, extents(builder, rows)?);
    let indices = builder.expand(indices, &[batch, count, width])?;
    builder.emit(GatherElements { axis: 1, out_of_range: OutOfRange::Refuse }, &[rows, indices])
}

/// Adds `change` to the boxes' logits.
fn refine(net: &mut Net, boxes: ValueId, change: ValueId) -> ValueId {
    let logits = net.shaped([boxes], |builder, [boxes]| {
        let mut complement = Scalar::new(Arithmetic::Subtract, 1.0);
        complement.comes_first = true;
        let rest = builder.emit(complement, &[boxes])?;
        let bounded = Unary::Clip { min: LEAST_SHARE, max: 1.0 };
        let (share, rest) = (builder.unary(bounded, boxes)?, builder.unary(bounded, rest)?);
        let odds = builder.binary(Arithmetic::Divide, share, rest)?;
        builder.unary(Unary::Log, odds)
    });
    let sum = net.add(change, logits);
    net.unary(Unary::Sigmoid, sum)
}

/// Deformable attention: each head of a query reads a few points of each map, and weighs them.
#[derive(Clone, Copy)]
struct Sampler {
    heads: usize,
    points: usize,
    /// How far the points may lie from a box's centre, in units of its size.
    reach: f64,
}

impl Sampler {
    fn attend(
        self,
        net: &mut Net,
        name: &str,
        [queries, memory, boxes]: [ValueId; 3],
        maps: &[ValueId],
    ) -> Result<ValueId> {
        let values = net.dense(&format!("{name}.value_proj"), memory)?;
        let offsets = net.dense(&format!("{name}.sampling_offsets"), queries)?;
        let weights = net.dense(&format!("{name}.attention_weights"), queries)?;
        let seen = over_maps(net, maps, [values, offsets, weights, boxes], move |builder, sizes, inputs| {
            self.sample(builder, sizes, inputs)
        });
        net.dense(&format!("{name}.output_proj"), seen)
    }

    fn sample(
        self,
        builder: &mut dyn Builder,
        sizes: &Sizes,
        [values, offsets, weights, boxes]: [ValueId; 4],
    ) -> Result<ValueId> {
        let Self { heads, points, reach } = self;
        let ([batch, queries, _], [_, _, width]) = (extents(builder, boxes)?, extents(builder, values)?);
        let (all_points, head_width, images) = (sizes.len() * points, width / heads, batch * heads);

        // The grid runs from -1 to 1.
        let boxes = builder.reshape(boxes, &[batch, 1, queries, 1, 4])?;
        let parts = builder.split(boxes, 4, [2, 2])?;
        let doubled = builder.with_scalar(Arithmetic::Multiply, parts[0], 2.0)?;
        let centres = builder.with_scalar(Arithmetic::Subtract, doubled, 1.0)?;
        let steps = builder.with_scalar(Arithmetic::Multiply, parts[1], 2.0 * reach / points as f64)?;
        let by_heads = [batch, heads, queries, all_points, 2];
        let offsets =
            builder.shuffle(offsets, &[batch, queries, heads, 2 * all_points], &[0, 2, 1, 3], &by_heads)?;
        let offsets = builder.binary(Arithmetic::Multiply, offsets, steps)?;
        let grid = builder.binary(Arithmetic::Add, offsets, centres)?;
        let grid = builder.reshape(grid, &[images, queries, all_points, 2])?;

        let grids = builder.split(grid, 2, sizes.iter().map(|_| points))?;
        let levels = builder.split(values, 1, sizes.iter().map(|[height, width]| height * width))?;
        let sampling = GridSample {
            interpolation: Interpolation::Linear,
            outside: Outside::Zeros,
            aligns_corners: false,
        };
        let mut samples = Vec::new();
        for ((&level, &grid), &[rows, columns]) in levels.iter().zip(&grids).zip(sizes) {
            let planes = [images, head_width, rows, columns];
            let planes = builder.shuffle(level, &[batch, rows * columns, width], &[0, 2, 1], &planes)?;
            samples.push(builder.emit(sampling, &[planes, grid])?);
        }
        let samples = builder.concat(&samples, 3)?;

        let weights = by_head(builder, weights, heads)?;
        let weights = builder.emit(Softmax::along(3), &[weights])?;
        let weights = builder.shuffle(
            weights,
            &[batch, queries, heads, all_points],
            &[0, 2, 1, 3],
            &[images, 1, queries, all_points],
        )?;
        let weighed = builder.binary(Arithmetic::Multiply, samples, weights)?;
        let sums = builder.reduce(Reduction::Sum, weighed, &[3], false)?;
        builder.shuffle(sums, &[batch, width, queries], &[0, 2, 1], &[batch, queries, width])
    }
}
