//! Factorisations by reflections and rotations, of one row-major matrix that is not empty.

use crate::Result;
use crate::memory::Block;
use crate::ops::elimination::{add_scaled, dot, set_identity, swap_rows, two_rows};

/// Shifted QR needs about two steps for each eigenvalue.
const MAX_STEPS_PER_EIGENVALUE: usize = 60;

/// Replaces `vector` by the `v` of the reflection `I - weight * v * v'` that sends it onto the first axis.
/// Gives the weight and the coordinate on that axis, with LAPACK's choice of sign.
fn make_reflection(vector: &mut [f64]) -> (f64, f64) {
    let first = std::mem::replace(&mut vector[0], 1.0);
    let rest = vector[1..].iter().fold(0.0, |norm: f64, &value| norm.hypot(value));
    if rest == 0.0 {
        return (0.0, first);
    }
    let image = -first.hypot(rest).copysign(first);
    vector[1..].iter_mut().for_each(|value| *value /= first - image);
    ((image - first) / image, image)
}

/// Reflects the last `vector.len()` values of each row.
fn reflect_rows(matrix: &mut [f64], columns: usize, vector: &[f64], weight: f64) {
    for row in matrix.chunks_exact_mut(columns) {
        let tail = &mut row[columns - vector.len()..];
        add_scaled(tail, -weight * dot(tail, vector), vector);
    }
}

/// Reflects each column of a matrix that has `vector.len()` rows. `projection` is a row of scratch.
fn reflect_columns(matrix: &mut [f64], vector: &[f64], weight: f64, projection: &mut [f64]) {
    projection.fill(0.0);
    for (row, &factor) in matrix.chunks_exact(projection.len()).zip(vector) {
        add_scaled(projection, factor, row);
    }
    for (row, &factor) in matrix.chunks_exact_mut(projection.len()).zip(vector) {
        add_scaled(row, -weight * factor, projection);
    }
}

/// `matrix = lower * orthonormal`, for a matrix that is no taller than it is wide.
pub(super) fn lq(
    matrix: &mut [f64],
    columns: usize,
    orthonormal: &mut [f64],
    lower: &mut [f64],
) -> Result<()> {
    let rows = matrix.len() / columns;
    let mut weights = Block::for_overwrite(rows)?;
    lower.fill(0.0);
    for index in 0..rows {
        let (row, below) = matrix[index * columns..].split_at_mut(columns);
        lower[index * rows..][..index].copy_from_slice(&row[..index]);
        (weights[index], lower[index * rows + index]) = make_reflection(&mut row[index..]);
        reflect_rows(below, columns, &row[index..], weights[index]);
    }
    set_identity(orthonormal, columns);
    for (index, row) in matrix.chunks_exact(columns).enumerate().rev() {
        reflect_rows(&mut orthonormal[index * columns..], columns, &row[index..], weights[index]);
    }
    Ok(())
}

/// The eigenvalues of a symmetric matrix, given by its lower triangle, in ascending order. Each row of
/// `vectors` is an eigenvector whose largest component is positive.
pub(super) fn eigen(matrix: &mut [f64], vectors: &mut [f64], values: &mut [f64]) -> Result<()> {
    let side = values.len();
    for row in 0..side {
        (0..row).for_each(|column| matrix[column * side + row] = matrix[row * side + column]);
    }
    if let Some(value) = matrix.iter().find(|value| !value.is_finite()) {
        bail!("the matrix holds {value}");
    }
    let mut beside = tridiagonalise(matrix, vectors, values)?;
    diagonalise(values, &mut beside, vectors)?;
    for index in 0..side {
        let least = (index..side).min_by(|&a, &b| values[a].total_cmp(&values[b])).unwrap_or(index);
        values.swap(index, least);
        swap_rows(vectors, side, index, least);
        let vector = &mut vectors[index * side..][..side];
        let largest =
            vector.iter().fold(0.0, |best: f64, &value| if value.abs() > best.abs() { value } else { best });
        vector.iter_mut().for_each(|value| *value *= largest.signum());
    }
    Ok(())
}

/// Finds the `basis` in which `matrix` is tridiagonal. Gives the values beside the diagonal.
fn tridiagonalise(matrix: &mut [f64], basis: &mut [f64], diagonal: &mut [f64]) -> Result<Block<f64>> {
    let side = diagonal.len();
    let (mut beside, mut scratch) = (Block::for_overwrite(side - 1)?, Block::for_overwrite(side)?);
    set_identity(basis, side);
    for index in 0..side - 1 {
        let (row, below) = matrix[index * side..].split_at_mut(side);
        diagonal[index] = row[index];
        let vector = &mut row[index + 1..];
        let weight;
        (weight, beside[index]) = make_reflection(vector);
        reflect_rows(below, side, vector, weight);
        reflect_columns(below, vector, weight, &mut scratch);
        reflect_columns(&mut basis[(index + 1) * side..], vector, weight, &mut scratch);
    }
    diagonal[side - 1] = matrix[side * side - 1];
    Ok(beside)
}

/// Implicit QR steps with Wilkinson's shift, until nothing is left beside the diagonal.
fn diagonalise(diagonal: &mut [f64], beside: &mut [f64], basis: &mut [f64]) -> Result<()> {
    let side = diagonal.len();
    let negligible =
        f64::EPSILON * diagonal.iter().chain(&*beside).fold(0.0, |most: f64, value| most.max(value.abs()));
    for _ in 0..MAX_STEPS_PER_EIGENVALUE * side {
        let Some(last) = beside.iter().rposition(|value| value.abs() > negligible) else { return Ok(()) };
        let first = beside[..last].iter().rposition(|value| value.abs() <= negligible).map_or(0, |at| at + 1);
        let (half_gap, corner) = ((diagonal[last] - diagonal[last + 1]) / 2.0, beside[last]);
        let shift =
            diagonal[last + 1] - corner * (corner / (half_gap + half_gap.hypot(corner).copysign(half_gap)));
        let (mut kept, mut bulge) = (diagonal[first] - shift, beside[first]);
        for at in first..=last {
            let length = kept.hypot(bulge);
            let (cos, sin) = if length == 0.0 { (1.0, 0.0) } else { (kept / length, bulge / length) };
            if at > first {
                beside[at - 1] = length;
            }
            let (upper, lower, between) = (diagonal[at], diagonal[at + 1], beside[at]);
            diagonal[at] = cos * cos * upper + 2.0 * cos * sin * between + sin * sin * lower;
            diagonal[at + 1] = sin * sin * upper - 2.0 * cos * sin * between + cos * cos * lower;
            beside[at] = cos * sin * (lower - upper) + (cos * cos - sin * sin) * between;
            if at < last {
                (kept, bulge) = (beside[at], sin * beside[at + 1]);
                beside[at + 1] *= cos;
            }
            let [this_row, next_row] = two_rows(basis, side, [at, at + 1]);
            for (this, next) in this_row.iter_mut().zip(next_row) {
                (*this, *next) = (cos * *this + sin * *next, cos * *next - sin * *this);
            }
        }
    }
    bail!("the eigenvalues do not converge")
}
