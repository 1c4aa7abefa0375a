//! Row vertices: the passes of a row program, along each row.
//!
//! Every pass but the last folds the row into a statistic, which the later passes
//! use. The passes are the same whether one worker or a team takes the row.

use crate::arithmetic::Group;
use crate::emitter::Emitter;
use crate::f8::Conversion;
use crate::loops::State;
use crate::nest::Pointers;
use crate::runs::{Parts, Runs};
use crate::table::Word;
use crate::totals::Totals;
use crate::walk::{WORD_BYTES, Walk};
use inkwell::FloatPredicate::OLT;
use inkwell::types::VectorType;
use inkwell::values::{FloatValue, PointerValue};
use ipu_layout::GROUP;
use ipu_nn::Binary::{Add, Max, Mul};
use ipu_nn::DType::{self, F16, F32};
use ipu_tile::{Expr, Fold, RowKernel, RowPass, Team};
use itertools::Itertools;

pub(crate) fn rows(e: &Emitter, kernel: &RowKernel) {
    match kernel.team {
        Team::Worker => row_per_worker(e, kernel),
        Team::Tile | Team::Part => row_per_tile(e, kernel),
    }
}

fn row_per_worker(e: &Emitter, kernel: &RowKernel) {
    e.on_workers(|e| {
        e.prepare_f8(&conversions(e, kernel, kernel.program.passes()));
        e.each_share(e.operands().len(), |first, last| {
            e.plain_trips(last, (&first, &e.steps_by(vec![1; first.len()])), |at| {
                let mut row = Row::new(e, kernel, at.clone(), None);
                for (index, pass) in kernel.program.passes().iter().enumerate() {
                    if let Some(total) = row.walk(index) {
                        row.add_statistics(pass, e.splat(total.into()));
                    }
                }
            })
        });
    });
}

/// A team shares each row. The supervisor leaves the first team's addresses in the table, and each
/// worker its total of each pass.
fn row_per_tile(e: &Emitter, kernel: &RowKernel) {
    let passes = kernel.program.passes();
    let parts_of = |passes: &[RowPass], stretch| {
        let walks = passes.iter().filter(|it| is_walk(kernel, it));
        Parts::new(e, walks.flat_map(|it| walked(e, kernel, it)).unique().collect(), stretch)
    };
    let (folds, last) = passes.split_at(passes.len() - 1);
    let parts = match kernel.team {
        Team::Part => {
            [parts_of(folds, None), parts_of(last, Some(e.vertex.kernel.first_scale_extra() - 2))]
        }
        _ => [(); 2].map(|()| parts_of(passes, None)),
    };
    e.every_trip(|at| {
        let place = |e: &Emitter<'_, '_>| e.vertex.table.borrow_mut().scratch("row", at.len(), 0);
        for (operand, &address) in at.iter().enumerate() {
            e.store(e.in_table(place(e) + operand), address, WORD_BYTES);
        }
        for (index, pass) in passes.iter().enumerate() {
            e.on_workers(|e| {
                e.prepare_f8(&conversions(e, kernel, &passes[index..=index]));
                let parts = &parts[usize::from(index == folds.len())];
                let start = |operand| {
                    let row = e.load(e.pointer_type(), e.in_table(place(e) + operand), WORD_BYTES);
                    e.offset(row.into_pointer_value(), parts.offset(e, operand), 1)
                };
                let starts = (0..at.len()).map(start).collect();
                let mut row = Row::new(e, kernel, starts, Some(parts.clone()));
                for (index, earlier) in passes[..index].iter().enumerate() {
                    row.add_statistics(earlier, Totals::of(e, index, earlier).combined());
                }
                if let Some(total) = row.walk(index) {
                    Totals::of(e, index, pass).store(total);
                }
            });
        }
    });
}

/// The last pass of a reduction only stores its result.
fn is_walk(kernel: &RowKernel, pass: &RowPass) -> bool {
    pass.fold.is_some() || !kernel.program.is_reduction()
}

