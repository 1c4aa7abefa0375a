//! Walks a model's graph, and hands each node to its op's handler.

use crate::builder::{Builder, Value};
use crate::element_type::{code_of, element_name};
use crate::empty::StandIns;
use crate::foreign::{self, Foreign};
use crate::outside::{Importer, OnnxNode};
use crate::proto::{NodeProto, TensorProto, ValueInfo};
use crate::{Fallible, Options, call::Call, functions, inputs, model::Model, ops, order};
use ipu_nn::{Declared, Error, Graph, Interface, Location, Op, Output, TensorType};
use itertools::Itertools;
use std::collections::HashMap;

/// A value, and the type that it stands for if that is not its own.
type Typed = (Value, Option<Foreign>);

/// What says how a node is imported.
#[derive(Clone, Copy)]
struct Meaning<'a> {
    opset: i64,
    importer: Option<&'a Importer>,
}

struct Converter<'a> {
    builder: Builder<'a>,
    /// Each is loaded when first used, so an unused one may have any type.
    initializers: HashMap<&'a str, &'a TensorProto>,
    values: HashMap<&'a str, Typed>,
    interface: Interface,
}

pub fn convert(model: &Model, options: &Options) -> Result<(Graph, Interface), Error> {
    let (graph, anywhere) = (&model.graph, |why| Error::invalid(&Location::Unknown, why));
    let nodes = functions::inlined(model)?;
    let is_ours = |node: &&NodeProto| !options.importers.iter().any(|it| it.takes(node));
    ops::check_supported(nodes.iter().map(|node| &node.proto).filter(is_ours)).map_err(anywhere)?;
    let mut initializers: HashMap<_, _> =
        graph.initializer.iter().map(|tensor| (tensor.name.as_str(), tensor)).collect();
    let is_given = |name: &String| {
        options.shapes.contains_key(name) || options.example_shapes.contains_key(name)
    };
    let (inputs, defaulted): (Vec<_>, Vec<_>) = graph.input.iter().partition(|input| {
        !initializers.contains_key(&*input.name) || model.has_defaults && is_given(&input.name)
    });
    inputs.iter().for_each(|input| _ = initializers.remove(&*input.name));
    let stored =
        graph.initializer.iter().map(|it| &*it.name).filter(|it| initializers.contains_key(it));
    let nodes = order::sorted(&nodes, inputs.iter().map(|input| &*input.name).chain(stored))?;
    let types = inputs::bind(&inputs, options)?;

    let frozen = defaulted.iter().filter(|_| model.has_defaults).map(|input| input.name.clone());
    let interface = Interface { frozen_inputs: frozen.collect(), ..Interface::default() };
    let builder = Builder::new(model);
    let mut converter = Converter { builder, initializers, values: HashMap::new(), interface };
    inputs.iter().zip(types).try_for_each(|(input, ty)| converter.input(input, ty))?;
    for node in &nodes {
        let importer = options.importers.iter().find(|it| it.takes(&node.proto));
        converter.node(&node.proto, Meaning { opset: node.opset, importer })?;
    }
    for name in graph.output.iter().map(|it| &it.name).chain(&options.also_outputs).unique() {
        let is_tensor =
            converter.values.contains_key(&**name) || converter.initializers.contains_key(&**name);
        let node = nodes.iter().find(|node| !is_tensor && node.proto.name == *name);
        let tensor = node.and_then(|node| node.proto.output.first()).unwrap_or(name);
        converter.output(name, tensor)?;
    }
    // A program needs an output. The interface says that this one is empty.
    if converter.builder.graph.outputs.is_empty() {
        let name = graph.output[0].name.clone();
        let node = converter.at(&name, |builder| builder.integer(ipu_nn::DType::I32, 0))?;
        converter.builder.graph.outputs.push(Output { name, node });
    }
    Ok((converter.builder.graph.pruned(), converter.interface))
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

    fn input(&mut self, input: &'a ValueInfo, ty: TensorType) -> Result<(), Error> {
        let declared = input.ty.as_ref().and_then(|ty| ty.tensor_type.as_ref());
        let (name, foreign) =
            (input.name.clone(), declared.and_then(|it| Foreign::of(it.elem_type.into())));
        let own = (ty.elements() == 0).then(|| numpy_name(ty.dtype));
        if let Some(element) = foreign.and_then(|it| it.name().ok()).or(own) {
            self.interface.inputs.push(Declared {
                name: name.clone(),
                element,
                shape: ty.shape.clone(),
            });
        }
        self.interface.frozen_inputs.extend((ty.elements() == 0).then(|| name.clone()));
        let value = self.at(&input.name, |builder| match ty.elements() {
            0 => Value::empty(ty),
            _ => builder.op(Op::Input { name, ty }, &[]).map(Value::Node),
        })?;
        self.values.insert(&input.name, (value, foreign));
        Ok(())
    }

    fn output(&mut self, name: &str, tensor: &'a str) -> Result<(), Error> {
        let (value, foreign) = self.value(tensor)?;
        let (ty, other) =
            (value.ty(&self.builder), self.at(name, |_| foreign.map(Foreign::name).transpose())?);
        if other.is_some() || ty.elements() == 0 {
            let element = other.unwrap_or(numpy_name(ty.dtype));
            self.interface.outputs.push(Declared { name: name.into(), element, shape: ty.shape });
        }
        if let Value::Node(node) = value {
            self.builder.graph.outputs.push(Output { name: name.into(), node });
        }
        Ok(())
    }

    fn value(&mut self, name: &'a str) -> Result<Typed, Error> {
        if !self.values.contains_key(name) {
            let tensor = self.initializers.get(name).copied();
            let value = self.at(name, |builder| {
                let tensor = tensor.ok_or("is not defined")?;
                Ok((builder.stored(tensor)?, Foreign::of_stored(builder, tensor)))
            })?;
            self.values.insert(name, value);
        }
        Ok(self.values[name].clone())
    }

    fn node(&mut self, node: &'a NodeProto, meaning: Meaning) -> Result<(), Error> {
        let operands = node.input.iter().map(|name| (!name.is_empty()).then(|| self.value(name)));
        let operands: Vec<_> = operands.map(Option::transpose).try_collect()?;
        let results = self.at(node.label(), |builder| {
            typed_results(builder, node, operands, meaning)
                .map_err(|why| format!("{}: {why}", node.op_type))
        })?;
        self.values.extend(node.output.iter().map(String::as_str).zip(results));
        self.values.remove("");
        Ok(())
    }
}

