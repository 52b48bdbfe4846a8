//! One direction of one recurrent layer.

use bytemuck::{cast_slice, cast_slice_mut};

use super::dense::affine;
use crate::cpu::{DenseWeights, Tail};
use crate::cuda::{Argument, Fields, Launch, Product};
use crate::memory::Block;
use crate::ops::gpu::Mapping;
use crate::ops::prelude::*;
use crate::ops::tensor::Unary;

/// Packing the recurrent weights pays off from this many steps on.
const STEPS_WORTH_PACKING: usize = 4;

/// The inputs are:
///
/// 1. what the data adds to the gates, `[steps, batch, gates]`, which a dense layer computes for all steps at once;
/// 2. the weight of the hidden state, `[gates, hidden]`, and its bias;
/// 3. the first hidden state, `[1, batch, hidden]`, and for an LSTM the first memory, `[1, batch, size]`;
/// 4. for an LSTM that has them, its projection, `[hidden, size]`, and its peepholes, `[3, size]`;
/// 5. perhaps the length of each sample, past which its state rests and its output is 0.
///
/// The outputs are the hidden state of every step, and then the last states.
#[derive(Clone, Debug, PartialEq)]
pub struct Recurrent {
    pub cell: Cell,
    pub is_reversed: bool,
    /// Those of the gates, of the candidate, and of an LSTM's output. A plain cell has only the first.
    pub activations: [Unary; 3],
    /// What goes into an activation is first clipped to this magnitude.
    pub gate_limit: Option<f32>,
    /// Whether an LSTM's last output is its activated gates, which spares a backward pass their product.
    pub keeps_gates: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cell {
    Plain,
    /// Its gates are reset, keep and candidate.
    Gru {
        /// Whether the hidden state is reset before it is multiplied by the candidate's weight, or after.
        resets_first: bool,
    },
    /// Its gates are admit, keep, candidate and emit. Peepholes are for all but the candidate.
    Lstm {
        projects: bool,
        has_peepholes: bool,
        /// Whether it keeps just what it does not admit.
        couples_gates: bool,
        memory_range: Option<[f64; 2]>,
        /// Whether that range also replaces NaN.
        clips_nan: bool,
    },
}

impl Cell {
    pub fn gates(self) -> usize {
        match self {
            Self::Plain => 1,
            Self::Gru { .. } => 3,
            Self::Lstm { .. } => 4,
        }
    }

    pub fn states(self) -> usize {
        if matches!(self, Self::Lstm { .. }) { 2 } else { 1 }
    }

    /// Which inputs are the projection and the peepholes, if there are any, and which would be the lengths.
    pub(super) fn later_inputs(self) -> ([Option<usize>; 2], usize) {
        let Self::Lstm { projects, has_peepholes, .. } = self else { return ([None; 2], 4) };
        let peepholes = 5 + usize::from(projects);
        ([projects.then_some(5), has_peepholes.then_some(peepholes)], peepholes + usize::from(has_peepholes))
    }
}

/// A matrix that is applied at every step.
enum Matrix<'a, T> {
    Packed(DenseWeights),
    Plain { weight: &'a [T], bias: Option<&'a [T]>, width: usize },
}

impl<'a, T: Real> Matrix<'a, T> {
    fn new(cpu: &Cpu, weight: &'a [T], bias: Option<&'a [T]>, width: usize, steps: usize) -> Result<Self> {
        if !T::IS_F32 || weight.is_empty() || steps < STEPS_WORTH_PACKING {
            return Ok(Self::Plain { weight, bias, width });
        }
        DenseWeights::pack(cpu, width, weight.len() / width, cast_slice(weight), None, bias.map(cast_slice))
            .map(Self::Packed)
    }

    fn apply(&self, cpu: &Cpu, input: &[T], rows: usize, output: &mut [T]) -> Result<()> {
        match *self {
            Self::Packed(ref packed) => {
                packed.run(cpu, cast_slice(input), rows, Tail::default(), cast_slice_mut(output))
            }
            Self::Plain { weight, bias, width } => affine(cpu, input, weight, bias, width, output),
        }
    }
}

/// One sample at one step.
struct Step<'a, T> {
    /// What the data adds to the gates.
    drive: &'a [T],
    /// What the hidden state adds. It is used up.
    gates: &'a mut [T],
    /// The hidden state, before any projection.
    next: &'a mut [T],
}

impl Recurrent {
    fn activate<T: Real>(&self, cpu: &Cpu, which: usize, values: &mut [T]) -> Result<()> {
        if let Some(limit) = self.gate_limit.map(T::of) {
            values.iter_mut().for_each(|value| *value = value.at_least(-limit).at_most(limit));
        }
        self.apply(cpu, which, values)
    }

