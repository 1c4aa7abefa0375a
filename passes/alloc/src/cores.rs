//! Aims the complete search at a few blocks that may be impossible on their own.

use crate::budget::Budget;
use crate::exhaustive::{Verdict, search};
use crate::memory::overlap;
use crate::model::Model;
use itertools::Itertools;
use std::cmp::Reverse;

/// Problems up to this size are searched whole.
const SMALL: usize = 24;
const CORE_SIZES: [usize; 3] = [4, 8, 14];

pub(crate) enum Finding {
    /// An address for every block.
    Placed(Vec<u64>),
    /// Blocks that have no placement.
    Impossible(Vec<usize>),
    Nothing,
}

/// `unplaced` is a block for which the heuristics find no room.
pub(crate) fn examine(model: &Model, unplaced: usize, budget: &mut Budget) -> Finding {
    if model.blocks.len() <= SMALL {
        let all = hardest_first(model, 0..model.blocks.len());
        return match search(model, &all, budget) {
            Verdict::Placed(addresses) => {
                let by_block = all.iter().zip(addresses).sorted();
                Finding::Placed(by_block.map(|(_, address)| address).collect())
            }
            Verdict::Impossible => Finding::Impossible(shrink(model, all, budget)),
            Verdict::Unknown => Finding::Nothing,
        };
    }
    budget.spend(200 * model.blocks.len());
    let groups = [kept_apart(model, unplaced), live_with(model, unplaced)];
    for (size, group) in CORE_SIZES.into_iter().cartesian_product(&groups) {
        let core = hardest_first(model, group.iter().copied().take(size));
        if let Verdict::Impossible = budget.share(2, |budget| search(model, &core, budget)) {
            return Finding::Impossible(shrink(model, core, budget));
        }
    }
    Finding::Nothing
}

fn hardest_first(model: &Model, blocks: impl Iterator<Item = usize>) -> Vec<usize> {
    let key = |&i: &usize| (!model.blocks[i].is_fixed(), Reverse(model.blocks[i].reach));
    blocks.sorted_by_key(key).collect()
}

/// Grows a group from `seed`, each time by the block most often apart from the group.
fn kept_apart(model: &Model, seed: usize) -> Vec<usize> {
    let mut ties = vec![0; model.blocks.len()];
    let mut group = vec![seed];
    while group.len() < SMALL {
        model.blocks[group[group.len() - 1]].apart.iter().for_each(|apart| ties[apart.other] += 1);
        let others = (0..ties.len()).filter(|&i| ties[i] > 0 && !group.contains(&i));
        let Some(next) = others.max_by_key(|&i| (ties[i], model.blocks[i].reach)) else { break };
        group.push(next);
    }
    group
}

/// `seed`, then the blocks that compete with it in its fullest section.
fn live_with(model: &Model, seed: usize) -> Vec<usize> {
    let (load, window) = (model.load(&model.blocks), model.blocks[seed].window());
    let section = model.blocks[seed].time.clone().max_by_key(|&section| load[section]);
    let rivals = model.blocks.iter().positions(|block| {
        section.is_some_and(|s| block.time.contains(&s)) && overlap(&block.window(), &window)
    });
    [seed].into_iter().chain(hardest_first(model, rivals.filter(|&i| i != seed))).collect()
}

/// Drops the blocks that the proof does not need, as far as the budget allows.
fn shrink(model: &Model, mut core: Vec<usize>, budget: &mut Budget) -> Vec<usize> {
    for position in (0..core.len()).rev() {
        let block = core.remove(position);
        if !matches!(search(model, &core, budget), Verdict::Impossible) {
            core.insert(position, block);
        }
    }
    core
}
