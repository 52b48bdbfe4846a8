//! What follows a layer's sums, matrix products, and offering a device several ways to choose from.

use super::{GpuKernel, Mapping, Operand, Work};
use crate::cuda::{
    Argument, Call, Choice, Epilogue, Formula, Launch, Product, Real, Sample, Slot, Source, Task, arguments,
};
use crate::tensor::DType;

/// Some biases are lifted by this, so that a trial also reaches an activation's upper end.
const BIAS_LIFT: f64 = 6.0;

/// What is done to a layer's sums. It has at most one residual.
#[derive(Clone, Copy)]
pub struct Tail<'a> {
    pub(crate) bias: Option<Operand<'a>>,
    pub(crate) residual_before: Option<Operand<'a>>,
    pub(crate) activation: Mapping,
    pub(crate) residual_after: Option<Operand<'a>>,
}

impl<'a> Tail<'a> {
    pub(crate) const NONE: Self = Self {
        bias: None,
        residual_before: None,
        activation: Mapping::of(Formula::Identity),
        residual_after: None,
    };

    fn residual(&self) -> Option<Operand<'a>> {
        self.residual_before.or(self.residual_after)
    }

    pub(crate) fn epilogue(&self) -> Epilogue {
        Epilogue {
            has_bias: self.bias.is_some(),
            adds_before: self.residual_before.is_some(),
            activation: self.activation.0,
            parameters: self.activation.1,
            adds_after: self.residual_after.is_some(),
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.epilogue() == Self::NONE.epilogue()
    }

    /// `arguments`, and then the kernels' `TAIL`.
    pub(crate) fn after(&self, mut arguments: Vec<Argument>) -> Vec<Argument> {
        let Mapping(function, [y, z]) = self.activation;
        arguments.extend(arguments![self.bias, self.residual_before, self.residual_after, function, y, z]);
        arguments
    }
}

/// A layer's operands.
#[derive(Clone, Copy)]
pub(crate) struct Layer<'a> {
    pub data: Operand<'a>,
    pub weight: Operand<'a>,
    pub tail: Tail<'a>,
    pub output: Operand<'a>,
}

/// A way's title, and its work on the inputs and the output that it is given. `None` if it does not apply.
pub(crate) type Way<'a, Operands> = (&'static str, &'a dyn Fn(&mut Work, Operands) -> Option<()>);

