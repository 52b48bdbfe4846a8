//! Resizing, and sampling on a grid.

use super::sizes;
use crate::onnx::ops::prelude::*;
use crate::ops::nn::{Alignment, GridSample, Interpolation, Nearest, Outside, Resize, Resized};
use crate::ops::rules::distinct_axes;
use crate::ops::tensor::MatMul;
use crate::tensor::{MAX_RANK, Spec};

pub(in crate::onnx::ops) const OPERATORS: &[Declaration] = &[
    op("Upsample", 7.., 1..=1, |node| node.required("scales").and_then(|scales| first_resize(node, scales))),
    op("Upsample", 9.., 2..=2, |node| first_resize(node, Vec::new())),
    op("Resize", 10.., 2..=2, |node| first_resize(node, Vec::new())),
    op("Resize", 11.., 1..=4, resize),
    op("GridSample", 16.., 2..=2, grid_sample),
    // Exporters wrote it so before ONNX had it.
    microsoft("GridSample", 2..=2, grid_sample),
    op("AffineGrid", 20.., 2..=2, affine_grid),
];

/// The numbers of an input. An absent one has none.
fn floats(b: &dyn Builder, x: &Inputs, index: usize) -> Result<Vec<f32>> {
    let Some(list) = x.get(index).map(|id| b.value(id)).transpose()? else { return Ok(Vec::new()) };
    ensure!(
        list.spec().count() <= 2 * MAX_RANK,
        "input {index} is {}, which is too long for a list of axes",
        list.spec()
    );
    Ok(list.to_block::<f32>()?.to_vec())
}

fn by_scales(shape: &[usize], axes: &[usize], scales: &[f32]) -> Result<Vec<Resized>> {
    let fit = scales.len() == axes.len() && scales.iter().all(|scale| scale.is_normal() && *scale > 0.0);
    ensure!(fit, "scales is {}, but must be {} positive numbers", show(scales), axes.len());
    let resized = |(&axis, &scale): (&usize, &f32)| {
        let extent = if scale == 1.0 { shape[axis] } else { (shape[axis] as f32 * scale) as usize };
        Resized { scale: Some(scale), ..Resized::to(axis, extent) }
    };
    Ok(axes.iter().zip(scales).map(resized).collect())
}

/// Resizes those of `axes` that change.
fn emit(b: &mut dyn Builder, data: ValueId, manner: &Resize, mut axes: Vec<Resized>) -> Result<ValueId> {
    let shape = b.shape(data)?;
    axes.retain(|resized| {
        Resized { scale: resized.scale.filter(|&scale| scale != 1.0), ..*resized }
            != Resized::to(resized.axis, shape[resized.axis])
    });
    axes.sort_by_key(|resized| resized.axis);
    if axes.is_empty() { Ok(data) } else { b.emit(Resize { axes: axes.into(), ..*manner }, &[data]) }
}

/// `scales` stands in for the second input.
fn first_resize(node: &mut Node<'_>, scales: Vec<f32>) -> Result<Lowering> {
    let is_linear =
        node.choice("mode", "nearest", &[("nearest", false), ("linear", true), ("bilinear", true)])?;
    node.lower(move |b, x| {
        let (shape, scales) =
            (b.shape(x[0])?, if x.get(1).is_some() { floats(b, x, 1)? } else { scales.clone() });
        let axes = by_scales(&shape, &Shape::from_iter(0..shape.len()), &scales)?;
        let manner = |interpolation| Resize::planar([0; 2], interpolation, Alignment::Origins);
        if is_linear {
            return emit(b, x[0], &manner(Interpolation::Linear), axes);
        }
        let (shrinking, growing) = axes.into_iter().partition(|resized| resized.scale < Some(1.0));
        let shrunk = emit(b, x[0], &manner(Interpolation::Nearest(Nearest::Ceiling)), shrinking)?;
        emit(b, shrunk, &manner(Interpolation::Nearest(Nearest::Floor)), growing)
    })
}

/// How to resize, without the axes.
fn manner(node: &mut Node<'_>) -> Result<Resize> {
    let roundings = [
        ("round_prefer_floor", Nearest::HalfDown),
        ("round_prefer_ceil", Nearest::HalfUp),
        ("floor", Nearest::Floor),
        ("ceil", Nearest::Ceiling),
    ];
    let interpolations = [
        ("nearest", Interpolation::Nearest(node.choice("nearest_mode", "round_prefer_floor", &roundings)?)),
        ("linear", Interpolation::Linear),
        ("cubic", Interpolation::Cubic(node.or("cubic_coeff_a", -0.75)?)),
    ];
    let alignments = [
        ("half_pixel", Alignment::Edges),
        ("half_pixel_symmetric", Alignment::Middles),
        ("pytorch_half_pixel", Alignment::EdgesOrFirst),
        ("align_corners", Alignment::Corners),
        ("asymmetric", Alignment::Origins),
        ("tf_half_pixel_for_nn", Alignment::EdgeToOrigin),
        ("tf_crop_and_resize", Alignment::Crop(node.or("extrapolation_value", 0.0)?)),
    ];
    Ok(Resize {
        axes: SmallVec::new(),
        interpolation: node.choice("mode", "nearest", &interpolations)?,
        alignment: node.choice("coordinate_transformation_mode", "half_pixel", &alignments)?,
        antialiases: node.or("antialias", false)?,
        excludes_outside: node.or("exclude_outside", false)?,
    })
}

