//! Finds the identical layers of an unrolled graph.
//!
//! Each op gets a signature, and a stretch of signatures with a period is a candidate.
//! Its operands then say at which op a trip can start, and which trips belong together.

use crate::{DType, Graph, NodeId, Op, Tensor};
use ipu_machine::MAX_TRIPS;
use itertools::Itertools;
use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::ops::Range;

/// A loop with no product and fewer ops than this is better fused than rolled, unless it was written as one.
const LEAST_OPS_WITHOUT_PRODUCT: usize = 32;
/// These three keep the work near linear.
const MOST_ROTATIONS: usize = 24;
const MOST_PERIODS_IN_A_BODY: usize = 4;
const MOST_HOISTED: usize = 8;

/// Identical layers, one after another.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Repeat {
    /// `trips[t][i]` is op `i` of the body in trip `t`. There are at least two trips.
    pub trips: Vec<Vec<NodeId>>,
}

impl Graph {
    /// The identical layers: disjoint, in graph order, and covering as many ops as it can.
    /// Call it on [`Graph::ordered_for_repeats`], or a first layer may be left out.
    ///
    /// It lists the ops that depend on an input or, in a graph with layouts, all that run
    /// on tiles but `nn.distribute`. Among those, a repeat's ops are consecutive.
    /// Corresponding ops are equal in op, type and layout, apart from f8 scales. Each
    /// operand is, in all trips alike, one of these:
    ///
    /// - the corresponding op of the same trip;
    /// - an op of the previous trip and, in the first, a node from before the loop;
    /// - one and the same node from before the loop;
    /// - a value that is known ahead. Constants of one float are equal;
    /// - a state that the function does not store, or that only this trip reads and stores.
    ///
    /// Only the last trip's values are used after the loop, but each trip may store states of its own.
    pub fn repeats(&self) -> Vec<Repeat> {
        let ops = Ops::of(self);
        let mut candidates: BinaryHeap<_> =
            ops.periodic_stretches().iter().flat_map(|stretch| ops.loops_in(stretch)).collect();
        let mut is_taken = vec![false; ops.ids.len()];
        let mut chosen = Vec::new();
        while let Some(candidate) = candidates.pop() {
            let (Reverse(start), Reverse(period)) = (candidate.start, candidate.period);
            let span = start..start + candidate.ops;
            let is_free = is_taken[span.clone()].chunks(period).map(|trip| !trip.contains(&true));
            let parts = is_free.dedup_with_count().collect_vec();
            if let [(_, true)] = parts[..] {
                is_taken[span.clone()].fill(true);
                chosen.push(ops.ids[span].chunks(period).map(<[_]>::to_vec).collect_vec());
                continue;
            }
            let mut first = start;
            for (trips, is_free) in parts {
                candidates.extend(ops.candidate(first, period, trips).filter(|_| is_free));
                first += trips * period;
            }
        }
        chosen.into_iter().sorted().map(|trips| Repeat { trips }).collect()
    }

    /// The [pruned](Graph::pruned) graph, in the order that lets most ops repeat.
    ///
    /// A value that all layers read, such as a mask, is often computed inside the first.
    /// It is moved ahead if that makes a repeat longer.
    pub fn ordered_for_repeats(&self) -> Self {
        let graph = self.pruned();
        let (ops, uses) = (Ops::of(&graph), graph.use_counts());
        let shared = (0..ops.ids.len()).filter(|&at| uses[ops.ids[at]] > 1);
        let longest_lived = shared
            .sorted_by_key(|&at| Reverse(ops.last_reader[at].saturating_sub(at)))
            .map(|at| ops.ids[at])
            .take(MOST_HOISTED)
            .collect_vec();
        let order = |count: usize| {
            let roots = graph.inputs().map(|(_, id)| id);
            let roots = roots.chain(longest_lived[..count].iter().copied().sorted());
            let cones = roots.map(|root| graph.needed_by([root])).collect_vec();
            let cone_of = |id: &NodeId| cones.iter().take_while(|cone| !cone[*id]).count();
            (0..graph.nodes().len()).sorted_by_cached_key(cone_of).collect_vec()
        };
        let moves_an_op =
            |order: &Vec<_>| !order.iter().filter_map(|&id: &NodeId| ops.position[id]).is_sorted();
        let orders = (1..=longest_lived.len()).map(order).dedup().filter(moves_an_op);
        let hoisted = orders.map(|order| graph.reordered(order.into_iter())).collect_vec();
        if hoisted.is_empty() {
            return graph;
        }
        let covered = |graph: &Self| -> usize {
            graph.repeats().iter().map(|repeat| repeat.trips.len() * repeat.trips[0].len()).sum()
        };
        let all = [graph].into_iter().chain(hoisted);
        all.min_by_key(|graph| Reverse(covered(graph))).expect("the graph itself is there")
    }

