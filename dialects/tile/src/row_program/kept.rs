//! Has a pass keep in the output what the passes after it would work out again.

use super::{RowPass, RowProgram};
use crate::{Expr, RowKernel, Team};

impl RowKernel {
    /// A kernel that gives the same bits with more stores and less arithmetic, if there is one.
    pub fn keeping(&self) -> Option<Self> {
        if self.team == Team::Part || self.program.is_reduction() {
            return None;
        }
        let (mut program, mut source) = (self.program.clone(), 0);
        let unstored = self.program.passes.iter().take_while(|pass| pass.store.is_none());
        for place in 0..unstored.count() {
            let (_, folded) = program.passes[place].fold.as_ref()?;
            let is_work = |term: &Expr| {
                let value = if source == 0 && term.operands().is_empty() { &self.of } else { term };
                term.dtype() == self.result && term.reads(source) && !value.operands().is_empty()
            };
            let mut terms = folded.terms().into_iter().filter(|term| is_work(term));
            if let Some(kept) = terms.find_map(|term| program.keeping(place, term, source)) {
                (source, program) = (kept.out(), kept);
            }
        }
        Some(Self { program, ..self.clone() }).filter(|it| source != 0 && it.check().is_ok())
    }
}

impl RowProgram {
    /// With the pass at `place` storing `term`, if nothing else then needs the value `source`.
    fn keeping(&self, place: usize, term: &Expr, source: usize) -> Option<Self> {
        let (mut kept, dtype) = (self.clone(), term.dtype());
        let stored = Expr::Input { index: self.out(), dtype, splat: false };
        let (mut is_held, mut readers) = (true, 0);
        for RowPass { store, fold, .. } in &mut kept.passes[place..] {
            let exprs = store.iter_mut().map(|it| (it, true));
            for (expr, overwrites) in exprs.chain(fold.iter_mut().map(|it| (&mut it.1, false))) {
                if is_held && expr.reads(source) {
                    expr.reads_only_through(source, term).then_some(())?;
                    expr.replace(term, &stored);
                    readers += 1;
                } else if expr.reads(0) {
                    return None;
                }
                is_held &= !overwrites;
            }
        }
        (kept.passes[place].store, kept.values[self.out()].1) = (Some(term.clone()), dtype);
        let is_alike = |pass: &RowPass| pass.store.as_ref().is_none_or(|it| it.dtype() == dtype);
        (readers > 1 && kept.passes.iter().all(is_alike)).then_some(kept)
    }
}

impl Expr {
    fn reads(&self, input: usize) -> bool {
        self.indices().any(|index| index == input)
    }

    fn reads_only_through(&self, input: usize, term: &Self) -> bool {
        let operands = self.operands();
        self == term
            || !self.reads(input)
            || !operands.is_empty() && operands.iter().all(|it| it.reads_only_through(input, term))
    }

    fn replace(&mut self, term: &Self, by: &Self) {
        match self {
            _ if self == term => *self = by.clone(),
            Self::Input { .. } | Self::Constant { .. } => {}
            Self::Unary(_, x) | Self::Cast(_, x) => x.replace(term, by),
            Self::Binary(_, a, b) => [a, b].into_iter().for_each(|it| it.replace(term, by)),
            Self::Select(operands) => operands.iter_mut().for_each(|it| it.replace(term, by)),
        }
    }
}