fn resize(node: &mut Node<'_>) -> Result<Lowering> {
    type Choose = fn(f32, f32) -> f32;
    let (manner, axes): (_, Vec<i64>) = (manner(node)?, node.or("axes", Vec::new())?);
    let policies: [(_, Option<Choose>); 3] =
        [("stretch", None), ("not_larger", Some(f32::min)), ("not_smaller", Some(f32::max))];
    let common_scale = node.choice("keep_aspect_ratio_policy", "stretch", &policies)?;
    node.lower(move |b, x| {
        let (shape, scales) = (b.shape(x[0])?, floats(b, x, 2)?);
        let axes =
            if axes.is_empty() { (0..shape.len()).collect() } else { distinct_axes(&axes, shape.len())? };
        let wanted = sizes("sizes", &x.integers(b, 3)?.unwrap_or_default())?;
        let mut resized = if wanted.is_empty() {
            by_scales(&shape, &axes, &scales)?
        } else {
            ensure!(scales.is_empty(), "both scales and sizes are given");
            ensure!(
                wanted.len() == axes.len(),
                "sizes is {}, but must have {} items",
                show(&wanted),
                axes.len()
            );
            let ratios = axes.iter().zip(&wanted).map(|(&axis, &extent)| extent as f32 / shape[axis] as f32);
            let scale = common_scale.and_then(|choose| ratios.reduce(choose));
            let resized = |(&axis, &extent): (&usize, &usize)| {
                let extent = scale.map_or(extent, |scale| (scale * shape[axis] as f32).round() as usize);
                Resized { scale, ..Resized::to(axis, extent) }
            };
            axes.iter().zip(&wanted).map(resized).collect()
        };
        if let Alignment::Crop(_) = manner.alignment {
            let roi = floats(b, x, 1)?;
            ensure!(
                roi.len() == 2 * axes.len(),
                "roi is {}, but must have {} items",
                show(&roi),
                2 * axes.len()
            );
            resized
                .iter_mut()
                .enumerate()
                .for_each(|(at, resized)| resized.crop = [roi[at], roi[axes.len() + at]]);
        }
        emit(b, x[0], &manner, resized)
    })
}

fn grid_sample(node: &mut Node<'_>) -> Result<Lowering> {
    let (linear, cubic, nearest) =
        (Interpolation::Linear, Interpolation::Cubic(-0.75), Interpolation::Nearest(Nearest::HalfEven));
    let modes = [
        ("linear", linear),
        ("bilinear", linear),
        ("cubic", cubic),
        ("bicubic", cubic),
        ("nearest", nearest),
    ];
    let outsides =
        [("zeros", Outside::Zeros), ("border", Outside::Edge), ("reflection", Outside::Reflection)];
    let sampler = GridSample {
        interpolation: node.choice("mode", "linear", &modes)?,
        outside: node.choice("padding_mode", "zeros", &outsides)?,
        aligns_corners: node.or("align_corners", false)?,
    };
    node.is(sampler)
}

fn affine_grid(node: &mut Node<'_>) -> Result<Lowering> {
    let aligns_corners: bool = node.or("align_corners", false)?;
    node.lower(move |b, x| {
        let shape = sizes("size", &x.integers(b, 1)?.unwrap_or_default())?;
        ensure!(matches!(shape.len(), 4 | 5), "size is {}, but must have 4 or 5 items", show(&shape));
        let (size, rank) = (&shape[2..], shape.len() - 2);
        b.fact(x[0]).shape.clone().constrain("theta", [shape[0], rank, rank + 1].map(Some))?;
        // Each pixel's coordinates, the last axis first, and then 1.
        let points =
            Tensor::build(Spec::new(&[element_count(size)?, rank + 1], b.dtype(x[0])?)?, |points| {
                points.write_as::<f64>(|points| {
                    for (mut pixel, point) in points.chunks_exact_mut(rank + 1).enumerate() {
                        point[rank] = 1.0;
                        for (coordinate, &extent) in point.iter_mut().zip(size.iter().rev()) {
                            let (at, span) = if aligns_corners {
                                (2 * (pixel % extent), extent.max(2) - 1)
                            } else {
                                (2 * (pixel % extent) + 1, extent)
                            };
                            *coordinate = at as f64 / span as f64 - 1.0;
                            pixel /= extent;
                        }
                    }
                    Ok(())
                })
            })?;
        let points = b.constant(points);
        let grid = b.emit(MatMul { transpose_a: false, transpose_b: true }, &[points, x[0]])?;
        b.reshape(grid, &[&shape[..1], size, &[rank]].concat())
    })
}
