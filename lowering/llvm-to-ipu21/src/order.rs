//! Orders each block to hold few values at once: an instruction comes just before its first use.
//!
//! A group of f32 takes half the float registers. This sends it through an expression a pair at a time.

use crate::ir::{Function, Inst};
use itertools::Itertools;
use rustc_hash::FxHashMap;

pub(crate) fn order(function: &mut Function) {
    for block in &mut function.blocks {
        let insts = std::mem::take(&mut block.insts);
        let written = insts
            .iter()
            .zip(0..)
            .flat_map(|(inst, at)| inst.writes().map(move |it| (it.value, at)));
        let mut walk = Walk {
            insts: &insts,
            writers: written.collect(),
            is_placed: vec![false; insts.len()],
            placed: &mut block.insts,
        };
        let effects = insts.iter().positions(Inst::has_effect);
        // What a later block uses comes last, with the work that leads to it.
        let is_read = insts.iter().flat_map(Inst::reads).map(|reg| reg.value).counts();
        let leaves =
            insts.iter().positions(|it| it.writes().all(|reg| !is_read.contains_key(&reg.value)));
        effects.chain(leaves).for_each(|at| walk.place(at));
    }
}

struct Walk<'w> {
    insts: &'w [Inst],
    writers: FxHashMap<u32, usize>,
    is_placed: Vec<bool>,
    placed: &'w mut Vec<Inst>,
}

impl Walk<'_> {
    fn place(&mut self, at: usize) {
        if std::mem::replace(&mut self.is_placed[at], true) {
            return;
        }
        let (insts, inst) = (self.insts, &self.insts[at]);
        // The generator put the neediest operand first.
        let operands = inst.reads().filter_map(|reg| self.writers.get(&reg.value).copied());
        operands.sorted().for_each(|operand| self.place(operand));
        if inst.has_effect() {
            (0..at).filter(|&it| insts[it].conflicts_with(inst)).for_each(|it| self.place(it));
        }
        self.placed.push(inst.clone());
    }
}
