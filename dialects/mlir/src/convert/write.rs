//! From a [`Unit`] to a module.

mod repeat;

use super::attributes::{Attributes, Encoder};
use super::repeat::{CAST_SCALES, STEP_SCALES};
use super::{NAME, PROGRAM, Value, nn_ops, result_of, settings, tile_ops, write_location};
use crate::{Body, Unit, ffi};
use ipu_nn::{Error, Graph, Location, Node, Op, Rolled};
use ipu_tile::{Action, Buffer, Program, Step, Storage};
use melior::Context;
use melior::ir::attribute::{ArrayAttribute, DictionaryAttribute, TypeAttribute};
use melior::ir::operation::{OperationBuilder, OperationMutLike};
use melior::ir::{self, Block, BlockLike, BlockRef, Region, RegionLike, Type, ValueLike};
use std::collections::HashSet;

/// The module is not verified. `location` is that of its function.
pub fn write_unit<'c>(
    context: &'c Context,
    unit: &Unit,
    location: ir::Location<'c>,
) -> Result<ir::Module<'c>, Error> {
    let encoder = Encoder::new(context);
    let unlocated = |op| at(&Location::Unknown, op);
    let mut module = ir::Module::new(location);
    let settings =
        settings::write(&encoder, &unit.settings).map_err(unlocated("builtin.module"))?;
    for (name, value) in settings.list {
        module.as_operation_mut().set_attribute(&ffi::identifier_text(name), value);
    }
    if let Body::Tiles(program) = &unit.body {
        for vertex in &program.vertices {
            let attributes = tile_ops::write_vertex(&encoder, vertex);
            let op = OperationBuilder::new("tile.vertex", ir::Location::unknown(context))
                .add_attributes(&attributes.map_err(unlocated("tile.vertex"))?.list);
            module.body().append_operation(build(op));
        }
    }
    module.body().append_operation(write_function(&encoder, unit, location)?);
    Ok(module)
}

fn write_function<'c>(
    encoder: &Encoder<'c>,
    unit: &Unit,
    location: ir::Location<'c>,
) -> Result<ir::Operation<'c>, Error> {
    let region = Region::new();
    let mut writer = Writer {
        encoder,
        block: region.append_block(Block::new(&[])),
        nodes: Vec::new(),
        buffers: Vec::new(),
        inputs: Vec::new(),
        outputs: Vec::new(),
    };
    let needs_mark = match &unit.body {
        Body::Graph(graph) => writer.graph(graph).map(|()| false)?,
        Body::Tiles(program) => {
            writer.program(program)?;
            program.buffers.is_empty()
        }
    };
    let results: Vec<_> = writer.outputs.iter().map(|(_, value)| *value).collect();
    let terminator = OperationBuilder::new("func.return", location).add_operands(&results);
    writer.block.append_operation(build(terminator));
    let attributes = writer.signature(&unit.name).map_err(at(&Location::Unknown, "func.func"))?;
    let attributes = attributes.with_flag(PROGRAM, needs_mark).list;
    let function = OperationBuilder::new("func.func", location).add_attributes(&attributes);
    Ok(build(function.add_regions([region])))
}

fn build(op: OperationBuilder) -> ir::Operation {
    op.build().expect("only type inference can fail, and it is off")
}

fn at<'a>(location: &'a Location, op: &'a str) -> impl Fn(String) -> Error + 'a {
    move |rule| Error::invalid(location, format!("'{op}' op {rule}"))
}

/// Ids come from passes, which can be wrong.
fn look_up<T: Copy>(defined: &[T], what: &str, id: usize) -> Result<T, String> {
    defined
        .get(id)
        .copied()
        .ok_or_else(|| format!("uses {what} {id}, which is not defined by then"))
}

