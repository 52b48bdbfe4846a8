use remx::tensor::show;

use super::{Grid, Trial, Window, indices, trials};

/// A convolution from `wide` to `narrow`. A deconvolution with the same weight goes the other way.
struct Problem {
    window: Window,
    groups: usize,
    wide: Grid,
    narrow: Grid,
    weight: Grid,
}

impl Problem {
    fn new(trial: &mut Trial) -> Self {
        let rank = trial.number(1..=3);
        let window = Window::new(trial, rank, 2);
        let most_channels = [9, 3, 1][rank - 1];
        let [batch, groups, inputs, outputs] =
            [2, 3, most_channels, most_channels].map(|most| trial.number(1..=most));
        let size = window.size(trial);
        let positions = (0..rank)
            .map(|axis| (size[axis] + 2 * window.pad[axis] - window.reach(axis)) / window.stride[axis] + 1);
        Self {
            narrow: trial.grid(&[vec![batch, groups * outputs], positions.collect()].concat()),
            wide: trial.grid(&[vec![batch, groups * inputs], size].concat()),
            weight: trial.grid(&[&[groups * outputs, inputs], &window.kernel[..]].concat()),
            window,
            groups,
        }
    }

    /// Calls `visit(position in wide, position in narrow, weight)` for each product.
    fn products(&self, mut visit: impl FnMut(usize, usize, f64)) {
        let (filters_per_group, inputs) = (self.weight.shape[0] / self.groups, self.weight.shape[1]);
        for (position, output) in indices(&self.narrow.shape).enumerate() {
            for tap in indices(&self.window.kernel) {
                let Some(pixel) = self.window.pixel(&output[2..], &tap, &self.wide.shape[2..]) else {
                    continue;
                };
                for input in 0..inputs {
                    let plane = [output[0], output[1] / filters_per_group * inputs + input];
                    let weight = self.weight.at(&[&[output[1], input], &tap[..]].concat());
                    visit(self.wide.position(&[&plane, &pixel[..]].concat()), position, weight);
                }
            }
        }
    }

    /// Checks both layouts. `sums` gets a bias first.
    fn check(&self, trial: &mut Trial, name: &str, extra: &str, data: &Grid, sums: &Grid) {
        let bias = trial.grid(&sums.shape[1..2]);
        let wanted = Grid::from_fn(&sums.shape, |index| sums.at(index) + bias.values[index[1]]);
        let Window { kernel, stride, dilate, pad } = &self.window;
        let layout = ["NWC", "NHWC", "NDHWC"][kernel.len() - 1];
        let [kernel, stride, dilate, pad] = [kernel, stride, dilate, pad].map(|items| show(items));
        let (filters, groups) = (sums.shape[1], self.groups);
        let attrs = format!(
            "kernel={kernel} stride={stride} dilate={dilate} pad={pad} num_filter={filters} num_group={groups} no_bias=False {extra}"
        );
        trial.check(name, &attrs, &[data, &self.weight, &bias], &[&wanted]);
        let inputs = [&data.channels_last(), &self.weight.channels_last(), &bias];
        trial.check(name, &format!("{attrs} layout={layout}"), &inputs, &[&wanted.channels_last()]);
    }
}

#[test]
fn convolution_matches_the_plain_sum() {
    for mut trial in trials(80) {
        let problem = Problem::new(&mut trial);
        let mut sums = Grid::from_fn(&problem.narrow.shape, |_| 0.0);
        problem.products(|wide, narrow, weight| sums.values[narrow] += weight * problem.wide.values[wide]);
        problem.check(&mut trial, "Convolution", "", &problem.wide, &sums);
    }
}

#[test]
fn deconvolution_is_the_transpose_of_convolution() {
    for mut trial in trials(80) {
        let problem = Problem::new(&mut trial);
        let mut sums = Grid::from_fn(&problem.wide.shape, |_| 0.0);
        problem.products(|wide, narrow, weight| sums.values[wide] += weight * problem.narrow.values[narrow]);
        let window = &problem.window;
        let left_over =
            |(axis, extent)| (extent + 2 * window.pad[axis] - window.reach(axis)) % window.stride[axis];
        let adj: Vec<usize> = sums.shape[2..].iter().copied().enumerate().map(left_over).collect();
        problem.check(&mut trial, "Deconvolution", &format!("adj={}", show(&adj)), &problem.narrow, &sums);
    }
}
