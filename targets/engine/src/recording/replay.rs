//! Makes a recorded call on several tiles, one in each vector lane.

use super::dataflow::Work;
use super::fetch::Readable;
use super::{Bases, REGIONS, Recording, finite, general, transpose};
use crate::access::extended;
use crate::amp::Weights;
use crate::threads::{Threads, Word, lanes};
use crate::vectors::Room;
use crate::{Excesses, Halves, Processor};
use fearless_simd::{Simd, dispatch};
use std::ops::Range;

/// The most tiles in one replay.
pub const REPLAY_LANES: usize = 32;

/// What each slot holds.
pub(super) type Slots = [Word<REPLAY_LANES>];
/// One worker of each tile.
pub(super) type Team = Threads<REPLAY_LANES>;

/// One tile of a replay.
pub struct Lane<'l> {
    /// Its bytes, from address 0.
    pub memory: &'l mut [u8],
    /// The recording must [suit](Recording::suits) them.
    pub bases: Bases,
    /// The replay adds to them, and leaves the flags in the stacks alone.
    pub excesses: &'l mut Excesses,
}

/// The state of the tiles in a replay.
pub(crate) struct Batch {
    slots: Room<u32>,
    teams: Vec<Team>,
    /// No replay uses the matrix unit.
    weights: Box<Weights>,
}

impl Batch {
    pub fn new(workers: usize) -> Self {
        let teams = (0..workers).map(Threads::blank).collect();
        Self { slots: Room::default(), teams, weights: Weights::new().into() }
    }
}

impl Processor {
    /// Leaves in the operands of up to [`REPLAY_LANES`] tiles what [`Processor::run_in_lockstep`] would.
    /// It says if it has: it changes none if one's [data](Recording::depends_on_data) leads elsewhere.
    #[must_use]
    pub fn replay(&mut self, recording: &Recording, halves: Halves, tiles: &mut [Lane]) -> bool {
        assert!(tiles.len() <= REPLAY_LANES, "a replay has a lane for each tile");
        let addresses = self.map.executable.range.start..self.map.addresses().end;
        let (batch, call) = (&mut self.batch, (recording, halves, addresses));
        let is_done = tiles.is_empty()
            || dispatch!(self.vectors, simd => run(simd, batch, call, tiles)).is_some();
        if !is_done {
            self.batch.teams.iter_mut().for_each(|team| team.saturation = Default::default());
        }
        is_done
    }
}

#[inline(always)]
fn run<S: Simd>(
    simd: S,
    Batch { slots, teams, weights }: &mut Batch,
    (recording, halves, addresses): (&Recording, Halves, Range<u32>),
    tiles: &mut [Lane],
) -> Option<()> {
    let flow = &recording.flow;
    let readable = flow.depends_on_data.then(|| Readable::new(recording, addresses, tiles));
    let slots: &mut Slots = slots.first(flow.slots * REPLAY_LANES).as_chunks_mut().0;
    transpose::prefetch_first(flow, tiles);
    for team in teams.iter_mut() {
        (team.halves, team.sums, team.mix_factors) = (halves, [[0.0; _]; _], [0; _]);
    }
    let (mut team, mut flags) = (&mut teams[0], [0; REPLAY_LANES]);
    for step in &flow.steps {
        let (from, to) = (usize::from(step.reads[0]), usize::from(step.writes[0]));
        match step.work {
            Work::Start { worker, launch } => {
                team = &mut teams[usize::from(worker)];
                team.launch(&recording.launches[usize::from(launch)]);
            }
            Work::Constant(bits) => slots[to] = [bits; _],
            Work::Point { region, offset } => {
                for (word, tile) in slots[to].iter_mut().zip(&*tiles) {
                    *word = tile.bases.0[usize::from(region) % REGIONS].wrapping_add_signed(offset);
                }
            }
            Work::Guard(test) => {
                slots[from][..tiles.len()].iter().all(|&word| test.passes(word)).then_some(())?
            }
            Work::Fetch(width) => {
                let [base, delta, offset, _] = step.reads.map(|it| &slots[usize::from(it)]);
                let at = lanes(|n| base[n].wrapping_add(delta[n]).wrapping_add(offset[n]));
                let words = readable.as_ref()?.fetch(width, &at, tiles)?;
                for (words, slot) in words.into_iter().zip(step.writes) {
                    slots[usize::from(slot)] = words;
                }
            }
            Work::Gather(place) => {
                transpose::gather(simd, &flow.gathered[place as usize], tiles, slots)
            }
            Work::Extract { op, shift, mask } => {
                let word = slots[from];
                slots[to] = lanes(
                    #[inline(always)]
                    |n| extended(op, word[n] >> (shift % 32) & u32::from(mask)),
                );
            }
            Work::Flags => flags = lanes(|lane| flags[lane] | slots[from][lane]),
            Work::Execute(op, place) => {
                let it = &recording.instructions[usize::from(place)];
                if finite::execute(simd, (op, it), step, slots, team).is_none() {
                    general::execute(it, step, slots, team, weights);
                }
            }
        }
    }
    transpose::scatter(simd, flow, slots, tiles);
    for team in teams.iter_mut().filter(|it| it.saturation.iter().any(|it| it.count > 0)) {
        let counts = std::mem::take(&mut team.saturation);
        tiles.iter_mut().zip(counts).for_each(|(tile, it)| tile.excesses.saturation.add(it));
    }
    for (tile, flags) in tiles.iter_mut().zip(flags) {
        tile.excesses.has_overflowed |= flags & ipu_isa::csr::FP_OVERFLOW != 0;
    }
    Some(())
}
