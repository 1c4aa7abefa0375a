//! Precision, checked with the reference interpreter, which rounds each op to its type.

mod auto;
mod overflow;
mod pins;
mod random;
mod support;
mod types;
