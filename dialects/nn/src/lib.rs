//! The nn dialect as plain Rust: tensors, ops and graphs.
//!
//! A [`Graph`] holds exactly what a function in the dialect's IR holds, so an
//! algorithm needs no MLIR. [`Op::result_type`] is the dialect's verifier.

mod decisions;
mod defined;
mod einsum;
mod error;
mod f8;
mod graph;
mod interface;
mod op;
mod repeats;
mod rolled;
mod tensor;
mod types;
mod typing;
mod weight;

pub use defined::{Defined, Signature};
pub use einsum::Einsum;
pub use error::{Error, ErrorKind, Location};
pub use f8::{F8_SCALES, F8Format};
pub use graph::{Graph, Node, NodeId, Output};
pub use interface::{Declared, Interface};
pub use ipu_layout::Window;
pub use op::{Binary, Float, MAX_INLINE_BYTES, MOST_F16_ROUNDS, Op, Unary};
pub use repeats::{MAX_TRIPS, Repeat};
pub use rolled::{Argument, Loop, Rolled};
pub use tensor::Tensor;
pub use types::{DType, MAX_ELEMENTS, MAX_RANK, TensorType, broadcast_shapes};
pub use weight::{Weight, WeightFiles, map_file};
