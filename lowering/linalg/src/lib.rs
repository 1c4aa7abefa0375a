//! Converts between the nn dialect and linalg, tensor, arith and math. The two ways share no code.

pub mod from_nn;
pub mod to_nn;
