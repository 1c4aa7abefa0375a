//! Writes the search's decisions as a graph with layouts and visible relayouts.
//!
//! A loop is written out trip by trip, all alike, so that it is found again.

use crate::choice::{Choice, has_summed_axis};
use crate::space::Space;
use crate::state::Decision;
use crate::supply::{Need, Supply};
use crate::tasks::{Goal, Loop, Task, Tasks, Value};
use crate::types::{Origin, TypeId};
use ipu_layout::{Layout, MemoryClass};
use ipu_nn::{Error, Graph, Location, NodeId, Op, Output};
use itertools::Itertools;
use std::collections::{HashMap, HashSet};
use std::ops::Range;

struct Planned {
    op: Op,
    operands: Vec<NodeId>,
    layout: Option<Layout>,
    location: Location,
}

struct Writer<'s, 'a> {
    space: &'s Space<'a>,
    tasks: &'s Tasks,
    /// The memory class of what loads faster if it is interleaved: stationary operands, and terms.
    preferred: MemoryClass,
    nodes: Vec<Planned>,
    /// The new node of each old one so far, if it is on the host.
    on_host: Vec<Option<NodeId>>,
    distributed: HashMap<(NodeId, Layout), NodeId>,
    /// The node that gave each value, and its type.
    made: HashMap<Value, (NodeId, TypeId)>,
    /// The newest conversion of a value to a type.
    converted: HashMap<(Value, TypeId), NodeId>,
    /// The conversions that have been made before the current loop, for all of its trips.
    hoisted: HashMap<(Value, TypeId), NodeId>,
    /// Slices that their user's exchange may take over.
    waiting: HashSet<NodeId>,
    /// By old node, and by whether it is stored in a state.
    outputs: HashMap<(NodeId, bool), NodeId>,
}

pub(crate) fn apply(
    space: &Space,
    tasks: &Tasks,
    decisions: &[Decision],
    preferred: MemoryClass,
) -> Result<Graph, Error> {
    let mut writer = Writer {
        space,
        tasks,
        preferred,
        nodes: Vec::new(),
        on_host: Vec::new(),
        distributed: HashMap::new(),
        made: HashMap::new(),
        converted: HashMap::new(),
        hoisted: HashMap::new(),
        waiting: HashSet::new(),
        outputs: HashMap::new(),
    };
    writer.copy_host_nodes(tasks.graph.inputs().count());
    let mut done = 0;
    for one in &tasks.loops {
        writer.once(decisions, done..one.body.start);
        writer.repeat(decisions, one);
        done = one.body.end;
    }
    writer.once(decisions, done..decisions.len());
    let mut graph = tasks.graph.emptied();
    for node in writer.nodes {
        graph.push_placed(node.op, &node.operands, node.layout, &node.location)?;
    }
    let output = |it: &Output| Output {
        node: writer.outputs[&(it.node, it.state().is_some())],
        ..it.clone()
    };
    graph.outputs = tasks.graph.outputs.iter().map(output).collect();
    Ok(graph.pruned())
}

impl Writer<'_, '_> {
    fn push(
        &mut self,
        op: Op,
        operands: Vec<NodeId>,
        ty: Option<TypeId>,
        location: &Location,
    ) -> NodeId {
        let layout = ty.map(|ty| self.space.types.ty(ty).layout.clone());
        self.nodes.push(Planned { op, operands, layout, location: location.clone() });
        self.nodes.len() - 1
    }

    fn copy_host_nodes(&mut self, end: NodeId) {
        for id in self.on_host.len()..end {
            let node = &self.tasks.graph[id];
            let copy = (self.tasks.origins[id] != Origin::Computed).then(|| {
                let operands = node.operands.iter().map(|&operand| self.host(operand)).collect();
                self.push(node.op.clone(), operands, None, &node.location)
            });
            self.on_host.push(copy);
        }
    }

    fn host(&self, old: NodeId) -> NodeId {
        self.on_host[old].expect("what the host derives, it derives from its own tensors")
    }

    fn once(&mut self, decisions: &[Decision], range: Range<usize>) {
        for (task, decision) in self.tasks.list[range.clone()].iter().zip(&decisions[range]) {
            self.task(task, task.node, decision);
        }
    }

