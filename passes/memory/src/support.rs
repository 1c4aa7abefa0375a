//! The bytes of code, of tables and of exchange programs on each tile.

use ipu_costs::{BackEnd, VertexCode};
use ipu_exchange::{Homes, Phases};
use ipu_isa::convention::{
    Binding, CALL_SITE_BYTES, EXCHANGE_WORDS, LOOP_WORDS, OVERLAY_WORDS, PATCH_WORDS,
};
use ipu_machine::Target;
use ipu_nn::{Error, Location};
use ipu_tile::{Action, Call, Launches, Program, Repeat};
use std::sync::Arc;

const SITE_BYTES: u64 = CALL_SITE_BYTES as u64;

/// Indexed by tile.
pub struct SupportBytes {
    /// The vertices that the tile calls, and its call sites.
    pub code: Vec<u64>,
    /// The arguments of those, and the exchange programs that are overlaid.
    pub tables: Vec<u64>,
    /// The other exchange programs, and the overlay.
    pub exchange_programs: Vec<u64>,
    /// Not by tile, but by phase.
    pub is_overlaid: Vec<bool>,
    /// By step: the most that it adds to any tile.
    pub of_step: Vec<u64>,
}

fn add(bytes: &mut [u64], more: impl IntoIterator<Item = u64>) {
    bytes.iter_mut().zip(more).for_each(|(bytes, more)| *bytes += more);
}

impl SupportBytes {
    /// Fails if a vertex that is called has no code size yet.
    pub fn of(
        program: &Program,
        launches: &Launches,
        phases: &Phases,
        (back_end, target): (&dyn BackEnd, &Target),
    ) -> Result<Self, Error> {
        let mut bytes = Self::least(target);
        let codes = back_end.codes_of(program, target)?;
        let mut is_loaded = vec![vec![false; target.tiles]; program.vertices.len()];
        let mut calls_of = vec![Vec::new(); program.steps.len()];
        let of_phase =
            |phase: usize| phases.distinct[phase].sizes(target).bytes.iter().max().copied();
        bytes.of_step =
            phases.of_step.iter().map(|it| it.and_then(of_phase).unwrap_or(0).into()).collect();
        for (index, (step, launch)) in program.steps.iter().zip(&launches.of_step).enumerate() {
            let made = &mut calls_of[index];
            let (Action::Compute { vertex, .. }, Some(launch)) = (&step.action, launch) else {
                let has_site = !matches!(step.action, Action::Preload { .. });
                add(&mut bytes.code, std::iter::repeat(SITE_BYTES * u64::from(has_site)));
                continue;
            };
            let unsized_vertex = || {
                let message = format!(
                    "vertex @{} has no code size; run ipu-vertices first",
                    program.vertices[*vertex].name
                );
                Error::invalid(&Location::Unknown, message)
            };
            let code_bytes = program.vertices[*vertex].code_bytes.ok_or_else(unsized_vertex)?;
            // The IR may ask for more room than the code takes, but not for less.
            let (code, launch) = (&codes[*vertex], &launches.distinct[*launch]);
            let code_bytes = code_bytes.max(code.bytes());
            let entries = |call: &Call| code.entries(call) as u64;
            let sites: Vec<u64> =
                launch.variants.iter().map(|calls| calls.iter().map(entries).sum()).collect();
            made.extend(launch.of_tile.iter().map(|&variant| sites[variant as usize]));
            for (tile, &calls) in made.iter().enumerate().filter(|(_, calls)| **calls > 0) {
                let was_loaded = std::mem::replace(&mut is_loaded[*vertex][tile], true);
                let vertex = if was_loaded { 0 } else { code_bytes.next_multiple_of(8) };
                let sites = calls * SITE_BYTES + u64::from(vertex);
                let tables = calls * u64::from(code.table_bytes());
                bytes.code[tile] += sites;
                bytes.tables[tile] += tables;
                bytes.of_step[index] = bytes.of_step[index].max(sites + tables);
            }
        }
        for repeat in &program.repeats {
            add(&mut bytes.code, std::iter::repeat(2 * SITE_BYTES));
            add(
                &mut bytes.tables,
                loop_bytes(program, repeat, (&codes, &calls_of), phases, target),
            );
        }
        bytes.add_exchanges(program, phases, target);
        Ok(bytes)
    }

