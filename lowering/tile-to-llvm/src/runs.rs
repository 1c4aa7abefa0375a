//! Cuts a row into runs of groups that lie a steady step apart, so that each is one hardware loop.
//!
//! Run `j` of `n` has groups `j`, `j + n` and so on. In a row that lies in panels, `n` groups
//! must make whole panels. A contiguous row needs only one run.
//!
//! Workers that share a row each take a *part* of it, and cut that so.

use crate::emitter::{Built, Emitter, alignment};
use crate::loops::State;
use crate::nest::{Pointers, share_word};
use crate::walk::Walk;
use inkwell::values::{IntValue, PointerValue};
use ipu_layout::GROUP;
use ipu_llvm_to_ipu21::MOST_REPEATS;
use ipu_tile::{ROW_PANEL, result_panel};
use num_integer::div_ceil;

/// How an operand lies along a row.
#[derive(Clone, Copy)]
struct Operand {
    number: usize,
    group_bytes: i64,
    panel_groups: i64,
    unit: usize,
}

impl Operand {
    fn all(e: &Emitter, numbers: Vec<usize>) -> Vec<Self> {
        let types = e.vertex.kernel.operands();
        let own = |number: usize| {
            let (dtype, _) = types[number];
            let panel = if number == 0 { result_panel(dtype) } else { ROW_PANEL };
            Self {
                number,
                group_bytes: (GROUP * dtype.bytes()) as i64,
                panel_groups: (panel / GROUP) as i64,
                unit: alignment(dtype, false),
            }
        };
        numbers.into_iter().map(own).collect()
    }

    fn is_contiguous(self, walk: &Walk, groups: i64) -> bool {
        groups <= self.panel_groups
            || self.panel_stride(walk) == self.panel_groups * self.group_bytes
    }

    fn panel_stride(self, walk: &Walk) -> i64 {
        walk.extra(1 + self.number)
    }

    fn offset(self, walk: &Walk, group: i64) -> i64 {
        group / self.panel_groups * self.panel_stride(walk)
            + group % self.panel_groups * self.group_bytes
    }
}

fn widest_panel(operands: &[Operand]) -> i64 {
    operands.iter().map(|own| own.panel_groups).max().unwrap_or(1)
}

/// The workers' parts of a row, or of the stretch of it that a tile stores.
#[derive(Clone)]
pub(crate) struct Parts {
    operands: Vec<Operand>,
    /// If only a stretch of the row is walked, the place of its start among the call's extras.
    /// Its width follows. The output holds nothing else.
    stretch: Option<usize>,
}

impl Parts {
    /// `walked` are the operands that any pass walks.
    pub fn new(e: &Emitter, walked: Vec<usize>, stretch: Option<usize>) -> Self {
        Self { operands: Operand::all(e, walked), stretch }
    }

    /// The place of its width among the call's extras.
    fn width(&self) -> usize {
        self.stretch.map_or(0, |start| start + 1)
    }

    /// The first group of a part. The last part is the shortest.
    fn first(&self, walk: &Walk, part: i64) -> i64 {
        let groups = div_ceil(walk.extra(self.width()), GROUP as i64);
        let is_contiguous = self.operands.iter().all(|own| own.is_contiguous(walk, groups));
        let grain = if is_contiguous { 1 } else { widest_panel(&self.operands) };
        div_ceil(part * div_ceil(groups, grain), walk.team_size) * grain
    }

    /// From the start of the first team's row to that of this worker's part.
    pub fn offset<'c>(&self, e: &Emitter<'c, '_>, operand: usize) -> IntValue<'c> {
        let (parts, own) =
            (self.clone(), self.operands.iter().copied().find(|it| it.number == operand));
        let name = if self.stretch.is_some() { "stretch" } else { "part" };
        e.own_argument(&format!("{name}{operand}"), move |walk, worker| {
            let start = parts.stretch.filter(|_| operand > 0).map_or(0, |it| walk.extra(it));
            let first = start / GROUP as i64 + parts.first(walk, worker % walk.team_size);
            walk.team_offset(worker, operand) + own.map_or(0, |own| own.offset(walk, first))
        })
    }
}

/// What the compiler needs to cut a call's rows.
#[derive(Clone)]
struct Shape {
    operands: Vec<Operand>,
    /// Whether a last group that is not full is left to [`Runs::ragged_group`].
    leaves_ragged: bool,
    /// As [`Parts::width`].
    width: usize,
}

impl Shape {
    fn groups(&self, walk: &Walk) -> i64 {
        (walk.extra(self.width) + if self.leaves_ragged { 0 } else { GROUP as i64 - 1 })
            / GROUP as i64
    }

    fn is_contiguous(&self, walk: &Walk) -> bool {
        let groups = self.groups(walk);
        self.operands.iter().all(|own| own.is_contiguous(walk, groups))
            && groups <= MOST_REPEATS as i64
    }

    fn runs(&self, walk: &Walk) -> i64 {
        if self.is_contiguous(walk) { 1 } else { widest_panel(&self.operands) }
    }
}

/// The runs of one pass.
pub(crate) struct Runs<'c, 'e> {
    e: &'e Emitter<'c, 'e>,
    name: String,
    shape: Shape,
    parts: Option<Parts>,
    rereads: bool,
}

