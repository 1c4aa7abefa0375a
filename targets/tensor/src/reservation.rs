//! What a tile sets aside besides tensors.

use crate::PerTile;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};

/// What a tile holds besides tensors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, Serialize, Deserialize)]
#[strum(serialize_all = "snake_case")]
pub enum Support {
    /// Of one size on every tile, which the target gives.
    Stacks,
    /// The vertices that the tile calls, and its call sites.
    Code,
    /// The tile's sends and receives. Like code, they lie in executable memory.
    ExchangePrograms,
    /// The arguments of the tile's calls, and exchange programs that are brought in to run.
    Tables,
}

/// Memory that each tile sets aside for the whole program.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reservation {
    /// What the bytes hold.
    pub purpose: Support,
    /// Its size on each tile.
    pub bytes: PerTile,
    /// Where it starts on each tile.
    pub addresses: PerTile,
}
