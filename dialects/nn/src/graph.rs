//! A function of nn ops.

use crate::{Error, Location, Op, TensorType};
use ipu_layout::Layout;
use std::collections::HashSet;
use std::hash::Hash;
use std::ops::Index;

/// A node's position in its graph. Operands come before their users.
pub type NodeId = usize;

/// An op and the one tensor that it yields.
#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    /// What it computes, with the attributes.
    pub op: Op,
    /// Earlier nodes, in the order in which the op takes them.
    pub operands: Vec<NodeId>,
    /// The result's, which follows from the op and its operands.
    pub ty: TensorType,
    /// Set by the planner for tensors on tiles. The others are on the host.
    pub layout: Option<Layout>,
    /// Where the op came from, for errors and for options that name it.
    pub location: Location,
}

/// A named result of the graph.
#[derive(Clone, Debug, PartialEq)]
pub struct Output {
    /// What the model calls it.
    pub name: String,
    /// The node whose tensor it is.
    pub node: NodeId,
}

/// Well-typed nodes in an order that can be run.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Graph {
    nodes: Vec<Node>,
    /// In the order of the function's results.
    pub outputs: Vec<Output>,
    /// The locations of the ops that were written in a loop. They are [rolled](Graph::rolled) at
    /// every stage, however few they are.
    pub written_in_loops: HashSet<Location>,
}

impl Graph {
    /// Adds an op that has no layout yet.
    pub fn push(
        &mut self,
        op: Op,
        operands: &[NodeId],
        location: &Location,
    ) -> Result<NodeId, Error> {
        self.push_placed(op, operands, None, location)
    }

    /// Adds an op whose result has `layout`.
    pub fn push_placed(
        &mut self,
        op: Op,
        operands: &[NodeId],
        layout: Option<Layout>,
        location: &Location,
    ) -> Result<NodeId, Error> {
        if let Some(gone) = operands.iter().find(|&&id| id >= self.nodes.len()) {
            let rule = format!("uses node {gone}, which is not defined by then");
            return Err(Error::invalid(location, format!("nn.{}: {rule}", op.mnemonic())));
        }
        let types: Vec<_> = operands.iter().map(|&id| &self[id].ty).collect();
        let layouts: Vec<_> = operands.iter().map(|&id| self[id].layout.as_ref()).collect();
        let checked = op.result_type(&types).and_then(|ty| {
            op.check_placement(&layouts, layout.as_ref())?;
            layout.iter().try_for_each(|layout| layout.check(&ty.shape))?;
            Ok(ty)
        });
        let ty =
            checked.map_err(|rule| Error::invalid(location, format!("{}: {rule}", op.name())))?;
        Ok(self.append(Node {
            op,
            operands: operands.to_vec(),
            ty,
            layout,
            location: location.clone(),
        }))
    }

    /// Adds a node as it is, unchecked.
    pub(crate) fn append(&mut self, node: Node) -> NodeId {
        self.nodes.push(node);
        self.nodes.len() - 1
    }

    /// Whether any tensor has a layout.
    pub fn is_planned(&self) -> bool {
        self.nodes.iter().any(|node| node.layout.is_some())
    }

    /// Indexed by [`NodeId`].
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// The name and node of each input, in argument order.
    pub fn inputs(&self) -> impl Iterator<Item = (&str, NodeId)> {
        self.nodes.iter().enumerate().filter_map(|(id, node)| match &node.op {
            Op::Input { name, .. } => Some((name.as_str(), id)),
            _ => None,
        })
    }

    /// For each node, whether it depends on weights and constants alone.
    pub fn known_ahead(&self) -> Vec<bool> {
        let mut known = Vec::with_capacity(self.nodes.len());
        for node in &self.nodes {
            let is_input = matches!(node.op, Op::Input { .. });
            known.push(!is_input && node.operands.iter().all(|&operand| known[operand]));
        }
        known
    }

