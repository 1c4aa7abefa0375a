//! A graph holds a repeat unrolled, and a tile program holds its body once.

use super::{Reader, at, id};
use crate::convert::attributes::optional;
use crate::convert::repeat::{self, STEP_SCALES};
use crate::convert::{Operation, Value, buffer_type, name_of, read_location, tensor_type};
use ipu_nn::Error;
use ipu_ops::{Sequence, check_unrolled};
use ipu_tile::{Buffer, Carried, Repeat, Storage};
use melior::ir::operation::OperationLike;

impl Reader {
    pub(super) fn nn_repeat(&mut self, op: Operation) -> Result<(), Error> {
        let parts = repeat::read(op).map_err(at(op))?;
        check_unrolled(&self.program.host, parts.trips * parts.body.len()).map_err(at(op))?;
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
            sequences
                .push((id(*argument), Sequence::new(&mut self.program.host, members, &location)?));
        }
        // What the planner rolls with a product in it is found again without this.
        let has_product = parts.body.iter().any(|&inner| name_of(inner) == "nn.contract");
        if !(has_product && self.program.host.is_planned()) {
            let locations = parts.body.iter().map(|inner| read_location(inner.location()));
            self.program.host.written_in_loops.extend(locations);
        }
        for trip in 0..parts.trips {
            self.nodes.extend(carried.iter().map(|&argument| id(argument)).zip(last));
            for (argument, sequence) in &sequences {
                self.nodes.insert(*argument, sequence.member(&mut self.program.host, trip)?);
            }
            for (inner, casts) in &body {
                self.nn_op(*inner, casts.as_ref().map(|casts| casts[trip]))?;
            }
            last = nodes(self, &parts.yielded)?;
            for (yielded, results) in &parts.collected {
                self.nodes.insert(id(results[trip]), self.node(*yielded).map_err(at(op))?);
            }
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
