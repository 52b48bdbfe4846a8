//! How far outputs are from a case's expected ones.

use remx::tensor::Tensor;
use serde::Deserialize;

use crate::support::{compare, values};

/// A case.json.
#[derive(Deserialize)]
pub struct Criterion {
    compare: Measure,
    tolerance: f64,
    #[serde(default)]
    atol: f64,
}

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Measure {
    /// Each element is within `atol + tolerance * |want|`.
    AllClose,
    /// The largest difference over the largest expected magnitude.
    Elements,
    /// The root mean square of the difference over that of the expected values.
    Rms,
    /// For detections, whose near-equal scores may swap.
    Rows,
}

impl Criterion {
    /// The error, unless it is too large. Each pair is a name, what we got, and what is wanted.
    pub fn judge(&self, pairs: &[(&str, &Tensor, &Tensor)]) -> Result<f64, String> {
        let mut error = 0.0_f64;
        if self.compare == Measure::Rows {
            error = rows_error(pairs)?;
        } else {
            for (name, got, want) in pairs {
                error = error.max(self.error(got, want).map_err(|how| format!("{name}: {how}"))?);
            }
        }
        if error <= self.tolerance {
            Ok(error)
        } else {
            Err(format!("the error {error:.3e} is over {}", self.tolerance))
        }
    }

    fn error(&self, got: &Tensor, want: &Tensor) -> Result<f64, String> {
        if !want.dtype().is_float() {
            return compare(got, want, 0.0, 0.0).map(|()| 0.0);
        }
        if self.compare == Measure::AllClose {
            return compare(got, want, self.tolerance, self.atol).map(|()| 0.0);
        }
        // The specs, infinities and NaNs must match.
        compare(got, want, 0.0, f64::MAX)?;
        let finite = values(got).into_iter().zip(values(want)).filter(|(_, want)| want.is_finite());
        let (differences, wanted): (Vec<_>, Vec<_>) = finite.map(|(got, want)| (got - want, want)).unzip();
        let size = |values: &[f64]| match self.compare {
            Measure::Rms => values.iter().map(|value| value * value).sum::<f64>().sqrt(),
            _ => largest(values.iter().copied()),
        };
        Ok(size(&differences) / size(&wanted).max(f64::MIN_POSITIVE))
    }
}

fn largest(values: impl Iterator<Item = f64>) -> f64 {
    values.map(f64::abs).fold(0.0, f64::max)
}

/// The outputs side by side, a row for each detection, without the rows of zeros that pad them.
fn rows<'a>(outputs: impl Iterator<Item = &'a Tensor>) -> Result<Vec<Vec<f64>>, String> {
    let mut rows: Option<Vec<Vec<f64>>> = None;
    for output in outputs {
        let (count, width) = match *output.shape() {
            [count] => (count, 1),
            [count, width] | [_, count, width] => (count, width),
            _ => return Err(format!("an output is {}", output.spec())),
        };
        let rows = rows.get_or_insert_with(|| vec![Vec::new(); count]);
        if rows.len() != count {
            return Err("the outputs disagree on the number of rows".into());
        }
        rows.iter_mut().zip(values(output).chunks(width)).for_each(|(row, part)| row.extend(part));
    }
    Ok(rows.into_iter().flatten().filter(|row| row.iter().any(|&value| value != 0.0)).collect())
}

/// Pairs rows one to one, nearest first, and forgives the worst in 50.
fn rows_error(pairs: &[(&str, &Tensor, &Tensor)]) -> Result<f64, String> {
    let (got, want) = (rows(pairs.iter().map(|pair| pair.1))?, rows(pairs.iter().map(|pair| pair.2))?);
    let width = want[0].len();
    if got.iter().any(|row| row.len() != width || row.iter().any(|value| !value.is_finite())) {
        return Err(format!("the rows are not of {width} finite numbers"));
    }
    let scales =
        Vec::from_iter((0..width).map(|column| largest(want.iter().map(|row| row[column])).max(1e-12)));
    let distance = |i: usize, j: usize| largest((0..width).map(|k| (got[i][k] - want[j][k]) / scales[k]));
    let mut candidates = Vec::from_iter(
        (0..got.len())
            .flat_map(|i| (0..want.len()).map(move |j| (i, j)))
            .map(|(i, j)| (distance(i, j), i, j)),
    );
    candidates.sort_by(|first, second| first.0.total_cmp(&second.0));
    let (mut got_paired, mut want_paired, mut distances) =
        (vec![false; got.len()], vec![false; want.len()], Vec::new());
    for (distance, i, j) in candidates {
        if !got_paired[i] && !want_paired[j] {
            (got_paired[i], want_paired[j]) = (true, true);
            distances.push(distance);
        }
    }
    distances.resize(got.len().max(want.len()), f64::INFINITY);
    Ok(distances[distances.len() - 1 - distances.len() / 50])
}
