use remx::tensor::Array;

use super::{array, assert_near, assert_refused, call, try_call, values, whole_numbers};

const SIDES: [usize; 5] = [1, 2, 3, 8, 21];

/// A matrix with plain, slow arithmetic.
#[derive(Clone)]
struct Matrix {
    rows: usize,
    columns: usize,
    values: Vec<f64>,
}

impl Matrix {
    fn new(rows: usize, columns: usize, value: impl Fn(usize, usize) -> f64) -> Self {
        Self {
            rows,
            columns,
            values: (0..rows * columns).map(|at| value(at / columns, at % columns)).collect(),
        }
    }

    fn random(rows: usize, columns: usize) -> Self {
        Self { rows, columns, values: whole_numbers(rows * columns, (100 * rows + columns) as u64) }
    }

    fn identity(side: usize) -> Self {
        Self::new(side, side, |row, column| f64::from(row == column))
    }

    fn positive_definite(side: usize) -> Self {
        let factor = Self::random(side, side);
        let gram = factor.times(&factor.transposed());
        Self::new(side, side, |row, column| gram.at(row, column) + f64::from(row == column))
    }

    fn of(array: &Array) -> Self {
        Self { rows: array.spec().shape()[0], columns: array.spec().shape()[1], values: values(array) }
    }

    fn array(&self) -> Array {
        array(&[self.rows, self.columns], &self.values)
    }

    fn at(&self, row: usize, column: usize) -> f64 {
        self.values[row * self.columns + column]
    }

    fn transposed(&self) -> Self {
        Self::new(self.columns, self.rows, |row, column| self.at(column, row))
    }

    fn triangle(&self, lower: bool) -> Self {
        let is_kept = |row, column| if lower { column <= row } else { column >= row };
        Self::new(
            self.rows,
            self.columns,
            |row, column| if is_kept(row, column) { self.at(row, column) } else { 0.0 },
        )
    }

    fn times(&self, other: &Self) -> Self {
        Self::new(self.rows, other.columns, |row, column| {
            (0..self.columns).map(|k| self.at(row, k) * other.at(k, column)).sum()
        })
    }

    #[track_caller]
    fn assert_is(&self, expected: &Self, what: &str) {
        assert_near(&self.values, &expected.values, 1e-8, what);
    }
}

#[test]
fn cholesky_reads_one_triangle_and_potri_inverts_from_it() {
    for (side, lower) in SIDES.into_iter().flat_map(|side| [(side, true), (side, false)]) {
        let (matrix, attrs) = (Matrix::positive_definite(side), format!("lower={lower}"));
        let stored = call("linalg_potrf", &attrs, &[&matrix.triangle(lower).array()]);
        let factor = if lower { Matrix::of(&stored) } else { Matrix::of(&stored).transposed() };
        factor.assert_is(&factor.triangle(true), "the factor is triangular");
        factor.times(&factor.transposed()).assert_is(&matrix, "potrf");
        Matrix::of(&call("linalg_potri", &attrs, &[&stored]))
            .times(&matrix)
            .assert_is(&Matrix::identity(side), "potri");
    }
}

#[test]
fn inverse_and_determinant_pivot_past_a_zero() {
    let matrix = array(&[3, 3], &[0.0, 2.0, 0.0, 3.0, 0.0, 1.0, 0.0, 0.0, 5.0]);
    assert_near(&values(&call("linalg_det", "", &[&matrix])), &[-30.0], 1e-12, "det");
    let parts = try_call("linalg_slogdet", "", &[&matrix]).unwrap();
    assert_near(&[values(&parts[0])[0], values(&parts[1])[0]], &[-1.0, 30_f64.ln()], 1e-12, "slogdet");
    for matrix in [Matrix::of(&matrix), Matrix::random(21, 21)] {
        let inverse = Matrix::of(&call("linalg_inverse", "", &[&matrix.array()]));
        inverse.times(&matrix).assert_is(&Matrix::identity(matrix.rows), "inverse");
    }
}

