//! Where a product adds to its accumulator: in place, or in a copy.

use crate::{Lowering, Value};
use ipu_nn::{Error, Location, NodeId, Op};
use ipu_tile::BufferId;

impl Lowering<'_> {
    /// A buffer that holds the value of `id`, and that a product may add to.
    pub(crate) fn accumulator(
        &mut self,
        id: NodeId,
        location: &Location,
    ) -> Result<BufferId, Error> {
        let own = self.buffer(id)?;
        let is_spent = self.is_spent(id, &self.graph.use_counts());
        let buffer = if is_spent { own } else { self.builder.copy(own, location) };
        // A product has written all that the next one reads, padding too.
        if !(is_spent && matches!(self.graph[id].op, Op::Contract { .. })) {
            self.builder.clear_padding(buffer, location);
        }
        Ok(buffer)
    }

    /// Whether nothing needs the node's bytes after its user: no other op, and no later run.
    pub(crate) fn is_spent(&self, id: NodeId, uses: &[usize]) -> bool {
        let node = &self.graph[id];
        let is_view =
            matches!(self.values[id], Value::Buffer(buffer) if self.builder.is_view(buffer));
        uses[id] == 1
            && self.is_spent_edge(id, uses).unwrap_or_else(|| match node.op {
                Op::Input { .. } => false,
                Op::Distribute => match self.state_distributed_by(id) {
                    Some(state) => uses[node.operands[0]] == 1 && self.is_stored(state),
                    None => !self.known_ahead[id],
                },
                Op::Contract { .. } => true,
                _ => !is_view || node.op.is_movement() && self.is_spent(node.operands[0], uses),
            })
    }
}
