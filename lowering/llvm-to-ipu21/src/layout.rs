//! Puts a function's blocks in a row, so that the usual way through takes few branches.

use crate::ir::{Block, End, Function};

/// Where an edge to `block` really goes: past the blocks that do nothing.
pub(crate) fn destination(function: &Function, mut block: usize) -> usize {
    while let (End::Jump(edge), true) =
        (&function.blocks[block].end, function.blocks[block].insts.is_empty())
    {
        block = edge.to;
    }
    block
}

/// Whether a block does nothing but end the thread, which is as quick as a jump to it.
pub(crate) fn only_returns(function: &Function, block: usize) -> bool {
    let Block { insts, end, .. } = &function.blocks[block];
    insts.is_empty() && matches!(end, End::Return) && !function.records_flags
}

/// Traps, and the work between two trips of a loop, go to the end. Most loops but the innermost
/// have one trip, and then fall straight through.
pub(crate) fn layout(function: &Function) -> Vec<usize> {
    let is_aside = |block: usize| match &function.blocks[block].end {
        End::Stop => true,
        End::Jump(edge) => edge.to <= block,
        _ => false,
    };
    let mut order: Vec<usize> = (0..function.blocks.len()).collect();
    order.retain(|&block| destination(function, block) == block);
    order.sort_by_key(|&block| (block != destination(function, 0), is_aside(block)));
    order
}
