//! Verifies a placement from the problem's own words. Shares no code with the solver.

use crate::problem::{Buffer, Problem};
use crate::validate::{InvalidProblem, validate};
use std::ops::Range;

/// A rule that a placement breaks. Buffers are given by name.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Violation {
    /// The problem itself is malformed.
    #[error(transparent)]
    Invalid(#[from] InvalidProblem),
    /// There is not one address for each buffer.
    #[error("there are {0} addresses for {1} buffers")]
    Count(usize, usize),
    /// A buffer or its tail leaves free memory or straddles a boundary.
    #[error("`{0}` at {1:#x} does not lie in one free range")]
    NotFree(String, u64),
    /// A buffer or its tail leaves its class.
    #[error("`{0}` at {1:#x} is outside its memory class")]
    Class(String, u64),
    /// An address is not a multiple of the alignment.
    #[error("`{0}` at {1:#x} is misaligned")]
    Alignment(String, u64),
    /// A pinned buffer has moved.
    #[error("`{0}` at {1:#x} is not at its pin")]
    Pin(String, u64),
    /// An alias has come loose.
    #[error("`{0}` at {1:#x} is not at its offset in the buffer that it aliases")]
    Alias(String, u64),
    /// Two buffers need the same byte at a step.
    #[error("`{0}` and `{1}` overlap at step {2}")]
    Overlap(String, String, u64),
    /// Two buffers that must be apart are not.
    #[error("`{0}` and `{1}` share a memory element")]
    Element(String, String),
}

/// Checks that `addresses`, one for each buffer, meet every rule of `problem`.
pub fn check(problem: &Problem, addresses: &[u64]) -> Result<(), Violation> {
    validate(problem)?;
    if addresses.len() != problem.buffers.len() {
        return Err(Violation::Count(addresses.len(), problem.buffers.len()));
    }
    for (buffer, &address) in problem.buffers.iter().zip(addresses) {
        check_address(problem, buffer, address, addresses)?;
    }
    check_overlaps(problem, addresses)?;
    check_elements(problem, addresses)
}

fn check_address(
    problem: &Problem,
    buffer: &Buffer,
    at: u64,
    all: &[u64],
) -> Result<(), Violation> {
    let end = at.saturating_add(buffer.size + buffer.tail);
    let mut free_to = at;
    while let Some(range) = problem.free.iter().find(|range| range.contains(&free_to)) {
        free_to = range.end;
    }
    let straddles = problem.boundaries.iter().any(|&boundary| at < boundary && boundary < end);
    let violation = if free_to - at < buffer.size + buffer.tail || straddles {
        Violation::NotFree
    } else if buffer.within.as_ref().is_some_and(|class| at < class.start || class.end < end) {
        Violation::Class
    } else if !at.is_multiple_of(buffer.alignment) {
        Violation::Alignment
    } else if buffer.pinned.is_some_and(|pin| pin != at) {
        Violation::Pin
    } else if buffer.alias.is_some_and(|a| all[a.of].checked_add(a.offset) != Some(at)) {
        Violation::Alias
    } else {
        return Ok(());
    };
    Err(violation(buffer.name.clone(), at))
}

/// Addresses that a buffer needs at some steps.
struct Claim {
    buffer: usize,
    steps: Range<u64>,
    bytes: Range<u64>,
}

fn claims(problem: &Problem, addresses: &[u64]) -> Vec<Claim> {
    let mut claims = Vec::new();
    for (index, (buffer, address)) in problem.buffers.iter().zip(addresses).enumerate() {
        let mut end = buffer.live.end;
        while let Some(entered) = (problem.loops.iter())
            .find(|steps| buffer.live.start < steps.start && steps.start < end && end < steps.end)
        {
            end = entered.end;
        }
        let mut claim = |steps: Range<u64>, offsets: Range<u64>| {
            if !steps.is_empty() && !offsets.is_empty() {
                let bytes = address + offsets.start..address + offsets.end;
                claims.push(Claim { buffer: index, steps, bytes });
            }
        };
        for gap in buffer.gaps.iter().rev() {
            claim(gap.steps.end..end, 0..buffer.size);
            claim(gap.steps.clone(), gap.keeps.clone());
            end = gap.steps.start;
        }
        claim(buffer.live.start..end, 0..buffer.size);
    }
    claims
}

fn check_overlaps(problem: &Problem, addresses: &[u64]) -> Result<(), Violation> {
    let mut owners = Vec::new();
    for (index, buffer) in problem.buffers.iter().enumerate() {
        owners.push(buffer.alias.map_or(index, |alias| owners[alias.of]));
    }
    let mut claims = claims(problem, addresses);
    claims.sort_by_key(|claim| claim.steps.start);
    for (position, a) in claims.iter().enumerate() {
        for b in claims[position + 1..].iter().take_while(|b| b.steps.start < a.steps.end) {
            let share_bytes = a.bytes.start < b.bytes.end && b.bytes.start < a.bytes.end;
            if share_bytes && owners[a.buffer] != owners[b.buffer] {
                let name = |claim: &Claim| problem.buffers[claim.buffer].name.clone();
                return Err(Violation::Overlap(name(a), name(b), b.steps.start));
            }
        }
    }
    Ok(())
}

fn check_elements(problem: &Problem, addresses: &[u64]) -> Result<(), Violation> {
    for elements in &problem.elements {
        let first_and_last = |index: usize| {
            let buffer = &problem.buffers[index];
            let start = addresses[index].max(elements.range.start);
            let end = (addresses[index] + buffer.size + buffer.tail).min(elements.range.end);
            let number = |address| (address - elements.range.start) / elements.bytes;
            (start < end).then(|| (number(start), number(end - 1)))
        };
        for &(a, b) in &problem.apart {
            if let (Some(x), Some(y)) = (first_and_last(a), first_and_last(b))
                && x.0.max(y.0) <= x.1.min(y.1)
            {
                let name = |index: usize| problem.buffers[index].name.clone();
                return Err(Violation::Element(name(a), name(b)));
            }
        }
    }
    Ok(())
}
