//! A beam search through the ops in order.
//!
//! A state is the layout of every tensor that is still needed. Two plans that
//! reach the same state have the same future, so only the cheaper goes on; with
//! no limit on the beam this would be exact dynamic programming.

use crate::choices::Choice;
use crate::cost::Score;
use crate::space::{Origin, Space, TypeId};
use ipu_nn::{Error, Location, NodeId};
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

const BEAM: usize = 64;
/// States that may share one layout of the newest tensor, so that a layout
/// that only pays off later is not crowded out.
const STATES_PER_LAYOUT: usize = 3;

/// What needs its operands on tiles.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Task {
    Node(NodeId),
    /// Hands a tensor to the host.
    Output(NodeId),
}

/// A task and how it runs. Each operand starts its route from the type in `sources`.
#[derive(Clone)]
pub(crate) struct Decision {
    pub task: Task,
    pub choice: Rc<Choice>,
    pub sources: Vec<TypeId>,
}

/// A tensor that a later task needs.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Live {
    node: NodeId,
    ty: TypeId,
    /// What it was last converted to, which the next user may want as well.
    converted: Option<TypeId>,
}

#[derive(Default)]
struct State {
    live: Vec<Live>,
    score: Score,
    /// The last decision, in the search's history.
    latest: Option<usize>,
}

impl Task {
    pub fn operands(self, space: &Space) -> Vec<NodeId> {
        match self {
            Self::Node(id) => space.graph[id].operands.clone(),
            Self::Output(id) => vec![id],
        }
    }

    pub fn location<'g>(self, space: &Space<'g>) -> &'g Location {
        let (Self::Node(id) | Self::Output(id)) = self;
        &space.graph[id].location
    }
}

pub(crate) fn search(space: &mut Space) -> Result<Vec<Decision>, Error> {
    search_with_beam(space, BEAM, STATES_PER_LAYOUT).map(|(decisions, _)| decisions)
}

pub(crate) fn tasks(space: &Space) -> Vec<Task> {
    let computed = (0..space.origins.len()).filter(|&id| space.origins[id] == Origin::Computed);
    computed
        .map(Task::Node)
        .chain(space.graph.outputs.iter().map(|output| Task::Output(output.node)))
        .collect()
}

pub(crate) fn search_with_beam(
    space: &mut Space,
    width: usize,
    per_layout: usize,
) -> Result<(Vec<Decision>, Score), Error> {
    let tasks = tasks(space);
    let mut last_use = vec![0; space.origins.len()];
    for (step, task) in tasks.iter().enumerate() {
        task.operands(space).into_iter().for_each(|operand| last_use[operand] = step);
    }
    let mut history: Vec<(Decision, Option<usize>)> = Vec::new();
    let mut beam = vec![State::default()];
    for (step, &task) in tasks.iter().enumerate() {
        let operands = task.operands(space);
        let mut extensions = Vec::new();
        for state in &beam {
            let current: Vec<_> =
                operands.iter().map(|&operand| state.find(operand).map(|live| live.ty)).collect();
            for choice in space.choices_for(task, &current) {
                let score = state.score
                    + choice.score
                    + fetch(space, &mut state.live.clone(), &operands, &choice).1;
                extensions.push((score, state, choice));
            }
        }
        extensions.sort_by(|a, b| a.0.total_cmp(&b.0));

        let mut next = Vec::new();
        let (mut seen, mut with_layout) = (HashSet::new(), HashMap::new());
        for (score, state, choice) in extensions {
            let sharing = with_layout.entry(choice.output).or_insert(0);
            if next.len() == width || *sharing == per_layout {
                continue;
            }
            let mut live = state.live.clone();
            let (sources, _) = fetch(space, &mut live, &operands, &choice);
            if let Task::Node(node) = task {
                live.push(Live { node, ty: choice.output, converted: None });
            }
            live.retain(|one| last_use[one.node] > step);
            if seen.insert(live.clone()) {
                *sharing += 1;
                next.push(State { live, score, latest: Some(history.len()) });
                history.push((Decision { task, choice, sources }, state.latest));
            }
        }
        if next.is_empty() {
            return Err(Error::invalid(
                task.location(space),
                "the planner has no way to run this op on tiles",
            ));
        }
        beam = next;
    }
    let steps = std::iter::successors(beam[0].latest, |&index| history[index].1);
    let mut decisions: Vec<_> = steps.map(|index| history[index].0.clone()).collect();
    decisions.reverse();
    Ok((decisions, beam[0].score))
}

impl State {
    fn find(&self, node: NodeId) -> Option<&Live> {
        self.live.iter().find(|live| live.node == node)
    }
}

/// Brings each operand into the layout that `choice` wants.
fn fetch(
    space: &mut Space,
    live: &mut Vec<Live>,
    operands: &[NodeId],
    choice: &Choice,
) -> (Vec<TypeId>, Score) {
    let mut total = 0.0;
    let source = |(&node, &wanted): (&NodeId, &TypeId)| {
        let origin = space.origins[node];
        let (source, score) = match live.iter_mut().find(|live| live.node == node) {
            Some(live) if live.ty == wanted || live.converted == Some(wanted) => (wanted, 0.0),
            Some(live) => {
                live.converted = Some(wanted);
                (live.ty, space.route(live.ty, wanted).score)
            }
            None => {
                let (ty, score) = space.arrival(origin, wanted);
                live.extend((origin == Origin::PlainInput).then_some(Live {
                    node,
                    ty,
                    converted: Some(wanted),
                }));
                (ty, score)
            }
        };
        total += score;
        source
    };
    (operands.iter().zip(&choice.inputs).map(source).collect(), total)
}
