//! Reads `nn.load` and `nn.store`.

use super::{Reader, at, id};
use crate::convert::{Operation, read_location, result_of, state, tensor_type};
use ipu_nn::Error;
use melior::ir::operation::OperationLike;

impl Reader {
    pub(super) fn load_or_store(&mut self, op: Operation) -> Result<(), Error> {
        let state = state::named_by(op).ok_or_else(|| at(op)("needs a state".into()))?;
        let location = read_location(op.location());
        self.state_at.get_or_insert_with(|| location.clone());
        if let Some(value) = op.operands().next() {
            let node = self.node(value).map_err(at(op))?;
            self.stores.store(&state, node);
            return Ok(());
        }
        let result = result_of(op).map_err(at(op))?;
        let ty = tensor_type(result).map_err(at(op))?.0;
        let node = self.stores.load(&mut self.program.host, (&state, ty), &location)?;
        self.nodes.insert(id(result), node);
        Ok(())
    }
}
