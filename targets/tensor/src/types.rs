//! Element types and tensor types.

use crate::{F8_SCALES, F8Format};
use serde::{Deserialize, Serialize};
use std::{fmt, str::FromStr};

/// The most axes that a tensor may have.
pub const MAX_RANK: usize = 10;
/// The most elements that a tensor may have.
pub const MAX_ELEMENTS: usize = 1 << 40;

/// An element type, written as MLIR writes it. A scale other than 0 follows in
/// brackets: `f8E4M3FNUZ[-4]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum DType {
    /// IEEE 754 half precision.
    F16,
    /// IEEE 754 single precision.
    F32,
    /// Signed. Its arithmetic wraps.
    I32,
    /// Signed. Its arithmetic wraps.
    I64,
    /// Converted and moved, but not computed with.
    U32,
    /// One byte, which is 0 or 1.
    Bool,
    /// A value is what its bits say, times `2^scale`.
    F8 {
        /// How the bits divide into exponent and mantissa.
        format: F8Format,
        /// One for the whole tensor, from -32 to 31.
        scale: i8,
    },
}

impl DType {
    /// The size of one element.
    pub fn bytes(self) -> usize {
        match self {
            Self::F8 { .. } | Self::Bool => 1,
            Self::F16 => 2,
            Self::F32 | Self::I32 | Self::U32 => 4,
            Self::I64 => 8,
        }
    }

    /// Whether it is f8, f16 or f32.
    pub fn is_float(self) -> bool {
        matches!(self, Self::F8 { .. } | Self::F16 | Self::F32)
    }

    /// Whether tiles can add it, and so look it up in a table that they share.
    pub fn has_arithmetic(self) -> bool {
        matches!(self, Self::F16 | Self::F32 | Self::I32 | Self::I64)
    }

    /// Whether it is an integer type that has arithmetic.
    pub fn is_signed_integer(self) -> bool {
        matches!(self, Self::I32 | Self::I64)
    }

    /// Whether it is either 8-bit float, at any scale.
    pub fn is_f8(self) -> bool {
        matches!(self, Self::F8 { .. })
    }

    /// The power of two that multiplies the stored values.
    pub fn scale(self) -> i8 {
        if let Self::F8 { scale, .. } = self { scale } else { 0 }
    }

    /// The type of the stored values.
    pub fn unscaled(self) -> Self {
        if let Self::F8 { format, .. } = self { Self::F8 { format, scale: 0 } } else { self }
    }

    /// The type of a product of two operands of this type.
    pub fn of_product(self) -> Self {
        if self.is_f8() { Self::F16 } else { self }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::F16 => f.write_str("f16"),
            Self::F32 => f.write_str("f32"),
            Self::I32 => f.write_str("i32"),
            Self::I64 => f.write_str("i64"),
            Self::U32 => f.write_str("ui32"),
            Self::Bool => f.write_str("i1"),
            Self::F8 { format, scale: 0 } => write!(f, "{format}"),
            Self::F8 { format, scale } => write!(f, "{format}[{scale}]"),
        }
    }
}

impl FromStr for DType {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let f8 = || {
            let scaled = text.strip_suffix(']').and_then(|text| text.split_once('['));
            let (format, scale) = scaled.unwrap_or((text, "0"));
            let scale = scale.parse().ok().filter(|scale| F8_SCALES.contains(scale))?;
            Some(Self::F8 { format: format.parse().ok()?, scale })
        };
        match text {
            "f16" => Ok(Self::F16),
            "f32" => Ok(Self::F32),
            "i32" => Ok(Self::I32),
            "i64" => Ok(Self::I64),
            "ui32" => Ok(Self::U32),
            "i1" => Ok(Self::Bool),
            _ => f8().ok_or_else(|| format!("there is no element type `{text}`")),
        }
    }
}

/// An element type and a static shape.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TensorType {
    /// With its scale, for f8.
    pub dtype: DType,
    /// The extents, outermost first. A scalar has none.
    pub shape: Vec<usize>,
}

impl TensorType {
    /// Checks nothing: [`TensorType::check`] has the limits.
    pub fn new(dtype: DType, shape: impl Into<Vec<usize>>) -> Self {
        Self { dtype, shape: shape.into() }
    }

    /// The number of axes, which is 0 for a scalar.
    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// The product of the extents. It saturates instead of overflowing.
    pub fn elements(&self) -> usize {
        self.shape.iter().fold(1, |count, &extent| extent.saturating_mul(count))
    }

    /// The size with no padding, as on the host. It saturates instead of overflowing.
    pub fn bytes(&self) -> usize {
        self.elements().saturating_mul(self.dtype.bytes())
    }

    /// Whether the two are equal, f8 scales aside.
    pub fn is_stored_as(&self, other: &Self) -> bool {
        self.shape == other.shape && self.dtype.unscaled() == other.dtype.unscaled()
    }

    /// Checks the limits that hold for every tensor in a graph.
    pub fn check(&self) -> Result<(), String> {
        if self.rank() > MAX_RANK {
            Err(format!("a tensor has {} axes; the limit is {MAX_RANK}", self.rank()))
        } else if self.elements() == 0 {
            Err(format!("{self} is empty, and empty tensors are not supported"))
        } else if self.elements() > MAX_ELEMENTS {
            Err(format!("{self} has more than {MAX_ELEMENTS} elements"))
        } else if !F8_SCALES.contains(&self.dtype.scale()) {
            Err(format!("{self} has a scale outside {F8_SCALES:?}"))
        } else {
            Ok(())
        }
    }
}

/// `2x3xf16`, as inside MLIR's `tensor<...>`.
impl fmt::Display for TensorType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.shape.iter().try_for_each(|extent| write!(f, "{extent}x"))?;
        write!(f, "{}", self.dtype)
    }
}

/// The shape that NumPy's rules give for two operands, if they agree.
pub fn broadcast_shapes(a: &[usize], b: &[usize]) -> Option<Vec<usize>> {
    let rank = a.len().max(b.len());
    let extent = |shape: &[usize], axis: usize| {
        (axis + shape.len()).checked_sub(rank).map_or(1, |axis| shape[axis])
    };
    (0..rank)
        .map(|axis| match (extent(a, axis), extent(b, axis)) {
            (1, other) | (other, 1) => Some(other),
            (a, b) => (a == b).then_some(a),
        })
        .collect()
}
