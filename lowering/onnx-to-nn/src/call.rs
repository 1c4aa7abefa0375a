//! One ONNX node, as its handler sees it.
//!
//! Whatever the handler does not ask for is refused afterwards, so an attribute
//! or an operand from another opset cannot be silently ignored.

use crate::Fallible;
use crate::builder::{Builder, Value};
use crate::proto::{Attribute, AttributeType, NodeProto, TensorProto};
use ipu_nn::{MAX_ELEMENTS, NodeId, Tensor};
use itertools::Itertools;

pub struct Call<'a> {
    pub opset: i64,
    node: &'a NodeProto,
    /// `None` for an optional operand that is left out.
    operands: Vec<Option<Value>>,
    operands_read: usize,
    /// An empty operand that the handler has needed a node for.
    pub met_empty: Option<usize>,
    attributes_read: Vec<&'static str>,
}

impl<'a> Call<'a> {
    pub fn new(node: &'a NodeProto, operands: Vec<Option<Value>>, opset: i64) -> Self {
        Self {
            opset,
            node,
            operands,
            operands_read: 0,
            met_empty: None,
            attributes_read: Vec::new(),
        }
    }

    pub fn operand_count(&self) -> usize {
        self.operands.len()
    }

    pub fn result_count(&self) -> usize {
        self.node.output.len()
    }

    /// Whether the model names the result at `index`.
    pub fn wants_result(&self, index: usize) -> bool {
        self.node.output.get(index).is_some_and(|name| !name.is_empty())
    }

    /// An operand that may be empty.
    pub fn value(&mut self, index: usize) -> Fallible<Value> {
        self.optional_value(index).ok_or_else(|| missing(index))
    }

    pub fn operand(&mut self, index: usize) -> Fallible<NodeId> {
        self.optional_operand(index)?.ok_or_else(|| missing(index))
    }

    pub fn optional_operand(&mut self, index: usize) -> Fallible<Option<NodeId>> {
        let node = self.optional_value(index).map(|value| value.node(&self.node.input[index]));
        node.transpose().inspect_err(|_| self.met_empty = Some(index))
    }

    /// An operand that fixes the result's shape, so must be known now. It may be empty.
    pub fn known(&mut self, builder: &Builder, index: usize) -> Fallible<Option<Tensor>> {
        match self.optional_value(index) {
            None => Ok(None),
            Some(Value::Empty(ty)) => Ok(Some(Tensor::from_bytes(ty, Vec::new()))),
            Some(Value::Node(id)) => builder.evaluate(id)?.map(Some).ok_or_else(|| {
                let name = &self.node.input[index];
                format!("{name:?} must be known at compile time, because shapes are static")
            }),
        }
    }

    /// A [`Self::known`] operand of one element.
    pub fn known_scalar(&mut self, builder: &Builder, index: usize) -> Fallible<Option<Tensor>> {
        match self.known(builder, index)? {
            Some(tensor) if tensor.ty().elements() != 1 => Err(format!(
                "{:?} must be one value, but is {}",
                self.node.input[index],
                tensor.ty()
            )),
            known => Ok(known),
        }
    }

    /// A [`Self::known`] list of integers.
    pub fn known_ints(&mut self, builder: &Builder, index: usize) -> Fallible<Option<Vec<i64>>> {
        let Some(tensor) = self.known(builder, index)? else { return Ok(None) };
        let (name, ty) = (&self.node.input[index], tensor.ty());
        if ty.elements() > 0 && (!ty.dtype.is_signed_integer() || ty.rank() > 1) {
            return Err(format!("{name:?} must be a list of integers, but is {ty}"));
        }
        Ok(Some(tensor.to_i64()))
    }

    /// A [`Self::known`] list of extents, which must be there.
    pub fn known_extents(&mut self, builder: &Builder, index: usize) -> Fallible<Vec<usize>> {
        extents(&self.known_ints(builder, index)?.ok_or_else(|| missing(index))?)
    }

    /// The attribute `name`, which became the operand at `index` in opset `since`.
    pub fn moved_ints(
        &mut self,
        builder: &Builder,
        name: &'static str,
        index: usize,
        since: i64,
    ) -> Fallible<Option<Vec<i64>>> {
        if self.opset < since { self.ints(name) } else { self.known_ints(builder, index) }
    }

