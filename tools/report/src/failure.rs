//! Why a compilation did not fit.

use serde::{Deserialize, Serialize};
use std::ops::Range;

/// Why a compilation did not fit. It reads from the JSON of `ipu_memory::Failure`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Failure {
    /// The whole error.
    pub message: String,
    /// Remedies to try, in order.
    pub advice: Vec<String>,
    /// `None` if no tile has room, however the model is cut.
    pub tile: Option<usize>,
    /// As the message numbers it.
    pub step: usize,
    /// The name of the op that is running at `step`, if it has one.
    pub op: Option<String>,
    /// What found no room at `step`, largest first.
    pub left_out: Vec<LeftOut>,
    /// With no program to show, the page draws these instead.
    #[serde(skip_serializing)]
    pub buffers: Vec<Suspect>,
    /// The message's number for each of the package's steps. With none, that is its place.
    #[serde(skip)]
    pub step_numbers: Vec<usize>,
}

/// A buffer that has a part in a failure.
#[derive(Clone, Debug, Deserialize)]
pub struct Suspect {
    pub(crate) index: usize,
    pub(crate) name: String,
    pub(crate) size: u64,
    pub(crate) live: Range<usize>,
}

/// A buffer that found no room.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LeftOut {
    pub(crate) index: usize,
    name: String,
    size: u64,
    pub(crate) buffer: Option<usize>,
    pub(crate) support: Option<String>,
}
