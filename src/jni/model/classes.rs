//! Counts a detector's classes, which its output shapes do not show.

use crate::mxnet::{Entry, Node};

/// Follows the class column of a detector's first output back to where it is made. Gives `None` unless
/// every step is one that published detectors take, since a wrong count would refuse a sound model.
pub(super) fn count(ids: &Entry, shape_of: impl Fn(&Entry) -> Option<Vec<usize>>) -> Option<usize> {
    let mut entry = ids;
    loop {
        let node = &entry.node;
        let source = match operator(node)? {
            // Its scores are (batch, classes and the background, anchors).
            "_contrib_MultiBoxDetection" => return shape_of(node.inputs().first()?)?.get(1)?.checked_sub(1),
            // GluonCV's SSD, YOLO and Faster R-CNN add the class numbers to zeros.
            "_arange" => return shape_of(entry)?.first().copied(),
            "broadcast_add" | "where" => 1,
            // CenterNet divides a place in its flattened (batch, classes, height, width) by the area.
            "broadcast_div" => return shape_of(heat_map(node.inputs().first()?)?)?.get(1).copied(),
            "slice_axis" if node.attribute("begin") == Some("0") => 0,
            "SliceChannel" if entry.index == 0 => 0,
            "_contrib_box_nms" | "BlockGrad" | "Cast" | "Concat" | "Reshape" | "stack" | "transpose" => 0,
            _ => return None,
        };
        entry = node.inputs().get(source)?;
    }
}

fn heat_map(places: &Entry) -> Option<&Entry> {
    ["Cast", "topk", "Reshape"].into_iter().try_fold(places, |entry, expected| {
        entry.node.inputs().first().filter(|_| operator(&entry.node) == Some(expected))
    })
}

fn operator(node: &Node) -> Option<&'static str> {
    Some(node.operation()?.name())
}
