//! How much memory a change of a program's order may take.

use ipu_machine::Target;
use ipu_tile::{Action, BufferId, Program};
use std::ops::Range;

/// A change may raise the peak by one byte in so many, unless a tile is then over so full.
const MOST_GROWTH: usize = 32;
const FULLEST: f64 = 0.75;

/// The bytes of tensors that are live in each step, on tile 0. Every grid starts there.
pub(crate) struct Room {
    live: Vec<usize>,
    /// Of each buffer that owns its bytes.
    lives: Vec<Range<usize>>,
    limit: usize,
}

impl Room {
    pub fn of(program: &Program, target: &Target) -> Self {
        let (all, mut lives) = (0..program.steps.len(), vec![0..0; program.buffers.len()]);
        for (index, step) in program.steps.iter().enumerate() {
            let around = program.repeats.iter().find(|it| it.steps.contains(&index));
            for owner in step.action.buffers().into_iter().map(|it| program.owner(it)) {
                let used = match around {
                    _ if matches!(step.action, Action::Preload { .. }) => &all,
                    Some(repeat) if owner < repeat.buffers.start => &repeat.steps,
                    _ => &(index..index + 1),
                };
                lives[owner] = spanning(&lives[owner], used);
            }
        }
        let mut changes = vec![[0; 2]; all.end + 1];
        for (life, buffer) in lives.iter().zip(&program.buffers) {
            let bytes = buffer.ty.bytes_per_tile().min(target.memory.usable.len());
            changes[life.start][0] += bytes;
            changes[life.end][1] += bytes;
        }
        let total = |bytes: &mut usize, [more, fewer]: [usize; 2]| {
            *bytes = *bytes + more - fewer;
            Some(*bytes)
        };
        let live: Vec<_> = changes.into_iter().scan(0, total).collect();
        let peak = live.iter().copied().max().unwrap_or(0);
        let fullest = (FULLEST * target.memory.usable.len() as f64) as usize;
        Self { live, lives, limit: (peak + peak / MOST_GROWTH).min(fullest).max(peak) }
    }

    /// Keeps a buffer of so many bytes live through `steps` too, if there is room.
    pub fn extend(&mut self, (owner, bytes): (BufferId, usize), steps: &Range<usize>) -> bool {
        let (old, new) = (self.lives[owner].clone(), spanning(&self.lives[owner], steps));
        let added = new.clone().filter(|step| !old.contains(step));
        let has_room = added.clone().all(|it| self.live[it].saturating_add(bytes) <= self.limit);
        if has_room {
            added.for_each(|step| self.live[step] += bytes);
            self.lives[owner] = new;
        }
        has_room
    }
}

fn spanning(a: &Range<usize>, b: &Range<usize>) -> Range<usize> {
    if a.is_empty() { b.clone() } else { a.start.min(b.start)..a.end.max(b.end) }
}
