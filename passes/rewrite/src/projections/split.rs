//! Takes apart a product whose columns are only used in slices, so that rules can see each part.

use super::{Projection, Survey};
use crate::Scope;
use crate::copier::Copier;
use ipu_nn::{Binary, Error, Graph, NodeId, Op};
use std::ops::Range;

/// How a value follows from a projection, keeping its last axis.
struct Source<'a> {
    projection: Projection<'a>,
    axis_of_weight: usize,
    /// The sum, and its bias.
    bias: Option<(NodeId, NodeId)>,
}

/// The new graph, and how many slices became products.
pub fn split(graph: &Graph, scope: &Scope) -> Result<(Graph, usize), Error> {
    let (survey, mut copier) = (Survey::new(graph), Copier::new(graph));
    let mut count = 0;
    for (id, node) in graph.nodes().iter().enumerate() {
        let found =
            columns(graph, id).and_then(|it| Some((it, source(&survey, node.operands[0])?)));
        match found.filter(|(_, source)| !scope.is_pinned(&graph[source.projection.node])) {
            Some((range, source)) => {
                copier.copies[id] = Some(part(&survey, &mut copier, id, range, &source)?);
                count += 1;
            }
            None => drop(copier.copy(id)?),
        }
    }
    Ok((copier.finish()?, count))
}

/// What `id` takes of its operand's last axis, if it is a slice of that axis alone.
fn columns(graph: &Graph, id: NodeId) -> Option<Range<usize>> {
    let Op::Slice { starts, steps, shape } = &graph[id].op else { return None };
    let (&width, outer) = shape.split_last()?;
    let is_plain = steps.iter().all(|&step| step == 1)
        && graph[graph[id].operands[0]].ty.shape.starts_with(outer);
    is_plain.then(|| starts[outer.len()]..starts[outer.len()] + width)
}

fn source<'a>(survey: &Survey<'a>, sliced: NodeId) -> Option<Source<'a>> {
    let graph = survey.graph;
    let width = *graph[sliced].ty.shape.last()?;
    let mut used = 0;
    for &user in &survey.users[sliced] {
        used += columns(graph, user).filter(|_| user != sliced)?.len();
    }
    let private = |id: NodeId| {
        Some(id)
            .filter(|&id| survey.users[id].len() == 1 && graph[id].ty.shape.last() == Some(&width))
    };
    let mut id = Some(sliced).filter(|_| used <= width)?;
    while matches!(graph[id].op, Op::Reshape { .. }) {
        id = private(graph[id].operands[0])?;
    }
    let (product, bias) = match survey.biased(id) {
        Some((product, bias)) => (private(product)?, Some((id, bias))),
        None => (id, None),
    };
    let projection = survey.projection(product)?;
    let axis_of_weight = projection.axis_of_weight(graph[product].ty.rank() - 1)?;
    Some(Source { projection, axis_of_weight, bias })
}

fn part(
    survey: &Survey,
    copier: &mut Copier,
    slice: NodeId,
    range: Range<usize>,
    source: &Source,
) -> Result<NodeId, Error> {
    let (graph, projection) = (survey.graph, source.projection);
    let (x, weight) = (copier.copy(projection.x)?, copier.copy(projection.weight)?);
    let weight = copier.slice(weight, source.axis_of_weight, range.clone(), projection.weight)?;
    let op = graph[projection.node].op.clone();
    let mut value = copier.push(op, &projection.operands(x, weight), projection.node)?;
    if let Some((sum, bias)) = source.bias {
        let mut part = copier.copy(bias)?;
        if let Some(axis) = survey.axis_of_bias(bias, sum, graph[sum].ty.rank() - 1) {
            part = copier.slice(part, axis, range, bias)?;
        }
        value = copier.push(Op::Binary(Binary::Add), &[value, part], sum)?;
    }
    if copier.new[value].ty == graph[slice].ty {
        return Ok(value);
    }
    copier.push(Op::Reshape { shape: graph[slice].ty.shape.clone() }, &[value], slice)
}
