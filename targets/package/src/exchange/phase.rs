//! One exchange's transfers, and what their programs come to.

use super::timeline::Timelines;
use super::traffic::Traffic;
use ipu_machine::Target;
use rayon::prelude::*;
use std::sync::OnceLock;

/// The scheduled transfers of one exchange.
#[derive(Debug)]
pub struct Phase {
    moves: Vec<Traffic>,
    sizes: OnceLock<Result<Sizes, String>>,
}

/// What a phase's program comes to on each tile.
#[derive(Clone, Debug, Default)]
pub struct Sizes {
    /// A multiple of 8, and 0 where there is nothing to do.
    pub bytes: Vec<u32>,
    /// From its first instruction to its return.
    pub cycles: Vec<u32>,
    /// For each move, how many of its words hold an address in that move's source.
    pub source_words: Vec<Vec<u32>>,
}

impl PartialEq for Phase {
    fn eq(&self, other: &Self) -> bool {
        self.moves == other.moves
    }
}

impl Phase {
    /// Takes the transfers' starts as they are.
    pub fn new(moves: Vec<Traffic>) -> Self {
        Self { moves, sizes: OnceLock::new() }
    }

    /// For one that can never be placed, and so is not worth a schedule: `bytes` are its least on each tile.
    pub fn oversized(moves: Vec<Traffic>, bytes: Vec<u32>) -> Self {
        let none = vec![0; bytes.len()];
        let sizes = Sizes { bytes, source_words: vec![none.clone(); moves.len()], cycles: none };
        Self { moves, sizes: Ok(sizes).into() }
    }

    /// In the order of the step's moves, which is also that of scheduling.
    pub fn moves(&self) -> &[Traffic] {
        &self.moves
    }

    /// Whether its programs hold only offsets from the base registers, so that steps can share them.
    pub fn is_relative(&self) -> bool {
        self.moves.len() == 1
    }

    /// Fails if no instructions can keep the schedule. Its numbers must all name something.
    pub fn check_sizes(&self, target: &Target) -> Result<&Sizes, String> {
        self.sizes.get_or_init(|| self.measure(target)).as_ref().map_err(String::clone)
    }

    /// For a phase that the scheduler has made, or that has been checked.
    pub fn sizes(&self, target: &Target) -> &Sizes {
        self.check_sizes(target).expect("the schedule can be encoded")
    }

    fn measure(&self, target: &Target) -> Result<Sizes, String> {
        let timelines = Timelines::of(self, target);
        let of_tile = |tile: usize| {
            let (program, mut counts) = (timelines.program(tile)?, vec![0; self.moves.len()]);
            program.source_words().for_each(|word| counts[word.of_move] += 1);
            Ok::<_, String>((program.bytes(), program.cycles(), counts))
        };
        let mut sizes =
            Sizes { source_words: vec![Vec::new(); self.moves.len()], ..Sizes::default() };
        for measured in (0..target.tiles).into_par_iter().map(of_tile).collect::<Vec<_>>() {
            let (bytes, cycles, counts) = measured?;
            sizes.bytes.push(bytes);
            sizes.cycles.push(cycles);
            sizes.source_words.iter_mut().zip(counts).for_each(|(all, count)| all.push(count));
        }
        Ok(sizes)
    }
}
