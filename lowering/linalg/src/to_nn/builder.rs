//! Adds nn ops to a graph, folding the small ones whose operands are constants.

use crate::to_nn::Fallible;
use ipu_nn::{
    Binary, DType, Graph, Location, MAX_INLINE_BYTES, NodeId, Op, Tensor, TensorType, Unary,
};
use std::collections::HashMap;

#[derive(Default)]
pub struct Builder {
    pub graph: Graph,
    /// Given to each op that is added.
    pub location: Location,
    /// For a tensor that is another among zeros: the other, and where it starts on each axis.
    pub zero_padded: HashMap<NodeId, (NodeId, Vec<usize>)>,
}

impl Builder {
    pub fn dtype(&self, x: NodeId) -> DType {
        self.graph[x].ty.dtype
    }

    pub fn shape(&self, x: NodeId) -> Vec<usize> {
        self.graph[x].ty.shape.clone()
    }

    fn known(&self, x: NodeId) -> Option<&Tensor> {
        if let Op::Constant(tensor) = &self.graph[x].op { Some(tensor) } else { None }
    }

    /// The tensor, if it is a constant of one element.
    pub fn known_scalar(&self, x: NodeId) -> Option<&Tensor> {
        self.known(x).filter(|tensor| tensor.ty().elements() == 1)
    }

    pub fn known_number(&self, x: NodeId) -> Option<f32> {
        self.known_scalar(x).map(|tensor| tensor.to_f32()[0])
    }

    pub fn op(&mut self, op: Op, operands: &[NodeId]) -> Fallible<NodeId> {
        let types: Vec<_> = operands.iter().map(|&id| &self.graph[id].ty).collect();
        let refused = |rule| format!("cannot be converted: nn.{} {rule}", op.mnemonic());
        let is_small = op.result_type(&types).map_err(refused)?.bytes() <= MAX_INLINE_BYTES;
        let values: Option<Vec<_>> = operands.iter().map(|&id| self.known(id)).collect();
        match values {
            Some(values) if is_small && !operands.is_empty() => {
                self.constant(ipu_reference::apply(&op, &values)?)
            }
            _ => self.graph.push(op, operands, &self.location).map_err(|error| error.message),
        }
    }

    pub fn constant(&mut self, tensor: Tensor) -> Fallible<NodeId> {
        self.op(Op::Constant(tensor), &[])
    }

    pub fn number(&mut self, dtype: DType, value: f32) -> Fallible<NodeId> {
        self.constant(Tensor::from_f32(TensorType::new(dtype, []), &[value]))
    }

    pub fn integer(&mut self, dtype: DType, value: i64) -> Fallible<NodeId> {
        self.constant(Tensor::from_i64(TensorType::new(dtype, []), &[value]))
    }

    pub fn unary(&mut self, function: Unary, x: NodeId) -> Fallible<NodeId> {
        self.op(Op::Unary(function), &[x])
    }

    pub fn binary(&mut self, function: Binary, a: NodeId, b: NodeId) -> Fallible<NodeId> {
        match self.recovered(function, a, b) {
            Some((op, x)) => self.op(op, &[x]),
            None => self.op(Op::Binary(function), &[a, b]),
        }
    }

    /// `function(x, value)`, in the type of `x`.
    pub fn with_number(&mut self, function: Binary, x: NodeId, value: f32) -> Fallible<NodeId> {
        let value = self.number(self.dtype(x), value)?;
        self.binary(function, x, value)
    }

    /// `function(value, x)`, in the type of `x`.
    pub fn number_with(&mut self, function: Binary, value: f32, x: NodeId) -> Fallible<NodeId> {
        let value = self.number(self.dtype(x), value)?;
        self.binary(function, value, x)
    }

    pub fn with_integer(&mut self, function: Binary, x: NodeId, value: i64) -> Fallible<NodeId> {
        let value = self.integer(self.dtype(x), value)?;
        self.binary(function, x, value)
    }

    pub fn select(&mut self, condition: NodeId, yes: NodeId, no: NodeId) -> Fallible<NodeId> {
        self.op(Op::Select, &[condition, yes, no])
    }

    pub fn cast(&mut self, x: NodeId, dtype: DType) -> Fallible<NodeId> {
        if self.dtype(x) == dtype { Ok(x) } else { self.op(Op::Cast(dtype), &[x]) }
    }

    pub fn negate(&mut self, x: NodeId) -> Fallible<NodeId> {
        self.with_number(Binary::Mul, x, -1.0)
    }

    pub fn not(&mut self, x: NodeId) -> Fallible<NodeId> {
        self.with_integer(Binary::Equal, x, 0)
    }
}
