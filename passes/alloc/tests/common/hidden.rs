//! Problems made from a valid packing whose addresses are then hidden, so that a
//! refusal is the allocator's fault.

use ipu_alloc::{Buffer, Elements, Problem, check};
use rand::seq::{IndexedMutRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use std::ops::Range;

const REGION_0: Range<u64> = 0x4c000..0x80000;
const REGION_1: Range<u64> = 0x80000..0xe8000;

/// How the hidden packing fills the memory.
#[derive(Clone, Copy, Debug)]
pub enum Fill {
    /// To the given share at its fullest step. Lifetimes are independent, so
    /// other steps have holes.
    AtPeak,
    /// To the given share at every step, by cutting each free range in two again and
    /// again, in time or in address.
    Guillotine,
    /// To the given share at every step, with lifetimes that interlock.
    Jigsaw,
}

/// An IPU21 tile with three free ranges and no buffers.
pub fn tile() -> Problem {
    Problem {
        free: vec![0x50000..0x58000, 0x5a000..0x60000, 0x6c000..0xe7bb0],
        elements: vec![
            Elements { range: REGION_0, bytes: 16 << 10 },
            Elements { range: REGION_1, bytes: 32 << 10 },
        ],
        ..Problem::default()
    }
}

struct Rectangle {
    steps: Range<u64>,
    bytes: Range<u64>,
}

/// A problem of 100 to 300 buffers that is at least `percent` full.
pub fn problem(seed: u64, fill: Fill, percent: u64) -> Problem {
    let rng = &mut ChaCha8Rng::seed_from_u64(seed);
    let count = rng.random_range(100..=300);
    let mut problem = tile();
    let mut rectangles = match fill {
        Fill::AtPeak => scatter(&problem.free, count, rng),
        Fill::Guillotine => guillotine(&problem.free, count, rng),
        Fill::Jigsaw => jigsaw(&problem.free, count, rng),
    };
    rectangles.shuffle(rng);
    let mut addresses = Vec::new();
    for (index, Rectangle { steps, bytes }) in rectangles.into_iter().enumerate() {
        let room = bytes.end - bytes.start;
        let size = (room * percent).div_ceil(100);
        let alignment = [4, 8, 8, 16, 32][rng.random_range(0..5)];
        let within = [(REGION_0, 0.1), (REGION_1, 0.3)].into_iter().find(|(region, odds)| {
            region.start <= bytes.start && bytes.end <= region.end && rng.random_bool(*odds)
        });
        problem.buffers.push(Buffer {
            name: format!("b{index}"),
            size,
            alignment,
            live: steps,
            within: within.map(|(region, _)| region),
            tail: if rng.random_bool(0.1) { (room - size).min(64) } else { 0 },
            ..Buffer::default()
        });
        addresses.push(bytes.start);
    }
    // As an operation's operand and result would be, the pairs are live together.
    while problem.apart.len() < count / 2 {
        let (a, b) = (rng.random_range(0..count), rng.random_range(0..count));
        let (x, y) = (&problem.buffers[a], &problem.buffers[b]);
        if a != b && x.live.contains(&y.live.start) {
            let pair =
                Problem { buffers: vec![x.clone(), y.clone()], apart: vec![(0, 1)], ..tile() };
            if check(&pair, &[addresses[a], addresses[b]]).is_ok() {
                problem.apart.push((a, b));
            }
        }
    }
    check(&problem, &addresses).expect("the hidden packing is valid");
    problem
}

/// Cuts `bytes` into at most `pieces` at random multiples of 32.
fn cut(bytes: Range<u64>, pieces: usize, rng: &mut ChaCha8Rng) -> Vec<Range<u64>> {
    let mut cuts: Vec<u64> = (1..pieces).map(|_| rng.random_range(bytes.clone()) & !31).collect();
    cuts.extend([bytes.start, bytes.end]);
    cuts.sort_unstable();
    cuts.dedup();
    cuts.windows(2).map(|pair| pair[0]..pair[1]).collect()
}

fn cut_all(free: &[Range<u64>], rng: &mut ChaCha8Rng) -> Vec<Range<u64>> {
    let mean = rng.random_range(16_000..32_000);
    let pieces = |range: &Range<u64>| 1 + ((range.end - range.start) / mean) as usize;
    free.iter().flat_map(|range| cut(range.clone(), pieces(range), rng)).collect()
}

fn guillotine(free: &[Range<u64>], count: usize, rng: &mut ChaCha8Rng) -> Vec<Rectangle> {
    let whole = |bytes| Rectangle { steps: 0..count as u64 / 2, bytes };
    let mut all: Vec<_> = free.iter().cloned().map(whole).collect();
    while all.len() < count {
        let area = |r: &Rectangle| (r.steps.end - r.steps.start) * (r.bytes.end - r.bytes.start);
        let old = all.choose_weighted_mut(rng, area).expect("areas are positive");
        let (steps, bytes) = (old.steps.clone(), old.bytes.clone());
        if rng.random() && steps.end - steps.start > 1 {
            let step = rng.random_range(steps.start + 1..steps.end);
            old.steps.end = step;
            all.push(Rectangle { steps: step..steps.end, bytes });
        } else if let [lower, upper] = &cut(bytes, 2, rng)[..] {
            old.bytes = lower.clone();
            all.push(Rectangle { steps, bytes: upper.clone() });
        }
    }
    all
}

/// At each step a few adjacent buffers die, and their bytes are cut anew.
fn jigsaw(free: &[Range<u64>], count: usize, rng: &mut ChaCha8Rng) -> Vec<Rectangle> {
    let born = |step: u64| move |bytes| Rectangle { steps: step..u64::MAX, bytes };
    let mut live: Vec<_> = cut_all(free, rng).into_iter().map(born(0)).collect();
    let (mut dead, usual) = (Vec::new(), live.len());
    for step in 1.. {
        let left = count - dead.len() - live.len();
        if left == 0 {
            break;
        }
        let first = rng.random_range(0..live.len());
        let adjacent = live[first..].windows(2).take_while(|w| w[0].bytes.end == w[1].bytes.start);
        let last = first + adjacent.count().min(rng.random_range(0..3));
        let pieces = rng.random_range(1..=if live.len() > usual { 2 } else { 4 }).min(left);
        let pieces = cut(live[first].bytes.start..live[last].bytes.end, pieces, rng);
        let old = live.splice(first..=last, pieces.into_iter().map(born(step)));
        dead.extend(old.map(|old| Rectangle { steps: old.steps.start..step, ..old }));
    }
    dead.extend(live);
    dead
}

/// Fills one step, then grows each further buffer from a random empty point until
/// it meets its neighbours.
fn scatter(free: &[Range<u64>], count: usize, rng: &mut ChaCha8Rng) -> Vec<Rectangle> {
    let steps = count as u64 / 2;
    let life = |step: u64, rng: &mut ChaCha8Rng| {
        let longest = [2, 4, 8, steps / 2][rng.random_range(0..4)];
        step.saturating_sub(rng.random_range(0..longest))..step + rng.random_range(1..=longest)
    };
    let peak = rng.random_range(0..steps);
    let full = cut_all(free, rng).into_iter();
    let mut all: Vec<_> = full.map(|bytes| Rectangle { steps: life(peak, rng), bytes }).collect();
    while all.len() < count {
        let steps = life(rng.random_range(0..steps), rng);
        let address = rng.random_range(free[0].start..free[free.len() - 1].end);
        let Some(mut hole) = free.iter().find(|r| r.contains(&address)).cloned() else { continue };
        for other in all.iter().filter(|r| r.steps.start < steps.end && steps.start < r.steps.end) {
            if other.bytes.start <= address {
                hole.start = hole.start.max(other.bytes.end);
            } else {
                hole.end = hole.end.min(other.bytes.start);
            }
        }
        if hole.contains(&address) {
            let size = (32 * rng.random_range(1..2000)).min(hole.end - hole.start);
            let start = if rng.random() { hole.start } else { (hole.end - size) & !31 };
            all.push(Rectangle { steps, bytes: start..start + size });
        }
    }
    all
}
