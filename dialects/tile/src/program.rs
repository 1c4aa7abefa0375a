//! Buffers and the steps that use them. `TileOps.td` documents each op.

use crate::{Geometry, Kernel, PerTile, Repeat};
use ipu_layout::{Layout, Sharded, View};
use ipu_nn::{Graph, Location, NodeId, Tensor, TensorType};
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};

/// A position in [`Program::buffers`].
pub type BufferId = usize;

/// A tensor and the layout that it is stored in.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct BufferType {
    pub tensor: TensorType,
    pub layout: Layout,
}

impl BufferType {
    pub fn sharded(&self) -> Sharded<'_> {
        Sharded { shape: &self.tensor.shape, layout: &self.layout }
    }

    /// The size of the shard on `tile`.
    pub fn bytes_on(&self, tile: usize) -> usize {
        self.sharded().shard(tile).size.saturating_mul(self.tensor.dtype.bytes())
    }

    /// The shard of `tensor` that lies on `tile`, with zeros for padding.
    pub fn pack(&self, tensor: &Tensor, tile: usize) -> Vec<u8> {
        let (shard, size) = (self.sharded().shard(tile), self.tensor.dtype.bytes());
        let mut stored = vec![0; shard.size * size];
        shard.pack(&self.tensor.shape, size, tensor.bytes(), &mut stored);
        stored
    }

    /// The size of the largest shard, which is what every holder sets aside.
    pub fn bytes_per_tile(&self) -> usize {
        self.sharded().largest_shard().size.saturating_mul(self.tensor.dtype.bytes())
    }

    pub fn check(&self) -> Result<(), String> {
        self.tensor.check()?;
        self.layout.check(&self.tensor.shape)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Buffer {
    pub ty: BufferType,
    pub storage: Storage,
    pub location: Location,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Storage {
    /// Bytes of its own. The memory planner gives their address on each tile.
    Own(Option<PerTile>),
    /// The bytes of an earlier buffer.
    View(BufferId),
}

/// The code of one kernel.
#[derive(Clone, Debug, PartialEq)]
pub struct Vertex {
    pub name: String,
    pub kernel: Kernel,
    /// Known once the code has been generated.
    pub code_bytes: Option<u32>,
}

/// The part of a tensor's journey between two buffers that crosses tiles.
#[derive(Clone, Debug, PartialEq)]
pub struct Move {
    pub from: BufferId,
    pub to: BufferId,
    pub view: View,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// Fills a buffer when the package is loaded. It stays for every run.
    Preload { from: NodeId, to: BufferId },
    /// Fills a buffer from an input, in every run.
    FromHost { from: NodeId, to: BufferId },
    /// Reads an output. These steps come in the order of the function's results.
    ToHost { from: BufferId, name: String },
    /// A barrier, and then all the moves in one phase.
    Exchange(Vec<Move>),
    /// Runs `Program::vertices[vertex]` on each tile that holds a shard of `output`.
    Compute { vertex: usize, geometry: Geometry, inputs: Vec<BufferId>, output: BufferId },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    pub action: Action,
    pub location: Location,
}

/// What a tile holds besides tensors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, Serialize, Deserialize)]
#[strum(serialize_all = "snake_case")]
pub enum Support {
    Stacks,
    Code,
    ExchangePrograms,
}

/// Memory that each tile sets aside for the whole program.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reservation {
    pub purpose: Support,
    pub bytes: PerTile,
    pub addresses: PerTile,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Program {
    /// The inputs, the weights, and what the host derives from them. It has no outputs.
    pub host: Graph,
    pub vertices: Vec<Vertex>,
    pub buffers: Vec<Buffer>,
    pub steps: Vec<Step>,
    /// Disjoint ranges of the steps, in order.
    pub repeats: Vec<Repeat>,
    /// Empty until memory is planned.
    pub reservations: Vec<Reservation>,
}

impl Program {
    /// The buffer that owns the bytes of `buffer`.
    pub fn owner(&self, mut buffer: BufferId) -> BufferId {
        while let Storage::View(base) = self.buffers[buffer].storage {
            buffer = base;
        }
        buffer
    }
}

impl Action {
    pub fn reads(&self) -> Vec<BufferId> {
        match self {
            Self::Preload { .. } | Self::FromHost { .. } => Vec::new(),
            Self::ToHost { from, .. } => vec![*from],
            Self::Exchange(moves) => moves.iter().map(|one| one.from).collect(),
            Self::Compute { geometry: Geometry::Accumulate(_), inputs, output, .. } => {
                [&inputs[..], &[*output]].concat()
            }
            Self::Compute { inputs, .. } => inputs.clone(),
        }
    }

    pub fn writes(&self) -> Vec<BufferId> {
        match self {
            Self::Preload { to, .. } | Self::FromHost { to, .. } => vec![*to],
            Self::ToHost { .. } => Vec::new(),
            Self::Exchange(moves) => moves.iter().map(|one| one.to).collect(),
            Self::Compute { output, .. } => vec![*output],
        }
    }
}
