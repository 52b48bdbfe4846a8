//! Pooling.

use super::sliding::sliding;
use crate::mxnet::prelude::*;
use crate::ops::nn::{self, Padding, Pool, Rounding, Windows};
use crate::ops::tensor::{Arithmetic, Border, Pad};

pub(super) fn declare(registry: &mut Registry) {
    registry
        .declare("Pooling", "Reduces each position of a sliding window, or each whole image.")
        .build(Pooling::new);
    registry
        .declare("Pooling_v1", "The first version of Pooling, which pads with zeros.")
        .build(FirstVersion::new);
    registry.declare("_contrib_AdaptiveAvgPooling2D", "Averages each image down to a given size.").build(
        |pooling: Adaptive| {
            let size = &pooling.output_size;
            ensure!(
                size.len() <= 2 && !size.contains(&0),
                "output_size is {}, not one or two sizes",
                show(size)
            );
            let extent = |axis: usize| *size.get(axis).or(size.first()).unwrap_or(&1);
            let pooling = nn::Pooling::Average { counts_padding: false };
            Ok(Pool { pooling, windows: Windows::Adaptive([extent(0), extent(1)]), layout: Channels::First })
        },
    );
}

choices! {
    enum PoolType { Average = "avg", Lp = "lp", Max = "max", Sum = "sum" }

    enum Convention { Full = "full", Same = "same", Valid = "valid" }
}

attributes! {
    struct Given {
        kernel: Dims<usize> = "()",
        pool_type: PoolType = "max",
        global_pool: bool = "false",
        cudnn_off: bool = "false",
        pooling_convention: Convention = "valid",
        stride: Dims<usize> = "()",
        pad: Dims<usize> = "()",
        p_value: Option<i32> = "None",
        count_include_pad: Option<bool> = "None",
        layout: Option<Layout> = "None",
    }

    struct FirstAttributes {
        kernel: Dims<usize> = "()",
        pool_type: PoolType = "max",
        global_pool: bool = "false",
        pooling_convention: Convention = "valid",
        stride: Dims<usize> = "()",
        pad: Dims<usize> = "()",
    }

    struct Adaptive { output_size: Dims<usize> = "()" }
}

struct Pooling {
    pool: Pool,
    layout: Option<Layout>,
    /// The window before any padding for the convention `same`. It must fit into the images.
    sliding: Option<nn::Sliding>,
}

impl Pooling {
    fn new(given: Given) -> Result<Self> {
        let Given { kernel, layout, pooling_convention: convention, .. } = &given;
        // The convention `same` only cuts the last windows short.
        let is_same = *convention == Convention::Same;
        let pooling = match (given.pool_type, given.p_value) {
            (PoolType::Max, _) => nn::Pooling::Max,
            (PoolType::Sum, _) | (PoolType::Lp, Some(1)) => nn::Pooling::Sum,
            (PoolType::Average, _) => {
                nn::Pooling::Average { counts_padding: given.count_include_pad.unwrap_or(true) && !is_same }
            }
            (PoolType::Lp, Some(power @ (2 | 3))) => nn::Pooling::Norm(power),
            (PoolType::Lp, Some(power)) => bail!("p_value is {power}, but must be 1, 2 or 3"),
            (PoolType::Lp, None) => bail!("lp pooling needs a p_value"),
        };
        if given.global_pool {
            let pool = Pool {
                pooling,
                windows: Windows::Whole,
                layout: layout.map_or(Channels::First, Layout::channels),
            };
            return Ok(Self { pool, layout: *layout, sliding: None });
        }
        // Items beyond the kernel's rank are ignored, since MXNet needs three pads for a 1-D `same`.
        let [stride, pad] = [&given.stride, &given.pad].map(|items| &items[..items.len().min(kernel.len())]);
        let sliding = sliding(kernel, stride, &[], pad)?;
        let windows = match convention {
            Convention::Valid => Windows::Sliding(sliding, Rounding::Down),
            Convention::Full => Windows::Sliding(sliding, Rounding::Up),
            Convention::Same => {
                ensure!(
                    sliding.rank() == 1,
                    "the convention 'same' is for 1-D kernels, not {}",
                    show(kernel)
                );
                ensure!(
                    given.pad.iter().all(|&pad| pad == 0),
                    "the convention 'same' cannot have the pad {}",
                    show(&given.pad)
                );
                Windows::Sliding(sliding.with_padding(&[Padding::Fixed([0, kernel[0] - 1])])?, Rounding::Down)
            }
        };
        let pool = Pool { pooling, windows, layout: Channels::of(*layout, sliding.rank())? };
        Ok(Self { pool, layout: *layout, sliding: Some(sliding) })
    }
}

