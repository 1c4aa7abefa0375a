//! Writes out one tile's code, tables and exchange programs, at the addresses that the package gives.

use super::Runtime;
use crate::exchange::{SourceWord, Timelines, copied_bytes};
use crate::{Action, Change, Event, Image, Loop, Package, Patch, Repeat, Site, Step};
use ipu_isa::convention::{LOOP_WORDS, PATCH_WORDS, call_site};
use ipu_machine::ACCESS_BYTES;
use std::collections::HashMap;
use std::sync::OnceLock;

/// The word of a loop's table that nothing reads.
const SPARE_WORD: u32 = 4;

/// Words that lie together.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Segment {
    /// Of the first.
    pub address: u32,
    /// In the order of memory.
    pub words: Vec<u32>,
}

/// Links the tiles of one package.
pub struct Linker<'p> {
    package: &'p Package,
    runtime: Runtime,
    /// Each step as the last trip runs it. A loop's first trip patches its words from there.
    steps: Vec<(Step, &'p [i8])>,
    timelines: Vec<OnceLock<Timelines<'p>>>,
}

impl<'p> Linker<'p> {
    /// The package must have passed the checks of its references and its schedules.
    pub fn new(package: &'p Package) -> Self {
        let mut steps: Vec<_> = package.steps.iter().map(|step| (step.clone(), &[][..])).collect();
        for repeat in &package.repeats {
            for index in repeat.steps.clone() {
                if let Event::Step { step, scales, .. } =
                    repeat.event(package, index, repeat.trips - 1)
                {
                    steps[index] = (step.into_owned(), scales);
                }
            }
        }
        let timelines = package.phases.iter().map(|_| OnceLock::new()).collect();
        Self { package, runtime: Runtime::of(&package.target), steps, timelines }
    }

    /// The routines that its call sites call.
    pub fn runtime(&self) -> &Runtime {
        &self.runtime
    }

    /// The vertices and the call sites.
    pub fn code(&self, tile: usize, image: &Image) -> Result<Vec<Segment>, String> {
        let (package, mut segments, mut sites) = (self.package, Vec::new(), Vec::new());
        for (vertex, address) in package.vertices.iter().zip(&image.vertices) {
            if let &Some(address) = address {
                let words = vertex.code.link(address).map_err(|why| why.to_string())?;
                segments.push(Segment { address, words });
            }
        }
        let [host, exchange, overlay, start_trip, end_trip] =
            ["host", "exchange", "overlay", "start_trip", "end_trip"]
                .map(|it| self.runtime.address(it));
        let (mut loops, mut transfers) = (package.repeats.iter().zip(&image.loops).peekable(), 0..);
        for (index, (step, site)) in package.steps.iter().zip(&image.steps).enumerate() {
            sites.extend(
                loops
                    .peek()
                    .filter(|it| it.0.steps.start == index)
                    .map(|it| (start_trip, it.1.table)),
            );
            match step.action {
                Action::Compute { vertex, launch, .. } => {
                    let mut table = site.table;
                    for call in package.launches[launch].calls(tile) {
                        sites.extend(image.vertices[vertex].map(|entry| (entry, table)));
                        table = table.saturating_add(4 * call.table.len() as u32);
                    }
                }
                Action::Exchange { phase, .. } => {
                    let is_stored = package.is_overlaid[phase] && site.program.is_some();
                    sites.push((if is_stored { overlay } else { exchange }, site.table));
                }
                Action::FromHost { .. } | Action::ToHost { .. } => {
                    sites.extend(transfers.next().map(|it| (host, it)))
                }
            }
            sites.extend(
                loops.next_if(|it| it.0.steps.end == index + 1).map(|it| (end_trip, it.1.table)),
            );
        }
        let mut words = Vec::with_capacity(2 * sites.len() + 2);
        for (entry, table) in sites.into_iter().chain([(host, transfers.start)]) {
            let site =
                call_site(entry, table).ok_or_else(|| format!("a call cannot reach {table:#x}"))?;
            words.extend(site.map(|instruction| instruction.encode()));
        }
        segments.push(Segment { address: image.program.start, words });
        Ok(segments)
    }

