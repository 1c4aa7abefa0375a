//! Joins a graph that was cut at foreign ops to copies of those ops.

use super::{Writer, at};
use crate::convert::read::{ValueId, id, names, only_block};
use crate::convert::{Operation, Value, foreign, operations};
use crate::ffi;
use ipu_nn::{Error, Graph, Location, Op};
use melior::ir::operation::OperationLike;
use melior::ir::{BlockLike, ValueLike};
use std::collections::HashMap;

/// What has been written so far.
struct Joined<'c, 'g> {
    graph: &'g Graph,
    nodes: Vec<Option<Value<'c>>>,
    /// By the names of the graph's inputs.
    inputs: HashMap<String, Value<'c>>,
    /// By the values of the old function.
    copies: HashMap<ValueId, Value<'c>>,
}

impl<'c> Writer<'c, '_> {
    /// The foreign ops keep their order, and each of ours comes before the first that needs it.
    pub(super) fn around_foreign(
        &mut self,
        graph: &Graph,
        old: Operation<'c>,
    ) -> Result<(), Error> {
        let (block, unlocated) = (only_block(old)?, at(&Location::Unknown, "func.func"));
        let nodes = vec![None; graph.nodes().len()];
        let mut joined = Joined { graph, nodes, inputs: HashMap::new(), copies: HashMap::new() };
        for (place, name) in names(old, "arg_attrs", "input", block.argument_count())
            .map_err(&unlocated)?
            .into_iter()
            .enumerate()
        {
            let argument: Value = block.argument(place).expect("there is a name for each").into();
            let copy = self.block.add_argument(argument.r#type(), argument.location());
            joined.copies.insert(id(argument), copy);
            joined.inputs.insert(name.clone(), copy);
            self.inputs.push((name, copy));
        }
        let ops: Vec<_> = operations(block).collect();
        let positions: HashMap<_, _> =
            ops.iter().enumerate().map(|(position, op)| (op.to_raw().ptr, position)).collect();
        let (terminator, ops) =
            ops.split_last().ok_or_else(|| unlocated("needs a return".into()))?;
        for (position, &op) in ops.iter().enumerate().filter(|(_, op)| !foreign::is_ours(**op)) {
            for (value, source, result) in foreign::taken_from_ours(op) {
                let name = foreign::cut_name(positions[&source.to_raw().ptr], source, result);
                let copy = self.output(&mut joined, &name)?;
                joined.copies.insert(id(value), copy);
            }
            let copy = self
                .block
                .append_operation(ffi::copy(op, |value| joined.copies.get(&id(value)).copied()));
            for (place, (old, new)) in op.results().zip(copy.results()).enumerate() {
                joined.copies.insert(id(old.into()), new.into());
                joined.inputs.insert(foreign::cut_name(position, op, place), new.into());
            }
        }
        let names =
            names(old, "res_attrs", "output", terminator.operand_count()).map_err(&unlocated)?;
        for (value, name) in terminator.operands().zip(names) {
            let is_in_graph = graph.outputs.iter().any(|output| output.name == name);
            let copy = joined.copies.get(&id(value)).copied().filter(|_| !is_in_graph);
            let value = copy.map_or_else(|| self.output(&mut joined, &name), Ok)?;
            self.outputs.push((name, value));
        }
        Ok(())
    }

    /// Writes what an output needs, unless that has been done.
    fn output(&mut self, joined: &mut Joined<'c, '_>, name: &str) -> Result<Value<'c>, Error> {
        let graph = joined.graph;
        let lost = || {
            Error::invalid(
                &Location::Unknown,
                format!("the pass has lost {name:?}, which a foreign op needs"),
            )
        };
        let wanted = graph
            .outputs
            .iter()
            .find(|output| output.name == name && output.node < graph.nodes().len());
        let wanted = wanted.ok_or_else(lost)?.node;
        for (node, is_needed) in graph.needed_by([wanted]).into_iter().enumerate() {
            if is_needed && joined.nodes[node].is_none() {
                let operands: Vec<_> =
                    graph[node].operands.iter().filter_map(|&it| joined.nodes[it]).collect();
                joined.nodes[node] = Some(match &graph[node].op {
                    Op::Input { name, .. } => *joined.inputs.get(name).ok_or_else(|| {
                        Error::invalid(
                            &graph[node].location,
                            format!("the pass has made {name:?} needed before it exists"),
                        )
                    })?,
                    _ => self.value(graph, node, &operands, None)?,
                });
            }
        }
        joined.nodes[wanted].ok_or_else(lost)
    }
}
