//! The bytes of code, of tables and of exchange programs on each tile.

use ipu_exchange::Phases;
use ipu_isa::convention::CALL_SITE_BYTES;
use ipu_nn::{Error, Location};
use ipu_target::Target;
use ipu_tile::{Action, BufferId, Call, Launches, Program, Storage};
use itertools::Itertools;

/// Indexed by tile.
pub struct SupportBytes {
    /// The runtime, the vertices that the tile calls, the calls, and the loops around them.
    pub code: Vec<u64>,
    /// The arguments of those calls.
    pub tables: Vec<u64>,
    /// Those of every exchange step. A repeat's body counts once.
    pub exchange_programs: Vec<u64>,
}

impl SupportBytes {
    /// Fails if a vertex that is called has no code size yet.
    pub fn of(
        program: &Program,
        launches: &Launches,
        phases: &Phases,
        target: &Target,
    ) -> Result<Self, Error> {
        let mut bytes = Self::least(target);
        let programs: Vec<_> =
            phases.distinct.iter().map(|phase| phase.program_bytes(target)).collect();
        for phase in phases.of_step.iter().flatten() {
            bytes
                .exchange_programs
                .iter_mut()
                .zip(&programs[*phase])
                .for_each(|(total, more)| *total += more);
        }

        let codes = ipu_vertices::codes_of(program, target)?;
        let mut is_loaded = vec![vec![false; target.tiles]; program.vertices.len()];
        for (step, launch) in program.steps.iter().zip(&launches.of_step) {
            let (Action::Compute { vertex, .. }, Some(launch)) = (&step.action, launch) else {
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
            for (tile, &variant) in launch
                .of_tile
                .iter()
                .enumerate()
                .filter(|(_, variant)| sites[**variant as usize] > 0)
            {
                let was_loaded = std::mem::replace(&mut is_loaded[*vertex][tile], true);
                let (calls, vertex) =
                    (sites[variant as usize], if was_loaded { 0 } else { code_bytes });
                bytes.code[tile] += calls * u64::from(CALL_SITE_BYTES) + u64::from(vertex);
                bytes.tables[tile] += calls * u64::from(code.table_bytes());
            }
        }
        bytes.add_repeats(program, target);
        Ok(bytes)
    }

    fn add_repeats(&mut self, program: &Program, target: &Target) {
        let costs = &target.repeat;
        let add = |bytes: &mut [u64], holders: BufferId, more: u64| {
            let tiles = program.buffers[holders].ty.layout.tiles();
            bytes[..tiles].iter_mut().for_each(|bytes| *bytes += more);
        };
        for repeat in &program.repeats {
            let body = &program.steps[repeat.steps.clone()];
            self.code.iter_mut().for_each(|bytes| *bytes += costs.trip_bytes);
            repeat
                .sequences
                .iter()
                .for_each(|members| add(&mut self.code, members[0], costs.advance_bytes));
            for (step, table) in &repeat.scales {
                let more = costs.advance_bytes + costs.entry_bytes * table.len() as u64;
                add(&mut self.code, body[*step].action.writes()[0], more);
            }
            let exchanges = body.iter().filter(|step| matches!(step.action, Action::Exchange(_)));
            for source in exchanges.flat_map(|step| step.action.reads()) {
                if program.sequence_of(source).is_some() {
                    add(&mut self.exchange_programs, source, costs.send_base_bytes);
                }
            }
        }
    }

    /// Adds a table for each sequence whose weights a tile holds at uneven distances.
    pub fn with_address_tables(mut self, placed: &Program, target: &Target) -> Self {
        for members in placed.repeats.iter().flat_map(|repeat| &repeat.sequences) {
            let table = |&member: &BufferId| match &placed.buffers[member].storage {
                Storage::Own(addresses) => addresses.as_ref(),
                Storage::View(_) => None,
            };
            let tables = members.iter().filter_map(table).collect_vec();
            let holders = self.code.iter_mut().take(placed.buffers[members[0]].ty.layout.tiles());
            for (tile, bytes) in holders.enumerate() {
                let addresses = tables.iter().map(|table| i64::from(table.get(tile)));
                if !addresses.tuple_windows().map(|(a, b)| b - a).all_equal() {
                    *bytes += target.repeat.entry_bytes * members.len() as u64;
                }
            }
        }
        self
    }

    /// What even an empty program needs.
    pub(crate) fn least(target: &Target) -> Self {
        Self {
            code: vec![target.code.runtime_bytes.next_multiple_of(8).into(); target.tiles],
            tables: vec![0; target.tiles],
            exchange_programs: vec![0; target.tiles],
        }
    }
}