    /// Whether the model has these layers as a loop.
    pub fn is_written_as_loop(&self, repeat: &Repeat) -> bool {
        repeat.trips[0].iter().any(|&id| self.written_in_loops.contains(&self[id].location))
    }

    /// The value of a constant of one float, on the host or distributed. Lowering folds it into code.
    pub(crate) fn folded_scalar(&self, id: NodeId) -> Option<&Tensor> {
        match &self[id].op {
            Op::Distribute => self.folded_scalar(self[id].operands[0]),
            Op::Constant(value) if value.ty().elements() == 1 => {
                matches!(value.ty().dtype, DType::F16 | DType::F32).then_some(value)
            }
            _ => None,
        }
    }

    /// For each node, whether a repeat can list it.
    fn can_repeat(&self) -> Vec<bool> {
        let is_planned = self.is_planned();
        let nodes = self.nodes().iter().zip(self.known_ahead());
        let can_repeat = nodes.map(|(node, is_known)| match node.op {
            Op::Input { .. } | Op::Distribute => false,
            _ if is_planned => node.layout.is_some(),
            _ => !is_known,
        });
        can_repeat.collect()
    }
}

/// The ops that can repeat. All else here counts by position among them.
struct Ops<'g> {
    graph: &'g Graph,
    ids: Vec<NodeId>,
    /// For each node.
    position: Vec<Option<usize>>,
    is_weight: Vec<bool>,
    signatures: Vec<usize>,
    /// The last op that reads each, or itself.
    last_reader: Vec<usize>,
    is_output: Vec<bool>,
    /// The state that each is stored in, if it is one and no other output.
    stored_in: Vec<Option<&'g str>>,
    states: HashMap<&'g str, StateUse>,
    /// How many values of earlier ops are still to be read, at each op.
    crossing: Vec<isize>,
    /// How many ops before each are worth a loop by themselves.
    worthy: Vec<usize>,
}

#[derive(Default)]
struct StateUse {
    is_stored: bool,
    /// From the first op that reads its old value to the last. An output reads past all ops.
    readers: Option<(usize, usize)>,
}

struct Stretch {
    span: Range<usize>,
    period: usize,
}

/// Where an operand comes from. Numbers are places in the body.
#[derive(PartialEq)]
enum Source {
    SameTrip(usize),
    PreviousTrip(usize),
    Outside,
    /// Not an operand: the op at this place is stored in a state.
    Stored(usize),
}

/// The greatest is the best.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Candidate {
    ops: usize,
    period: Reverse<usize>,
    edge_cost: Reverse<(isize, bool)>,
    start: Reverse<usize>,
}

