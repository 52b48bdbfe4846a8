//! What all steps share: the checks, the locks, and one vectorised pass over a weight and its states.

use std::{array, mem};

use crate::mxnet::prelude::*;
use crate::ops::eager::check_outputs;
use crate::ops::map::tuned;
use crate::tensor::{Array, Locks, SparseFormat, Spec, Tensor};

/// The names of the arrays that come with each weight. The weight is first and its gradient second. The rest
/// are states of the weight's shape, but for the names below.
pub(super) type Roles = &'static [&'static str];

/// The float32 copy of a narrow weight, to which the step really applies.
const MASTER: &str = "weight32";
const NOT_STATES: [&str; 4] = [MASTER, "r1", "r2", "row_history"];

/// The new weight, from one element of the weight, of its gradient and of `N` states.
pub(super) trait Formula<const N: usize>: Clone + Send + Sync + 'static {
    fn step<T: Real>(&self, weight: T, gradient: T, states: &mut [T; N]) -> T;

    /// Whether a row-sparse gradient leaves the rows that it lacks alone.
    fn is_lazy(&self) -> bool {
        false
    }
}

/// A negative limit is none.
#[inline(always)]
pub(super) fn clipped<T: Real>(value: T, limit: f32) -> T {
    let limit = T::of(if limit < 0.0 { f32::INFINITY } else { limit });
    value.at_most(limit).at_least(-limit)
}

#[inline(always)]
pub(super) fn rescaled<T: Real>(gradient: T, factor: f32, limit: f32) -> T {
    clipped(gradient * T::of(factor), limit)
}

/// Moves a running mean towards `value`, and gives it.
#[inline(always)]
pub(super) fn averaged<T: Real>(mean: &mut T, value: T, decay: f32) -> T {
    *mean = T::of(decay) * *mean + (T::one() - T::of(decay)) * value;
    *mean
}

#[inline(always)]
pub(super) fn sign<T: Real>(value: T) -> T {
    if value == T::zero() { value } else { value.signum() }
}

type Action = Box<dyn Fn(&Step<'_>) -> Result<()> + Send + Sync>;

pub(super) struct Update {
    roles: Roles,
    weights: usize,
    /// How many arrays follow those of the last weight.
    trailing: usize,
    /// The array of each weight that its result is like, if there are results.
    result_like: Option<usize>,
    action: Action,
}

impl Update {
    pub(super) fn new(
        roles: Roles,
        action: impl Fn(&Step<'_>) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self { roles, weights: 1, trailing: 0, result_like: Some(0), action: Box::new(action) }
    }

    pub(super) fn of_weights(self, weights: usize) -> Self {
        Self { weights, ..self }
    }

    pub(super) fn followed_by(self, trailing: usize) -> Self {
        Self { trailing, ..self }
    }

    pub(super) fn with_result_like(self, result_like: Option<usize>) -> Self {
        Self { result_like, ..self }
    }

    /// Gives new arrays if there are no `outputs`.
    pub(super) fn perform(&self, cpu: &Cpu, inputs: &[&Array], outputs: &[&Array]) -> Result<Vec<Array>> {
        let (roles, grouped) = (self.roles, self.weights * self.roles.len());
        ensure!(
            inputs.len() == grouped + self.trailing,
            "{} weights take {} arrays, not {}",
            self.weights,
            grouped + self.trailing,
            inputs.len()
        );
        let (grouped, trailing) = inputs.split_at(grouped);
        let groups = || grouped.chunks(roles.len());
        let specs: SmallVec<[&Spec; 1]> =
            groups().filter_map(|arrays| Some(arrays[self.result_like?].spec())).collect();
        if self.result_like.is_some() {
            groups().try_for_each(|arrays| check(roles, arrays))?;
        }
        let mut made = Vec::new();
        if outputs.is_empty() {
            for spec in specs {
                made.push(Tensor::zeros(spec.shape(), spec.dtype())?.into());
            }
        } else {
            check_outputs(specs.into_iter(), outputs.iter().map(|output| output.spec()))?;
        }
        for (index, arrays) in groups().enumerate() {
            let result = outputs.get(index).copied().or(made.get(index)).unwrap_or(arrays[0]);
            (self.action)(&Step { cpu, index, roles, arrays, trailing, result })?;
        }
        Ok(made)
    }
}

fn check(roles: Roles, arrays: &[&Array]) -> Result<()> {
    let weight = arrays[0].spec();
    for (&role, array) in roles.iter().zip(arrays) {
        check_float(array.spec().dtype())?;
        let fits = array.spec().shape() == weight.shape() || NOT_STATES[1..].contains(&role);
        ensure!(fits, "{role} is {}, but the weight is {weight}", array.spec());
    }
    Ok(())
}

impl Operator for Update {
    fn shapes(&self, _: &[&[usize]], _: ShapeMode) -> Result<Shapes> {
        bail!("an optimizer's step changes arrays in place, so it cannot be part of a graph")
    }

    fn output_count(&self) -> usize {
        self.weights
    }

    fn is_deterministic(&self) -> bool {
        false
    }
}

/// Declares the step of one weight, whose inputs are `roles`, by a formula that is its own struct of attributes.
pub(super) fn declare_step<F: Formula<N> + crate::mxnet::Attributes, const N: usize>(
    registry: &mut Registry,
    names: &[&'static str],
    summary: &'static str,
    roles: Roles,
) {
    registry
        .declare(names[0], summary)
        .aliases(&names[1..])
        .inputs(roles)
        .build(move |formula: F| Ok(Update::new(roles, move |step| step.apply(&formula))));
}

/// Checks that each list of an operator on several weights has a value for each.
pub(super) fn check_lists(weights: usize, lists: &[(&str, usize)]) -> Result<()> {
    lists.iter().try_for_each(|&(name, len)| {
        ensure!(len == weights, "{name} has {len} values, but there are {weights} weights");
        Ok(())
    })
}

/// The element `index` of an array that must have `count`.
pub(super) fn number(array: &Array, index: usize, count: usize) -> Result<f32> {
    ensure!(array.spec().count() == count, "an array of {count} numbers is needed, not {}", array.spec());
    array.to_dense()?.read(|view| Ok(view.cast::<f32>()?[index]))
}

/// The arrays of one weight in a call.
pub(super) struct Step<'a> {
    pub cpu: &'a Cpu,
    pub index: usize,
    roles: Roles,
    pub arrays: &'a [&'a Array],
    pub trailing: &'a [&'a Array],
    pub result: &'a Array,
}

