//! Lowers a loop's body once, and brings each carried value back to where the body reads it.
//!
//! The next value takes the old one's address if it is written after that is last read, or by a
//! `map`, a `sum_map` or an accumulating product that is its last reader. Otherwise a copy ends the body.

use crate::{Lowering, Value, buffer_type, fusion};
use ipu_nn::{Argument, Error, Loop, NodeId, Op};
use ipu_ops::nn::Splat;
use ipu_tile::{Action, BufferId, Carried, Kernel, Repeat, Storage};
use itertools::Itertools;
use std::collections::HashMap;

impl Lowering<'_> {
    pub(crate) fn repeat(&mut self, rolled: &Loop) -> Result<(), Error> {
        let graph = self.graph;
        let (mut repeat, initials) = self.enter(rolled)?;
        let states = self.states_collected_by(rolled);
        self.nodes_before(rolled.body.end)?;
        let yielded = rolled.results.clone().map(|id| graph[id].operands[0]).collect_vec();
        let mut results = self.buffers(&yielded)?;
        self.store_in_trip(rolled, &repeat, &states, &mut results)?;
        self.hand_over(&mut repeat, &initials, &mut results);
        let program = self.builder.program();
        (repeat.steps.end, repeat.buffers.end) = (program.steps.len(), program.buffers.len());
        repeat.scales = self.scale_tables(rolled, &repeat);
        // A body of views alone leaves its carried values as they are.
        if !repeat.steps.is_empty() {
            self.builder.program_mut().repeats.push(repeat);
        }

        for (id, result) in rolled.results.clone().zip(results) {
            // The last trip may have another f8 scale than the first.
            let ty = buffer_type(&graph[id])?;
            self.values.push(Value::Buffer(match *self.builder.type_of(result) == ty {
                true => result,
                false => self.builder.buffer(ty, Storage::View(result), &graph[id].location),
            }));
        }
        self.values.extend(states.concat().into_iter().map(Value::Buffer));
        Ok(())
    }

    /// For a node on a loop's edge, whether its only user may overwrite it.
    pub(crate) fn is_spent_edge(&self, id: NodeId, uses: &[usize]) -> Option<bool> {
        let rolled = self.loops.iter().find(|rolled| rolled.nodes().contains(&id))?;
        match rolled.arguments.get(id - rolled.nodes().start) {
            Some((_, argument)) => Some(*argument == Argument::Carried),
            None => rolled
                .results
                .contains(&id)
                .then(|| self.is_spent(self.graph[id].operands[0], uses)),
        }
    }

    /// Whether a node is zeros that only a loop carries. They are made in each run, and not stored.
    pub(crate) fn starts_as_zeros(&self, id: NodeId) -> bool {
        let (graph, node) = (self.graph, &self.graph[id]);
        let is_carried = |(it, argument): &(NodeId, Argument)| {
            *argument == Argument::Carried && graph[*it].operands[0] == id
        };
        node.op == Op::Distribute
            && Splat::is_zeros(&graph[node.operands[0]].op)
            && self.loops.iter().flat_map(|it| &it.arguments).any(is_carried)
            && graph.use_counts()[id] == 1
    }

    /// Gives each argument its buffer. Returns a repeat with no body yet, and the carried buffers.
    fn enter(&mut self, rolled: &Loop) -> Result<(Repeat, Vec<BufferId>), Error> {
        let (graph, uses) = (self.graph, self.graph.use_counts());
        // A scalar that is not folded into code is loaded before the loop.
        let unfolded = rolled.body.clone().filter(|&id| !graph[id].op.is_elementwise());
        for &operand in unfolded.flat_map(|id| &graph[id].operands) {
            if fusion::scalar(graph, operand).is_some() {
                self.buffer(operand)?;
            }
        }
        let (mut initials, mut sequences) = (Vec::new(), Vec::new());
        for (id, argument) in &rolled.arguments {
            let from = graph[*id].operands[0];
            if self.starts_as_zeros(from) {
                let zeros = self.builder.zeros(buffer_type(&graph[from])?, &graph[*id].location);
                initials.push(zeros);
                self.values.push(Value::Buffer(zeros));
                continue;
            }
            let mut buffer = self.buffer(from)?;
            match argument {
                Argument::Carried => {
                    if !self.is_spent(from, &uses) {
                        buffer = self.builder.copy(buffer, &graph[*id].location);
                    }
                    self.builder.set_zero_padded(buffer, false);
                    initials.push(buffer);
                }
                Argument::Sequence(members) => sequences.push(self.buffers(members)?),
                Argument::Fixed => {}
            }
            self.values.push(Value::Buffer(buffer));
        }
        self.builder.exchange_pending();
        let (step, buffer) =
            (self.builder.program().steps.len(), self.builder.program().buffers.len());
        for ((id, _), members) in rolled.arguments[initials.len()..].iter().zip(&sequences) {
            let (node, storage) = (&graph[*id], Storage::View(members[0]));
            let current = self.builder.buffer(buffer_type(node)?, storage, &node.location);
            self.builder
                .set_zero_padded(current, self.builder.program().state_in(current).is_none());
            self.values[*id] = Value::Buffer(current);
        }
        // States that the body stores without reading them.
        for members in self.states_collected_by(rolled) {
            if !sequences.contains(&members) {
                let first = self.builder.program().buffers[members[0]].clone();
                self.builder.buffer(first.ty, Storage::View(members[0]), &first.location);
                sequences.push(members);
            }
        }
        let repeat = Repeat {
            trips: rolled.trips,
            steps: step..step,
            buffers: buffer..buffer,
            sequences,
            carried: Vec::new(),
            scales: Vec::new(),
            location: graph[rolled.body.start].location.clone(),
        };
        Ok((repeat, initials))
    }

    /// Replaces by a copy each result that cannot stay where it is. The first are carried.
    fn hand_over(&mut self, repeat: &mut Repeat, initials: &[BufferId], results: &mut [BufferId]) {
        let Some(&first) = results.first() else { return };
        let location = &self.builder.program().buffers[first].location.clone();
        // A mere view of an argument changes with the trip, so it is saved before anything moves.
        for (index, result) in results.iter_mut().enumerate() {
            let owner = |buffer| self.builder.program().owner(buffer);
            let is_in_place = initials.get(index).is_some_and(|&it| owner(it) == owner(*result));
            if owner(*result) < repeat.buffers.start && !is_in_place {
                *result = self.builder.copy(*result, location);
            }
        }
        for (&initial, next) in initials.iter().zip(results) {
            let program = self.builder.program();
            let [from, to] = [*next, initial].map(|buffer| program.owner(buffer));
            let is_free = from >= repeat.buffers.start
                && repeat.carried.iter().all(|earlier| program.owner(earlier.next) != from);
            let (written, read) =
                (program.steps_using(from).next(), program.steps_using(to).next_back());
            if is_free && written == read && written.is_some_and(|step| self.updates(step, to)) {
                self.builder.program_mut().buffers[from].storage = Storage::View(initial);
            } else if from != to && !(is_free && read < written) {
                *next = self.builder.copy(*next, location);
            }
            // A state's bytes are never free, so the next value is made in them.
            let (program, owner) = (self.builder.program(), self.builder.program().owner(*next));
            if owner != to && program.state_in(to).is_some() {
                self.builder.program_mut().buffers[owner].storage = Storage::View(initial);
            }
            repeat.carried.push(Carried { initial, next: *next });
        }
    }

    /// Whether a step could write over `owner` as it reads it, element by element.
    pub(crate) fn updates(&self, step: usize, owner: BufferId) -> bool {
        let program = self.builder.program();
        let Action::Compute { vertex, inputs, output, .. } = &program.steps[step].action else {
            return false;
        };
        let mut overwritten = inputs.iter().filter(|&&input| program.owner(input) == owner);
        matches!(
            program.vertices[*vertex].kernel,
            Kernel::Map(_) | Kernel::SumThen { packs: false, .. }
        ) && overwritten
            .all(|&input| program.buffers[input].ty.lies_as(&program.buffers[*output].ty))
    }

    fn scale_tables(&self, rolled: &Loop, repeat: &Repeat) -> Vec<(usize, Vec<i8>)> {
        let buffer_of = |id: NodeId| match self.values[id] {
            Value::Buffer(buffer) => Some(buffer),
            _ => None,
        };
        let varying = rolled.scales.iter().filter_map(|(&id, all)| Some((buffer_of(id)?, all)));
        let (program, varying) = (self.builder.program(), varying.collect::<HashMap<_, _>>());
        let table = |(index, step): (usize, usize)| {
            let in_trip = |trip: usize| {
                program.scale_arguments(&program.steps[step].action, |buffer| {
                    let own = program.buffers[buffer].ty.tensor.dtype.scale();
                    varying.get(&buffer).map_or(own, |all| all[trip])
                })
            };
            let trips = (0..rolled.trips).map(in_trip).collect_vec();
            (!trips.iter().all_equal()).then(|| (index, trips.concat()))
        };
        repeat.steps.clone().enumerate().filter_map(table).collect()
    }
}
