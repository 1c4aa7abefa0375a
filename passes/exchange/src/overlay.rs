//! Which programs stay in executable memory. The others are stored among the data, and each is
//! copied into one *overlay* just before it runs.

use crate::Phase;
use ipu_target::{ACCESS_BYTES, Target};
use itertools::Itertools;
use std::sync::Arc;

/// Where a package's exchange programs live.
pub struct Homes {
    /// For each phase.
    pub is_overlaid: Vec<bool>,
    /// For each tile, the bytes that must be executable, the overlay included.
    pub executable: Vec<u64>,
    /// For each tile, those that may lie anywhere.
    pub stored: Vec<u64>,
}

/// What a program takes if it is overlaid: every worker copies as much as the next.
pub fn stored_bytes(program_bytes: u32, target: &Target) -> u64 {
    u64::from(program_bytes).next_multiple_of(ACCESS_BYTES * target.workers as u64)
}

impl Homes {
    /// `steps` has each exchange's phase, and how often it runs. While executable memory is short,
    /// those that run least often move out, and the smallest of them first, which keeps the overlay small.
    pub fn choose(
        phases: &[Arc<Phase>],
        steps: &[(usize, usize)],
        code_bytes: u64,
        target: &Target,
    ) -> Self {
        let memory = &target.memory;
        let start = memory.usable.start.next_multiple_of(memory.executable.element_bytes);
        let room = u64::from(memory.executable.range.end.saturating_sub(start)).saturating_sub(
            code_bytes.next_multiple_of(ACCESS_BYTES) + u64::from(memory.fetch_ahead_bytes),
        );
        let (mut copies, mut runs) = (vec![0; phases.len()], vec![0; phases.len()]);
        for &(phase, trips) in steps {
            copies[phase] = if phases[phase].is_relative() { 1 } else { copies[phase] + 1 };
            runs[phase] += trips as u64;
        }
        let bytes = |phase: usize| &phases[phase].sizes(target).bytes;
        let none = vec![0; target.tiles];
        let mut homes = Self {
            is_overlaid: vec![false; phases.len()],
            executable: none.clone(),
            stored: none.clone(),
        };
        for (phase, copies) in copies.iter().enumerate() {
            let tiles = homes.executable.iter_mut().zip(bytes(phase));
            tiles.for_each(|(all, &own)| *all += copies * u64::from(own));
        }
        let order = (0..phases.len())
            .sorted_by_cached_key(|&it| (runs[it] / copies[it].max(1), bytes(it).iter().max()));
        let mut overlays = none;
        for phase in order {
            if homes.executable.iter().all(|&bytes| bytes <= room) {
                break;
            }
            homes.is_overlaid[phase] = true;
            for (tile, &own) in bytes(phase).iter().enumerate() {
                let stored = stored_bytes(own, target);
                homes.executable[tile] += stored.saturating_sub(overlays[tile]);
                homes.executable[tile] -= copies[phase] * u64::from(own);
                homes.stored[tile] += copies[phase] * stored;
                overlays[tile] = stored.max(overlays[tile]);
            }
        }
        homes
    }
}
