//! How the workers divide a launch among them.
//!
//! They form equal *teams*. The teams take turns at the outermost loop, and the workers of a team at
//! the innermost, or along a row. Short loops would leave workers idle if all shared one.

use crate::walk::{INNER, Walk};
use ipu_layout::GROUP;
use ipu_tile::{Kernel, LOOPS};
use itertools::Itertools;

/// The turns that a pass along a row takes for each group, and to start and end, roughly.
const ROW_GROUP_TURNS: i64 = 3;
const ROW_PASS_TURNS: i64 = 40;

/// Which arrangements a launch allows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Freedom {
    Any,
    /// The innermost loop stays the innermost.
    Outer,
    /// All workers share that.
    None,
}

/// The sizes that a team can have, from all the workers down.
pub(crate) fn team_sizes(workers: usize) -> impl Iterator<Item = i64> {
    (1..=workers as i64).rev().filter(move |size| workers as i64 % size == 0)
}

/// Roughly. Only its ratio to a loop's overhead matters.
fn trip_turns(kernel: &Kernel, operands: i64) -> i64 {
    match kernel {
        Kernel::Copy(_) | Kernel::Zero(_) => operands,
        Kernel::Rows(_) | Kernel::Written(_) => 5 * ROW_PASS_TURNS,
        Kernel::Sum(_) | Kernel::WideSum(_) | Kernel::SumThen { .. } | Kernel::Lookup { .. } => {
            6 * operands
        }
        _ => 2 * operands,
    }
}

impl Walk<'_> {
    /// Orders the loops and sizes the teams so that the busiest worker has the least to do.
    pub fn share_loops(&mut self, kernel: &Kernel, workers: usize, freedom: Freedom) {
        if freedom == Freedom::None || self.count(0) * self.count(1) == 1 {
            return;
        }
        let operands = self.starts.len() as i64;
        let (trip, overhead) = (trip_turns(kernel, operands), 4 + 3 * operands);
        let orders = [[0, 1, 2], [1, 0, 2], [0, 2, 1], [2, 0, 1], [1, 2, 0], [2, 1, 0]];
        let orders = orders.into_iter().filter(|it| freedom == Freedom::Any || it[INNER] == INNER);
        let turns = |(order, size): ([usize; LOOPS], i64)| {
            let ([outer, middle, inner], teams) =
                (order.map(|it| self.count(it)), workers as i64 / size);
            let turns = outer / teams * middle * (overhead + trip * ((inner + size - 1) / size));
            (outer % teams == 0).then_some((turns, order, size))
        };
        let ways = orders.cartesian_product(team_sizes(workers).collect_vec()).filter_map(turns);
        let (_, order, size) = ways.min_by_key(|it| it.0).expect("all can be one team");
        self.loops = order.map(|level| self.loops[level].clone());
        self.form_teams(0, size, workers);
    }

    /// The same where a team works along one row, whose width is the first extra.
    pub fn share_rows(&mut self, workers: usize) {
        let groups = self.extra(0) / GROUP as i64;
        let turns = |(level, size): (usize, i64)| {
            let turns = size * (ROW_PASS_TURNS + ROW_GROUP_TURNS * groups / size);
            (size > 1 && self.count(level) % (workers as i64 / size) == 0)
                .then_some((turns, level, size))
        };
        let ways =
            (0..LOOPS).cartesian_product(team_sizes(workers).collect_vec()).filter_map(turns);
        if let Some((_, level, size)) = ways.min_by_key(|it| it.0) {
            self.form_teams(level, size, workers);
        }
    }

    fn form_teams(&mut self, level: usize, size: i64, workers: usize) {
        let (teams, shared) = (workers as i64 / size, &mut self.loops[level]);
        (self.team_size, self.team_strides) = (size, shared.strides.clone());
        shared.count /= teams as usize;
        shared.strides.iter_mut().for_each(|stride| *stride *= teams);
    }

    /// From an operand's start to that of a worker's team.
    pub fn team_offset(&self, worker: i64, operand: usize) -> i64 {
        self.team_strides.get(operand).map_or(0, |stride| worker / self.team_size * stride)
    }

    /// To the worker's own first trip.
    pub fn worker_offset(&self, worker: i64, operand: usize) -> i64 {
        self.team_offset(worker, operand) + worker % self.team_size * self.stride(INNER, operand)
    }

    /// Of the innermost loop.
    pub fn trips_of(&self, worker: i64) -> i64 {
        (self.count(INNER) + self.team_size - 1 - worker % self.team_size) / self.team_size
    }
}
