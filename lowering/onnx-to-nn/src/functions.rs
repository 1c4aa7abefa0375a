//! Replaces each call of a model-local function with the function's body, in subgraphs too.

use crate::Fallible;
use crate::model::{Model, standard_opset};
use crate::proto::{Attribute, AttributeType, FunctionProto, GraphProto, NodeProto};
use ipu_nn::{Error, Location};
use itertools::Itertools;
use prost::Message;
use std::collections::{HashMap, HashSet};

const MAX_DEPTH: usize = 64;
const MAX_NESTING: usize = 8;
/// The most nodes that all calls together may stand for, the calls in them included.
const MAX_NODES: usize = 1 << 20;
/// The most bytes of names and attributes that those nodes may take.
const MAX_BYTES: usize = 256 << 20;

/// A node that calls no function.
pub struct Node {
    pub proto: NodeProto,
    /// That of the model, or of the function that the node came from.
    pub opset: i64,
    /// Its subgraphs, by attribute.
    pub bodies: Vec<(String, Body)>,
    pub captures: Vec<Capture>,
}

/// A value from outside that a subgraph reads. Inlining may have renamed it there.
pub struct Capture {
    pub inner: String,
    pub outer: String,
}

pub struct Body {
    pub graph: GraphProto,
    /// In an order that can be run.
    pub nodes: Vec<Node>,
    captured: Vec<String>,
}

impl Node {
    fn plain(proto: NodeProto, opset: i64) -> Self {
        Self { proto, opset, bodies: Vec::new(), captures: Vec::new() }
    }

    /// The names of all the values that it needs.
    pub fn reads(&self) -> impl Iterator<Item = &String> {
        let operands = self.proto.input.iter().filter(|name| !name.is_empty());
        operands.chain(self.captures.iter().map(|it| &it.outer))
    }

    /// Itself, and the nodes of its subgraphs.
    pub fn with_inner(&self) -> Vec<&NodeProto> {
        let inner = self.bodies.iter().flat_map(|it| &it.1.nodes).flat_map(Self::with_inner);
        [&self.proto].into_iter().chain(inner).collect()
    }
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
    /// The nodes that calls and subgraphs have stood for so far.
    total: usize,
    nesting: usize,
}

pub fn inlined(model: &Model) -> Result<Vec<Node>, Error> {
    let mut functions = HashMap::new();
    for function in &model.functions {
        let key = [&function.domain, &function.name, &function.overload].map(String::as_str);
        if functions.insert(key, function).is_some() {
            return Err(Error::invalid(
                &Location::Name(function.name.as_str().into()),
                "the function is defined twice",
            ));
        }
    }
    let (sizes, nodes) = (HashMap::new(), Vec::new());
    let mut inliner = Inliner { functions, sizes, nodes, calls: 0, bytes: 0, total: 0, nesting: 0 };
    inliner.graph(&model.graph, model.opset)
}

fn key(node: &NodeProto) -> Key<'_> {
    [&node.domain, &node.op_type, &node.overload].map(String::as_str)
}

impl<'a> Inliner<'a> {
    fn graph(&mut self, graph: &GraphProto, opset: i64) -> Result<Vec<Node>, Error> {
        let at = |node: &NodeProto, why| Error::invalid(&Location::Name(node.label().into()), why);
        for node in &graph.node {
            let (nodes, _) = self.measure(node, 0).map_err(|why| at(node, why))?;
            self.total = self.total.saturating_add(nodes).saturating_add(self.nesting.min(1));
            if self.total > MAX_NODES {
                return Err(at(
                    node,
                    format!("the functions stand for more than {MAX_NODES} nodes"),
                ));
            }
        }
        let outer = std::mem::take(&mut self.nodes);
        for node in &graph.node {
            self.add(node.clone(), opset, &String::clone).map_err(|why| at(node, why))?;
        }
        Ok(std::mem::replace(&mut self.nodes, outer))
    }

    fn body(&mut self, attribute: &Attribute, opset: i64) -> Fallible<Body> {
        let graph = GraphProto::decode(attribute.g.clone())
            .map_err(|why| format!("{} is not a graph: {why}", attribute.name))?;
        if self.nesting == MAX_NESTING {
            return Err(format!("subgraphs nest more than {MAX_NESTING} deep"));
        }
        self.nesting += 1;
        let located = |error| format!("in {}, {error}", attribute.name);
        let nodes = self.graph(&graph, opset).map_err(located)?;
        self.nesting -= 1;
        let given = graph
            .input
            .iter()
            .map(|it| &it.name)
            .chain(graph.initializer.iter().map(|it| &it.name));
        let given = given.unique().collect_vec();
        let defined: HashSet<_> =
            given.iter().copied().chain(nodes.iter().flat_map(|it| &it.proto.output)).collect();
        let read = nodes.iter().flat_map(Node::reads).chain(graph.output.iter().map(|it| &it.name));
        let captured = read.filter(|name| !defined.contains(name)).unique().cloned().collect_vec();
        let nodes =
            crate::order::sorted(nodes, given.into_iter().chain(&captured).map(String::as_str))
                .map_err(located)?;
        Ok(Body { graph, nodes, captured })
    }

    /// The nodes that `node` stands for if it is a call, and how deep its calls nest.
    fn measure(&mut self, node: &NodeProto, depth: usize) -> Fallible<(usize, usize)> {
        let Some(&function) = self.functions.get(&key(node)) else { return Ok((0, 0)) };
        let too_deep = || format!("functions nest more than {MAX_DEPTH} deep");
        let own = [&function.domain, &function.name, &function.overload].map(String::as_str);
        let size = match self.sizes.get(&own) {
            Some(&Some(size)) => size,
            Some(None) => return Err(format!("the function {} calls itself", function.name)),
            None if depth == MAX_DEPTH => return Err(too_deep()),
            None => {
                self.sizes.insert(own, None);
                let (mut nodes, mut height) = (function.node.len() + function.output.len(), 1);
                for inner in &function.node {
                    let (more, below) = self.measure(inner, depth + 1)?;
                    (nodes, height) = (nodes.saturating_add(more), height.max(below + 1));
                }
                self.sizes.insert(own, Some((nodes, height)));
                (nodes, height)
            }
        };
        if depth + size.1 > MAX_DEPTH { Err(too_deep()) } else { Ok(size) }
    }

    /// `outer_name` is what a name in its subgraphs has become outside them.
    fn add(
        &mut self,
        call: NodeProto,
        opset: i64,
        outer_name: &dyn Fn(&String) -> String,
    ) -> Fallible<()> {
        let Some(&function) = self.functions.get(&key(&call)) else {
            let graphs = call.attribute.iter().filter(|it| it.kind() == AttributeType::Graph);
            let bodies: Vec<_> = graphs
                .map(|it| Ok((it.name.clone(), self.body(it, opset)?)))
                .collect::<Fallible<_>>()?;
            let captured = bodies.iter().flat_map(|it| &it.1.captured).unique();
            let captures = captured
                .map(|name| Capture { inner: name.clone(), outer: outer_name(name) })
                .collect();
            self.nodes.push(Node { proto: call, opset, bodies, captures });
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
            self.add(proto, opset, &rename)?;
        }
        for (own, outer) in
            function.output.iter().zip(&call.output).filter(|(_, outer)| !outer.is_empty())
        {
            let (input, output) =
                (self.renamed(std::slice::from_ref(own), rename)?, vec![outer.clone()]);
            let proto =
                NodeProto { input, output, op_type: "Identity".into(), ..NodeProto::default() };
            self.nodes.push(Node::plain(proto, opset));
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
        + size_of_val(&attribute.strings[..])
        + tensor
}
