//! Softmax, layer norm and reductions: a few passes along each row.
//!
//! Every pass but the last folds the row into one f32 statistic, which the later
//! passes use. The passes are the same whether one worker or all take the row.

use crate::arithmetic::Group;
use crate::emitter::{Built, Emitter};
use crate::nest::{Addresses, Nest};
use inkwell::FloatPredicate;
use inkwell::values::{FloatValue, IntValue};
use ipu_layout::GROUP;
use ipu_nn::Binary::{Add, Div, Max, Mul, Sub};
use ipu_nn::DType::{self, F32};
use ipu_nn::{Reduction, Unary};
use ipu_tile::{Expr, ROW_PANEL, RowFunction, Team, result_panel};
use std::ops::Range;

/// Its exponential is 0 in every float type, and it overflows none.
const VERY_NEGATIVE: f64 = -1024.0;

pub(crate) struct RowKernel<'k> {
    pub function: RowFunction,
    pub result: DType,
    pub of: &'k Expr,
}

/// The row in hand.
struct Row<'c> {
    starts: Addresses<'c>,
    panel_strides: Vec<IntValue<'c>>,
    width: IntValue<'c>,
    /// From the passes so far, in every lane.
    statistics: Vec<Group<'c>>,
}

impl<'c> Row<'c> {
    fn read(e: &Emitter<'c, '_>, nest: &Nest<'c, '_>) -> Self {
        let panel_strides =
            (1..=e.operands).map(|extra| nest.extra(extra, "panel_stride")).collect();
        Self {
            starts: Vec::new(),
            panel_strides,
            width: nest.extra(0, "width"),
            statistics: Vec::new(),
        }
    }
}

