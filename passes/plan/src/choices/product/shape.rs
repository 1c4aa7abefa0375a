//! A contraction as the matrix unit sees it: each letter's role, extent and grain.

use crate::choice::Operand;
use crate::passes::Passes;
use ipu_layout::derive::following;
use ipu_layout::splits::finest_split;
use ipu_layout::{GridDim, Lanes, Layout, MemoryClass, PerAxis};
use ipu_machine::Target;
use ipu_nn::{DType, Einsum, MOST_F16_ROUNDS, TensorType};
use ipu_tile::Matrices;
use itertools::Itertools;

pub(super) const BATCH: usize = 0;
pub(super) const ROWS: usize = 1;
pub(super) const COLUMNS: usize = 2;
pub(super) const DEPTH: usize = 3;

/// The four roles in some order.
pub(super) type Roles = [usize; 4];
/// How many parts each letter is cut into.
pub(super) type Parts = PerAxis<usize>;

/// A contraction with a streamed and a stationary operand. Letters are numbered from 0.
pub(super) struct Product {
    pub axes: Einsum,
    pub operands: [Operand; 2],
    pub result: TensorType,
    /// The letters in each role. The last of the columns and of the depth are in panels.
    pub roles: [Vec<usize>; 4],
    pub extents: Vec<usize>,
    pub grain: Vec<usize>,
}

pub(super) fn numbers(letters: &[u8]) -> Vec<usize> {
    letters.iter().map(|letter| usize::from(letter - b'a')).collect()
}

impl Product {
    pub fn new(
        target: &Target,
        axes: Einsum,
        operands: [&Operand; 2],
        result: &TensorType,
        column_grain: usize,
    ) -> Self {
        let [lhs, rhs, out] = [axes.lhs(), axes.rhs(), axes.result()].map(numbers);
        let mut extents = vec![1; lhs.iter().chain(&rhs).unique().count()];
        for (letters, operand) in [&lhs, &rhs].into_iter().zip(operands) {
            letters
                .iter()
                .zip(&operand.ty.shape)
                .for_each(|(&letter, &extent)| extents[letter] = extent);
        }
        let select = |from: &[usize], keep: &dyn Fn(&usize) -> bool| {
            from.iter().copied().filter(keep).collect_vec()
        };
        let mut roles = [
            select(&out, &|letter| lhs.contains(letter) && rhs.contains(letter)),
            select(&out, &|letter| !rhs.contains(letter)),
            select(&out, &|letter| !lhs.contains(letter)),
            select(&lhs, &|letter| !out.contains(letter)),
        ];
        let mut grain = vec![1; extents.len()];
        for (role, width) in [
            (COLUMNS, column_grain),
            (DEPTH, Matrices::from(operands[0].ty.dtype).mode(target).depth),
        ] {
            // The last letter goes in panels, unless another wastes much less of them.
            let waste =
                |letter: &usize| 4 * extents[*letter].next_multiple_of(width) / extents[*letter];
            let letter = *roles[role]
                .iter()
                .rev()
                .min_by_key(|letter| waste(letter))
                .expect("an einsum has each of these roles");
            roles[role].sort_by_key(|&other| other == letter);
            grain[letter] = width;
        }
        Self {
            axes,
            operands: operands.map(Clone::clone),
            result: result.clone(),
            roles,
            extents,
            grain,
        }
    }

    pub fn matrices(&self) -> Matrices {
        Matrices::between(self.operands[0].ty.dtype, self.result.dtype)
    }

    pub fn grains_of(&self, letter: usize) -> usize {
        self.extents[letter].div_ceil(self.grain[letter])
    }

    pub fn grains(&self, role: usize) -> Vec<usize> {
        self.roles[role].iter().map(|&letter| self.grains_of(letter)).collect()
    }

    pub fn tiles(&self, parts: &Parts, role: usize) -> usize {
        self.roles[role].iter().map(|&letter| parts[letter]).product()
    }

    pub fn panel_letter(&self, role: usize) -> usize {
        self.roles[role][self.roles[role].len() - 1]
    }

    /// The parts that a grid over the result's axes and the depth stands for, if it is possible.
    pub fn parts_of(&self, grid: &[usize]) -> Option<Parts> {
        let (&terms, of_result) = grid.split_last()?;
        let depth =
            Some(finest_split(&self.grains(DEPTH), terms)).filter(|split| split.tiles == terms);
        let mut parts: Parts = self.extents.iter().map(|_| 1).collect();
        match depth {
            Some(split) => self.roles[DEPTH]
                .iter()
                .zip(split.parts)
                .for_each(|(&letter, count)| parts[letter] = count),
            None => {
                parts[*self.roles[DEPTH].iter().max_by_key(|&&letter| self.grains_of(letter))?] =
                    terms
            }
        }
        for (letter, &count) in numbers(self.axes.result()).into_iter().zip(of_result) {
            parts[letter] = count;
        }
        (0..parts.len()).all(|letter| parts[letter] <= self.grains_of(letter)).then_some(parts)
    }

    /// The letter of the depth that has the most grains on a tile, and how many it has.
    pub fn deepest(&self, parts: &Parts) -> (usize, usize) {
        let held = self.roles[DEPTH]
            .iter()
            .map(|&letter| (letter, self.grains_of(letter).div_ceil(parts[letter])));
        held.max_by_key(|&(_, grains)| grains).expect("a letter is summed")
    }

    /// How often a tile rounds its sums to f16, or the most that is harmless if that is more.
    pub fn rounds(&self, parts: &Parts) -> usize {
        let held = self.roles[DEPTH].iter().map(|&it| self.grains_of(it).div_ceil(parts[it]));
        let is_narrow = self.result.dtype == DType::F16;
        MOST_F16_ROUNDS.max(if is_narrow { held.product() } else { 0 })
    }

    /// The axis of each operand that passes cut, and the pieces: `count` of them, or
    /// the most that there can be.
    pub fn passes(&self, parts: &Parts, count: usize) -> Option<([usize; 2], Passes)> {
        let (letter, grains) = self.deepest(parts);
        let cut =
            |count| Passes::new(count, self.extents[letter], self.grain[letter], parts[letter]);
        let passes = (2..=count.min(grains)).rev().find_map(cut)?;
        let axis = |letters| numbers(letters).iter().position(|&own| own == letter);
        Some(([axis(self.axes.lhs())?, axis(self.axes.rhs())?], passes))
    }

    /// The layouts of the streamed operand, the stationary one and the result, on a grid of letters.
    pub fn layouts(&self, grid: &[GridDim], target: &Target) -> [Layout; 3] {
        // Each is stored as batch, then panels, then the rows of a panel.
        let layout = |(letters, panels, rows): (&[u8], usize, usize)| {
            let axis = self.panel_letter(panels);
            let order =
                [BATCH, panels, rows].iter().flat_map(|&role| self.roles[role].clone()).collect();
            let width =
                if panels == COLUMNS { self.matrices().columns(target) } else { self.grain[axis] };
            let over_letters = Layout {
                grid: grid.to_vec(),
                grain: self.grain.clone(),
                order,
                lanes: Lanes::Panels { axis, width },
                class: MemoryClass::Any,
            };
            let letters = numbers(letters);
            following(&over_letters, letters.len(), |letter| {
                letters.iter().position(|&own| own == letter)
            })
        };
        let axes = &self.axes;
        [(axes.lhs(), DEPTH, ROWS), (axes.rhs(), DEPTH, COLUMNS), (axes.result(), COLUMNS, ROWS)]
            .map(layout)
    }
}