    fn repeat(&mut self, decisions: &[Decision], one: &Loop) {
        let (tasks, first) = (self.tasks, &one.trips[0]);
        let body = || tasks.list[one.body.clone()].iter().zip(&decisions[one.body.clone()]);
        let results = |range: Range<usize>| {
            tasks.list[range].iter().filter_map(|task| task.result).collect_vec()
        };
        let entering = results(one.body.start - one.carried..one.body.start);
        let leaving = results(one.body.end - one.carried..one.body.end);
        // What every trip takes from the host is put on tiles before the first.
        self.copy_host_nodes(first[first.len() - 1]);
        for (task, decision) in body().filter(|(task, _)| task.goal == Goal::Compute) {
            let operands = tasks.graph[task.node].operands.iter().zip(&task.operands);
            for ((&old, usage), supply) in operands.zip(&decision.supplies) {
                let whole = supply.as_ref().filter(|it| usage.weights == 1.0 && !it.is_in_pieces);
                if let Some(home) = whole.and_then(|supply| supply.home) {
                    self.distribute(self.host(old), home);
                }
            }
        }
        self.hoist_conversions(decisions, one);
        let mut carriers = vec![Vec::new(); one.carried];
        for trip in &one.trips {
            carriers
                .iter_mut()
                .zip(&entering)
                .for_each(|(nodes, value)| nodes.push(self.made[value].0));
            for (task, decision) in body() {
                let op =
                    first.binary_search(&task.node).expect("a body's tasks are of the first trip");
                self.task(task, trip[op], decision);
            }
            for (&next, last) in entering.iter().zip(&leaving) {
                self.made.insert(next, self.made[last]);
            }
        }
        self.hoisted.clear();
        for (mut nodes, last) in carriers.into_iter().zip(&leaving) {
            nodes.push(self.made[last].0);
            if nodes.iter().any(|&node| {
                self.nodes[node]
                    .layout
                    .iter()
                    .any(|layout| layout.class == MemoryClass::Interleaved)
            }) {
                nodes.into_iter().for_each(|node| self.interleave(node));
            }
        }
    }

    /// Such as those of a mask, or of the angles of a position.
    fn hoist_conversions(&mut self, decisions: &[Decision], one: &Loop) {
        let tasks = self.tasks;
        let body = tasks.list[one.body.clone()].iter().zip(&decisions[one.body.clone()]);
        for (task, decision) in body.filter(|(task, _)| task.goal == Goal::Compute) {
            let node = &tasks.graph[task.node];
            for (index, supply) in decision.supplies.iter().enumerate() {
                let (old, value, need) = (
                    node.operands[index],
                    task.operands[index].value,
                    decision.choice.inputs[index],
                );
                let is_hoisted = task.operands[index].is_hoisted(need, &self.space.types)
                    && self.made.get(&value).is_some_and(|it| !self.waiting.contains(&it.0));
                if let Some(supply) = supply.as_ref().filter(|it| is_hoisted && it.home.is_none()) {
                    let converted = self.supply(value, old, need, supply, &node.location);
                    self.hoisted.insert((value, need.ty), converted);
                }
            }
        }
    }

    /// Writes `task` for the old node `id`, which in a loop is that of the trip.
    fn task(&mut self, task: &Task, id: NodeId, decision: &Decision) {
        self.copy_host_nodes(id + 1);
        let (node, choice) = (&self.tasks.graph[id], &decision.choice);
        let olds = if task.goal == Goal::Compute { &node.operands[..] } else { &[id] };
        let is_waiting = |index: &usize| {
            self.made
                .get(&task.operands[*index].value)
                .is_some_and(|(node, _)| self.waiting.contains(node))
        };
        // A slice's way may begin in an earlier phase. Its last hop can then share the others'.
        let (first, mut others): (Vec<_>, Vec<_>) = (0..olds.len()).partition(is_waiting);
        // A weight joins the first exchange. A multicast that follows need not change its mode for it.
        others.sort_by_key(|&index| task.operands[index].origin != Origin::Weight);
        let mut operands = vec![0; olds.len()];
        for index in first.into_iter().chain(others) {
            let (value, need) = (task.operands[index].value, choice.inputs[index]);
            operands[index] = match &decision.supplies[index] {
                Some(supply) => self.supply(value, olds[index], need, supply, &node.location),
                None => match self.made.get(&value) {
                    Some(&(made, ty)) if ty == need.ty => made,
                    _ => self.converted[&(value, need.ty)],
                },
            };
            self.waiting.remove(&operands[index]);
        }
        let result = match task.goal {
            Goal::Compute => self.compute(id, &operands, decision),
            Goal::Output | Goal::Store(_) => {
                self.outputs.insert((id, task.goal != Goal::Output), operands[0]);
                return;
            }
            Goal::Hold(_) | Goal::Carry(_) => operands[0],
        };
        self.waiting.extend(choice.owed_cycles.map(|_| result));
        self.made.extend(task.result.map(|value| (value, (result, choice.output))));
    }

    fn distribute(&mut self, host: NodeId, home: TypeId) -> NodeId {
        let key = (host, self.space.types.ty(home).layout.clone());
        if let Some(&known) = self.distributed.get(&key) {
            return known;
        }
        let node =
            self.push(Op::Distribute, vec![host], Some(home), &self.nodes[host].location.clone());
        *self.distributed.entry(key).or_insert(node)
    }

