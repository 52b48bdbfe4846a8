use std::sync::Arc;

use remx::ops::Op;
use remx::ops::nn::Attention;

use super::{Grid, trials};

fn interleaved(grid: &Grid) -> Grid {
    let swapped = |items: &[usize]| [items[0], items[2], items[1], items[3]];
    Grid::from_fn(&swapped(&grid.shape), |index| grid.at(&swapped(index)))
}

#[test]
fn blocks_of_rows_give_what_the_whole_matrix_gives() {
    for mut trial in trials(30) {
        let (batch, shared, group) = (trial.number(1..=2), trial.number(1..=2), trial.number(1..=2));
        let (queries, keys) = trial.pick(&[(1, 20), (3, 1), (9, 7), (30, 17), (27, 700)]);
        let (heads, width, depth) = (shared * group, trial.pick(&[1, 5]), trial.pick(&[1, 3, 17]));
        let query = trial.grid(&[batch, heads, queries, width]);
        let [key, value] = [width, depth].map(|width| trial.grid(&[batch, shared, keys, width]));
        let mask_shape = [batch, heads, queries, keys].map(|extent| trial.pick(&[1, extent]));
        let mask = trial.flip().then(|| trial.grid(&mask_shape));
        let causal = trial.pick(&[None, Some(0), Some(5)]);

        let weights = Grid::from_fn(&[batch, heads, queries, keys], |index| {
            let &[b, h, q, k] = index else { unreachable!() };
            let product: f64 =
                (0..width).map(|at| query.at(&[b, h, q, at]) * key.at(&[b, h / group, k, at])).sum();
            let term = mask
                .as_ref()
                .map_or(0.0, |mask| mask.at(&[0, 1, 2, 3].map(|axis| index[axis] % mask_shape[axis])));
            if causal.is_some_and(|lookahead| k > q + lookahead) {
                0.0
            } else {
                (0.75 * product + term).exp()
            }
        });
        let wanted = Grid::from_fn(&[batch, heads, queries, depth], |index| {
            let &[b, h, q, at] = index else { unreachable!() };
            let weights = &weights.values[weights.position(&[b, h, q, 0])..][..keys];
            (0..keys).map(|k| weights[k] * value.at(&[b, h / group, k, at])).sum::<f64>()
                / weights.iter().sum::<f64>()
        });

        let attention = Attention { scale: 0.75, causal, interleaves_heads: trial.flip() };
        let arrays = [query, key, value, wanted]
            .map(|grid| if attention.interleaves_heads { interleaved(&grid) } else { grid });
        let got =
            trial.run_core(&(Arc::new(attention) as Op), &Vec::from_iter(arrays[..3].iter().chain(&mask)));
        trial.assert_close(&format!("{attention:?}"), &got, &arrays[3]);
    }
}
