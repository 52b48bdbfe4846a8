//! The operators that go from bytes to bytes between layers.

use std::sync::Arc;

use super::dtype_of;
use crate::cpu::int8::{self, Coding, Combination, Grid, Images, Table};
use crate::ops::map::{CHEAP, map};
use crate::ops::nn::Pool;
use crate::ops::prelude::*;
use crate::ops::tensor::{Arithmetic, Binary};

/// The cost of a byte, where 1 is that of adding two floats.
const BYTE_COST: usize = 2 * CHEAP;

fn unsigned(view: View<'_>) -> View<'_> {
    View { dtype: DType::U8, ..view }
}

fn unsigned_mut<'a>(view: &'a mut ViewMut<'_>) -> ViewMut<'a> {
    ViewMut { shape: view.shape, dtype: DType::U8, bytes: view.bytes }
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct LookUp {
    pub table: Arc<Table>,
    pub dtype: DType,
}

impl Operator for LookUp {
    core_operator!();

    fn is_elementwise(&self) -> bool {
        true
    }

    fn dtypes(&self, _: &[DType]) -> Result<DTypes> {
        Ok(smallvec![self.dtype])
    }

    fn run(&self, context: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        let mut output = unsigned_mut(&mut outputs[0]);
        map(context.cpu, [unsigned(inputs[0])], &mut output, BYTE_COST, &|_, [input], output| {
            int8::look_up(&self.table, input, output);
        });
        Ok(())
    }
}

/// Its operands broadcast.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct IntegerArithmetic {
    pub combination: Combination,
    pub result: Coding,
}

impl Operator for IntegerArithmetic {
    core_operator!();

    fn refine(
        &self,
        inputs: &mut [PartialShape],
        outputs: &mut [PartialShape],
        mode: ShapeMode,
    ) -> Result<()> {
        Binary::new(Arithmetic::Add).refine(inputs, outputs, mode)
    }

    fn dtypes(&self, _: &[DType]) -> Result<DTypes> {
        Ok(smallvec![dtype_of(self.result)])
    }

    fn channels_last(&self, _: usize) -> Option<Twin> {
        Twin::of(*self, Twin::ALL)
    }

    fn run(&self, context: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        let (operands, mut output) = ([inputs[0], inputs[1]].map(unsigned), unsigned_mut(&mut outputs[0]));
        map(context.cpu, operands, &mut output, BYTE_COST, &|cpu, operands, output| {
            self.combination.run(cpu, operands, output);
        });
        Ok(())
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct IntegerPool {
    /// It has its channels last.
    pub pool: Pool,
    pub kernel: (cpu::Pooling, cpu::Window),
    /// Of the data and of the result.
    pub grids: [Grid; 2],
}

impl Operator for IntegerPool {
    core_operator!();

    fn refine(
        &self,
        inputs: &mut [PartialShape],
        outputs: &mut [PartialShape],
        mode: ShapeMode,
    ) -> Result<()> {
        self.pool.refine(inputs, outputs, mode)
    }

    fn dtypes(&self, _: &[DType]) -> Result<DTypes> {
        Ok(smallvec![dtype_of(self.grids[1].coding)])
    }

    fn run(&self, context: &Context<'_>, inputs: &[View<'_>], outputs: &mut [ViewMut<'_>]) -> Result<()> {
        let [extent, result] =
            [inputs[0].shape, outputs[0].shape].map(|shape| Channels::Last.image(shape).extent());
        let input = Images { bytes: inputs[0].bytes, extent, coding: self.grids[0].coding };
        int8::pool(
            context.cpu,
            self.kernel,
            input,
            self.grids,
            [result.height, result.width],
            outputs[0].bytes,
        );
        Ok(())
    }
}
