//! What a row vertex costs: the issue slots of its program, unless the chip has been measured.

use crate::cycles::{access, arithmetic_slots, slots, slots_of, unary_slots};
use crate::{Call, Expr, Fold, RowKernel, RowPass, Team};
use ipu_layout::GROUP;
use ipu_nn::DType;
use ipu_target::{Formula, Target};
use itertools::Itertools;

impl RowKernel {
    pub(crate) fn cycles(&self, call: &Call, target: &Target) -> u64 {
        let [outer, middle, rows] = call.counts.map(u64::from);
        let (outer, width) = (outer * middle, call.extras[0] as u64);
        if let Some(measured) = self.measured(outer * rows, width, target) {
            return measured;
        }
        let (loops, workers) = (&target.loops, target.workers as u64);
        let (passes, groups) = (self.program.passes(), width.div_ceil(GROUP as u64));
        let walks = &passes[..passes.len() - usize::from(self.program.is_reduction())];
        let group_slots: u64 = walks.iter().map(|pass| self.slots(pass, target)).sum();
        let derived = passes.iter().flat_map(|pass| &pass.derived);
        let row_slots = derived.map(|expr| arithmetic_slots(expr, target)).sum::<u64>();
        // A pass's overhead has room for a little arithmetic on its total.
        let overhead = |each: u64, of_slots: u64| (passes.len() as u64 * each).max(of_slots);
        let of_rows = match self.team {
            Team::Tile => {
                let shared = workers * group_slots * groups.div_ceil(workers);
                rows * (overhead(loops.fan_out_cycles, workers * row_slots) + shared)
            }
            Team::Worker => {
                let own = overhead(loops.worker_row_slots, row_slots) + group_slots * groups;
                workers * rows.div_ceil(workers) * own
            }
        };
        loops.launch_cycles + outer * of_rows
    }

    /// The arithmetic of one group, with no part done twice and no change of type.
    pub(crate) fn least_slots(&self, target: &Target) -> u64 {
        let passes = self.program.passes();
        let walks = &passes[..passes.len() - usize::from(self.program.is_reduction())];
        let expressions =
            walks.iter().flat_map(|it| it.store.iter().chain(it.fold.iter().map(|(_, of)| of)));
        let own = slots(self.of.dtype(), target);
        let of_term = |term: &Expr| match term {
            Expr::Unary(function, _) => unary_slots(*function, own),
            Expr::Binary(..) | Expr::Select(_) => own.simple,
            _ => 0,
        };
        let folds = passes.len() as u64 - 1;
        expressions.flat_map(Expr::terms).unique().map(of_term).sum::<u64>() + folds * own.simple
    }

    /// For one group of a pass.
    fn slots(&self, pass: &RowPass, target: &Target) -> u64 {
        let parameters: Vec<_> = self.program.parameters().collect();
        let load = |index: usize| match index {
            0 => slots_of(&self.of, target),
            _ => access(parameters.get(index).copied().unwrap_or(self.result), target),
        };
        let store = |expr: &Expr| {
            arithmetic_slots(expr, target)
                + self.conversion(expr.dtype(), target)
                + access(self.result, target)
        };
        let fold = |(fold, expr): &(Fold, Expr)| {
            let (own, wide) = (slots(expr.dtype(), target), &target.slots.f32);
            let combining = match fold {
                // `f16v4sum` leaves two lanes of f32, which are half a group to add.
                Fold::Sum if expr.dtype() == DType::F16 => own.simple + wide.simple.div_ceil(2),
                Fold::Sum | Fold::Peak => own.simple,
                Fold::Max => own.extreme,
            };
            // The lanes past the row's end are masked.
            arithmetic_slots(expr, target) + own.simple + combining
        };
        self.program.loads(pass).into_iter().map(load).sum::<u64>()
            + pass.store.as_ref().map_or(0, store)
            + pass.fold.as_ref().map_or(0, fold)
    }

    fn conversion(&self, from: DType, target: &Target) -> u64 {
        let value = Box::new(Expr::Input { index: 0, dtype: from, splat: false });
        match from == self.result {
            true => 0,
            false => arithmetic_slots(&Expr::Cast(self.result, value), target),
        }
    }

    /// The hardware formula of an f16 norm, and the slots of what that does not cover.
    fn measured(&self, rows: u64, width: u64, target: &Target) -> Option<u64> {
        let (formula, beyond) = match (self.name.as_str(), self.team, self.of.dtype()) {
            ("layer_norm", Team::Tile, DType::F16) => self.layer_norm(target),
            ("standardise", Team::Tile, DType::F16) => {
                let (formulas, (last, folds)) =
                    (&target.formulas, self.program.passes().split_last()?);
                let formula = if folds.len() == 1 {
                    &formulas.centred_statistics
                } else {
                    &formulas.norm_statistics
                };
                let prologue =
                    slots_of(&self.of, target).saturating_sub(access(DType::F16, target));
                let reload = if self.result.is_f8() { access(DType::F16, target) } else { 0 };
                (formula, folds.len() as u64 * prologue + self.slots(last, target) + reload)
            }
            _ => return None,
        };
        let (workers, groups) = (target.workers as u64, width.div_ceil(GROUP as u64));
        Some(formula.cycles(rows, width) + rows * workers * beyond * groups.div_ceil(workers))
    }

    /// Its formula, and the slots of what is fused into it.
    fn layer_norm<'t>(&self, target: &'t Target) -> (&'t Formula, u64) {
        let load = access(DType::F16, target);
        let store = access(self.result, target);
        // A cast to f8 pays for the whole loop that it would have alone.
        let convert = self.conversion(DType::F16, target)
            + if self.result.is_f8() { load } else { store.saturating_sub(load) };
        // Any prologue with a second input is at least an add.
        let (formula, included) = match self.of.inputs().len() {
            0 | 1 => (&target.formulas.layer_norm, load),
            _ => (&target.formulas.add_layer_norm, 2 * load + target.slots.f16.simple),
        };
        (formula, 3 * slots_of(&self.of, target).saturating_sub(included) + convert)
    }
}
