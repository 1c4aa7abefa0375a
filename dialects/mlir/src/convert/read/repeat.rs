//! A graph holds a repeat unrolled, and a tile program holds its body once.

use super::{Reader, at, id};
use crate::convert::attributes::optional;
use crate::convert::repeat::{self, STEP_SCALES};
use crate::convert::{Operation, Value, buffer_type, name_of, read_location, tensor_type};
use ipu_nn::{DType, Error, Graph, Location, Node, NodeId, Op, Tensor, TensorType};
use ipu_ops::nn::Splat;
use ipu_tile::{Buffer, Carried, Repeat, Storage};
use itertools::Itertools;
use melior::ir::operation::OperationLike;

/// A few lines of text can stand for any number of ops.
const MAX_UNROLLED_OPS: usize = 1 << 20;

/// Only weights can be another buffer in each trip. Other values become the rows of one tensor.
fn stacked(
    graph: &mut Graph,
    members: &[NodeId],
    location: &Location,
) -> Result<Option<NodeId>, Error> {
    let (known, ty) = (graph.known_ahead(), graph[members[0]].ty.clone());
    let can_be_looked_up = matches!(ty.dtype, DType::F16 | DType::F32 | DType::I32 | DType::I64)
        && ty.rank() < ipu_nn::MAX_RANK;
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

fn row_of(
    graph: &mut Graph,
    stack: NodeId,
    row: usize,
    location: &Location,
) -> Result<NodeId, Error> {
    let index = Tensor::from_i64(TensorType::new(DType::I32, Vec::new()), &[row as i64]);
    let index = graph.push(Op::Constant(index), &[], location)?;
    graph.push(Op::Gather { axis: 0, partials: None }, &[stack, index], location)
}

impl Reader {
    pub(super) fn nn_repeat(&mut self, op: Operation) -> Result<(), Error> {
        let parts = repeat::read(op).map_err(at(op))?;
        if self.program.host.nodes().len() + parts.trips * parts.body.len() > MAX_UNROLLED_OPS {
            return Err(at(op)(format!("makes a graph of more than {MAX_UNROLLED_OPS} ops")));
        }
        self.nn_repeat_at.get_or_insert_with(|| read_location(op.location()));
        let mut body = Vec::new();
        for &inner in &parts.body {
            body.push((inner, parts.cast_types(inner).map_err(at(op))?));
        }
        let nodes = |reader: &Self, values: &[Value]| {
            let nodes: Result<Vec<_>, _> = values.iter().map(|&value| reader.node(value)).collect();
            nodes.map_err(at(op))
        };
        let (carried, initial): (Vec<_>, Vec<_>) = parts.carried.iter().copied().unzip();
        let mut last = nodes(self, &initial)?;
        let (location, mut sequences) = (read_location(op.location()), Vec::new());
        for (argument, members) in &parts.sequences {
            let members = nodes(self, members)?;
            let members = as_weights(&mut self.program.host, members)?;
            sequences.push((
                id(*argument),
                stacked(&mut self.program.host, &members, &location)?,
                members,
            ));
        }
        // What the planner rolls with a product in it is found again without this.
        let has_product = parts.body.iter().any(|&inner| name_of(inner) == "nn.contract");
        if !(has_product && self.program.host.is_planned()) {
            let locations = parts.body.iter().map(|inner| read_location(inner.location()));
            self.program.host.written_in_loops.extend(locations);
        }
        for trip in 0..parts.trips {
            self.nodes.extend(carried.iter().map(|&argument| id(argument)).zip(last));
            for (argument, stack, members) in &sequences {
                let member = stack.map_or(Ok(members[trip]), |it| {
                    row_of(&mut self.program.host, it, trip, &location)
                })?;
                self.nodes.insert(*argument, member);
            }
            for (inner, casts) in &body {
                self.nn_op(*inner, casts.as_ref().map(|casts| casts[trip]))?;
            }
            last = nodes(self, &parts.yielded)?;
        }
        for (&result, node) in parts.results.iter().zip(last) {
            let (declared, ty) =
                (tensor_type(result).map_err(at(op))?.0, &self.program.host[node].ty);
            if declared != *ty {
                return Err(at(op)(format!(
                    "yields {ty} in its last trip, but its result is declared as {declared}"
                )));
            }
            self.nodes.insert(id(result), node);
        }
        Ok(())
    }

    pub(super) fn tile_repeat(&mut self, op: Operation) -> Result<(), Error> {
        self.has_tile_ops = true;
        let parts = repeat::read(op).map_err(at(op))?;
        let buffers = |reader: &Self, values: &[Value]| {
            let buffers: Result<Vec<_>, _> =
                values.iter().map(|&value| reader.buffer(value)).collect();
            buffers.map_err(at(op))
        };
        let (first_step, first_buffer) = (self.program.steps.len(), self.program.buffers.len());
        let (carried, initial): (Vec<_>, Vec<_>) = parts.carried.iter().copied().unzip();
        let initial = buffers(self, &initial)?;
        self.buffers.extend(carried.into_iter().map(id).zip(initial.iter().copied()));
        let mut sequences = Vec::new();
        for (argument, members) in &parts.sequences {
            let members = buffers(self, members)?;
            self.buffers.insert(id(*argument), self.program.buffers.len());
            self.program.buffers.push(Buffer {
                ty: buffer_type(*argument).map_err(at(op))?,
                storage: Storage::View(members[0]),
                location: self.program.buffers[members[0]].location.clone(),
            });
            sequences.push(members);
        }
        let mut scales = Vec::new();
        for &inner in &parts.body {
            let (name, step) = (name_of(inner), self.program.steps.len() - first_step);
            let table = optional(inner, STEP_SCALES).map_err(at(inner))?;
            scales.extend(table.filter(|_| name == "tile.compute").map(|table| (step, table)));
            self.tile_op(inner, name.trim_start_matches("tile.")).map_err(at(inner))?;
        }
        let yielded = buffers(self, &parts.yielded)?;
        self.buffers.extend(parts.results.into_iter().map(id).zip(yielded.iter().copied()));
        self.program.repeats.push(Repeat {
            trips: parts.trips,
            steps: first_step..self.program.steps.len(),
            buffers: first_buffer..self.program.buffers.len(),
            sequences,
            carried: initial
                .into_iter()
                .zip(yielded)
                .map(|(initial, next)| Carried { initial, next })
                .collect(),
            scales,
            location: read_location(op.location()),
        });
        Ok(())
    }
}
