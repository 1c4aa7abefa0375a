//! Writes a model of one node, so that any op can be tried on its own.

use crate::element_type::code_of;
use crate::model::OPSETS;
use crate::proto::*;
use ipu_nn::{Tensor, TensorType};
use prost::Message;

/// An ONNX model that is a single node.
pub struct OneNode<'a> {
    /// Its ONNX type, such as `Softmax`. The node has the same name.
    pub op: &'a str,
    /// Without one, the newest that is supported.
    pub opset: Option<i64>,
    /// Each with its ONNX name.
    pub attributes: Vec<(&'a str, AttributeValue)>,
    /// Each with a name for its tensor, in the op's order.
    pub operands: Vec<(&'a str, Operand)>,
    /// A name for each result. All are outputs of the model.
    pub outputs: Vec<&'a str>,
}

/// Where an operand of a [`OneNode`] comes from.
pub enum Operand {
    /// An input of the model, given at run time.
    Input(TensorType),
    /// An initializer, stored in the model.
    Constant(Tensor),
    /// An optional operand that is left out.
    Absent,
}

/// Integers also serve where the op wants floats.
pub enum AttributeValue {
    /// It serves as an `INT` or a `FLOAT`.
    Int(i64),
    /// ONNX's `FLOAT`.
    Float(f32),
    /// They serve as `INTS` or `FLOATS`.
    Ints(Vec<i64>),
    /// ONNX's `FLOATS`.
    Floats(Vec<f32>),
    /// ONNX's `STRING`.
    Text(String),
    /// ONNX's `TENSOR`, stored as raw data.
    Tensor(Tensor),
}

fn stored(name: &str, tensor: &Tensor) -> TensorProto {
    TensorProto {
        name: name.into(),
        dims: tensor.ty().shape.iter().map(|&extent| extent as i64).collect(),
        data_type: code_of(tensor.ty().dtype),
        raw_data: tensor.bytes().clone(),
        ..Default::default()
    }
}

fn declared(name: &str, ty: &TensorType) -> ValueInfo {
    let dimension = |&extent| Dimension { dim_value: Some(extent as i64), ..Default::default() };
    let shape = Some(ShapeProto { dim: ty.shape.iter().map(dimension).collect() });
    let tensor_type = Some(TensorTypeProto { elem_type: code_of(ty.dtype), shape });
    ValueInfo { name: name.into(), ty: Some(TypeProto { tensor_type }) }
}

fn attribute((name, value): &(&str, AttributeValue)) -> Attribute {
    let of = |kind: AttributeType| Attribute {
        name: name.to_string(),
        kind: kind.into(),
        ..Default::default()
    };
    match value {
        &AttributeValue::Int(i) => Attribute { i, f: i as f32, ..of(AttributeType::IntOrFloat) },
        &AttributeValue::Float(f) => Attribute { f, ..of(AttributeType::Float) },
        AttributeValue::Ints(ints) => {
            let floats = ints.iter().map(|&int| int as f32).collect();
            Attribute { ints: ints.clone(), floats, ..of(AttributeType::IntsOrFloats) }
        }
        AttributeValue::Floats(floats) => {
            Attribute { floats: floats.clone(), ..of(AttributeType::Floats) }
        }
        AttributeValue::Text(text) => {
            Attribute { s: text.clone().into(), ..of(AttributeType::String) }
        }
        AttributeValue::Tensor(tensor) => {
            Attribute { t: Some(stored(name, tensor)), ..of(AttributeType::Tensor) }
        }
    }
}

impl OneNode<'_> {
    /// A file for [`import`](crate::import).
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut graph = GraphProto::default();
        let mut node =
            NodeProto { name: self.op.into(), op_type: self.op.into(), ..Default::default() };
        for (name, operand) in &self.operands {
            node.input.push(if matches!(operand, Operand::Absent) { "" } else { name }.into());
            match operand {
                Operand::Input(ty) => graph.input.push(declared(name, ty)),
                Operand::Constant(tensor) => graph.initializer.push(stored(name, tensor)),
                Operand::Absent => {}
            }
        }
        for &name in &self.outputs {
            node.output.push(name.into());
            graph.output.push(ValueInfo { name: name.into(), ty: None });
        }
        node.attribute = self.attributes.iter().map(attribute).collect();
        graph.node.push(node);
        let version = self.opset.unwrap_or(*OPSETS.end());
        let opset_import = vec![OperatorSetId { domain: String::new(), version }];
        ModelProto { ir_version: 0, graph: Some(graph), opset_import, functions: Vec::new() }
            .encode_to_vec()
    }
}