struct Writer<'c, 'e> {
    encoder: &'e Encoder<'c>,
    block: BlockRef<'c, 'c>,
    nodes: Vec<Value<'c>>,
    buffers: Vec<Value<'c>>,
    inputs: Vec<(String, Value<'c>)>,
    outputs: Vec<(String, Value<'c>)>,
}

impl<'c, 'e> Writer<'c, 'e> {
    /// A planned graph has its repeats rolled.
    fn graph(&mut self, graph: &Graph) -> Result<(), Error> {
        let are_outputs_defined =
            graph.outputs.iter().all(|output| output.node < graph.nodes().len());
        let rolled = (graph.is_planned() && are_outputs_defined).then(|| graph.rolled());
        let (graph, loops) = match &rolled {
            Some(Rolled { graph, loops }) if !loops.is_empty() => (graph, &loops[..]),
            _ => (graph, &[][..]),
        };
        for rolled in loops {
            self.nodes_before(graph, rolled.nodes().start)?;
            self.nn_repeat(graph, rolled)?;
        }
        self.nodes_before(graph, graph.nodes().len())?;
        for output in &graph.outputs {
            let value = look_up(&self.nodes, "node", output.node);
            let value = value.map_err(at(&Location::Unknown, "func.return"))?;
            self.outputs.push((output.name.clone(), value));
        }
        Ok(())
    }

    fn nodes_before(&mut self, graph: &Graph, end: usize) -> Result<(), Error> {
        graph.nodes()[self.nodes.len()..end].iter().try_for_each(|node| self.node(node, None))
    }

    fn node(&mut self, node: &Node, scales: Option<&Vec<i8>>) -> Result<(), Error> {
        let name = node.op.name();
        let value = self.value(&name, node, scales).map_err(at(&node.location, &name))?;
        self.nodes.push(value);
        Ok(())
    }

    fn value(
        &mut self,
        name: &str,
        node: &Node,
        scales: Option<&Vec<i8>>,
    ) -> Result<Value<'c>, String> {
        let ty = self.encoder.tensor_type(&node.ty, node.layout.as_ref())?;
        if let Op::Input { name, .. } = &node.op {
            let location = write_location(self.encoder.context, &node.location);
            let argument = self.block.add_argument(ty, location);
            self.inputs.push((name.clone(), argument));
            return Ok(argument);
        }
        let operands: Vec<_> = node.operands.iter().map(|&operand| self.nodes[operand]).collect();
        let attributes =
            nn_ops::write(self.encoder, &node.op)?.with_optional(CAST_SCALES, scales)?;
        result_of(self.append(name, &node.location, &operands, attributes, &[ty]))
    }

    fn program(&mut self, program: &Program) -> Result<(), Error> {
        if !program.host.outputs.is_empty() {
            let message = "the host graph of a tile program cannot have outputs";
            return Err(Error::invalid(&Location::Unknown, message));
        }
        for reservation in &program.reservations {
            let attributes = tile_ops::write_reservation(self.encoder, reservation);
            let attributes = attributes.map_err(at(&Location::Unknown, "tile.reserve"))?;
            self.append("tile.reserve", &Location::Unknown, &[], attributes, &[]);
        }
        self.graph(&program.host)?;
        let mut done = 0;
        for repeat in &program.repeats {
            let before = &program.steps[done..repeat.steps.start];
            before.iter().try_for_each(|step| self.step(program, step, None))?;
            self.tile_repeat(program, repeat)?;
            done = repeat.steps.end;
        }
        program.steps[done..].iter().try_for_each(|step| self.step(program, step, None))?;
        self.buffers_up_to(program, usize::MAX)
    }

    fn step(
        &mut self,
        program: &Program,
        step: &Step,
        scales: Option<&Vec<i8>>,
    ) -> Result<(), Error> {
        // Each buffer stands as close to its first use as their order allows.
        let last = step.action.buffers().into_iter().max();
        self.buffers_up_to(program, last.map_or(0, |last| last.saturating_add(1)))?;
        let name = step_name(&step.action);
        self.action(program, name, step, scales).map_err(at(&step.location, name))
    }

    fn buffers_up_to(&mut self, program: &Program, end: usize) -> Result<(), Error> {
        for buffer in program.buffers.iter().take(end).skip(self.buffers.len()) {
            let name = match buffer.storage {
                Storage::Own(_) => "tile.buffer",
                Storage::View(_) => "tile.view",
            };
            let value = self.buffer(name, buffer).map_err(at(&buffer.location, name))?;
            self.buffers.push(value);
        }
        Ok(())
    }

    fn buffer(&self, name: &str, buffer: &Buffer) -> Result<Value<'c>, String> {
        let (base, addresses) = match &buffer.storage {
            Storage::Own(addresses) => (None, addresses.as_ref()),
            Storage::View(base) => (Some(look_up(&self.buffers, "buffer", *base)?), None),
        };
        let attributes = tile_ops::write_addresses(self.encoder, addresses)?;
        let ty = self.encoder.buffer_type(&buffer.ty)?;
        result_of(self.append(name, &buffer.location, base.as_slice(), attributes, &[ty]))
    }

