//! Replaces each call of a model-local function with the function's body.

use crate::Fallible;
use crate::model::{Model, standard_opset};
use crate::proto::{Attribute, FunctionProto, NodeProto};
use ipu_nn::{Error, Location};
use std::collections::HashMap;

const MAX_DEPTH: usize = 64;
/// The most nodes that all calls together may stand for, the calls in them included.
const MAX_NODES: usize = 1 << 20;
/// The most bytes of names and attributes that those nodes may take.
const MAX_BYTES: usize = 256 << 20;

/// A node that calls no function.
pub struct Node {
    pub proto: NodeProto,
    /// That of the model, or of the function that the node came from.
    pub opset: i64,
}

/// A function's domain, name and overload.
type Key<'a> = [&'a str; 3];

struct Inliner<'a> {
    functions: HashMap<Key<'a>, &'a FunctionProto>,
    /// The nodes that each function stands for and its depth, or `None` while it is measured.
    sizes: HashMap<Key<'a>, Option<(usize, usize)>>,
    nodes: Vec<Node>,
    calls: usize,
    bytes: usize,
}

pub fn inlined(model: &Model) -> Result<Vec<Node>, Error> {
    let at = |name: &str, why| Error::invalid(&Location::Name(name.into()), why);
    let mut functions = HashMap::new();
    for function in &model.functions {
        let key = [&function.domain, &function.name, &function.overload].map(String::as_str);
        if functions.insert(key, function).is_some() {
            return Err(at(&function.name, "the function is defined twice".into()));
        }
    }
    let mut inliner =
        Inliner { functions, sizes: HashMap::new(), nodes: Vec::new(), calls: 0, bytes: 0 };
    let mut total = 0;
    for node in &model.graph.node {
        total =
            inliner.measure(node, 0).map_err(|why| at(node.label(), why))?.0.saturating_add(total);
        if total > MAX_NODES {
            return Err(at(
                node.label(),
                format!("the functions stand for more than {MAX_NODES} nodes"),
            ));
        }
    }
    for node in &model.graph.node {
        inliner.add(node.clone(), model.opset).map_err(|why| at(node.label(), why))?;
    }
    Ok(inliner.nodes)
}

fn key(node: &NodeProto) -> Key<'_> {
    [&node.domain, &node.op_type, &node.overload].map(String::as_str)
}

impl<'a> Inliner<'a> {
    /// The nodes that `node` stands for if it is a call, and how deep its calls nest.
    fn measure(&mut self, node: &'a NodeProto, depth: usize) -> Fallible<(usize, usize)> {
        let Some(&function) = self.functions.get(&key(node)) else { return Ok((0, 0)) };
        let too_deep = || format!("functions nest more than {MAX_DEPTH} deep");
        let size = match self.sizes.get(&key(node)) {
            Some(&Some(size)) => size,
            Some(None) => return Err(format!("the function {} calls itself", function.name)),
            None if depth == MAX_DEPTH => return Err(too_deep()),
            None => {
                self.sizes.insert(key(node), None);
                let (mut nodes, mut height) = (function.node.len() + function.output.len(), 1);
                for inner in &function.node {
                    let (more, below) = self.measure(inner, depth + 1)?;
                    (nodes, height) = (nodes.saturating_add(more), height.max(below + 1));
                }
                self.sizes.insert(key(node), Some((nodes, height)));
                (nodes, height)
            }
        };
        if depth + size.1 > MAX_DEPTH { Err(too_deep()) } else { Ok(size) }
    }

