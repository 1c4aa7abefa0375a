//! Element types and tensor types.

use serde::{Deserialize, Serialize};
use std::fmt;
use strum::{Display, EnumString};

/// The most axes that a tensor may have.
pub const MAX_RANK: usize = 10;
/// The most elements that a tensor may have.
pub const MAX_ELEMENTS: usize = 1 << 40;

/// An element type, written as MLIR writes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Display, EnumString, Serialize, Deserialize)]
#[strum(serialize_all = "lowercase")]
pub enum DType {
    F16,
    F32,
    I32,
    I64,
}

impl DType {
    pub fn bytes(self) -> usize {
        match self {
            Self::F16 => 2,
            Self::F32 | Self::I32 => 4,
            Self::I64 => 8,
        }
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::F32)
    }
}

/// An element type and a static shape.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TensorType {
    pub dtype: DType,
    pub shape: Vec<usize>,
}

impl TensorType {
    pub fn new(dtype: DType, shape: impl Into<Vec<usize>>) -> Self {
        Self { dtype, shape: shape.into() }
    }

    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    pub fn elements(&self) -> usize {
        self.shape.iter().fold(1, |count, &extent| extent.saturating_mul(count))
    }

    pub fn bytes(&self) -> usize {
        self.elements().saturating_mul(self.dtype.bytes())
    }

    /// Checks the limits that hold for every tensor in a graph.
    pub fn check(&self) -> Result<(), String> {
        if self.rank() > MAX_RANK {
            Err(format!("a tensor has {} axes; the limit is {MAX_RANK}", self.rank()))
        } else if self.elements() == 0 {
            Err(format!("{self} is empty, and empty tensors are not supported"))
        } else if self.elements() > MAX_ELEMENTS {
            Err(format!("{self} has more than {MAX_ELEMENTS} elements"))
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
