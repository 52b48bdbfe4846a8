//! `Executor`.

use std::sync::Arc;

use parking_lot::Mutex;

use super::gpu::device;
use super::{Failure, context, handles, natives};
use crate::memory::Reservation;
use crate::mxnet::Symbol;
use crate::plan::{Executor, Report, Request};
use crate::tensor::Array;

/// An executor with its graph, which `reshape` needs even after the JVM has disposed the symbol.
struct Bound {
    symbol: Arc<Symbol>,
    executor: Executor,
    gradients: Mutex<Vec<Arc<Array>>>,
    /// Those of the last pass, until the JVM has taken them.
    reports: Mutex<std::vec::IntoIter<Report>>,
    _steps: Reservation,
}

/// About what a plan keeps on the ordinary heap for each node of its graph.
const PLAN_BYTES_PER_NODE: usize = 400;
/// In the order of `Executor.Requests`.
const REQUESTS: [Request; 3] = [Request::Null, Request::Write, Request::Add];

natives! { "ExecutorNatives":
    fn bind(
        symbol: Arc<Symbol>,
        arguments: Vec<Arc<Array>>,
        auxiliary: Vec<Arc<Array>>,
        requests: Vec<i32>,
        checks_gradients: bool,
        numpy: bool,
        gpu: i32
    ) -> Arc<Bound> {
        let [arguments, auxiliary] =
            [&arguments, &auxiliary].map(|arrays| Vec::from_iter(arrays.iter().map(Arc::as_ref)));
        let requests = Vec::from_iter(requests.into_iter().map(|request| REQUESTS[request as usize]));
        let _steps = Reservation::new(symbol.nodes().len() * PLAN_BYTES_PER_NODE)?;
        let executor = symbol.bind_for_training(device(gpu)?, &arguments, &auxiliary, &requests, &context(numpy))?;
        if checks_gradients {
            executor.check_gradients()?;
        }
        Ok(Arc::new(Bound { symbol, executor, gradients: Mutex::default(), reports: Mutex::default(), _steps }))
    }

    fn symbol(bound: Arc<Bound>) -> Arc<Symbol> {
        Ok(bound.symbol.clone())
    }

    fn outputs(bound: Arc<Bound>) -> Vec<Arc<Array>> {
        Ok(bound.executor.outputs().into_iter().map(Arc::new).collect())
    }

    fn forward(bound: Arc<Bound>, is_training: bool) -> Vec<i32> {
        let before = bound.executor.outputs();
        let reports = bound.executor.forward_as(is_training)?;
        *bound.reports.lock() = reports.into_iter();
        let outputs = (0..).zip(before.into_iter().zip(bound.executor.outputs()));
        Ok(outputs.filter(|(_, (old, new))| old.spec() != new.spec()).map(|(index, _)| index).collect())
    }

    fn setGradients(bound: Arc<Bound>, gradients: Vec<Arc<Array>>) -> () {
        *bound.gradients.lock() = gradients;
        Ok(())
    }

    fn backward(bound: Arc<Bound>, heads: Vec<i64>) -> () {
        let head = |handle| (handle != handles::NONE).then(|| handles::get::<Array>(handle)).transpose();
        let heads = heads.into_iter().map(head).collect::<Result<Vec<_>, Failure>>()?;
        let gradients = bound.gradients.lock().clone();
        let heads = Vec::from_iter(heads.iter().map(Option::as_deref));
        let reports = bound.executor.backward(&heads, &Vec::from_iter(gradients.iter().map(Arc::as_ref)))?;
        *bound.reports.lock() = reports.into_iter();
        Ok(())
    }

    fn setMonitored(bound: Arc<Bound>, is_monitored: bool) -> () {
        Ok(bound.executor.set_monitored(is_monitored)?)
    }

    fn reportNames(bound: Arc<Bound>) -> Vec<String> {
        Ok(bound.reports.lock().as_slice().iter().map(|(name, _)| name.to_string()).collect())
    }

    fn nextReport(bound: Arc<Bound>) -> Arc<Array> {
        let (_, value) = bound.reports.lock().next().ok_or_else(|| failure!("another pass has begun"))?;
        Ok(Arc::new(value.into()))
    }

    fn share(array: Arc<Array>) -> Arc<Array> {
        Ok(array)
    }
}
