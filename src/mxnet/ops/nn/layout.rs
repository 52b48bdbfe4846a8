//! The `layout` attribute.

use crate::Result;
use crate::ops::images::Channels;

choices! {
    pub(crate) enum Layout {
        Ncw = "NCW", Nchw = "NCHW", Ncdhw = "NCDHW", Nwc = "NWC", Nhwc = "NHWC", Ndhwc = "NDHWC",
    }
}

impl Layout {
    pub fn channels(self) -> Channels {
        if matches!(self, Self::Ncw | Self::Nchw | Self::Ncdhw) { Channels::First } else { Channels::Last }
    }
}

impl Channels {
    /// The position that `layout` names, which must be one for `rank` spatial axes.
    pub(in crate::mxnet) fn of(layout: Option<Layout>, rank: usize) -> Result<Self> {
        let (name, its_rank) = match layout {
            None => return Ok(Self::First),
            Some(Layout::Ncw) => ("NCW", 1),
            Some(Layout::Nchw) => ("NCHW", 2),
            Some(Layout::Ncdhw) => ("NCDHW", 3),
            Some(Layout::Nwc) => ("NWC", 1),
            Some(Layout::Nhwc) => ("NHWC", 2),
            Some(Layout::Ndhwc) => ("NDHWC", 3),
        };
        ensure!(its_rank == rank, "the layout {name} does not have {rank} spatial axes");
        Ok(layout.map_or(Self::First, Layout::channels))
    }
}
