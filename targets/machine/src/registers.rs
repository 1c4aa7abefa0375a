//! A worker's register file, and what a loop needs of it.

use serde::{Deserialize, Serialize};
use std::fmt;

/// Counts of 32-bit registers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Registers {
    /// For addresses, strides and counters.
    pub integer: usize,
    /// For the values that are computed on.
    pub float: usize,
}

impl Registers {
    /// The float registers of one operand of a vector instruction. Wider groups pass
    /// through an expression in pieces of this size.
    pub const PER_VALUE: usize = 2;

    /// Whether a register file of this size has room for `needed`.
    pub fn hold(self, needed: Self) -> bool {
        needed.integer <= self.integer && needed.float <= self.float
    }
}

impl fmt::Display for Registers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} integer and {} float registers", self.integer, self.float)
    }
}
