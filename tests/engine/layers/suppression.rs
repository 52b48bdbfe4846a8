//! Scores and corners are coarse, so that ties and overlaps exactly at the threshold are common.

use super::{Grid, Trial, trials};

/// A class, a score and four corners.
type Row = [f64; 6];

fn random_row(trial: &mut Trial, levels: usize) -> Row {
    let [left, top, width, height] =
        [0..=4, 0..=4, 1..=4, 1..=4].map(|range| trial.number(range) as f64 / 8.0);
    [
        trial.number(0..=2) as f64,
        trial.number(0..=levels) as f64 / levels as f64,
        left,
        top,
        left + width,
        top + height,
    ]
}

fn iou(a: &Row, b: &Row) -> f64 {
    let area = |row: &Row| (row[4] - row[2]) * (row[5] - row[3]);
    let shared: f64 =
        (2..4).map(|side| (a[side + 2].min(b[side + 2]) - a[side].max(b[side])).max(0.0)).product();
    shared / (area(a) + area(b) - shared)
}

/// The best `limit` rows, each with whether it survives.
fn greedy(rows: &[Row], limit: usize, hides: impl Fn(&Row, &Row) -> bool) -> Vec<(Row, bool)> {
    let mut sorted = rows.to_vec();
    sorted.sort_by(|a, b| b[1].total_cmp(&a[1]));
    let mut judged: Vec<(Row, bool)> = Vec::new();
    for row in sorted.into_iter().take(limit) {
        judged.push((row, !judged.iter().any(|(better, survives)| *survives && hides(better, &row))));
    }
    judged
}

fn table(mut rows: Vec<Row>, count: usize) -> Grid {
    rows.resize(count, [-1.0; 6]);
    Grid { shape: vec![1, count, 6], values: rows.concat() }
}

#[test]
fn box_nms_keeps_what_a_stable_sort_and_a_greedy_pass_keep() {
    for (seed, mut trial) in trials(60).enumerate() {
        // A few are large enough to be ranked by several threads.
        let count = if seed < 3 { 70_000 } else { trial.pick(&[1, 10, 400]) };
        let (levels, limit, across_classes) =
            (trial.pick(&[4, 1024]), trial.pick(&[1, 7, 400]), trial.flip());
        let rows: Vec<_> = (0..count).map(|_| random_row(&mut trial, levels)).collect();
        let valid: Vec<_> = rows.iter().copied().filter(|row| row[1] > 0.25 && row[0] != 1.0).collect();
        let judged = greedy(&valid, limit, |a, b| (across_classes || a[0] == b[0]) && iou(a, b) > 0.5);
        let kept = judged.into_iter().filter_map(|(row, survives)| survives.then_some(row)).collect();
        let attrs = format!(
            "valid_thresh=0.25 id_index=0 background_id=1 topk={limit} force_suppress={across_classes}"
        );
        trial.check("_contrib_box_nms", &attrs, &[&table(rows, count)], &[&table(kept, count)]);
    }
}

#[test]
fn multibox_detection_marks_hidden_rows_and_leaves_the_rest_in_place() {
    for mut trial in trials(40) {
        let (count, limit, background) =
            (trial.pick(&[1, 10, 600, 2500]), trial.pick(&[1, 7, 100]), trial.number(0..=3));
        let rows: Vec<_> = (0..count).map(|_| random_row(&mut trial, 8)).collect();
        let probabilities = Grid::from_fn(&[1, 4, count], |index| {
            let [class, score, ..] = rows[index[2]];
            let its_line = class as usize + usize::from(class as usize >= background);
            if index[1] == background { 1.0 } else { score - f64::from(index[1] != its_line) / 16.0 }
        });
        let anchors = Grid::from_fn(&[1, count, 4], |index| rows[index[1]][2 + index[2]]);

        let mut wanted: Vec<_> = rows.iter().copied().filter(|row| row[1] >= 0.125).collect();
        let judged = greedy(&wanted, limit, |a, b| a[0] == b[0] && iou(a, b) >= 0.5);
        for (at, slot) in wanted.iter_mut().enumerate() {
            let (row, survives) = judged.get(at).copied().unwrap_or((*slot, false));
            *slot = row;
            slot[0] = if survives { row[0] } else { -1.0 };
        }
        let inputs = [&probabilities, &Grid::from_fn(&[1, 4 * count], |_| 0.0), &anchors];
        let attrs = format!("threshold=0.125 nms_topk={limit} background_id={background}");
        trial.check("_contrib_MultiBoxDetection", &attrs, &inputs, &[&table(wanted, count)]);
    }
}
