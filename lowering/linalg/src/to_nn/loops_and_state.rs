//! `nn.repeat`, `nn.load` and `nn.store` among upstream's ops. A loop is converted trip by trip.

use crate::to_nn::{Fallible, function::Converter, movement::Lazy};
use ipu_ops::{Sequence, check_unrolled};
use ipu_upstream::{Attribute, Operation, ValueId};
use itertools::Itertools;

fn state_of(op: &Operation) -> Fallible<&str> {
    match op.attributes.get("symbol") {
        Some(Attribute::Symbol(name)) => Ok(name),
        _ => Err("needs a state".into()),
    }
}

impl<'f> Converter<'f> {
    pub fn load(&mut self, op: &Operation) -> Fallible<Lazy> {
        let state = (state_of(op)?, self.result_type(op)?);
        let node = self.stores.load(&mut self.builder.graph, state, &op.location);
        Ok(self.builder.whole(node.map_err(|error| error.message)?))
    }

    pub fn store(&mut self, op: &Operation) -> Fallible<()> {
        let node = self.node(op.operand(0)?)?;
        self.stores.store(state_of(op)?, node);
        Ok(())
    }

    /// Its counts have been checked against its operands.
    pub fn repeat(&mut self, op: &'f Operation) -> Fallible<Vec<(ValueId, Lazy)>> {
        let (trips, carried) = (op.integer("trips")? as usize, op.integer("carried")? as usize);
        let (body, operands) = (&op.blocks[0], self.nodes(&op.operands)?);
        if body.ops.iter().any(|inner| inner.attributes.contains_key("nn.scales")) {
            return Err("cannot have f8 scales beside upstream's ops".into());
        }
        if op.attributes.contains_key("nn.collected") {
            return Err("cannot collect results beside upstream's ops".into());
        }
        let graph = &mut self.builder.graph;
        let sequences = operands[carried..].chunks(trips);
        let sequences = sequences.map(|it| Sequence::new(graph, it.to_vec(), &op.location));
        let sequences: Vec<_> = sequences.try_collect().map_err(|error| error.message)?;
        let mut last = operands[..carried].to_vec();
        for trip in 0..trips {
            let (graph, start) = (&mut self.builder.graph, last[..carried].to_vec());
            let before = graph.nodes().len();
            let members = sequences.iter().map(|it| it.member(graph, trip));
            let members: Vec<_> = members.try_collect().map_err(|error| error.message)?;
            for (&argument, node) in body.arguments.iter().zip(start.into_iter().chain(members)) {
                self.values.insert(argument, self.builder.whole(node));
            }
            let yielded = &self.block(body)?.operands;
            last = self.nodes(yielded)?;
            self.culprit = Some(op);
            let graph = &mut self.builder.graph;
            check_unrolled(graph, (graph.nodes().len() - before) * (trips - trip - 1))?;
            let locations = graph.nodes()[before..].iter().map(|it| it.location.clone());
            graph.written_in_loops.extend(locations.collect_vec());
        }
        Ok(op
            .results
            .iter()
            .copied()
            .zip(last.into_iter().map(|it| self.builder.whole(it)))
            .collect())
    }
}