    /// The node that the op reads or, with passes, that its pieces are cut from.
    fn supply(
        &mut self,
        value: Value,
        old: NodeId,
        need: Need,
        supply: &Supply,
        user: &Location,
    ) -> NodeId {
        if let Some(&node) = self.hoisted.get(&(value, need.ty)).filter(|_| need.passes.is_none()) {
            return node;
        }
        let (origin, source) = (self.tasks.origins[old], &self.tasks.graph[old]);
        let mut node = match supply.home {
            Some(_) if supply.is_in_pieces => return self.host(old),
            Some(home) => {
                let node = self.distribute(self.host(old), home);
                self.made.extend((origin == Origin::PlainInput).then_some((value, (node, home))));
                node
            }
            None => self.made[&value].0,
        };
        // An input's copies keep its name, for an error about one of its values.
        let location = if matches!(source.op, Op::Input { .. }) && value == old {
            &source.location
        } else {
            user
        };
        if let Some(gathered) = supply.gathered {
            for (id, ty) in [(self.nodes[node].operands[0], gathered), (node, need.ty)] {
                self.nodes[id].layout = Some(self.space.types.ty(ty).layout.clone());
            }
        }
        let mut hops = supply.hops.iter().copied();
        if self.waiting.remove(&node) && supply.can_slice {
            let first = hops.next().expect("an exchange is a hop");
            node = self.slice_into(node, self.made[&value].1, first, location);
        }
        for hop in hops {
            node = self.push(Op::Relayout, vec![node], Some(hop), location);
        }
        self.converted.extend(need.passes.is_none().then_some(((value, need.ty), node)));
        node
    }

    /// Has a waiting slice write `ty`: in its own place if that takes no more room, or else here.
    fn slice_into(&mut self, slice: NodeId, window: TypeId, ty: TypeId, user: &Location) -> NodeId {
        let planned = &mut self.nodes[slice];
        if self.space.types.bytes(ty) <= self.space.types.bytes(window) {
            planned.layout = Some(self.space.types.ty(ty).layout.clone());
            return slice;
        }
        let (op, operands) = (planned.op.clone(), planned.operands.clone());
        self.push(op, operands, Some(ty), user)
    }

    fn piece(
        &mut self,
        whole: NodeId,
        need: Need,
        supply: Option<&Supply>,
        pass: usize,
        user: &Location,
    ) -> NodeId {
        let (Some((axis, passes)), Some(supply)) = (need.passes, supply) else { return whole };
        let piece = passes.pieces().nth(pass).expect("both operands have as many pieces");
        let slice = Op::slice_along(&self.space.types.ty(need.ty).tensor.shape, axis, piece);
        match supply.home.filter(|_| self.nodes[whole].layout.is_none()) {
            None => self.push(slice, vec![whole], Some(need.ty), user),
            Some(home) => {
                let piece =
                    self.push(slice, vec![whole], None, &self.nodes[whole].location.clone());
                let stored = self.distribute(piece, home);
                if self.space.types.ty(home).layout == self.space.types.ty(need.ty).layout {
                    stored
                } else {
                    self.push(Op::Relayout, vec![stored], Some(need.ty), user)
                }
            }
        }
    }

    fn compute(&mut self, id: NodeId, wholes: &[NodeId], decision: &Decision) -> NodeId {
        let (node, choice) = (&self.tasks.graph[id], &decision.choice);
        // A cast's scale differs from trip to trip.
        let op = if has_summed_axis(&node.op) { &choice.op } else { &node.op };
        let mut sum = None;
        for pass in 0..choice.passes() {
            let pieces = wholes.iter().zip(&choice.inputs).zip(&decision.supplies);
            let pieces = pieces.map(|((&whole, &need), supply)| {
                self.piece(whole, need, supply.as_deref(), pass, &node.location)
            });
            let mut operands = pieces.collect_vec();
            if choice.swapped {
                operands.reverse();
            }
            let is_product = matches!(op, Op::Contract { .. });
            if is_product && self.preferred == MemoryClass::Interleaved {
                self.interleave(operands[1]);
            }
            operands.extend(sum);
            let result = self.push(op.clone(), operands, Some(choice.computed), &node.location);
            if is_product {
                self.interleave(result);
            }
            sum = Some(result);
        }
        self.add_up(sum.expect("there is a pass"), choice, &node.location)
    }

    fn add_up(&mut self, mut node: NodeId, choice: &Choice, location: &Location) -> NodeId {
        let mut ty = choice.computed;
        for round in &choice.rounds {
            if round.terms != ty {
                let shape = self.space.types.ty(round.terms).tensor.shape.clone();
                node = self.push(Op::Reshape { shape }, vec![node], Some(round.terms), location);
            }
            let gathered = self.push(Op::Relayout, vec![node], Some(round.gathered), location);
            if self.preferred != MemoryClass::Interleaved {
                self.nodes[gathered].layout.iter_mut().for_each(|it| it.class = self.preferred);
            }
            (node, ty) =
                (self.push(Op::SumPartials, vec![gathered], Some(round.sum), location), round.sum);
        }
        node
    }

    fn interleave(&mut self, node: NodeId) {
        self.nodes[node]
            .layout
            .iter_mut()
            .for_each(|layout| layout.class = MemoryClass::Interleaved);
    }
}
