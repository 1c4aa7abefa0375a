//! Executes IPU21 machine code from tiles' memories.
//!
//! There are three ways through the same instructions. [`Processor::run_in_rotation`] issues one at
//! a time, in the chip's order, and counts cycles. [`Processor::run_in_lockstep`] runs the workers
//! side by side in the host's vector lanes, and only computes. [`Processor::replay`] has tiles in
//! those lanes instead. None can reach outside the bytes that it is given.
//! A [`chip`] of tiles adds barriers, the fabric and the host's link.
//! `docs/processor.md` says what is simulated, and what is assumed.

mod access;
mod amp;
pub mod chip;
mod core;
mod decode;
mod fabric;
mod fault;
mod float;
mod host_link;
mod integer;
mod lockstep;
mod memory;
mod numbers;
mod overflow;
mod port;
mod prefetch;
mod product;
mod recording;
mod rotation;
mod supervisor;
mod threads;
mod vectors;

pub use core::{Core, State};
pub use fault::{Fault, Problem};
pub use memory::{Access, Watch};
pub use overflow::{Excesses, Halves, Saturation};
pub use prefetch::{prefetch, prefetch_pages};
pub use product::Product;
pub use recording::{Bases, Lane, MOST_OPERANDS, REPLAY_LANES, Recording};
pub use rotation::{Count, Issued, Leg};

use decode::Decoder;
use fearless_simd::Level;
use ipu_machine::{Memory, Target};

/// One run of the supervisor.
pub struct Job<'j> {
    /// The tile's bytes, from address 0.
    pub memory: &'j mut [u8],
    /// The address of the first instruction.
    pub entry: u32,
    /// The run ends when the supervisor comes to this address.
    pub end: u32,
    /// What `$m0` to `$m11` start as.
    pub registers: [u32; 12],
    /// Worker 0's `$m12`.
    pub worker_base: u32,
    /// How far apart the workers' `$m12` are.
    pub worker_bytes: u32,
    /// A run that is not over after so many cycles is stopped.
    pub most_cycles: u64,
    /// What an overflow of f16 gives.
    pub halves: Halves,
    /// It is shown every load and store, and may refuse one.
    pub watch: Option<&'j mut dyn Watch>,
}

impl Job<'_> {
    fn base_of(&self, worker: usize) -> u32 {
        self.worker_base.wrapping_add(self.worker_bytes.wrapping_mul(worker as u32))
    }
}

/// A tile's processor. No job can tell what an earlier one did on it.
pub struct Processor {
    map: Memory,
    workers: usize,
    decoder: Decoder,
    vectors: Level,
    wanted: prefetch::Wanted,
    scratch: product::Scratch,
    batch: recording::Batch,
    saturation: Saturation,
}

impl Processor {
    /// One for any tile of the target.
    pub fn new(target: &Target) -> Self {
        let decoder = Decoder::new(target.amp_flags());
        Self {
            map: target.memory.clone(),
            workers: target.workers,
            decoder,
            vectors: Level::new(),
            wanted: Default::default(),
            scratch: Default::default(),
            batch: recording::Batch::new(target.workers),
            saturation: Saturation::default(),
        }
    }

    /// One for each kind of vector instructions that this host has. All give the same bits.
    pub fn of_each_kind(target: &Target) -> impl Iterator<Item = Self> {
        vectors::levels().map(|vectors| Self { vectors, ..Self::new(target) })
    }

    /// That of the jobs since the last time.
    pub fn take_saturation(&mut self) -> Saturation {
        std::mem::take(&mut self.saturation)
    }
}