impl Step<'_> {
    fn master(&self) -> Option<&Array> {
        self.roles.ends_with(&[MASTER]).then(|| self.arrays[self.arrays.len() - 1])
    }

    /// The weight in its greatest precision.
    pub(super) fn weight(&self) -> &Array {
        self.master().unwrap_or(self.arrays[0])
    }

    pub(super) fn states(&self) -> impl Iterator<Item = &Array> {
        let named = self.roles.iter().zip(self.arrays).skip(2);
        named.filter(|(role, _)| !NOT_STATES.contains(role)).map(|(_, array)| *array)
    }

    pub(super) fn apply<const N: usize>(&self, formula: &impl Formula<N>) -> Result<()> {
        self.apply_along(formula, self.arrays[1], self.states())
    }

    /// Writes the new weight to the result, and to the master copy if there is one.
    pub(super) fn apply_along<'s, const N: usize>(
        &self,
        formula: &impl Formula<N>,
        gradient: &Array,
        states: impl Iterator<Item = &'s Array>,
    ) -> Result<()> {
        let in_place = self.master().is_some() || is_same(self.result, self.arrays[0]);
        let weight = if in_place { self.weight().clone() } else { wide_copy(self.weight())? };
        run(self.cpu, formula, &weight, gradient, states)?;
        if is_same(self.result, &weight) { Ok(()) } else { self.result.copy_from(&weight) }
    }

    /// What the formula makes of the weight, which stays as it is. The states change.
    pub(super) fn evaluate<const N: usize>(&self, formula: &impl Formula<N>) -> Result<Array> {
        let values = wide_copy(self.weight())?;
        run(self.cpu, formula, &values, self.arrays[1], self.states())?;
        Ok(values)
    }
}

fn is_same(first: &Array, second: &Array) -> bool {
    matches!((first, second), (Array::Dense(first), Array::Dense(second)) if first.has_same_elements(second))
}

fn computed_dtype(array: &Array) -> DType {
    if array.spec().dtype() == DType::F64 { DType::F64 } else { DType::F32 }
}

fn wide_copy(array: &Array) -> Result<Array> {
    Ok(array.to_dense()?.cast(computed_dtype(array))?.into())
}

fn run<'s, const N: usize>(
    cpu: &Cpu,
    formula: &impl Formula<N>,
    weight: &Array,
    gradient: &Array,
    states: impl Iterator<Item = &'s Array>,
) -> Result<()> {
    let stored = match gradient {
        Array::Sparse(sparse) if formula.is_lazy() && sparse.format() == SparseFormat::RowSparse => {
            Some(sparse.stored())
        }
        _ => None,
    };
    let rows = stored.as_ref().map(|stored| &stored.indices[..]);
    let gradient = stored.as_ref().map_or_else(|| gradient.to_dense(), |stored| Ok(stored.values.clone()))?;
    let mut written: SmallVec<[&Array; 4]> = smallvec![weight];
    states.for_each(|state| written.push(state));
    with_dense(gradient, &written, &|gradient, written| match gradient.dtype {
        DType::F64 => pass::<f64, N>(cpu, formula, gradient.values(), written, rows),
        _ => pass::<f32, N>(cpu, formula, gradient.values(), written, rows),
    })
}

