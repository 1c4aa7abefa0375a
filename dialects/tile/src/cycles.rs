//! What a call costs: by its hardware formula if it has one, and otherwise by the
//! issue slots of its busiest worker.

use crate::{Call, Expr, Kernel, PACKED_PANEL, ROW_PANEL};
use ipu_layout::{GROUP, Loop, Nest, PerOperand};
use ipu_nn::{Binary, DType, Unary};
use ipu_target::{Formula, Slots, Target};
use itertools::Itertools;

impl Kernel {
    /// `fast_weights` says that an AMP call's stationary input is in interleaved memory.
    pub fn cycles(&self, call: &Call, fast_weights: bool, target: &Target) -> u64 {
        let [outer, middle, trips] = call.counts.map(u64::from);
        let (rows, loops, workers) = (outer * middle, &target.loops, target.workers as u64);
        let extra = |index: usize| call.extras[index] as u64;
        let bytes = trips * bytes_per_trip(self.output_type(), call, target);
        let extra_rows = (rows - 1) * loops.row_cycles;
        let formulas = &target.formulas;
        match self {
            Self::Amp(matrices) => matrices.cycles(extra(0), rows * trips, fast_weights, target),
            Self::Map(expr) => map_cycles(expr, rows, trips, target),
            Self::Pack(expr) => pack_cycles(expr, rows, trips, target),
            Self::SumThen { packs, expr } => sum_then_cycles(*packs, expr, call, target),
            Self::Paced { packs, expr } => paced_cycles(*packs, expr, call, target),
            Self::Rows(kernel) => kernel.cycles(call, target),
            Self::Sum(_) => {
                let steps = bytes.div_ceil(loops.sum.step_bytes * workers);
                let step_slots = loops.sum.step_slots + loops.sum.term_slots * extra(0);
                loops.sum.launch_cycles + extra_rows + rows * workers * steps * step_slots
            }
            Self::Lookup { table, .. } => {
                by_slots(loops.lookup_slots + 2 * access(*table, target), rows, trips, target)
            }
            Self::OneHot { value, index, in_columns } => {
                one_hot_cycles(*value, *index, *in_columns, call, target)
            }
            Self::Copy(_) if rows == 1 => formulas.copy.cycles(1, bytes),
            Self::Copy(_) => formulas.strided_copy.cycles(rows, bytes),
            Self::Shuffle(dtype) => {
                let unit = shuffle_unit(*dtype) as u64;
                let slots = loops.shuffle_slots * unit * trips.div_ceil(unit * workers);
                formulas.strided_copy.cycles(rows, 0) + rows * workers * slots
            }
            Self::Zero(_) if rows == 1 && extra(0) == 0 => formulas.zero.cycles(1, bytes),
            Self::Zero(_) => formulas.strided_copy.cycles(rows, bytes),
        }
    }
}

fn by_slots(slots: u64, rows: u64, trips: u64, target: &Target) -> u64 {
    let (loops, workers) = (&target.loops, target.workers as u64);
    loops.launch_cycles + rows * (loops.row_cycles + workers * slots * trips.div_ceil(workers))
}

fn one_hot_cycles(
    value: DType,
    index: DType,
    in_columns: bool,
    call: &Call,
    target: &Target,
) -> u64 {
    let [outer, middle, trips] = call.counts.map(u64::from);
    let (rows, loops, workers) = (outer * middle, &target.loops, target.workers as u64);
    let (formulas, integer, group) = (&target.formulas, &target.slots.i32, GROUP as u64);
    // An unsigned index is never counted from the end.
    let wrap = (integer.compare + integer.select + integer.simple) / group;
    let find = loops.lookup_slots.saturating_sub(if index.is_signed_integer() { 0 } else { wrap });
    // Storing less than a word means reading the rest of it.
    let mark = find + if value.bytes() < 4 { loops.shuffle_slots } else { 2 };
    if in_columns {
        let fill = call.extras[1] as u64 * access(value, target);
        let start_fill = formulas.strided_copy.cycles(1, 0) - formulas.strided_copy.cycles(0, 0);
        return by_slots(fill + group * mark, rows, trips, target)
            + rows * trips.div_ceil(workers) * start_fill;
    }
    let filled = call.extras[4] as u64 * access(value, target) * loops.load_bytes;
    let unit = shuffle_unit(value) as u64;
    formulas.zero.cycles(1, filled) + by_slots(unit * mark, rows, trips.div_ceil(unit), target)
}

