//! One op, one file: all that the compiler asks of an op is in its [`OpDefinition`].
//!
//! The ops in [`nn`] are defined this way, and so are those of other crates, which
//! add them to an [`Ops`]. Only the ops that passes take apart algebraically are variants of
//! [`Op`](ipu_nn::Op): elementwise arithmetic, products, look-ups and data movement.

mod attributes;
mod definition;
mod loops;
pub mod nn;
mod registry;
mod rows;
mod site;

pub use attributes::{Attribute, Attributes};
pub use definition::{Lowering, OpDefinition, Range, Work};
pub use loops::{Sequence, check_unrolled};
pub use registry::{Definitions, Ops};
pub use rows::{map_rows, require_floats};
pub use site::{Operand, Placement, Site};
