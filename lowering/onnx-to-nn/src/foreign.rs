//! The element types that the chip lacks, and that another can stand for with no loss.
//!
//! Integers of 8 and 16 bits are i32, wrapped after each op. A float64 is an f32, for as long as
//! no op could tell the difference.

use crate::Fallible;
use crate::builder::{Builder, Value};
use crate::element_type::{element_name, element_type};
use crate::proto::{NodeProto, TensorProto};
use ipu_nn::{Binary, DType, NodeId};

/// Ops whose results hold nothing but their operands' elements.
const MOVES: &str = "Concat Constant ConstantOfShape Expand Flatten Gather GatherElements GatherND \
    Identity OneHot Pad Reshape Slice Split Squeeze Tile Transpose Trilu Unsqueeze Where";
/// Ops that never round.
const EXACT: &str = "Abs ArgMax ArgMin Ceil Clip Equal Floor Greater GreaterOrEqual IsInf IsNaN Less \
    LessOrEqual Max Min Neg ReduceMax ReduceMin Relu Sign";

#[derive(Clone, Copy, PartialEq)]
pub enum Foreign {
    Integer { bits: u32, is_signed: bool },
    Double { is_exact: bool },
}

/// The type that holds elements of an ONNX type.
pub fn held_as(code: i64) -> Fallible<DType> {
    match Foreign::of(code) {
        Some(Foreign::Integer { .. }) => Ok(DType::I32),
        Some(Foreign::Double { .. }) => Ok(DType::F32),
        None => element_type(code),
    }
}

fn is_among(ops: &str, node: &NodeProto) -> bool {
    ops.split(' ').any(|op| op == node.op_type)
}

impl Foreign {
    /// Of values that may be any.
    pub fn of(code: i64) -> Option<Self> {
        Some(match element_name(code)? {
            "float64" => Self::Double { is_exact: false },
            name @ ("uint8" | "int8") => Self::Integer { bits: 8, is_signed: name == "int8" },
            name @ ("uint16" | "int16") => Self::Integer { bits: 16, is_signed: name == "int16" },
            _ => return None,
        })
    }

    pub fn of_stored(builder: &mut Builder, tensor: &TensorProto) -> Option<Self> {
        Self::of(tensor.data_type.into()).map(|own| match own {
            Self::Double { .. } => Self::Double { is_exact: builder.is_exact_in_f32(tensor) },
            integer => integer,
        })
    }

    /// As NumPy has it. Fails for a value that has been rounded.
    pub fn name(self) -> Fallible<String> {
        match self {
            Self::Integer { bits, is_signed } => {
                Ok(format!("{}int{bits}", if is_signed { "" } else { "u" }))
            }
            Self::Double { is_exact: true } => Ok("float64".into()),
            Self::Double { is_exact: false } => Err(NO_DOUBLES.into()),
        }
    }
}

const NO_DOUBLES: &str = "needs float64, which the chip lacks; convert the model to float32";

/// The type of those results of `node` that are held as its data is. `operands` has each one's.
pub fn of_results(
    builder: &mut Builder,
    node: &NodeProto,
    operands: &[Option<Foreign>],
    (from, to): (Option<DType>, DType),
) -> Fallible<Option<Foreign>> {
    let attribute = |name| node.attribute.iter().find(|it| it.name == name);
    let operand = |index: usize| operands.get(index).copied().flatten();
    let is_rounded = |it: Option<Foreign>| it == Some(Foreign::Double { is_exact: false });
    let is_exact = !operands.iter().copied().any(is_rounded);
    let data = match &*node.op_type {
        "Cast" | "CastLike" => {
            let target = attribute("to").map_or(operand(1), |to| Foreign::of(to.i));
            if is_rounded(operand(0)) && !to.is_float() {
                return Err(NO_DOUBLES.into());
            }
            let fits =
                operand(0).is_some() || from.is_some_and(|it| it.is_float() || it == DType::Bool);
            return Ok(target.map(|target| match target {
                Foreign::Double { .. } => {
                    Foreign::Double { is_exact: fits && !is_rounded(operand(0)) }
                }
                integer => integer,
            }));
        }
        "Constant" | "ConstantOfShape" => {
            let value = attribute("value").and_then(|it| it.t.as_ref());
            return Ok(value.and_then(|tensor| Foreign::of_stored(builder, tensor)));
        }
        "Shape" | "Size" => None,
        "Where" => operand(1),
        "OneHot" => operand(2),
        _ => operand(0),
    };
    match data {
        Some(Foreign::Double { .. })
            if is_among(MOVES, node) || is_exact && is_among(EXACT, node) =>
        {
            Ok((to == DType::F32).then_some(Foreign::Double { is_exact }))
        }
        Some(Foreign::Double { .. }) => Err(NO_DOUBLES.into()),
        integer => Ok(integer.filter(|_| to == DType::I32)),
    }
}

/// Brings a result of `node` back into its type's range.
pub fn wrapped(
    builder: &mut Builder,
    node: &NodeProto,
    value: Value,
    ty: Option<Foreign>,
) -> Fallible<Value> {
    let stays_inside = is_among(MOVES, node) || is_among(EXACT, node) && !is_among("Abs Neg", node);
    match (value, ty) {
        (Value::Node(x), Some(Foreign::Integer { bits, is_signed })) if !stays_inside => {
            wrap(builder, x, 1 << bits, if is_signed { -1 << (bits - 1) } else { 0 })
                .map(Value::Node)
        }
        (value, _) => Ok(value),
    }
}

fn wrap(builder: &mut Builder, x: NodeId, modulus: i64, least: i64) -> Fallible<NodeId> {
    let raised = builder.with_integer(Binary::Sub, x, least)?;
    let laps = builder.with_integer(Binary::Div, raised, modulus)?;
    let whole = builder.with_integer(Binary::Mul, laps, modulus)?;
    let rest = builder.binary(Binary::Sub, x, whole)?;
    let (is_below, above) = (
        builder.with_integer(Binary::Less, rest, least)?,
        builder.with_integer(Binary::Add, rest, modulus)?,
    );
    builder.select(is_below, above, rest)
}
