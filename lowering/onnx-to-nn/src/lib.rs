//! Imports ONNX models into the nn dialect.
//!
//! Shapes become static, shape arithmetic is folded, and weights stay in their
//! files. `docs/onnx.md` gives the limits, and `docs/onnx-ops.md` the ops.

mod arithmetic;
mod builder;
mod call;
mod convert;
mod decoder;
mod element_type;
mod empty;
mod foreign;
mod functions;
mod growing;
mod inputs;
mod model;
mod movement;
mod node;
mod one_node;
mod ops;
mod order;
mod outside;
mod proto;
mod scope;
mod signature;
mod sliding;
mod storage;
#[cfg(test)]
mod tests;

pub use decoder::{Decoding, import_decoder};
pub use element_type::{element_code, element_type};
pub use one_node::{AttributeValue, OneNode, Operand};
pub use outside::{Importer, OnnxNode};
pub use signature::{Dimension, Parameter, Signature};

use ipu_nn::{Error, Graph, Interface};
use std::{collections::BTreeMap, path::Path};

/// The extents of the input dimensions that a model leaves open.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Extents by symbol, from `--dim NAME=N`.
    pub dims: BTreeMap<String, usize>,
    /// Whole shapes by input, from `--shape INPUT=1x128`.
    pub shapes: BTreeMap<String, Vec<usize>>,
    /// The shapes of the arrays that the model is to be run on. They bind
    /// whatever is still unbound, and are otherwise ignored. One with no name is the only input's.
    pub example_shapes: BTreeMap<String, Vec<usize>>,
    /// Tensors or nodes whose values are to be outputs too, under those names.
    pub also_outputs: Vec<String>,
    /// For ops that other crates add.
    pub importers: Vec<Importer>,
}

/// Reads the model at `path`. The graph's weights refer to that file and to its
/// external data by absolute path.
pub fn import(path: &Path, options: &Options) -> Result<Graph, Error> {
    import_with_interface(path, options).map(|(graph, _)| graph)
}

/// As [`import`], with what the graph cannot say of its inputs and outputs.
pub fn import_with_interface(path: &Path, options: &Options) -> Result<(Graph, Interface), Error> {
    convert::convert(&model::Model::read(path, &options.importers)?, options)
}

/// Inside the crate an error is a message. `convert` says where it belongs.
type Fallible<T> = Result<T, String>;
