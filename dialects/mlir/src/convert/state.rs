//! The attributes and the rules of `nn.state`, and of the ops that name one.

use super::attributes::{Attributes, Encoder, required};
use super::types::read_tensor_type;
use super::{Operation, name_of, tensor_type};
use crate::ffi;
use ipu_nn::TensorType;
use melior::ir::attribute::{FlatSymbolRefAttribute, TypeAttribute};
use melior::ir::operation::OperationLike;

/// On an `nn.load` or an `nn.store`.
pub const SYMBOL: &str = "symbol";
/// On a `tile.buffer`. Stored bytecode fixes that op's own attributes, so this is none of them.
pub const OF_BUFFER: &str = "tile.state";

/// The name and the type of an `nn.state`.
pub fn read(op: Operation) -> Result<(String, TensorType), String> {
    let ty = op
        .attribute("type")
        .ok()
        .and_then(|it| TypeAttribute::try_from(it).ok())
        .ok_or("needs a type")?;
    match read_tensor_type(ty.value())? {
        (ty, None) if !ty.dtype.is_f8() => Ok((required(op, "sym_name")?, ty)),
        _ => Err("cannot have a layout, or hold f8".into()),
    }
}

pub fn write<'c, 'e>(
    encoder: &'e Encoder<'c>,
    name: &str,
    ty: &TensorType,
) -> Result<Attributes<'c, 'e>, String> {
    let ty = TypeAttribute::new(encoder.tensor_type(ty, None)?);
    Ok(encoder.attributes().with_symbol_name(name)?.with_raw("type", ty))
}

/// The state that a load, a store or a buffer names.
pub fn named_by(op: Operation) -> Option<String> {
    op.attribute(SYMBOL).or_else(|_| op.attribute(OF_BUFFER)).ok().and_then(ffi::symbol_name)
}

pub fn naming<'c, 'e>(
    encoder: &Encoder<'c>,
    attributes: Attributes<'c, 'e>,
    (key, state): (&str, &str),
) -> Attributes<'c, 'e> {
    attributes.with_raw(key, FlatSymbolRefAttribute::new(encoder.context, state))
}

/// Checks a load or a store against the symbol that it names.
pub fn check_use(op: Operation, symbol: Operation) -> Result<(), String> {
    if name_of(symbol) != "nn.state" {
        return Err(format!("needs an nn.state, not a {}", name_of(symbol)));
    }
    let ((name, declared), stored) = (read(symbol)?, op.operands().next());
    match tensor_type(stored.map_or_else(|| super::result_of(op), Ok)?)? {
        (ty, _) if ty != declared => Err(format!("has {ty}, but @{name} holds {declared}")),
        (_, Some(_)) if stored.is_none() => Err("cannot give a layout; nn.distribute does".into()),
        _ => Ok(()),
    }
}
