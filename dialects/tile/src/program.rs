//! Buffers and the steps that use them. `TileOps.td` documents each op.

use crate::{BufferType, Geometry, Kernel, PerTile, Repeat, Reservation};
use ipu_layout::View;
use ipu_nn::{Graph, Location, NodeId};

/// A position in [`Program::buffers`].
pub type BufferId = usize;

/// A tensor's shards, one on each tile of its layout.
#[derive(Clone, Debug, PartialEq)]
pub struct Buffer {
    /// For a view, how it reads the bytes that it shares.
    pub ty: BufferType,
    /// Whether it owns its bytes.
    pub storage: Storage,
    /// Where its tensor came from, for messages.
    pub location: Location,
}

/// Whose bytes a buffer has.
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
    /// Its symbol in the IR, without the `@`.
    pub name: String,
    /// All that its code is generated from.
    pub kernel: Kernel,
    /// Known once the code has been generated.
    pub code_bytes: Option<u32>,
}

/// The part of a tensor's journey between two buffers that crosses tiles.
#[derive(Clone, Debug, PartialEq)]
pub struct Move {
    /// The buffer that is sent from.
    pub from: BufferId,
    /// The buffer that is received into.
    pub to: BufferId,
    /// Which element of `from` each element of `to` is.
    pub view: View,
}

/// What a step does.
#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// Fills a buffer when the package is loaded. It stays for every run.
    Preload {
        /// A node of [`Program::host`] that is known ahead.
        from: NodeId,
        /// No other buffer may take its bytes.
        to: BufferId,
    },
    /// Fills a buffer from an input, in every run.
    FromHost {
        /// A node of [`Program::host`] that depends on an input.
        from: NodeId,
        /// Every tile of its layout gets its shard.
        to: BufferId,
    },
    /// Reads an output. These steps come in the order of the function's results.
    ToHost {
        /// Each shard is read from its first holder.
        from: BufferId,
        /// What the model calls the output.
        name: String,
    },
    /// A barrier, and then all the moves in one phase.
    Exchange(Vec<Move>),
    /// Runs `Program::vertices[vertex]` on each tile that holds a shard of `output`.
    Compute {
        /// A place in [`Program::vertices`].
        vertex: usize,
        /// How the inputs line up with the output.
        geometry: Geometry,
        /// In the order of [`Kernel::input_types`].
        inputs: Vec<BufferId>,
        /// With [`Geometry::Accumulate`] it is read as well as written.
        output: BufferId,
    },
}

/// One `tile` op, which describes all tiles.
#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    /// What the tiles do.
    pub action: Action,
    /// That of the model's op that the step serves.
    pub location: Location,
}

/// The Rust mirror of a module in the `tile` dialect.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Program {
    /// The inputs, the weights, and what the host derives from them. It has no outputs.
    pub host: Graph,
    /// Compute steps name them by position.
    pub vertices: Vec<Vertex>,
    /// Indexed by [`BufferId`]. A view comes after the buffer that it views.
    pub buffers: Vec<Buffer>,
    /// In the order in which they run, with the body of each repeat once.
    pub steps: Vec<Step>,
    /// Disjoint ranges of the steps, in order.
    pub repeats: Vec<Repeat>,
    /// Empty until memory is planned.
    pub reservations: Vec<Reservation>,
    /// The buffers that hold the module's states, with their names. Each is preloaded, and may be written.
    pub states: Vec<(String, BufferId)>,
    /// Empty, unless several functions have been [linked](crate::Linked).
    pub entries: Vec<Entry>,
}

/// Where one function starts in a linked program. It ends where the next starts.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    /// The function's.
    pub name: String,
    /// A place in [`Program::steps`].
    pub step: usize,
    /// A place among the inputs of [`Program::host`].
    pub input: usize,
}

impl Program {
    /// The buffer that owns the bytes of `buffer`.
    pub fn owner(&self, mut buffer: BufferId) -> BufferId {
        while let Storage::View(base) = self.buffers[buffer].storage {
            buffer = base;
        }
        buffer
    }

    /// The state whose bytes `buffer` has.
    pub fn state_in(&self, buffer: BufferId) -> Option<&str> {
        let owner = self.owner(buffer);
        self.states.iter().find(|it| it.1 == owner).map(|it| &*it.0)
    }
}

impl Action {
    /// The buffers whose contents it needs, the output of an accumulation included.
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

    /// The buffers that it fills, wholly or in part.
    pub fn writes(&self) -> Vec<BufferId> {
        match self {
            Self::Preload { to, .. } | Self::FromHost { to, .. } => vec![*to],
            Self::ToHost { .. } => Vec::new(),
            Self::Exchange(moves) => moves.iter().map(|one| one.to).collect(),
            Self::Compute { output, .. } => vec![*output],
        }
    }
}
