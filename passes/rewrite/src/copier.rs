//! What the rules that work on a whole graph build their result with.

use ipu_nn::{Error, Graph, NodeId, Op, Output};

/// Copies a graph in order, but for the nodes that are replaced on the way.
pub struct Copier<'a> {
    pub old: &'a Graph,
    pub new: Graph,
    pub copies: Vec<Option<NodeId>>,
}

impl<'a> Copier<'a> {
    pub fn new(old: &'a Graph) -> Self {
        Self { old, new: Graph::default(), copies: vec![None; old.nodes().len()] }
    }

    /// What stands for `id`. It is copied now, with all that it needs, if nothing does yet.
    pub fn copy(&mut self, id: NodeId) -> Result<NodeId, Error> {
        let mut pending = vec![id];
        while let Some(&next) = pending.last() {
            let node = &self.old[next];
            let missing = node.operands.iter().find(|&&operand| self.copies[operand].is_none());
            match (self.copies[next], missing) {
                (Some(_), _) => pending.truncate(pending.len() - 1),
                (None, Some(&operand)) => pending.push(operand),
                (None, None) => {
                    let operands: Vec<_> =
                        node.operands.iter().filter_map(|&id| self.copies[id]).collect();
                    self.copies[next] = Some(self.push(node.op.clone(), &operands, next)?);
                }
            }
        }
        Ok(self.copies[id].expect("it was just copied"))
    }

    /// Adds an op on new nodes, named after the old node `origin`.
    pub fn push(&mut self, op: Op, operands: &[NodeId], origin: NodeId) -> Result<NodeId, Error> {
        self.new.push(op, operands, &self.old[origin].location)
    }

    /// A part of a new node, along one axis.
    pub fn slice(
        &mut self,
        of: NodeId,
        axis: usize,
        range: std::ops::Range<usize>,
        origin: NodeId,
    ) -> Result<NodeId, Error> {
        self.push(Op::slice_along(&self.new[of].ty.shape, axis, range), &[of], origin)
    }

    pub fn finish(mut self) -> Result<Graph, Error> {
        for output in &self.old.outputs {
            let node = self.copy(output.node)?;
            self.new.outputs.push(Output { name: output.name.clone(), node });
        }
        Ok(self.new.pruned())
    }
}
