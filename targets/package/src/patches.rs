//! The words of a loop's body that differ from trip to trip. Each trip starts by changing them.

use crate::{Action, Package, Repeat};
use ipu_isa::convention::{Binding, ScaleForm};

/// Where the outgoing base lies in an exchange's table.
const OUTGOING_BASE_WORD: usize = 1;

/// What a word follows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// The address of the sequence at this place in [`Repeat::sequences`].
    Address(usize),
    /// Twice that, as a send holds it.
    DoubledAddress(usize),
    /// A place in [`Repeat::scales`], and one of that step's scales.
    Scale(usize, usize, ScaleForm),
}

/// Words of one step on one tile.
#[derive(Clone, Copy, Debug)]
pub enum Patch {
    /// A word of its tables, counted from the first.
    Table(usize, Change),
    /// The sends of a move in its exchange program, and their sequence.
    Sends {
        /// A place among the step's moves.
        of_move: usize,
        /// As in [`Change::Address`].
        sequence: usize,
        /// How many words that is.
        count: usize,
    },
}

impl Patch {
    /// How many words it stands for.
    pub fn words(self) -> usize {
        if let Self::Sends { count, .. } = self { count } else { 1 }
    }

    pub(crate) fn changes(self) -> [Change; 2] {
        match self {
            Self::Table(_, change) => [change; 2],
            Self::Sends { sequence, .. } => {
                [Change::Address(sequence), Change::DoubledAddress(sequence)]
            }
        }
    }
}

impl Package {
    /// Each with its step.
    pub fn patches(&self, repeat: &Repeat, tile: usize) -> Vec<(usize, Patch)> {
        let owners =
            |members| Iterator::map(<[usize]>::iter(members), |&it| self.buffers[it].owner);
        // Views of one sequence move alike.
        let sequence = |buffer: usize| {
            let own = repeat.sequence_of(buffer).filter(|_| self.buffers[buffer].is_on(tile))?;
            repeat.sequences.iter().position(|members| owners(members).eq(owners(own)))
        };
        let mut patches = Vec::new();
        for index in repeat.steps.clone() {
            let mut add = |patch: Option<Patch>| patches.extend(patch.map(|it| (index, it)));
            match &self.steps[index].action {
                Action::Compute { vertex, launch, operands } => {
                    let scales =
                        repeat.scales.iter().position(|it| repeat.steps.start + it.0 == index);
                    let (mut first, sequences) =
                        (0, Vec::from_iter(operands.iter().map(|&it| sequence(it))));
                    for call in self.launches[*launch].calls(tile) {
                        for &(word, binding) in &self.vertices[*vertex].bindings {
                            let change = match binding {
                                Binding::Address(operand) => {
                                    sequences[operand].map(Change::Address)
                                }
                                Binding::Scale(number, form) => {
                                    scales.map(|it| Change::Scale(it, number, form))
                                }
                            };
                            add(change.map(|it| Patch::Table(first + word, it)));
                        }
                        first += call.table.len();
                    }
                }
                Action::Exchange { phase, moves } => {
                    let phase = &self.phases[*phase];
                    for (of_move, &(from, _)) in moves.iter().enumerate() {
                        add(sequence(from).map(|sequence| match phase.is_relative() {
                            true => Patch::Table(OUTGOING_BASE_WORD, Change::Address(sequence)),
                            false => {
                                let count = phase.sizes(&self.target).source_words[of_move][tile];
                                Patch::Sends { of_move, sequence, count: count as usize }
                            }
                        }));
                    }
                }
                Action::FromHost { .. } | Action::ToHost { .. } => {}
            }
        }
        patches
    }

    /// What the words that follow `change` hold in a trip, apart from what is the same in all.
    pub fn value_in_trip(&self, repeat: &Repeat, change: Change, trip: usize, tile: usize) -> u32 {
        let address = |it: usize| self.buffers[repeat.sequences[it][trip]].addresses.get(tile);
        match change {
            Change::Address(sequence) => address(sequence),
            Change::DoubledAddress(sequence) => address(sequence).wrapping_mul(2),
            Change::Scale(table, number, form) => {
                let all = &repeat.scales[table].1;
                form.of(all[all.len() / repeat.trips * trip + number])
            }
        }
    }
}
