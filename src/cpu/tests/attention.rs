use super::*;
use crate::cpu::{Attention, Mask};

/// The position of a head's row in an array.
fn row(
    attention: &Attention,
    head: usize,
    at: usize,
    [heads, len, width]: [usize; 3],
) -> std::ops::Range<usize> {
    let index = if attention.interleaves_heads {
        (head / heads * len + at) * heads + head % heads
    } else {
        head * len + at
    };
    index * width..(index + 1) * width
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn attention(
        [batch, key_heads, sharing] in [1..3_usize, 1..3_usize, 1..3_usize],
        [queries, keys, key_width, value_width] in [1..80_usize, 1..40_usize, 1..20_usize, 1..20_usize],
        [interleaves_heads, is_masked, by_query, by_key] in [any::<bool>(); 4],
        causal in prop::option::of(0..5_usize),
    ) {
        let heads = key_heads * sharing;
        let attention =
            Attention { batch, heads, key_heads, queries, keys, key_width, value_width, interleaves_heads, scale: 1.5, causal };
        let shapes = [[heads, queries, key_width], [key_heads, keys, key_width], [key_heads, keys, value_width]];
        let [query, key, value] = [0, 1, 2].map(|at| noise(batch * shapes[at].iter().product::<usize>(), at as u64));
        let terms = noise(batch * heads + queries * keys, 3);
        let terms = Vec::from_iter(terms.into_iter().map(|term| if term < -0.5 { f32::NEG_INFINITY } else { term }));
        let (query_stride, key_stride) = (usize::from(by_query) * keys, usize::from(by_key));
        let masks = |head: usize| Mask { values: &terms[head..], query_stride, key_stride };

        let mut expected = vec![0.0; batch * heads * queries * value_width];
        for (head, at) in (0..batch * heads).flat_map(|head| (0..queries).map(move |at| (head, at))) {
            let weight = |other: usize| {
                let pairs = query[row(&attention, head, at, shapes[0])].iter().zip(&key[row(&attention, head / sharing, other, shapes[1])]);
                let term = if is_masked { terms[head + at * query_stride + other * key_stride] } else { 0.0 };
                (1.5 * pairs.map(|(&a, &b)| f64::from(a) * f64::from(b)).sum::<f64>() + f64::from(term)).exp()
            };
            let seen = 0..causal.map_or(keys, |lookahead| keys.min(at + lookahead + 1));
            let total = seen.clone().map(weight).sum::<f64>().max(f64::MIN_POSITIVE);
            for other in seen {
                let (share, values) = (weight(other) / total, &value[row(&attention, head / sharing, other, shapes[2])]);
                let sums = &mut expected[row(&attention, head, at, [heads, queries, value_width])];
                sums.iter_mut().zip(values).for_each(|(sum, &value)| *sum += share * f64::from(value));
            }
        }
        on_every_isa(2, |cpu| {
            let output = output_of(expected.len(), |output| {
                attention.run(cpu, [&query, &key, &value], is_masked.then_some(&masks), output).unwrap()
            });
            assert_close(cpu, &output, &expected, 3e-6);
        });
    }
}
