//! One ONNX node, as its handler sees it.
//!
//! Whatever the handler does not ask for is refused afterwards, so an attribute
//! or an operand from another opset cannot be silently ignored.

use crate::Fallible;
use crate::builder::{Builder, Value};
use crate::functions::Node;
use crate::proto::{Attribute, AttributeType, NodeProto, TensorProto};
use crate::scope::{Scope, Typed};
use ipu_nn::{MAX_ELEMENTS, NodeId, Tensor};
use itertools::Itertools;

pub struct Call<'a> {
    pub opset: i64,
    node: &'a NodeProto,
    whole: &'a Node,
    /// `None` for an optional operand that is left out.
    operands: Vec<Option<Typed>>,
    /// What the node's subgraphs read from outside.
    captured: &'a [Typed],
    operands_read: usize,
    /// An empty operand that the handler has needed a node for.
    pub met_empty: Option<usize>,
    attributes_read: Vec<&'static str>,
    /// The results, if the handler has said what they stand for.
    pub given: Option<Vec<Typed>>,
}

impl<'a> Call<'a> {
    pub fn new(whole: &'a Node, operands: Vec<Option<Typed>>, captured: &'a [Typed]) -> Self {
        Self {
            opset: whole.opset,
            node: &whole.proto,
            whole,
            operands,
            captured,
            operands_read: 0,
            met_empty: None,
            attributes_read: Vec::new(),
            given: None,
        }
    }

    /// Ends a handler whose results are not of its first operand's kind.
    pub fn give(&mut self, results: Vec<Typed>) -> Fallible<Vec<Value>> {
        Ok(self.given.insert(results).iter().map(|it| it.value.clone()).collect())
    }

    /// For the handler of another op, once this one's own operands have been read.
    pub fn replace_operands(&mut self, operands: Vec<Option<NodeId>>) {
        self.operands = operands.into_iter().map(|it| it.map(Typed::from)).collect();
    }

    /// Imports the subgraph `name`, and gives its outputs.
    pub fn body(
        &mut self,
        builder: &mut Builder,
        name: &'static str,
        arguments: Vec<Typed>,
    ) -> Fallible<Vec<Typed>> {
        self.attribute(name, AttributeType::Graph)?;
        let body = self.whole.bodies.iter().find(|it| it.0 == name).ok_or_else(|| absent(name))?;
        let captured =
            self.whole.captures.iter().map(|it| &*it.inner).zip(self.captured.iter().cloned());
        Scope::run_body(builder, &body.1, captured, arguments)
            .map_err(|error| format!("in {name}, {error}"))
    }

    /// An integer attribute that must be there, and be at least 1.
    pub fn count(&mut self, name: &'static str) -> Fallible<usize> {
        self.optional_count(name)?.ok_or_else(|| absent(name))
    }

    /// The same, where 0 is as good as none.
    pub fn optional_count(&mut self, name: &'static str) -> Fallible<Option<usize>> {
        let count =
            extents(&[self.int(name)?.unwrap_or(0)]).map_err(|why| format!("{name}: {why}"))?[0];
        Ok((count > 0).then_some(count))
    }

    /// The attribute `axis`, for an operand of `rank` axes.
    pub fn axis(&mut self, default: i64, rank: usize) -> Fallible<usize> {
        resolve_axis(self.int("axis")?.unwrap_or(default), rank)
    }

    /// Refuses an attribute unless it has the value that changes nothing.
    pub fn only(&mut self, name: &'static str, usual: i64) -> Fallible<()> {
        match self.int(name)? {
            Some(other) if other != usual => Err(format!("{name}={other} is not supported")),
            _ => Ok(()),
        }
    }

    /// Refuses an optional operand that comes before one that is read.
    pub fn without(&mut self, index: usize) -> Fallible<()> {
        match self.optional_value(index) {
            Some(_) => Err(format!("the operand {:?} is not supported", self.node.input[index])),
            None => Ok(()),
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

    pub fn strings(&mut self, name: &'static str) -> Fallible<Option<Vec<String>>> {
        let text = |bytes: &bytes::Bytes| String::from_utf8_lossy(bytes).into_owned();
        Ok(self
            .attribute(name, AttributeType::Strings)?
            .map(|found| found.strings.iter().map(text).collect()))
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
        self.typed(index).map(|it| it.value)
    }

    /// An operand, with what it stands for.
    pub fn typed(&mut self, index: usize) -> Option<Typed> {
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
            Ok(Some(found)) if !found.ref_attr_name.is_empty() => Err(format!(
                "the attribute {name:?} refers to a function's, which is not supported here"
            )),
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

pub fn absent(attribute: &str) -> String {
    format!("the attribute {attribute:?} is missing")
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
