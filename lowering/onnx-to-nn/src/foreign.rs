//! The element types that the chip lacks, and that another can stand for.
//!
//! Integers of 4 to 16 bits are i32, wrapped after each op. A bfloat16 is an f32, which only a cast
//! rounds. A float64 is an f32, for as long as no op could tell the difference.

use crate::Fallible;
use crate::builder::{Builder, Value};
use crate::element_type::{element_name, element_type};
use crate::proto::{NodeProto, TensorProto};
use ipu_nn::{Binary, DType, NodeId, StoredAs};
use std::ops::RangeInclusive;

/// Ops whose results hold nothing but their operands' elements.
pub const MOVES: &str = "CenterCropPad Concat Constant ConstantOfShape DepthToSpace Expand EyeLike \
    Flatten Gather GatherElements GatherND Identity OneHot Pad Reshape ReverseSequence Slice \
    SpaceToDepth Split Squeeze Tile Transpose Trilu Unsqueeze Where";
/// Ops that never round.
const EXACT: &str = "Abs ArgMax ArgMin Ceil Clip Equal Floor Greater GreaterOrEqual IsInf IsNaN Less \
    LessOrEqual Max MaxPool Min Neg ReduceMax ReduceMin Relu Sign TopK";

#[derive(Clone, Copy, PartialEq)]
pub enum Foreign {
    Integer { bits: u32, is_signed: bool },
    BFloat,
    Double { is_exact: bool },
}

pub fn stored_as(code: i64) -> Option<StoredAs> {
    Some(match element_name(code)? {
        "int4" => StoredAs::I4,
        "uint4" => StoredAs::Ui4,
        "int8" => StoredAs::I8,
        "uint8" => StoredAs::Ui8,
        "int16" => StoredAs::I16,
        "uint16" => StoredAs::Ui16,
        "bfloat16" => StoredAs::Bf16,
        "float64" => StoredAs::F64,
        _ => return None,
    })
}

/// The type that holds elements of an ONNX type.
pub fn held_as(code: i64) -> Fallible<DType> {
    stored_as(code).map_or_else(|| element_type(code), |it| Ok(it.held_as()))
}

impl Foreign {
    pub const UINT8: Self = Self::Integer { bits: 8, is_signed: false };

    /// Of values that may be any.
    pub fn of(code: i64) -> Option<Self> {
        stored_as(code).map(|stored| match stored {
            StoredAs::F64 => Self::Double { is_exact: false },
            StoredAs::Bf16 => Self::BFloat,
            _ => Self::Integer {
                bits: stored.bits() as u32,
                is_signed: matches!(stored, StoredAs::I4 | StoredAs::I8 | StoredAs::I16),
            },
        })
    }

    pub fn of_stored(builder: &mut Builder, tensor: &TensorProto) -> Option<Self> {
        Self::of(tensor.data_type.into()).map(|own| match own {
            Self::Double { .. } => Self::Double { is_exact: builder.is_exact_in_f32(tensor) },
            other => other,
        })
    }

    /// What an integer can be.
    pub fn range(self) -> Option<RangeInclusive<i64>> {
        let Self::Integer { bits, is_signed } = self else { return None };
        let least = if is_signed { -1 << (bits - 1) } else { 0 };
        Some(least..=least + (1 << bits) - 1)
    }

    /// The type of NumPy's that the host has it in. Fails for a value that has been rounded.
    pub fn name(self) -> Fallible<String> {
        match self {
            Self::Integer { bits: 4, .. } => {
                Err("inputs and outputs of 4 bits are not supported".into())
            }
            Self::Integer { bits, is_signed } => {
                Ok(format!("{}int{bits}", if is_signed { "" } else { "u" }))
            }
            Self::BFloat => Ok("float32".into()),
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
                other => other,
            }));
        }
        "Constant" | "ConstantOfShape" => {
            let value = attribute("value").and_then(|it| it.t.as_ref());
            return Ok(value.and_then(|tensor| Foreign::of_stored(builder, tensor)));
        }
        "EyeLike" => {
            attribute("dtype").map_or(operand(0), |it| Foreign::of(it.i)).map(|own| match own {
                Foreign::Double { .. } => Foreign::Double { is_exact: true },
                other => other,
            })
        }
        "Shape" | "Size" => None,
        "Where" => operand(1),
        "OneHot" => operand(2),
        _ => operand(0),
    };
    match data {
        Some(Foreign::Double { .. })
            if node.is_among(MOVES) || is_exact && node.is_among(EXACT) =>
        {
            Ok((to == DType::F32).then_some(Foreign::Double { is_exact }))
        }
        Some(Foreign::Double { .. }) => Err(NO_DOUBLES.into()),
        Some(Foreign::BFloat) => Ok(data.filter(|_| to == DType::F32)),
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
    let stays_inside = node.is_among(MOVES) || node.is_among(EXACT) && !node.is_among("Abs Neg");
    let Value::Node(x) = value else { return Ok(value) };
    Ok(Value::Node(match ty.and_then(Foreign::range) {
        Some(range) if !stays_inside => {
            let raised = builder.with_integer(Binary::Sub, x, *range.start())?;
            let low_bits =
                builder.with_integer(Binary::And, raised, range.end() - range.start())?;
            builder.with_integer(Binary::Add, low_bits, *range.start())?
        }
        None if ty == Some(Foreign::BFloat) && node.is_among("Cast CastLike") => {
            as_bfloat(builder, x)?
        }
        _ => x,
    }))
}

/// The nearest float of 8 digits.
fn as_bfloat(builder: &mut Builder, x: NodeId) -> Fallible<NodeId> {
    const DROPPED: i32 = 16;
    let size = builder.magnitude(x)?;
    let is_modest = builder.with_float(Binary::Less, size, 2f32.powi(96))?;
    let (one, small) = (builder.float_like(x, 1.0)?, builder.float_like(x, 2f32.powi(-32))?);
    // A large value is first made too small for the split to overflow.
    let factor = builder.select(is_modest, one, small)?;
    let scaled = builder.mul(x, factor)?;
    let rounded = builder.leading_digits(scaled, DROPPED)?;
    let (rounded, is_finite) =
        (builder.div(rounded, factor)?, builder.with_float(Binary::Less, size, f32::INFINITY)?);
    builder.select(is_finite, rounded, x)
}
