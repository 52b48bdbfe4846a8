//! The attributes of a sliding window.

use crate::onnx::ops::prelude::*;
use crate::ops::nn::{Conv, Padding, Sliding};

#[derive(Clone, Copy, PartialEq)]
pub enum AutoPad {
    NotSet,
    Valid,
    /// The odd pixel of padding goes at the end.
    SameUpper,
    SameLower,
}

pub struct Window {
    /// Empty if an input is to tell it.
    kernel: Vec<usize>,
    strides: Vec<usize>,
    dilations: Vec<usize>,
    /// Before each axis, and then after each.
    pads: Vec<usize>,
    pub auto_pad: AutoPad,
}

impl Window {
    pub fn read(node: &mut Node<'_>) -> Result<Self> {
        use AutoPad::*;
        let choices = [
            ("NOTSET", NotSet),
            ("", NotSet),
            ("VALID", Valid),
            ("SAME_UPPER", SameUpper),
            ("SAME_LOWER", SameLower),
        ];
        let window = Self {
            kernel: node.or("kernel_shape", Vec::new())?,
            strides: node.or("strides", Vec::new())?,
            dilations: node.or("dilations", Vec::new())?,
            pads: node.or("pads", Vec::new())?,
            auto_pad: node.choice("auto_pad", "NOTSET", &choices)?,
        };
        if !window.kernel.is_empty() {
            window.sliding()?;
        }
        Ok(window)
    }

    /// The window of a node that must state its kernel.
    pub fn sliding(&self) -> Result<Sliding> {
        ensure!(!self.kernel.is_empty(), "the attribute kernel_shape is missing");
        self.with_kernel(&self.kernel)
    }

    pub fn with_kernel(&self, kernel: &[usize]) -> Result<Sliding> {
        let (rank, unpadded) = (kernel.len(), Sliding::new(kernel, &self.strides, &self.dilations, &[])?);
        let padding: SmallVec<[_; 3]> = match self.auto_pad {
            AutoPad::NotSet if !self.pads.is_empty() => {
                ensure!(
                    self.pads.len() == 2 * rank,
                    "pads is {}, but the kernel has {rank} axes",
                    show(&self.pads)
                );
                (0..rank).map(|axis| Padding::Fixed([self.pads[axis], self.pads[rank + axis]])).collect()
            }
            AutoPad::NotSet | AutoPad::Valid => return Ok(unpadded),
            same => {
                let odd_one_first = same == AutoPad::SameLower;
                unpadded
                    .axes()
                    .iter()
                    .map(|axis| Padding::Same { stride: axis.stride, odd_one_first })
                    .collect()
            }
        };
        unpadded.with_padding(&padding)
    }

    /// The convolution with this window by `weight`, of which only the shape may be needed.
    pub fn conv(&self, b: &dyn Builder, weight: ValueId, groups: usize) -> Result<Conv> {
        let sliding = if self.kernel.is_empty() {
            self.with_kernel(b.shape(weight)?.get(2..).unwrap_or_default())?
        } else {
            self.sliding()?
        };
        Ok(Conv { sliding, groups, layout: Channels::First })
    }
}
