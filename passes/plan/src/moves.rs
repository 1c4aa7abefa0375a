//! An estimate for one exchange, copy or shuffle, from the largest shard of each side.
//!
//! Listing a move's transfers takes milliseconds, and the search prices thousands.

use crate::cost::Cost;
use crate::types::{Traits, TypeId, Types};
use ipu_layout::{GROUP, GridDim, Layout, Movement, PerAxis, Sharded, View, Window, keeps_groups};
use ipu_machine::{ACCESS_BYTES, Target};
use ipu_tile::{BufferType, Kernel};

/// A schedule's length over its busiest tile's payload, as typically scheduled.
pub(crate) const CONTENTION: f64 = 1.05;

/// An instruction for each run, at either end.
const RUN_BYTES: f64 = 4.0;
/// What a transfer adds to its sender's program: a wait.
const SENDING_BYTES: f64 = 4.0;
/// And to a receiver's: selecting the sender, and releasing it.
const RECEIVING_BYTES: f64 = 8.0;
/// A transfer of one run, at both ends.
pub(crate) const MESSAGE_BYTES: f64 = 2.0 * RUN_BYTES + SENDING_BYTES + RECEIVING_BYTES;
/// A program's return, and its call site.
const PHASE_BYTES: f64 = 16.0;
/// A longer run takes a second instruction.
const LONGEST_SEND: f64 = 64.0;
/// No shorter transfer is paired.
const LEAST_PAIRED_ITEMS: f64 = 64.0;

/// What a receiver loses between paired transfers and others.
const CHANGE_CYCLES: f64 = 200.0;

/// One move's cost, whose `working` is the destination's bytes.
#[derive(Clone, Copy)]
pub(crate) struct Hop {
    pub cost: Cost,
    pub is_exchange: bool,
}

/// What a phase takes even if it moves nothing. Moves that share one pay this once.
pub(crate) fn phase_cycles(target: &Target) -> f64 {
    f64::from(target.exchange.barrier_cycles + target.exchange.latency_cycles)
}

