//! The entry point: bounds, then heuristics.

use crate::answer::{Answer, NotFound, Placement, Proof};
use crate::greedy::FirstFit;
use crate::problem::{InvalidProblem, Problem};
use crate::ranges::RangeSet;
use std::cmp::Reverse;
use std::ops::Range;

/// An effort that suits a compiler's inner loop.
pub const DEFAULT_EFFORT: u64 = 100;

/// Places every buffer, or says why not. `effort` bounds the work; 0 makes one attempt.
pub fn solve(problem: &Problem, effort: u64) -> Result<Answer, InvalidProblem> {
    problem.validate()?;
    let buffers = &problem.buffers;
    let free: RangeSet = problem.free.iter().cloned().collect();
    let top = free.ranges().last().map_or(0, |r| r.end);
    let mut steps: Vec<u64> = buffers.iter().map(|b| b.live.start).collect();
    steps.sort_unstable();
    steps.dedup();
    let time = |step| steps.partition_point(|&s| s < step);
    let times: Vec<_> = buffers
        .iter()
        .map(|b| time(b.live.start)..time(b.live.end))
        .collect();
    let window = |i: usize| {
        buffers[i]
            .within
            .as_ref()
            .map_or(0..top, |w| w.start..w.end.min(top))
    };

    let peak_in = |range: &Range<u64>| {
        let inside = |&i: &usize| range.start <= window(i).start && window(i).end <= range.end;
        let mut change = vec![0i128; steps.len() + 1];
        for i in (0..buffers.len()).filter(inside) {
            change[times[i].start] += i128::from(buffers[i].size);
            change[times[i].end] -= i128::from(buffers[i].size);
        }
        let (mut load, mut peak, mut when) = (0, 0, 0);
        for (time, change) in change.iter().enumerate() {
            load += change;
            if load > peak {
                (peak, when) = (load, time);
            }
        }
        let live = (0..buffers.len())
            .filter(inside)
            .filter(|&i| times[i].contains(&when));
        (
            u64::try_from(peak).unwrap_or(u64::MAX),
            when,
            live.collect::<Vec<_>>(),
        )
    };
    let mut classes: Vec<_> = (0..buffers.len()).map(window).chain(Some(0..top)).collect();
    classes.sort_by_key(|r| (r.start, Reverse(r.end)));
    classes.dedup();
    for range in classes {
        let (peak, when, mut live) = peak_in(&range);
        let bytes_over = peak.saturating_sub(free.bytes_in(range.clone()));
        if bytes_over > 0 {
            live.sort_by_key(|&i| Reverse(buffers[i].size));
            let step = steps[when];
            return Ok(Answer::Impossible(Proof::Capacity {
                step,
                bytes_over,
                range,
                live,
            }));
        }
    }

    // Residents go last, into the holes that keeping temporaries apart leaves.
    let mut order: Vec<usize> = (0..buffers.len()).collect();
    order.sort_by_cached_key(|&i| {
        let resident = times[i].len() == steps.len();
        (
            buffers[i].pinned.is_none(),
            window(i).end,
            resident,
            Reverse(buffers[i].size),
        )
    });
    let mut first_fit = FirstFit::new(problem, &free, &times);
    let mut best = NotFound {
        best_height: u64::MAX,
        unplaced: Vec::new(),
    };
    for _ in 0..=effort {
        let addresses = first_fit.place(&order);
        if let Some(addresses) = addresses.iter().copied().collect::<Option<Vec<_>>>() {
            let height = addresses
                .iter()
                .zip(buffers)
                .map(|(a, b)| a + b.size)
                .max()
                .unwrap_or(0);
            let peak_live_bytes = peak_in(&(0..top)).0;
            return Ok(Answer::Placed(Placement {
                addresses,
                height,
                peak_live_bytes,
            }));
        }
        let unplaced: Vec<_> = (0..buffers.len())
            .filter(|&i| addresses[i].is_none())
            .collect();
        let best_height = unplaced
            .iter()
            .fold(top, |h, &i| h.saturating_add(buffers[i].size));
        if best_height <= best.best_height {
            best = NotFound {
                best_height,
                unplaced,
            };
        }
        order.sort_by_key(|&i| (buffers[i].pinned.is_none(), addresses[i].is_some()));
    }
    Ok(Answer::NotFound(best))
}