pub(crate) fn map_cycles(expr: &Expr, rows: u64, trips: u64, target: &Target) -> u64 {
    let (workers, width) = (target.workers as u64, trips * GROUP as u64);
    if let Some((formula, more_slots)) = formula_of(expr, rows, target) {
        return formula.cycles(rows, width) + rows * workers * more_slots * trips.div_ceil(workers);
    }
    // One arithmetic slot pairs with a load or a store.
    let slots = slots_of(expr, target) + access(expr.dtype(), target) - 1;
    let narrows = expr.terms().iter().any(|term| matches!(term, Expr::Cast(DType::F16, _)));
    let narrowing = if narrows { target.formulas.narrow.cycles(rows, width) } else { 0 };
    by_slots(slots.max(2), rows, trips, target).max(narrowing)
}

fn pack_cycles(expr: &Expr, rows: u64, trips: u64, target: &Target) -> u64 {
    let (workers, groups) = (target.workers as u64, (PACKED_PANEL / GROUP) as u64);
    let plain_cast = access(DType::F16, target) + target.slots.f8.cast;
    let (formula, more_slots) = gelu_to_f8(expr, target).unwrap_or_else(|| {
        (&target.formulas.to_f8_panels, slots_of(expr, target).saturating_sub(plain_cast))
    });
    formula.cycles(rows, trips * PACKED_PANEL as u64)
        + rows * workers * more_slots * groups * trips.div_ceil(workers)
}

/// The measured loops run along a whole shard, or down a panel. Any other call is not paced.
fn paced_cycles(packs: bool, expr: &Expr, call: &Call, target: &Target) -> u64 {
    let [outer, middle, trips] = call.counts.map(u64::from);
    let (rows, formulas) = (outer * middle, &target.formulas);
    let steps_by = |elements: [usize; 2]| {
        let bytes = [elements[0] * expr.dtype().bytes(), elements[1] * DType::F16.bytes()];
        trips == 1 || call.strides.iter().map(|&[.., inner]| inner as usize).eq(bytes)
    };
    match packs {
        false if rows == 1 && steps_by([GROUP; 2]) => {
            formulas.paced_to_f8.cycles(rows, trips * GROUP as u64)
        }
        true if steps_by([PACKED_PANEL, ROW_PANEL]) => {
            formulas.paced_to_f8_panels.cycles(rows, trips * PACKED_PANEL as u64)
        }
        false => map_cycles(expr, rows, trips, target),
        true => pack_cycles(expr, rows, trips, target),
    }
}

/// Both loops, as the workers share them in this call, less the sum's launch and its store.
fn sum_then_cycles(packs: bool, expr: &Expr, call: &Call, target: &Target) -> u64 {
    let [outer, middle, trips] = call.counts.map(u64::from);
    let (rows, loops, workers) = (outer * middle, &target.loops, target.workers as u64);
    let of_pack = usize::from(packs) * (1 + call.offsets.len());
    let (dtype, terms) = (expr.inputs()[0].0, call.extras[of_pack] as u64);
    let (after, groups_in_trip) = match packs {
        true => {
            (pack_cycles(expr, rows, trips, target), (call.extras[0] as u64).div_ceil(GROUP as u64))
        }
        false => (map_cycles(expr, rows, trips, target), 1),
    };
    let groups = groups_in_trip * trips.div_ceil(workers);
    let steps = (groups * (GROUP * dtype.bytes()) as u64).div_ceil(loops.sum.step_bytes);
    let adding = steps * (loops.sum.step_slots + loops.sum.term_slots * terms);
    // The load of the sum goes too, but beside a function or a cast it had no slot of its own.
    let hides_load =
        expr.terms().iter().any(|term| matches!(term, Expr::Unary(..) | Expr::Cast(..)));
    let saved = groups * access(dtype, target) * if hides_load { 1 } else { 2 };
    let more_rows = runs_of_a_term(packs, dtype, call) - 1;
    after + more_rows * loops.row_cycles + rows * workers * adding.saturating_sub(saved)
}

