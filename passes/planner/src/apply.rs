//! Writes the search's decisions as a graph with layouts and visible relayouts.

use crate::search::{Decision, Task};
use crate::space::{Origin, Space, TypeId};
use ipu_layout::{Layout, MemoryClass};
use ipu_nn::{Error, Graph, Location, NodeId, Op};
use std::collections::HashMap;

struct Planned {
    op: Op,
    operands: Vec<NodeId>,
    layout: Option<Layout>,
    location: Location,
}

struct Writer<'s, 'a> {
    space: &'s mut Space<'a>,
    nodes: Vec<Planned>,
    on_host: HashMap<NodeId, NodeId>,
    /// The newest node that holds a tensor of the old graph as some type.
    on_tiles: HashMap<(NodeId, TypeId), NodeId>,
}

/// `weights` is the memory class of each product's stationary operand.
pub(crate) fn apply(
    space: &mut Space,
    decisions: &[Decision],
    weights: MemoryClass,
) -> Result<Graph, Error> {
    let old = space.graph;
    let mut writer =
        Writer { space, nodes: Vec::new(), on_host: HashMap::new(), on_tiles: HashMap::new() };
    let mut graph = Graph::default();
    let mut outputs = old.outputs.iter().cloned();
    let mut unwritten = 0..old.nodes().len();
    for decision in decisions {
        let (Task::Node(id) | Task::Output(id)) = decision.task;
        let end = (id + 1).max(old.inputs().count());
        (unwritten.start..end).for_each(|id| writer.copy_if_on_host(id));
        unwritten.start = unwritten.start.max(end);
        let operands = writer.operands(decision);
        match decision.task {
            Task::Node(id) => writer.compute(id, operands, decision, weights),
            Task::Output(_) => graph.outputs.extend(
                outputs.next().map(|output| ipu_nn::Output { node: operands[0], ..output }),
            ),
        }
    }
    for node in writer.nodes {
        graph.push_placed(node.op, &node.operands, node.layout, &node.location)?;
    }
    Ok(graph)
}

impl Writer<'_, '_> {
    fn push(
        &mut self,
        op: Op,
        operands: Vec<NodeId>,
        ty: Option<TypeId>,
        location: &Location,
    ) -> NodeId {
        let layout = ty.map(|ty| self.space.ty(ty).layout.clone());
        self.nodes.push(Planned { op, operands, layout, location: location.clone() });
        self.nodes.len() - 1
    }

    fn copy_if_on_host(&mut self, id: NodeId) {
        if self.space.origins[id] != Origin::Computed {
            let node = &self.space.graph[id];
            let operands = node.operands.iter().map(|operand| self.on_host[operand]).collect();
            let copy = self.push(node.op.clone(), operands, None, &node.location);
            self.on_host.insert(id, copy);
        }
    }

    fn relayout(
        &mut self,
        mut node: NodeId,
        from: TypeId,
        to: TypeId,
        location: &Location,
    ) -> NodeId {
        for &hop in &self.space.route(from, to).hops {
            node = self.push(Op::Relayout, vec![node], Some(hop), location);
        }
        node
    }

    fn operands(&mut self, decision: &Decision) -> Vec<NodeId> {
        let (graph, user) = (self.space.graph, decision.task.location(self.space));
        let mut operands = Vec::new();
        for ((old, &source), &wanted) in decision
            .task
            .operands(self.space)
            .into_iter()
            .zip(&decision.sources)
            .zip(&decision.choice.inputs)
        {
            let held = match self.on_tiles.get(&(old, source)) {
                Some(&held) => held,
                None => self.push(
                    Op::Distribute,
                    vec![self.on_host[&old]],
                    Some(source),
                    &graph[old].location,
                ),
            };
            // An input's copies keep its name, for an error about one of its values.
            let is_input = matches!(graph[old].op, Op::Input { .. });
            let converted = self.relayout(
                held,
                source,
                wanted,
                if is_input { &graph[old].location } else { user },
            );
            self.on_tiles.insert((old, source), held);
            if matches!(self.space.origins[old], Origin::Computed | Origin::PlainInput) {
                self.on_tiles.insert((old, wanted), converted);
            }
            operands.push(converted);
        }
        operands
    }

    fn compute(
        &mut self,
        id: NodeId,
        mut operands: Vec<NodeId>,
        decision: &Decision,
        weights: MemoryClass,
    ) {
        let (choice, location) = (&decision.choice, &self.space.graph[id].location);
        if choice.swapped {
            operands.reverse();
        }
        let first_type = choice.partials.map_or(choice.output, |partials| partials.computed);
        let mut result = self.push(choice.op.clone(), operands.clone(), Some(first_type), location);
        if matches!(choice.op, Op::Contract { .. }) {
            let fast = [result]
                .into_iter()
                .chain((weights == MemoryClass::Interleaved).then_some(operands[1]));
            for node in fast {
                self.nodes[node]
                    .layout
                    .iter_mut()
                    .for_each(|layout| layout.class = MemoryClass::Interleaved);
            }
        }
        if let Some(partials) = choice.partials {
            let gathered = self.relayout(result, partials.computed, partials.gathered, location);
            result = self.push(Op::SumPartials, vec![gathered], Some(choice.output), location);
        }
        self.on_tiles.insert((id, choice.output), result);
    }
}