    /// For each node, a number that the same ops on the same weights have in any graph.
    pub fn digests(&self) -> Vec<u128> {
        let mut digests = Vec::with_capacity(self.nodes.len());
        for node in &self.nodes {
            let mut hasher = xxhash_rust::xxh3::Xxh3Default::new();
            node.op.hash(&mut hasher);
            node.operands.iter().for_each(|&operand| u128::hash(&digests[operand], &mut hasher));
            digests.push(hasher.digest128());
        }
        digests
    }

    /// For each node, how many operands and outputs refer to it.
    pub fn use_counts(&self) -> Vec<usize> {
        let mut counts = vec![0; self.nodes.len()];
        let operands = self.nodes.iter().flat_map(|node| &node.operands);
        for &id in operands.chain(self.outputs.iter().map(|output| &output.node)) {
            counts[id] += 1;
        }
        counts
    }

    /// For each node, whether one of `roots` needs it.
    pub fn needed_by(&self, roots: impl IntoIterator<Item = NodeId>) -> Vec<bool> {
        let mut needed = vec![false; self.nodes.len()];
        roots.into_iter().for_each(|root| needed[root] = true);
        for (id, node) in self.nodes.iter().enumerate().rev() {
            if needed[id] {
                node.operands.iter().for_each(|&operand| needed[operand] = true);
            }
        }
        needed
    }

    /// The graph without the nodes that no output needs, and with its inputs first.
    pub fn pruned(&self) -> Self {
        let inputs: Vec<_> = self.inputs().map(|(_, id)| id).collect();
        let needed = self.needed_by(self.outputs.iter().map(|output| output.node));
        let others = (0..self.nodes.len()).filter(|id| needed[*id] && !inputs.contains(id));
        self.reordered(inputs.iter().copied().chain(others))
    }

    /// A copy in which `replace` may build something else for a node. It gets the copy so far, the
    /// node's place in this graph, and the copy of each earlier node.
    pub fn replacing(
        &self,
        mut replace: impl FnMut(&mut Self, NodeId, &[NodeId]) -> Result<Option<NodeId>, Error>,
    ) -> Result<Self, Error> {
        let (mut graph, mut copies) = (self.emptied(), Vec::new());
        for (id, node) in self.nodes.iter().enumerate() {
            let copy = replace(&mut graph, id, &copies)?.unwrap_or_else(|| {
                let operands = node.operands.iter().map(|&operand| copies[operand]).collect();
                graph.append(Node { operands, ..node.clone() })
            });
            copies.push(copy);
        }
        let output = |output: &Output| Output { node: copies[output.node], ..output.clone() };
        graph.outputs = self.outputs.iter().map(output).collect();
        Ok(graph)
    }

    /// A graph with no nodes or outputs, in which to build this one again.
    pub fn emptied(&self) -> Self {
        Self { written_in_loops: self.written_in_loops.clone(), ..Self::default() }
    }

    /// Unchecked. `new` itself may go on using `old`.
    pub(crate) fn redirect(&mut self, old: NodeId, new: NodeId) {
        let operands = self.nodes[new + 1..].iter_mut().flat_map(|node| &mut node.operands);
        let uses = operands.chain(self.outputs.iter_mut().map(|output| &mut output.node));
        uses.filter(|it| **it == old).for_each(|it| *it = new);
    }

    /// The nodes of `order`, which has each after its operands.
    pub(crate) fn reordered(&self, order: impl Iterator<Item = NodeId>) -> Self {
        let mut graph = Self { outputs: self.outputs.clone(), ..self.emptied() };
        let mut new_ids = vec![0; self.nodes.len()];
        for id in order {
            let operands = self[id].operands.iter().map(|&operand| new_ids[operand]).collect();
            new_ids[id] = graph.append(Node { operands, ..self[id].clone() });
        }
        graph.outputs.iter_mut().for_each(|output| output.node = new_ids[output.node]);
        graph
    }
}

impl Index<NodeId> for Graph {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id]
    }
}
