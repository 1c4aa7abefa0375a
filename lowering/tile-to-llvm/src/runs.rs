//! Cuts a row into runs of groups that lie a steady step apart, so that each is one hardware loop.
//!
//! Run `j` of `n` has groups `j`, `j + n` and so on. In a row that lies in panels, `n` groups
//! must make whole panels. A contiguous row needs only one run for each worker that shares it.

use crate::emitter::{Built, Emitter, alignment};
use crate::loops::State;
use crate::nest::{Pointers, share_word};
use crate::walk::Walk;
use inkwell::IntPredicate;
use inkwell::values::{IntValue, PointerValue};
use ipu_layout::GROUP;
use ipu_llvm_to_ipu21::MOST_REPEATS;
use ipu_tile::{ROW_PANEL, result_panel};

/// How an operand lies along a row.
#[derive(Clone, Copy)]
struct Operand {
    number: usize,
    group_bytes: i64,
    panel_groups: i64,
    unit: usize,
}

impl Operand {
    fn panel_stride(self, walk: &Walk) -> i64 {
        walk.extra(1 + self.number)
    }

    fn offset(self, walk: &Walk, group: i64) -> i64 {
        group / self.panel_groups * self.panel_stride(walk)
            + group % self.panel_groups * self.group_bytes
    }
}

/// What the compiler needs to cut a call's rows.
#[derive(Clone)]
struct Shape {
    operands: Vec<Operand>,
    sharers: i64,
    /// Whether a last group that is not full is left to [`Runs::ragged_group`].
    leaves_ragged: bool,
}

impl Shape {
    fn groups(&self, walk: &Walk) -> i64 {
        (walk.extra(0) + if self.leaves_ragged { 0 } else { GROUP as i64 - 1 }) / GROUP as i64
    }

    fn widest_panel(&self) -> i64 {
        self.operands.iter().map(|own| own.panel_groups).max().unwrap_or(1)
    }

    fn is_contiguous(&self, walk: &Walk) -> bool {
        let groups = self.groups(walk);
        let runs_on = |own: &Operand| {
            groups <= own.panel_groups
                || own.panel_stride(walk) == own.panel_groups * own.group_bytes
        };
        self.operands.iter().all(runs_on) && groups <= self.sharers * MOST_REPEATS as i64
    }

    fn runs(&self, walk: &Walk) -> i64 {
        match self.is_contiguous(walk) {
            true => self.sharers,
            false => num_integer::lcm(self.sharers, self.widest_panel()),
        }
    }
}

/// The runs of one pass.
pub(crate) struct Runs<'c, 'e> {
    e: &'e Emitter<'c, 'e>,
    name: String,
    shape: Shape,
    sharer: Option<IntValue<'c>>,
}

impl<'c, 'e> Runs<'c, 'e> {
    /// `sharer` is the worker's number, if all share the row.
    pub fn new(
        e: &'e Emitter<'c, 'e>,
        pass: usize,
        walked: Vec<usize>,
        sharer: Option<IntValue<'c>>,
        leaves_ragged: bool,
    ) -> Self {
        let types = e.vertex.kernel.operands();
        let own = |operand: usize| {
            let (dtype, _) = types[operand];
            let panel = if operand == 0 { result_panel(dtype) } else { ROW_PANEL };
            Operand {
                number: operand,
                group_bytes: (GROUP * dtype.bytes()) as i64,
                panel_groups: (panel / GROUP) as i64,
                unit: alignment(dtype, false),
            }
        };
        let (operands, sharers) =
            (walked.into_iter().map(own).collect(), sharer.map_or(1, |_| e.vertex.workers));
        let shape = Shape { operands, sharers: sharers as i64, leaves_ragged };
        Self { e, name: format!("pass{pass}"), shape, sharer }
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
        let last = self.argument("last_run", |shape, walk| shape.runs(walk) / shape.sharers - 1);
        e.count_down(&format!("{}.run", self.name), last, first, |left, state| {
            let run = self
                .sharer
                .map_or(left, |worker| e.add(worker, e.multiply(left, e.int(e.vertex.workers))));
            let word = self
                .argument("share", |shape, walk| share_word(shape.groups(walk), shape.runs(walk)));
            e.with_share(word, run, state, |last, state| {
                let start = |&own: &Operand| self.start_of(own, starts[own.number], run);
                let step = |&own: &Operand| {
                    let step = self.argument(&format!("step{}", own.number), move |shape, walk| {
                        let bytes = match shape.is_contiguous(walk) {
                            true => shape.sharers * own.group_bytes,
                            false => own.offset(walk, shape.runs(walk)),
                        };
                        bytes / own.unit as i64
                    });
                    (step, own.unit)
                };
                let (first, steps): (Vec<_>, Vec<_>) =
                    operands.iter().map(|it| (start(it), step(it))).unzip();
                let on_group =
                    |at: &mut Pointers<'c>, state| body(&self.with_walked(starts, at), state);
                e.trips((&self.name, last), (&first, &steps), state, on_group).1
            })
        })
    }

    fn start_of(&self, own: Operand, row: PointerValue<'c>, run: IntValue<'c>) -> PointerValue<'c> {
        let (e, Operand { number: operand, group_bytes, panel_groups, .. }) = (self.e, own);
        if self.sharer.is_none() && panel_groups == self.shape.widest_panel() {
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
        let (e, sharers) = (self.e, self.shape.sharers);
        let taker = e.argument("ragged_taker", move |walk| match walk.extra(0) % GROUP as i64 {
            0 => -1,
            _ => sharers - 1,
        });
        let is_mine = e.compare(IntPredicate::EQ, taker, self.sharer.unwrap_or(e.int(0)));
        e.when(&format!("{}.ragged", self.name), is_mine, state, |state| {
            let address = |&own: &Operand| {
                let offset = e.argument(&format!("ragged{}", own.number), move |walk| {
                    own.offset(walk, walk.extra(0) / GROUP as i64)
                });
                e.offset(starts[own.number], offset, 1)
            };
            let walked: Vec<_> = self.shape.operands.iter().map(address).collect();
            body(&self.with_walked(starts, &walked), state)
        })
    }
}
