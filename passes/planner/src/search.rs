//! A beam search through the ops in order.
//!
//! A state is the layout of every tensor that is still needed. Two plans that
//! reach the same state have the same future, so only the cheaper goes on; with
//! no limit on the beam this would be exact dynamic programming.

use crate::choices::Choice;
use crate::cost::Score;
use crate::space::{Origin, Space, TypeId};
use ipu_nn::{Error, Location, NodeId};
use itertools::Itertools;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

const BEAM: usize = 64;
/// Each layout of the newest tensor gets this many places in the beam before any
/// gets more, so that one that only pays off later is not crowded out.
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

fn tasks(space: &Space) -> Vec<Task> {
    let computed = (0..space.origins.len()).filter(|&id| space.origins[id] == Origin::Computed);
    computed
        .map(Task::Node)
        .chain(space.graph.outputs.iter().map(|output| Task::Output(output.node)))
        .collect()
}

/// The best plan found, and its score.
pub(crate) fn search(space: &mut Space) -> Result<(Vec<Decision>, Score), Error> {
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
        for (most, (score, state, choice)) in
            [STATES_PER_LAYOUT, BEAM].into_iter().cartesian_product(&extensions)
        {
            let sharing = with_layout.entry(choice.output).or_insert(0);
            if next.len() == BEAM || *sharing == most {
                continue;
            }
            let mut live = state.live.clone();
            let (sources, _) = fetch(space, &mut live, &operands, choice);
            if let Task::Node(node) = task {
                live.push(Live { node, ty: choice.output, converted: None });
            }
            live.retain(|one| last_use[one.node] > step);
            if seen.insert(live.clone()) {
                *sharing += 1;
                next.push(State { live, score: *score, latest: Some(history.len()) });
                history.push((Decision { task, choice: choice.clone(), sources }, state.latest));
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{HostLayout, cost::Prices};
    use ipu_nn::{Binary, DType, Graph, Op, Output, TensorType, Unary};
    use rand::{RngExt, SeedableRng};

    /// Tries every sequence of choices, merging and dropping nothing.
    fn exhaustive(space: &mut Space, tasks: &[Task], live: &[Live]) -> Score {
        let Some((&task, rest)) = tasks.split_first() else { return 0.0 };
        let operands = task.operands(space);
        let type_of = |node: &NodeId| live.iter().find(|one| one.node == *node).map(|one| one.ty);
        let choices = space.choices_for(task, &operands.iter().map(type_of).collect::<Vec<_>>());
        let total = |choice: Rc<Choice>| {
            let mut live = live.to_vec();
            let fetching = fetch(space, &mut live, &operands, &choice).1;
            if let Task::Node(node) = task {
                live.push(Live { node, ty: choice.output, converted: None });
            }
            choice.score + fetching + exhaustive(space, rest, &live)
        };
        choices.into_iter().map(total).fold(Score::INFINITY, Score::min)
    }

    #[test]
    fn on_a_diamond_the_search_equals_exhaustive_search() {
        let rng = &mut rand_chacha::ChaCha8Rng::seed_from_u64(5);
        let target = ipu_target::Target::named("ipu21", Some(4)).unwrap();
        for _ in 0..10 {
            let (rows, width) = (rng.random_range(1..300), rng.random_range(1..200));
            let mut graph = Graph::default();
            let mut push =
                |op, operands: &[NodeId]| graph.push(op, operands, &Location::Unknown).unwrap();
            let [x, w] = [("x", rows), ("w", width)].map(|(name, rows)| {
                push(
                    Op::Input { name: name.into(), ty: TensorType::new(DType::F16, [rows, width]) },
                    &[],
                )
            });
            let top = push(Op::Unary(Unary::Relu), &[x]);
            let left = push(
                Op::Contract { axes: "mk,kn->mn".parse().unwrap(), partials: None },
                &[top, w],
            );
            let right = push(Op::Softmax { axis: 1 }, &[top]);
            let node = push(Op::Binary(Binary::Add), &[left, right]);
            graph.outputs.push(Output { name: "y".into(), node });

            let space = &mut Space::new(&graph, &target, HostLayout::Plain, Prices::new(1 << 19));
            let (_, found) = search(space).unwrap();
            let best = exhaustive(space, &tasks(space), &[]);
            assert!((found - best).abs() < 1e-6 * best, "{rows}x{width}: {found} against {best}");
        }
    }
}