impl<'g> Ops<'g> {
    fn of(graph: &'g Graph) -> Self {
        let can_repeat = graph.can_repeat();
        let ids = can_repeat.iter().positions(|&can| can).collect_vec();
        let mut position = vec![None; can_repeat.len()];
        ids.iter().enumerate().for_each(|(at, &id)| position[id] = Some(at));
        let known = graph.known_ahead().into_iter().zip(&can_repeat);
        let is_weight = known.map(|(is_known, can)| is_known && !can).collect_vec();

        let type_of =
            |id: NodeId| (graph[id].ty.dtype.unscaled(), &graph[id].ty.shape, &graph[id].layout);
        let mut seen = HashMap::new();
        let signature = |&id: &NodeId| {
            // A cast is told by its type.
            let op = Some(&graph[id].op).filter(|op| !matches!(op, Op::Cast(_)));
            let operand = |&id: &NodeId| (type_of(id), graph.folded_scalar(id));
            let key = (op, type_of(id), graph[id].operands.iter().map(operand).collect_vec());
            let next = seen.len();
            *seen.entry(key).or_insert(next)
        };
        let signatures = ids.iter().map(signature).collect();

        let mut last_reader = (0..ids.len()).collect_vec();
        for (at, &id) in ids.iter().enumerate() {
            let read = graph[id].operands.iter().filter_map(|&operand| position[operand]);
            read.for_each(|operand| last_reader[operand] = at);
        }
        let mut is_output = vec![false; ids.len()];
        let outputs = graph.outputs.iter().filter_map(|output| position[output.node]);
        outputs.for_each(|at| is_output[at] = true);
        let (mut stored_in, mut states) = (vec![None; ids.len()], HashMap::<_, StateUse>::new());
        let outputs_of = graph.outputs.iter().counts_by(|output| output.node);
        for (output, state) in graph.outputs.iter().filter_map(|it| Some((it, it.state()?))) {
            states.entry(state).or_default().is_stored = true;
            if let Some(at) = position[output.node].filter(|_| outputs_of[&output.node] == 1) {
                stored_in[at] = Some(state);
            }
        }
        let reads = ids
            .iter()
            .enumerate()
            .flat_map(|(at, &id)| graph[id].operands.iter().map(move |&it| (at, it)));
        for (at, read) in reads.chain(graph.outputs.iter().map(|output| (ids.len(), output.node))) {
            if let Some(state) = graph.state_read_as(read) {
                states.entry(state).or_default().readers.get_or_insert((at, at)).1 = at;
            }
        }
        let (mut crossing, mut worthy) = (vec![0; ids.len() + 1], vec![0]);
        for (at, &last) in last_reader.iter().enumerate() {
            crossing[at + 1] += crossing[at] + 1;
            crossing[last + 1] -= 1;
            let node = &graph[ids[at]];
            let is_worthy = matches!(node.op, Op::Contract { .. })
                || graph.written_in_loops.contains(&node.location);
            worthy.push(worthy[at] + usize::from(is_worthy));
        }
        Self {
            graph,
            ids,
            position,
            is_weight,
            signatures,
            last_reader,
            is_output,
            stored_in,
            states,
            crossing,
            worthy,
        }
    }

    /// A stretch of two periods or more holds a multiple of its period, so only those are tried.
    fn periodic_stretches(&self) -> Vec<Stretch> {
        let signatures = &self.signatures;
        let mut stretches: Vec<Stretch> = Vec::new();
        // The longest stretch so far around each op.
        let mut around: Vec<Option<usize>> = vec![None; signatures.len()];
        for period in 1..=signatures.len() / 2 {
            let recurs = |&at: &usize| signatures.get(at + period) == Some(&signatures[at]);
            let mut done = 0;
            for anchor in (0..signatures.len() - period).step_by(period) {
                let is_known = around[anchor].map(|index| &stretches[index]).is_some_and(|known| {
                    period.is_multiple_of(known.period)
                        && period > known.period * MOST_PERIODS_IN_A_BODY
                        && anchor + period < known.span.end
                });
                if anchor < done || is_known || !recurs(&anchor) {
                    continue;
                }
                let start = anchor - (0..anchor).rev().take_while(recurs).count();
                done = anchor + (anchor..).take_while(recurs).count();
                let span = start..done + period;
                if span.len() >= 2 * period {
                    for longest in &mut around[span.clone()] {
                        if longest.is_none_or(|index| stretches[index].span.len() < span.len()) {
                            *longest = Some(stretches.len());
                        }
                    }
                    stretches.push(Stretch { span, period });
                }
            }
        }
        stretches
    }

