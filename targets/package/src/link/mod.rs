//! All that a tile runs: the runtime, and a package's words at their addresses.
//!
//! A tile's program is a list of call sites. Each calls a vertex, or a routine of the
//! [`Runtime`], with the address of a table.

mod linker;
mod runtime;

pub use linker::{Linker, Segment};
pub use runtime::Runtime;
