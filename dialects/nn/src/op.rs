//! The ops of the dialect. `NnOps.td` documents each one.

use crate::{DType, Defined, Einsum, Tensor, TensorType, Weight};
use ipu_layout::Window;
use serde::{Deserialize, Serialize};
use std::ops::Range;
use strum::{Display, EnumIter, EnumString, IntoStaticStr};

/// Larger constants are weights, which stay in their files.
pub const MAX_INLINE_BYTES: usize = 1024;

/// A product in f16 rounds its sums after every 16 terms. Over more rounds than this, terms of one
/// sign can drift by more than 0.5%.
pub const MOST_F16_ROUNDS: usize = 36;

/// An `f32` that is compared and hashed by its bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Float(u32);

impl Float {
    /// Keeps every bit, so `0.0` and `-0.0` are not equal.
    pub fn new(value: f32) -> Self {
        Self(value.to_bits())
    }

    /// The value that it was made from, bit for bit.
    pub fn get(self) -> f32 {
        f32::from_bits(self.0)
    }
}

/// A function of one float.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    Display,
    EnumIter,
    EnumString,
    IntoStaticStr,
)]
#[strum(serialize_all = "snake_case")]
pub enum Unary {
    /// NaN below zero.
    Sqrt,
    /// Gauss's error function.
    Erf,
    /// The hyperbolic tangent.
    Tanh,
    /// Keeps a NaN.
    Relu,
    /// `x/2 · (1 + erf(x/√2))`
    Gelu,
    /// `x/2 · (1 + tanh(√(2/π) · (x + 0.044715·x³)))`
    GeluTanh,
    /// To the base e.
    Exp,
    /// The natural logarithm.
    Log,
    /// `1 / (1 + exp(-x))`
    Sigmoid,
    /// Rounds towards minus infinity. The result is still a float.
    Floor,
    /// Of radians.
    Sin,
    /// Of radians.
    Cos,
    /// The inverse tangent, between -π/2 and π/2.
    Atan,
}

/// A function of two floats or two integers.
///
/// Integers wrap. Their division rounds towards zero, and gives 0 for a divisor
/// of 0. `Pow` takes floats alone, and `And` integers. `Max`, `Min` and `Equal` also take bools.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    Display,
    EnumIter,
    EnumString,
    IntoStaticStr,
)]
#[strum(serialize_all = "snake_case")]
pub enum Binary {
    /// `a + b`
    Add,
    /// `a - b`
    Sub,
    /// `a · b`
    Mul,
    /// `a / b`
    Div,
    /// `a` to the power `b`.
    Pow,
    /// NaN if either operand is.
    Max,
    /// NaN if either operand is.
    Min,
    /// `a = b`, as a bool.
    Equal,
    /// `a < b`, as a bool.
    Less,
    /// `a ≤ b`, as a bool.
    LessEqual,
    /// The bits that both integers have.
    And,
}

impl Binary {
    /// Whether the result is a bool, which is false if either operand is NaN.
    pub fn is_comparison(self) -> bool {
        matches!(self, Self::Equal | Self::Less | Self::LessEqual)
    }
}

