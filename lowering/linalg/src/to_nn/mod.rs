//! Converts linalg, tensor, arith and math to the nn dialect.
//!
//! No structured op is known by its name. Each is a nest of loops: its indexing maps become
//! slices, windows and look-ups, and its body becomes ops on whole tensors.
//! `docs/linalg.md` gives the limits.

mod body;
mod builder;
mod constants;
mod contraction;
mod function;
mod indexing;
mod loops_and_state;
mod movement;
mod nest;
mod recover;
mod reduction;
mod scalar;
mod search;
mod structured;
mod tensor_ops;

use ipu_nn::{Error, Graph};
use ipu_upstream::Function;
use std::path::Path;

/// Converts `function`, or names the op that cannot be converted.
///
/// Large constants become weights in `file`, and are added to `weights`, which the caller then writes.
/// Without a file they stay in the graph, up to a limit. The graph is pruned.
pub fn convert(
    function: &Function,
    file: Option<&Path>,
    weights: &mut Vec<u8>,
) -> Result<Graph, Error> {
    function::convert(function, file, weights)
}

/// Inside the crate an error is a predicate, as in "is not supported". `function` says of what.
type Fallible<T> = Result<T, String>;