/// The rows that the sum of a `sum_map` or a `sum_pack` would set up if it ran alone.
fn runs_of_a_term(packs: bool, dtype: DType, call: &Call) -> u64 {
    let mut loops: Vec<_> =
        call.counts.iter().map(|&count| count as usize).zip(call.strides[1]).collect();
    if packs {
        let width = call.extras[0] as usize;
        loops.push((width.div_ceil(ROW_PANEL), call.extras[2]));
        loops.push((width.min(ROW_PANEL).div_ceil(GROUP), (GROUP * dtype.bytes()) as i32));
    }
    let one = |(count, stride): (usize, i32)| Loop {
        count,
        strides: PerOperand::from_elem(stride.into(), 1),
    };
    let mut nest =
        Nest { starts: PerOperand::from_elem(0, 1), loops: loops.into_iter().map(one).collect() }
            .simplified();
    nest.take_longest();
    nest.loops.iter().map(|one| one.count as u64).product()
}

/// The elements that a worker of a shuffle takes together, so that no two share a word.
pub fn shuffle_unit(dtype: DType) -> usize {
    if dtype.bytes() == 1 { GROUP } else { 2 }
}

/// A group of f8 takes a whole access, unless it is part of an aligned run of them.
fn bytes_per_trip(dtype: DType, call: &Call, target: &Target) -> u64 {
    let (group, access) = ((GROUP * dtype.bytes()) as u64, target.loops.load_bytes);
    let is_aligned_run = |(&offset, &[outer, middle, inner]): (&i32, &[i32; 3])| {
        inner == group as i32
            && [offset, outer, middle].iter().all(|bytes| bytes % access as i32 == 0)
    };
    if group >= access || call.offsets.iter().zip(&call.strides).all(is_aligned_run) {
        group
    } else {
        access
    }
}

/// The hardware formula that fits an expression, and the slots that it needs beyond it.
fn formula_of<'t>(expr: &Expr, rows: u64, target: &'t Target) -> Option<(&'t Formula, u64)> {
    let (formulas, slots) = (&target.formulas, &target.slots.f16);
    match expr {
        _ if is_add(expr) => Some((&formulas.add, 0)),
        Expr::Unary(function @ (Unary::Gelu | Unary::GeluTanh), x) => {
            let more = unary_slots(*function, slots) - slots.gelu_tanh;
            if is_add(x) {
                Some((&formulas.bias_gelu, more))
            } else {
                (rows == 1 && is_input(x)).then_some((&formulas.gelu, more))
            }
        }
        _ if rows == 1 && expr.is_cast_to_f8() => Some((&formulas.to_f8, 0)),
        _ => gelu_to_f8(expr, target),
    }
}

/// As [`formula_of`], for a GELU that writes f8.
fn gelu_to_f8<'t>(expr: &Expr, target: &'t Target) -> Option<(&'t Formula, u64)> {
    let Expr::Cast(DType::F8 { .. }, gelu) = expr else { return None };
    let Expr::Unary(function @ (Unary::Gelu | Unary::GeluTanh), x) = &**gelu else { return None };
    let (formulas, slots) = (&target.formulas, &target.slots.f16);
    let more = unary_slots(*function, slots) - slots.gelu_tanh;
    if is_add(x) {
        Some((&formulas.bias_gelu_to_f8, more))
    } else {
        is_input(x).then_some((&formulas.gelu_to_f8, more))
    }
}