    fn apply<T: Real>(&self, cpu: &Cpu, which: usize, values: &mut [T]) -> Result<()> {
        match &self.activations[which] {
            Unary::Sigmoid => T::apply(Function::Sigmoid, cpu, values),
            Unary::Tanh => T::apply(Function::Tanh, cpu, values),
            Unary::Relu => values.iter_mut().for_each(|value| *value = value.at_least(T::zero())),
            other => {
                let (shape, former, context) =
                    ([values.len()], Block::copy_of(values)?, Context { cpu, mode: ShapeMode::NumPy });
                other.run(&context, &[View::of(&shape, &former)], &mut [ViewMut::of(&shape, values)])?;
            }
        }
        Ok(())
    }

    /// `recall` is the candidate's weight, if the hidden state is reset before it.
    fn advance_gru<T: Real>(
        &self,
        cpu: &Cpu,
        step: Step<T>,
        former: &[T],
        recall: Option<&Matrix<T>>,
    ) -> Result<()> {
        let (Step { drive, gates, next }, size) = (step, former.len());
        let (gates, recalled) = gates.split_at_mut(2 * size);
        update(gates, drive, |recurrent, drive| recurrent + drive);
        self.activate(cpu, 0, gates)?;
        let (reset, keep) = gates.split_at_mut(size);
        if let Some(recall) = recall {
            update(reset, former, |reset, former| reset * former);
            recall.apply(cpu, reset, 1, next)?;
        } else {
            next.copy_from_slice(recalled);
            update(next, reset, |recalled, reset| recalled * reset);
        }
        update(next, &drive[2 * size..], |recalled, drive| recalled + drive);
        self.activate(cpu, 1, next)?;
        for ((slot, &keep), &former) in next.iter_mut().zip(&*keep).zip(former) {
            *slot = (T::one() - keep) * *slot + keep * former;
        }
        Ok(())
    }

    fn advance_lstm<T: Real>(
        &self,
        cpu: &Cpu,
        step: Step<T>,
        memory: &mut [T],
        peepholes: Option<&[T]>,
    ) -> Result<()> {
        let (Step { drive, gates, next }, size) = (step, memory.len());
        let peep = |gate: &mut [T], which: usize, memory: &[T]| {
            let weights = peepholes.map(|peepholes| row(peepholes, which, size)).unwrap_or_default();
            gate.iter_mut()
                .zip(weights.iter().zip(memory))
                .for_each(|(gate, (&weight, &cell))| *gate += weight * cell);
        };
        update(gates, drive, |recurrent, drive| recurrent + drive);
        (0..2).for_each(|gate| peep(row_mut(gates, gate, size), gate, memory));
        self.activate(cpu, 0, &mut gates[..2 * size])?;
        self.activate(cpu, 1, row_mut(gates, 2, size))?;
        if let Cell::Lstm { couples_gates: true, .. } = self.cell {
            let (admit, keep) = gates.split_at_mut(size);
            update(keep, admit, |_, admit| T::one() - admit);
        }
        let [admit, keep, candidate] = std::array::from_fn(|gate| row(gates, gate, size));
        for (((cell, &admit), &keep), &candidate) in memory.iter_mut().zip(admit).zip(keep).zip(candidate) {
            *cell = keep * *cell + admit * candidate;
        }
        if let Cell::Lstm { memory_range: Some([min, max]), clips_nan, .. } = self.cell {
            for cell in memory.iter_mut().filter(|cell| clips_nan || !cell.is_nan()) {
                *cell = cell.max(T::of(min)).min(T::of(max));
            }
        }
        let emit = row_mut(gates, 3, size);
        peep(emit, 2, memory);
        self.activate(cpu, 0, emit)?;
        next.copy_from_slice(memory);
        self.apply(cpu, 2, next)?;
        update(next, emit, |value, emit| value * emit);
        Ok(())
    }

    /// The steps that each sample takes.
    pub(super) fn lengths<T: Real>(&self, cpu: &Cpu, inputs: &[Input<T>]) -> Result<Block<usize>> {
        let [steps, batch, _] = dims(inputs[0].shape);
        let mut lengths = cpu.scratch(batch)?;
        for (sample, length) in lengths.iter_mut().enumerate() {
            let given = inputs.get(self.cell.later_inputs().1).map(|given| given.values[sample]);
            *length = given.map_or(Ok(steps), |given| given.index_below(steps + 1, "a sequence length"))?;
        }
        Ok(lengths)
    }

