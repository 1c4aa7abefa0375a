//! Problems shaped like one tile of a compiled network. Not every one has a placement.

use super::hidden::tile;
use ipu_alloc::{Buffer, Problem};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// Code, a chain of 150 to 750 temporaries kept apart from their operands, and as
/// many resident weights, which bring the peak to `percent` of the free bytes.
pub fn problem(seed: u64, percent: u64) -> Problem {
    let rng = &mut ChaCha8Rng::seed_from_u64(seed);
    let mut problem = tile();
    let (code, interleaved) = (&problem.elements[0], problem.elements[1].range.clone());
    let count = rng.random_range(150..=750);
    let mut loads = vec![0; count + 16];
    let data = |name, size, live, rng: &mut ChaCha8Rng| {
        let within = rng.random_bool(0.3).then(|| interleaved.clone());
        Buffer { name, size, live, alignment: 8, within, ..Buffer::default() }
    };
    for index in 0..count {
        let length = if rng.random_bool(0.1) { 16 } else { rng.random_range(2..5) };
        let largest = if rng.random_bool(0.3) { 5000 } else { 800 };
        let size = 8 * rng.random_range(1..largest);
        loads[index..index + length].iter_mut().for_each(|load| *load += size);
        let live = index as u64..(index + length) as u64;
        problem.buffers.push(data(format!("t{index}"), size, live, rng));
        let operands = (index.saturating_sub(3)..index).filter(|_| rng.random_bool(0.6));
        problem.apart.extend(operands.map(|operand| (operand, index)));
    }
    let free: u64 = problem.free.iter().map(|range| range.end - range.start).sum();
    let used = loads.into_iter().max().unwrap_or(0) + 3 * code.bytes;
    let weights = (free * percent / 100).saturating_sub(used);
    let shares: Vec<u64> = (0..count).map(|_| 1 << rng.random_range(0..7)).collect();
    let total: u64 = shares.iter().sum();
    for (index, share) in shares.into_iter().enumerate() {
        let size = (weights * share / total).next_multiple_of(8);
        problem.buffers.push(data(format!("w{index}"), size, 0..u64::MAX, rng));
        if rng.random_bool(0.5) {
            problem.apart.push((count + index, index));
        }
    }
    problem.buffers.extend([1, 2].map(|elements| Buffer {
        name: format!("code{elements}"),
        size: elements * code.bytes,
        alignment: code.bytes,
        within: Some(code.range.clone()),
        ..Buffer::default()
    }));
    problem
}