    fn action(
        &mut self,
        program: &Program,
        name: &str,
        Step { action, location }: &Step,
        scales: Option<&Vec<i8>>,
    ) -> Result<(), String> {
        // Every step's operands are what it reads, and then what it writes.
        let reads = match action {
            Action::Compute { inputs, .. } => inputs.clone(),
            _ => action.reads(),
        };
        let buffers = reads.into_iter().chain(action.writes());
        let mut operands: Vec<_> =
            buffers.map(|id| look_up(&self.buffers, "buffer", id)).collect::<Result<_, _>>()?;
        let none = self.encoder.attributes();
        let attributes = match action {
            Action::Preload { from, .. } | Action::FromHost { from, .. } => {
                operands.insert(0, look_up(&self.nodes, "node", *from)?);
                none
            }
            Action::ToHost { from, name: output } => {
                let ty = self.encoder.tensor_type(&program.buffers[*from].ty.tensor, None)?;
                let value = result_of(self.append(name, location, &operands, none, &[ty]))?;
                self.outputs.push((output.clone(), value));
                return Ok(());
            }
            Action::Exchange(moves) => tile_ops::write_views(self.encoder, moves)?,
            Action::Compute { vertex, geometry, .. } => {
                let missing = || format!("uses vertex {vertex}, which is not defined");
                let vertex = program.vertices.get(*vertex).ok_or_else(missing)?;
                tile_ops::write_compute(self.encoder, vertex, geometry)?
                    .with_optional(STEP_SCALES, scales)?
            }
        };
        self.append(name, location, &operands, attributes, &[]);
        Ok(())
    }

    fn append(
        &self,
        name: &str,
        location: &Location,
        operands: &[Value<'c>],
        attributes: Attributes<'c, '_>,
        results: &[Type<'c>],
    ) -> super::Operation<'c> {
        let op = OperationBuilder::new(name, write_location(self.encoder.context, location))
            .add_operands(operands)
            .add_attributes(&attributes.list)
            .add_results(results);
        self.block.append_operation(build(op))
    }

    /// The function's attributes.
    fn signature(&self, name: &str) -> Result<Attributes<'c, 'e>, String> {
        let [inputs, outputs] = [&self.inputs, &self.outputs]
            .map(|values| values.iter().map(|(_, value)| value.r#type()).collect::<Vec<_>>());
        let ty = ir::r#type::FunctionType::new(self.encoder.context, &inputs, &outputs);
        Ok((self.encoder.attributes().with_symbol_name(name)?)
            .with_raw("function_type", TypeAttribute::new(ty.into()))
            .with_raw("arg_attrs", self.names("input", &self.inputs)?)
            .with_raw("res_attrs", self.names("output", &self.outputs)?))
    }

    fn names(&self, role: &str, values: &[(String, Value)]) -> Result<ArrayAttribute<'c>, String> {
        let context = self.encoder.context;
        let mut seen = HashSet::new();
        let mut dictionaries = Vec::new();
        for (name, _) in values {
            if !seen.insert(name) {
                return Err(format!("has two {role}s called {name:?}"));
            }
            let entries = self.encoder.attributes().with(NAME, name)?.list;
            dictionaries.push(DictionaryAttribute::new(context, &entries).into());
        }
        Ok(ArrayAttribute::new(context, &dictionaries))
    }
}

fn step_name(action: &Action) -> &'static str {
    match action {
        Action::Preload { .. } => "tile.preload",
        Action::FromHost { .. } => "tile.from_host",
        Action::ToHost { .. } => "tile.to_host",
        Action::Exchange(_) => "tile.exchange",
        Action::Compute { .. } => "tile.compute",
    }
}
