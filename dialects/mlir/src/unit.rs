//! What a module holds, as plain Rust.

use std::collections::BTreeMap;

/// A module of one function.
///
/// Reading back a written unit gives an equal one, except that a graph's inputs
/// move ahead of its other nodes: they are the function's arguments.
#[derive(Clone, Debug, PartialEq)]
pub struct Unit {
    /// The function's name.
    pub name: String,
    /// The module's attributes `ipu.KEY`, apart from `ipu.version`.
    pub settings: BTreeMap<String, String>,
    /// What the function does.
    pub body: Body,
}

/// The function, at one level or the other.
#[derive(Clone, Debug, PartialEq)]
pub enum Body {
    /// nn ops alone.
    Graph(ipu_nn::Graph),
    /// tile ops, and the nn ops that the host evaluates for them.
    Tiles(ipu_tile::Program),
}

impl Unit {
    /// The setting that gathers the `ipu.pin` attributes of ops, until a pass takes them in.
    pub const OP_PINS: &str = "op_pins";
}
