//! The types of version 1, in the order of their fields: postcard stores no names.
//!
//! Where a type of the compiler stands here, it has not changed since. One that changes needs
//! a copy of its old self, and the stored files will say so.

use ipu_machine::{DEFAULT_TARGET, Exchange, Memory, Target};
use ipu_nn::TensorType;
use ipu_package::exchange::{Phase, Traffic};
use ipu_package::{self as package, Package};
use ipu_tile::{BufferType, Kernel, Launch, PerTile, Reservation, Work};
use serde::Deserialize;
use std::ops::Range;

/// Figures that nothing reads any more.
type Retired<const N: usize> = [u64; N];
type Formula = (Retired<2>, Vec<Retired<2>>, Option<Retired<6>>);
/// Its trips, its steps, its sequences, what it carries and its scales.
type Repeat = (usize, Range<usize>, Vec<Vec<usize>>, Vec<(usize, usize)>, Vec<(usize, Vec<i8>)>);

#[derive(Deserialize)]
pub(super) struct File<'f> {
    target: Machine,
    inputs: Vec<(String, TensorType)>,
    outputs: Vec<(String, TensorType)>,
    /// With its LLVM IR, which is not used.
    vertices: Vec<(String, Kernel, &'f str)>,
    buffers: Vec<(String, BufferType, usize, PerTile)>,
    reservations: Vec<Reservation>,
    launches: Vec<Launch>,
    work: Vec<Option<Work>>,
    phases: Vec<Vec<Traffic>>,
    steps: Vec<(String, Action)>,
    repeats: Vec<Repeat>,
    #[serde(borrow)]
    weights: Vec<(usize, &'f serde_bytes::Bytes)>,
}

#[derive(Deserialize)]
struct Machine {
    _version: u32,
    name: String,
    tiles: usize,
    spare_tiles: usize,
    clock_hz: u64,
    workers: usize,
    has_f8: bool,
    _registers: Retired<2>,
    memory: Memory,
    _code: Retired<5>,
    exchange: (Exchange, Retired<7>),
    _repeat: Retired<7>,
    _amp: Retired<12>,
    _formulas: [Formula; 17],
    _loops: Retired<12>,
    _slots: [Retired<17>; 6],
}

#[derive(Deserialize)]
enum Action {
    FromHost(usize, usize),
    ToHost(usize, usize),
    Exchange(usize, Vec<(usize, usize)>),
    Compute(usize, usize, Vec<usize>),
}

/// A package with no code, its kernels with their names, and their calls.
pub(super) type Parts = (Package, Vec<(String, Kernel)>, Vec<Launch>);

impl File<'_> {
    pub fn parts(self) -> Result<Parts, String> {
        let Machine {
            name,
            tiles,
            spare_tiles,
            clock_hz,
            workers,
            has_f8,
            memory,
            exchange: (exchange, _),
            ..
        } = self.target;
        let chip = Target::named(DEFAULT_TARGET, None)?;
        let thread_stack_bytes = chip.thread_stack_bytes();
        let mut target = Target {
            name,
            tiles,
            spare_tiles,
            clock_hz,
            workers,
            has_f8,
            memory,
            exchange,
            ..chip
        };
        target.memory.within_reach_of_code();
        // Machine code has frames, which a small stack would not hold.
        let threads = u32::try_from(workers).unwrap_or(u32::MAX).saturating_add(1);
        target.memory.stack_bytes =
            target.memory.stack_bytes.max(thread_stack_bytes.saturating_mul(threads));
        target.check().map_err(|why| format!("in its target, {why}"))?;
        let ports = |ports: Vec<_>| {
            ports.into_iter().map(|(name, ty)| package::Port { name, ty }).collect()
        };
        let buffer = |(name, ty, owner, addresses)| package::Buffer { name, ty, owner, addresses };
        let step = |(name, action)| {
            let action = match action {
                Action::FromHost(input, buffer) => package::Action::FromHost { input, buffer },
                Action::ToHost(output, buffer) => package::Action::ToHost { output, buffer },
                Action::Exchange(phase, moves) => package::Action::Exchange { phase, moves },
                Action::Compute(vertex, launch, operands) => {
                    package::Action::Compute { vertex, launch, operands }
                }
            };
            package::Step { name, action }
        };
        let repeat = |(trips, steps, sequences, carried, scales)| package::Repeat {
            trips,
            steps,
            sequences,
            carried,
            scales,
        };
        let weights = self
            .weights
            .into_iter()
            .map(|(buffer, shards)| package::Weight { buffer, shards: shards.to_vec() });
        let package = Package {
            interface: Default::default(),
            entries: package::Entry::only(),
            states: Vec::new(),
            target,
            inputs: ports(self.inputs),
            outputs: ports(self.outputs),
            vertices: Vec::new(),
            buffers: self.buffers.into_iter().map(buffer).collect(),
            reservations: self.reservations,
            launches: Vec::new(),
            work: self.work,
            is_overlaid: vec![false; self.phases.len()],
            phases: self.phases.into_iter().map(|moves| Phase::new(moves).into()).collect(),
            steps: self.steps.into_iter().map(step).collect(),
            repeats: self.repeats.into_iter().map(repeat).collect(),
            weights: weights.collect(),
        };
        let kernels = self.vertices.into_iter().map(|(name, kernel, _)| (name, kernel));
        Ok((package, kernels.collect(), self.launches))
    }
}
