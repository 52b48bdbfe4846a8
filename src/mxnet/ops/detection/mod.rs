//! The operators of object detectors: anchors, boxes, regions and suppression.

mod boxes;
mod coding;
mod deformable;
mod matching;
mod multibox;
mod multibox_target;
mod nms;
mod proposal;
mod regions;
mod resize;
mod roi_align;
mod roi_pooling;

use crate::mxnet::Registry;

pub(in crate::mxnet) fn declare(registry: &mut Registry) {
    coding::declare(registry);
    deformable::declare(registry);
    matching::declare(registry);
    multibox::declare(registry);
    multibox_target::declare(registry);
    nms::declare(registry);
    proposal::declare(registry);
    resize::declare(registry);
    roi_align::declare(registry);
    roi_pooling::declare(registry);
}
