//! ONNX ops that another crate imports.

use crate::builder::Builder;
use crate::call::Call;
use crate::{model::is_standard_domain, proto::NodeProto};
use ipu_nn::{NodeId, Op, Tensor, TensorType};

/// How one ONNX op becomes nn ops.
#[derive(Clone, Copy, Debug)]
pub struct Importer {
    /// Empty for ONNX's own.
    pub domain: &'static str,
    /// As in `CumSum`.
    pub op_type: &'static str,
    /// Gives the node's outputs, or the rule that it breaks. An attribute that it does not read is refused.
    pub import: fn(&mut OnnxNode) -> Result<Vec<NodeId>, String>,
}

impl Importer {
    pub(crate) fn takes(&self, node: &NodeProto) -> bool {
        let are_standard = is_standard_domain(self.domain) && is_standard_domain(&node.domain);
        self.op_type == node.op_type && (are_standard || self.domain == node.domain)
    }
}

/// A node that is being imported, and the graph that it joins.
pub struct OnnxNode<'n, 'm, 'c> {
    pub(crate) builder: &'n mut Builder<'m>,
    pub(crate) call: &'n mut Call<'c>,
}

impl OnnxNode<'_, '_, '_> {
    /// The input at this place, which must be there.
    pub fn operand(&mut self, place: usize) -> Result<NodeId, String> {
        self.call.operand(place)
    }

    /// Of any value.
    pub fn ty(&self, value: NodeId) -> TensorType {
        self.builder.ty(value)
    }

    /// The elements of an input that must not depend on the model's.
    pub fn constant(&mut self, place: usize) -> Result<Tensor, String> {
        self.call
            .known(self.builder, place)?
            .ok_or_else(|| format!("needs a constant as input {place}"))
    }

    /// An integer attribute.
    pub fn int(&mut self, name: &'static str) -> Result<Option<i64>, String> {
        self.call.int(name)
    }

    /// A list of integers.
    pub fn ints(&mut self, name: &'static str) -> Result<Option<Vec<i64>>, String> {
        self.call.ints(name)
    }

    /// A float attribute.
    pub fn float(&mut self, name: &'static str) -> Result<Option<f32>, String> {
        self.call.float(name)
    }

    /// Adds an op, which takes the node's name.
    pub fn push(&mut self, op: Op, operands: &[NodeId]) -> Result<NodeId, String> {
        self.builder.op(op, operands)
    }
}