    fn compute<T: Real>(&self, cpu: &Cpu, inputs: &[Input<T>], outputs: &mut [Output<T>]) -> Result<()> {
        let ([steps, batch, width], emitted) = (dims(inputs[0].shape), inputs[3].shape[2]);
        let (size, ([projection, peepholes], _)) = (width / self.cell.gates(), self.cell.later_inputs());
        let lengths = self.lengths(cpu, inputs)?;
        let (weight, bias) = (inputs[1].values, inputs[2].values);
        let recurrent = Matrix::new(cpu, weight, Some(bias), width, steps)?;
        let recall = (self.cell == Cell::Gru { resets_first: true })
            .then(|| Matrix::new(cpu, &weight[2 * size * size..], Some(&bias[2 * size..]), size, steps));
        let projection = projection.map(|input| Matrix::new(cpu, inputs[input].values, None, emitted, steps));
        let (recall, projection, peepholes) =
            (recall.transpose()?, projection.transpose()?, peepholes.map(|input| inputs[input].values));

        let (outputs, kept) = outputs.split_at_mut(1 + self.cell.states());
        outputs[1..]
            .iter_mut()
            .zip(&inputs[3..])
            .for_each(|(state, first)| state.values.copy_from_slice(first.values));
        let [output, hidden, memory @ ..] = outputs else { unreachable!("every cell has a hidden state") };
        let (mut gates, mut next) = (cpu.scratch(batch * width)?, cpu.scratch(batch * size)?);
        let mut projected = cpu.scratch(if projection.is_some() { batch * emitted } else { 0 })?;
        for time in (0..steps).map(|time| if self.is_reversed { steps - 1 - time } else { time }) {
            recurrent.apply(cpu, hidden.values, batch, &mut gates)?;
            for sample in (0..batch).filter(|&sample| time < lengths[sample]) {
                let drive = row(inputs[0].values, time * batch + sample, width);
                let step = Step {
                    drive,
                    gates: row_mut(&mut gates, sample, width),
                    next: row_mut(&mut next, sample, size),
                };
                match self.cell {
                    Cell::Plain => {
                        step.next.copy_from_slice(step.gates);
                        update(step.next, drive, |recurrent, drive| recurrent + drive);
                        self.activate(cpu, 0, step.next)
                    }
                    Cell::Gru { .. } => {
                        self.advance_gru(cpu, step, row(hidden.values, sample, size), recall.as_ref())
                    }
                    Cell::Lstm { .. } => {
                        self.advance_lstm(cpu, step, row_mut(memory[0].values, sample, size), peepholes)
                    }
                }?;
            }
            if let [kept] = kept {
                row_mut(kept.values, time, batch * width).copy_from_slice(&gates);
            }
            let next = match &projection {
                Some(projection) => {
                    projection.apply(cpu, &next, batch, &mut projected).map(|()| &projected)?
                }
                None => &next,
            };
            for (sample, &length) in lengths.iter().enumerate() {
                let target = row_mut(output.values, time * batch + sample, emitted);
                if time < length {
                    target.copy_from_slice(row(next, sample, emitted));
                    row_mut(hidden.values, sample, emitted).copy_from_slice(target);
                } else {
                    target.fill(T::zero());
                }
            }
        }
        Ok(())
    }
}

impl Operator for Recurrent {
    core_operator!();
    on_gpu!(recurrent => !recurrent.keeps_gates && !matches!(recurrent.cell, Cell::Lstm { projects: true, .. }));
    computed_as_real!();

    fn refine(&self, inputs: &mut [PartialShape], outputs: &mut [PartialShape], _: ShapeMode) -> Result<()> {
        let ([steps, batch, width], [rows, emitted]) =
            (inputs[0].axes("data")?, inputs[1].axes("the recurrent weight")?);
        let (batch, width) = (batch.or(inputs[3].extent(1)), width.or(rows));
        let (size, ([projection, peepholes], lengths)) =
            (divide(width, self.cell.gates(), "gates")?, self.cell.later_inputs());
        let emitted = if projection.is_some() { emitted } else { size };
        ensure!(size != Some(0) && emitted != Some(0), "the hidden state is empty");
        let mut constrain = |index: Option<usize>, name, extents: &[Extent]| {
            index
                .and_then(|index| inputs.get_mut(index))
                .map_or(Ok(()), |shape| shape.constrain(name, extents.iter().copied()))
        };
        constrain(Some(0), "data", &[steps, batch, width])?;
        constrain(Some(1), "the recurrent weight", &[width, emitted])?;
        constrain(Some(2), "the recurrent bias", &[width])?;
        constrain(projection, "the projection", &[emitted, size])?;
        constrain(peepholes, "the peepholes", &[Some(3), size])?;
        constrain(Some(lengths), "the lengths", &[batch])?;
        let (outputs, kept) = outputs.split_at_mut(1 + self.cell.states());
        kept.iter_mut().try_for_each(|gates| gates.constrain("the gates", [steps, batch, width]))?;
        for (index, (state, width)) in outputs[1..].iter_mut().zip([emitted, size]).enumerate() {
            constrain(Some(3 + index), "a state", &[Some(1), batch, width])?;
            state.constrain("a state", [Some(1), batch, width])?;
        }
        outputs[0].constrain("output", [steps, batch, emitted])
    }