impl Operator for Pooling {
    composite!();
    of_one_float_dtype!();

    fn lower(&self, builder: &mut dyn Builder, inputs: &[ValueId]) -> Result<ValueIds> {
        Ok(smallvec![builder.emit(self.pool, inputs)?])
    }

    fn refine(
        &self,
        inputs: &mut [PartialShape],
        outputs: &mut [PartialShape],
        mode: ShapeMode,
    ) -> Result<()> {
        if let Some(sliding) = self.sliding {
            sliding.positions(&self.pool.layout.read(&inputs[0], "data", sliding.rank())?.size)?;
        } else if let Some(rank @ 3..=5) = inputs[0].rank() {
            Channels::of(self.layout, rank - 2)?;
        }
        self.pool.refine(inputs, outputs, mode)
    }
}

/// Its maximum counts padding as 0, and its average always divides by the whole kernel.
struct FirstVersion(Pooling);

impl FirstVersion {
    fn new(given: FirstAttributes) -> Result<Self> {
        let FirstAttributes { kernel, pool_type, global_pool, pooling_convention, stride, pad } = given;
        ensure!(pool_type != PoolType::Lp, "pool_type is 'lp', not one of avg, max, sum");
        ensure!(
            pooling_convention != Convention::Same,
            "pooling_convention is 'same', not one of full, valid"
        );
        let (cudnn_off, p_value, count_include_pad, layout) = (false, None, None, None);
        let pooling = Given {
            kernel,
            pool_type,
            global_pool,
            cudnn_off,
            pooling_convention,
            stride,
            pad,
            p_value,
            count_include_pad,
            layout,
        };
        Pooling::new(pooling).map(Self)
    }
}

impl Operator for FirstVersion {
    composite!();
    of_one_float_dtype!();

    fn lower(&self, builder: &mut dyn Builder, inputs: &[ValueId]) -> Result<ValueIds> {
        let pool = self.0.pool;
        let output = match (pool.pooling, pool.windows) {
            (nn::Pooling::Max, Windows::Sliding(sliding, rounding)) => {
                let widths = [[0; 2]; 2]
                    .into_iter()
                    .chain(sliding.axes().iter().map(|axis| axis.padding_around(1)))
                    .collect();
                let zero = builder.scalar(0.0, builder.dtype(inputs[0])?)?;
                let padded = builder.emit(Pad { widths, border: Border::Constant }, &[inputs[0], zero])?;
                builder.emit(
                    Pool { windows: Windows::Sliding(sliding.with_padding(&[])?, rounding), ..pool },
                    &[padded],
                )
            }
            (nn::Pooling::Average { .. }, Windows::Sliding(sliding, _)) => {
                let sums = builder.emit(Pool { pooling: nn::Pooling::Sum, ..pool }, inputs)?;
                builder.with_scalar(Arithmetic::Divide, sums, sliding.taps() as f64)
            }
            _ => builder.emit(pool, inputs),
        };
        Ok(smallvec![output?])
    }

    fn refine(
        &self,
        inputs: &mut [PartialShape],
        outputs: &mut [PartialShape],
        mode: ShapeMode,
    ) -> Result<()> {
        self.0.refine(inputs, outputs, mode)
    }
}
