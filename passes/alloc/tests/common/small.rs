//! Tiny problems that use every feature, and their solution by trying every address.

use ipu_alloc::{Alias, Buffer, Elements, Gap, Problem, check};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use std::ops::Range;

const TOP: u64 = 16;
pub const STEPS: u64 = 10;

fn range(within: Range<u64>, rng: &mut ChaCha8Rng) -> Range<u64> {
    let start = rng.random_range(within.clone());
    start..rng.random_range(start + 1..=within.end)
}

fn buffer(index: usize, rng: &mut ChaCha8Rng) -> Buffer {
    let size = if rng.random_bool(0.05) { 0 } else { rng.random_range(1..6) };
    let live = range(0..6, rng);
    let gap = rng.random_bool(0.3).then(|| Gap {
        steps: range(live.clone(), rng),
        keeps: if size > 0 && rng.random() { range(0..size, rng) } else { 0..0 },
    });
    let alias = (index > 0 && rng.random_bool(0.1))
        .then(|| Alias { of: rng.random_range(0..index), offset: rng.random_range(0..4) });
    Buffer {
        name: format!("b{index}"),
        location: None,
        size,
        alignment: if rng.random_bool(0.3) { rng.random_range(2..5) } else { 1 },
        live,
        gaps: gap.into_iter().collect(),
        within: rng.random_bool(0.15).then(|| rng.random_range(0..7)..rng.random_range(9..=TOP)),
        tail: if rng.random_bool(0.2) { rng.random_range(1..3) } else { 0 },
        pinned: rng.random_bool(0.05).then(|| rng.random_range(0..10)),
        hint: rng.random_bool(0.1).then(|| rng.random_range(0..TOP)),
        alias,
    }
}

/// A well-formed problem of up to five buffers.
pub fn problem(seed: u64) -> Problem {
    let rng = &mut ChaCha8Rng::seed_from_u64(seed);
    loop {
        let count = rng.random_range(2..=5);
        let (split, region) = (rng.random_range(3..9), rng.random_range(4..9));
        let pairs = rng.random_range(0..4);
        let mut problem = Problem {
            free: vec![rng.random_range(0..2)..split, split + rng.random_range(0..2)..TOP],
            boundaries: rng
                .random_bool(0.2)
                .then(|| rng.random_range(0..TOP))
                .into_iter()
                .collect(),
            elements: vec![
                Elements { range: rng.random_range(0..3)..region, bytes: 3 },
                Elements { range: region + rng.random_range(0..2)..TOP, bytes: 4 },
            ],
            buffers: (0..count).map(|index| buffer(index, rng)).collect(),
            apart: (0..pairs)
                .map(|_| (rng.random_range(0..count), rng.random_range(0..count)))
                .collect(),
            loops: (0..rng.random_range(0..6) / 2).map(|_| range(0..STEPS, rng)).collect(),
            runs: Vec::new(),
        };
        if rng.random_bool(0.2) {
            let Buffer { size, alignment, .. } = problem.buffers[0];
            (problem.buffers[1].size, problem.buffers[1].alignment) = (size, alignment);
            problem.runs.push(if rng.random() { vec![0, 1] } else { vec![1, 0] });
        }
        if !matches!(check(&problem, &[]), Err(ipu_alloc::Violation::Invalid(_))) {
            return problem;
        }
    }
}

/// The least height of any placement, judged by the checker alone.
pub fn least_height(problem: &Problem) -> Option<u64> {
    let prefix = |count: usize| Problem {
        buffers: problem.buffers[..count].to_vec(),
        apart: problem.apart.iter().copied().filter(|&(a, b)| a.max(b) < count).collect(),
        runs: Vec::new(),
        ..problem.clone()
    };
    let prefixes: Vec<_> = (1..=problem.buffers.len()).map(prefix).collect();
    let mut best = None;
    extend(&prefixes, &mut Vec::new(), 0, &mut best);
    best
}

fn extend(prefixes: &[Problem], addresses: &mut Vec<u64>, height: u64, best: &mut Option<u64>) {
    let Some(problem) = prefixes.get(addresses.len()) else {
        *best = Some(height);
        return;
    };
    let buffer = &problem.buffers[addresses.len()];
    let reach = buffer.size + buffer.tail;
    // An empty buffer may lie past the end of memory.
    for address in 0..if reach == 0 { 2 * TOP } else { TOP } {
        let height = if reach == 0 { height } else { height.max(address + reach) };
        addresses.push(address);
        if best.is_none_or(|best| height < best) && check(problem, addresses).is_ok() {
            extend(prefixes, addresses, height, best);
        }
        addresses.pop();
    }
}
