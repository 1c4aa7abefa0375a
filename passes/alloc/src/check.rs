//! Verifies a placement from the problem's own words. Shares no code with the solver.

use crate::problem::Problem;

/// A rule that a placement breaks.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Violation(String);

/// Checks that `addresses`, one for each buffer, meet every rule of `problem`.
pub fn check(problem: &Problem, addresses: &[u64]) -> Result<(), Violation> {
    let fail = |message| Err(Violation(message));
    problem.validate().map_err(|e| Violation(e.to_string()))?;
    let buffers = &problem.buffers;
    if addresses.len() != buffers.len() {
        return fail(format!(
            "{} addresses for {} buffers",
            addresses.len(),
            buffers.len()
        ));
    }
    let reach = |i: usize| addresses[i].saturating_add(buffers[i].size + buffers[i].tail);
    for (i, (buffer, &address)) in buffers.iter().zip(addresses).enumerate() {
        let mut covered = address;
        while let Some(range) = problem.free.iter().find(|r| r.contains(&covered)) {
            covered = range.end;
        }
        if covered < reach(i)
            || address % buffer.alignment != 0
            || buffer.pinned.is_some_and(|pin| pin != address)
            || buffer
                .within
                .as_ref()
                .is_some_and(|w| address < w.start || w.end < reach(i))
        {
            return fail(format!("`{}` may not be at {address:#x}", buffer.name));
        }
    }
    let mut order: Vec<_> = (0..buffers.len())
        .filter(|&i| buffers[i].size > 0)
        .collect();
    order.sort_by_key(|&i| addresses[i]);
    for (position, &a) in order.iter().enumerate() {
        let end = addresses[a] + buffers[a].size;
        for &b in order[position + 1..]
            .iter()
            .take_while(|&&b| addresses[b] < end)
        {
            let (a, b) = (&buffers[a], &buffers[b]);
            if a.live.start < b.live.end && b.live.start < a.live.end {
                return fail(format!("`{}` and `{}` overlap", a.name, b.name));
            }
        }
    }
    for &(a, b) in &problem.apart {
        for elements in &problem.elements {
            let touched = |i: usize| {
                let start = addresses[i].max(elements.range.start);
                let end = reach(i).min(elements.range.end);
                let number = |address| (address - elements.range.start) / elements.bytes;
                (start < end).then(|| (number(start), number(end - 1)))
            };
            if let (Some(x), Some(y)) = (touched(a), touched(b))
                && x.0.max(y.0) <= x.1.min(y.1)
            {
                let (a, b) = (&buffers[a].name, &buffers[b].name);
                return fail(format!("`{a}` and `{b}` share a memory element"));
            }
        }
    }
    Ok(())
}
