//! Which programs stay in executable memory. The others are stored among the data, and each is
//! copied into one *overlay* just before it runs.

use ipu_machine::{ACCESS_BYTES, Target};
use ipu_package::exchange::{Phase, copied_bytes, slack_bytes};
use itertools::Itertools;
use std::sync::Arc;

/// A program of this size is worth its launch, and costs the overlay little.
const BEST_BYTES: u32 = 4096;

/// Where a package's exchange programs live.
pub struct Homes {
    /// For each phase.
    pub is_overlaid: Vec<bool>,
    /// For each tile, the bytes that must be executable, the overlay included.
    pub executable: Vec<u64>,
    /// For each tile, those that may lie anywhere.
    pub stored: Vec<u64>,
}

impl Homes {
    /// `steps` has each exchange's phase, and how often it runs. While executable memory is short,
    /// those that run least often move out. Each costs a launch, and the largest sets the overlay's
    /// size, so those of a middling size go first.
    pub fn choose(
        phases: &[Arc<Phase>],
        steps: &[(usize, usize)],
        code_bytes: u64,
        target: &Target,
    ) -> Self {
        let memory = &target.memory;
        let room = (memory.code_range().len() as u64).saturating_sub(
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
        let order = (0..phases.len()).sorted_by_cached_key(|&it| {
            let most = bytes(it).iter().copied().max().unwrap_or(0);
            (runs[it] / copies[it].max(1), most.abs_diff(BEST_BYTES))
        });
        let mut overlays = none;
        for phase in order {
            if homes.executable.iter().all(|&bytes| bytes <= room) {
                break;
            }
            homes.is_overlaid[phase] = true;
            for (tile, &own) in bytes(phase).iter().enumerate() {
                let copied = copied_bytes(own, target);
                homes.executable[tile] += copied.saturating_sub(overlays[tile]);
                homes.executable[tile] -= copies[phase] * u64::from(own);
                homes.stored[tile] += copies[phase] * u64::from(own);
                overlays[tile] = copied.max(overlays[tile]);
            }
        }
        homes.stored.iter_mut().filter(|it| **it > 0).for_each(|it| *it += slack_bytes(target));
        homes
    }
}
