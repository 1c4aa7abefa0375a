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
    /// For a decoder whose cache has become state.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub generation: Option<Generation>,
}

/// What the host needs to know of a decoder, besides its functions.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Generation {
    /// How many tokens its cache holds.
    pub context: usize,
    /// The token that a decoder with an encoder starts from.
    pub start_token: Option<u32>,
    /// The tokens that end a text.
    pub stop_tokens: Vec<u32>,
}

impl Generation {
    /// The function that takes a token and its position, and gives the likeliest next one.
    pub const STEP: &str = "step";
    /// Takes a chunk of tokens and the first one's position, and only fills the cache.
    pub const PREFILL: &str = "prefill";
    /// Runs the encoder, and stores what the decoder needs of it.
    pub const ENCODE: &str = "encode";
    /// Gives the last step's likeliest tokens, and their logits.
    pub const CANDIDATES: &str = "candidates";
    /// The state in which a step leaves its logits for that.
    pub const LOGITS: &str = "logits";
    /// The input of tokens, as exporters name it.
    pub const TOKENS: &str = "input_ids";
    /// The input that marks which of those are not padding.
    pub const MASK: &str = "attention_mask";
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
