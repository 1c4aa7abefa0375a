//! MLIR as text.

use ipu_nn::{DType, Location, Tensor, TensorType};
use itertools::Itertools;
use std::fmt::Display;

/// A tensor. Its f8 scale and its signedness are known here, but are not in the IR.
#[derive(Clone)]
pub struct Value {
    pub name: String,
    pub ty: TensorType,
}

impl Value {
    pub fn typed(&self) -> String {
        format!("{} : {}", self.name, tensor(&self.ty))
    }
}

pub fn element(dtype: DType) -> String {
    if dtype == DType::U32 { DType::I32 } else { dtype.unscaled() }.to_string()
}

pub fn tensor(ty: &TensorType) -> String {
    let extents = ty.shape.iter().map(|extent| format!("{extent}x"));
    format!("tensor<{}{}>", extents.format(""), element(ty.dtype))
}

/// `%a, %b : A, B`, or nothing.
pub fn listed(values: &[&Value]) -> String {
    let names = values.iter().map(|value| &value.name).join(", ");
    let types = values.iter().map(|value| tensor(&value.ty)).join(", ");
    if values.is_empty() { names } else { format!("{names} : {types}") }
}

pub fn quoted(text: &str) -> String {
    let escaped = text.bytes().map(|byte| match byte {
        b' '..=b'~' if !b"\"\\".contains(&byte) => char::from(byte).to_string(),
        _ => format!("\\{byte:02X}"),
    });
    format!("\"{}\"", escaped.format(""))
}

#[derive(Default)]
pub struct Writer {
    pub text: String,
    /// Given to each op that is written.
    pub location: String,
    values: usize,
}

impl Writer {
    pub fn locate(&mut self, location: &Location) {
        self.location = match location {
            Location::Unknown => "loc(unknown)".into(),
            Location::Name(name) => format!("loc({})", quoted(name)),
            Location::File { path, line, column } => {
                format!("loc({}:{line}:{column})", quoted(path))
            }
        };
    }

    pub fn name(&mut self) -> String {
        self.values += 1;
        format!("%v{}", self.values)
    }

    pub fn fresh(&mut self, ty: TensorType) -> Value {
        Value { name: self.name(), ty }
    }

    /// Writes an op of one result, and gives that a name.
    pub fn op(&mut self, op: impl Display) -> String {
        let name = self.name();
        self.text += &format!("{name} = {op} {}\n", self.location);
        name
    }

    pub fn tensor_op(&mut self, ty: &TensorType, op: impl Display) -> Value {
        Value { name: self.op(op), ty: ty.clone() }
    }

    pub fn empty(&mut self, ty: &TensorType) -> Value {
        self.tensor_op(ty, format!("tensor.empty() : {}", tensor(ty)))
    }

    pub fn float(&mut self, value: f32) -> String {
        self.op(format!("arith.constant {:#010x} : f32", value.to_bits()))
    }

    pub fn integer(&mut self, value: i64, ty: &str) -> String {
        self.op(format!("arith.constant {value} : {ty}"))
    }

    pub fn zero(&mut self, dtype: DType) -> String {
        self.op(format!(
            "arith.constant {} : {}",
            if dtype.is_float() { "0.0" } else { "0" },
            element(dtype)
        ))
    }

    pub fn constant(&mut self, value: &Tensor) -> Value {
        let bytes = value.bytes();
        let elements = if value.ty().dtype == DType::Bool {
            nested_bools(bytes, &value.ty().shape)
        } else {
            let digit = |nibble: u8| char::from(b"0123456789ABCDEF"[usize::from(nibble)]);
            let digits: String =
                bytes.iter().flat_map(|byte| [digit(byte >> 4), digit(byte & 15)]).collect();
            format!("\"0x{digits}\"")
        };
        self.tensor_op(
            value.ty(),
            format!("arith.constant dense<{elements}> : {}", tensor(value.ty())),
        )
    }
}

fn nested_bools(bytes: &[u8], shape: &[usize]) -> String {
    match shape {
        [] => (bytes[0] != 0).to_string(),
        [extent, inner @ ..] => {
            let rows = bytes.chunks(bytes.len() / extent).map(|row| nested_bools(row, inner));
            format!("[{}]", rows.format(", "))
        }
    }
}
