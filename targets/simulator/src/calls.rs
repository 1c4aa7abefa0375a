//! Runs the calls of a compute step.

use crate::Engine;
use crate::addresses::{Shards, Site};
use crate::monitor::{Monitor, Operand, Shadow};
use crate::tile::{Tile, indices};
use crate::workers::Worker;
use ipu_engine::{Excesses, Fault, Halves, Issued, Job, Leg, Problem, Product, State};
use ipu_engine::{Watch, prefetch};
use ipu_isa::convention::{BAD_INDEX_TRAP, CALL_SITE_BYTES, FLAGS_WORD, ProductWord};
use ipu_isa::csr::FP_OVERFLOW;
use ipu_package::{Call, Launch, Package, Role, Step, Vertex};
use std::ops::Range;

/// A call that takes so many times its stated cycles is stopped.
const PATIENCE: u64 = 4;

/// A compute step, as one event runs it.
pub(crate) struct Compute<'c> {
    pub package: &'c Package,
    /// Its place among the package's.
    pub index: usize,
    pub step: &'c Step,
    /// The fast engine binds each table afresh, with these in the place of its own.
    pub scales: &'c [i8],
    pub vertex: &'c Vertex,
    pub launch: &'c Launch,
    /// The places of those two.
    pub places: [usize; 2],
    pub operands: &'c [usize],
    /// For each operand.
    pub shards: Vec<&'c Shards>,
    /// For each tile.
    pub sites: &'c [Site],
    pub halves: Halves,
}

impl<'c> Compute<'c> {
    pub fn is_product(&self) -> bool {
        matches!(self.vertex.role, Role::Product { .. })
    }

    pub fn calls(&self, tile: &Tile) -> &'c [Call] {
        self.launch.calls(tile.number)
    }

    pub fn is_on(&self, tile: &Tile) -> bool {
        !self.calls(tile).is_empty()
    }

    /// Prefetches what says where the operands and the code of these tiles lie.
    pub fn prefetch_places(&self, tiles: Range<usize>) {
        let of_tile = &self.launch.of_tile;
        prefetch(of_tile.get(tiles.start..tiles.end.min(of_tile.len())).unwrap_or_default());
        prefetch(&self.sites[tiles.clone()]);
        self.shards.iter().for_each(|it| prefetch(&it.starts[tiles.clone()]));
    }

    /// Prefetches what a tile needs to run its code, beside the operands.
    pub fn prefetch_code(&self, tile: &Tile) {
        let Some(call) = self.calls(tile).first() else { return };
        let (site, target) = (self.sites[tile.number], &self.package.target);
        prefetch(tile.bytes_at(site.code, CALL_SITE_BYTES as usize));
        prefetch(tile.bytes_at(site.table, size_of_val(&call.table[..])));
        prefetch(tile.bytes_at(site.vertex, size_of_val(&self.vertex.code.words[..])));
        let stacks = target.thread_stack_bytes() as usize * target.workers;
        prefetch(tile.bytes_at(tile.stacks, stacks));
    }

    /// Of the operands.
    #[inline]
    pub fn addresses(&self, tile: &Tile) -> impl Iterator<Item = u32> {
        self.shards.iter().map(|it| it.starts[tile.number])
    }

    fn located(&self, tile: usize, why: String) -> String {
        format!("{:?}, on tile {tile}: {why}", self.step.name)
    }

    /// For one call, which may also use the bytes of `own`.
    fn monitor<'m>(
        &'m self,
        shadow: &'m mut Shadow,
        operands: &'m [Operand],
        own: [Range<usize>; 2],
    ) -> Monitor<'m> {
        let (package, merges_words) = (self.package, self.vertex.merges_words);
        Monitor { package, shadow, operands, own, merges_words }
    }
}

/// A call from its site, on a tile whose stacks start at `stacks`.
pub(crate) fn job<'j>(
    package: &Package,
    (memory, stacks): (&'j mut [u8], u32),
    site: u32,
    call: &Call,
) -> Job<'j> {
    let (worker_bytes, mut registers) = (package.target.thread_stack_bytes(), [0; 12]);
    registers[11] = stacks.wrapping_add(worker_bytes * package.target.workers as u32);
    Job {
        memory,
        entry: site,
        end: site + CALL_SITE_BYTES,
        registers,
        worker_base: stacks,
        worker_bytes,
        most_cycles: PATIENCE * call.slow_cycles,
        halves: Halves::Chip,
        watch: None,
    }
}

impl Tile {
    pub fn compute(
        &mut self,
        it: &Compute,
        engine: Engine,
        worker: &mut Worker,
    ) -> Result<(), String> {
        let watched = if self.shadow.is_some() { self.operands_to_watch(it)? } else { Vec::new() };
        worker.addresses.clear();
        worker.addresses.extend(it.addresses(self));
        let (Engine::Fast, Role::Product { op, is_143 }) = (engine, it.vertex.role) else {
            return self.run_code(it, engine, &watched, worker);
        };
        for call in it.calls(self) {
            let mut table = [0; ProductWord::COUNT];
            it.vertex.bind_first(call, &worker.addresses, it.scales, &mut table);
            let shadow = self.shadow.as_mut();
            let mut monitor = shadow.map(|shadow| it.monitor(shadow, &watched, [0..0, 0..0]));
            let outcome = worker.processor.multiply(Product {
                memory: &mut self.memory,
                op,
                is_143,
                table,
                most_cycles: PATIENCE * call.slow_cycles,
                halves: it.halves,
                watch: monitor.as_mut().map(|monitor| monitor as &mut dyn Watch),
            });
            let fault = |why| it.located(self.number, format!("vertex {} {why}", it.vertex.name));
            self.excesses.has_overflowed |= outcome.map_err(fault)?;
        }
        Ok(())
    }

