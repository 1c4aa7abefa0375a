//! Fits a call of the tile dialect to the three loops that a vertex has.
//!
//! Most calls fit as they are. The others are regrouped, and may become several.

use crate::sharing::Freedom;
use ipu_layout::{GROUP, Loop, Nest, PerOperand};
use ipu_llvm_to_ipu21::{LONGEST_PACED_STEP, MOST_REPEATS};
use ipu_tile::{Call, Kernel, LOOPS, ROW_PANEL, Team};
use smallvec::SmallVec;

/// The least that the chip can store.
pub(crate) const WORD_BYTES: usize = 4;
/// The most that a worker can store at once.
pub(crate) const WIDE_BYTES: usize = 8;
/// The loop that the workers of a team share.
pub(crate) const INNER: usize = LOOPS - 1;

/// A group of f8, and the group of f16 that it is cast from.
const CAST_STRIDES: [i64; 2] = [WORD_BYTES as i64, WIDE_BYTES as i64];

/// One launch of a vertex. Offsets and strides are in bytes, and operand 0 is the output.
#[derive(Clone)]
pub(crate) struct Walk<'c> {
    pub starts: PerOperand,
    pub loops: [Loop; LOOPS],
    /// As in [`Call::extras`].
    pub extras: &'c [i32],
    /// If a trip does the work of several, each operand's stride between those.
    pub joined: Option<PerOperand>,
    /// The workers in a [team](crate::sharing), and each operand's stride from one team to the next.
    pub team_size: i64,
    pub team_strides: PerOperand,
}

impl Walk<'_> {
    pub fn count(&self, level: usize) -> i64 {
        self.loops[level].count as i64
    }

    pub fn stride(&self, level: usize, operand: usize) -> i64 {
        self.loops[level].strides[operand]
    }

    /// To the next trip of a level, from the last trips of the loops inside it, up to `end`.
    pub fn jump(&self, (level, end): (usize, usize), operand: usize) -> i64 {
        let walked = |inner| (self.count(inner) - 1) * self.stride(inner, operand);
        self.stride(level, operand) - (level + 1..end).map(walked).sum::<i64>()
    }

    pub fn extra(&self, index: usize) -> i64 {
        self.extras[index].into()
    }
}

/// Gives `visit` each launch that the call becomes.
pub(crate) fn each_walk(
    kernel: &Kernel,
    call: &Call,
    workers: usize,
    visit: &mut dyn FnMut(&Walk),
) {
    let level = |level: usize| Loop {
        count: call.counts[level] as usize,
        strides: call.strides.iter().map(|strides| strides[level].into()).collect(),
    };
    let starts = call.offsets.iter().map(|&offset| offset.into()).collect();
    let (loops, extras) = (std::array::from_fn(level), &call.extras[..]);
    let (team_size, team_strides) = (workers as i64, PerOperand::new());
    let mut walk = Walk { starts, loops, extras, joined: None, team_size, team_strides };
    let nest = || Nest { starts: walk.starts.clone(), loops: walk.loops.to_vec() };
    let element = kernel.output_type().bytes();
    let mut fitter = Fitter { kernel, extras, workers, visit };
    match kernel {
        Kernel::Pack(expr) if expr.is_cast_to_f8() => {
            groups_of_panel_rows(kernel, nest(), extras)
                .for_each(|nest| fitter.pair_groups(nest, &CAST_STRIDES));
        }
        Kernel::Map(expr) if expr.is_cast_to_f8() => fitter.pair_groups(nest(), &CAST_STRIDES),
        Kernel::Pack(_) | Kernel::SumThen { packs: true, .. } => {
            groups_of_panel_rows(kernel, nest(), extras).for_each(|nest| fitter.fit(nest, None));
        }
        Kernel::Paced { packs: true, .. } => {
            groups_of_panel_rows(kernel, nest(), extras).for_each(|nest| fitter.pace(nest));
        }
        Kernel::Paced { packs: false, .. } => fitter.pace(nest()),
        Kernel::Copy(_) if element == 1 => fitter.pair_groups(nest(), &[WORD_BYTES as i64; 2]),
        Kernel::Zero(_) if element == 1 && extras[0] == 0 => {
            fitter.pair_groups(nest(), &[WORD_BYTES as i64]);
        }
        Kernel::Shuffle(_) => fitter.gather_groups(nest(), element),
        Kernel::OneHot { in_columns: false, .. } => {
            // Only the first launch fills the shard.
            let (unfilled, mut is_first) = ([&extras[..4], &[0]].concat(), true);
            let visit = &mut |walk: &Walk| {
                let extras = if std::mem::take(&mut is_first) { extras } else { &unfilled };
                (fitter.visit)(&Walk { extras, ..walk.clone() });
            };
            Fitter { kernel, extras, workers, visit }.fit_elements(nest(), element);
        }
        Kernel::Amp(_) => (fitter.visit)(&walk),
        Kernel::Rows(rows) if rows.team != Team::Worker => {
            walk.share_rows(workers);
            (fitter.visit)(&walk);
        }
        _ => fitter.launch(walk, Freedom::Any),
    }
}