/// Gives `kernel` host arrays of one dtype that lie apart. An array that is none is stood in for by a copy.
fn with_dense(
    mut gradient: Tensor,
    written: &[&Array],
    kernel: &dyn Fn(View<'_>, &mut [ViewMut<'_>]),
) -> Result<()> {
    let dtype = computed_dtype(written[0]);
    let is_ready = |tensor: &Tensor, others: &[Tensor]| {
        tensor.dtype() == dtype && !others.iter().any(|other| other.shares_storage(tensor))
    };
    let mut targets: SmallVec<[Tensor; 4]> = SmallVec::new();
    for array in written {
        let tensor = array.to_dense()?;
        targets.push(if is_ready(&tensor, &targets) { tensor } else { tensor.cast(dtype)? });
    }
    if !is_ready(&gradient, &targets) {
        gradient = gradient.cast(dtype)?;
    }
    {
        let mut locks = Locks::new([&gradient], &targets);
        let (sources, mut views) = locks.split([&gradient], &targets);
        kernel(sources[0], &mut views);
    }
    written.iter().zip(targets).try_for_each(|(array, target)| {
        let target = target.into();
        if is_same(array, &target) { Ok(()) } else { array.copy_from(&target) }
    })
}

/// The same elements of a weight and its states.
struct Stretch<'a, T, const N: usize> {
    weight: &'a mut [T],
    states: [&'a mut [T]; N],
}

impl<T, const N: usize> Stretch<'_, T, N> {
    fn cut_off(&mut self, len: usize) -> Self {
        let cut = |values: &mut _| {
            let (head, tail) = <[T]>::split_at_mut(mem::take(values), len);
            *values = tail;
            head
        };
        Self { weight: cut(&mut self.weight), states: self.states.each_mut().map(cut) }
    }
}

/// With `rows`, the gradient holds only those.
fn pass<T: Real, const N: usize>(
    cpu: &Cpu,
    formula: &impl Formula<N>,
    gradient: &[T],
    written: &mut [ViewMut<'_>],
    rows: Option<&[i64]>,
) {
    let mut slices = written.iter_mut().map(ViewMut::values::<T>);
    let mut next = || slices.next().expect("the weight, and one for each state");
    let mut rest = Stretch { weight: next(), states: array::from_fn(|_| next()) };
    let advance = |stretch: &mut Stretch<'_, T, N>, gradient: &[T]| {
        let formula = formula.clone();
        tuned::<T, _>(
            cpu,
            #[inline(always)]
            || sweep(&formula, stretch, gradient),
        );
    };
    match rows {
        _ if gradient.is_empty() => (),
        Some(rows) => {
            let (len, mut done) = (gradient.len() / rows.len(), 0);
            for (&row, gradient) in rows.iter().zip(gradient.chunks(len)) {
                rest.cut_off((row as usize - done) * len);
                advance(&mut rest.cut_off(len), gradient);
                done = row as usize + 1;
            }
        }
        None => {
            let mut tasks: SmallVec<[_; 4]> =
                gradient.chunks(TASK_ELEMENTS).map(|part| (rest.cut_off(part.len()), part)).collect();
            cpu.for_chunks(&mut tasks, 1, |_, task| {
                let (stretch, gradient) = &mut task[0];
                advance(stretch, gradient);
            });
        }
    }
}

/// Works on copies of a few lanes at a time, which the compiler knows to lie apart and so keeps in vectors.
#[inline(always)]
fn sweep<T: Real, const N: usize>(
    formula: &impl Formula<N>,
    stretch: &mut Stretch<'_, T, N>,
    gradient: &[T],
) {
    const LANES: usize = 16;
    let whole = gradient.len() / LANES * LANES;
    for first in (0..whole).step_by(LANES) {
        lanes::<T, N, LANES>(formula, stretch, gradient, first);
    }
    for first in whole..gradient.len() {
        lanes::<T, N, 1>(formula, stretch, gradient, first);
    }
}

#[inline(always)]
#[allow(clippy::needless_range_loop)]
fn lanes<T: Real, const N: usize, const L: usize>(
    formula: &impl Formula<N>,
    stretch: &mut Stretch<'_, T, N>,
    gradient: &[T],
    first: usize,
) {
    let (mut weights, mut gradients, mut states) = ([T::zero(); L], [T::zero(); L], [[T::zero(); L]; N]);
    weights.copy_from_slice(&stretch.weight[first..first + L]);
    gradients.copy_from_slice(&gradient[first..first + L]);
    for state in 0..N {
        states[state].copy_from_slice(&stretch.states[state][first..first + L]);
    }
    for lane in 0..L {
        let mut own = [T::zero(); N];
        for state in 0..N {
            own[state] = states[state][lane];
        }
        weights[lane] = formula.step(weights[lane], gradients[lane], &mut own);
        for state in 0..N {
            // The states of a weight without gradient would decay into denormals, which are slow, and stay there.
            states[state][lane] =
                if own[state].abs() < T::min_positive_value() { T::zero() } else { own[state] };
        }
    }
    stretch.weight[first..first + L].copy_from_slice(&weights);
    for state in 0..N {
        stretch.states[state][first..first + L].copy_from_slice(&states[state]);
    }
}
