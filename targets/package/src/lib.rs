//! The versioned package format.
//!
//! A package is all that a machine needs to run a model: vertex IR, every call
//! and transfer, every address, and the weights in their final bytes.

mod banks;
mod file;
mod references;
mod repeats;
mod replay;
mod schedules;

pub use file::FORMAT_VERSION;
pub use repeats::{Event, Repeat};
pub use replay::Usage;

use ipu_exchange::Phase;
use ipu_nn::TensorType;
use ipu_target::Target;
use ipu_tile::{BufferType, Kernel, Launch, PerTile, Reservation, Work};
use serde::{Deserialize, Serialize};
use std::ops::Range;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Package {
    pub target: Target,
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
    pub vertices: Vec<Vertex>,
    pub buffers: Vec<Buffer>,
    pub reservations: Vec<Reservation>,
    pub launches: Vec<Launch>,
    /// For each launch, its real work, where that is known. Only profiles read it.
    pub work: Vec<Option<Work>>,
    pub phases: Vec<Phase>,
    pub steps: Vec<Step>,
    /// Disjoint ranges of the steps, in order.
    pub repeats: Vec<Repeat>,
    pub weights: Vec<Weight>,
}

/// An input or an output, in the model's own type.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Port {
    pub name: String,
    pub ty: TensorType,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Vertex {
    pub name: String,
    /// What the cycle model prices.
    pub kernel: Kernel,
    /// An LLVM module that defines `@vertex.NAME`.
    pub ir: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Buffer {
    pub name: String,
    pub ty: BufferType,
    /// The buffer whose bytes these are: this one, unless it is a view.
    pub owner: usize,
    pub addresses: PerTile,
}

/// The contents of a buffer that is filled once: its distinct shards, in the
/// order of their first holders.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Weight {
    pub buffer: usize,
    #[serde(with = "serde_bytes")]
    pub shards: Vec<u8>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    /// The op of the model that the step serves.
    pub name: String,
    pub action: Action,
}

/// Numbers are places in the package's lists.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Action {
    /// The host converts the input to the buffer's element type, if that differs.
    FromHost {
        input: usize,
        buffer: usize,
    },
    ToHost {
        output: usize,
        buffer: usize,
    },
    /// The source and the destination of each of the phase's moves.
    Exchange {
        phase: usize,
        moves: Vec<(usize, usize)>,
    },
    /// The operands are the output, and then the inputs.
    Compute {
        vertex: usize,
        launch: usize,
        operands: Vec<usize>,
    },
}

impl Buffer {
    pub fn is_on(&self, tile: usize) -> bool {
        tile < self.ty.layout.tiles()
    }

    /// The addresses of the shard on `tile`.
    pub fn range_on(&self, tile: usize) -> Range<u32> {
        let start = self.addresses.get(tile);
        start..start.saturating_add(self.ty.bytes_on(tile).try_into().unwrap_or(u32::MAX))
    }
}

impl Action {
    /// The buffers that the step reads, and those that it writes.
    pub fn accesses(&self) -> (Vec<usize>, Vec<usize>) {
        match self {
            Self::FromHost { buffer, .. } => (Vec::new(), vec![*buffer]),
            Self::ToHost { buffer, .. } => (vec![*buffer], Vec::new()),
            Self::Exchange { moves, .. } => moves.iter().copied().unzip(),
            Self::Compute { operands, .. } => (
                operands.iter().skip(1).copied().collect(),
                Vec::from_iter(operands.first().copied()),
            ),
        }
    }
}

impl Package {
    /// Checks the memory plan and the exchange schedules, and gives what the fullest tile holds.
    ///
    /// The checks cover every trip of a repeat. They share no code with the memory planner or the scheduler.
    pub fn verify(&self) -> Result<Usage, String> {
        references::check(self)?;
        repeats::check(self)?;
        let events = self.events();
        let usage = replay::check(self, &events)?;
        schedules::check(self, &events)?;
        Ok(usage)
    }
}
