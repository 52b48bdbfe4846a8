//! FlowNet's comparison of patches between two images.

use crate::mxnet::prelude::*;

pub(super) fn declare(registry: &mut Registry) {
    registry
        .declare("Correlation", "Compares each patch of one image with displaced patches of another.")
        .inputs(&["data1", "data2"])
        .build(|correlation: Correlation| {
            ensure!(
                correlation.kernel_size % 2 == 1,
                "kernel_size is {}, but must be odd",
                correlation.kernel_size
            );
            check_positive("stride1", correlation.stride1)?;
            check_positive("stride2", correlation.stride2).map(|()| correlation)
        });
}

attributes! {
    struct Correlation {
        kernel_size: usize = "1",
        max_displacement: usize = "1",
        stride1: usize = "1",
        stride2: usize = "1",
        pad_size: usize = "0",
        is_multiply: bool = "true",
    }
}

impl Correlation {
    /// The displacements that are tried along each axis.
    fn displacements(&self) -> usize {
        self.max_displacement / self.stride2 * 2 + 1
    }

    fn compute<T: Real>(&self, cpu: &Cpu, inputs: &[Input<T>], outputs: &mut [Output<T>]) -> Result<()> {
        let ([_, channels, height, width], [_, shifts, lines, len]) =
            (dims(inputs[0].shape), dims(outputs[0].shape));
        let [first, second] = [0, 1].map(|at| Channels::First.read_as(Channels::Last, cpu, inputs[at]));
        let (images, mut zeros) = ([first?, second?], cpu.scratch(channels)?);
        zeros.fill(T::zero());
        let (kernel, displacements) = (self.kernel_size, self.displacements());
        let pixel = |image: usize, sample: usize, y: usize, x: usize| {
            let inside = |padded: usize, extent| padded.checked_sub(self.pad_size).filter(|&at| at < extent);
            let point = inside(y, height).zip(inside(x, width));
            point.map_or(&*zeros, |(y, x)| row(&images[image], (sample * height + y) * width + x, channels))
        };
        let compare = |(&a, &b): (&T, &T)| if self.is_multiply { a * b } else { (a - b).abs() };
        let displaced =
            |at: usize, shift: usize| at + shift * self.stride2 - displacements / 2 * self.stride2;
        for_rows(cpu, outputs[0].values, len, len.saturating_mul(channels), |index, line| {
            let (sample, shift) = (index / lines / shifts, index / lines % shifts);
            for (column, slot) in line.iter_mut().enumerate() {
                let [top, left] = [index % lines, column].map(|at| at * self.stride1 + self.max_displacement);
                let at_tap = |tap: usize| {
                    let (y, x) = (top + tap / kernel, left + tap % kernel);
                    let moved = pixel(
                        1,
                        sample,
                        displaced(y, shift / displacements),
                        displaced(x, shift % displacements),
                    );
                    pixel(0, sample, y, x).iter().zip(moved).map(compare).sum::<T>()
                };
                *slot = (0..kernel * kernel).map(at_tap).sum::<T>()
                    / (T::count(kernel * kernel) * T::count(channels));
            }
        });
        Ok(())
    }
}

impl Operator for Correlation {
    of_one_float_dtype!();
    computed_as_real!();

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        PartialShape::unify(inputs.iter_mut())?;
        let [batch, _, height, width] = inputs[0].axes("data1")?;
        let borders = 2 * self.max_displacement + self.kernel_size - 1;
        let positions = |extent: usize| {
            let padded = extent + 2 * self.pad_size;
            ensure!(
                padded > borders,
                "the kernel and displacements need more than {borders} pixels, not {padded}"
            );
            Ok((padded - borders).div_ceil(self.stride1))
        };
        let (height, width) = (height.map(positions).transpose()?, width.map(positions).transpose()?);
        outputs[0].constrain("output", [batch, product(&[Some(self.displacements()); 2]), height, width])
    }
}