/// The formulas are of kernels that read whole groups of f16.
fn is_input(expr: &Expr) -> bool {
    matches!(expr, Expr::Input { dtype: DType::F16, splat: false, .. })
}

fn is_add(expr: &Expr) -> bool {
    matches!(expr, Expr::Binary(Binary::Add, a, b) if is_input(a) && is_input(b))
}

pub(crate) fn slots(dtype: DType, target: &Target) -> &Slots {
    match dtype {
        DType::F8 { .. } => &target.slots.f8,
        DType::F16 => &target.slots.f16,
        DType::F32 => &target.slots.f32,
        DType::Bool => &target.slots.i1,
        DType::I32 | DType::U32 => &target.slots.i32,
        DType::I64 => &target.slots.i64,
    }
}

/// Slots to load or store one group.
pub(crate) fn access(dtype: DType, target: &Target) -> u64 {
    ((GROUP * dtype.bytes()) as u64).div_ceil(target.loops.load_bytes)
}

pub(crate) fn unary_slots(function: Unary, slots: &Slots) -> u64 {
    match function {
        Unary::Sqrt => slots.sqrt,
        Unary::Erf => slots.erf,
        Unary::Tanh => slots.tanh,
        Unary::Relu => slots.simple,
        Unary::Gelu => slots.gelu,
        Unary::GeluTanh => slots.gelu_tanh,
        Unary::Exp => slots.exp,
        Unary::Log => slots.log,
        Unary::Sigmoid => slots.sigmoid,
        Unary::Floor => slots.floor,
    }
}

/// Slots to load an expression's inputs and evaluate it, for one group.
pub(crate) fn slots_of(expr: &Expr, target: &Target) -> u64 {
    let loads =
        expr.inputs().into_iter().map(|(dtype, splat)| access(dtype, target) + u64::from(splat));
    loads.sum::<u64>() + arithmetic_slots(expr, target)
}

/// Slots to evaluate an expression whose inputs are in registers.
pub(crate) fn arithmetic_slots(expr: &Expr, target: &Target) -> u64 {
    // The two sides of a square are evaluated once.
    let operands = expr.operands().into_iter().dedup();
    operands.map(|operand| arithmetic_slots(operand, target)).sum::<u64>() + own_slots(expr, target)
}

fn own_slots(term: &Expr, target: &Target) -> u64 {
    let slots = slots(term.dtype(), target);
    match term {
        Expr::Input { .. } | Expr::Constant { .. } => 0,
        Expr::Unary(function, _) => unary_slots(*function, slots),
        Expr::Binary(Binary::Add | Binary::Sub, ..) => slots.simple,
        Expr::Binary(Binary::Mul, ..) => slots.multiply,
        Expr::Binary(Binary::Div, ..) => slots.divide,
        Expr::Binary(Binary::Pow, ..) => slots.pow,
        Expr::Binary(Binary::Max | Binary::Min, ..) => slots.extreme,
        Expr::Binary(Binary::Equal | Binary::Less | Binary::LessEqual, x, _)
        | Expr::Cast(DType::Bool, x) => self::slots(x.dtype(), target).compare,
        Expr::Select(_) => slots.select,
        // The chip converts f8 only to and from f16.
        Expr::Cast(DType::F8 { .. }, x) if x.dtype() == DType::F32 => {
            target.loops.round_to_odd_slots + slots.cast
        }
        Expr::Cast(DType::F32, x) if x.dtype().is_f8() => {
            target.slots.f16.cast + slots.cast + slots.multiply
        }
        Expr::Cast(_, x) if x.dtype().is_float() => slots.cast,
        Expr::Cast(_, x) => slots.cast + self::slots(x.dtype(), target).cast,
    }
}
