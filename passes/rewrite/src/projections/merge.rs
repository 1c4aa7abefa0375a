//! Joins neighbouring products of one value into one product, and slices its result.

use super::{Projection, Survey};
use crate::Scope;
use crate::copier::Copier;
use crate::cost::Cost;
use ipu_nn::{Binary, Error, Graph, NodeId, Op};

/// A plan holds copies and partial sums too, so a merged product needs this many times its
/// result to be spare.
const ROOM_PER_RESULT: f64 = 16.0;

/// Projections that differ only along one axis of their weights.
struct Group<'a> {
    members: &'a [Projection<'a>],
    /// The axis of the first member's result, and of every weight.
    axis: usize,
    axis_of_weight: usize,
    /// Each member's sum and bias, and the axis to join the biases along.
    biases: Option<(Vec<(NodeId, NodeId)>, usize)>,
}

/// The new graph, and how many groups were merged.
pub fn merge(graph: &Graph, scope: &Scope) -> Result<(Graph, usize), Error> {
    let survey = Survey::new(graph);
    // With any other product between two, a merged result would live long, or cross layers.
    let products = graph.nodes().iter().enumerate();
    let products =
        products.filter(|(id, it)| matches!(it.op, Op::Contract { .. }) && !survey.known[*id]);
    let mut runs: Vec<Vec<Projection>> = vec![Vec::new()];
    for (id, node) in products {
        let next = survey.projection(id).filter(|_| !scope.is_pinned(node));
        let run = runs.last_mut().expect("there is always a run");
        match next {
            Some(next) if run.first().is_some_and(|it| are_alike(it, &next)) => run.push(next),
            _ => runs.push(next.into_iter().collect()),
        }
    }
    let room = spare_bytes(&survey, scope);
    let groups = runs.iter().filter(|run| run.len() > 1).filter_map(|run| group(&survey, run));
    let groups: Vec<_> = groups.filter(|group| pays(&survey, group, scope, room)).collect();

    let mut copier = Copier::new(graph);
    let mut pending = groups.iter().peekable();
    for id in 0..graph.nodes().len() {
        if let Some(group) = pending.next_if(|group| group.members[0].node == id) {
            emit(&mut copier, group)?;
        }
        copier.copy(id)?;
    }
    Ok((copier.finish()?, groups.len()))
}

fn are_alike(a: &Projection, b: &Projection) -> bool {
    (a.x, a.side, a.axes.lhs(), a.axes.rhs()) == (b.x, b.side, b.axes.lhs(), b.axes.rhs())
        && a.axes.result().iter().all(|label| b.axes.result().contains(label))
        && a.axes.result().len() == b.axes.result().len()
}

/// Joins along the outermost axis that will do: attention's heads.
fn group<'a>(survey: &Survey, members: &'a [Projection]) -> Option<Group<'a>> {
    let (graph, first) = (survey.graph, &members[0]);
    let can_join = |values: &[NodeId], axis: usize| {
        let types: Vec<_> = values.iter().map(|&id| &graph[id].ty).collect();
        Op::Concat { axis }.result_type(&types).is_ok()
    };
    let weights: Vec<_> = members.iter().map(|it| it.weight).collect();
    let axes =
        (0..first.axes.result().len()).filter_map(|it| Some((it, first.axis_of_weight(it)?)));
    let (axis, axis_of_weight) =
        axes.filter(|it| can_join(&weights, it.1)).min_by_key(|it| it.1)?;

    let bias_of = |member: &Projection| {
        let &[sum] = &survey.users[member.node][..] else { return None };
        let (_, bias) = survey.biased(sum).filter(|_| member.axes == first.axes)?;
        survey.axis_of_bias(bias, sum, axis).map(|_| (sum, bias))
    };
    let biases = members.iter().map(bias_of).collect::<Option<Vec<_>>>().and_then(|biases| {
        let along = survey.axis_of_bias(biases[0].1, biases[0].0, axis)?;
        let values: Vec<_> = biases.iter().map(|it| it.1).collect();
        can_join(&values, along).then_some((biases, along))
    });
    Some(Group { members, axis, axis_of_weight, biases })
}

