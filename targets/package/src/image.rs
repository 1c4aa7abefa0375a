//! Where a tile's vertices, call sites, tables and exchange programs lie.
//!
//! Its reservation for code holds each vertex that it calls, and then the call sites. Those are its
//! program: one for each call, exchange and host transfer, two for each loop, and one to finish.
//! Tables are in the same order.

use crate::exchange::{copied_bytes, slack_bytes};
use crate::{Action, Change, Package};
use ipu_isa::convention::{
    CALL_SITE_BYTES, EXCHANGE_WORDS, LOOP_WORDS, OVERLAY_WORDS, PATCH_WORDS, TABLE_LIMIT,
};
use ipu_tensor::Support;
use std::ops::Range;

/// The addresses on one tile.
#[derive(Default)]
pub struct Image {
    /// Of each vertex that the tile calls.
    pub vertices: Vec<Option<u32>>,
    /// For each step.
    pub steps: Vec<Site>,
    /// For each repeat.
    pub loops: Vec<Loop>,
    /// From the first call site to the last, which finishes the program.
    pub program: Range<u32>,
    /// Where an overlaid exchange program runs.
    pub overlay: u32,
    /// Of worker 0's stack.
    pub stacks: u32,
}

/// Where a step's parts start.
#[derive(Clone, Copy)]
pub struct Site {
    /// Its call sites.
    pub code: u32,
    /// Their tables.
    pub table: u32,
    /// Its exchange program, if it has one on this tile.
    pub program: Option<u32>,
}

/// The parts of a loop.
pub struct Loop {
    /// The call site that starts a trip.
    pub head: u32,
    /// The one that ends it.
    pub tail: u32,
    /// Of both.
    pub table: u32,
    /// In each, every worker patches one word.
    pub rounds: u32,
    /// Lists of what each trip adds to a word.
    pub changes: Vec<(Change, u32)>,
}

/// Bytes of each kind of support.
#[derive(Clone, Copy, Default)]
pub struct Needs {
    /// Vertices and call sites.
    pub code: u64,
    /// Tables, and the exchange programs that are overlaid.
    pub tables: u64,
    /// The overlay, and the other exchange programs.
    pub programs: u64,
}

/// Gives the place of so many bytes, and moves on.
fn take(next: &mut u64, bytes: u64) -> u32 {
    std::mem::replace(next, *next + bytes.next_multiple_of(8)) as u32
}

impl Package {
    /// What a tile sets aside for one purpose.
    pub fn reserved(&self, purpose: Support, tile: usize) -> Range<u32> {
        let own = self.reservations.iter().find(|reservation| reservation.purpose == purpose);
        let start = own.map_or(0, |it| it.addresses.get(tile));
        start..start.saturating_add(own.map_or(0, |it| it.bytes.get(tile)))
    }

    /// What a tile must set aside. The package's schedules must have been checked.
    pub fn needs(&self, tile: usize) -> Needs {
        self.lay_out(tile, Needs::default()).1
    }

    /// The package must have been verified. A tile that is not in use has barriers and no work.
    pub fn image(&self, tile: usize) -> Image {
        let [code, tables, programs] = [Support::Code, Support::Tables, Support::ExchangePrograms]
            .map(|it| self.reserved(it, tile).start.into());
        self.lay_out(tile, Needs { code, tables, programs }).0
    }

    /// The bytes of a phase's program on a tile.
    pub fn program_bytes(&self, phase: usize, tile: usize) -> u32 {
        self.phases[phase].sizes(&self.target).bytes.get(tile).copied().unwrap_or(0)
    }

