//! Row operations on one row-major matrix, and the factorisations made of them. No matrix is empty.

use crate::Result;

pub(crate) fn dot(a: &[f64], b: &[f64]) -> f64 {
    // Independent sums, so that the loop vectorises.
    let ((a_groups, a_rest), (b_groups, b_rest)) = (a.as_chunks::<4>(), b.as_chunks::<4>());
    let mut sums = [0.0; 4];
    for (a, b) in a_groups.iter().zip(b_groups) {
        (0..4).for_each(|lane| sums[lane] += a[lane] * b[lane]);
    }
    sums.iter().sum::<f64>() + a_rest.iter().zip(b_rest).map(|(a, b)| a * b).sum::<f64>()
}

pub(crate) fn add_scaled(target: &mut [f64], factor: f64, source: &[f64]) {
    target.iter_mut().zip(source).for_each(|(target, source)| *target += factor * source);
}

pub(crate) fn two_rows(matrix: &mut [f64], columns: usize, rows: [usize; 2]) -> [&mut [f64]; 2] {
    let ranges = rows.map(|row| row * columns..(row + 1) * columns);
    matrix.get_disjoint_mut(ranges).expect("the rows differ and are inside the matrix")
}

pub(crate) fn swap_rows(matrix: &mut [f64], columns: usize, first: usize, second: usize) {
    if first != second {
        let [first, second] = two_rows(matrix, columns, [first, second]);
        first.swap_with_slice(second);
    }
}

pub(crate) fn diagonal(matrix: &[f64], side: usize) -> impl Iterator<Item = f64> {
    matrix.iter().step_by(side + 1).copied()
}

/// The identity, or its first rows.
pub(crate) fn set_identity(matrix: &mut [f64], columns: usize) {
    matrix.fill(0.0);
    matrix.iter_mut().step_by(columns + 1).for_each(|value| *value = 1.0);
}

pub(crate) fn transpose(matrix: &[f64], columns: usize, target: &mut [f64]) {
    for (column, row) in target.chunks_exact_mut(matrix.len() / columns).enumerate() {
        row.iter_mut().zip(matrix[column..].iter().step_by(columns)).for_each(|(slot, value)| *slot = *value);
    }
}

pub(crate) fn transpose_square(matrix: &mut [f64], side: usize) {
    for row in 0..side {
        (0..row).for_each(|column| matrix.swap(row * side + column, column * side + row));
    }
}

/// Leaves only the lower triangle, or only the upper one.
pub(crate) fn clear_beyond_diagonal(matrix: &mut [f64], side: usize, keep_lower: bool) {
    for (index, row) in matrix.chunks_exact_mut(side).enumerate() {
        if keep_lower { &mut row[index + 1..] } else { &mut row[..index] }.fill(0.0);
    }
}

/// Replaces `values` by X of `triangle * X = values`. The other half of `triangle` is not read.
pub(crate) fn substitute(triangle: &[f64], side: usize, lower: bool, values: &mut [f64]) {
    let columns = values.len() / side;
    for step in 0..side {
        let (row, solved_rows) = if lower { (step, 0..step) } else { (side - 1 - step, side - step..side) };
        for solved in solved_rows {
            let [target, source] = two_rows(values, columns, [row, solved]);
            add_scaled(target, -triangle[row * side + solved], source);
        }
        values[row * columns..][..columns].iter_mut().for_each(|value| *value /= triangle[row * side + row]);
    }
}

/// Makes `matrix` upper triangular with partial pivoting, and does the same to the rows of `companion`,
/// which may be empty. Gives the sign of the permutation.
pub(crate) fn eliminate(matrix: &mut [f64], side: usize, companion: &mut [f64]) -> f64 {
    let (columns, mut sign) = (companion.len() / side, 1.0);
    for step in 0..side {
        let magnitude = |row: usize| matrix[row * side + step].abs();
        let pivot_row = (step..side).max_by(|&a, &b| magnitude(a).total_cmp(&magnitude(b))).unwrap_or(step);
        if magnitude(pivot_row) == 0.0 {
            continue;
        }
        if pivot_row != step {
            swap_rows(matrix, side, step, pivot_row);
            swap_rows(companion, columns, step, pivot_row);
            sign = -sign;
        }
        for row in step + 1..side {
            let [pivot, target] = two_rows(matrix, side, [step, row]);
            let factor = -target[step] / pivot[step];
            add_scaled(&mut target[step..], factor, &pivot[step..]);
            let [pivot, target] = two_rows(companion, columns, [step, row]);
            add_scaled(target, factor, pivot);
        }
    }
    sign
}

/// Replaces the lower triangle of a positive definite matrix by its Cholesky factor.
pub(crate) fn cholesky(matrix: &mut [f64], side: usize) -> Result<()> {
    for index in 0..side {
        let (finished, rest) = matrix.split_at_mut(index * side);
        let row = &mut rest[..side];
        for (column, earlier) in finished.chunks_exact(side).enumerate() {
            row[column] = (row[column] - dot(&row[..column], &earlier[..column])) / earlier[column];
        }
        let square = row[index] - dot(&row[..index], &row[..index]);
        ensure!(square > 0.0, "the matrix is not positive definite: pivot {index} is {square}");
        row[index] = square.sqrt();
    }
    Ok(())
}