fn numpy_name(dtype: ipu_nn::DType) -> String {
    element_name(code_of(dtype).into()).unwrap_or_default().into()
}

fn typed_results(
    builder: &mut Builder,
    node: &NodeProto,
    operands: Vec<Option<Typed>>,
    meaning: Meaning,
) -> Fallible<Vec<Typed>> {
    let (values, types): (Vec<_>, Vec<_>) = operands.into_iter().map(Option::unzip).unzip();
    let types = types.into_iter().map(Option::flatten).collect_vec();
    let from = values.iter().flatten().next().map(|value| value.ty(builder).dtype);
    let results = apply(builder, node, values, meaning)?;
    let typed = |value: Value| {
        let ty = foreign::of_results(builder, node, &types, (from, value.ty(builder).dtype))?;
        Ok((foreign::wrapped(builder, node, value, ty)?, ty))
    };
    results.into_iter().map(typed).collect()
}

/// Runs the node's handler once. The call remembers what that has read.
fn handle<'n>(
    builder: &mut Builder,
    node: &'n NodeProto,
    operands: Vec<Option<Value>>,
    Meaning { opset, importer }: Meaning,
) -> Fallible<(Fallible<Vec<Value>>, Call<'n>)> {
    let mut call = Call::new(node, operands, opset);
    match importer {
        None => {
            let entry = ops::entry(node).ok_or("is not supported")?;
            if opset < entry.since {
                return Err(format!("needs opset {}, but the model has {opset}", entry.since));
            }
            Ok(((entry.handler)(builder, &mut call), call))
        }
        Some(importer) => {
            let results = (importer.import)(&mut OnnxNode { builder, call: &mut call });
            Ok((results.map(|nodes| nodes.into_iter().map(Value::Node).collect()), call))
        }
    }
}

fn apply(
    builder: &mut Builder,
    node: &NodeProto,
    mut operands: Vec<Option<Value>>,
    meaning: Meaning,
) -> Fallible<Vec<Value>> {
    let types = operands.iter().flatten().map(|value| value.ty(builder)).collect_vec();
    let mut stand_ins = None;
    let results = loop {
        let (results, call) = handle(builder, node, operands.clone(), meaning)?;
        let Some(Some(empty)) = call.met_empty.map(|index| &mut operands[index]) else {
            break results.and_then(|results| call.refuse_unread().map(|()| results))?;
        };
        let stand_ins = stand_ins.get_or_insert_with(|| StandIns::new(&node.op_type, &types));
        *empty = stand_ins.operand(builder, &empty.ty(builder))?.into();
    };
    if let Some(name) = node.output.iter().skip(results.len()).find(|name| !name.is_empty()) {
        return Err(format!("the result {name:?} is one too many"));
    }
    match stand_ins {
        Some(stand_ins) => results.into_iter().map(|it| stand_ins.result(builder, it)).collect(),
        None => Ok(results),
    }
}
