//! Turns the e-graph back into a graph.

use crate::Scope;
use crate::cost::cost_of_sharing;
use crate::egraph::{Equalities, Origin};
use crate::extract::{self, Choice, Problem};
use crate::term::{self, Term};
use egg::Id;
use indexmap::IndexSet;
use ipu_nn::{Binary, Error, Graph, NodeId, Op, Output};
use std::{borrow::Cow, cmp::Reverse};

/// One way to compute a class.
struct Candidate<'a> {
    op: Cow<'a, Op>,
    operands: &'a [Id],
    origin: Origin,
}

/// The cheapest graph that extraction finds, in nearly the order of `input`.
pub fn cheapest(equalities: &Equalities, input: &Graph, scope: &Scope) -> Result<Graph, Error> {
    let egraph = &equalities.egraph;
    let tensors = egraph.classes().filter(|class| class.data.is_some());
    let mut classes: IndexSet<Id> = tensors.map(|class| class.id).collect();
    classes.sort_unstable();
    let index = |class: Id| classes.get_index_of(&egraph.find(class)).expect("it is a tensor");
    let class_of = |node: NodeId| index(equalities.classes[node]);
    let candidates: Vec<_> = classes.iter().map(|&class| candidates(equalities, class)).collect();

    let choice = |class: Id, candidate: &Candidate| {
        let result = term::facts(egraph, class);
        let types: Vec<_> =
            candidate.operands.iter().map(|&operand| &term::facts(egraph, operand).ty).collect();
        let is_shared = scope.shares_weights && result.known_ahead;
        Choice {
            cost: scope.chip.cost_of_op(&candidate.op, &types, &result.ty, result.known_ahead)
                + if is_shared { cost_of_sharing(&candidate.op) } else { 0 },
            operands: candidate.operands.iter().map(|&operand| index(operand)).collect(),
        }
    };
    let problem = Problem {
        classes: (classes.iter().zip(&candidates))
            .map(|(&class, candidates)| candidates.iter().map(|it| choice(class, it)).collect())
            .collect(),
        roots: input.outputs.iter().map(|output| class_of(output.node)).collect(),
    };
    let selection = extract::extract(&problem);
    let chosen = |class: usize| &candidates[class][selection[class]];

    // Weights are not scheduled: each comes right before its first user.
    let uses = problem.use_counts(&selection);
    let runs =
        |class: &usize| uses[*class] > 0 && !term::facts(egraph, classes[*class]).known_ahead;
    let mut schedule: Vec<_> = (0..classes.len()).filter(runs).collect();
    schedule.sort_by_key(|&class| chosen(class).origin.node);
    let inputs = input.inputs().map(|(_, node)| class_of(node));

    let mut graph = Graph::default();
    let mut emitted: Vec<Option<NodeId>> = vec![None; classes.len()];
    let mut pending: Vec<_> = inputs.chain(schedule).chain(problem.roots.clone()).collect();
    pending.reverse();
    while let Some(&class) = pending.last() {
        let operands = &problem.classes[class][selection[class]].operands;
        let missing: Vec<_> = operands.iter().filter(|&&class| emitted[class].is_none()).collect();
        if !missing.is_empty() {
            pending.extend(missing.into_iter().rev());
            continue;
        }
        pending.pop();
        if emitted[class].is_none() {
            let Candidate { op, origin, .. } = chosen(class);
            let mut operands = operands.clone();
            // One order, so that layers stay identical whichever spelling each was found in.
            if matches!(**op, Op::Binary(Binary::Add | Binary::Mul)) {
                let is_known = |class: usize| term::facts(egraph, classes[class]).known_ahead;
                operands.sort_by_key(|&class| (is_known(class), Reverse(emitted[class])));
            }
            let operands: Vec<_> = operands.iter().filter_map(|&class| emitted[class]).collect();
            let location = &input[origin.node].location;
            emitted[class] = Some(graph.push(op.clone().into_owned(), &operands, location)?);
        }
    }
    for (output, &root) in input.outputs.iter().zip(&problem.roots) {
        let node = emitted[root].expect("every root was scheduled");
        graph.outputs.push(Output { name: output.name.clone(), node });
    }
    Ok(graph)
}

/// Oldest first. A term's operands are older than it is, so first choices form no cycle.
fn candidates(equalities: &Equalities, class: Id) -> Vec<Candidate<'_>> {
    let egraph = &equalities.egraph;
    let terms: &[Term] = &egraph[class].nodes;
    let mut candidates: Vec<_> = (terms.iter())
        .filter_map(|term| {
            let (op, operands) = term::decode(egraph, term)?;
            Some(Candidate { op, operands, origin: equalities.origin(term) })
        })
        .collect();
    candidates.sort_by_key(|candidate| candidate.origin.age);
    candidates
}
