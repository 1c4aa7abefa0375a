//! Walks the nodes of a graph or a subgraph, and keeps what each name stands for.

use crate::builder::{Builder, Value};
use crate::foreign::Foreign;
use crate::functions::{Body, Node};
use crate::growing::{self, Growth};
use crate::proto::{GraphProto, TensorProto};
use ipu_nn::{Error, Location, NodeId};
use itertools::Itertools;
use std::collections::HashMap;

/// The most nodes that a model may stand for, with its loops unrolled.
const MAX_IMPORTED: usize = 1 << 21;

/// A value, and what its own type does not say of it.
#[derive(Clone)]
pub struct Typed {
    pub value: Value,
    /// The element type that it stands for, if that is not its own.
    pub foreign: Option<Foreign>,
    pub growth: Growth,
}

impl Typed {
    pub fn new(value: impl Into<Value>, foreign: Option<Foreign>) -> Self {
        Self { value: value.into(), foreign, growth: Growth::default() }
    }
}

impl From<NodeId> for Typed {
    fn from(id: NodeId) -> Self {
        Self::new(id, None)
    }
}

pub struct Scope<'g> {
    /// Each is loaded when first used, so an unused one may have any type.
    initializers: HashMap<&'g str, &'g TensorProto>,
    values: HashMap<&'g str, Typed>,
}

impl<'g> Scope<'g> {
    pub fn new(graph: &'g GraphProto) -> Self {
        let initializers = graph.initializer.iter().map(|it| (it.name.as_str(), it)).collect();
        Self { initializers, values: HashMap::new() }
    }

    pub fn has(&self, name: &str) -> bool {
        self.values.contains_key(name) || self.initializers.contains_key(name)
    }

    pub fn bind(&mut self, name: &'g str, value: Typed) {
        self.values.insert(name, value);
    }

    pub fn value(&mut self, builder: &mut Builder, name: &'g str) -> Result<Typed, Error> {
        if !self.values.contains_key(name) {
            let tensor = self.initializers.get(name).copied();
            let value = builder.at(name, |builder| {
                let tensor = tensor.ok_or("is not defined")?;
                Ok(Typed::new(builder.stored(tensor)?, Foreign::of_stored(builder, tensor)))
            })?;
            self.values.insert(name, value);
        }
        Ok(self.values[name].clone())
    }

    pub fn run(&mut self, builder: &mut Builder, nodes: &'g [Node]) -> Result<(), Error> {
        builder.nodes_imported += nodes.len() + 1;
        if builder.nodes_imported > MAX_IMPORTED {
            let why = format!("the model stands for more than {MAX_IMPORTED} nodes");
            return Err(Error::invalid(&Location::Unknown, why));
        }
        for node @ Node { proto, captures, .. } in nodes {
            let operands = proto
                .input
                .iter()
                .map(|name| (!name.is_empty()).then(|| self.value(builder, name)));
            let operands: Vec<_> = operands.map(Option::transpose).try_collect()?;
            let captured: Vec<_> =
                captures.iter().map(|it| self.value(builder, &it.outer)).try_collect()?;
            let results = builder.at(proto.label(), |builder| {
                growing::import(builder, node, operands, &captured)
                    .map_err(|why| format!("{}: {why}", proto.op_type))
            })?;
            self.values.extend(proto.output.iter().map(String::as_str).zip(results));
            self.values.remove("");
        }
        Ok(())
    }

    /// Gives the subgraph's outputs.
    pub fn run_body(
        builder: &mut Builder,
        Body { graph, nodes, .. }: &'g Body,
        captured: impl Iterator<Item = (&'g str, Typed)>,
        arguments: Vec<Typed>,
    ) -> Result<Vec<Typed>, Error> {
        let mut scope = Self::new(graph);
        let defaulted = graph.input.get(arguments.len()..);
        if !defaulted.is_some_and(|rest| rest.iter().all(|it| scope.has(&it.name))) {
            let why =
                format!("the graph has {} inputs, not {}", graph.input.len(), arguments.len());
            return Err(Error::invalid(&Location::Unknown, why));
        }
        scope.values.extend(captured.filter(|it| !scope.initializers.contains_key(it.0)));
        scope.values.extend(graph.input.iter().map(|it| &*it.name).zip(arguments));
        scope.run(builder, nodes)?;
        graph.output.iter().map(|it| scope.value(builder, &it.name)).collect()
    }
}
