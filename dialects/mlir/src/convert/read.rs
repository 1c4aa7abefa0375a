//! From a module to a [`Unit`].

mod repeat;
pub mod upstream;

use super::attributes::{Attr, array_elements, required};
use super::{NAME, Operation, PROGRAM, Value, name_of, operands_of, read_location, result_of};
use super::{buffer_type, nn_ops, operations, pins, settings, tensor_type, tile_ops};
use crate::{Body, Unit};
use ipu_layout::Layout;
use ipu_nn::{Error, Location, NodeId, Op, Output};
use ipu_tile::{Action, Buffer, BufferId, Move, Program, Step, Storage};
use melior::ir::{BlockLike, BlockRef, RegionLike, ValueLike};
use melior::ir::{attribute::DictionaryAttribute, operation::OperationLike};
use std::collections::{HashMap, HashSet};
use std::ffi::c_void;

pub fn read_unit(module: Operation) -> Result<Unit, Error> {
    let mut settings = settings::read(module).map_err(at(module))?;
    let function = the_function(module)?;
    let pins = pins::read(function)?;
    settings.extend((!pins.is_empty()).then(|| (Unit::OP_PINS.into(), pins.join(";"))));
    let mut reader = Reader { has_tile_ops: function.has_attribute(PROGRAM), ..Reader::default() };
    for op in operations(only_block(module)?).filter(|op| *op != function) {
        reader.vertex(op).map_err(at(op))?;
    }
    let body = reader.function(function)?;
    Ok(Unit { name: required(function, "sym_name").map_err(at(function))?, settings, body })
}

pub fn the_function(module: Operation) -> Result<Operation, Error> {
    let mut functions = operations(only_block(module)?).filter(|op| name_of(*op) == "func.func");
    match (functions.next(), functions.next()) {
        (Some(function), None) => Ok(function),
        (None, _) => Err(at(module)("needs a func.func".into())),
        (_, Some(second)) => Err(at(second)("is a second function; a module holds one".into())),
    }
}

/// Locates an error, and words it as MLIR's verifier does.
fn at(op: Operation) -> impl Fn(String) -> Error {
    move |rule| {
        Error::invalid(&read_location(op.location()), format!("'{}' op {rule}", name_of(op)))
    }
}

fn only_block(op: Operation<'_>) -> Result<BlockRef<'_, '_>, Error> {
    let block = op.region(0).ok().and_then(|region| region.first_block());
    block
        .filter(|block| block.next_in_region().is_none())
        .ok_or_else(|| at(op)("needs a body of one block".into()))
}

/// The names of `count` arguments or results, from the function's attribute `list`.
fn names(function: Operation, list: &str, role: &str, count: usize) -> Result<Vec<String>, String> {
    let dictionaries = function.attribute(list).map_or(Ok(Vec::new()), array_elements)?;
    let mut seen = HashSet::new();
    let name = |index: usize| {
        let given = (dictionaries.get(index))
            .and_then(|entry| DictionaryAttribute::try_from(*entry).ok()?.element_by_name(NAME));
        let name = given
            .map_or_else(|| Ok(format!("{role}{index}")), String::read)
            .map_err(|rule| format!("has an {role} whose `{NAME}` {rule}"))?;
        if !seen.insert(name.clone()) {
            return Err(format!("has two {role}s called {name:?}"));
        }
        Ok(name)
    };
    (0..count).map(name).collect()
}

type ValueId = *const c_void;

fn id(value: Value) -> ValueId {
    value.to_raw().ptr
}

/// Reads a graph as the host's part of a program that turns out to have no other.
#[derive(Default)]
struct Reader {
    program: Program,
    has_tile_ops: bool,
    nn_repeat_at: Option<Location>,
    vertices: HashMap<String, usize>,
    nodes: HashMap<ValueId, NodeId>,
    buffers: HashMap<ValueId, BufferId>,
    /// The result of each `tile.to_host`, and its position among the steps.
    outputs: Vec<(ValueId, usize)>,
}

impl Reader {
    fn vertex(&mut self, op: Operation) -> Result<(), String> {
        if name_of(op) != "tile.vertex" {
            return Err("is not supported: a module holds one func.func and its vertices".into());
        }
        let vertex = tile_ops::read_vertex(op)?;
        self.has_tile_ops = true;
        self.vertices.insert(vertex.name.clone(), self.program.vertices.len());
        self.program.vertices.push(vertex);
        Ok(())
    }

    fn function(mut self, function: Operation) -> Result<Body, Error> {
        let block = only_block(function)?;
        let inputs = names(function, "arg_attrs", "input", block.argument_count());
        for (index, name) in inputs.map_err(at(function))?.into_iter().enumerate() {
            self.input(block.argument(index).expect("there is a name for each").into(), name)?;
        }
        for op in operations(block) {
            match name_of(op).split_once('.') {
                Some(("nn", "repeat")) => self.nn_repeat(op)?,
                _ if super::is_graph_op(&name_of(op)) => {
                    let (kind, layout) = self.read_nn_op(op)?;
                    self.push_nn_op(op, kind, layout)?;
                }
                Some(("tile", "repeat")) => self.tile_repeat(op)?,
                Some(("tile", _)) if op.has_attribute(super::repeat::STEP_SCALES) => {
                    return Err(at(op)("has `scales` outside a tile.repeat".into()));
                }
                Some(("tile", mnemonic)) => self.tile_op(op, mnemonic).map_err(at(op))?,
                Some(("func", "return")) => return self.finish(function, op),
                _ => return Err(at(op)("is not supported: only nn and tile ops are".into())),
            }
        }
        Err(at(function)("needs a return".into()))
    }