/// A trip of a packing kernel is one row of a panel. These nests have a trip for each group.
fn groups_of_panel_rows(kernel: &Kernel, rows: Nest, extras: &[i32]) -> impl Iterator<Item = Nest> {
    let (groups, per_half) = ((extras[0] as usize).div_ceil(GROUP), ROW_PANEL / GROUP);
    let halves: PerOperand = extras[1..=rows.starts.len()].iter().map(|&it| it.into()).collect();
    let group_bytes = |(dtype, splat): (ipu_nn::DType, bool)| match splat {
        true => 0,
        false => (GROUP * dtype.bytes()) as i64,
    };
    let within: PerOperand = kernel.operands().into_iter().map(group_bytes).collect();
    let whole = groups / per_half;
    let parts = [(0, whole, per_half), (whole, 1, groups % per_half)];
    parts.into_iter().filter(|part| part.1 * part.2 > 0).map(move |(first, count, groups)| {
        let mut nest = rows.clone();
        advance(&mut nest.starts, &halves, first);
        nest.loops.push(Loop { count, strides: halves.clone() });
        nest.loops.push(Loop { count: groups, strides: within.clone() });
        nest
    })
}

fn advance(starts: &mut PerOperand, strides: &[i64], trips: usize) {
    starts.iter_mut().zip(strides).for_each(|(start, stride)| *start += stride * trips as i64);
}

/// Cuts loop `level` into runs of `run` trips. The first nest steps from run to run, and the
/// second has the trips that are left over.
fn in_runs(nest: &Nest, level: usize, run: usize) -> [Option<Nest>; 2] {
    let Loop { count, strides } = &nest.loops[level];
    let (mut runs, mut rest) = (nest.clone(), nest.clone());
    runs.loops[level] =
        Loop { count: count / run, strides: strides.iter().map(|it| it * run as i64).collect() };
    rest.loops[level].count = count % run;
    advance(&mut rest.starts, strides, count - count % run);
    [runs, rest].map(|nest| (nest.loops[level].count > 0).then_some(nest))
}

/// Whether every trip finds this operand at a multiple of `bytes`.
fn is_aligned(nest: &Nest, operand: usize, bytes: usize) -> bool {
    let strides = nest.loops.iter().filter(|one| one.count > 1).map(|one| one.strides[operand]);
    strides.chain([nest.starts[operand]]).all(|offset| offset % bytes as i64 == 0)
}

struct Fitter<'c, 'v> {
    kernel: &'v Kernel,
    extras: &'c [i32],
    workers: usize,
    visit: &'v mut dyn FnMut(&Walk),
}

impl Fitter<'_, '_> {
    /// The hardware's loops count to 16 bits.
    fn launch(&mut self, mut walk: Walk, freedom: Freedom) {
        walk.share_loops(self.kernel, self.workers, freedom);
        let mut left = walk.loops[INNER].count;
        while left > 0 {
            let now = left.min(MOST_REPEATS);
            walk.loops[INNER].count = now;
            (self.visit)(&walk);
            advance(&mut walk.starts, &walk.loops[INNER].strides, now);
            left -= now;
        }
    }

    fn fit(&mut self, nest: Nest, joined: Option<PerOperand>) {
        let mut nest = nest.simplified();
        let inner = nest.take_longest();
        self.fit_around((inner, Freedom::Any), nest, joined);
    }

    /// Loops beyond the vertex's become launches.
    fn fit_around(
        &mut self,
        (inner, freedom): (Loop, Freedom),
        mut nest: Nest,
        joined: Option<PerOperand>,
    ) {
        let [middle, outer] = [(); 2].map(|()| nest.take_longest());
        let (loops, extras) = ([outer, middle, inner], self.extras);
        nest.for_each(&mut |starts| {
            let (starts, loops, joined) = (starts.into(), loops.clone(), joined.clone());
            let (team_size, team_strides) = (self.workers as i64, PerOperand::new());
            self.launch(Walk { starts, loops, extras, joined, team_size, team_strides }, freedom);
        });
    }

