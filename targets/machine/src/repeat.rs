//! What it costs to run one copy of some steps several times.

use serde::{Deserialize, Serialize};

/// What a loop adds to the cycles and the code of its body.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RepeatCosts {
    /// Counting a trip, and branching back.
    pub trip_cycles: u64,
    /// The code that counts and branches, once for each loop.
    pub trip_bytes: u64,
    /// Moving on to a trip's weight or scales, for each sequence and each table of scales.
    pub advance_cycles: u64,
    /// The code that moves on, for each sequence and each table of scales.
    pub advance_bytes: u64,
    /// An address or a scale in a table.
    pub entry_bytes: u64,
    /// Changing the send base register, so that one exchange program sends each trip's weight.
    pub send_base_cycles: u64,
    /// What that adds to an exchange program, for each move from a sequence.
    pub send_base_bytes: u64,
}