    fn loops_in(&self, &Stretch { ref span, period }: &Stretch) -> Vec<Candidate> {
        let trips_from = |start: usize| (span.end - start) / period;
        let starts = (span.start..span.start + period).filter(|&start| trips_from(start) >= 2);
        let narrowest = starts.sorted_by_key(|start| self.edge_cost(start + period)).collect_vec();
        let longest = narrowest.iter().sorted_by_key(|&&start| Reverse(trips_from(start)));
        let tried = narrowest.iter().take(MOST_ROTATIONS).chain(longest.take(MOST_ROTATIONS));
        let mut found = Vec::new();
        for &start in tried.unique() {
            let links =
                (0..trips_from(start) - 1).map(|trip| self.link(start + trip * period, period));
            let mut first = start;
            for (count, link) in links.dedup_with_count() {
                found.extend(link.and_then(|_| self.candidate(first, period, count + 1)));
                first += count * period;
            }
        }
        found
    }

    /// The sources of all operands of the trip after the one at `start`, if it can follow that.
    fn link(&self, start: usize, period: usize) -> Option<Vec<Source>> {
        let next = start + period;
        let mut sources = Vec::new();
        for at in start..next {
            if self.last_reader[at] >= next + period {
                return None;
            }
            if self.is_output[at] {
                let are_own = self.stores_own(at, start..next)
                    && self.stores_own(at + period, next..next + period);
                sources.push(are_own.then_some(Source::Stored(at - start))?);
            }
            let [earlier, later] = [at, at + period].map(|at| &self.graph[self.ids[at]].operands);
            for (&a, &b) in earlier.iter().zip(later) {
                let (source, agrees) = match self.position[b].filter(|&from| from >= start) {
                    Some(from) if from >= next => {
                        (Source::SameTrip(from - next), self.position[a] == Some(from - period))
                    }
                    Some(from) => {
                        (Source::PreviousTrip(from - start), self.position[a] < Some(start))
                    }
                    None => {
                        let are_weights = self.is_weight[a] && self.is_weight[b];
                        (
                            Source::Outside,
                            a == b || are_weights || self.are_alike([a, b], start..next),
                        )
                    }
                };
                sources.push(agrees.then_some(source)?);
            }
        }
        Some(sources)
    }

    /// Whether an op is stored in a state that no op outside `trip` reads.
    fn stores_own(&self, at: usize, trip: Range<usize>) -> bool {
        let is_inside = |(first, last)| trip.contains(&first) && trip.contains(&last);
        self.stored_in[at].is_some_and(|state| self.states[state].readers.is_none_or(is_inside))
    }

    /// Whether two nodes are states, which `trip` and the next either both store alike, or neither.
    fn are_alike(&self, nodes: [NodeId; 2], trip: Range<usize>) -> bool {
        let [Some(a), Some(b)] = nodes.map(|id| self.graph.state_read_as(id)) else { return false };
        let stores_both =
            |at: usize| [at, at + trip.len()].map(|at| self.stored_in[at]) == [Some(a), Some(b)];
        !(self.states[a].is_stored || self.states[b].is_stored) || trip.clone().any(stores_both)
    }

    fn candidate(&self, start: usize, period: usize, trips: usize) -> Option<Candidate> {
        let ops = trips.min(MAX_TRIPS) * period;
        let is_worthy = self.worthy[start + period] > self.worthy[start];
        (trips >= 2 && (is_worthy || ops >= LEAST_OPS_WITHOUT_PRODUCT)).then(|| Candidate {
            ops,
            period: Reverse(period),
            edge_cost: Reverse(self.edge_cost(start + period)),
            start: Reverse(start),
        })
    }

    /// For a trip that starts at op `at`: the values carried to it, and whether its edge
    /// parts two ops that could share a vertex or an exchange.
    fn edge_cost(&self, at: usize) -> (isize, bool) {
        let [before, after] = [at - 1, at].map(|at| &self.graph[self.ids[at]].op);
        let could_fuse = (before.is_elementwise() || *before == Op::SumPartials)
            && self.last_reader[at - 1] == at
            && !after.is_movement()
            && !matches!(after, Op::Contract { .. });
        (self.crossing[at], could_fuse || (before.is_movement() && after.is_movement()))
    }
}
