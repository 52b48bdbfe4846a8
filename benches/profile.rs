//! `cargo bench --bench profile -- CASE_FOLDER... [--layers] [--threads N] [--batch N]` times models with no JVM.
//!
//! A case folder holds `model-symbol.json`, `model-0000.params` and the named inputs in `inputs.params`.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant};

use remx::cpu::{Cpu, Isa};
use remx::memory::Block;
use remx::mxnet::Symbol;
use remx::mxnet::params;
use remx::plan::{LayerTime, Model, PlannedStep};
use remx::tensor::{ShapeMode, Spec, Tensor};

type Outcome<T> = Result<T, Box<dyn std::error::Error>>;

const MEASURED_TIME: Duration = Duration::from_millis(1500);
const FEWEST_RUNS: usize = 5;

fn main() -> Outcome<()> {
    let (mut folders, mut by_layer, mut threads, mut batch) =
        (Vec::new(), false, Cpu::configured().threads(), 1);
    let mut arguments = std::env::args().skip(1).filter(|argument| argument != "--bench");
    while let Some(argument) = arguments.next() {
        match &*argument {
            "--layers" => by_layer = true,
            "--threads" => threads = arguments.next().unwrap_or_default().parse()?,
            "--batch" => batch = arguments.next().unwrap_or_default().parse()?,
            _ => folders.push(argument),
        }
    }
    let cpu = Cpu::new(Isa::best(), threads)?;
    folders.iter().try_for_each(|folder| profile(Path::new(folder), &cpu, batch, by_layer))
}

fn profile(folder: &Path, cpu: &Cpu, batch: usize, by_layer: bool) -> Outcome<()> {
    let (mut described, mut inputs) = (Vec::new(), Vec::new());
    for (name, input) in params::load(&folder.join("inputs.params"))?.into_named() {
        described.push((name, input.spec().dtype()));
        inputs.push(repeated(&input.to_dense()?, batch)?);
    }
    let inputs = Vec::from_iter(&inputs);

    let start = Instant::now();
    let symbol = Symbol::load(&folder.join("model-symbol.json"))?;
    let weights = params::load(&folder.join("model-0000.params"))?;
    let read = start.elapsed();
    let model = Model::open(symbol.with_weights(weights, &described, ShapeMode::Legacy)?, cpu)?;
    let opened = start.elapsed();
    model.run(&inputs)?;
    let answered = start.elapsed();

    let (start, mut runs) = (Instant::now(), Vec::new());
    while runs.len() < FEWEST_RUNS || start.elapsed() < MEASURED_TIME {
        runs.push(model.profile(&inputs)?);
    }
    let total = median(runs.iter().map(|layers| layers.iter().map(|layer| layer.time).sum()));
    println!(
        "{}: {total:.2?} (read by {read:.0?}, open by {opened:.0?}, first answer by {answered:.0?})",
        folder.display()
    );

    let mut rows: BTreeMap<_, Duration> = BTreeMap::new();
    for (index, LayerTime { step: PlannedStep { operator, shapes, .. }, .. }) in runs[0].iter().enumerate() {
        let key = if by_layer { (index, format!("{operator} {shapes}")) } else { (0, operator.clone()) };
        *rows.entry(key).or_default() += median(runs.iter().map(|layers| layers[index].time));
    }
    for ((_, label), time) in rows.iter().filter(|(_, time)| by_layer || **time > total / 400) {
        println!("{:9.3} ms  {label}", time.as_secs_f64() * 1e3);
    }
    Ok(())
}

fn median(times: impl Iterator<Item = Duration>) -> Duration {
    let mut times: Vec<_> = times.collect();
    times.sort();
    times[times.len() / 2]
}

fn repeated(tensor: &Tensor, times: usize) -> Outcome<Tensor> {
    let mut shape = tensor.shape().to_vec();
    shape[0] *= times;
    let bytes = tensor.read(|view| Block::copy_of(&view.bytes.repeat(times)))?;
    Ok(Tensor::from_bytes(bytes, Spec::new(&shape, tensor.dtype())?)?)
}
