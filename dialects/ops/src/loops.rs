//! What unrolling an `nn.repeat` needs, so that its trips are alike and can be rolled again.

use crate::nn::Splat;
use ipu_nn::{DType, Error, Graph, Location, Node, NodeId, Op, Tensor, TensorType};
use itertools::Itertools;

/// A few lines of text can stand for any number of ops.
const MAX_UNROLLED_OPS: usize = 1 << 20;

/// Refuses a loop that would add too many ops to a graph.
pub fn check_unrolled(graph: &Graph, more: usize) -> Result<(), String> {
    (graph.nodes().len() + more <= MAX_UNROLLED_OPS)
        .then_some(())
        .ok_or_else(|| format!("makes a graph of more than {MAX_UNROLLED_OPS} ops"))
}

/// The values of an `each`.
pub struct Sequence {
    members: Vec<NodeId>,
    stack: Option<NodeId>,
    location: Location,
}

impl Sequence {
    /// `location` is the loop's.
    pub fn new(
        graph: &mut Graph,
        members: Vec<NodeId>,
        location: &Location,
    ) -> Result<Self, Error> {
        let members = as_weights(graph, members)?;
        Ok(Self { stack: stacked(graph, &members, location)?, members, location: location.clone() })
    }

    /// What a trip reads.
    pub fn member(&self, graph: &mut Graph, trip: usize) -> Result<NodeId, Error> {
        let Some(stack) = self.stack else { return Ok(self.members[trip]) };
        let index = Tensor::from_i64(TensorType::new(DType::I32, Vec::new()), &[trip as i64]);
        let index = graph.push(Op::Constant(index), &[], &self.location)?;
        graph.push(Op::Gather { axis: 0, partials: None }, &[stack, index], &self.location)
    }
}

/// Only weights can be another buffer in each trip. Other values become the rows of one tensor.
fn stacked(
    graph: &mut Graph,
    members: &[NodeId],
    location: &Location,
) -> Result<Option<NodeId>, Error> {
    let (known, ty) = (graph.known_ahead(), graph[members[0]].ty.clone());
    let can_be_looked_up = ty.dtype.has_arithmetic() && ty.rank() < ipu_nn::MAX_RANK;
    if members.iter().all(|&it| known[it])
        || members.iter().all_equal()
        || graph.is_planned()
        || !can_be_looked_up
    {
        return Ok(None);
    }
    let shape = [&[1], &ty.shape[..]].concat();
    let rows: Vec<_> = members
        .iter()
        .map(|&it| graph.push(Op::Reshape { shape: shape.clone() }, &[it], location))
        .try_collect()?;
    graph.push(Op::Concat { axis: 0 }, &rows, location).map(Some)
}

/// A constant of one float is folded into code, which trips with different ones could not share.
fn as_weights(graph: &mut Graph, members: Vec<NodeId>) -> Result<Vec<NodeId>, Error> {
    if members.iter().map(|&it| &graph[it].op).all_equal() {
        return Ok(members);
    }
    let as_weight = |id: NodeId| match graph[id].clone() {
        Node { op: Op::Constant(value), ty, location, .. }
            if ty.elements() == 1 && matches!(ty.dtype, DType::F16 | DType::F32) =>
        {
            graph.push(Splat::of(value.to_f32()[0], &ty), &[], &location)
        }
        _ => Ok(id),
    };
    members.into_iter().map(as_weight).collect()
}
