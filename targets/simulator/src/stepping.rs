//! The instruction engine, on a package. The tiles run their own programs, and pause after each
//! event, so that a fault has a name. Only the host's part is left out: it reaches into their memory.

use crate::chip::Chip;
use crate::tile::Tile;
use crate::{Timing, first_fault, timing};
use ipu_engine::chip::{self, Rest};
use ipu_engine::{Core, Halves, Issued, Leg, Processor};
use ipu_package::{Event, Function, Image, Package};
use rayon::prelude::*;

/// No routine of the runtime and no exchange program takes so long.
const MOST_CYCLES: u64 = 1 << 32;

/// The call site that an event starts with. After the last comes the next function's first, or the one that finishes.
pub(crate) fn site_of(function: Function, image: &Image, event: Option<&Event>) -> u32 {
    match event {
        Some(Event::Step { index, .. }) => image.steps[*index].code,
        Some(Event::Trip { repeat, .. }) => site_before(&function, image, repeat.steps.start),
        None => site_before(&function, image, function.span().end),
    }
}

/// The step's own, or that of a loop which starts with it.
fn site_before(package: &Package, image: &Image, step: usize) -> u32 {
    match package.repeats.binary_search_by_key(&step, |it| it.steps.start) {
        Ok(repeat) => image.loops[repeat].head,
        Err(_) => image.steps.get(step).map_or(image.program.end, |site| site.code),
    }
}

impl Tile {
    /// Runs towards a call site, until it is there or needs other tiles.
    pub fn run_to(&mut self, site: u32, processor: &mut Processor) -> Result<(), String> {
        let mut trace = self.tracer.as_mut().map(|tracer| |it: &Issued| tracer.add(it));
        let leg = Leg {
            memory: &mut self.memory,
            until: Some(site),
            most_cycles: MOST_CYCLES,
            watch: None,
        };
        self.core.wake();
        let trace = trace.as_mut().map(|it| it as &mut dyn FnMut(&Issued));
        processor.resume(&mut self.core, leg, trace).map_err(|fault| fault.to_string())
    }

    pub fn note_clock(&mut self) {
        self.record.clocks.push(self.core.clock());
        self.record.instructions = self.core.instructions();
    }
}

impl Chip<'_> {
    /// A run that has failed may have left a loop's words as some trip had them.
    pub(crate) fn load_support(&mut self) -> Result<(), String> {
        let linker = &self.linker;
        first_fault(
            self.tiles.par_iter_mut().map(|it| it.load(linker.support(it.number, &it.image))),
        )
    }

    /// Sets the control registers, and brings every tile to the function's first call site, in cycle 0.
    pub(crate) fn start_cores(&mut self) -> Result<(), String> {
        let (target, entry) = (&self.package.target, self.linker.runtime().address("set_up"));
        first_fault(self.tiles.par_iter_mut().map(|tile| {
            let (mut registers, first) =
                ([0; 11], site_before(self.package, &tile.image, self.function.entry.step));
            [registers[0], registers[1], registers[10]] =
                [tile.image.stacks, target.thread_stack_bytes(), first];
            *tile.core = Core::new(target.workers, entry, &registers, Halves::Chip);
            tile.run_to(first, &mut self.workers.own().processor)?;
            tile.core.restart(first, 0);
            Ok(())
        }))
    }

    /// Takes all tiles through an exchange, to the event that is `next`.
    pub(crate) fn execute_exchange(
        &mut self,
        name: &str,
        next: Option<&Event>,
    ) -> Result<(), String> {
        let (package, workers) = (self.function, &self.workers);
        self.tiles.iter_mut().for_each(|tile| tile.core.wake());
        let resume = |tile: &mut Tile| {
            tile.run_to(site_of(package, &tile.image, next), &mut workers.own().processor)
        };
        match chip::advance(&mut self.tiles, &package.target, &mut [], resume) {
            Ok(Rest::Done) => self.tiles.iter_mut().for_each(Tile::note_clock),
            Ok(Rest::AwaitsHost) => {
                return Err(format!("the exchange of {name:?} waits for the host"));
            }
            Err(fault) => return Err(format!("{name:?}, {fault}")),
        }
        Ok(())
    }

    /// All tiles wait for a host transfer, which takes none of their cycles.
    pub(crate) fn skip_transfer(&mut self, next: Option<&Event>) {
        let clock = self.tiles.iter().map(|tile| tile.core.clock()).max().unwrap_or(0);
        for tile in &mut self.tiles {
            tile.core.restart(site_of(self.function, &tile.image, next), clock);
            tile.note_clock();
        }
    }

    /// The timing, with the cycles that the tiles counted in their last run.
    pub(crate) fn counted(&self) -> Timing {
        let mut timing = timing(self.function);
        for (number, event) in self.function.events().iter().enumerate() {
            let clocks = self.tiles.iter().filter_map(|tile| tile.record.clocks.get(number));
            let Some(&last) = clocks.max() else { break };
            timing.cycles = last;
            if let Event::Step { index, .. } = event {
                timing.step_ends[*index] = last;
            }
        }
        timing
    }
}
