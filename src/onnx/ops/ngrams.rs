//! Counts of n-grams in sequences of integers.

use std::collections::HashMap;
use std::iter::zip;

use super::prelude::*;

pub(super) const OPERATORS: &[Declaration] = &[op("TfIdfVectorizer", 9.., 1..=1, read)];

struct NGrams {
    /// A trie: the node that follows a node and a token. Node 0 is the root.
    children: HashMap<(usize, i64), usize>,
    /// Where the n-gram that ends at a node is counted.
    columns: HashMap<usize, usize>,
    width: usize,
    most_skipped: usize,
    /// Whether an n-gram counts once, however often it occurs.
    is_binary: bool,
    /// For each column, unless there are none.
    weights: Vec<f32>,
}

fn read(node: &mut Node<'_>) -> Result<Lowering> {
    let (is_binary, is_weighted) =
        node.choice("mode", "", &[("TF", (false, false)), ("IDF", (true, true)), ("TFIDF", (false, true))])?;
    let lengths = node.required::<usize>("min_gram_length")?..=node.required("max_gram_length")?;
    let (pool, starts): (Vec<i64>, Vec<usize>) =
        (node.required("pool_int64s")?, node.required("ngram_counts")?);
    let indexes: Vec<usize> = node.required("ngram_indexes")?;
    let width = indexes.iter().max().map_or(0, |last| last + 1);
    let weights = node.get::<Vec<f32>>("weights")?.filter(|_| is_weighted).unwrap_or_default();
    ensure!(weights.is_empty() || weights.len() >= width, "weights must have {width} items");
    let (mut children, mut columns, mut indexes) = (HashMap::new(), HashMap::new(), indexes.into_iter());
    for (len, (&start, &end)) in zip(1.., zip(&starts, starts.iter().skip(1).chain([&pool.len()]))) {
        let grams = pool.get(start..end).filter(|grams| grams.len().is_multiple_of(len));
        for gram in
            grams.ok_or_else(|| failure!("ngram_counts does not divide the pool into n-grams"))?.chunks(len)
        {
            let column =
                indexes.next().ok_or_else(|| failure!("ngram_indexes lacks some of the pool's n-grams"))?;
            if lengths.contains(&len) {
                let last = gram.iter().fold(0, |parent, &token| {
                    let new = children.len() + 1;
                    *children.entry((parent, token)).or_insert(new)
                });
                columns.insert(last, column);
            }
        }
    }
    let most_skipped = node.required("max_skip_count")?;
    node.is(NGrams { children, columns, width, most_skipped, is_binary, weights })
}

impl NGrams {
    fn count(&self, tokens: &[i64], counts: &mut [f32]) {
        for start in 0..tokens.len() {
            for stride in 1..=(self.most_skipped + 1).min(tokens.len() - start) {
                let path = tokens[start..].iter().step_by(stride).scan(0, |node, &token| {
                    *node = *self.children.get(&(*node, token))?;
                    Some(*node)
                });
                // A single token is the same n-gram at every stride.
                for column in path.skip(usize::from(stride > 1)).filter_map(|node| self.columns.get(&node)) {
                    counts[*column] = if self.is_binary { 1.0 } else { counts[*column] + 1.0 };
                }
            }
        }
    }
}

impl Operator for NGrams {
    fn shapes(&self, inputs: &[&[usize]], _: ShapeMode) -> Result<Shapes> {
        match *inputs[0] {
            [] | [_] => Ok(smallvec![smallvec![self.width]]),
            [rows, _] => Ok(smallvec![smallvec![rows, self.width]]),
            _ => bail!("the tokens must be a vector or a matrix, not {}", show(inputs[0])),
        }
    }

    fn dtypes(&self, inputs: &[DType]) -> Result<DTypes> {
        ensure!(!inputs[0].is_float(), "the tokens must be integers, not {}", inputs[0]);
        Ok(smallvec![DType::F32])
    }

    fn run(&self, context: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        let (tokens, len) = (inputs[0].to::<i64>()?, inputs[0].shape.last().copied().unwrap_or(1));
        for_rows(context.cpu, outputs[0].values::<f32>(), self.width, len, |index, counts| {
            counts.fill(0.0);
            self.count(row(&tokens, index, len), counts);
            update(counts, &self.weights, |count, weight| count * weight);
        });
        Ok(())
    }
}
