//! Layers that scale the data by a sum of squares.

use crate::mxnet::prelude::*;

pub(super) fn declare(registry: &mut Registry) {
    registry
        .declare("L2Normalization", "Scales each sample, pixel or plane to unit length.")
        .unlisted(&["layout"])
        .plain::<L2Normalization>();
    registry
        .declare("LRN", "Scales each value by the energy of its neighbouring channels.")
        .unlisted(&["layout"])
        .build(|lrn: Lrn| {
            ensure!(lrn.nsize % 2 == 1, "nsize is {}, but must be odd", lrn.nsize);
            Ok(lrn)
        });
}

choices! {
    enum Mode { Channel = "channel", Instance = "instance", Spatial = "spatial" }
}

attributes! {
    struct L2Normalization { eps: f32 = "1e-10", mode: Mode = "instance", layout: Channels = "NCHW" }

    struct Lrn {
        alpha: f32 = "0.0001",
        beta: f32 = "0.75",
        knorm: f32 = "2",
        nsize: usize,
        layout: Channels = "NCHW",
    }
}

impl L2Normalization {
    /// The elements before, along and after the axes that are scaled together.
    fn lines(&self, shape: &[usize]) -> [usize; 3] {
        let rank = shape.len();
        let axes = match (self.mode, self.layout) {
            (Mode::Instance, _) => 1..rank,
            (Mode::Channel, Channels::First) => 1..2,
            (Mode::Channel, Channels::Last) => rank - 1..rank,
            (Mode::Spatial, Channels::First) => 2..rank,
            (Mode::Spatial, Channels::Last) => 1..rank - 1,
        };
        split(shape, axes)
    }

    fn compute<T: Real>(&self, cpu: &Cpu, inputs: &[Input<T>], outputs: &mut [Output<T>]) -> Result<()> {
        let (Input { shape, values }, eps) = (inputs[0], T::of(self.eps));
        let [_, len, inner] = self.lines(shape);
        let rows = transposed(cpu, values, len, inner)?;
        write_transposed(cpu, outputs[0].values, len, inner, |output| {
            for_rows(
                cpu,
                output,
                len,
                0,
                #[inline(always)]
                |index, output| {
                    let values = row(&rows, index, len);
                    let scale = (sum(values, |value| value * value) + eps).sqrt().recip();
                    update(output, values, |_, value| value * scale);
                },
            );
            Ok(())
        })
    }
}

impl Operator for L2Normalization {
    of_one_float_dtype!();
    computed_as_real!();
    on_gpu!();

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        inputs[0].at_least("data", if self.mode == Mode::Instance { 1 } else { 3 })?;
        keep_shape(inputs, outputs)
    }
}

impl GpuKernel for L2Normalization {
    fn emit(&self, work: &mut Work, inputs: &[Operand<'_>], outputs: &[Operand<'_>]) -> Option<()> {
        work.each_line(
            c"unit_length",
            [outputs[0], inputs[0]],
            self.lines(inputs[0].shape),
            arguments![self.eps],
        )
    }
}

impl Lrn {
    fn compute<T: Real>(&self, cpu: &Cpu, inputs: &[Input<T>], outputs: &mut [Output<T>]) -> Result<()> {
        let image = self.layout.image(inputs[0].shape);
        // Within a block, each value's neighbours lie multiples of `step` away.
        let step = if self.layout == Channels::First { image.pixels() } else { 1 };
        let (len, radius) = (image.channels * step, (self.nsize / 2).min(image.channels - 1));
        let (alpha, knorm) = (T::of(self.alpha) / T::count(self.nsize), T::of(self.knorm));
        for_rows(
            cpu,
            outputs[0].values,
            len,
            4 * len,
            #[inline(always)]
            |index, block| {
                let values = row(inputs[0].values, index, len);
                update(block, values, |_, value| value * value);
                for shift in (1..=radius).map(|distance| distance * step) {
                    update(block, &values[shift..], |energy, value| energy + value * value);
                    update(&mut block[shift..], values, |energy, value| energy + value * value);
                }
                block.iter_mut().for_each(|energy| *energy = knorm + alpha * *energy);
                if self.beta == 0.75 {
                    update(block, values, |base, value| value / (base.sqrt() * base.sqrt().sqrt()));
                } else {
                    update(block, values, |base, value| value * base.powf(T::of(-self.beta)));
                }
            },
        );
        Ok(())
    }
}

impl Operator for Lrn {
    of_one_float_dtype!();
    computed_as_real!();
    on_gpu!();

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        inputs[0].axes::<4>("data")?;
        keep_shape(inputs, outputs)
    }
}

impl GpuKernel for Lrn {
    fn emit(&self, work: &mut Work, inputs: &[Operand<'_>], outputs: &[Operand<'_>]) -> Option<()> {
        let (data, output, image) = (inputs[0], outputs[0], self.layout.image(inputs[0].shape));
        let step = if self.layout == Channels::First { image.pixels() } else { 1 };
        let Self { alpha, beta, knorm, nsize, .. } = *self;
        let arguments =
            arguments![output, data, data.count(), image.channels, step, nsize, alpha, beta, knorm];
        work.each_element(Source::Windows, c"local_response", output, arguments)
    }
}