impl Work {
    /// `inputs` are the data, the weight and perhaps a bias, which joins `tail`.
    pub(crate) fn layer(
        &mut self,
        layer: &dyn GpuKernel,
        inputs: &[Operand<'_>],
        tail: Tail<'_>,
        output: Operand<'_>,
    ) -> Option<()> {
        layer.emit_layer(self, [inputs[0], inputs[1]], Tail { bias: inputs.get(2).copied(), ..tail }, output)
    }

    /// Leaves it to a trial which of `ways` writes `output`. The first is the plainest. `name` tells this computation
    /// from all others on operands of the same shapes. The inputs are floats, and any values from -1 to 1 suit them.
    pub(crate) fn choose<'a>(
        &mut self,
        name: &str,
        inputs: &[Operand<'a>],
        output: Operand<'a>,
        ways: &[Way<'_, (Vec<Operand<'a>>, Operand<'a>)>],
    ) -> Option<()> {
        let shapes = Vec::from_iter(inputs.iter().map(|input| (input.shape, input.dtype)));
        let sizes = Vec::from_iter(inputs.iter().map(|input| input.count().ilog2()));
        let names = [format!("{name} of {shapes:?}"), format!("{name} of {sizes:?}")];
        let own = |(index, input): (usize, &Operand<'a>)| Operand { slot: Slot::Input(index), ..*input };
        let operands =
            (inputs.iter().enumerate().map(own).collect(), Operand { slot: Slot::Output(0), ..output });
        let inputs = Vec::from_iter(inputs.iter().map(|&input| (input, 1.0, 0.0)));
        self.offer(names, &inputs, output, operands, ways)
    }

    /// Like `choose`, for a layer whose sums have `depth` terms. Layers of one `kind` differ only in the data's size.
    pub(crate) fn choose_layer<'a>(
        &mut self,
        [name, kind]: [String; 2],
        layer: Layer<'a>,
        depth: usize,
        ways: &[Way<'_, Layer<'a>>],
    ) -> Option<()> {
        let Layer { data, weight, tail, output } = layer;
        let epilogue = tail.epilogue();
        epilogue.activation.ends_layer().then_some(())?;
        let mut inputs = Vec::new();
        let mut own = |operand: Operand<'a>, spread: f64, lift: f64| {
            inputs.push((operand, spread, lift));
            Operand { slot: Slot::Input(inputs.len() - 1), ..operand }
        };
        let operands = Layer {
            data: own(data, 1.0, 0.0),
            // The sums then have a deviation of about 2/3.
            weight: own(weight, 2.0 / (depth as f64).sqrt(), 0.0),
            tail: Tail {
                bias: tail.bias.map(|bias| own(bias, 0.5, BIAS_LIFT)),
                residual_before: tail.residual_before.map(|residual| own(residual, 1.0, 0.0)),
                residual_after: tail.residual_after.map(|residual| own(residual, 1.0, 0.0)),
                ..tail
            },
            output: Operand { slot: Slot::Output(0), ..output },
        };
        inputs.iter().all(|(input, ..)| input.dtype == output.dtype).then_some(())?;
        let size = output.count().ilog2();
        let names = [format!("{name} with {epilogue:?}"), format!("{kind} of size {size} with {epilogue:?}")];
        self.offer(names, &inputs, output, operands, ways)
    }

    /// Each input comes with the spread and the lift of its sample.
    fn offer<Operands: Clone>(
        &mut self,
        [name, kind]: [String; 2],
        inputs: &[(Operand<'_>, f64, f64)],
        output: Operand<'_>,
        operands: Operands,
        ways: &[Way<'_, Operands>],
    ) -> Option<()> {
        let sample = |&(operand, spread, lift): &(Operand<'_>, f64, f64)| {
            Some(Sample { real: operand.real()?, count: operand.count(), spread, lift })
        };
        let program = |&(title, emit): &Way<'_, Operands>| {
            let mut work = Self::default();
            emit(&mut work, operands.clone()).map(|()| (title, work.finish()))
        };
        let choice = Choice {
            name,
            kind,
            inputs: inputs.iter().map(sample).collect::<Option<_>>()?,
            output: sample(&(output, 0.0, 0.0))?,
            ways: [program(&ways[0])?].into_iter().chain(ways[1..].iter().filter_map(program)).collect(),
        };
        let slots = inputs.iter().map(|(input, ..)| input.slot).collect();
        self.push(Task::Choose(Box::new(choice), slots, output.slot));
        Some(())
    }

    pub(crate) fn call_library(&mut self, call: Call, Layer { data, weight, tail, output }: Layer<'_>) {
        let slots = [Some(data), Some(weight), tail.bias, tail.residual(), Some(output)];
        self.push(Task::Call(
            Box::new(call),
            slots.map(|operand| operand.map_or(Slot::Absent, |operand| operand.slot)),
        ));
    }

    /// The slots are those of the two factors and the result.
    pub(crate) fn multiply(&mut self, product: Product, slots: [Slot; 3]) {
        self.multiply_with(product, slots, Tail::NONE).expect("the plainest way takes any bare product");
    }

    /// The bias runs along the result's rows.
    pub(crate) fn multiply_with(&mut self, product: Product, slots: [Slot; 3], tail: Tail<'_>) -> Option<()> {
        let Product { real, batch, m, n, k, transpose_a, transpose_b } = product;
        let dtype = match real {
            Real::Half => DType::F16,
            Real::BFloat16 => DType::BF16,
            Real::Float => DType::F32,
            Real::Double => DType::F64,
        };
        let shapes = [[batch * m, k], [batch * k, n], [batch * m, n]];
        let [data, weight, output] =
            [0, 1, 2].map(|at| Operand { slot: slots[at], shape: &shapes[at], dtype });
        let plain = |work: &mut Self, Layer { data, weight, tail, output }: Layer<'_>| {
            let arguments =
                arguments![output, data, weight, output.count(), m, n, k, transpose_a, transpose_b];
            work.each_element(Source::Layers, c"plain_product", output, tail.after(arguments))
        };
        let ways: [Way<'_, Layer<'_>>; 3] = [
            ("the plain kernel", &plain),
            ("cuBLASLt", &|work, layer| work.multiply_whole(product, layer)),
            ("cuBLASLt and a tail", &|work, layer| work.multiply_then_tail(product, layer)),
        ];
        let kind = Product { batch: batch.next_power_of_two(), m: 0, ..product };
        let names = [format!("{product:?}"), format!("{kind:?}")];
        self.choose_layer(names, Layer { data, weight, tail, output }, k, &ways)
    }

    /// One call of cuBLASLt that does all of the tail.
    pub(crate) fn multiply_whole(&mut self, product: Product, layer: Layer<'_>) -> Option<()> {
        let epilogue = layer.tail.epilogue();
        product.takes(&epilogue).then(|| self.call_library(Call::Multiply(product, epilogue), layer))
    }

    pub(crate) fn multiply_then_tail(&mut self, product: Product, layer: Layer<'_>) -> Option<()> {
        (!layer.tail.is_empty()).then_some(())?;
        self.multiply_whole(product, Layer { tail: Tail::NONE, ..layer })?;
        self.tail(layer.output, [product.n, 1], layer.tail)
    }

    /// Updates `sums` in place. Each of its channels has runs of `inner` elements.
    pub(crate) fn tail(
        &mut self,
        sums: Operand<'_>,
        [channels, inner]: [usize; 2],
        tail: Tail<'_>,
    ) -> Option<()> {
        if tail.is_empty() {
            return Some(());
        }
        let (name, count, arguments) = if inner == 1 && channels.is_multiple_of(4) {
            (c"tail_of_fours", sums.count() / 4, arguments![sums, sums.count() / 4, channels / 4])
        } else {
            (c"tail", sums.count(), arguments![sums, sums.count(), channels, inner])
        };
        self.launch(Launch::for_each(
            Source::Layers.kernel(sums.real()?, name),
            count,
            tail.after(arguments),
        ));
        Some(())
    }
}