impl RowKernel<'_> {
    pub fn emit(&self, e: &Emitter, team: Team) {
        match team {
            Team::Worker => self.row_per_worker(e),
            Team::Tile => self.row_per_tile(e),
        }
    }

    fn row_per_worker(&self, e: &Emitter) {
        e.on_workers(None, |e, _, worker| {
            let nest = Nest::read(e);
            let mut row = Row::read(e, &nest);
            nest.share(worker, 1, |at| {
                row.starts = at.clone();
                for pass in 0..self.passes() {
                    let total = self.run_pass(e, pass, &row, e.int(0)..self.groups(e, pass, &row));
                    let statistic =
                        total.map(|total| self.statistic(e, pass, &row, e.splat(total.into())));
                    row.statistics.extend(statistic);
                }
            });
        });
    }

    /// The frame holds the row's addresses, and then each worker's total for each pass.
    fn row_per_tile(&self, e: &Emitter) {
        let words = e.operands + (self.passes() - 1) * e.workers;
        let frame =
            e.builder.build_alloca(e.context.i32_type().array_type(words as u32), "frame").built();
        Nest::read(e).all(|at, _| {
            for (operand, &address) in at.iter().enumerate() {
                e.builder.build_store(e.word(frame, e.int(operand)), address).built();
            }
            for pass in 0..self.passes() {
                e.on_workers(Some(frame), |e, frame, worker| {
                    let load = |ty: DType, word: usize| {
                        e.builder
                            .build_load(e.element_type(ty), e.word(frame, e.int(word)), "")
                            .built()
                    };
                    let totals = |pass: usize| e.operands + pass * e.workers;
                    let mut row = Row::read(e, &Nest::read(e));
                    row.starts = (0..e.operands)
                        .map(|operand| load(DType::I32, operand).into_int_value())
                        .collect();
                    for earlier in 0..pass {
                        let parts = (0..e.workers)
                            .map(|worker| e.splat(load(F32, totals(earlier) + worker)));
                        let total = parts.reduce(|a, b| self.combine(e, earlier, a, b));
                        let statistic = total.map(|total| self.statistic(e, earlier, &row, total));
                        row.statistics.extend(statistic);
                    }
                    if let Some(total) =
                        self.run_pass(e, pass, &row, e.share(self.groups(e, pass, &row), worker, 1))
                    {
                        e.builder
                            .build_store(e.word(frame, e.add(worker, e.int(totals(pass)))), total)
                            .built();
                    }
                });
            }
        });
    }

    fn passes(&self) -> usize {
        if matches!(self.function, RowFunction::Reduce(_)) { 2 } else { 3 }
    }

    fn groups<'c>(&self, e: &Emitter<'c, '_>, pass: usize, row: &Row<'c>) -> IntValue<'c> {
        match (self.function, pass) {
            (RowFunction::Reduce(_), 1) => e.int(1),
            _ => e.divide_up(row.width, GROUP),
        }
    }

    fn finds_largest(&self, pass: usize) -> bool {
        matches!(self.function, RowFunction::Softmax | RowFunction::Reduce(Reduction::Max))
            && pass == 0
    }

    fn combine<'c>(
        &self,
        e: &Emitter<'c, '_>,
        pass: usize,
        a: Group<'c>,
        b: Group<'c>,
    ) -> Group<'c> {
        if self.function == RowFunction::Reduce(Reduction::Max) {
            e.binary(Max, F32, a, b)
        } else if self.finds_largest(pass) {
            e.select(e.test(FloatPredicate::OGT, b, a), b, a)
        } else {
            e.binary(Add, F32, a, b)
        }
    }

    /// Runs a pass over some groups, and gives their total unless it is the last.
    fn run_pass<'c>(
        &self,
        e: &Emitter<'c, '_>,
        pass: usize,
        row: &Row<'c>,
        groups: Range<IntValue<'c>>,
    ) -> Option<FloatValue<'c>> {
        let neutral =
            e.constant(F32, if self.finds_largest(pass) { f64::NEG_INFINITY } else { 0.0 });
        let lanes =
            e.fold(groups, (pass + 1 < self.passes()).then_some(neutral), |group, so_far| {
                let term =
                    self.on_group(e, pass, &self.addresses(e, row, group), &row.statistics)?;
                let is_in_row =
                    e.lanes_below(e.subtract(row.width, e.multiply(group, e.int(GROUP))));
                Some(self.combine(e, pass, so_far?, e.select(is_in_row, term, neutral)))
            })?;
        let pairs = self.combine(e, pass, lanes, e.permute(lanes, [2, 3, 0, 1]));
        let total = self.combine(e, pass, pairs, e.permute(pairs, [1, 0, 3, 2]));
        Some(e.builder.build_extract_element(total, e.int(0), "total").built().into_float_value())
    }

    fn addresses<'c>(
        &self,
        e: &Emitter<'c, '_>,
        row: &Row<'c>,
        group: IntValue<'c>,
    ) -> Addresses<'c> {
        let place = |width: usize| {
            let per_panel = e.int(width / GROUP);
            let panel = e.builder.build_int_unsigned_div(group, per_panel, "panel").built();
            (panel, e.builder.build_int_unsigned_rem(group, per_panel, "").built())
        };
        let in_inputs = place(ROW_PANEL);
        let in_result = match result_panel(self.result) {
            ROW_PANEL => in_inputs,
            wider => place(wider),
        };
        let kinds = [(self.result, false)]
            .into_iter()
            .chain(self.of.inputs())
            .chain(std::iter::repeat((self.of.dtype(), false)));
        let address = |(operand, (dtype, splat)): (usize, (DType, bool))| {
            let (panel, within) = if operand == 0 { in_result } else { in_inputs };
            if splat {
                return row.starts[operand];
            }
            let start = e.advance(row.starts[operand], panel, row.panel_strides[operand]);
            e.advance(start, within, e.int(GROUP * dtype.bytes()))
        };
        (0..row.starts.len()).zip(kinds).map(address).collect()
    }

    /// Does a pass's work on one group, and gives what it adds to the total.
    fn on_group<'c>(
        &self,
        e: &Emitter<'c, '_>,
        pass: usize,
        at: &Addresses<'c>,
        statistics: &[Group<'c>],
    ) -> Option<Group<'c>> {
        let (own, result) = (self.of.dtype(), self.result);
        let value = || e.cast(e.evaluate(self.of, &at[1..]), own, F32);
        let centred = || e.binary(Sub, F32, value(), statistics[0]);
        let output = match (self.function, pass) {
            (_, 0) => return Some(value()),
            (RowFunction::Reduce(_), _) => e.cast(statistics[0], F32, result),
            (RowFunction::LayerNorm { .. }, 1) => {
                let centred = centred();
                return Some(e.binary(Mul, F32, centred, centred));
            }
            (RowFunction::LayerNorm { .. }, _) => {
                let normal = e.cast(e.binary(Mul, F32, centred(), statistics[1]), F32, own);
                let [scale, bias] =
                    [2, 1].map(|from_end| e.load_group(own, at[at.len() - from_end]));
                e.cast(e.binary(Add, own, e.binary(Mul, own, normal, scale), bias), own, result)
            }
            (RowFunction::Softmax, 1) => {
                let exponent =
                    e.cast(e.at_least(centred(), e.constant(F32, VERY_NEGATIVE)), F32, result);
                let power = e.special("exp", result, exponent);
                e.store_group(at[0], power);
                return Some(e.cast(power, result, F32));
            }
            (RowFunction::Softmax, _) => {
                e.binary(Mul, result, e.load_group(result, at[0]), statistics[1])
            }
        };
        e.store_group(at[0], output);
        None
    }

    /// What the later passes need of a pass's total.
    fn statistic<'c>(
        &self,
        e: &Emitter<'c, '_>,
        pass: usize,
        row: &Row<'c>,
        total: Group<'c>,
    ) -> Group<'c> {
        let mean = || e.binary(Div, F32, total, e.cast(e.splat(row.width.into()), DType::I32, F32));
        let reciprocal = |x| e.binary(Div, F32, e.constant(F32, 1.0), x);
        match (self.function, pass) {
            (RowFunction::Reduce(Reduction::Sum | Reduction::Max), _)
            | (RowFunction::Softmax, 0) => total,
            (RowFunction::Reduce(Reduction::Mean), _) | (RowFunction::LayerNorm { .. }, 0) => {
                mean()
            }
            (RowFunction::Softmax, _) => e.cast(reciprocal(total), F32, self.result),
            (RowFunction::LayerNorm { epsilon }, _) => reciprocal(e.unary(
                Unary::Sqrt,
                F32,
                e.binary(Add, F32, mean(), e.constant(F32, epsilon.get().into())),
            )),
        }
    }
}