    fn add_exchanges(&mut self, program: &Program, phases: &Phases, target: &Target) {
        let with_trips = |(step, phase): (usize, &Option<usize>)| {
            let repeat = program.repeats.iter().find(|it| it.steps.contains(&step));
            Some(((*phase)?, repeat.map_or(1, |it| it.trips)))
        };
        let steps: Vec<_> = phases.of_step.iter().enumerate().filter_map(with_trips).collect();
        let code = self.code.iter().copied().max().unwrap_or(0);
        let Homes { is_overlaid, executable, stored } =
            Homes::choose(&phases.distinct, &steps, code, target);
        let words =
            steps.iter().map(|it| if is_overlaid[it.0] { OVERLAY_WORDS } else { EXCHANGE_WORDS });
        let tables = 4 * words.map(u64::from).sum::<u64>();
        add(&mut self.tables, stored.into_iter().map(|bytes| bytes + tables));
        (self.exchange_programs, self.is_overlaid) = (executable, is_overlaid);
    }

    /// What even an empty program needs.
    pub(crate) fn least(target: &Target) -> Self {
        Self {
            code: vec![SITE_BYTES; target.tiles],
            tables: vec![0; target.tiles],
            exchange_programs: vec![0; target.tiles],
            is_overlaid: Vec::new(),
            of_step: Vec::new(),
        }
    }
}

/// For each tile, a loop's table: the words to patch, and lists of what each trip adds to them.
fn loop_bytes(
    program: &Program,
    repeat: &Repeat,
    (codes, calls_of): (&[Arc<dyn VertexCode>], &[Vec<u64>]),
    phases: &Phases,
    target: &Target,
) -> Vec<u64> {
    let (mut patches, mut lists) = (vec![0; target.tiles], vec![0; target.tiles]);
    let holders = |buffer: usize| std::iter::repeat_n(1, program.buffers[buffer].ty.layout.tiles());
    let mut doubled = Vec::new();
    for index in repeat.steps.clone() {
        match (&program.steps[index].action, phases.of_step[index]) {
            (Action::Compute { vertex, inputs, output, .. }, _) => {
                let operands = [&[*output], &inputs[..]].concat();
                let has_scales = repeat.scales.iter().any(|it| repeat.steps.start + it.0 == index);
                let (mut addresses, mut scales) = (0, 0);
                for (_, binding) in codes[*vertex].bindings() {
                    match binding {
                        Binding::Address(it) => {
                            addresses += u64::from(program.sequence_of(operands[it]).is_some())
                        }
                        Binding::Scale(..) => scales += u64::from(has_scales),
                    }
                }
                add(&mut patches, calls_of[index].iter().map(|calls| calls * (addresses + scales)));
                add(&mut lists, calls_of[index].iter().map(|&calls| calls.min(1) * scales));
            }
            (Action::Exchange(moves), Some(phase)) => {
                let phase = &phases.distinct[phase];
                for (one, counts) in moves.iter().zip(&phase.sizes(target).source_words) {
                    match program.sequence_of(one.from) {
                        Some(_) if phase.is_relative() => add(&mut patches, holders(one.from)),
                        Some(members) => {
                            add(&mut patches, counts.iter().map(|&count| count.into()));
                            doubled.push(members);
                        }
                        None => {}
                    }
                }
            }
            _ => {}
        }
    }
    for members in &repeat.sequences {
        let kinds = 1 + u64::from(doubled.contains(&&members[..]));
        add(&mut lists, holders(members[0]).map(|_| kinds));
    }
    let words = |(patches, lists): (u64, u64)| {
        u64::from(LOOP_WORDS)
            + u64::from(PATCH_WORDS) * patches.next_multiple_of(target.workers as u64)
            + lists * repeat.trips.next_multiple_of(2) as u64
    };
    patches.into_iter().zip(lists).map(|counts| 4 * words(counts)).collect()
}
