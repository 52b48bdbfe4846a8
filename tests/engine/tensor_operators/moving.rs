//! Operators that only move elements.

use proptest::sample::Index;
use rand::seq::SliceRandom;
use remx::tensor::show;

use super::*;

/// The begin, end and step of one axis.
type Bounds = (Option<i64>, Option<i64>, i64);

/// The indices that Python's `range(len)[begin:end:step]` has.
fn python_slice(len: usize, begin: Option<i64>, end: Option<i64>, step: i64) -> Vec<usize> {
    let from_start = |bound: i64| if bound < 0 { bound + len as i64 } else { bound };
    let is_inside = |&index: &usize| {
        let beyond = |bound| (index as i64 - from_start(bound)) * step.signum();
        begin.is_none_or(|begin| beyond(begin) >= 0) && end.is_none_or(|end| beyond(end) < 0)
    };
    let mut indices: Vec<_> = (0..len).filter(is_inside).collect();
    if step < 0 {
        indices.reverse();
    }
    indices.into_iter().step_by(step.unsigned_abs() as usize).collect()
}

fn bounds() -> impl Strategy<Value = Bounds> {
    let bound = || prop::option::weighted(0.3, -7..7_i64);
    (bound(), bound(), prop::sample::select(&[1, 1, 1, 2, 3, -1, -2][..]))
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn transposes_reorder_coordinates(shape in shapes(), dtype in dtypes(), seed: u64) {
        let data = Plain::random(&shape, seed);
        let mut order: Vec<_> = (0..shape.len()).collect();
        order.shuffle(&mut Pcg64::seed_from_u64(seed));
        let place: Vec<_> = (0..shape.len()).map(|axis| order.iter().position(|&a| a == axis).unwrap()).collect();
        let turned: Vec<_> = order.iter().map(|&axis| shape[axis]).collect();
        let wanted = Plain::from_fn(&turned, |at| data.at(|axis| at[place[axis]]));
        check(&format!("transpose axes={}", show(&order)), dtype, &[&data], &wanted);
    }

    #[test]
    fn slices_read_and_write_as_in_python(shape in shapes(), dtype in dtypes(), bounds in prop::array::uniform5(bounds())) {
        let (data, bounds) = (Plain::random(&shape, 0), &bounds[..shape.len()]);
        let taken: Vec<_> = shape.iter().zip(bounds).map(|(&len, &(b, e, s))| python_slice(len, b, e, s)).collect();
        let part: Vec<_> = taken.iter().map(Vec::len).collect();
        let list = |item: fn(&Bounds) -> Option<i64>| {
            show(&Vec::from_iter(bounds.iter().map(|axis| item(axis).map_or("None".to_owned(), |n| n.to_string()))))
        };
        let settings = format!("begin={} end={} step={}", list(|b| b.0), list(|b| b.1), list(|b| Some(b.2)));
        let wanted = Plain::from_fn(&part, |at| data.at(|axis| taken[axis][at[axis]]));
        check(&format!("slice {settings}"), dtype, &[&data], &wanted);

        let (new, mut wanted) = (Plain::random(&part, 1), data.clone());
        for_coordinates(&part, |at| wanted.values[data.position(|axis| taken[axis][at[axis]])] = new.at(|axis| at[axis]));
        check(&format!("_slice_assign {settings}"), dtype, &[&data, &new], &wanted);
    }

    #[test]
    fn repetitions_read_the_right_element(shape in shapes(), dtype in dtypes(), axis: Index, times in 1..4_usize) {
        let (data, axis) = (Plain::random(&shape, 0), axis.index(shape.len()));
        let grown = with(&shape, axis, shape[axis] * times);
        let tiled = Plain::from_fn(&grown, |at| data.at(|a| at[a] % shape[a]));
        check(&format!("tile reps={}", show(&with(&vec![1; shape.len()], axis, times))), dtype, &[&data], &tiled);
        let repeated = Plain::from_fn(&grown, |at| data.at(|a| if a == axis { at[a] / times } else { at[a] }));
        check(&format!("repeat repeats={times} axis={axis}"), dtype, &[&data], &repeated);
    }

    #[test]
    fn splitting_undoes_joining(shape in shapes(), dtype in dtypes(), axis: Index, cuts: [Index; 2]) {
        let (whole, axis) = (Plain::random(&shape, 0), axis.index(shape.len()));
        let mut edges = [0, cuts[0].index(shape[axis]), cuts[1].index(shape[axis]), shape[axis]];
        edges.sort_unstable();
        let part = |edges: &[usize]| {
            let part = with(&shape, axis, edges[1] - edges[0]);
            Plain::from_fn(&part, |at| whole.at(|a| at[a] + if a == axis { edges[0] } else { 0 }))
        };
        let parts: Vec<_> = edges.windows(2).map(part).collect();
        check(&format!("Concat dim={axis}"), dtype, &Vec::from_iter(&parts), &whole);
        let split = call(&format!("_split_v2 axis={axis} indices={}", show(&edges[..3])), &[whole.tensor(dtype)]);
        for (got, wanted) in split.iter().zip(&parts) {
            prop_assert_eq!(compare(got, &wanted.tensor(dtype), 0.0, 0.0), Ok(()));
        }
    }

    #[test]
    fn take_wraps_and_clips(shape in shapes(), dtype in dtypes(), axis: Index, wraps: bool) {
        let (data, axis) = (Plain::random(&shape, 0), axis.index(shape.len()));
        let indices = Plain::random(&[shape[axis]], 1);
        let row = |place: usize| match indices.values[place] as usize {
            index if wraps => index % shape[axis],
            index => index.min(shape[axis] - 1),
        };
        let wanted = Plain::from_fn(&shape, |at| data.at(|a| if a == axis { row(at[a]) } else { at[a] }));
        check(&format!("take axis={axis} mode={}", if wraps { "wrap" } else { "clip" }), dtype, &[&data, &indices], &wanted);
    }

    #[test]
    fn where_chooses_by_element(shape in shapes(), dtype in dtypes()) {
        let [x, y] = [1, 2].map(|seed| Plain::random(&shape, seed));
        let condition = Plain::from_fn(&shape, |at| x.at(|axis| at[axis]) % 3.0);
        let wanted = Plain::from_fn(&shape, |at| if condition.at(|a| at[a]) == 0.0 { &y } else { &x }.at(|a| at[a]));
        check("where", dtype, &[&condition, &x, &y], &wanted);
    }

    #[test]
    fn operators_see_only_the_rows_of_a_view(shape in shapes(), dtype in dtypes(), first: Index) {
        let (data, first) = (Plain::random(&shape, 0), first.index(shape[0]));
        let view = data.tensor(dtype).rows(first..shape[0]).unwrap();
        let reversed = |at: &[usize]| data.at(|axis| if axis == 0 { shape[0] - 1 - at[0] } else { at[axis] });
        let wanted = Plain::from_fn(view.shape(), reversed);
        prop_assert_eq!(values(&call("reverse axis=0", &[view])[0]), wanted.values);
    }
}