    /// Two groups of bytes fill one access, if they lie side by side and are aligned.
    fn pair_groups(&mut self, nest: Nest, strides: &[i64]) {
        match paired(&nest, strides) {
            Some(pairs) => self.fit(pairs, Some(strides.into())),
            None => self.fit(nest, None),
        }
    }

    fn pace(&mut self, nest: Nest) {
        let strides = CAST_STRIDES;
        let longest = (LONGEST_PACED_STEP * WIDE_BYTES / self.workers) as i64;
        let can_pace = |one: &Loop| one.strides.iter().all(|stride| (0..=longest).contains(stride));
        let Some(mut pairs) = paired(&nest, &strides).map(Nest::simplified) else {
            return self.fit(nest, None);
        };
        let paceable = (0..pairs.loops.len()).filter(|&level| can_pace(&pairs.loops[level]));
        match paceable.max_by_key(|&level| pairs.loops[level].count) {
            Some(level) => {
                let inner = pairs.loops.remove(level);
                self.fit_around((inner, Freedom::Outer), pairs, Some(strides[..].into()));
            }
            None => self.fit(nest, None),
        }
    }

    /// A shuffle collects a whole group of its output where it can, and stores that.
    fn gather_groups(&mut self, nest: Nest, element: usize) {
        let nest = nest.simplified();
        let along_output = nest.loops.iter().position(|one| one.strides[0] == element as i64);
        let Some(level) = along_output else { return self.fit_elements(nest, element) };
        match in_runs(&nest, level, GROUP) {
            [Some(groups), rest] if is_aligned(&groups, 0, WIDE_BYTES.min(GROUP * element)) => {
                self.fit_groups(groups, nest.loops[level].strides[1], element);
                rest.into_iter().for_each(|rest| self.fit_elements(rest, element));
            }
            _ => self.fit_elements(nest, element),
        }
    }

    /// The lanes of each group lie so far `apart` in the input. If two groups have neighbours there
    /// that fill a word, a trip collects both.
    fn fit_groups(&mut self, groups: Nest, apart: i64, element: usize) {
        let fills_words = 2 * element == WORD_BYTES && apart % WORD_BYTES as i64 == 0;
        let level = groups.loops.iter().position(|one| one.strides[1] == element as i64);
        let two =
            level.filter(|_| fills_words).and_then(|level| match in_runs(&groups, level, 2) {
                [Some(two), None] if is_aligned(&two, 1, WORD_BYTES) => {
                    Some((two, groups.loops[level].strides[0]))
                }
                _ => None,
            });
        let (nest, to_second) = two.unwrap_or((groups, 0));
        self.fit(nest, Some([to_second, apart][..].into()));
    }

    /// Storing part of a word rewrites all of it, so the shared loop must step by whole words.
    fn fit_elements(&mut self, nest: Nest, element: usize) {
        let nest = nest.simplified();
        let splits_words = |one: &Loop| one.strides[0] % WORD_BYTES as i64 != 0;
        let per_word = (WORD_BYTES / element).max(1);
        let mut parts = SmallVec::<[Nest; 2]>::new();
        match nest.loops.iter().position(splits_words) {
            Some(level) if nest.starts[0] % WORD_BYTES as i64 == 0 => {
                let [mut words, rest] = in_runs(&nest, level, per_word);
                let within = Loop { count: per_word, ..nest.loops[level].clone() };
                words.iter_mut().for_each(|words| words.loops.push(within.clone()));
                parts.extend(words.into_iter().chain(rest));
            }
            _ => parts.push(nest),
        }
        for Nest { starts, loops } in parts {
            let (unshared, loops): (Vec<_>, _) = loops.into_iter().partition(splits_words);
            let mut nest = Nest { starts, loops };
            let inner = nest.take_longest();
            nest.loops.extend(unshared);
            self.fit_around((inner, Freedom::None), nest, None);
        }
    }
}

/// The nest with the loop that has `strides` taking two trips at a time, if all of it can.
fn paired(nest: &Nest, strides: &[i64]) -> Option<Nest> {
    let nest = nest.clone().simplified();
    let level = nest.loops.iter().position(|one| one.strides[..] == *strides)?;
    let [Some(pairs), None] = in_runs(&nest, level, 2) else { return None };
    (0..strides.len()).all(|operand| is_aligned(&pairs, operand, WIDE_BYTES)).then_some(pairs)
}
