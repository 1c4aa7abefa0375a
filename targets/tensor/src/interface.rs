//! What a model declares of its inputs and outputs, where a graph cannot say it.

use crate::TensorType;
use serde::{Deserialize, Serialize};

/// It goes with a model from its import to its package, and matters to the host alone.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Interface {
    /// The inputs that are empty, or have narrower integers than they are computed in.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub inputs: Vec<Declared>,
    /// The outputs that are empty, or are computed in another element type.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub outputs: Vec<Declared>,
    /// The inputs that were compiled in: with their default values, or as empty.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub frozen_inputs: Vec<String>,
}

/// An input or an output as the model has it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Declared {
    /// What the model calls it.
    pub name: String,
    /// As NumPy names it.
    pub element: String,
    /// With a 0 in it, the graph has no such input or output, or one that means nothing.
    pub shape: Vec<usize>,
}

/// An input or an output, in the model's own type.
#[derive(Clone, Debug, PartialEq)]
pub struct Port {
    /// What the model calls it.
    pub name: String,
    /// The buffer on the tiles may have another element type.
    pub ty: TensorType,
}
