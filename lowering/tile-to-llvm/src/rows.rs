//! Row vertices: the passes of a row program, along each row.
//!
//! Every pass but the last folds the row into a statistic, which the later passes
//! use. The passes are the same whether one worker or all take the row.

use crate::arithmetic::Group;
use crate::emitter::{Built, Emitter};
use crate::nest::{Addresses, Nest};
use inkwell::FloatPredicate;
use inkwell::values::{FloatValue, IntValue};
use ipu_layout::GROUP;
use ipu_nn::Binary::{Add, Max};
use ipu_nn::DType::{self, F32};
use ipu_tile::{Expr, Fold, ROW_PANEL, RowKernel, RowPass, Team, result_panel};
use std::ops::Range;

pub(crate) fn rows(e: &Emitter, kernel: &RowKernel) {
    match kernel.team {
        Team::Worker => row_per_worker(e, kernel),
        Team::Tile => row_per_tile(e, kernel),
    }
}

fn row_per_worker(e: &Emitter, kernel: &RowKernel) {
    e.on_workers(None, |e, _, worker| {
        let nest = Nest::read(e);
        let mut row = Row::read(e, kernel, &nest);
        nest.share(worker, 1, |at| {
            row.starts = at.clone();
            for pass in kernel.program.passes() {
                if let Some(total) = row.walk(pass, e.int(0)..row.groups(pass)) {
                    row.add_statistics(pass, e.splat(total.into()));
                }
            }
        });
    });
}

/// The frame holds the row's addresses, and then each worker's total for each pass.
fn row_per_tile(e: &Emitter, kernel: &RowKernel) {
    let passes = kernel.program.passes();
    let words = e.operands + (passes.len() - 1) * e.workers;
    let frame =
        e.builder.build_alloca(e.context.i32_type().array_type(words as u32), "frame").built();
    Nest::read(e).all(|at, _| {
        for (operand, &address) in at.iter().enumerate() {
            e.builder.build_store(e.word(frame, e.int(operand)), address).built();
        }
        for (index, pass) in passes.iter().enumerate() {
            e.on_workers(Some(frame), |e, frame, worker| {
                let load = |ty: DType, word: usize| {
                    e.builder.build_load(e.element_type(ty), e.word(frame, e.int(word)), "").built()
                };
                let totals = |index: usize| e.operands + index * e.workers;
                let mut row = Row::read(e, kernel, &Nest::read(e));
                row.starts = (0..e.operands)
                    .map(|operand| load(DType::I32, operand).into_int_value())
                    .collect();
                for (index, earlier) in passes[..index].iter().enumerate() {
                    let parts =
                        (0..e.workers).map(|worker| e.splat(load(F32, totals(index) + worker)));
                    let (fold, _) = earlier.fold.as_ref().expect("only the last pass has none");
                    let total = parts.reduce(|a, b| combine(e, *fold, F32, a, b));
                    row.add_statistics(earlier, total.expect("there is a worker"));
                }
                if let Some(total) = row.walk(pass, e.share(row.groups(pass), worker, 1)) {
                    let word = e.word(frame, e.add(worker, e.int(totals(index))));
                    e.builder.build_store(word, total).built();
                }
            });
        }
    });
}

fn combine<'c>(
    e: &Emitter<'c, '_>,
    fold: Fold,
    dtype: DType,
    a: Group<'c>,
    b: Group<'c>,
) -> Group<'c> {
    match fold {
        Fold::Sum => e.binary(Add, dtype, a, b),
        Fold::Peak => e.select(e.test(FloatPredicate::OGT, b, a), b, a),
        Fold::Max => e.binary(Max, dtype, a, b),
    }
}

/// The row in hand.
struct Row<'c, 'e> {
    e: &'e Emitter<'c, 'e>,
    kernel: &'e RowKernel,
    starts: Addresses<'c>,
    panel_strides: Vec<IntValue<'c>>,
    width: IntValue<'c>,
    /// The program's values so far, in every lane. Those of elements are loaded as they are needed.
    values: Vec<Option<Group<'c>>>,
}

impl<'c, 'e> Row<'c, 'e> {
    fn read(e: &'e Emitter<'c, 'e>, kernel: &'e RowKernel, nest: &Nest<'c, '_>) -> Self {
        let panel_strides =
            (1..=e.operands).map(|extra| nest.extra(extra, "panel_stride")).collect();
        let (width, values) = (nest.extra(0, "width"), vec![None; kernel.program.out() + 1]);
        Self { e, kernel, starts: Vec::new(), panel_strides, width, values }
    }

