//! Control flow: every cycle must be a loop that counts up by one to a fixed bound.

use crate::syntax::{Function, Instruction, Piece, WORD};
use itertools::Itertools;
use std::collections::HashMap;

/// Far more than any vertex has. It bounds the work of the checks.
const MOST_BLOCKS: usize = 1000;

pub(crate) struct Loop {
    pub header: usize,
    /// For each block of the function, whether it is in the loop.
    pub holds: Vec<bool>,
}

pub(crate) struct Flow {
    /// Each block comes after all that lead to it, and a loop's exit after its body.
    pub order: Vec<usize>,
    pub loops: Vec<Loop>,
}

/// Each named value's block and instruction.
pub(crate) type Definitions<'f, 't> = HashMap<&'t str, (usize, &'f Instruction<'t>)>;

pub(crate) fn definitions<'f, 't>(function: &'f Function<'t>) -> Definitions<'f, 't> {
    let blocks = function.blocks.iter().enumerate();
    let all = blocks.flat_map(|(at, block)| block.instructions.iter().map(move |it| (at, it)));
    all.filter_map(|(at, it)| Some((it.result?, (at, it)))).collect()
}

#[derive(Clone, Copy, PartialEq)]
enum Visit {
    New,
    Open,
    Done,
}

struct Search {
    successors: Vec<Vec<usize>>,
    visits: Vec<Visit>,
    finished: Vec<usize>,
    back_edges: Vec<(usize, usize)>,
}

impl Search {
    fn visit(&mut self, block: usize) {
        self.visits[block] = Visit::Open;
        for next in self.successors[block].clone().into_iter().rev() {
            match self.visits[next] {
                Visit::New => self.visit(next),
                Visit::Open => self.back_edges.push((block, next)),
                Visit::Done => {}
            }
        }
        self.visits[block] = Visit::Done;
        self.finished.push(block);
    }
}

impl Flow {
    pub fn of(function: &Function) -> Result<Self, String> {
        let (blocks, name) = (&function.blocks, function.name);
        let places: HashMap<_, _> = blocks.iter().zip(0..).map(|(it, at)| (it.label, at)).collect();
        if blocks.len() > MOST_BLOCKS || places.len() < blocks.len() {
            return Err(format!(
                "{name} needs at most {MOST_BLOCKS} blocks, each with its own label"
            ));
        }
        let end = |block: usize| blocks[block].instructions.last().expect("every block ends");
        let targets = |block: usize| {
            let missing = |label| end(block).fault(format!("there is no block %{label}"));
            let place = |label| places.get(label).copied().ok_or_else(|| missing(label));
            end(block).labels().map(place).collect::<Result<Vec<usize>, String>>()
        };
        let mut search = Search {
            successors: (0..blocks.len()).map(targets).try_collect()?,
            visits: vec![Visit::New; blocks.len()],
            finished: Vec::new(),
            back_edges: Vec::new(),
        };
        search.visit(0);
        if let Some(block) = search.visits.iter().position(|&visit| visit == Visit::New) {
            return Err(end(block).fault("this block is never reached"));
        }
        let mut predecessors = vec![Vec::new(); blocks.len()];
        for (block, successors) in search.successors.iter().enumerate() {
            successors.iter().for_each(|&next| predecessors[next].push(block));
        }
        let (definitions, mut loops) = (definitions(function), Vec::new());
        for &(latch, header) in &search.back_edges {
            let found = Loop::around(header, latch, &predecessors);
            let leaves = matches!(search.successors[header][..], [_, exit] if !found.holds[exit]);
            if !leaves || found.holds[0] || found.counts(function, latch, &definitions).is_none() {
                return Err(end(latch).fault("this loop does not count up by one to a fixed bound"));
            }
            loops.push(found);
        }
        search.finished.reverse();
        Ok(Self { order: search.finished, loops })
    }
}

impl Loop {
    fn around(header: usize, latch: usize, predecessors: &[Vec<usize>]) -> Self {
        let (mut holds, mut waiting) = (vec![false; predecessors.len()], vec![latch]);
        holds[header] = true;
        while let Some(block) = waiting.pop() {
            if !std::mem::replace(&mut holds[block], true) {
                waiting.extend(&predecessors[block]);
            }
        }
        Self { header, holds }
    }

    /// The header is the counter's phi, other phis, a comparison and a branch.
    fn counts(&self, function: &Function, latch: usize, definitions: &Definitions) -> Option<()> {
        let [counter, .., test, branch] = &function.blocks[self.header].instructions[..] else {
            return None;
        };
        if (counter.opcode, counter.ty, test.opcode) != ("phi", WORD, "icmp") {
            return None;
        }
        let (_, step) = definitions.get(counter.operand(1).local()?)?;
        let bound = test.operand(1);
        let is_fixed = match bound.local() {
            Some(name) => definitions.get(name).is_none_or(|(block, _)| !self.holds[*block]),
            None => bound.number().is_some(),
        };
        (counter.labels().nth(1) == Some(function.blocks[latch].label)
            && step.opcode == "add"
            && (step.operand(0).local(), step.operand(1).number()) == (counter.result, Some(1))
            && test.pieces[0] == Piece::Word("slt")
            && test.operand(0).local() == counter.result
            && branch.operand(0).local() == test.result
            && is_fixed)
            .then_some(())
    }
}
