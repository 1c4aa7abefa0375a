//! What a pass does to a graph in place. Nodes keep their order, so an id names an earlier or a later node.

use crate::{Error, Graph, NodeId, Op};

impl Graph {
    /// The nodes that take `id`, in order. The graph's outputs may also name it.
    pub fn users(&self, id: NodeId) -> impl Iterator<Item = NodeId> {
        (id + 1..self.nodes().len()).filter(move |&user| self[user].operands.contains(&id))
    }

    /// Makes a node another op, on earlier nodes. Its users take the new result, which must suit them.
    /// No id changes, and what is no longer used stays until [`Graph::pruned`].
    pub fn replace(&mut self, id: NodeId, op: Op, operands: &[NodeId]) -> Result<(), Error> {
        let old = &self[id];
        *self = self.replacing(|new, at, _| {
            let (op, operands) =
                if at == id { (&op, operands) } else { (&self[at].op, &self[at].operands[..]) };
            let needs_check = at >= id && (at == id || new[id].ty != old.ty);
            needs_check
                .then(|| {
                    new.push_placed(
                        op.clone(),
                        operands,
                        self[at].layout.clone(),
                        &self[at].location,
                    )
                })
                .transpose()
        })?;
        Ok(())
    }

    /// Has all that uses `old` use `new`, which must come before those users and have the same type.
    pub fn replace_uses(&mut self, old: NodeId, new: NodeId) -> Result<(), Error> {
        let is_late = self.users(old).any(|user| user < new);
        if is_late || (&self[old].ty, &self[old].layout) != (&self[new].ty, &self[new].layout) {
            let rule =
                "can be replaced only by a value of its type that is defined before its users";
            return Err(Error::invalid(
                &self[old].location,
                format!("{} {rule}", self[old].op.name()),
            ));
        }
        self.redirect(old, new);
        Ok(())
    }

    /// Removes a node that nothing uses. The ids after it fall by one.
    pub fn erase(&mut self, id: NodeId) -> Result<(), Error> {
        if self.use_counts()[id] > 0 {
            let message = format!("{} cannot be erased: it is still used", self[id].op.name());
            return Err(Error::invalid(&self[id].location, message));
        }
        *self = self.reordered((0..self.nodes().len()).filter(|&other| other != id));
        Ok(())
    }
}
