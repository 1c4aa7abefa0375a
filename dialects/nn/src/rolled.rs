//! A graph with the body of each repeat in it once.

use crate::{Graph, Node, NodeId, Op, Output, Repeat};
use itertools::Itertools;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;

/// What is printed as IR, and lowered.
pub struct Rolled {
    /// A value enters or leaves a body through an `nn.relayout` that keeps its layout, so no op
    /// fuses across a loop's edge. Only a constant of one float is read directly.
    pub graph: Graph,
    /// In the order of their nodes.
    pub loops: Vec<Loop>,
}

/// Its arguments, its body and its results are consecutive nodes of [`Rolled::graph`].
/// The results have the last trip's types, and the others the first's.
pub struct Loop {
    /// How many times the body runs.
    pub trips: usize,
    /// Carried values come first, and sequences next.
    pub arguments: Vec<(NodeId, Argument)>,
    /// The ops of one trip.
    pub body: Range<NodeId>,
    /// The next value of each carried argument, and then what else is used after the loop.
    pub results: Range<NodeId>,
    /// For each op that every trip stores in a state, its value in each trip. They follow the results.
    pub collected: Range<NodeId>,
    /// Each trip's f8 scale, for the arguments and ops where it differs.
    pub scales: BTreeMap<NodeId, Vec<i8>>,
}

/// How a value from before a loop is read in it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Argument {
    /// By the first trip. Each later one reads a result of the trip before.
    Carried,
    /// It is the first of these weights or states, one for each trip.
    Sequence(Vec<NodeId>),
    /// By every trip.
    Fixed,
}

impl Loop {
    /// Its arguments, its body and its results together.
    pub fn nodes(&self) -> Range<NodeId> {
        self.body.start - self.arguments.len()..self.collected.end
    }

    /// The nodes of [`collected`](Self::collected), op by op.
    pub fn collections(&self) -> impl Iterator<Item = Range<NodeId>> {
        self.collected.clone().step_by(self.trips).map(|first| first..first + self.trips)
    }
}

impl Graph {
    /// The graph, [ordered](Graph::ordered_for_repeats), with its repeats rolled.
    /// A graph with no layouts keeps only those that were written as loops, so that a pin can name any other layer.
    pub fn rolled(&self) -> Rolled {
        let old = &self.ordered_for_repeats();
        let (mut repeats, is_planned) = (old.repeats(), old.is_planned());
        repeats.retain(|repeat| is_planned || old.is_written_as_loop(repeat));
        let mut repeat_of = vec![None; old.nodes().len()];
        for repeat in &repeats {
            for (trip, ops) in repeat.trips.iter().enumerate() {
                ops.iter().for_each(|&id| repeat_of[id] = Some((repeat, trip)));
            }
        }
        // An output is read after every node, unless each trip stores its own.
        let outputs: HashSet<_> = old.outputs.iter().map(|output| output.node).collect();
        let is_collected = |id: NodeId| {
            repeat_of[id].is_some_and(|(Repeat { trips }, trip)| {
                trips[trip].binary_search(&id).is_ok_and(|op| outputs.contains(&trips[0][op]))
            })
        };
        let mut last_use = vec![None; old.nodes().len()];
        for &id in outputs.iter().filter(|&&id| !is_collected(id)) {
            last_use[id] = Some(NodeId::MAX);
        }
        for (id, node) in old.nodes().iter().enumerate().rev() {
            // The first trip's scalars stand for all.
            let is_later_trip = repeat_of[id].is_some_and(|(_, trip)| trip > 0);
            for &operand in &node.operands {
                if (last_use[id].is_some() || outputs.contains(&id))
                    && !(is_later_trip && old.folded_scalar(operand).is_some())
                {
                    last_use[operand].get_or_insert(id);
                }
            }
        }

        let new_ids = vec![0; old.nodes().len()];
        let mut roller = Roller { old, graph: Graph::default(), new_ids };
        let (mut loops, mut stored) = (Vec::new(), HashMap::new());
        // Inputs arrive before anything runs, so their buffers must come before any body's.
        let known = old.known_ahead();
        let arrives = |id: &NodeId| old[*id].op == Op::Distribute && !known[*id];
        let inputs = old.inputs().map(|(_, id)| id).chain((0..known.len()).filter(arrives));
        let is_early = old.needed_by(inputs.filter(|_| !repeats.is_empty()));
        for (id, node) in old.nodes().iter().enumerate().sorted_by_key(|(id, _)| !is_early[*id]) {
            match repeat_of[id] {
                None if last_use[id].is_some() || matches!(node.op, Op::Input { .. }) => {
                    let operands = node.operands.iter().map(|&id| roller.new_ids[id]).collect();
                    roller.new_ids[id] = roller.graph.append(Node { operands, ..node.clone() });
                }
                Some((repeat, _))
                    if repeat.trips.last().and_then(|ops| ops.last()) == Some(&id) =>
                {
                    let mut rolled = roller.roll(repeat, |op| last_use[op] > Some(id));
                    for op in repeat.trips[0].iter().positions(|&op| is_collected(op)) {
                        for trip in &repeat.trips {
                            stored.insert(trip[op], roller.edge(rolled.body.start + op, trip[op]));
                            rolled.collected.end += 1;
                        }
                    }
                    loops.push(rolled);
                }
                _ => {}
            }
        }
        let output = |output: &Output| {
            let node = stored.get(&output.node).copied().unwrap_or(roller.new_ids[output.node]);
            Output { node, ..output.clone() }
        };
        roller.graph.outputs = old.outputs.iter().map(output).collect();
        Rolled { graph: roller.graph, loops }
    }
}

