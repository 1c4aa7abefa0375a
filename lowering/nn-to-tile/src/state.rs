//! Each state has one buffer. A function's new value is made there, or else copied there as it ends.

use crate::{Lowering, buffer_type};
use ipu_nn::{Error, Location, Loop, NodeId, Op};
use ipu_tile::{Action, BufferId, Repeat, Storage};
use itertools::Itertools;

struct Store<'a> {
    value: BufferId,
    home: BufferId,
    location: &'a Location,
}

impl<'a> Lowering<'a> {
    /// The state that a node puts on tiles.
    pub(crate) fn state_distributed_by(&self, id: NodeId) -> Option<&'a str> {
        self.graph.state_read_as(id).filter(|_| self.graph[id].op == Op::Distribute)
    }

    pub(crate) fn is_stored(&self, state: &str) -> bool {
        self.graph.outputs.iter().any(|output| output.state() == Some(state))
    }

    pub(crate) fn buffer_of_state(&self, state: &str) -> Option<BufferId> {
        self.builder.program().states.iter().find(|it| it.0 == state).map(|it| it.1)
    }

    /// They come first, so that any other buffer can become a view of one.
    pub(crate) fn declare_states(&mut self) -> Result<(), Error> {
        let graph = self.graph;
        let loads =
            (0..graph.nodes().len()).filter_map(|id| Some((self.state_distributed_by(id)?, id)));
        let stores = graph.outputs.iter().filter_map(|output| Some((output.state()?, output.node)));
        for (state, id) in loads.chain(stores).collect_vec() {
            let (ty, location) = (buffer_type(&graph[id])?, &graph[id].location);
            match self.buffer_of_state(state) {
                None => self.builder.state(state, ty, location)?,
                Some(buffer) if self.builder.type_of(buffer).lies_as(&ty) => {}
                Some(_) => {
                    let rule = "must be loaded and stored in one layout";
                    return Err(Error::invalid(location, format!("the state @{state} {rule}")));
                }
            }
        }
        Ok(())
    }

    /// Leaves each state with its new value, and gives the buffer of each output that is none.
    pub(crate) fn store_states(&mut self) -> Result<Vec<BufferId>, Error> {
        let (graph, mut fetched, mut stores) = (self.graph, Vec::new(), Vec::new());
        let values = self.buffers(&graph.outputs.iter().map(|it| it.node).collect_vec())?;
        for (output, value) in graph.outputs.iter().zip(values) {
            match output.state().and_then(|state| self.buffer_of_state(state)) {
                Some(home) => {
                    stores.push(Store { value, home, location: &graph[output.node].location })
                }
                None => fetched.push(value),
            }
        }
        self.store(stores, &mut fetched, None);
        Ok(fetched)
    }

    /// For each op that every trip of a loop stores, the buffers of those states.
    pub(crate) fn states_collected_by(&self, rolled: &Loop) -> Vec<Vec<BufferId>> {
        let home = |id: NodeId| {
            self.buffer_of_state(self.graph.outputs.iter().find(|it| it.node == id)?.state()?)
        };
        rolled.collections().map(|nodes| nodes.filter_map(home).collect()).collect()
    }

    /// Ends a body by storing those. `results` are needed afterwards.
    pub(crate) fn store_in_trip(
        &mut self,
        rolled: &Loop,
        repeat: &Repeat,
        states: &[Vec<BufferId>],
        results: &mut [BufferId],
    ) -> Result<(), Error> {
        let (graph, mut stores) = (self.graph, Vec::new());
        for (nodes, members) in rolled.collections().zip(states) {
            let (node, place) =
                (&graph[nodes.start], repeat.sequences.iter().position(|it| it == members));
            let home = repeat.buffers.start + place.expect("the loop was entered with it");
            stores.push(Store {
                value: self.buffer(node.operands[0])?,
                home,
                location: &node.location,
            });
        }
        self.store(stores, results, Some(repeat));
        Ok(())
    }

    /// Each of `kept` is replaced by a copy if it would be overwritten.
    fn store(&mut self, mut stores: Vec<Store>, kept: &mut [BufferId], within: Option<&Repeat>) {
        self.builder.exchange_pending();
        let owner = |buffer| self.builder.program().owner(buffer);
        stores.retain(|it| owner(it.value) != owner(it.home));
        let changing = stores.iter().map(|it| owner(it.home)).collect_vec();
        for value in stores.iter_mut().map(|it| &mut it.value).chain(kept) {
            let program = self.builder.program();
            if changing.contains(&program.owner(*value)) {
                *value = self.builder.copy(*value, &program.buffers[*value].location.clone());
            }
        }
        for Store { value, home, location } in stores {
            let owner = self.builder.program().owner(value);
            if self.can_be_made_in(owner, home, within) {
                self.builder.program_mut().buffers[owner].storage = Storage::View(home);
            } else {
                self.builder.copy_into(value, home, location);
            }
        }
    }

    /// Whether the state's old value is done with by the time that `owner` is written.
    fn can_be_made_in(&self, owner: BufferId, home: BufferId, within: Option<&Repeat>) -> bool {
        let (program, state) = (self.builder.program(), self.builder.program().owner(home));
        let (written, read) =
            (program.steps_using(owner).next(), program.steps_using(state).next_back());
        let is_made_once = |&step: &usize| {
            matches!(program.steps[step].action, Action::Compute { .. } | Action::Exchange(_))
                && program.repeats.iter().all(|it| {
                    !it.steps.contains(&step)
                        && program.handovers(it).iter().all(|it| it.initial != owner)
                })
        };
        // An exchange cannot receive at another address in each trip.
        let is_received = |step: usize| {
            matches!(&program.steps[step].action, Action::Exchange(moves)
                if moves.iter().any(|it| program.owner(it.to) == owner))
        };
        let suits =
            |it: &Repeat| owner >= it.buffers.start && !program.steps_using(owner).any(is_received);
        let Some(step) = written.filter(is_made_once) else { return false };
        within.is_none_or(suits)
            && program.buffers[state].ty.check_view(&program.buffers[owner].ty).is_ok()
            && (read < written || read == written && self.updates(step, state))
    }
}