    fn add(&mut self, call: NodeProto, opset: i64) -> Fallible<()> {
        let Some(&function) = self.functions.get(&key(&call)) else {
            self.nodes.push(Node { proto: call, opset });
            return Ok(());
        };
        let in_function = |why| format!("the function {} {why}", function.name);
        check_call(&call, function).map_err(in_function)?;
        let opset = standard_opset(&function.opset_import).map_err(in_function)?.unwrap_or(opset);
        self.calls += 1;
        let instance = self.calls;
        let given = call.input.iter().map(String::as_str).chain(std::iter::repeat(""));
        let arguments: HashMap<_, _> =
            function.input.iter().map(String::as_str).zip(given).chain([("", "")]).collect();
        let rename = |name: &String| match arguments.get(name.as_str()) {
            Some(&outer) => outer.to_owned(),
            None => format!("{name}#{instance}"),
        };
        let attributes: HashMap<_, _> =
            function.defaults.iter().chain(&call.attribute).map(|one| (&one.name, one)).collect();
        self.charge(size_of::<usize>() * (arguments.len() + attributes.len()))?;
        for inner in &function.node {
            let mut proto = NodeProto {
                name: format!("{}/{}", call.label(), inner.label()),
                op_type: inner.op_type.clone(),
                domain: inner.domain.clone(),
                overload: inner.overload.clone(),
                ..NodeProto::default()
            };
            self.charge(key(inner).concat().len() + proto.name.len())?;
            proto.input = self.renamed(&inner.input, rename)?;
            proto.output = self.renamed(&inner.output, rename)?;
            for own in &inner.attribute {
                let value = match own.ref_attr_name.is_empty() {
                    true => Some(own),
                    false => attributes.get(&own.ref_attr_name).copied(),
                };
                self.charge(own.name.len() + weight(value.unwrap_or(own)))?;
                proto.attribute.extend(
                    value.map(|value| Attribute { name: own.name.clone(), ..value.clone() }),
                );
            }
            self.add(proto, opset)?;
        }
        for (own, outer) in
            function.output.iter().zip(&call.output).filter(|(_, outer)| !outer.is_empty())
        {
            let (input, output) =
                (self.renamed(std::slice::from_ref(own), rename)?, vec![outer.clone()]);
            let proto =
                NodeProto { input, output, op_type: "Identity".into(), ..NodeProto::default() };
            self.nodes.push(Node { proto, opset });
        }
        Ok(())
    }

    fn renamed(
        &mut self,
        names: &[String],
        rename: impl Fn(&String) -> String,
    ) -> Fallible<Vec<String>> {
        let charged = |name: String| self.charge(size_of::<String>() + name.len()).map(|()| name);
        names.iter().map(rename).map(charged).collect()
    }

    fn charge(&mut self, bytes: usize) -> Fallible<()> {
        self.bytes += bytes;
        if self.bytes > MAX_BYTES {
            return Err(format!("the functions stand for more than {MAX_BYTES} bytes of nodes"));
        }
        Ok(())
    }
}

fn check_call(call: &NodeProto, function: &FunctionProto) -> Fallible<()> {
    let (operands, results) = (function.input.len(), function.output.len());
    if call.input.len() > operands || call.output.len() > results {
        return Err(format!("has only {operands} operands and {results} results"));
    }
    let declared =
        || function.attribute.iter().chain(function.defaults.iter().map(|one| &one.name));
    match call.attribute.iter().find(|given| declared().all(|name| *name != given.name)) {
        Some(given) => Err(format!("has no attribute {:?}", given.name)),
        None => Ok(()),
    }
}

/// What a copy takes. A tensor's elements are shared, and not copied.
fn weight(attribute: &Attribute) -> usize {
    let tensor = attribute.t.as_ref().map_or(0, |tensor| {
        let entries = tensor
            .external_data
            .iter()
            .map(|entry| size_of_val(entry) + entry.key.len() + entry.value.len());
        let runs =
            [&tensor.float_data, &tensor.int32_data, &tensor.int64_data, &tensor.uint64_data];
        tensor.name.len()
            + size_of_val(&tensor.dims[..])
            + entries.chain(runs.map(|runs| size_of_val(&runs[..]))).sum::<usize>()
    });
    size_of::<Attribute>()
        + size_of_val(&attribute.ints[..])
        + size_of_val(&attribute.floats[..])
        + tensor
}
