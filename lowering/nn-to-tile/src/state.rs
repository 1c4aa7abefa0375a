//! Each state has one buffer. A function's new value is made there, or else copied there as it ends.

use crate::{Lowering, buffer_type};
use ipu_nn::{Error, NodeId, Op};
use ipu_tile::{Action, BufferId, Storage};
use itertools::Itertools;

impl<'a> Lowering<'a> {
    /// The state that a node puts on tiles.
    pub(crate) fn state_distributed_by(&self, id: NodeId) -> Option<&'a str> {
        let node = &self.graph[id];
        self.graph.state_loaded_by(*node.operands.first().filter(|_| node.op == Op::Distribute)?)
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
        let (graph, mut fetched, mut stored) = (self.graph, Vec::new(), Vec::new());
        let values = self.buffers(&graph.outputs.iter().map(|it| it.node).collect_vec())?;
        self.builder.exchange_pending();
        let owner = |buffer| self.builder.program().owner(buffer);
        let homes = graph.outputs.iter().map(|it| self.buffer_of_state(it.state()?)).collect_vec();
        let pairs = homes.iter().zip(&values);
        let changing =
            pairs.filter_map(|(home, &value)| home.filter(|&it| it != owner(value))).collect_vec();
        for ((output, mut value), home) in graph.outputs.iter().zip(values).zip(homes) {
            let (location, owner) =
                (&graph[output.node].location, self.builder.program().owner(value));
            // What lies in a state is saved before that is overwritten.
            if changing.contains(&owner) {
                value = self.builder.copy(value, location);
            }
            match home {
                None => fetched.push(value),
                Some(home) => stored.extend((home != owner).then_some((value, home, location))),
            }
        }
        for (value, home, location) in stored {
            let owner = self.builder.program().owner(value);
            if self.can_be_made_in(owner, home) {
                self.builder.program_mut().buffers[owner].storage = Storage::View(home);
            } else {
                self.builder.copy_into(value, home, location);
            }
        }
        Ok(fetched)
    }

    /// Whether the state's old value is done with by the time that `owner` is written.
    fn can_be_made_in(&self, owner: BufferId, state: BufferId) -> bool {
        let program = self.builder.program();
        let (written, read) =
            (program.steps_using(owner).next(), program.steps_using(state).next_back());
        let is_made_once = |&step: &usize| {
            matches!(program.steps[step].action, Action::Compute { .. } | Action::Exchange(_))
                && program.repeats.iter().all(|it| {
                    !it.steps.contains(&step)
                        && program.handovers(it).iter().all(|it| it.initial != owner)
                })
        };
        let Some(step) = written.filter(is_made_once) else { return false };
        program.buffers[state].ty.check_view(&program.buffers[owner].ty).is_ok()
            && (read < written || read == written && self.updates(step, state))
    }
}