    pub fn int(&mut self, name: &'static str) -> Fallible<Option<i64>> {
        Ok(self.attribute(name, AttributeType::Int)?.map(|found| found.i))
    }

    pub fn flag(&mut self, name: &'static str, default: bool) -> Fallible<bool> {
        Ok(self.int(name)?.map_or(default, |value| value != 0))
    }

    pub fn ints(&mut self, name: &'static str) -> Fallible<Option<Vec<i64>>> {
        Ok(self.attribute(name, AttributeType::Ints)?.map(|found| found.ints.clone()))
    }

    pub fn float(&mut self, name: &'static str) -> Fallible<Option<f32>> {
        Ok(self.attribute(name, AttributeType::Float)?.map(|found| found.f))
    }

    pub fn floats(&mut self, name: &'static str) -> Fallible<Option<&'a [f32]>> {
        Ok(self.attribute(name, AttributeType::Floats)?.map(|found| &found.floats[..]))
    }

    pub fn string(&mut self, name: &'static str) -> Fallible<Option<String>> {
        let found = self.attribute(name, AttributeType::String)?;
        Ok(found.map(|found| String::from_utf8_lossy(&found.s).into_owned()))
    }

    pub fn tensor(&mut self, name: &'static str) -> Fallible<Option<&'a TensorProto>> {
        Ok(self.attribute(name, AttributeType::Tensor)?.and_then(|found| found.t.as_ref()))
    }

    /// Accepts an attribute that cannot affect the result.
    pub fn ignore(&mut self, name: &'static str) {
        self.attributes_read.push(name);
    }

    pub fn refuse_unread(&self) -> Fallible<()> {
        let opset = self.opset;
        let mut attributes = self.node.attribute.iter().map(|attribute| attribute.name.as_str());
        if let Some(name) = attributes.find(|name| !self.attributes_read.contains(name)) {
            return Err(format!("the attribute {name:?} is not supported in opset {opset}"));
        }
        match self.node.input.iter().skip(self.operands_read).find(|name| !name.is_empty()) {
            Some(name) => Err(format!("the operand {name:?} is one too many in opset {opset}")),
            None => Ok(()),
        }
    }

    pub fn optional_value(&mut self, index: usize) -> Option<Value> {
        self.operands_read = self.operands_read.max(index + 1);
        self.operands.get(index).cloned().flatten()
    }

    fn attribute(
        &mut self,
        name: &'static str,
        kind: AttributeType,
    ) -> Fallible<Option<&'a Attribute>> {
        self.attributes_read.push(name);
        let named = self.node.attribute.iter().filter(|attribute| attribute.name == name);
        match named.at_most_one() {
            Err(_) => Err(format!("the attribute {name:?} is given twice")),
            Ok(Some(found)) if !found.kind().serves_as(kind) => {
                Err(format!("the attribute {name:?} must have the type {kind:?}"))
            }
            Ok(found) => Ok(found),
        }
    }
}

/// Resolves an axis that may count from the end.
pub fn resolve_axis(axis: i64, rank: usize) -> Fallible<usize> {
    let count = rank as i64;
    if !(-count..count).contains(&axis) {
        return Err(format!("axis {axis} is out of range for a tensor of rank {rank}"));
    }
    Ok(axis.rem_euclid(count) as usize)
}

/// Resolves a list of distinct axes, keeping their order.
pub fn resolve_axes(axes: &[i64], rank: usize) -> Fallible<Vec<usize>> {
    let resolved: Vec<_> = axes.iter().map(|&axis| resolve_axis(axis, rank)).try_collect()?;
    if !resolved.iter().all_unique() {
        return Err(format!("the axes {axes:?} name one axis twice"));
    }
    Ok(resolved)
}

pub fn missing(operand: usize) -> String {
    format!("operand {operand} is missing")
}

/// Checks that each value could be the extent of an axis, or is 0.
pub fn extents(values: &[i64]) -> Fallible<Vec<usize>> {
    let extent = |&value: &i64| {
        let extent = usize::try_from(value).ok().filter(|&extent| extent <= MAX_ELEMENTS);
        extent.ok_or_else(|| format!("{value} is not from 0 to {MAX_ELEMENTS}"))
    };
    values.iter().map(extent).collect()
}
