//! The graph as the list of steps that the search goes through.
//!
//! A repeat is in the list once, as its first trip.

use crate::choice::{Kind, KindId, Operand};
use crate::fusion::may_fuse;
use crate::pins::{Pin, Pinned};
use crate::residents::{Residents, state_layout};
use crate::space::Space;
use crate::supply::{Need, Source};
use crate::types::{HostLayout, Origin, TypeId, Types};
use ipu_layout::derive::on_grid;
use ipu_nn::{DType, Error, Graph, NodeId, Op, Repeat};
use ipu_ops::nn::Splat;
use itertools::Itertools;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// A value that all trips read is converted before the loop, if the copy is no larger than this on a tile.
const MOST_HOISTED_BYTES: f64 = 1024.0;

/// A node of the graph or, past those, a value that a loop carries.
pub(crate) type Value = usize;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Goal {
    Compute,
    /// Hands a tensor to the host.
    Output,
    /// Brings a tensor into the layout of the state that it is left in.
    Store(TypeId),
    /// Brings a tensor into a pinned layout.
    Hold(TypeId),
    /// Brings a tensor into the layout in which a loop carries it. This is its place among those.
    Carry(usize),
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Use {
    pub value: Value,
    pub origin: Origin,
    /// Where it comes from, unless an earlier task has left it on tiles.
    pub source: Source,
    /// Whether nothing needs it afterwards.
    pub is_last: bool,
    /// How many weights it stands for: a loop has one for each trip.
    pub weights: f64,
    /// Whether it is in a loop, all of whose trips read this value.
    pub is_invariant: bool,
}

impl Use {
    /// Whether its conversion is made once, before the loop.
    pub fn is_hoisted(&self, need: Need, types: &Types) -> bool {
        self.is_invariant && need.passes.is_none() && types.bytes(need.ty) <= MOST_HOISTED_BYTES
    }
}

pub(crate) struct Task {
    pub goal: Goal,
    /// The op that it is, or serves.
    pub node: NodeId,
    pub kind: KindId,
    pub operands: Vec<Use>,
    pub result: Option<Value>,
    /// The values that nothing needs after it.
    pub expiring: Vec<Value>,
    /// Whether its only user could share its vertex.
    pub feeds_a_vertex: bool,
    /// Whether its only user is a product, and comes next.
    pub feeds_a_product: bool,
    pub trips: f64,
    /// The least that its own weights take on a tile, and those of all later tasks.
    pub own_weights: f64,
    pub later_weights: f64,
    pub pin: Option<Pin>,
}

/// Tasks that run once for each trip of a repeat.
pub(crate) struct Loop {
    pub trips: Vec<Vec<NodeId>>,
    /// One task for each carried value comes before the body, and one ends it.
    pub body: Range<usize>,
    pub carried: usize,
}

pub(crate) struct Tasks {
    pub graph: Graph,
    pub origins: Vec<Origin>,
    pub list: Vec<Task>,
    pub loops: Vec<Loop>,
}

struct Lister<'s, 'a> {
    space: &'s mut Space<'a>,
    tasks: Tasks,
    pins: BTreeMap<NodeId, Vec<Pin>>,
    /// The value that stands for each node.
    values: Vec<Value>,
    next_value: Value,
    uses: Vec<usize>,
    sources: Vec<Source>,
    /// Those that have no task yet.
    outputs: Vec<(Goal, NodeId)>,
}

impl Tasks {
    /// The least that all weights take on a tile.
    pub fn weights(&self) -> f64 {
        self.list.first().map_or(0.0, |it| it.own_weights + it.later_weights)
    }

    pub fn of(
        graph: Graph,
        pins: &[Pin],
        residents: Option<&Residents>,
        space: &mut Space,
    ) -> Result<Self, Error> {
        let mut repeats = graph.repeats();
        let origins = origins(&graph, &repeats, space.types.host);
        let mut by_node: BTreeMap<_, Vec<Pin>> = BTreeMap::new();
        for pin in pins {
            let id = pin.node(&graph, &origins, space.types.target.tiles)?;
            let earlier = by_node.entry(id).or_default();
            if let Some(other) = earlier.iter().find(|other| clash(other, pin)) {
                return Err(
                    pin.cannot_hold(&graph[id].location, format!("there is also `{other}`"))
                );
            }
            earlier.push(pin.clone());
        }
        let mut sources = origins.iter().copied().map(Source::Host).collect_vec();
        let tiles = space.types.target.tiles;
        for (id, layout) in residents.unwrap_or(&Residents::default()).in_graph(&graph, tiles) {
            sources[id] = layout.map_or(Source::Shared, |it| {
                Source::Resident(space.types.intern(&graph[id].ty, it))
            });
        }
        repeats = repeats.iter().flat_map(|it| with_equal_sources(&graph, it, &sources)).collect();
        repeats.retain(|repeat| share_pins(repeat, &mut by_node));

        let goal = |output: &ipu_nn::Output| {
            let ty = &graph[output.node].ty;
            let home = output.state().map(|_| space.types.intern(ty, state_layout(ty, tiles)));
            (home.map_or(Goal::Output, Goal::Store), output.node)
        };
        let (count, outputs) = (origins.len(), graph.outputs.iter().map(goal).collect_vec());
        let uses = graph.use_counts();
        let tasks = Self { graph, origins, list: Vec::new(), loops: Vec::new() };
        let mut lister = Lister {
            space,
            tasks,
            pins: by_node,
            values: (0..count).collect(),
            next_value: count,
            uses,
            sources,
            outputs,
        };
        let (mut repeats, mut rolled_until) = (repeats.into_iter().peekable(), 0);
        for id in 0..count {
            if let Some(repeat) = repeats.next_if(|repeat| repeat.trips[0][0] == id) {
                rolled_until = repeat.trips.iter().flatten().last().map_or(id, |last| last + 1);
                lister.repeat(repeat);
            } else if id >= rolled_until && lister.tasks.origins[id] == Origin::Computed {
                let operands =
                    lister.tasks.graph[id].operands.iter().map(|&operand| lister.usage(operand));
                lister.compute(id, operands.collect(), 1.0);
            }
        }
        for (goal, node) in std::mem::take(&mut lister.outputs) {
            lister.push(goal, node, vec![lister.usage(node)], None, 1.0);
        }
        let mut tasks = lister.tasks;
        tasks.look_ahead();
        Ok(tasks)
    }

    /// Fills in what each task needs to know of those after it.
    fn look_ahead(&mut self) {
        let uses = self.list.iter().flat_map(|task| {
            let fuses = task.goal == Goal::Compute && may_fuse(&self.graph[task.node].op);
            task.operands.iter().map(move |one| (one.value, fuses))
        });
        let uses = uses.into_group_map();
        let (mut needed, mut weights) = (BTreeSet::new(), 0.0);
        for index in (0..self.list.len()).rev() {
            let ending = self.loops.iter().find(|one| one.body.end == index + 1);
            // What a body reads from outside, the next trip reads again.
            let invariants = ending.map_or(Vec::new(), |one| {
                let own = self.list[one.body.start - one.carried..one.body.end]
                    .iter()
                    .filter_map(|task| task.result)
                    .collect::<BTreeSet<_>>();
                let read = self.list[one.body.clone()].iter().flat_map(|task| &task.operands);
                read.map(|one| one.value).filter(|value| !own.contains(value)).collect()
            });
            let is_product = |it: &&Task| {
                it.goal == Goal::Compute && matches!(self.graph[it.node].op, Op::Contract { .. })
            };
            let next = self
                .list
                .get(index + 1)
                .filter(is_product)
                .filter(|it| it.trips == self.list[index].trips);
            let multiplied =
                next.iter().flat_map(|it| &it.operands).map(|it| it.value).collect_vec();
            let task = &mut self.list[index];
            task.feeds_a_product =
                task.result.is_some_and(|it| multiplied.contains(&it) && uses[&it].len() == 1);
            task.expiring = invariants.into_iter().filter(|&value| needed.insert(value)).collect();
            task.expiring.extend(task.result.filter(|result| !needed.remove(result)));
            for one in &mut task.operands {
                one.is_last = needed.insert(one.value);
                task.expiring
                    .extend((one.is_last && task.result != Some(one.value)).then_some(one.value));
            }
            task.feeds_a_vertex = task
                .result
                .and_then(|result| uses.get(&result))
                .is_some_and(|uses| uses[..] == [true]);
            task.later_weights = weights;
            weights += task.own_weights;
        }
    }
}

fn origins(graph: &Graph, repeats: &[Repeat], host: HostLayout) -> Vec<Origin> {
    let is_input = |id: NodeId| {
        matches!(graph[id].op, Op::Input { .. }) && graph.state_loaded_by(id).is_none()
    };
    let origin = |(id, known_ahead): (NodeId, bool)| match (&graph[id].op, host) {
        _ if known_ahead || graph.state_loaded_by(id).is_some() => Origin::Weight,
        (Op::Input { .. }, HostLayout::Plain) => Origin::PlainInput,
        (Op::Input { .. }, HostLayout::Packed) => Origin::PackedInput,
        (Op::Cast(_), HostLayout::Packed) if is_input(graph[id].operands[0]) => Origin::PackedInput,
        // A tile would lose the infinities of a mask.
        (Op::Cast(DType::F32), _)
            if is_input(graph[id].operands[0])
                && graph[graph[id].operands[0]].ty.dtype == DType::F16 =>
        {
            Origin::PlainInput
        }
        _ => Origin::Computed,
    };
    let mut origins = graph.known_ahead().into_iter().enumerate().map(origin).collect_vec();
    // The host cannot take over a cast that later trips do on tiles.
    repeats
        .iter()
        .flat_map(|repeat| &repeat.trips[0])
        .for_each(|&id| origins[id] = Origin::Computed);
    origins
}

/// The runs of trips whose weights come from the same places. An earlier function may have put some elsewhere.
fn with_equal_sources(graph: &Graph, Repeat { trips }: &Repeat, sources: &[Source]) -> Vec<Repeat> {
    let operands = |trip: &Vec<NodeId>| {
        trip.iter().flat_map(|&id| graph[id].operands.iter().copied()).collect_vec()
    };
    let agree = |earlier: &Vec<NodeId>, later: &Vec<NodeId>| {
        let is_weight =
            |id: NodeId| !matches!(sources[id], Source::Host(origin) if origin != Origin::Weight);
        operands(earlier)
            .into_iter()
            .zip(operands(later))
            .all(|(a, b)| !is_weight(b) || sources[a] == sources[b])
    };
    trips
        .chunk_by(agree)
        .filter(|run| run.len() > 1)
        .map(|run| Repeat { trips: run.into() })
        .collect()
}

fn clash(a: &Pin, b: &Pin) -> bool {
    std::mem::discriminant(&a.pinned) == std::mem::discriminant(&b.pinned) && a.pinned != b.pinned
}

/// Gives the first trip the pins of all, unless two of them differ.
fn share_pins(repeat: &Repeat, pins: &mut BTreeMap<NodeId, Vec<Pin>>) -> bool {
    let of_op = |op: usize| {
        repeat.trips.iter().filter_map(|trip| pins.get(&trip[op])).flatten().cloned().collect_vec()
    };
    let shared = (0..repeat.trips[0].len()).map(of_op).collect_vec();
    let agree =
        shared.iter().all(|pins| !pins.iter().tuple_combinations().any(|(a, b)| clash(a, b)));
    pins.extend(repeat.trips[0].iter().copied().zip(shared).filter(|_| agree));
    agree
}

impl Lister<'_, '_> {
    fn usage(&self, node: NodeId) -> Use {
        let origin = self.tasks.origins[node];
        Use {
            value: self.values[node],
            origin,
            source: self.sources[node],
            is_last: false,
            weights: 1.0,
            is_invariant: false,
        }
    }

    fn new_value(&mut self) -> Value {
        self.next_value += 1;
        self.next_value - 1
    }

    fn repeat(&mut self, Repeat { trips }: Repeat) {
        let (first, second, count) = (&trips[0], &trips[1], trips.len() as f64);
        // A carried value is known by the op that gives it, and by what it starts as.
        let mut carried: Vec<((usize, NodeId), Value)> = Vec::new();
        let mut body = Vec::new();
        for (&id, &next) in first.iter().zip(second) {
            let operands = [id, next].map(|id| self.tasks.graph[id].operands.clone());
            let usage = |(&start, later): (&NodeId, &NodeId)| {
                let Ok(op) = first.binary_search(later) else {
                    return Use {
                        weights: if start == *later { 1.0 } else { count },
                        is_invariant: start == *later,
                        ..self.usage(start)
                    };
                };
                if !carried.iter().any(|(key, _)| *key == (op, start)) {
                    let value = self.new_value();
                    // Zeros are not stored, but made as the loop starts.
                    let is_stored = !Splat::is_zeros(&self.tasks.graph[start].op);
                    let first = Use { weights: is_stored.into(), ..self.usage(start) };
                    self.push(Goal::Carry(carried.len()), start, vec![first], Some(value), 1.0);
                    carried.push(((op, start), value));
                }
                let (_, value) = *carried
                    .iter()
                    .find(|(key, _)| *key == (op, start))
                    .expect("it has been entered");
                Use { value, ..self.usage(first[op]) }
            };
            body.push((id, operands[0].iter().zip(&operands[1]).map(usage).collect()));
        }
        let start = self.tasks.list.len();
        for (op, (id, operands)) in body.into_iter().enumerate() {
            self.compute(id, operands, count);
            // Each trip stores it in a state of its own.
            if let Some(&(goal, _)) = self.outputs.iter().find(|it| it.1 == id) {
                self.push(goal, id, vec![self.usage(id)], None, count);
                self.outputs.retain(|it| trips.iter().all(|trip| trip[op] != it.1));
            }
        }
        let last = &trips[trips.len() - 1];
        first.iter().zip(last).for_each(|(&first, &last)| self.values[last] = first);
        for (place, &((op, _), _)) in carried.iter().enumerate() {
            let value = self.new_value();
            self.push(
                Goal::Carry(place),
                first[op],
                vec![self.usage(first[op])],
                Some(value),
                count,
            );
            self.values[last[op]] = value;
        }
        self.tasks.loops.push(Loop {
            body: start..self.tasks.list.len(),
            carried: carried.len(),
            trips,
        });
    }

    fn compute(&mut self, id: NodeId, operands: Vec<Use>, trips: f64) {
        self.push(Goal::Compute, id, operands, Some(id), trips);
        let node = self.tasks.graph[id].clone();
        // A move has no grid but its result's.
        let layouts =
            self.pins.get(&id).into_iter().flatten().filter_map(|pin| match &pin.pinned {
                Pinned::Layout(layout) => Some((pin.clone(), layout.clone())),
                Pinned::Grid(parts) => {
                    node.op.is_movement().then(|| (pin.clone(), on_grid(&node.ty.shape, parts)))
                }
            });
        for (pin, layout) in layouts.collect_vec() {
            let goal = Goal::Hold(self.space.types.intern(&node.ty, layout));
            self.push(goal, id, vec![self.usage(id)], Some(id), trips).pin = Some(pin);
        }
    }

    fn push(
        &mut self,
        goal: Goal,
        id: NodeId,
        operands: Vec<Use>,
        result: Option<Value>,
        trips: f64,
    ) -> &mut Task {
        let graph = &self.tasks.graph;
        let (node, computes) = (&graph[id], goal == Goal::Compute);
        let sources = if computes { &node.operands[..] } else { &[id] };
        let described = sources.iter().zip(&operands).map(|(&source, one)| Operand {
            ty: graph[source].ty.clone(),
            origin: one.origin,
            layout: None,
        });
        let mut kind = Kind {
            op: computes.then(|| node.op.clone()),
            operands: described.collect(),
            result: node.ty.clone(),
            grid: None,
            layout: None,
            may_wait: computes
                && matches!(node.op, Op::Slice { .. } | Op::Windows { .. })
                && self.uses[id] == 1,
        };
        let mut grid_pin = None;
        for pin in
            self.pins.get(&id).into_iter().flatten().filter(|_| computes && !node.op.is_movement())
        {
            match &pin.pinned {
                Pinned::Grid(parts) => {
                    (kind.grid, grid_pin) = (Some(parts.clone()), Some(pin.clone()))
                }
                Pinned::Layout(layout) => kind.layout = Some(layout.clone()),
            }
        }
        let weights =
            kind.operands.iter().zip(&operands).filter(|(_, one)| one.origin == Origin::Weight);
        let own_weights =
            weights.map(|(operand, one)| one.weights * operand.ty.bytes() as f64).sum::<f64>()
                / self.space.types.target.tiles as f64;
        self.tasks.list.push_mut(Task {
            goal,
            node: id,
            kind: self.space.catalogue.kind(kind),
            operands,
            result,
            expiring: Vec::new(),
            feeds_a_vertex: false,
            feeds_a_product: false,
            trips,
            own_weights,
            later_weights: 0.0,
            pin: grid_pin,
        })
    }
}
