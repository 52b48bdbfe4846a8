use super::run::Plan;
use crate::{Result, cpu::Cpu, graph::Graph, tensor::Tensor};
#[derive(Default)]
pub(super) struct Packer;
impl Packer {
    pub fn pack(&self, _: &mut Graph, _: &[&Tensor], _: &Cpu) -> Result<()> {
        Ok(())
    }
}
pub(super) fn place(graph: Graph, _: &Packer, _: &[&Tensor], _: &Cpu) -> Result<Plan> {
    Plan::arrange(graph)
}
