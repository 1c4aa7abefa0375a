//! Makes a graph of a model's: its inputs, its nodes and its outputs.

use crate::builder::{Builder, Value};
use crate::element_type::{code_of, element_name};
use crate::foreign::Foreign;
use crate::functions::{self, Node};
use crate::proto::{NodeProto, ValueInfo};
use crate::scope::{Scope, Typed};
use crate::{Options, inputs, model::Model, ops, order};
use ipu_nn::{Declared, Error, Graph, Interface, Location, Op, Output, TensorType};
use itertools::Itertools;
use std::collections::HashSet;

/// A model's graph, ready to be walked.
pub struct Ordered<'m> {
    /// Those that need a value.
    pub inputs: Vec<&'m ValueInfo>,
    /// Those that take their initializers.
    defaulted: Vec<&'m ValueInfo>,
    pub nodes: Vec<Node>,
}

impl<'m> Ordered<'m> {
    pub fn of(model: &'m Model, options: &Options) -> Result<Self, Error> {
        let (graph, nodes) = (&model.graph, functions::inlined(model)?);
        let is_ours = |node: &&NodeProto| !options.importers.iter().any(|it| it.takes(node));
        ops::check_supported(nodes.iter().flat_map(Node::with_inner).filter(is_ours))
            .map_err(|why| Error::invalid(&Location::Unknown, why))?;
        let mut stored: HashSet<_> = graph.initializer.iter().map(|it| &*it.name).collect();
        let is_given = |name: &String| {
            options.shapes.contains_key(name) || options.example_shapes.contains_key(name)
        };
        let (inputs, defaulted): (Vec<_>, Vec<_>) = graph.input.iter().partition(|input| {
            !stored.contains(&*input.name) || model.has_defaults && is_given(&input.name)
        });
        inputs.iter().for_each(|input| _ = stored.remove(&*input.name));
        let stored = graph.initializer.iter().map(|it| &*it.name).filter(|it| stored.contains(it));
        let nodes = order::sorted(nodes, inputs.iter().map(|input| &*input.name).chain(stored))?;
        Ok(Self { inputs, defaulted, nodes })
    }
}

pub fn convert(model: &Model, options: &Options) -> Result<(Graph, Interface), Error> {
    let (graph, Ordered { inputs, defaulted, nodes }) =
        (&model.graph, Ordered::of(model, options)?);
    let types = inputs::bind(&inputs, options)?;
    let frozen = defaulted.iter().filter(|_| model.has_defaults).map(|input| input.name.clone());
    let mut interface = Interface { frozen_inputs: frozen.collect(), ..Interface::default() };
    let (builder, mut scope) = (&mut Builder::new(model, &options.importers), Scope::new(graph));
    for (input, ty) in inputs.iter().zip(types) {
        scope.bind(&input.name, add_input(builder, &mut interface, input, ty)?);
    }
    scope.run(builder, &nodes)?;
    for name in graph.output.iter().map(|it| &it.name).chain(&options.also_outputs).unique() {
        let node = nodes.iter().find(|node| !scope.has(name) && node.proto.name == *name);
        let value = scope
            .value(builder, node.and_then(|node| node.proto.output.first()).unwrap_or(name))?;
        add_output(builder, &mut interface, name, value)?;
    }
    // A program needs an output. The interface says that this one is empty.
    if builder.graph.outputs.is_empty() {
        let name = graph.output[0].name.clone();
        let node = builder.at(&name, |builder| builder.integer(ipu_nn::DType::I32, 0))?;
        builder.graph.outputs.push(Output { name, node });
    }
    Ok((builder.graph.pruned(), interface))
}

fn add_input(
    builder: &mut Builder,
    interface: &mut Interface,
    input: &ValueInfo,
    ty: TensorType,
) -> Result<Typed, Error> {
    let declared = input.ty.as_ref().and_then(|ty| ty.tensor_type.as_ref());
    let (name, foreign) = (&input.name, declared.and_then(|it| Foreign::of(it.elem_type.into())));
    builder.at(name, |builder| {
        let narrow = foreign.filter(|it| it.range().is_some()).map(Foreign::name).transpose()?;
        let own = (ty.elements() == 0).then(|| numpy_name(ty.dtype));
        if let Some(element) = narrow.or(own) {
            interface.inputs.push(Declared {
                name: name.clone(),
                element,
                shape: ty.shape.clone(),
            });
        }
        interface.frozen_inputs.extend((ty.elements() == 0).then(|| name.clone()));
        let value = match ty.elements() {
            0 => Value::empty(ty)?,
            _ => builder.op(Op::Input { name: name.clone(), ty }, &[])?.into(),
        };
        Ok(Typed::new(value, foreign))
    })
}

fn add_output(
    builder: &mut Builder,
    interface: &mut Interface,
    name: &str,
    Typed { value, foreign, .. }: Typed,
) -> Result<(), Error> {
    let (ty, other) =
        (value.ty(builder), builder.at(name, |_| foreign.map(Foreign::name).transpose())?);
    if other.is_some() || ty.elements() == 0 {
        let element = other.unwrap_or(numpy_name(ty.dtype));
        interface.outputs.push(Declared { name: name.into(), element, shape: ty.shape });
    }
    if let Value::Node(node) = value {
        builder.graph.outputs.push(Output { name: name.into(), node });
    }
    Ok(())
}

fn numpy_name(dtype: ipu_nn::DType) -> String {
    element_name(code_of(dtype).into()).unwrap_or_default().into()
}