impl Types<'_> {
    pub fn move_cost(&self, from: TypeId, view: &View, to: TypeId) -> Cost {
        self.hop(from, view, to).cost
    }

    pub fn hop(&self, from: TypeId, view: &View, to: TypeId) -> Hop {
        let (source, target) = (self.ty(from), self.ty(to));
        let (source, target, made) = (source.sharded(), target.sharded(), self.traits(to));
        let keeps_groups = match view {
            View::Same => source.lane_axis() == target.lane_axis(),
            _ => keeps_groups(source, view, target),
        };
        let local = |cycles| Hop { cost: self.local_cost(cycles, to), is_exchange: false };
        let is_aligned = *view == View::Same && source.on_same_tiles(target);
        let is_everywhere =
            source.layout.copies() >= source.layout.tiles().max(target.layout.tiles());
        if !keeps_groups {
            local(self.shuffle_cycles(to))
        } else if *view != View::Same || !(is_aligned || is_everywhere) {
            self.exchange(from, view, to)
        } else if is_aligned && self.traits(from).levels == made.levels {
            Hop { cost: Cost::default(), is_exchange: false }
        } else {
            let run = run_length((source, self.traits(from)), view, (target, made));
            local(self.copy_cycles(to, &made.extents, run))
        }
    }

    /// The move that fills `to` from a range of `from` along `axis`.
    pub fn slice_hop(&mut self, from: TypeId, axis: usize, to: TypeId) -> Hop {
        let (whole, piece) = (self.ty(from), self.ty(to));
        let parts = whole.layout.parts(axis);
        if parts == 1 && piece.layout.parts(axis) == 1 && whole.layout.grid == piece.layout.grid {
            let (held, wanted) = (self.traits(from), self.traits(to));
            let run = run_length((whole.sharded(), held), &View::Same, (piece.sharded(), wanted));
            let cycles = self.copy_cycles(to, &wanted.extents, run);
            return Hop { cost: self.local_cost(cycles, to), is_exchange: false };
        }
        let window =
            self.intern(&piece.tensor, window(whole.sharded(), axis, piece.tensor.shape[axis]));
        self.exchange(window, &View::Same, to)
    }

    /// A move to windows of so many taps, of which only a share is on other tiles. Each tap is a copy.
    pub fn halo_cost(
        &self,
        from: TypeId,
        view: &View,
        to: TypeId,
        (taps, remote): (usize, f64),
    ) -> Cost {
        let (rates, wanted) = (&self.rates, self.traits(to));
        let (whole, phase) = (self.exchange(from, view, to).cost, phase_cycles(self.target));
        let accesses = wanted.filled * (1.0 - remote) / (ACCESS_BYTES * taps as u64) as f64;
        let longest = wanted.extents.iter().copied().max().unwrap_or(1) as f64;
        let row = accesses.min(longest).max(1.0);
        let copies = taps as f64 * rates.copy.cycles((accesses / row).ceil(), row);
        let exchange = if remote > 0.0 { phase + remote * (whole.cycles - phase) } else { 0.0 };
        let program = remote * whole.program + taps as f64 * rates.copy_call_bytes;
        Cost { cycles: exchange + copies, program, ..whole }
    }

    /// A vertex's inner loop is the longest that it has, and each trip of the others is a row.
    /// `run` elements are contiguous, of a box of `extents` in a shard of `to`.
    fn copy_cycles(&self, to: TypeId, extents: &[usize], run: f64) -> f64 {
        let ty = self.ty(to);
        let in_groups = |(axis, &extent): (usize, &usize)| {
            if Some(axis) == ty.layout.vector_axis() { extent.div_ceil(GROUP) } else { extent }
        };
        let trips = || extents.iter().enumerate().map(in_groups);
        let groups = trips().map(|count| count as f64).product::<f64>();
        let longest = (trips().max().unwrap_or(1) as f64).max(run / GROUP as f64).min(groups);
        let accesses = (GROUP * ty.tensor.dtype.bytes()).div_ceil(ACCESS_BYTES as usize);
        self.rates.copy.cycles((groups / longest).floor(), longest * accesses as f64)
    }

    fn shuffle_cycles(&self, to: TypeId) -> f64 {
        let (extents, target) = (&self.traits(to).extents, self.target);
        let longest = extents.iter().copied().max().unwrap_or(1);
        let rows = extents.iter().map(|&extent| extent as f64).product::<f64>() / longest as f64;
        let code = self
            .lowering
            .back_end()
            .code_of(&Kernel::Shuffle(self.ty(to).tensor.dtype.unscaled()), target);
        // Its quickest loop collects a whole group, or two of f16, as most shuffles can.
        let groups = if self.ty(to).tensor.dtype.bytes() == 2 { 2.0 } else { 1.0 };
        let turns = code.ok().and_then(|code| code.loop_turns().first().copied()).unwrap_or(1);
        let round = (turns * target.workers as u64) as f64;
        self.rates.copy.with_round(round).cycles(rows, longest as f64 / GROUP as f64 / groups)
    }

    fn local_cost(&self, cycles: f64, to: TypeId) -> Cost {
        let program = self.rates.copy_call_bytes;
        Cost { cycles, program, working: self.bytes(to), resident: 0.0 }
    }

    fn exchange(&self, from: TypeId, view: &View, to: TypeId) -> Hop {
        let (source, target) = (self.ty(from), self.ty(to));
        let (held, wanted) = (self.traits(from), self.traits(to));
        let all = |ty: &BufferType, side: &Traits| {
            side.filled * (ty.layout.tiles() / ty.layout.copies()) as f64
        };
        let sent = held.filled.min(all(&target, wanted));
        let received = wanted.filled.min(all(&source, held));
        let sent = (sent / source.layout.copies() as f64).max(sent.min(received));
        let run = run_length((source.sharded(), held), view, (target.sharded(), wanted))
            * source.tensor.dtype.bytes() as f64;
        let (sends, receives) = ((sent / run).ceil(), (received / run).ceil());
        let piece = match view {
            View::Same => {
                let shared =
                    held.extents.iter().zip(&wanted.extents).map(|(a, b)| *a.min(b) as f64);
                run.max(shared.product::<f64>() * source.tensor.dtype.bytes() as f64)
            }
            _ => run,
        };
        let fabric = &self.target.exchange;
        let (word, least) = (f64::from(fabric.word_bytes), f64::from(fabric.control_cycles));
        let least_bytes = LEAST_PAIRED_ITEMS * wanted.width;
        let paired = match view {
            _ if wanted.width == word || run <= least * wanted.width => 0.0,
            View::Same => long_share(
                source.sharded(),
                target.sharded(),
                least_bytes / source.tensor.dtype.bytes() as f64,
            ),
            _ => f64::from(piece >= least_bytes),
        };
        let changes = if paired > 0.0 && paired < 1.0 { CHANGE_CYCLES } else { 0.0 };
        let payload = (sent / word)
            .max(received * (paired / wanted.width + (1.0 - paired) / word) + changes)
            .max(sends.max(receives) * least);
        // A short run is followed by a wait.
        let per_send = if (least..=LONGEST_SEND).contains(&(run / word)) { 1.0 } else { 2.0 };
        let mut cost = Cost {
            cycles: phase_cycles(self.target) + CONTENTION * payload,
            program: PHASE_BYTES
                + RUN_BYTES * (per_send * sends + receives)
                + SENDING_BYTES * (sent / piece).ceil()
                + RECEIVING_BYTES * (received / piece).ceil(),
            working: wanted.bytes,
            resident: 0.0,
        };
        let is_rotated =
            [&source, &target].iter().any(|it| it.layout.grid.contains(&GridDim::Rotated));
        let are_apart = || match view {
            View::Same => !source.sharded().meets_on_a_tile(target.sharded()),
            _ => !Movement::new(source.sharded(), view, target.sharded()).has_local_pieces(),
        };
        if source.layout.copies() == 1
            && target.layout.copies() == 1
            && !(is_rotated && matches!(view, View::Same | View::Windows(_)) && are_apart())
        {
            // A tile cannot send to itself alone, so some tile has a piece to copy.
            let elements = run.min(received) / source.tensor.dtype.bytes() as f64;
            let cycles = match view {
                View::Same => {
                    let shared: PerAxis<_> =
                        held.extents.iter().zip(&wanted.extents).map(|(a, b)| *a.min(b)).collect();
                    self.copy_cycles(to, &shared, elements)
                }
                // Where the cuts differ, each tap is a call of its own.
                View::Windows(windows) => {
                    let taps = windows
                        .iter()
                        .map(|it| wanted.extents[Window::axis_after(windows, it.axis)]);
                    taps.product::<usize>() as f64
                        * self.rates.copy.cycles(1.0, run.min(received) / ACCESS_BYTES as f64)
                }
                _ => self.rates.copy.cycles(1.0, run.min(received) / ACCESS_BYTES as f64),
            };
            cost = cost + self.local_cost(cycles, to);
        }
        Hop { cost, is_exchange: true }
    }
}

