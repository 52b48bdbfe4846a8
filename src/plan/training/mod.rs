//! The passes of an executor that learns: a forward pass that keeps what the backward pass needs, and that pass.

mod delivery;
mod program;

use std::cell::RefCell;
use std::sync::{Arc, Once};

use parking_lot::{Mutex, ReentrantMutex};

use self::delivery::Targets;
use self::program::{Pass, Program};
use crate::Result;
use crate::cpu::Cpu;
use crate::graph::{Graph, Tape};
use crate::memory::Spares;
use crate::tensor::{Array, Tensor};

/// What a backward pass does with a gradient.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Request {
    Null,
    Write,
    Add,
}

/// Which form of its graph an executor asks its format for.
#[derive(Clone, Copy)]
pub struct Form {
    pub has_labels: bool,
    pub is_monitored: bool,
}

/// A graph that has not been lowered, with its inputs' shapes.
pub struct BoundGraph {
    pub graph: Graph,
    pub inputs: Vec<Array>,
    /// For each gradient that is asked for, the position of its input, unless this form of the graph lacks it.
    pub wanted: Vec<Option<usize>>,
    /// The names of the last outputs, which are only there to be reported.
    pub reported: Vec<Arc<str>>,
}

/// A copy of a value that a monitored pass has computed, and its name.
pub type Report = (Arc<str>, Tensor);

/// Graphs are made when they are first needed, so an executor that only predicts pays nothing for them.
pub type GraphSource = Box<dyn Fn(Form) -> Result<BoundGraph> + Send + Sync>;

pub struct Trainer {
    source: GraphSource,
    /// None of them is `Null`.
    requests: Vec<Request>,
    /// Reentrant, so that an operator that calls back into its own executor gets an error, not a deadlock.
    state: ReentrantMutex<RefCell<State>>,
}

#[derive(Default)]
struct State {
    /// For prediction and for training.
    programs: [Option<Program>; 2],
    is_monitored: bool,
    /// Whether a prediction runs here too, rather than in the faster plan that keeps nothing.
    keeps_predictions: bool,
    latest: Latest,
}

/// The last forward pass.
#[derive(Default)]
enum Latest {
    #[default]
    None,
    /// With the versions that its inputs had. A backward pass has to repeat it.
    Forgotten(Vec<(Tensor, u64)>),
    Kept(Pass),
}

/// What an executor lends to its trainer's passes.
#[derive(Clone, Copy)]
pub(super) struct Workplace<'a> {
    pub cpu: &'a Cpu,
    pub arenas: &'a Arc<Spares>,
    pub outputs: &'a Mutex<Vec<Array>>,
}

impl Trainer {
    /// `keeps_predictions` is for a graph whose forward pass cannot be repeated.
    pub fn new(source: GraphSource, requests: Vec<Request>, keeps_predictions: bool) -> Self {
        Self { source, requests, state: RefCell::new(State { keeps_predictions, ..State::default() }).into() }
    }

    /// Fails with the names of all operators that lack a gradient which the requests need.
    pub(super) fn check_rules(&self, cpu: &Cpu) -> Result<()> {
        if self.requests.is_empty() {
            return Ok(());
        }
        let BoundGraph { graph, wanted, .. } =
            (self.source)(Form { has_labels: false, is_monitored: false })?;
        let output_count = graph.outputs.len();
        Tape::record(Graph { is_training: true, ..graph }, output_count, &wanted, cpu).map(drop)
    }

    pub(super) fn set_monitored(&self, is_monitored: bool) -> Result<()> {
        self.with_state(|state| {
            if state.is_monitored != is_monitored {
                (state.is_monitored, state.programs) = (is_monitored, Default::default());
            }
            Ok(())
        })
    }

    /// `predict` runs the plan that keeps nothing, on `inputs`.
    pub(super) fn forward(
        &self,
        is_training: bool,
        place: Workplace<'_>,
        (inputs, predict): (&[Array], &dyn Fn() -> Result<()>),
    ) -> Result<Vec<Report>> {
        self.with_state(|state| {
            // The former pass gives its arena to this one.
            state.latest = Latest::None;
            if is_training || state.is_monitored || state.keeps_predictions {
                return self.forward_and_keep(state, is_training, place);
            }
            let versions =
                inputs.iter().filter(|_| !self.requests.is_empty()).filter_map(|input| match input {
                    Array::Dense(tensor) => Some((tensor.clone(), tensor.version())),
                    Array::Sparse(_) | Array::Device(_) => None,
                });
            let versions = versions.collect();
            predict()?;
            state.latest = Latest::Forgotten(versions);
            Ok(Vec::new())
        })
    }

    fn forward_and_keep(
        &self,
        state: &mut State,
        is_training: bool,
        place: Workplace<'_>,
    ) -> Result<Vec<Report>> {
        let program = match &mut state.programs[usize::from(is_training)] {
            Some(program) => program,
            vacant => vacant.insert(self.program(is_training, state.is_monitored, place.cpu)?),
        };
        let (pass, reports) = program.forward(place)?;
        state.latest = Latest::Kept(pass);
        Ok(reports)
    }

    fn program(&self, is_training: bool, is_monitored: bool, cpu: &Cpu) -> Result<Program> {
        let build = |has_gradients: bool| {
            let mut bound = (self.source)(Form { has_labels: has_gradients, is_monitored })?;
            if !has_gradients {
                bound.wanted.clear();
            }
            if bound.inputs.iter().any(|input| input.device().is_some()) {
                static NOTED: Once = Once::new();
                NOTED.call_once(|| {
                    log::warn!("training has no GPU kernels, so it runs on the CPU through copies")
                });
            }
            bound.graph.is_training = is_training;
            Program::new(bound, cpu)
        };
        match build(!self.requests.is_empty()) {
            // A prediction needs no gradients. It is the backward pass, if one comes, that fails.
            Err(error) if !is_training && error.kind() == crate::ErrorKind::Failed => {
                Ok(build(false)?.without_backward(error))
            }
            outcome => outcome,
        }
    }

    pub(super) fn backward(
        &self,
        heads: &[Option<&Array>],
        gradients: &[&Array],
        place: Workplace<'_>,
    ) -> Result<Vec<Report>> {
        let (wanted, given) = (self.requests.len(), gradients.len());
        ensure!(given == wanted, "{wanted} gradients are asked for, but there are {given} arrays for them");
        self.with_state(|state| {
            if let Latest::Forgotten(versions) = &state.latest {
                if self.requests.is_empty() {
                    return Ok(Vec::new());
                }
                state.keeps_predictions = true;
                ensure!(
                    versions.iter().all(|(input, version)| input.version() == *version),
                    "an argument was written to after a forward pass that was not for training, so call forward again"
                );
                self.forward_and_keep(state, false, place)?;
            }
            let Latest::Kept(pass) = &mut state.latest else { bail!("backward needs a forward pass before it") };
            pass.backward(heads, Targets { gradients, requests: &self.requests }, place)
        })
    }

    fn with_state<R>(&self, work: impl FnOnce(&mut State) -> Result<R>) -> Result<R> {
        let guard = self.state.lock();
        let mut state =
            guard.try_borrow_mut().map_err(|_| failure!("an operator has called its own executor"))?;
        work(&mut state)
    }
}
