//! Rebuilds a graph with the chosen types, and the fewest casts.

use ipu_nn::{DType, Error, Graph, Location, MAX_INLINE_BYTES, NodeId, Op, Output};
use std::collections::{BTreeSet, HashMap};

/// `types[id]` is what node `id` takes its float operands as. Casts ignore it, and so do
/// the products in `quantised`, which gives a type for each operand. Those in `wide` get f32 sums.
pub fn retype(
    graph: &Graph,
    types: &[DType],
    quantised: &HashMap<NodeId, [DType; 2]>,
    wide: &BTreeSet<NodeId>,
) -> Result<Graph, Error> {
    let mut builder = Builder { graph: graph.emptied(), ..Builder::default() };
    let mut new_ids: Vec<NodeId> = Vec::with_capacity(types.len());
    for (id, node) in graph.nodes().iter().enumerate() {
        let mut operands: Vec<_> = node.operands.iter().map(|&operand| new_ids[operand]).collect();
        new_ids.push(match node.op {
            // Widening changes no value, so it waits for a user that needs it.
            Op::Cast(DType::F32) if builder.is_retypable(operands[0]) => operands[0],
            Op::Cast(to) => builder.convert(operands[0], to, Some(&node.location))?,
            _ => {
                for (position, operand) in operands.iter_mut().enumerate() {
                    let dtype = quantised.get(&id).map_or(types[id], |pair| pair[position]);
                    if builder.is_retypable(*operand) {
                        *operand = builder.convert(*operand, dtype, None)?;
                    }
                }
                let mut op = node.op.clone();
                if let Op::Contract { wide: is_wide, .. } = &mut op {
                    *is_wide = wide.contains(&id);
                }
                builder.graph.push(op, &operands, &node.location)?
            }
        });
    }
    for output in &graph.outputs {
        let node = builder.convert(new_ids[output.node], graph[output.node].ty.dtype, None)?;
        builder.graph.outputs.push(Output { name: output.name.clone(), node });
    }
    Ok(builder.graph.pruned())
}

#[derive(Default)]
struct Builder {
    graph: Graph,
    conversions: HashMap<(NodeId, DType), NodeId>,
}

impl Builder {
    /// What the model already has in f8 stays so.
    fn is_retypable(&self, value: NodeId) -> bool {
        matches!(self.graph[value].ty.dtype, DType::F16 | DType::F32)
    }

    /// `value` as `dtype`. A new node is named after `value` unless `location` is given.
    fn convert(
        &mut self,
        value: NodeId,
        dtype: DType,
        location: Option<&Location>,
    ) -> Result<NodeId, Error> {
        let node = &self.graph[value];
        if node.ty.dtype == dtype {
            return Ok(value);
        }
        if let Some(&converted) = self.conversions.get(&(value, dtype)) {
            return Ok(converted);
        }
        let location = location.unwrap_or(&node.location).clone();
        let converted = match &node.op {
            Op::Constant(tensor) if node.ty.elements() * dtype.bytes() <= MAX_INLINE_BYTES => {
                self.graph.push(Op::Constant(tensor.cast(dtype)), &[], &location)?
            }
            _ => self.graph.push(Op::Cast(dtype), &[value], &location)?,
        };
        self.conversions.insert((value, dtype), converted);
        Ok(converted)
    }
}