impl<'c, 'e> Runs<'c, 'e> {
    /// With no `parts`, a worker has whole rows.
    pub fn new(
        e: &'e Emitter<'c, 'e>,
        pass: usize,
        walked: Vec<usize>,
        parts: Option<Parts>,
        leaves_ragged: bool,
    ) -> Self {
        let width = parts.as_ref().map_or(0, Parts::width);
        let shape = Shape { operands: Operand::all(e, walked), leaves_ragged, width };
        Self { e, name: format!("pass{pass}"), shape, parts, rereads: false }
    }

    /// A pass that loads its output too gets one more address for that, after all operands'. With
    /// one for both, a trip's load would have to wait for the last one's store.
    pub fn rereading(self, rereads: bool) -> Self {
        Self { rereads, ..self }
    }

    /// The [`share_word`] by which the runs divide this worker's groups.
    fn share(&self) -> IntValue<'c> {
        let (shape, Some(parts)) = (self.shape.clone(), self.parts.clone()) else {
            return self
                .argument("share", |shape, walk| share_word(shape.groups(walk), shape.runs(walk)));
        };
        self.e.own_argument(&format!("{}.share", self.name), move |walk, worker| {
            let start = |part| parts.first(walk, part).min(shape.groups(walk));
            let part = worker % walk.team_size;
            share_word(start(part + 1) - start(part), shape.runs(walk))
        })
    }

    fn argument(
        &self,
        name: &str,
        derive: impl Fn(&Shape, &Walk) -> i64 + Send + Sync + 'static,
    ) -> IntValue<'c> {
        let shape = self.shape.clone();
        self.e.argument(&format!("{}.{name}", self.name), move |walk| derive(&shape, walk))
    }

    /// `starts`, with other addresses for the operands that the pass walks.
    fn with_walked(
        &self,
        starts: &[PointerValue<'c>],
        walked: &[PointerValue<'c>],
    ) -> Pointers<'c> {
        let mut all = starts.to_vec();
        self.shape.operands.iter().zip(walked).for_each(|(own, &at)| all[own.number] = at);
        all.extend(walked.get(self.shape.operands.len()));
        all
    }

    /// Runs `body` on each of this worker's groups.
    pub fn each_group(
        &self,
        starts: &[PointerValue<'c>],
        first: State<'c>,
        body: impl FnOnce(&[PointerValue<'c>], State<'c>) -> State<'c>,
    ) -> State<'c> {
        let (e, operands) = (self.e, &self.shape.operands);
        let (last, word) =
            (self.argument("last_run", |shape, walk| shape.runs(walk) - 1), self.share());
        e.count_down(&format!("{}.run", self.name), last, first, |run, state| {
            e.with_share(word, run, state, |last, state| {
                let start = |&own: &Operand| self.start_of(own, starts[own.number], run);
                let step = |&own: &Operand| {
                    let step = self.argument(&format!("step{}", own.number), move |shape, walk| {
                        let bytes = match shape.is_contiguous(walk) {
                            true => own.group_bytes,
                            false => own.offset(walk, shape.runs(walk)),
                        };
                        bytes / own.unit as i64
                    });
                    (step, own.unit)
                };
                let again = operands.first().filter(|_| self.rereads);
                let (first, steps): (Vec<_>, Vec<_>) =
                    operands.iter().chain(again).map(|it| (start(it), step(it))).unzip();
                let on_group =
                    |at: &mut Pointers<'c>, state| body(&self.with_walked(starts, at), state);
                e.trips((&self.name, last), (&first, &steps), state, on_group).1
            })
        })
    }

    fn start_of(&self, own: Operand, row: PointerValue<'c>, run: IntValue<'c>) -> PointerValue<'c> {
        let (e, Operand { number: operand, group_bytes, panel_groups, .. }) = (self.e, own);
        if panel_groups == widest_panel(&self.shape.operands) {
            return e.offset(row, run, group_bytes as usize);
        }
        let panel_stride = e.extra(&format!("panel_stride{operand}"), 1 + operand);
        let panel = e.multiply(e.shift_right(run, panel_groups.ilog2()), panel_stride);
        let within = e.builder.build_and(run, e.int(panel_groups as usize - 1), "").built();
        e.offset(e.offset(row, panel, 1), within, group_bytes as usize)
    }

    /// Runs `body` on the row's last group if it is not full, on the worker with the least to do.
    pub fn ragged_group(
        &self,
        starts: &[PointerValue<'c>],
        state: State<'c>,
        body: impl FnOnce(&[PointerValue<'c>], State<'c>) -> State<'c>,
    ) -> State<'c> {
        let (e, is_ragged) = (self.e, |walk: &Walk| walk.extra(0) % GROUP as i64 != 0);
        let is_mine = match self.parts {
            None => e.argument("ragged", move |walk| is_ragged(walk).into()),
            Some(_) => e.own_argument("ragged", move |walk, worker| {
                (is_ragged(walk) && (worker + 1) % walk.team_size == 0).into()
            }),
        };
        e.when(&format!("{}.ragged", self.name), e.is_set(is_mine), state, |state| {
            let address = |&own: &Operand| {
                let parts = self.parts.clone();
                let offset = e.argument(&format!("ragged{}", own.number), move |walk| {
                    let first = parts.as_ref().map_or(0, |it| it.first(walk, walk.team_size - 1));
                    own.offset(walk, walk.extra(0) / GROUP as i64) - own.offset(walk, first)
                });
                e.offset(starts[own.number], offset, 1)
            };
            let walked: Vec<_> = self.shape.operands.iter().map(address).collect();
            body(&self.with_walked(starts, &walked), state)
        })
    }
}
