//! The `layout` attribute.

use crate::Result;
use crate::mxnet::{AttributeKind, AttributeValue};
use crate::ops::images::Channels;

choices! {
    pub(crate) enum Layout {
        Ncw = "NCW", Nchw = "NCHW", Ncdhw = "NCDHW", Nwc = "NWC", Nhwc = "NHWC", Ndhwc = "NDHWC",
    }
}

impl AttributeValue for Channels {
    const KIND: AttributeKind = AttributeKind::Text;

    fn parse(text: &str) -> Option<Self> {
        Self::of(Some(Layout::parse(text)?), 2).ok()
    }

    fn expected() -> String {
        "NCHW or NHWC".to_owned()
    }
}

impl Channels {
    /// The position that `layout` names, which must be one for `rank` spatial axes.
    pub fn of(layout: Option<Layout>, rank: usize) -> Result<Self> {
        let (name, its_rank, channels) = match layout {
            None => return Ok(Self::First),
            Some(Layout::Ncw) => ("NCW", 1, Self::First),
            Some(Layout::Nchw) => ("NCHW", 2, Self::First),
            Some(Layout::Ncdhw) => ("NCDHW", 3, Self::First),
            Some(Layout::Nwc) => ("NWC", 1, Self::Last),
            Some(Layout::Nhwc) => ("NHWC", 2, Self::Last),
            Some(Layout::Ndhwc) => ("NDHWC", 3, Self::Last),
        };
        ensure!(its_rank == rank, "the layout {name} does not have {rank} spatial axes");
        Ok(channels)
    }
}
