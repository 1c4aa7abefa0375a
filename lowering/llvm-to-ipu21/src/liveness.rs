//! Where each word of each value is live, in a function that has left SSA form.
//!
//! Instruction n of the function reads at point 2n and writes at point 2n + 1. So a result
//! may take the register of an operand that dies there.

use crate::ir::{Code, Function, Reg};
use crate::templates::Template;
use fixedbitset::FixedBitSet;
use std::ops::Range;

pub(crate) struct Liveness {
    /// The place of each value's first word in `words`.
    firsts: Vec<usize>,
    words: Vec<FixedBitSet>,
    /// For each word, the points at which it is written.
    writes: Vec<Vec<usize>>,
    /// The points of each block, its end included.
    pub blocks: Vec<Range<usize>>,
}

impl Liveness {
    pub fn of(function: &Function) -> Self {
        let (mut firsts, mut blocks, mut count, mut points) = (Vec::new(), Vec::new(), 0, 0);
        for value in &function.values {
            firsts.push(count);
            count += usize::from(value.words);
        }
        for block in &function.blocks {
            blocks.push(points..points + 2 * (block.insts.len() + 1));
            points += 2 * (block.insts.len() + 1);
        }
        let mut all = Self {
            firsts,
            words: vec![FixedBitSet::new(); count],
            writes: vec![Vec::new(); count],
            blocks,
        };
        let mut entering = vec![FixedBitSet::with_capacity(count); function.blocks.len()];
        let leaving = |block: usize, entering: &[FixedBitSet]| {
            let mut live = FixedBitSet::with_capacity(count);
            function.blocks[block]
                .end
                .edges()
                .iter()
                .for_each(|it| live.union_with(&entering[it.to]));
            live
        };
        let mut has_changed = true;
        while std::mem::take(&mut has_changed) {
            for (index, block) in function.blocks.iter().enumerate().rev() {
                let mut live = leaving(index, &entering);
                live.extend(block.end.reads().flat_map(|reg| all.places(reg)));
                for inst in block.insts.iter().rev() {
                    inst.writes().for_each(|reg| live.remove_range(all.places(reg)));
                    inst.reads().for_each(|reg| live.insert_range(all.places(reg)));
                }
                has_changed |= live != entering[index];
                entering[index] = live;
            }
        }
        // For each word that is live here, the point after the last at which it is.
        let mut ends = vec![None; count];
        for (index, block) in function.blocks.iter().enumerate() {
            let Range { start, end } = all.blocks[index];
            leaving(index, &entering).ones().for_each(|word| ends[word] = Some(end));
            for word in block.end.reads().flat_map(|reg| all.places(reg)) {
                ends[word] = Some(end);
            }
            for word in block.end.writes().map_or(0..0, |reg| all.places(reg)) {
                all.writes[word].push(end - 1);
            }
            for (at, inst) in block.insts.iter().enumerate().rev() {
                let reads_at = start + 2 * at;
                // A template writes its scratch registers while it still needs its operands.
                let is_early =
                    matches!(inst.code, Code::Template(it) if !matches!(it, Template::Row(_)));
                let writes_at = reads_at + usize::from(!is_early);
                for reg in inst.writes() {
                    for word in all.places(reg) {
                        all.writes[word].push(writes_at);
                        all.mark(word, writes_at..ends[word].take().unwrap_or(reads_at + 2));
                    }
                }
                for word in inst.reads().flat_map(|reg| all.places(reg)) {
                    ends[word].get_or_insert(reads_at + 1);
                }
            }
            for word in entering[index].ones() {
                all.mark(word, start..ends[word].take().expect("it is live on entry"));
            }
        }
        all
    }

    fn places(&self, reg: Reg) -> Range<usize> {
        let first = self.firsts[reg.index()] + usize::from(reg.first);
        first..first + usize::from(reg.words)
    }

    fn mark(&mut self, word: usize, points: Range<usize>) {
        self.words[word].grow(points.end);
        self.words[word].insert_range(points);
    }

    pub fn points(&self) -> usize {
        self.blocks.last().map_or(0, |last| last.end)
    }

    /// The points of each of its words.
    pub fn of_reg(&self, reg: Reg) -> &[FixedBitSet] {
        &self.words[self.places(reg)]
    }

    /// Makes `from` a part of `into`, unless one is written while the other is live. The copy
    /// between them, which writes at `copied`, leaves them equal and does not count.
    pub fn merge(&mut self, into: Reg, from: Reg, copied: usize) -> bool {
        let pairs = self.places(into).zip(self.places(from));
        let spoils = |a: usize, b: usize| {
            self.writes[a].iter().any(|&at| at != copied && self.words[b].contains(at))
        };
        if pairs.clone().any(|(a, b)| spoils(a, b) || spoils(b, a)) {
            return false;
        }
        for (to, word) in pairs {
            let (points, writes) =
                (std::mem::take(&mut self.words[word]), std::mem::take(&mut self.writes[word]));
            self.words[to].union_with(&points);
            self.writes[to].extend(writes);
            self.writes[to].retain(|&at| at != copied);
        }
        true
    }
}
