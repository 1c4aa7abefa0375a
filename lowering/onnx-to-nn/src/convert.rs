//! Walks a model's graph, and hands each node to its op's handler.

use crate::builder::{Builder, Value};
use crate::proto::{NodeProto, TensorProto};
use crate::{Fallible, Options, call::Call, functions, inputs, model::Model, ops, order};
use ipu_nn::{Error, Graph, Location, Op, Output};
use itertools::Itertools;
use std::collections::HashMap;

struct Converter<'a> {
    builder: Builder<'a>,
    /// Each is loaded when first used, so an unused one may have any type.
    initializers: HashMap<&'a str, &'a TensorProto>,
    values: HashMap<&'a str, Value>,
}

pub fn convert(model: &Model, options: &Options) -> Result<Graph, Error> {
    let graph = &model.graph;
    let nodes = functions::inlined(model)?;
    ops::check_supported(nodes.iter().map(|node| &node.proto))
        .map_err(|why| Error::invalid(&Location::Unknown, why))?;
    let initializers: HashMap<_, _> =
        graph.initializer.iter().map(|tensor| (tensor.name.as_str(), tensor)).collect();
    let inputs =
        graph.input.iter().filter(|input| !initializers.contains_key(&*input.name)).collect_vec();
    let stored = graph.initializer.iter().map(|tensor| tensor.name.as_str());
    let nodes = order::sorted(&nodes, inputs.iter().map(|input| &*input.name).chain(stored))?;
    let types = inputs::bind(&inputs, options)?;

    let builder = Builder::new(model);
    let mut converter = Converter { builder, initializers, values: HashMap::new() };
    for (input, ty) in inputs.iter().zip(types) {
        let op = Op::Input { name: input.name.clone(), ty };
        let id = converter.at(&input.name, |builder| builder.op(op, &[]))?;
        converter.values.insert(&input.name, id.into());
    }
    nodes.into_iter().try_for_each(|node| converter.node(&node.proto, node.opset))?;
    for name in graph.output.iter().map(|output| &output.name).unique() {
        let value = converter.value(name)?;
        let node = converter.at(name, |_| value.node(name))?;
        converter.builder.graph.outputs.push(Output { name: name.clone(), node });
    }
    Ok(converter.builder.graph.pruned())
}

impl<'a> Converter<'a> {
    /// Locates at `name` both the ops that `build` adds and its error.
    fn at<T>(
        &mut self,
        name: &str,
        build: impl FnOnce(&mut Builder) -> Fallible<T>,
    ) -> Result<T, Error> {
        self.builder.location = Location::Name(name.into());
        build(&mut self.builder).map_err(|why| Error::invalid(&self.builder.location, why))
    }

    fn value(&mut self, name: &'a str) -> Result<Value, Error> {
        if !self.values.contains_key(name) {
            let tensor = self.initializers.get(name).copied();
            let value = self.at(name, |builder| builder.stored(tensor.ok_or("is not defined")?))?;
            self.values.insert(name, value);
        }
        Ok(self.values[name].clone())
    }

    fn node(&mut self, node: &'a NodeProto, opset: i64) -> Result<(), Error> {
        let operands = node.input.iter().map(|name| (!name.is_empty()).then(|| self.value(name)));
        let operands = operands.map(Option::transpose).try_collect()?;
        let call = Call::new(node, operands, opset);
        let results = self.at(node.label(), |builder| {
            apply(builder, node, call).map_err(|why| format!("{}: {why}", node.op_type))
        })?;
        self.values.extend(node.output.iter().map(String::as_str).zip(results));
        self.values.remove("");
        Ok(())
    }
}

fn apply(builder: &mut Builder, node: &NodeProto, mut call: Call) -> Fallible<Vec<Value>> {
    let entry = ops::entry(node).ok_or("is not supported")?;
    if call.opset < entry.since {
        return Err(format!("needs opset {}, but the model has {}", entry.since, call.opset));
    }
    let results = (entry.handler)(builder, &mut call)?;
    call.refuse_unread()?;
    match node.output.iter().skip(results.len()).find(|name| !name.is_empty()) {
        Some(name) => Err(format!("the result {name:?} is one too many")),
        None => Ok(results),
    }
}
