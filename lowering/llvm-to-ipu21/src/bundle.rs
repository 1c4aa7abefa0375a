//! Schedules straight code: a worker's into bundles, and the supervisor's around its stalls.
//!
//! Of the instructions that are ready, the one with the longest chain behind it goes first.

use crate::dependences::{Dependence, Why, dependences};
use crate::ir::{Bundle, Inst};
use ipu_isa::timing::{LAUNCH_CYCLES, RESULT_CYCLES, busy_cycles};
use ipu_isa::{Lane, Op};
use std::cmp::Reverse;

struct List {
    before: Vec<Vec<Dependence>>,
    /// Those not yet placed, the most urgent first.
    pending: Vec<usize>,
    times: Vec<Option<usize>>,
    delay: fn(Dependence) -> usize,
}

impl List {
    fn new(insts: &[Inst], delay: fn(Dependence) -> usize) -> Self {
        let mut before = dependences(insts, 1);
        let branches = |inst: &Inst| inst.op().is_some_and(|op| op.forms()[0].branches);
        if let Some(last) = insts.iter().position(branches) {
            before[last].extend((0..last).map(|from| Dependence { from, why: Why::Operand }));
        }
        let mut heights = vec![0; insts.len()];
        for (at, own) in before.iter().enumerate().rev() {
            own.iter()
                .for_each(|&it| heights[it.from] = heights[it.from].max(heights[at] + delay(it)));
        }
        let mut pending: Vec<usize> = (0..insts.len()).collect();
        pending.sort_by_key(|&at| Reverse(heights[at]));
        Self { before, pending, times: vec![None; insts.len()], delay }
    }

    /// `None` while something that it needs is not placed.
    fn ready_at(&self, at: usize) -> Option<usize> {
        let after = |latest: usize, &it: &Dependence| {
            Some(latest.max(self.times[it.from]? + (self.delay)(it)))
        };
        self.before[at].iter().try_fold(0, after)
    }

    fn place(&mut self, at: usize, time: usize) {
        self.pending.retain(|&it| it != at);
        self.times[at] = Some(time);
    }
}

pub(crate) fn for_worker(insts: &[Inst]) -> Vec<Bundle> {
    let (mut list, mut bundles) = (List::new(insts, Dependence::turns), Vec::new());
    let lanes: Vec<_> = insts.iter().map(Inst::lane).collect();
    while !list.pending.is_empty() {
        let (turn, mut bundle, mut open) = (bundles.len(), Bundle::default(), None);
        for _ in 0..2 {
            let fits = |at: usize| open.is_none_or(|lane| lanes[at] == Some(lane));
            let is_ready = |at: usize| list.ready_at(at).is_some_and(|ready| ready <= turn);
            let Some(&at) = list.pending.iter().find(|&&at| fits(at) && is_ready(at)) else {
                break;
            };
            list.place(at, turn);
            match lanes[at] {
                Some(Lane::Aux) => (bundle.aux, open) = (Some(insts[at].clone()), Some(Lane::Main)),
                _ => (bundle.main, open) = (Some(insts[at].clone()), Some(Lane::Aux)),
            }
            if lanes[at].is_none() {
                break;
            }
        }
        bundles.push(bundle);
    }
    bundles
}

/// While the workers start, the supervisor's cycles are free. It fills them before it waits.
pub(crate) fn for_supervisor(insts: &[Inst]) -> Vec<Bundle> {
    let delay = |it: Dependence| if it.why == Why::Result { RESULT_CYCLES as usize } else { 0 };
    let (mut list, mut bundles) = (List::new(insts, delay), Vec::new());
    let (mut cycle, mut workers_start) = (0, None);
    loop {
        let ready = list.pending.iter().filter_map(|&at| Some((list.ready_at(at)?.max(cycle), at)));
        let key = |&(ready, at): &(usize, usize)| match (insts[at].op(), workers_start) {
            (Some(Op::Sync), Some(start)) => start,
            (_, Some(start)) if ready >= start => usize::MAX,
            _ => ready,
        };
        let Some((ready, at)) = ready.min_by_key(key) else { return bundles };
        list.place(at, ready);
        cycle = ready + insts[at].op().map_or(RESULT_CYCLES, busy_cycles) as usize;
        match insts[at].op() {
            Some(Op::Runall) => workers_start = Some(ready + LAUNCH_CYCLES as usize),
            Some(Op::Sync) => {
                cycle = cycle.max(workers_start.take().unwrap_or(0)) + RESULT_CYCLES as usize
            }
            _ => {}
        }
        bundles.push(Bundle { main: Some(insts[at].clone()), aux: None });
    }
}