/// The share of a shard of `to` that arrives in pieces of at least so many elements.
fn long_share(from: Sharded, to: Sharded, least: f64) -> f64 {
    let (mut piece, mut ragged) = (1.0, PerAxis::new());
    for (axis, &extent) in to.shape.iter().enumerate() {
        let shortest = |side: Sharded| {
            let grain = side.layout.grain[axis];
            (extent.div_ceil(grain) / side.layout.parts(axis) * grain).min(extent)
        };
        piece *= shortest(from).min(shortest(to)) as f64;
        if !are_nested(from, to, axis) {
            ragged.push(to.layout.parts(axis) as f64 / from.layout.parts(axis) as f64);
        }
    }
    // Where the cuts differ, the pieces at a shard's two ends are of any length.
    let whole = |ends: &f64| 1.0 - (ends.min(1.0) * (least / piece).powi(2));
    if piece < least { 0.0 } else { ragged.iter().map(whole).product() }
}

/// Whether the coarser cuts along an axis are among the finer.
fn are_nested(from: Sharded, to: Sharded, axis: usize) -> bool {
    let (a, b) = (from.layout.parts(axis), to.layout.parts(axis));
    let same_grain = from.layout.grain[axis] == to.layout.grain[axis];
    a.min(b) == 1 || (same_grain && a.max(b).is_multiple_of(a.min(b)))
}

/// How a range of `extent` along `axis` lies: only some tiles hold any of it.
pub(crate) fn window(whole: Sharded, axis: usize, extent: usize) -> Layout {
    let holders = (whole.layout.parts(axis) * extent / whole.shape[axis]).max(1);
    let grid = whole.layout.grid.iter().map(|&dim| match dim {
        GridDim::Split { axis: own, .. } if own == axis => GridDim::Split { axis, parts: holders },
        other => other,
    });
    whole.layout.clone().with_grid(grid)
}

/// The typical number of elements that are contiguous on both sides.
fn run_length(
    (from, held): (Sharded, &Traits),
    view: &View,
    (to, wanted): (Sharded, &Traits),
) -> f64 {
    let mut spans: PerAxis<f64> = to.shape.iter().map(|_| 1.0).collect();
    for (&(axis, from_span), &(to_axis, to_span)) in held.levels.iter().zip(&wanted.levels) {
        if *view != View::Same {
            let is_strided = matches!(view, View::Slice { steps, .. } if steps[axis] != 1);
            spans[to_axis] = if is_strided { 1.0 } else { from_span.min(to_span) as f64 };
            break;
        }
        if axis != to_axis {
            break;
        }
        let (a, b) = (from.layout.parts(axis), to.layout.parts(axis));
        let are_nested = are_nested(from, to, axis);
        let pieces = if are_nested { a.max(b) } else { a + b - 1 };
        let piece = (to.shape[axis] as f64 / pieces as f64)
            .max(from.layout.grain[axis].min(to.layout.grain[axis]) as f64);
        let span = from_span.min(to_span) as f64;
        let is_whole_level = from_span == to_span && (a == b && are_nested || span <= piece);
        spans[axis] = if is_whole_level { span } else { span.min(piece) };
        if !is_whole_level {
            break;
        }
    }
    let elements: f64 = spans.iter().product();
    if to.lane_axis().is_some() { elements.max(GROUP as f64) } else { elements * GROUP as f64 }
}