/// An op and its attributes. With its operands' types, it fixes its result's.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// An argument of the function.
    Input {
        /// The name by which a run is given its value.
        name: String,
        /// The type that its value must have.
        ty: TensorType,
    },
    /// A tensor that is known ahead, and stays in its file.
    Weight(Weight),
    /// At most [`MAX_INLINE_BYTES`].
    Constant(Tensor),
    /// Applies the function to each element.
    Unary(Unary),
    /// Broadcasts as NumPy does.
    Binary(Binary),
    /// Operands: a condition, the value where it holds, and the value elsewhere. They broadcast.
    Select,
    /// Converts each element to this type.
    Cast(DType),
    /// With `partials`, the result has a leading axis of that many terms, whose
    /// sum is the contraction. The operands' layouts say which term holds what.
    /// On tiles it may take a third operand, to which it adds the product.
    Contract {
        /// Which axes meet, and which are summed.
        axes: Einsum,
        /// `None` for the whole sum, with no axis of terms.
        partials: Option<usize>,
        /// The operands are f16, and the sums and the result f32.
        wide: bool,
    },
    /// Operands: table, indices. Negative indices count from the end.
    /// `partials` is as for `Contract`: a term is zero where it lacks the row.
    Gather {
        /// The table's axis that the indices pick along. Their axes take its place.
        axis: usize,
        /// `None` for whole rows, with no axis of terms.
        partials: Option<usize>,
    },
    /// Sums over the leading axis, and drops it.
    SumPartials,
    /// Result axis `i` is operand axis `permutation[i]`.
    Transpose {
        /// It names each of the operand's axes once.
        permutation: Vec<usize>,
    },
    /// The same elements, in the same row-major order.
    Reshape {
        /// The result's, which has as many elements as the operand.
        shape: Vec<usize>,
    },
    /// Along each axis, result index `i` is operand index `start + i·step`.
    Slice {
        /// For each axis, the operand index of result index 0.
        starts: Vec<usize>,
        /// One for each axis. A negative step runs backwards.
        steps: Vec<i64>,
        /// The result's, which says how many steps each axis takes.
        shape: Vec<usize>,
    },
    /// Each window's axis becomes two, for taps and for positions. A tap outside the operand is 0.
    Windows {
        /// By rising axis.
        windows: Vec<Window>,
        /// The result's, which gives the numbers of taps and of positions.
        shape: Vec<usize>,
    },
    /// Joins its operands end to end, in order.
    Concat {
        /// The one axis along which the operands' extents may differ.
        axis: usize,
    },
    /// Puts a host tensor on tiles: once for a weight, each run for an input.
    Distribute,
    /// Moves a tensor from one layout to another.
    Relayout,
    /// An op that `ipu-ops` or another crate defines.
    Defined(Defined),
}

impl Op {
    /// A contraction with no partial results, whose sums have their usual type.
    pub fn contract(axes: Einsum) -> Self {
        Self::Contract { axes, partials: None, wide: false }
    }

    /// A slice of neighbours along one axis of a tensor of `shape`.
    pub fn slice_along(shape: &[usize], axis: usize, range: Range<usize>) -> Self {
        let (mut starts, mut shape) = (vec![0; shape.len()], shape.to_vec());
        (starts[axis], shape[axis]) = (range.start, range.len());
        Self::Slice { starts, steps: vec![1; shape.len()], shape }
    }

    /// The axis and the range, if this is such a slice of `whole`.
    pub fn sliced_range(&self, whole: &[usize]) -> Option<(usize, Range<usize>)> {
        let Self::Slice { starts, shape, .. } = self else { return None };
        let axis = (0..shape.len()).find(|&axis| shape[axis] != whole[axis])?;
        let range = starts[axis]..starts[axis] + shape[axis];
        (*self == Self::slice_along(whole, axis, range.clone())).then_some((axis, range))
    }

    /// The op's name in the IR.
    pub fn name(&self) -> String {
        match self {
            Self::Defined(defined) => defined.signature().name().into(),
            _ => format!("nn.{}", self.mnemonic()),
        }
    }

    /// The op's name, without `nn.`. Another dialect's op keeps its prefix.
    pub fn mnemonic(&self) -> &'static str {
        match self {
            Self::Input { .. } => "input",
            Self::Weight(_) => "weight",
            Self::Constant(_) => "constant",
            Self::Unary(function) => function.into(),
            Self::Binary(function) => function.into(),
            Self::Select => "select",
            Self::Cast(_) => "cast",
            Self::Contract { .. } => "contract",
            Self::Gather { .. } => "gather",

            Self::SumPartials => "sum_partials",
            Self::Transpose { .. } => "transpose",
            Self::Reshape { .. } => "reshape",
            Self::Slice { .. } => "slice",
            Self::Windows { .. } => "windows",
            Self::Concat { .. } => "concat",
            Self::Distribute => "distribute",
            Self::Relayout => "relayout",
            Self::Defined(defined) => {
                let name = defined.signature().name();
                name.strip_prefix("nn.").unwrap_or(name)
            }
        }
    }

    /// Whether each result element depends on one element of each operand.
    pub fn is_elementwise(&self) -> bool {
        matches!(self, Self::Unary(_) | Self::Binary(_) | Self::Select | Self::Cast(_))
    }

    /// Whether the op only rearranges its operands' elements, perhaps among zeros.
    pub fn is_movement(&self) -> bool {
        use Op::{Concat, Relayout, Reshape, Slice, Transpose, Windows};
        matches!(
            self,
            Transpose { .. }
                | Reshape { .. }
                | Slice { .. }
                | Windows { .. }
                | Concat { .. }
                | Relayout
        )
    }
}