struct Roller<'g> {
    old: &'g Graph,
    graph: Graph,
    new_ids: Vec<NodeId>,
}

impl Roller<'_> {
    /// Gives the value of `from` the type of the old node `like`.
    fn edge(&mut self, from: NodeId, like: NodeId) -> NodeId {
        self.graph.append(Node { op: Op::Relayout, operands: vec![from], ..self.old[like].clone() })
    }

    fn roll(&mut self, Repeat { trips }: &Repeat, is_used_after: impl Fn(NodeId) -> bool) -> Loop {
        let (old, first, last) = (self.old, &trips[0], &trips[trips.len() - 1]);
        let place = |id: NodeId| first.binary_search(&id).ok();
        // An op or an operand is known by its node in each trip.
        let column = |op: usize| trips.iter().map(|trip| trip[op]).collect_vec();
        let operands = |op: usize| {
            let in_each_trip =
                move |slot| trips.iter().map(|trip| old[trip[op]].operands[slot]).collect_vec();
            (0..old[first[op]].operands.len()).map(in_each_trip)
        };
        let is_argument =
            |read: &Vec<NodeId>| place(read[0]).is_none() && old.folded_scalar(read[0]).is_none();
        let role = |read: Vec<NodeId>| match place(read[1]) {
            Some(_) => (Argument::Carried, read),
            None if read.iter().all_equal() => (Argument::Fixed, read),
            None => (Argument::Sequence(read.iter().map(|&id| self.new_ids[id]).collect()), read),
        };
        let entering = (0..first.len()).flat_map(operands).filter(is_argument).unique();
        let entering = entering.map(role).sorted_by(|a, b| a.0.cmp(&b.0)).collect_vec();

        let mut in_body = HashMap::new();
        let (mut arguments, mut leaving) = (Vec::new(), Vec::new());
        for (argument, read) in entering {
            leaving.extend(place(read[1]));
            let id = self.edge(self.new_ids[read[0]], read[0]);
            in_body.insert(read, id);
            arguments.push((id, argument));
        }
        let body = self.graph.nodes().len()..self.graph.nodes().len() + first.len();
        for (op, &id) in first.iter().enumerate() {
            let found = |read: Vec<_>| in_body.get(&read).copied().unwrap_or(self.new_ids[read[0]]);
            let operands = operands(op).map(found).collect();
            in_body.insert(column(op), self.graph.append(Node { operands, ..old[id].clone() }));
        }
        let others = (0..last.len()).filter(|op| is_used_after(last[*op]) && !leaving.contains(op));
        leaving.extend(others.collect_vec());
        for &op in &leaving {
            self.new_ids[last[op]] = self.edge(body.start + op, last[op]);
        }
        let scales = in_body.into_iter().filter_map(|(ids, id)| {
            let scales = ids.iter().map(|&id| old[id].ty.dtype.scale()).collect_vec();
            (!scales.iter().all_equal()).then_some((id, scales))
        });
        let results = body.end..body.end + leaving.len();
        let collected = results.end..results.end;
        Loop { trips: trips.len(), arguments, body, results, collected, scales: scales.collect() }
    }
}
