//! Writes a model of one node, so that any op can be tried on its own.

use crate::element_type::code_of;
use crate::model::OPSETS;
use crate::proto::*;
use ipu_nn::{Tensor, TensorType};
use prost::Message;

pub struct OneNode<'a> {
    pub op: &'a str,
    /// Without one, the newest that is supported.
    pub opset: Option<i64>,
    pub attributes: Vec<(&'a str, AttributeValue)>,
    pub operands: Vec<(&'a str, Operand)>,
    pub outputs: Vec<&'a str>,
}

pub enum Operand {
    Input(TensorType),
    Constant(Tensor),
    /// An optional operand that is left out.
    Absent,
}

/// Integers also serve where the op wants floats.
pub enum AttributeValue {
    Int(i64),
    Float(f32),
    Ints(Vec<i64>),
    Floats(Vec<f32>),
    Text(String),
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
        ModelProto { graph: Some(graph), opset_import, functions: Vec::new() }.encode_to_vec()
    }
}
