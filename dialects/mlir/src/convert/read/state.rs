//! A graph has what its function finds in a state as an input, and what it leaves there as an output.

use super::{Reader, at, id};
use crate::convert::{Operation, read_location, result_of, state, tensor_type};
use ipu_nn::{Error, Op, Output, port_of_state};
use melior::ir::operation::OperationLike;

impl Reader {
    pub(super) fn load_or_store(&mut self, op: Operation) -> Result<(), Error> {
        let name =
            port_of_state(&state::named_by(op).ok_or_else(|| at(op)("needs a state".into()))?);
        let stored = self.stores.iter().position(|it| it.name == name);
        self.state_at.get_or_insert_with(|| read_location(op.location()));
        if let Some(value) = op.operands().next() {
            let output = Output { name, node: self.node(value).map_err(at(op))? };
            match stored {
                Some(earlier) => self.stores[earlier] = output,
                None => self.stores.push(output),
            }
            return Ok(());
        }
        let (result, host) = (result_of(op).map_err(at(op))?, &mut self.program.host);
        let loaded = host.inputs().find(|it| it.0 == name).map(|it| it.1);
        let node = match stored.map(|it| self.stores[it].node).or(loaded) {
            Some(node) => node,
            None => host.push(
                Op::Input { name, ty: tensor_type(result).map_err(at(op))?.0 },
                &[],
                &read_location(op.location()),
            )?,
        };
        self.nodes.insert(id(result), node);
        Ok(())
    }
}