/// The operands that a pass loads or stores a group of.
fn walked(e: &Emitter, RowKernel { program, of, .. }: &RowKernel, pass: &RowPass) -> Vec<usize> {
    let (of_first, operands) = (of.inputs().len(), e.vertex.kernel.operands());
    let loaded = program.loads(pass).into_iter().flat_map(|index| match index {
        0 => 1..of_first + 1,
        _ if index == program.out() => 0..1,
        _ => of_first + index..of_first + index + 1,
    });
    let walked = loaded.chain(pass.store.as_ref().map(|_| 0));
    walked.filter(|&operand| !operands[operand].1).sorted().dedup().collect()
}

/// The f8 conversions of some passes.
fn conversions(e: &Emitter, kernel: &RowKernel, passes: &[RowPass]) -> Vec<Conversion> {
    let stored = passes.iter().filter_map(|pass| to_f8(e, kernel, pass.store.as_ref()?));
    stored.chain(e.conversions_in(&kernel.of)).collect()
}

fn to_f8(e: &Emitter, kernel: &RowKernel, stored: &Expr) -> Option<Conversion> {
    kernel.result.is_f8().then(|| e.conversion((kernel.result, Some(0)), stored.dtype(), true))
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
        Fold::Peak => {
            let name = format!("llvm.maxnum.v4{dtype}");
            e.call_for(e.group_type(dtype), &name, &[a.into(), b.into()]).into_vector_value()
        }
        Fold::Max => e.binary(Max, dtype, a, b),
    }
}

/// What the lanes past the end of a row count as.
fn neutral<'c>(e: &Emitter<'c, '_>, fold: Fold, dtype: DType) -> Group<'c> {
    e.constant(dtype, if fold == Fold::Sum { 0.0 } else { f64::NEG_INFINITY })
}

/// The row in hand.
struct Row<'c, 'e> {
    e: &'e Emitter<'c, 'e>,
    kernel: &'e RowKernel,
    starts: Pointers<'c>,
    /// If a team shares the row.
    parts: Option<Parts>,
    /// The program's values so far, in every lane. Those of elements are loaded as they are needed.
    values: Vec<Option<Group<'c>>>,
}

impl<'c, 'e> Row<'c, 'e> {
    fn new(
        e: &'e Emitter<'c, 'e>,
        kernel: &'e RowKernel,
        starts: Pointers<'c>,
        parts: Option<Parts>,
    ) -> Self {
        let mut values = vec![None; kernel.program.out() + 1];
        let width = Word::Derived(Box::new(|walk| (walk.extra(0) as f32).to_bits().into()));
        values[kernel.program.out() - 1] =
            Some(e.splat(e.word(e.context.f32_type(), "width", width)));
        Self { e, kernel, starts, parts, values }
    }

    /// `total` is in f32.
    fn add_statistics(&mut self, pass: &RowPass, total: Group<'c>) {
        let e = self.e;
        let (fold, expr) = pass.fold.as_ref().expect("only the last pass has none");
        // The largest of some f16 values is one of them.
        let is_narrow = fold.result(expr.dtype()) == F16;
        self.values.push(Some(if is_narrow { e.narrow_finite(total) } else { total }));
        for expr in &pass.derived {
            let value = e.evaluate(expr, &[], &mut self.values);
            self.values.push(Some(value));
        }
    }