    /// Also gives where each kind ends.
    fn lay_out(&self, tile: usize, mut next: Needs) -> (Image, Needs) {
        let site_bytes = u64::from(CALL_SITE_BYTES);
        let copied = |phase| copied_bytes(self.program_bytes(phase, tile), &self.target);
        let overlaid = (0..self.phases.len()).filter(|&phase| self.is_overlaid[phase]);
        let overlay_bytes = overlaid.map(copied).max().unwrap_or(0);
        let mut image = Image {
            vertices: vec![None; self.vertices.len()],
            overlay: take(&mut next.programs, overlay_bytes),
            stacks: self.reserved(Support::Stacks, tile).start,
            ..Image::default()
        };
        for step in &self.steps {
            if let Action::Compute { vertex, launch, .. } = step.action
                && !self.launches[launch].calls(tile).is_empty()
            {
                let bytes = self.vertices[vertex].code.bytes() as u64;
                image.vertices[vertex].get_or_insert_with(|| take(&mut next.code, bytes));
            }
        }
        let (start, mut shared) = (next.code as u32, vec![None; self.phases.len()]);
        for (index, step) in self.steps.iter().enumerate() {
            if self.repeats.get(image.loops.len()).is_some_and(|it| it.steps.start == index) {
                image.loops.push(self.lay_out_loop(image.loops.len(), tile, &mut next));
            }
            let (mut sites, mut words, mut program) = (1, 0, None);
            match step.action {
                Action::Compute { launch, .. } => {
                    let calls = self.launches[launch].calls(tile);
                    (sites, words) = (calls.len(), calls.iter().map(|it| it.table.len()).sum());
                }
                Action::Exchange { phase, .. } => {
                    let bytes = u64::from(self.program_bytes(phase, tile));
                    let (home, table) = match self.is_overlaid[phase] {
                        true => (&mut next.tables, OVERLAY_WORDS),
                        false => (&mut next.programs, EXCHANGE_WORDS),
                    };
                    program = shared[phase].or_else(|| (bytes > 0).then(|| take(home, bytes)));
                    (shared[phase], words) =
                        (program.filter(|_| self.phases[phase].is_relative()), table as usize);
                }
                Action::FromHost { .. } | Action::ToHost { .. } => {}
            }
            let code = take(&mut next.code, sites as u64 * site_bytes);
            image.steps.push(Site {
                code,
                table: take(&mut next.tables, 4 * words as u64),
                program,
            });
            if let Some((own, repeat)) = image.loops.iter_mut().zip(&self.repeats).next_back()
                && repeat.steps.end == index + 1
            {
                own.tail = take(&mut next.code, site_bytes);
            }
        }
        image.program = start..take(&mut next.code, site_bytes);
        next.tables += slack_bytes(&self.target).min(overlay_bytes);
        (image, next)
    }

    fn lay_out_loop(&self, number: usize, tile: usize, next: &mut Needs) -> Loop {
        let (repeat, workers) = (&self.repeats[number], self.target.workers);
        let (patches, mut changes) = (self.patches(repeat, tile), Vec::<(Change, u32)>::new());
        for change in patches.iter().flat_map(|it| it.1.changes()) {
            if changes.iter().all(|it| it.0 != change) {
                changes.push((change, take(&mut next.tables, 4 * repeat.trips as u64)));
            }
        }
        let rounds = patches.iter().map(|it| it.1.words()).sum::<usize>().div_ceil(workers);
        let words = u64::from(LOOP_WORDS) + u64::from(PATCH_WORDS) * (rounds * workers) as u64;
        Loop {
            head: take(&mut next.code, CALL_SITE_BYTES.into()),
            tail: 0,
            table: take(&mut next.tables, 4 * words),
            rounds: rounds as u32,
            changes,
        }
    }
}

/// The package must have passed the checks of its references and its schedules.
pub(crate) fn check(package: &Package) -> Result<(), String> {
    for vertex in &package.vertices {
        let last =
            package.target.memory.executable.range.end.saturating_sub(vertex.code.bytes() as u32);
        vertex.code.link(last & !7).map_err(|why| format!("in vertex {:?}, {why}", vertex.name))?;
    }
    for tile in 0..package.target.tiles {
        let Needs { code, tables, programs } = package.needs(tile);
        for (purpose, needed) in [
            (Support::Stacks, package.target.memory.stack_bytes.into()),
            (Support::Code, code),
            (Support::Tables, tables),
            (Support::ExchangePrograms, programs),
        ] {
            let range = package.reserved(purpose, tile);
            if (range.len() as u64) < needed {
                return Err(format!(
                    "tile {tile} reserves {} bytes for {purpose}, and needs {needed}",
                    range.len()
                ));
            } else if !range.start.is_multiple_of(8)
                || purpose == Support::Tables && range.end > TABLE_LIMIT
            {
                return Err(format!(
                    "on tile {tile}, {purpose} cannot lie at {:#x}..{:#x}",
                    range.start, range.end
                ));
            }
        }
    }
    Ok(())
}