#[test]
fn triangular_products_and_solutions_in_every_arrangement() {
    let whole = Matrix::positive_definite(5);
    for flags in 0..8 {
        let [transpose, rightside, lower] = [1, 2, 4].map(|bit| flags & bit != 0);
        let attrs = format!("transpose={transpose} rightside={rightside} lower={lower}");
        let triangle = if transpose { whole.triangle(lower).transposed() } else { whole.triangle(lower) };
        let other = if rightside { Matrix::random(3, 5) } else { Matrix::random(5, 3) };
        let product = if rightside { other.times(&triangle) } else { triangle.times(&other) };
        Matrix::of(&call("linalg_trmm", &attrs, &[&whole.array(), &other.array()]))
            .assert_is(&product, &attrs);
        Matrix::of(&call("linalg_trsm", &attrs, &[&whole.array(), &product.array()]))
            .assert_is(&other, &attrs);
    }
}

#[test]
fn lq_gives_orthonormal_rows_even_without_full_rank() {
    let matrices = SIDES.map(|rows| Matrix::random(rows, 21));
    for matrix in matrices.into_iter().chain([Matrix::new(4, 6, |_, _| 2.0), Matrix::new(2, 2, |_, _| 0.0)]) {
        let factors = try_call("linalg_gelqf", "", &[&matrix.array()]).unwrap();
        let (q, l) = (Matrix::of(&factors[0]), Matrix::of(&factors[1]));
        q.times(&q.transposed()).assert_is(&Matrix::identity(matrix.rows), "Q is orthonormal");
        l.triangle(true).times(&q).assert_is(&matrix, "L times Q");
    }
}

#[test]
fn eigenvectors_rebuild_the_matrix_even_when_eigenvalues_repeat() {
    let chain = Matrix::new(9, 9, |row, column| f64::from(row.abs_diff(column) == 1));
    let awkward =
        [Matrix::identity(4), Matrix::new(12, 12, |_, _| 1.0), Matrix::new(3, 3, |_, _| 0.0), chain];
    for matrix in SIDES.map(Matrix::positive_definite).into_iter().chain(awkward) {
        let parts = try_call("linalg_syevd", "", &[&matrix.triangle(true).array()]).unwrap();
        let (vectors, eigenvalues, side) = (Matrix::of(&parts[0]), values(&parts[1]), matrix.rows);
        assert!(eigenvalues.is_sorted());
        vectors.times(&vectors.transposed()).assert_is(&Matrix::identity(side), "orthonormal");
        let scaled = Matrix::new(side, side, |row, column| eigenvalues[row] * vectors.at(row, column));
        vectors.transposed().times(&scaled).assert_is(&matrix, "syevd");
    }
}

#[test]
fn empty_matrices_have_empty_sums_and_products() {
    assert_eq!(values(&call("linalg_det", "", &[&array(&[2, 0, 0], &[])])), [1.0; 2]);
    assert_eq!(values(&call("linalg_gemm2", "", &[&array(&[2, 0], &[]), &array(&[0, 2], &[])])), [0.0; 4]);
}

#[test]
fn a_matrix_without_an_answer_is_named() {
    let batch = array(&[2, 2, 2], &[2.0, 0.0, 0.0, 2.0, 1.0, 2.0, 2.0, 4.0]);
    assert_refused("linalg_inverse", "", &[&batch], "matrix 1: the matrix is singular");
    assert_refused("linalg_potrf", "", &[&batch], "matrix 1: the matrix is not positive definite");
    assert_refused("_linalg_syevd", "", &[&array(&[1, 1], &[f64::NAN])], "NaN");
    assert_refused("linalg_maketrian", "", &[&array(&[4], &[1.0; 4])], "4 values");
    assert_refused("linalg_extractdiag", "offset=-2", &[&batch], "offset of 2");
}
