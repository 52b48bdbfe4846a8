//! Attention on a GPU: one kernel that stores no scores, and the plain way that it is compared with.

use super::{Attention, Heads};
use crate::cuda::{Argument, Fields, Launch, Product, fields};
use crate::ops::gpu::Way;
use crate::ops::prelude::*;
use crate::ops::strided::Strided;

/// The plain way is not tried for more scores than this, if there is the other.
const MOST_SCORES_TRIED: usize = 1 << 28;

impl Heads {
    /// Where the elements of the matrices, taken in order, lie if they are interleaved.
    fn interleaving(&self) -> Strided {
        Strided::permuted(&[self.batch, self.len, self.heads, self.width], &[0, 2, 1, 3])
    }
}

impl GpuKernel for Attention {
    fn emit(&self, work: &mut Work, inputs: &[Operand<'_>], outputs: &[Operand<'_>]) -> Option<()> {
        let [query, key] = [0, 1].map(|index| self.heads(inputs[index].shape));
        if (query.count() * query.len).saturating_mul(key.len) > MOST_SCORES_TRIED {
            return self
                .fused(work, inputs, outputs[0])
                .or_else(|| self.through_scores(work, inputs, outputs[0]));
        }
        let ways: [Way<'_, (Vec<Operand<'_>>, Operand<'_>)>; 2] = [
            ("stored scores", &|work, (inputs, output)| self.through_scores(work, &inputs, output)),
            ("the fused kernel", &|work, (inputs, output)| self.fused(work, &inputs, output)),
        ];
        work.choose(&format!("{self:?}"), inputs, outputs[0], &ways)
    }
}

impl Attention {
    /// The mask, the walk to its terms for each query, and the distance between those for neighbouring keys.
    fn mask<'a>(
        &self,
        inputs: &[Operand<'a>],
        keys: usize,
    ) -> Option<(Option<Operand<'a>>, Argument, usize)> {
        let (mask, scores) = (inputs.get(3).copied(), self.scores(inputs[0].shape, keys));
        let (&width, rows) = mask.and_then(|mask| mask.shape.split_last()).unwrap_or((&1, &[]));
        let mut layout = Strided::broadcast(rows, &scores[..scores.len() - 1]);
        layout.axes.iter_mut().for_each(|axis| axis.stride *= width.cast_signed());
        Some((mask, Work::walk(&layout)?, usize::from(width > 1)))
    }

    fn lookahead(&self, keys: usize) -> usize {
        self.causal.map_or(keys, |lookahead| lookahead.min(keys))
    }

    fn fused(&self, work: &mut Work, inputs: &[Operand<'_>], output: Operand<'_>) -> Option<()> {
        let ([query, key, value], real) =
            ([0, 1, 2].map(|index| self.heads(inputs[index].shape)), output.real()?);
        let width = Source::HEAD_WIDTHS.into_iter().find(|&width| width >= key.width.max(value.width))?;
        (output.dtype != DType::F64 && output.unit([key.width, value.width]) == output.lanes())
            .then_some(())?;
        let (mask, mask_rows, mask_step) = self.mask(inputs, key.len)?;
        let problem = fields![
            query.len,
            key.len,
            query.heads,
            key.heads,
            key.width,
            value.width,
            self.interleaves_heads,
            self.lookahead(key.len),
            mask_step
        ];
        // The kernel's `QUERIES`.
        let queries = if output.dtype == DType::F32 && width > 64 { 32 } else { 64 };
        work.launch(Launch {
            kernel: Source::Attention(width).kernel(real, c"attend"),
            blocks: query.count() * query.len.div_ceil(queries),
            arguments: arguments![
                output,
                inputs[0],
                inputs[1],
                inputs[2],
                problem,
                real.argument(self.scale),
                mask,
                mask_rows
            ],
        });
        Some(())
    }

    fn through_scores(&self, work: &mut Work, inputs: &[Operand<'_>], output: Operand<'_>) -> Option<()> {
        let (heads @ [query, key, value], result) =
            ([0, 1, 2].map(|index| self.heads(inputs[index].shape)), self.heads(output.shape));
        let (shape, lines, real) =
            (self.scores(inputs[0].shape, key.len), query.count() * query.len, output.real()?);
        i32::try_from(lines.checked_mul(key.len)?).ok()?;
        let mut matrices = [inputs[0], inputs[1], inputs[2]];
        for (operand, heads) in matrices.iter_mut().zip(heads).filter(|(_, heads)| heads.are_interleaved) {
            let interleaved = std::mem::replace(operand, work.scratch(operand.shape, operand.dtype));
            work.gather(*operand, interleaved, &heads.interleaving())?;
        }
        // The heads that share their keys make one tall matrix.
        let (scores, batch) = (work.scratch(&shape, output.dtype), key.count());
        let scoring = Product {
            real,
            batch,
            m: lines / batch,
            n: key.len,
            k: key.width,
            transpose_a: false,
            transpose_b: true,
        };
        let mixing = Product { n: value.width, k: key.len, transpose_b: false, ..scoring };
        work.multiply(scoring, [matrices[0].slot, matrices[1].slot, scores.slot]);
        let (mask, mask_rows, mask_step) = self.mask(inputs, key.len)?;
        let arguments = arguments![
            real.argument(self.scale),
            mask,
            mask_rows,
            mask_step,
            Fields::divisor(query.len),
            self.lookahead(key.len)
        ];
        work.each_line(c"weigh_scores", [scores; 2], [lines, key.len, 1], arguments)?;
        let mixed = if result.are_interleaved { work.scratch(output.shape, output.dtype) } else { output };
        work.multiply(mixing, [scores.slot, matrices[2].slot, mixed.slot]);
        if result.are_interleaved { work.scatter(output, &result.interleaving(), mixed) } else { Some(()) }
    }
}
