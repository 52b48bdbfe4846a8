use remx::tensor::show;

use super::{Grid, Window, indices, trials};

const LAYOUTS: [[&str; 2]; 3] = [["NCW", "NWC"], ["NCHW", "NHWC"], ["NCDHW", "NDHWC"]];

const KINDS: [&str; 6] = ["max", "sum", "avg", "avg count_include_pad=False", "lp p_value=2", "lp p_value=3"];

fn reference(data: &Grid, window: &Window, kind: &str, convention: &str) -> Grid {
    let size = &data.shape[2..];
    let padded = |axis: usize| size[axis] + 2 * window.pad[axis];
    let positions = (0..size.len()).map(|axis| match convention {
        "valid" => (padded(axis) - window.kernel[axis]) / window.stride[axis] + 1,
        "full" => (padded(axis) - window.kernel[axis]).div_ceil(window.stride[axis]) + 1,
        _ => size[axis].div_ceil(window.stride[axis]),
    });
    Grid::from_fn(&[&data.shape[..2], &Vec::from_iter(positions)].concat(), |index| {
        let (plane, position) = index.split_at(2);
        let pixels = indices(&window.kernel).filter_map(|tap| window.pixel(position, &tap, size));
        let covered: Vec<_> = pixels.map(|pixel| data.at(&[plane, &pixel].concat())).collect();
        let is_in_padding = |tap: &Vec<usize>| {
            (0..size.len()).all(|axis| position[axis] * window.stride[axis] + tap[axis] < padded(axis))
        };
        let powers = |power| covered.iter().map(|value| value.powi(power)).sum::<f64>();
        match kind {
            "max" => covered.iter().copied().fold(f64::NEG_INFINITY, f64::max),
            _ if covered.is_empty() => 0.0,
            "sum" => powers(1),
            "avg" => powers(1) / indices(&window.kernel).filter(is_in_padding).count() as f64,
            "lp p_value=2" => powers(2).sqrt(),
            "lp p_value=3" => powers(3).cbrt(),
            _ => powers(1) / covered.len() as f64,
        }
    })
}

#[test]
fn every_layout_matches_the_reference() {
    for mut trial in trials(240) {
        let (rank, kind) = (trial.number(1..=3), trial.pick(&KINDS));
        let mut window = Window::new(&mut trial, rank, 1);
        let channels = if rank == 3 { 2 } else { trial.pick(&[1, 3, 17]) };
        let shape = [vec![trial.number(1..=2), channels], window.size(&mut trial)].concat();
        let data = trial.grid(&shape);
        let mut convention = trial.pick(&["valid", "full", if rank == 1 { "same" } else { "full" }]);
        let is_global = trial.number(0..=5) == 0;
        if is_global {
            (window.kernel, convention) = (shape[2..].to_vec(), "valid");
        }
        if is_global || convention == "same" {
            window.pad.fill(0);
        }
        let wanted = reference(&data, &window, kind, convention);
        // The maximum of nothing is the dtype's lowest value, which would swamp the tolerance.
        if wanted.values.contains(&f64::NEG_INFINITY) {
            continue;
        }
        let (kernel, stride, pad) = (show(&window.kernel), show(&window.stride), show(&window.pad));
        let geometry = if is_global {
            "global_pool=True".to_owned()
        } else {
            format!("kernel={kernel} stride={stride} pad={pad}")
        };
        let attrs =
            |layout| format!("{geometry} pool_type={kind} pooling_convention={convention} layout={layout}");
        trial.check("Pooling", &attrs(LAYOUTS[rank - 1][0]), &[&data], &[&wanted]);
        trial.check(
            "Pooling",
            &attrs(LAYOUTS[rank - 1][1]),
            &[&data.channels_last()],
            &[&wanted.channels_last()],
        );
    }
}

#[test]
fn the_first_version_pads_with_zeros_and_has_no_layout() {
    let trial = trials(1).next().unwrap();
    let data = Grid { shape: vec![1, 1, 1, 2], values: vec![-4.0, -2.0] };
    let line = |values: &[f64]| Grid { shape: vec![1, 1, 1, values.len()], values: values.to_vec() };
    trial.check("Pooling", "kernel=(1,2) pad=(0,1)", &[&data], &[&line(&[-4.0, -2.0, -2.0])]);
    trial.check("Pooling_v1", "kernel=(1,2) pad=(0,1)", &[&data], &[&line(&[0.0, -2.0, 0.0])]);
    assert!(trial.try_run("Pooling_v1", "kernel=(1,1) layout=NHWC", &[&data]).is_err());
}
