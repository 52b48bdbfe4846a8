//! Enlarging images by a whole factor.

use super::convolution::Filters;
use super::deconvolution::deconvolve;
use super::sliding::Sliding;
use crate::mxnet::prelude::*;
use crate::ops::strided::Strided;

pub(super) fn declare(registry: &mut Registry) {
    registry
        .declare("UpSampling", "Enlarges images by repeating pixels, or with a learned bilinear filter.")
        .inputs(&["data[]"])
        .unlisted(&["layout"])
        .build(|upsampling: UpSampling| {
            check_positive("scale", upsampling.scale)?;
            check_positive("num_args", upsampling.num_args).map(|()| upsampling)
        });
}

choices! {
    enum SampleType { Bilinear = "bilinear", Nearest = "nearest" }

    enum Merge { Concat = "concat", Sum = "sum" }
}

attributes! {
    struct UpSampling {
        scale: usize,
        num_filter: usize = "0",
        sample_type: SampleType,
        multi_input_mode: Merge = "concat",
        num_args: usize,
        workspace: u64 = "512",
        layout: Channels = "NCHW",
    }
}

#[inline(always)]
fn spread<T: Real>(values: &[T], scale: usize, line: &mut [T], merge: impl Fn(T, T) -> T) {
    for (copies, &value) in line.chunks_exact_mut(scale).zip(values) {
        copies.iter_mut().for_each(|copy| *copy = merge(*copy, value));
    }
}

impl UpSampling {
    fn kernel(&self) -> usize {
        2 * self.scale - self.scale % 2
    }

    fn bilinear_filters(&self, channels: usize) -> Result<Filters> {
        let sliding = Sliding::new(&[self.kernel(); 2], &[self.scale; 2], &[], &[self.scale / 2; 2])?;
        Ok(Filters { sliding, count: channels, groups: channels, layout: self.layout })
    }

    /// Repeats the pixels of `data` into the output's channels from `first` on, with `merge(output, pixel)`.
    fn repeat<T: Real>(
        &self,
        cpu: &Cpu,
        data: Input<T>,
        first: usize,
        output: &mut Output<T>,
        merge: impl Fn(T, T) -> T + Sync,
    ) {
        let (image, result) = (self.layout.image(data.shape), self.layout.image(output.shape));
        let scale = result.size[1] / image.size[1];
        for_rows(
            cpu,
            output.values,
            result.line_len(),
            0,
            #[inline(always)]
            |index, line| {
                let [plane, _, y] = result.locate_line(index);
                if self.layout == Channels::Last {
                    let pixels = image.line(data.values, [plane, 0, y / scale]);
                    for (x, pixel) in line.chunks_exact_mut(result.inner).enumerate() {
                        update(&mut pixel[first..], row(pixels, x / scale, image.inner), &merge);
                    }
                } else if let Some(channel) =
                    (plane % result.channels).checked_sub(first).filter(|&at| at < image.channels)
                {
                    let values = image.line(
                        data.values,
                        [plane / result.channels * image.channels + channel, 0, y / scale],
                    );
                    match scale {
                        // With a constant factor, the compiler uses vectors.
                        2 => spread(values, 2, line, &merge),
                        _ => spread(values, scale, line, &merge),
                    }
                }
            },
        );
    }

    fn compute<T: Real>(&self, cpu: &Cpu, inputs: &[Input<T>], outputs: &mut [Output<T>]) -> Result<()> {
        if self.sample_type == SampleType::Bilinear {
            let filters = self.bilinear_filters(self.layout.image(inputs[0].shape).channels)?;
            return deconvolve(cpu, filters, inputs[0], inputs[1].values, None, &mut outputs[0]);
        }
        let mut first = 0;
        for &input in inputs {
            if first > 0 && self.multi_input_mode == Merge::Sum {
                self.repeat(cpu, input, 0, &mut outputs[0], |total, value| total + value);
            } else {
                self.repeat(cpu, input, first, &mut outputs[0], |_, value| value);
            }
            first += self.layout.image(input.shape).channels;
        }
        Ok(())
    }

    /// Adds a further input to `result`. It is enlarged by whatever factor gives it the result's size.
    fn refine_further(&self, input: &mut PartialShape, result: &mut PartialImage) -> Result<()> {
        let mut image = self.layout.read(input, "data", 2)?;
        if let [Some(height), Some(width), Some(full_height), Some(full_width)] =
            [image.size[0], image.size[1], result.size[0], result.size[1]]
        {
            let scale = full_height / height.max(1);
            let fits = scale > 0
                && [height, width].map(|extent| extent.saturating_mul(scale)) == [full_height, full_width];
            ensure!(fits, "no whole factor enlarges {input} to {full_height}x{full_width}");
        }
        match self.multi_input_mode {
            Merge::Concat => {
                result.channels = result.channels.zip(image.channels).map(|(a, b)| a.saturating_add(b))
            }
            Merge::Sum => image.channels = result.channels,
        }
        image.batch = result.batch;
        self.layout.constrain(input, "data", &image)
    }
}

impl Operator for UpSampling {
    of_one_float_dtype!();
    computed_as_real!();
    on_gpu!(layer => match layer.sample_type {
        SampleType::Bilinear => layer.layout == Channels::First,
        SampleType::Nearest => layer.num_args == 1,
    });

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        let mut result = self.layout.read(&inputs[0], "data", 2)?;
        result.batch = result.batch.or(outputs[0].extent(0));
        self.layout.constrain(&mut inputs[0], "data", &result)?;
        result.size.iter_mut().for_each(|extent| *extent = product(&[*extent, Some(self.scale)]));
        if self.sample_type == SampleType::Bilinear {
            inputs[1]
                .constrain("weight", [result.channels, Some(1), Some(self.kernel()), Some(self.kernel())])?;
        } else {
            inputs[1..].iter_mut().try_for_each(|input| self.refine_further(input, &mut result))?;
        }
        self.layout.constrain(&mut outputs[0], "output", &result)
    }

    fn input_names(&self) -> Option<&'static [&'static str]> {
        (self.sample_type == SampleType::Bilinear).then_some(&["data", "weight"])
    }
}

impl GpuKernel for UpSampling {
    fn emit(&self, work: &mut Work, inputs: &[Operand<'_>], outputs: &[Operand<'_>]) -> Option<()> {
        let (data, output, scale) = (inputs[0], outputs[0], self.scale);
        let Image { channels, size: [_, _, width], inner, .. } = self.layout.image(data.shape);
        if self.sample_type == SampleType::Bilinear {
            return self.bilinear_filters(channels).ok()?.emit(work, inputs, output, true);
        }
        let lines = data.count() / (width * inner);
        work.gather(
            output,
            data,
            &Strided::broadcast(&[lines, 1, width, 1, inner], &[lines, scale, width, scale, inner]),
        )
    }
}