    /// All the rest: the runtime, the tables and the exchange programs.
    pub fn support(&self, tile: usize, image: &Image) -> Result<Vec<Segment>, String> {
        let (package, runtime) = (self.package, &self.runtime.program);
        let mut segments = vec![Segment { address: runtime.origin, words: runtime.words.clone() }];
        let address = |buffer: usize| package.buffers[buffer].addresses.get(tile);
        let (mut sends, mut is_written) = (HashMap::new(), vec![false; package.phases.len()]);
        for (index, ((step, scales), site)) in self.steps.iter().zip(&image.steps).enumerate() {
            let mut words = Vec::new();
            match &step.action {
                Action::Compute { vertex, launch, operands } => {
                    let (addresses, mut table) =
                        (Vec::from_iter(operands.iter().copied().map(address)), Vec::new());
                    for call in package.launches[*launch].calls(tile) {
                        package.vertices[*vertex].bind(call, &addresses, scales, &mut table);
                        words.extend(&table);
                    }
                }
                &Action::Exchange { phase, ref moves } => {
                    let mut ends: Vec<_> =
                        moves.iter().map(|it| (address(it.0), address(it.1))).collect();
                    let is_relative = package.phases[phase].is_relative();
                    let bases = if is_relative { std::mem::take(&mut ends[0]) } else { (0, 0) };
                    words = self.exchange_table(bases, (phase, tile), site, image);
                    let is_shared = is_relative && std::mem::replace(&mut is_written[phase], true);
                    if let Some(address) = site.program.filter(|_| !is_shared) {
                        let timelines = || Timelines::of(&package.phases[phase], &package.target);
                        let program = self.timelines[phase].get_or_init(timelines).program(tile)?;
                        segments.push(Segment { address, words: program.words(&ends)? });
                        sends.insert(index, program.source_words().collect());
                    }
                }
                Action::FromHost { .. } | Action::ToHost { .. } => {}
            }
            segments.extend((!words.is_empty()).then_some(Segment { address: site.table, words }));
        }
        for (repeat, own) in package.repeats.iter().zip(&image.loops) {
            segments.extend(own.changes.iter().map(|&it| self.changes(repeat, it, tile)));
            segments.push(self.loop_table((repeat, own), (tile, image), &sends));
        }
        Ok(segments)
    }

    fn exchange_table(
        &self,
        (from, to): (u32, u32),
        (phase, tile): (usize, usize),
        site: &Site,
        image: &Image,
    ) -> Vec<u32> {
        let target = &self.package.target;
        match site.program {
            None => vec![to, from, self.runtime.address("no_program")],
            Some(stored) if self.package.is_overlaid[phase] => {
                let bytes = copied_bytes(self.package.program_bytes(phase, tile), target);
                vec![
                    to,
                    from,
                    image.overlay,
                    stored,
                    (bytes / ACCESS_BYTES) as u32 / target.workers as u32,
                ]
            }
            Some(program) => vec![to, from, program],
        }
    }

    /// What each trip adds to the one before it, and the first to the last.
    fn changes(&self, repeat: &Repeat, (change, address): (Change, u32), tile: usize) -> Segment {
        let value = |trip| self.package.value_in_trip(repeat, change, trip % repeat.trips, tile);
        let added = |trip| value(trip).wrapping_sub(value(trip + repeat.trips - 1));
        Segment { address, words: (0..repeat.trips).map(added).collect() }
    }

    fn loop_table(
        &self,
        (repeat, own): (&Repeat, &Loop),
        (tile, image): (usize, &Image),
        sends: &HashMap<usize, Vec<SourceWord>>,
    ) -> Segment {
        let list = |change| own.changes.iter().find(|it| it.0 == change).map_or(0, |it| it.1);
        let mut words = vec![0, repeat.trips as u32, own.head, own.rounds];
        words.resize(LOOP_WORDS as usize, 0);
        for (step, patch) in self.package.patches(repeat, tile) {
            let Site { table, program, .. } = image.steps[step];
            match (patch, program.zip(sends.get(&step))) {
                (Patch::Table(word, change), _) => {
                    words.extend([table + 4 * word as u32, list(change)])
                }
                (Patch::Sends { of_move, sequence, .. }, Some((program, sends))) => {
                    for send in sends.iter().filter(|it| it.of_move == of_move) {
                        let change =
                            if send.is_doubled { Change::DoubledAddress } else { Change::Address };
                        words.extend([program + 4 * send.index, list(change(sequence))]);
                    }
                }
                (Patch::Sends { .. }, None) => {}
            }
        }
        let all = LOOP_WORDS + PATCH_WORDS * own.rounds * self.package.target.workers as u32;
        while words.len() < all as usize {
            words.extend([own.table + 4 * SPARE_WORD, own.changes[0].1]);
        }
        Segment { address: own.table, words }
    }
}
