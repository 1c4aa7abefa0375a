//! The bytes of code and of exchange programs on each tile.

use ipu_exchange::Phases;
use ipu_nn::{Error, Location};
use ipu_target::Target;
use ipu_tile::{Action, Call, Launches, Program};

/// Indexed by tile.
pub struct SupportBytes {
    /// The runtime, the vertices that the tile calls, and the calls.
    pub code: Vec<u64>,
    pub exchange_programs: Vec<u64>,
}

impl SupportBytes {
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

        let call_site = |call: &Call| {
            u64::from(target.code.call_bytes)
                + call.argument_count() as u64 * u64::from(target.code.instruction_bytes)
        };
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
            let launch = &launches.distinct[*launch];
            let sites: Vec<u64> =
                launch.variants.iter().map(|calls| calls.iter().map(call_site).sum()).collect();
            for (tile, &variant) in launch
                .of_tile
                .iter()
                .enumerate()
                .filter(|(_, variant)| sites[**variant as usize] > 0)
            {
                let was_loaded = std::mem::replace(&mut is_loaded[*vertex][tile], true);
                bytes.code[tile] +=
                    sites[variant as usize] + if was_loaded { 0 } else { code_bytes.into() };
            }
        }
        Ok(bytes)
    }

    /// What even an empty program needs.
    pub(crate) fn least(target: &Target) -> Self {
        Self {
            code: vec![target.code.runtime_bytes.into(); target.tiles],
            exchange_programs: vec![0; target.tiles],
        }
    }
}
