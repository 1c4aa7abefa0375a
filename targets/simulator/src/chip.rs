//! One chip: its tiles, and what is worked out once for its package.

use crate::addresses::Addresses;
use crate::exchange::Routes;
use crate::memory::Memory;
use crate::replays::Replays;
use crate::state::Snapshot;
use crate::tile::{Record, Tile};
use crate::workers::Workers;
use crate::{Engine, Mode, Place, Timing, host, timing};
use ipu_package::link::{Linker, Runtime};
use ipu_package::{Function, Package, Repeat};
use rayon::prelude::*;
use std::collections::HashMap;

pub(crate) struct Chip<'p> {
    pub package: &'p Package,
    /// `None` if the model is not split.
    pub number: Option<usize>,
    /// The one that a run runs.
    pub function: Function<'p>,
    mode: Mode,
    pub tiles: Vec<Tile>,
    /// Its states, while another chip has the tiles' memories.
    pub parked: Option<Snapshot>,
    pub workers: Workers,
    pub linker: Linker<'p>,
    /// The fast engine's, unless accesses are watched.
    pub replays: Option<Replays>,
    pub addresses: Addresses<'p>,
    pub routes: Routes,
    /// The event of an exchange that the tiles have sent, and have yet to receive.
    pub in_flight: Option<usize>,
    /// The second holds its bytes. The tiles send to one while they receive from the other.
    pub outboxes: [Vec<u8>; 2],
    /// Whether the tables and exchange programs are as a run needs to find them.
    pub is_intact: bool,
    /// Each repeat's, by its first step.
    pub scratch: HashMap<usize, Vec<usize>>,
}

impl<'p> Chip<'p> {
    /// It is parked.
    pub fn new(package: &'p Package, number: Option<usize>, mode: Mode) -> Result<Self, String> {
        let scratch_of = |repeat: &Repeat| (repeat.steps.start, package.scratch_of(repeat));
        for phase in &package.phases {
            phase.check_sizes(&package.target)?;
        }
        if mode.engine == Engine::Instructions {
            Runtime::check(&package.target)?;
        }
        Ok(Self {
            package,
            number,
            function: package.into(),
            mode,
            tiles: (0..package.target.tiles)
                .into_par_iter()
                .map(|it| Tile::new(package, it))
                .collect(),
            parked: Some(Snapshot::at_first(package)),
            workers: Workers::new(&package.target),
            linker: Linker::new(package),
            replays: (mode == Mode::FAST).then(Replays::default),
            addresses: Addresses::new(package),
            routes: Routes::new(package),
            in_flight: None,
            outboxes: Default::default(),
            is_intact: true,
            scratch: package.repeats.iter().map(scratch_of).collect(),
        })
    }

    pub fn load_afresh(&mut self) -> Result<(), String> {
        self.resume(host::new_memories(self.package)?)
    }

    /// Gives up the tiles' memories.
    pub fn park(&mut self) -> Result<Vec<Memory>, String> {
        self.parked = Some(self.snapshot()?);
        self.tiles.iter_mut().for_each(|tile| tile.shadow = None);
        Ok(self.tiles.iter_mut().map(|tile| std::mem::take(&mut tile.memory)).collect())
    }

    /// Writes the code, the weights and the states to these memories.
    pub fn resume(&mut self, memories: Vec<Memory>) -> Result<(), String> {
        self.tiles.iter_mut().zip(memories).for_each(|(tile, memory)| tile.memory = memory);
        let states = self.parked.take();
        host::load(self.package, &self.linker, &mut self.tiles, self.mode)?;
        states.iter().try_for_each(|it| self.restore(it))?;
        self.is_intact = true;
        if self.mode.engine == Engine::Instructions { self.load_support() } else { Ok(()) }
    }

    pub fn take_records(&mut self) -> Vec<Record> {
        self.tiles.iter_mut().map(|it| std::mem::take(&mut *it.record)).collect()
    }

    pub fn timing(&self) -> Timing {
        match self.mode.engine {
            Engine::Fast => timing(self.function),
            Engine::Instructions => self.counted(),
        }
    }

    pub fn has_overflowed(&self) -> bool {
        let events = self.function.events();
        let is_on_tile =
            |&event: &usize| events[event].step().is_some_and(|it| !it.action.is_transfer());
        self.tiles.iter().any(|tile| tile.record.overflows.iter().any(is_on_tile))
    }

    pub fn place_of(&self, event: usize) -> Place {
        Place { chip: self.number, ..Place::of(self.function, event) }
    }
}
