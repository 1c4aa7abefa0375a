//! What it costs to run one copy of some steps several times.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RepeatCosts {
    /// Counting a trip, and branching back.
    pub trip_cycles: u64,
    pub trip_bytes: u64,
    /// Moving on to a trip's weight or scales, for each sequence and each table of scales.
    pub advance_cycles: u64,
    pub advance_bytes: u64,
    /// An address or a scale in a table.
    pub entry_bytes: u64,
    /// Changing the send base register, so that one exchange program sends each trip's weight.
    pub send_base_cycles: u64,
    pub send_base_bytes: u64,
}
