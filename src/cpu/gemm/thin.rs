//! Products with so few rows that packing the right-hand side would cost more than multiplying by it.

use super::Gemm;
use crate::cpu::Cpu;
use crate::cpu::simd::{LINE, TILE_ROWS, Vector, kernel, prefetch, with_tile};
use crate::cpu::tasks::{STREAM_CHUNK, Shared, parts, runs, volume};

pub(super) fn suits(gemm: &Gemm) -> bool {
    if gemm.transpose_b {
        gemm.m <= 2 * TILE_ROWS && gemm.k >= LINE * gemm.m
    } else {
        gemm.m <= 3 && gemm.n >= LINE
    }
}

/// Adds `alpha * a * b` to `c`. `a` is not transposed.
pub(super) fn add_product<V: Vector>(cpu: &Cpu, gemm: &Gemm, a: &[f32], b: &[f32], c: &mut [f32]) {
    let Gemm { m, n, k, alpha, .. } = *gemm;
    let threads = cpu.threads_for(volume([b.len(), TILE_ROWS]));
    let width = if gemm.transpose_b { (4 * STREAM_CHUNK).div_ceil(k) } else { n.div_ceil(threads).min(2048) };
    let width = width.next_multiple_of(LINE);
    let (across, c) = (n.div_ceil(width), Shared(c.as_mut_ptr()));
    cpu.for_each_on(threads, gemm.batch * across, &|task| {
        let (index, first) = (task / across, task % across * width);
        let (a, b) = (&a[index * m * k % a.len()..][..m * k], &b[index * n * k % b.len()..][..n * k]);
        let (c, width) = (c.get().wrapping_add(index * m * n + first), width.min(n - first));
        if gemm.transpose_b {
            for columns in runs(width, if m == 1 { 4 } else { 2 }) {
                for rows in parts(m, m.div_ceil(TILE_ROWS)) {
                    let (a, b) = (
                        &a[rows.start * k..rows.end * k],
                        &b[(first + columns.start) * k..][..columns.len() * k],
                    );
                    let c = c.wrapping_add(rows.start * n + columns.start);
                    // SAFETY: these rows and columns are inside `c`, and the columns are this task's.
                    unsafe {
                        match m {
                            1 => add_dots::<V, 1, 4>(a, b, alpha as f32, c, n),
                            _ => with_tile!(add_dots::<V, 2>[rows.len()](a, b, alpha as f32, c, n)),
                        }
                    }
                }
            }
        } else {
            for terms in runs(k, 4) {
                for row in 0..m {
                    // SAFETY: as above.
                    let c = unsafe { std::slice::from_raw_parts_mut(c.add(row * n), width) };
                    add_rows::<V>(
                        &a[row * k..][terms.clone()],
                        &b[terms.start * n + first..],
                        n,
                        alpha as f32,
                        c,
                    );
                }
            }
        }
    });
}

/// Adds the dot products of the `R` rows of `a` with the rows of `b`, of which there are up to `N`.
///
/// # Safety
/// `c` has as many rows, `stride` apart, and columns.
unsafe fn add_dots<V: Vector, const R: usize, const N: usize>(
    a: &[f32],
    b: &[f32],
    alpha: f32,
    c: *mut f32,
    stride: usize,
) {
    let k = a.len() / R;
    let columns = b.len() / k;
    // SAFETY: loads stop at the end of a row, and the caller vouches for `c`.
    kernel!(V, unsafe {
        let mut sums = [[V::zero(); N]; R];
        for at in (0..k).step_by(V::LANES) {
            let mut right = [V::zero(); N];
            for n in 0..N {
                let source = b.as_ptr().add(n.min(columns - 1) * k + at);
                // The processor's own prefetching stops at the end of each page.
                prefetch(source.wrapping_add(8 * LINE));
                right[n] = V::load_up_to(source, k - at);
            }
            for r in 0..R {
                let left = V::load_up_to(a.as_ptr().add(r * k + at), k - at);
                for n in 0..N {
                    sums[r][n] = left.mul_add(right[n], sums[r][n]);
                }
            }
        }
        for r in 0..R {
            for n in 0..N {
                if n < columns {
                    *c.add(r * stride + n) += alpha * sums[r][n].sum();
                }
            }
        }
    });
}

/// Adds the rows of `b`, which lie `stride` apart, to `c`, each times its weight and `alpha`.
fn add_rows<V: Vector>(weights: &[f32], b: &[f32], stride: usize, alpha: f32, c: &mut [f32]) {
    let width = c.len();
    let row = move |index: usize| &b[index * stride..][..width];
    kernel!(
        V,
        if let &[w0, w1, w2, w3] = weights {
            let rows = [row(0), row(1), row(2), row(3)];
            for at in 0..width {
                c[at] +=
                    alpha * ((w0 * rows[0][at] + w1 * rows[1][at]) + (w2 * rows[2][at] + w3 * rows[3][at]));
            }
        } else {
            for (index, weight) in weights.iter().enumerate() {
                for (sum, value) in c.iter_mut().zip(row(index)) {
                    *sum += alpha * weight * value;
                }
            }
        }
    );
}