    fn groups(&self, pass: &RowPass) -> IntValue<'c> {
        match pass.fold.is_none() && self.kernel.program.is_reduction() {
            true => self.e.int(1),
            false => self.e.divide_up(self.width, GROUP),
        }
    }

    /// `width` is converted where it is read, so that it takes no register in between.
    fn evaluate(
        &self,
        expr: &Expr,
        addresses: &[IntValue<'c>],
        values: &mut Vec<Option<Group<'c>>>,
    ) -> Group<'c> {
        let (e, width) = (self.e, self.kernel.program.out() - 1);
        let is_width = |term: &&Expr| matches!(term, Expr::Input { index, .. } if *index == width);
        values[width] = expr
            .terms()
            .iter()
            .any(is_width)
            .then(|| e.cast(e.splat(self.width.into()), DType::I32, F32));
        e.evaluate_with(expr, addresses, values)
    }

    /// `total` is in f32.
    fn add_statistics(&mut self, pass: &RowPass, total: Group<'c>) {
        let folded = pass.fold.iter().map(|(fold, expr)| fold.result(expr.dtype()));
        self.values.extend(folded.map(|dtype| Some(self.e.cast(total, F32, dtype))));
        for expr in &pass.derived {
            let value = self.evaluate(expr, &[], &mut self.values.clone());
            self.values.push(Some(value));
        }
    }

    /// Runs a pass over some groups, and gives their total in f32 unless it is the last.
    fn walk(&self, pass: &RowPass, groups: Range<IntValue<'c>>) -> Option<FloatValue<'c>> {
        let e = self.e;
        let Some((fold, expr)) = &pass.fold else {
            e.repeat(groups, |group| _ = self.on_group(pass, group));
            return None;
        };
        let dtype = fold.result(expr.dtype());
        let neutral = e.constant(dtype, if *fold == Fold::Sum { 0.0 } else { f64::NEG_INFINITY });
        let lanes = e.fold(groups, Some(neutral), |group, so_far| {
            let term = e.cast(self.on_group(pass, group)?, expr.dtype(), dtype);
            let is_in_row = e.lanes_below(e.subtract(self.width, e.multiply(group, e.int(GROUP))));
            Some(combine(e, *fold, dtype, so_far?, e.select(is_in_row, term, neutral)))
        })?;
        let lanes = e.cast(lanes, dtype, F32);
        let pairs = combine(e, *fold, F32, lanes, e.permute(lanes, [2, 3, 0, 1]));
        let total = combine(e, *fold, F32, pairs, e.permute(pairs, [1, 0, 3, 2]));
        Some(e.builder.build_extract_element(total, e.int(0), "total").built().into_float_value())
    }

    /// Does a pass's store for one group, and gives what it folds.
    fn on_group(&self, pass: &RowPass, group: IntValue<'c>) -> Option<Group<'c>> {
        let (e, RowKernel { program, result, of, .. }) = (self.e, self.kernel);
        let (at, mut values) = (self.addresses(group), self.values.clone());
        if program.loads(pass).contains(&0) {
            values[0] = Some(e.evaluate(of, &at[1..]));
        }
        // The first parameter and `width` need none, so any will do.
        let addresses = [&at[of.inputs().len()..], &[at[0]; 2]].concat();
        if let Some(expr) = &pass.store {
            let value = self.evaluate(expr, &addresses, &mut values);
            e.store_group(at[0], e.cast(value, expr.dtype(), *result));
            values[program.out()] = Some(value);
        }
        pass.fold.as_ref().map(|(_, expr)| self.evaluate(expr, &addresses, &mut values))
    }

    fn addresses(&self, group: IntValue<'c>) -> Addresses<'c> {
        let (e, RowKernel { program, result, of, .. }) = (self.e, self.kernel);
        let place = |width: usize| {
            let per_panel = e.int(width / GROUP);
            let panel = e.builder.build_int_unsigned_div(group, per_panel, "panel").built();
            (panel, e.builder.build_int_unsigned_rem(group, per_panel, "").built())
        };
        let in_inputs = place(ROW_PANEL);
        let in_result = match result_panel(*result) {
            ROW_PANEL => in_inputs,
            wider => place(wider),
        };
        let others = program.parameters().skip(1).map(|dtype| (dtype, false));
        let kinds = [(*result, false)].into_iter().chain(of.inputs()).chain(others);
        let address = |(operand, (dtype, splat)): (usize, (DType, bool))| {
            let (panel, within) = if operand == 0 { in_result } else { in_inputs };
            if splat {
                return self.starts[operand];
            }
            let start = e.advance(self.starts[operand], panel, self.panel_strides[operand]);
            e.advance(start, within, e.int(GROUP * dtype.bytes()))
        };
        kinds.enumerate().map(address).collect()
    }
}