/// What a tile has left once it holds the weights and as much code as it can.
fn spare_bytes(survey: &Survey, scope: &Scope) -> f64 {
    let (chip, memory) = (&scope.chip, &scope.chip.target.memory);
    let is_resident = |id: &NodeId| {
        survey.known[*id] && survey.users[*id].iter().any(|&user| !survey.known[user])
    };
    let weights = (0..survey.known.len()).filter(is_resident);
    let weights: f64 = weights.map(|id| chip.bytes_per_tile(&survey.graph[id].ty)).sum();
    let code = memory.executable.range.end.saturating_sub(memory.usable.start);
    memory.usable.len() as f64 - f64::from(code) - weights
}

fn pays(survey: &Survey, group: &Group, scope: &Scope, room: f64) -> bool {
    let (graph, chip, first) = (survey.graph, &scope.chip, &group.members[0]);
    let extent = |it: &Projection| graph[it.weight].ty.shape[group.axis_of_weight];
    let columns = |it: &Projection| {
        let axes = (0..it.axes.result().len()).filter_map(|axis| it.axis_of_weight(axis));
        axes.map(|axis| graph[it.weight].ty.shape[axis]).product::<usize>()
    };
    // A slice that cuts a panel would have to be shuffled.
    if !group.members.iter().all(|it| columns(it).is_multiple_of(chip.target.amp.columns)) {
        return false;
    }
    let (mut weight, mut result) = (graph[first.weight].ty.clone(), graph[first.node].ty.clone());
    weight.shape[group.axis_of_weight] = group.members.iter().map(extent).sum();
    result.shape[group.axis] = weight.shape[group.axis_of_weight];

    let (x, product) = (&graph[first.x].ty, &graph[first.node].op);
    let cost = |weight, result| {
        let operands = if first.side == 0 { [weight, x] } else { [x, weight] };
        let bias = chip.cost_of_op(&Op::Binary(Binary::Add), &[result, result], result, false);
        chip.cost_of_op(product, &operands, result, false)
            + if group.biases.is_some() { bias } else { 0 }
    };
    let saving = |it: &Projection| {
        let part = &graph[it.node].ty;
        let slice = Op::Slice { starts: Vec::new(), steps: Vec::new(), shape: Vec::new() };
        // If the part is moved to its user anyway, that move takes the slice.
        let moves_it = |&id: &NodeId| !graph[id].op.is_elementwise();
        let is_moved = survey.users[it.node].iter().all(|user| {
            moves_it(user)
                || survey.biased(*user).is_some() && survey.users[*user].iter().all(moves_it)
        });
        let slicing = if is_moved { 0 } else { chip.cost_of_op(&slice, &[&result], part, false) };
        cost(&graph[it.weight].ty, part) - slicing
    };
    ROOM_PER_RESULT * chip.bytes_per_tile(&result) <= room
        && weight.check().and(result.check()).is_ok()
        && (scope.shares_weights
            || cost(&weight, &result) < group.members.iter().map(saving).sum::<Cost>())
}

fn emit(copier: &mut Copier, group: &Group) -> Result<(), Error> {
    let (graph, first) = (copier.old, &group.members[0]);
    let join = |copier: &mut Copier, values: Vec<NodeId>, axis| {
        let copies = values.iter().map(|&id| copier.copy(id)).collect::<Result<Vec<_>, _>>()?;
        copier.push(Op::Concat { axis }, &copies, values[0])
    };
    let weights = group.members.iter().map(|it| it.weight).collect();
    let (x, weight) = (copier.copy(first.x)?, join(copier, weights, group.axis_of_weight)?);
    let product = graph[first.node].op.clone();
    let mut whole = copier.push(product, &first.operands(x, weight), first.node)?;
    if let Some((biases, axis)) = &group.biases {
        let bias = join(copier, biases.iter().map(|it| it.1).collect(), *axis)?;
        whole = copier.push(Op::Binary(Binary::Add), &[whole, bias], biases[0].0)?;
    }
    let mut start = 0;
    for (index, member) in group.members.iter().enumerate() {
        let replaced = group.biases.as_ref().map_or(member.node, |(biases, _)| biases[index].0);
        let end = start + graph[member.weight].ty.shape[group.axis_of_weight];
        let mut part = copier.slice(whole, group.axis, start..end, replaced)?;
        if member.axes != first.axes {
            let axis = |label| first.axes.result().iter().position(|it| it == label);
            let permutation = member.axes.result().iter().filter_map(axis).collect();
            part = copier.push(Op::Transpose { permutation }, &[part], replaced)?;
        }
        (copier.copies[replaced], start) = (Some(part), end);
    }
    Ok(())
}