    /// Runs a pass, and gives this worker's total in f32 unless it is the last.
    fn walk(&self, index: usize) -> Option<FloatValue<'c>> {
        let (e, program) = (self.e, &self.kernel.program);
        let pass = &program.passes()[index];
        if !is_walk(self.kernel, pass) {
            self.on_group(pass, &self.starts, Vec::new(), None);
            return None;
        }
        let runs = Runs::new(
            e,
            index,
            walked(e, self.kernel, pass),
            self.parts.clone(),
            pass.fold.is_some(),
        )
        .rereading(pass.store.is_some() && program.loads(pass).contains(&program.out()));
        let first = match &pass.fold {
            None => Vec::new(),
            Some((Fold::Sum, _)) => {
                e.clear_accumulators();
                Vec::new()
            }
            Some((fold, expr)) => vec![neutral(e, *fold, expr.dtype()).into()],
        };
        let lanes = runs
            .each_group(&self.starts, first, |at, so_far| self.on_group(pass, at, so_far, None));
        let (fold, expr) = pass.fold.as_ref()?;
        let lanes = runs.ragged_group(&self.starts, lanes, |at, so_far| {
            self.on_group(pass, at, so_far, Some(self.lanes_in_row(expr.dtype())))
        });
        let Some(lanes) = lanes.first() else { return Some(e.accumulated_total(expr.dtype())) };
        let lanes = e.cast(lanes.into_vector_value(), expr.dtype(), F32);
        let each = (0..GROUP).map(|lane| e.splat(e.lane(lanes, lane)));
        Some(e.lane(each.reduce(|a, b| combine(e, *fold, F32, a, b))?, 0).into_float_value())
    }

    /// Which lanes of the last group are part of the row.
    fn lanes_in_row(&self, dtype: DType) -> Group<'c> {
        let (e, float) = (self.e, self.e.context.f32_type());
        let count = |walk: &Walk| ((walk.extra(0) % GROUP as i64) as f32).to_bits().into();
        let mut count = e.splat(e.word(float, "ragged_lanes", Word::Derived(Box::new(count))));
        if dtype == F16 {
            count = e.narrow_finite(count);
        }
        let lane = |lane: usize| e.element_type(dtype).into_float_type().const_float(lane as f64);
        e.test(OLT, VectorType::const_vector(&std::array::from_fn::<_, GROUP, _>(lane)), count)
    }

    /// Does a pass's store for one group, and folds the group into `so_far` or the accumulators.
    fn on_group(
        &self,
        pass: &RowPass,
        at: &[PointerValue<'c>],
        so_far: State<'c>,
        in_row: Option<Group<'c>>,
    ) -> State<'c> {
        let (e, RowKernel { program, result, of, .. }) = (self.e, self.kernel);
        let (of_first, mut values) = (of.inputs().len(), self.values.clone());
        if program.loads(pass).contains(&0) {
            values[0] = Some(e.evaluate(of, &at[1..=of_first], &mut vec![None; of_first]));
        }
        // The first parameter and `width` need none, so any will do.
        let operands = e.operands().len();
        let stored = at.get(operands).unwrap_or(&at[0]);
        let addresses = [&at[of_first..operands], &[*stored; 2]].concat();
        if let Some(expr) = &pass.store {
            let value = e.evaluate(expr, &addresses, &mut values);
            let stored = match to_f8(e, self.kernel, expr) {
                Some(conversion) => e.convert(value, conversion),
                None => e.cast_value(value, expr, *result, addresses.len()),
            };
            e.store_group(*result, at[0], stored);
            values[program.out()] = Some(value);
        }
        let Some((fold, expr)) = &pass.fold else { return so_far };
        let dtype = expr.dtype();
        let mut term = |expr: &Expr| {
            let value = e.evaluate(expr, &addresses, &mut values);
            in_row.map_or(value, |it| e.select(it, value, neutral(e, *fold, expr.dtype())))
        };
        match (fold, expr) {
            (Fold::Sum, _) if dtype == F16 => e.accumulate(term(expr)),
            (Fold::Sum, Expr::Binary(Mul, a, b)) => match (&**a, &**b) {
                (Expr::Cast(_, a), Expr::Cast(_, b)) if [a.dtype(), b.dtype()] == [F16; 2] => {
                    e.accumulate_products(F16, term(a), term(b))
                }
                _ => e.accumulate_products(F32, term(a), term(b)),
            },
            (Fold::Sum, _) => e.accumulate_products(F32, term(expr), e.constant(F32, 1.0)),
            _ => {
                return vec![
                    combine(e, *fold, dtype, so_far[0].into_vector_value(), term(expr)).into(),
                ];
            }
        }
        so_far
    }
}
