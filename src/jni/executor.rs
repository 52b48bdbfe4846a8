//! `Executor`.

use std::sync::Arc;

use super::gpu::device;
use super::{context, natives};
use crate::memory::Reservation;
use crate::mxnet::Symbol;
use crate::plan::Executor;
use crate::tensor::Array;

/// An executor with its graph, which `reshape` needs even after the JVM has disposed the symbol.
struct Bound {
    symbol: Arc<Symbol>,
    executor: Executor,
    _steps: Reservation,
}

/// About what a plan keeps on the ordinary heap for each node of its graph.
const PLAN_BYTES_PER_NODE: usize = 400;

natives! { "ExecutorNatives":
    fn bind(
        symbol: Arc<Symbol>,
        arguments: Vec<Arc<Array>>,
        auxiliary: Vec<Arc<Array>>,
        numpy: bool,
        gpu: i32
    ) -> Arc<Bound> {
        let [arguments, auxiliary] =
            [&arguments, &auxiliary].map(|arrays| Vec::from_iter(arrays.iter().map(Arc::as_ref)));
let _steps = Reservation::new(symbol.nodes().len() * PLAN_BYTES_PER_NODE)?;
let executor = symbol.bind(device(gpu)?, &arguments, &auxiliary, &context(numpy))?;
Ok(Arc::new(Bound { symbol, executor, _steps }))
    }

    fn symbol(bound: Arc<Bound>) -> Arc<Symbol> {
        Ok(bound.symbol.clone())
    }

    fn outputs(bound: Arc<Bound>) -> Vec<Arc<Array>> {
        Ok(bound.executor.outputs().into_iter().map(Arc::new).collect())
    }

    fn forward(bound: Arc<Bound>) -> Vec<i32> {
        let before = bound.executor.outputs();
        bound.executor.forward()?;
        let outputs = (0..).zip(before.into_iter().zip(bound.executor.outputs()));
        Ok(outputs.filter(|(_, (old, new))| old.spec() != new.spec()).map(|(index, _)| index).collect())
    }

    fn share(array: Arc<Array>) -> Arc<Array> {
        Ok(array)
    }
}
