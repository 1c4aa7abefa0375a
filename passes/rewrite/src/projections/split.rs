//! Takes apart a product whose columns are only used in slices, so that rules can see each part.

use super::Survey;
use crate::Scope;
use crate::copier::Copier;
use ipu_nn::{Error, Graph, NodeId, Op};
use itertools::Itertools;
use std::ops::Range;

/// A range of a node, along one axis.
#[derive(Clone)]
struct Part {
    node: NodeId,
    axis: usize,
    range: Range<usize>,
}

/// The new graph, and how many slices became products.
pub fn split(graph: &Graph, scope: &Scope) -> Result<(Graph, usize), Error> {
    let (survey, mut copier) = (Survey::new(graph), Copier::new(graph));
    let mut count = 0;
    for id in 0..graph.nodes().len() {
        let parts = taken_by(graph, id).filter(|part| is_shared_out(&survey, part));
        let parts = parts.and_then(|part| back_to_weight(&survey, part));
        match parts.filter(|parts| !scope.is_pinned(&graph[parts[parts.len() - 2].node])) {
            Some(parts) => {
                copier.copies[id] = Some(compute(&survey, &mut copier, &parts)?);
                count += 1;
            }
            None => drop(copier.copy(id)?),
        }
    }
    Ok((copier.finish()?, count))
}

/// What `id` takes of its operand, if it is a slice of neighbours along one axis.
fn taken_by(graph: &Graph, id: NodeId) -> Option<Part> {
    let node = *graph[id].operands.first()?;
    let (axis, range) = graph[id].op.sliced_range(&graph[node].ty.shape)?;
    Some(Part { node, axis, range })
}

/// Whether only slices along that axis read the node, and they take no more than it has.
fn is_shared_out(survey: &Survey, &Part { node, axis, .. }: &Part) -> bool {
    let taken = |&user: &NodeId| {
        let part = taken_by(survey.graph, user).filter(|it| (it.node, it.axis) == (node, axis))?;
        Some(part.range.len())
    };
    let total: Option<usize> = survey.users[node].iter().map(taken).sum();
    total.is_some_and(|total| total <= survey.graph[node].ty.shape[axis])
}

/// The parts that give `last`, through moves and biases. They end in a product and its weight.
fn back_to_weight(survey: &Survey, last: Part) -> Option<Vec<Part>> {
    let mut parts = vec![last];
    loop {
        let part = parts.last()?.clone();
        if let Some(product) = survey.projection(part.node) {
            parts.push(Part {
                node: product.weight,
                axis: product.axis_of_weight(part.axis)?,
                ..part
            });
            return Some(parts);
        }
        let before = match survey.biased(part.node) {
            Some((node, _)) => Part { node, ..part },
            None => before_move(survey, &part)?,
        };
        parts.push(Some(before).filter(|it| survey.users[it.node].len() == 1)?);
    }
}

/// The same elements of a move's operand, if they are a range of one axis there too.
fn before_move(survey: &Survey, part: &Part) -> Option<Part> {
    let (graph, axis) = (survey.graph, survey.axis_before_move(part.node, part.axis)?);
    let node = graph[part.node].operands[0];
    let (from, to) = (graph[node].ty.shape[axis], graph[part.node].ty.shape[part.axis]);
    let [start, end] = [part.range.start, part.range.end].map(|index| index * from);
    (start.is_multiple_of(to) && end.is_multiple_of(to)).then(|| Part {
        node,
        axis,
        range: start / to..end / to,
    })
}

fn compute(survey: &Survey, copier: &mut Copier, parts: &[Part]) -> Result<NodeId, Error> {
    let of_weight = |copier: &mut Copier, node, axis: Option<usize>, range: &Range<usize>| {
        let whole = copier.copy(node)?;
        axis.map_or(Ok(whole), |axis| copier.slice(whole, axis, range.clone(), node))
    };
    let weight = &parts[parts.len() - 1];
    let mut value = of_weight(copier, weight.node, Some(weight.axis), &weight.range)?;
    for (before, Part { node, axis, range }) in parts.iter().rev().tuple_windows() {
        let operand = |&id: &NodeId| match id {
            _ if id == before.node => Ok(value),
            _ if survey.known[id] => {
                of_weight(copier, id, survey.axis_of_bias(id, *node, *axis), range)
            }
            _ => copier.copy(id),
        };
        let operands: Vec<_> = survey.graph[*node].operands.iter().map(operand).try_collect()?;
        let mut op = survey.graph[*node].op.clone();
        if let Op::Reshape { shape } = &mut op {
            shape[*axis] = range.len();
        }
        value = copier.push(op, &operands, *node)?;
    }
    Ok(value)
}
