//! A function's loops, and which blocks dominate which.

use crate::ir::Function;
use fixedbitset::FixedBitSet;

pub(crate) struct Loop {
    pub header: usize,
    /// The one block outside that goes to the header. It goes nowhere else.
    pub preheader: usize,
    /// The one block that goes back to the header.
    pub latch: usize,
    pub blocks: FixedBitSet,
}

pub(crate) struct Flow {
    /// Each comes before those inside it.
    pub loops: Vec<Loop>,
    pub predecessors: Vec<Vec<usize>>,
    dominators: Vec<usize>,
}

impl Flow {
    pub fn of(function: &Function) -> Self {
        let count = function.blocks.len();
        let mut predecessors = vec![Vec::new(); count];
        for (index, block) in function.blocks.iter().enumerate() {
            block.end.edges().iter().for_each(|edge| predecessors[edge.to].push(index));
        }
        // An edge round a loop changes no dominator, so one pass in order finds them.
        let mut dominators = vec![0; count];
        for block in 1..count {
            let meet = |mut a: usize, mut b: usize| {
                while a != b {
                    (a, b) = (a.min(b), dominators[a.max(b)]);
                }
                a
            };
            let earlier = predecessors[block].iter().copied().filter(|&from| from < block);
            dominators[block] = earlier.reduce(meet).unwrap_or(0);
        }
        let loop_at = |header: usize| {
            let latch = *predecessors[header].iter().find(|&&from| from >= header)?;
            let (mut blocks, mut pending) = (FixedBitSet::with_capacity(count), vec![latch]);
            blocks.insert(header);
            while let Some(block) = pending.pop() {
                if !blocks.put(block) {
                    pending.extend(&predecessors[block]);
                }
            }
            Some(Loop { header, preheader: dominators[header], latch, blocks })
        };
        Self { loops: (0..count).filter_map(loop_at).collect(), predecessors, dominators }
    }

    pub fn dominates(&self, above: usize, mut block: usize) -> bool {
        while block > above {
            block = self.dominators[block];
        }
        block == above
    }

    /// The loops that hold a block, from the outermost.
    pub fn around(&self, block: usize) -> impl Iterator<Item = &Loop> {
        self.loops.iter().filter(move |one| one.blocks[block])
    }

    /// Whether a block is a whole loop.
    pub fn is_tight(&self, block: usize) -> bool {
        self.predecessors[block].contains(&block)
    }

    /// A guess at how often a block runs. Tight loops have most of the trips.
    pub fn frequency(&self, block: usize) -> u64 {
        let around = self.around(block).count().min(8);
        4u64.pow(around as u32) * if self.is_tight(block) { 8 } else { 1 }
    }
}