    fn dtypes(&self, inputs: &[DType]) -> Result<DTypes> {
        float_dtypes(&inputs[..self.cell.later_inputs().1], self.output_count())
    }

    fn output_count(&self) -> usize {
        1 + self.cell.states() + usize::from(self.keeps_gates)
    }

    fn gradient_rule(&self) -> Option<&dyn Differentiable> {
        self.is_usual().then_some(self)
    }

    fn passes_gradient(&self, index: usize) -> bool {
        index < self.cell.later_inputs().1
    }
}

impl Recurrent {
    /// The kernels' `Cell`.
    fn cell_on_gpu(&self) -> Option<Vec<i64>> {
        let (kind, couples_gates, range, clips_nan) = match self.cell {
            Cell::Plain => (0, false, None, false),
            Cell::Gru { .. } => (1, false, None, false),
            Cell::Lstm { couples_gates, memory_range, clips_nan, .. } => {
                (2, couples_gates, memory_range, clips_nan && memory_range.is_some())
            }
        };
        let bits = |number: f64| number.to_bits().cast_signed();
        let mut fields = vec![
            kind,
            couples_gates.into(),
            clips_nan.into(),
            bits(self.gate_limit.map_or(f64::INFINITY, f64::from)),
        ];
        fields.extend(range.unwrap_or([f64::NEG_INFINITY, f64::INFINITY]).map(bits));
        for activation in &self.activations {
            let Mapping(formula, [y, z]) =
                activation.gpu_mapping().filter(|mapping| mapping.0.ends_layer())?;
            fields.extend([formula as i64, bits(y), bits(z)]);
        }
        Some(fields)
    }
}

/// Each step is a product and a kernel. Samples of different lengths are left to the CPU.
impl GpuKernel for Recurrent {
    fn emit(&self, work: &mut Work, inputs: &[Operand<'_>], outputs: &[Operand<'_>]) -> Option<()> {
        let (([_, peepholes], lengths), cell) = (self.cell.later_inputs(), self.cell_on_gpu()?);
        (inputs.len() <= lengths).then_some(())?;
        let (dtype, [steps, batch, width]) = (outputs[0].computed_dtype(), dims(inputs[0].shape));
        let [drive, weight, bias] = [0, 1, 2].map(|index| work.read_as(inputs[index], dtype));
        let (peepholes, real) = (peepholes.map(|index| work.read_as(inputs[index], dtype)), drive.real()?);
        let states = Vec::from_iter(outputs[1..].iter().map(|state| work.scratch(state.shape, dtype)));
        states.iter().zip(&inputs[3..]).for_each(|(&state, &first)| work.convert(state, first));
        let (hidden, size, shape) = (states[0], width / self.cell.gates(), [batch, width]);
        let product =
            Product { real, batch: 1, m: batch, n: width, k: size, transpose_a: false, transpose_b: true };
        let products = work.scratch(&shape, dtype);
        let resetting = (self.cell == Cell::Gru { resets_first: true })
            .then(|| [hidden.shape, &shape].map(|shape| work.scratch(shape, dtype)));
        work.write_as(outputs[0], dtype, |work, output| {
            for time in (0..steps).map(|time| if self.is_reversed { steps - 1 - time } else { time }) {
                let launch = |name, target: Operand<'_>, more: &[Option<Operand<'_>>]| {
                    let mut arguments = arguments![
                        target,
                        hidden,
                        hidden.count(),
                        Fields::divisor(size),
                        drive,
                        bias,
                        time,
                        products
                    ];
                    arguments.extend(
                        [Argument::Struct(cell.clone())]
                            .into_iter()
                            .chain(more.iter().map(|&operand| operand.into())),
                    );
                    Launch::for_each(Source::Recurrent.kernel(real, name), hidden.count(), arguments)
                };
                work.multiply(product, [hidden.slot, weight.slot, products.slot]);
                if let Some([reset, recalled]) = resetting {
                    work.launch(launch(c"reset", reset, &[]));
                    work.multiply(product, [reset.slot, weight.slot, recalled.slot]);
                }
                work.launch(launch(
                    c"advance",
                    output,
                    &[states.get(1).copied(), peepholes, resetting.map(|[_, recalled]| recalled)],
                ));
            }
            Some(())
        })?;
        outputs[1..].iter().zip(states).for_each(|(&last, state)| work.convert(last, state));
        Some(())
    }
}