    fn input(&mut self, argument: Value, name: String) -> Result<(), Error> {
        let location = read_location(argument.location());
        let refuse = |rule: String| Error::invalid(&location, format!("input {name:?} {rule}"));
        let (ty, None) = tensor_type(argument).map_err(refuse)? else {
            return Err(refuse("is on the host, and cannot have a layout".into()));
        };
        let node = self.program.host.push(Op::Input { name, ty }, &[], &location)?;
        self.nodes.insert(id(argument), node);
        Ok(())
    }

    fn read_nn_op(&self, op: Operation) -> Result<(Op, Option<Layout>), Error> {
        let (ty, layout) = result_of(op).and_then(tensor_type).map_err(at(op))?;
        Ok((nn_ops::read(op, &ty).map_err(at(op))?, layout))
    }

    fn push_nn_op(&mut self, op: Operation, kind: Op, layout: Option<Layout>) -> Result<(), Error> {
        let operands: Result<Vec<_>, _> = op.operands().map(|value| self.node(value)).collect();
        let location = read_location(op.location());
        let node =
            self.program.host.push_placed(kind, &operands.map_err(at(op))?, layout, &location)?;
        self.nodes.insert(id(result_of(op).map_err(at(op))?), node);
        Ok(())
    }

    fn tile_op(&mut self, op: Operation, mnemonic: &str) -> Result<(), String> {
        self.has_tile_ops = true;
        let action = match mnemonic {
            "reserve" => {
                self.program.reservations.push(tile_ops::read_reservation(op)?);
                return Ok(());
            }
            "buffer" => return self.add_buffer(op, Storage::Own(tile_ops::read_addresses(op)?)),
            "view" => {
                let [base] = operands_of(op)?;
                return self.add_buffer(op, Storage::View(self.buffer(base)?));
            }
            "preload" => {
                let [from, to] = operands_of(op)?;
                Action::Preload { from: self.node(from)?, to: self.buffer(to)? }
            }
            "from_host" => {
                let [from, to] = operands_of(op)?;
                Action::FromHost { from: self.node(from)?, to: self.buffer(to)? }
            }
            "to_host" => {
                let [from] = operands_of(op)?;
                self.outputs.push((id(result_of(op)?), self.program.steps.len()));
                // The return gives the name.
                Action::ToHost { from: self.buffer(from)?, name: String::new() }
            }
            "exchange" => self.exchange(op)?,
            "compute" => self.compute(op)?,
            _ => return Err("cannot be inside a function".into()),
        };
        self.program.steps.push(Step { action, location: read_location(op.location()) });
        Ok(())
    }

    fn add_buffer(&mut self, op: Operation, storage: Storage) -> Result<(), String> {
        let result = result_of(op)?;
        let location = read_location(op.location());
        self.buffers.insert(id(result), self.program.buffers.len());
        self.program.buffers.push(Buffer { ty: buffer_type(result)?, storage, location });
        Ok(())
    }

    fn exchange(&self, op: Operation) -> Result<Action, String> {
        let one =
            |(from, view, to)| Ok(Move { from: self.buffer(from)?, to: self.buffer(to)?, view });
        let moves: Result<_, String> = tile_ops::read_moves(op)?.into_iter().map(one).collect();
        moves.map(Action::Exchange)
    }

    fn compute(&self, op: Operation) -> Result<Action, String> {
        let name = tile_ops::read_vertex_name(op)?;
        let vertex = *self.vertices.get(&name).ok_or_else(|| format!("has no vertex @{name}"))?;
        let mut inputs: Vec<_> =
            op.operands().map(|value| self.buffer(value)).collect::<Result<_, _>>()?;
        let output = inputs.pop().ok_or("needs an output")?;
        Ok(Action::Compute { vertex, geometry: tile_ops::read_geometry(op)?, inputs, output })
    }

    fn node(&self, value: Value) -> Result<NodeId, String> {
        let node = self.nodes.get(&id(value)).copied();
        node.ok_or_else(|| "needs a tensor from an input or from an earlier nn op".into())
    }

    fn buffer(&self, value: Value) -> Result<BufferId, String> {
        let buffer = self.buffers.get(&id(value)).copied();
        buffer.ok_or_else(|| "needs a buffer from an earlier tile.buffer or tile.view".into())
    }

    fn finish(mut self, function: Operation, terminator: Operation) -> Result<Body, Error> {
        let names = names(function, "res_attrs", "output", terminator.operand_count());
        let names = names.map_err(at(function))?;
        if !self.has_tile_ops {
            for (value, name) in terminator.operands().zip(names) {
                let node = self.node(value).map_err(at(terminator))?;
                self.program.host.outputs.push(Output { name, node });
            }
            return Ok(Body::Graph(self.program.host));
        }
        if let Some(location) = &self.nn_repeat_at {
            return Err(Error::invalid(location, "'nn.repeat' op cannot be in a tile program"));
        }
        if let Some(placed) = self.program.host.nodes().iter().find(|node| node.layout.is_some()) {
            let rule = "has a layout, but the nn ops of a tile program run on the host";
            let message = format!("'{}' op {rule}", placed.op.name());
            return Err(Error::invalid(&placed.location, message));
        }
        if !terminator.operands().map(id).eq(self.outputs.iter().map(|(value, _)| *value)) {
            return Err(at(terminator)("must return each tile.to_host once, in order".into()));
        }
        for ((_, step), given) in self.outputs.into_iter().zip(names) {
            if let Action::ToHost { name, .. } = &mut self.program.steps[step].action {
                *name = given;
            }
        }
        self.program.check_repeats()?;
        Ok(Body::Tiles(self.program))
    }
}