    /// It checks their banks.
    fn operands_to_watch(&self, it: &Compute) -> Result<Vec<Operand>, String> {
        let (package, number) = (it.package, self.number);
        package
            .check_banks(it.step, number, |buffer| package.buffers[buffer].range_on(number))
            .map_err(|why| it.located(number, why))?;
        let operand = |&buffer: &usize| {
            let range = indices(&self.range_of(package, buffer)?);
            Ok(Operand { range, owner: package.buffers[buffer].owner })
        };
        it.operands.iter().map(operand).collect()
    }

    fn run_code(
        &mut self,
        it: &Compute,
        engine: Engine,
        watched: &[Operand],
        Worker { processor, table, addresses, .. }: &mut Worker,
    ) -> Result<(), String> {
        let &Compute { package, step, scales, operands, halves, vertex, .. } = it;
        let number = self.number;
        let located = |why: String| it.located(number, why);
        let Site { code: mut site, table: mut table_at, .. } = it.sites[number];
        let (stacks, thread_bytes) = (self.stacks, package.target.thread_stack_bytes());
        let all_stacks = thread_bytes * (package.target.workers as u32 + 1);
        for call in it.calls(self) {
            if engine == Engine::Fast {
                vertex.bind(call, addresses, scales, table);
                self.write_words(table_at, table)?;
            }
            let own = [
                table_at..table_at + 4 * call.table.len() as u32,
                stacks..stacks.saturating_add(all_stacks),
            ];
            let shadow = self.shadow.as_mut();
            let mut monitor =
                shadow.map(|shadow| it.monitor(shadow, watched, own.each_ref().map(indices)));
            let watch = monitor.as_mut().map(|monitor| monitor as &mut dyn Watch);
            let job = Job { halves, watch, ..job(package, (&mut self.memory, stacks), site, call) };
            let outcome = match engine {
                Engine::Fast => processor.run_in_lockstep(job),
                Engine::Instructions => {
                    let Job { memory, end, most_cycles, watch, .. } = job;
                    let mut trace = self.tracer.as_mut().map(|it| |issued: &Issued| it.add(issued));
                    let trace = trace.as_mut().map(|it| it as &mut dyn FnMut(&Issued));
                    self.core.wake();
                    let leg = Leg { memory, until: Some(end), most_cycles, watch };
                    let outcome = processor.resume(&mut self.core, leg, trace);
                    if outcome.is_ok() && self.core.state() != State::Arrived {
                        return Err(located(format!("vertex {} does not return", vertex.name)));
                    }
                    outcome
                }
            };
            // A trap leaves its index where the flags are.
            if outcome.is_ok() {
                self.excesses.has_overflowed |= self.take_overflow(package);
            }
            outcome.map_err(|fault| match self.bad_index(&fault, vertex, call, thread_bytes) {
                // The input is at fault, and not the tile that happened to notice.
                Some((index, rows)) => {
                    let indices = &package.buffers[operands[operands.len() - 1]].name;
                    format!("{:?}: index {index} in {indices:?} is out of range for a table of {rows} rows", step.name)
                }
                None => located(format!("in vertex {}, {fault}", vertex.name)),
            })?;
            (site, table_at) = (site + CALL_SITE_BYTES, own[0].end);
        }
        Ok(())
    }

    /// Records what the calls of an event have overflowed, and saturated in their output.
    #[inline]
    pub fn note_flags(&mut self, package: &Package, event: usize, output: usize) {
        let Excesses { has_overflowed, saturation: counted } = std::mem::take(&mut self.excesses);
        if counted.count > 0 {
            let real = self.saturation_in(package, output, counted);
            self.record.saturations.extend((real.count > 0).then_some((event, real)));
        }
        if has_overflowed {
            self.record.overflows.push(event);
        }
    }

    /// Whether a worker has recorded an overflow since the last time.
    fn take_overflow(&mut self, package: &Package) -> bool {
        let (first, apart) = (self.stacks + 4 * FLAGS_WORD, package.target.thread_stack_bytes());
        let stacks = self.memory.iter_mut().skip(first as usize).step_by(apart.max(1) as usize);
        let flags = stacks.take(package.target.workers).fold(0, |all, it| all | std::mem::take(it));
        u32::from(flags) & FP_OVERFLOW != 0
    }

    /// If a look-up has trapped: its index, and the rows of its table.
    fn bad_index(
        &self,
        fault: &Fault,
        vertex: &Vertex,
        call: &Call,
        thread_bytes: u32,
    ) -> Option<(i64, u32)> {
        let worker = fault.worker.filter(|_| fault.problem == Problem::Trap(BAD_INDEX_TRAP))?;
        let stack = self.memory.get(self.stacks as usize + worker * thread_bytes as usize..)?;
        Some((i64::from_le_bytes(*stack.first_chunk()?), vertex.rows_looked_up(call)?))
    }
}
