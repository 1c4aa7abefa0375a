//! From a module in upstream's dialects to its [`Unit`]s, by way of their plain mirror.

use super::{at, functions, id, names, only_block, read_unit, unit_of};
use crate::convert::attributes::Attr;
use crate::convert::{
    Operation, Value, is_graph_op, name_of, nn_ops, operations, read_location, repeat, result_of,
    tensor_type,
};
use crate::{Body, Unit, ffi};
use ipu_nn::{Error, Graph};
use ipu_upstream::{Attribute, Block, Function, Type, ValueId};
use melior::ir::attribute::{FloatAttribute, IntegerAttribute};
use melior::ir::operation::OperationLike;
use melior::ir::r#type::{DimSize, RankedTensorType};
use melior::ir::{self, BlockLike, BlockRef, RegionLike, ShapedTypeLike, TypeLike, ValueLike};
use std::collections::{BTreeMap, HashMap};
use std::iter::successors;

const DIALECTS: [&str; 6] = ["affine.", "arith.", "linalg.", "math.", "tensor.", "tosa."];
const STRUCTURE: [&str; 4] = ["nn.repeat", "nn.yield", "nn.load", "nn.store"];

/// The first op that takes or gives a tensor, and is of a dialect that converts to nn.
fn first_upstream(function: Operation<'_>) -> Option<Operation<'_>> {
    let is_theirs =
        |op: &Operation| DIALECTS.iter().any(|dialect| name_of(*op).starts_with(dialect));
    let has_tensor = |op: &Operation| {
        op.results().map(Value::from).chain(op.operands()).any(|it| it.r#type().is_tensor())
    };
    let with_body = |op| if name_of(op) == "nn.repeat" { ffi::walk(op) } else { vec![op] };
    operations(only_block(function).ok()?).flat_map(with_body).filter(is_theirs).find(has_tensor)
}

/// The same, if the function has no op of ours: no pass could do anything with it.
pub fn first_to_convert(function: Operation<'_>) -> Option<Operation<'_>> {
    first_upstream(function).filter(|_| !ffi::walk(function).into_iter().any(is_graph_op))
}

/// Reads any module. `convert` gets the functions that have upstream's ops on tensors.
pub fn import_units(
    module: Operation,
    convert: impl FnOnce(&[Function]) -> Result<Vec<Graph>, Error>,
) -> Result<Vec<Unit>, Error> {
    let (all, is_upstream) =
        (functions(module)?, |function: &Operation| first_upstream(*function).is_some());
    let mirrors: Vec<_> =
        all.iter().copied().filter(is_upstream).map(read_function).collect::<Result<_, _>>()?;
    let mut graphs = convert(&mirrors)?.into_iter();
    let unit = |function: Operation| match is_upstream(&function).then(|| graphs.next()).flatten() {
        Some(graph) => unit_of(function, Body::Graph(graph)),
        None => read_unit(function),
    };
    all.iter().copied().map(unit).collect()
}

fn read_function(function: Operation) -> Result<Function, Error> {
    let (block, mut reader) = (only_block(function)?, Reader::default());
    let body = reader.block(block)?;
    let results = body.ops.last().map_or(0, |terminator| terminator.operands.len());
    let inputs = names(function, "arg_attrs", "input", block.argument_count());
    let locations = arguments(block).map(|argument| read_location(argument.location()));
    Ok(Function {
        inputs: inputs.map_err(at(function))?.into_iter().zip(locations).collect(),
        outputs: names(function, "res_attrs", "output", results).map_err(at(function))?,
        body,
        types: reader.types,
    })
}

fn arguments<'c>(block: BlockRef<'c, 'c>) -> impl Iterator<Item = Value<'c>> {
    (0..block.argument_count()).flat_map(move |index| block.argument(index)).map(Value::from)
}

#[derive(Default)]
struct Reader {
    ids: HashMap<super::ValueId, ValueId>,
    types: Vec<Type>,
}

impl Reader {
    fn value(&mut self, value: Value) -> ValueId {
        *self.ids.entry(id(value)).or_insert_with(|| {
            self.types.push(read_type(value.r#type()));
            self.types.len() - 1
        })
    }

    fn block<'c>(&mut self, block: BlockRef<'c, 'c>) -> Result<Block, Error> {
        let arguments = arguments(block).map(|argument| self.value(argument)).collect();
        let ops: Result<_, _> = operations(block).map(|op| self.op(op)).collect();
        Ok(Block { arguments, ops: ops? })
    }

    fn op(&mut self, op: Operation) -> Result<ipu_upstream::Operation, Error> {
        let name = name_of(op);
        let named = op.attributes().map(|(name, value)| (ffi::identifier_text(name), value));
        let maps = ffi::indexing_maps(op).map(|maps| ("indexing_maps".to_owned(), maps));
        let attributes: BTreeMap<_, _> =
            named.chain(maps).map(|(name, value)| (name, read_attribute(value))).collect();
        let firsts = op.regions().map(|region| region.first_block());
        let blocks = firsts.flat_map(|first| successors(first, BlockLike::next_in_region));
        let read_nn = || nn_ops::read(op, &result_of(op).and_then(tensor_type)?.0);
        let is_nn = is_graph_op(op) && !STRUCTURE.contains(&&*name);
        if name == "nn.repeat" {
            repeat::read(op).map_err(at(op))?;
        }
        Ok(ipu_upstream::Operation {
            operands: op.operands().map(|value| self.value(value)).collect(),
            results: op.results().map(|result| self.value(result.into())).collect(),
            blocks: blocks.map(|block| self.block(block)).collect::<Result<_, _>>()?,
            location: read_location(op.location()),
            nn: is_nn.then(read_nn).transpose().map_err(at(op))?,
            attributes,
            name,
        })
    }
}

fn read_type(ty: ir::Type) -> Type {
    let text = ffi::print_type(ty);
    let tensor = ty.is_ranked_tensor().then(|| RankedTensorType::try_from(ty).ok()).flatten();
    let Some(tensor) = tensor else {
        return Type { element: text.clone(), shape: (!ty.is_tensor()).then(Vec::new), text };
    };
    let extent = |axis| match tensor.dim_size(axis) {
        Ok(DimSize::Static(extent)) => Some(extent as usize),
        _ => None,
    };
    let shape: Option<_> = (0..tensor.rank()).map(extent).collect();
    let shape = shape.filter(|_| tensor.encoding().is_none());
    Type { text, element: ffi::print_type(tensor.element()), shape }
}

fn read_attribute(attribute: ir::Attribute) -> Attribute {
    let items = |items: Vec<_>| Attribute::Array(items.into_iter().map(read_attribute).collect());
    let integers =
        |items: Vec<i64>| Attribute::Array(items.into_iter().map(Attribute::Integer).collect());
    (IntegerAttribute::try_from(attribute).ok().map(|it| Attribute::Integer(it.value())))
        .or_else(|| FloatAttribute::try_from(attribute).ok().map(|it| Attribute::Float(it.value())))
        .or_else(|| ffi::array_elements(attribute).map(items))
        .or_else(|| Vec::read(attribute).ok().map(integers))
        .or_else(|| ffi::dense_bytes(attribute).map(Attribute::Dense))
        .or_else(|| ffi::resource_bytes(attribute).map(Attribute::Resource))
        .or_else(|| ffi::affine_results(attribute).map(Attribute::Map))
        .or_else(|| ffi::symbol_name(attribute).map(Attribute::Symbol))
        .unwrap_or(Attribute::Other)
}
