//! A small picture of memory at one step.

use super::Scene;
use crate::memory::{overlap, shifted};
use itertools::Itertools;

const COLUMNS: u64 = 64;
const MAX_ROWS: u64 = 4;

/// `listed` are the buffers that get letters.
pub(super) fn draw(scene: &Scene, addresses: &[u64], step: u64, listed: &[usize]) -> Vec<String> {
    let memory = &scene.model.memory;
    let Some(bottom) = memory.holes.first().map(|hole| hole.start) else { return Vec::new() };
    let (inside, outside): (Vec<_>, Vec<_>) =
        scene.parts_at(step).partition(|&(index, _)| scene.has_room(index, addresses));
    let letter = |index| ('A'..).zip(listed).find(|&(_, &i)| i == index).map_or('+', |(c, _)| c);
    let taken = inside.iter().map(|&(i, bytes)| (letter(i), shifted(bytes, addresses[i])));
    let taken = taken.collect_vec();

    // Memory without a stated capacity is drawn only as far as it is used.
    let used = taken.iter().map(|(_, bytes)| bytes.end).max().unwrap_or(0).max(bottom + 1);
    let top = if memory.top() == crate::validate::LIMIT { used } else { memory.top() };
    let scale = (top - bottom).div_ceil(COLUMNS * MAX_ROWS).next_power_of_two();
    let symbol = |start: u64| {
        let cell = start..start + scale;
        let touching = taken.iter().filter(|(_, bytes)| overlap(bytes, &cell));
        let most = touching.max_by_key(|(_, b)| b.end.min(cell.end) - b.start.max(cell.start));
        most.map_or(if memory.bytes_in(cell.clone()) > 0 { '.' } else { '#' }, |&(c, _)| c)
    };
    let mut lines =
        vec![format!("best attempt at step {step} ({scale} B a character, . free, # reserved):")];
    for start in (bottom..top).step_by((COLUMNS * scale) as usize) {
        let row = (start..top).step_by(scale as usize).take(COLUMNS as usize).map(symbol);
        lines.push(format!("  {start:#08x} {}", row.collect::<String>()));
    }
    if !outside.is_empty() {
        let letters =
            outside.iter().map(|&(index, _)| letter(index)).sorted_by_key(|&c| (c == '+', c));
        let bytes: u64 = outside.iter().map(|(_, bytes)| bytes.end - bytes.start).sum();
        lines.push(format!("  left out: {} ({bytes} bytes)", letters.dedup().join(" ")));
    }
    lines
}
