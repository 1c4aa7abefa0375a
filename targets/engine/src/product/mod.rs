//! A whole call of the product's vertex, in the host's own vector instructions.
//!
//! Nearly all of a model's instructions are the matrix unit's. This gives the bytes that they
//! give, from the same table: it adds in their order, and rounds the sums after every panel.

mod block;
mod operands;

use crate::amp::f8_format;
use crate::memory::{Access, Watch};
use crate::numbers::scale_factor;
use crate::prefetch::Wanted;
use crate::threads::lanes;
use crate::vectors::Room;
use crate::{Halves, Problem, Processor};
use block::Block;
use fearless_simd::{Simd, dispatch};
use ipu_isa::convention::ProductWord;
use ipu_isa::{AMP_COLUMNS, Op, amp_columns};
use operands::{Eights, LINE_BYTES};

/// The weights of so many panels of depth and of columns are widened at a time, and stay in the
/// host's second cache. A block of rows of that depth stays in its first.
const MOST_PANELS: usize = 24;
const MOST_COLUMNS: usize = 16;

/// One call of a product's vertex.
pub struct Product<'p> {
    /// The tile's bytes, from address 0.
    pub memory: &'p mut [u8],
    /// The matrix unit's instruction.
    pub op: Op,
    /// The format of any f8.
    pub is_143: bool,
    /// The first words of its table.
    pub table: [u32; ProductWord::COUNT],
    /// A call that would take longer is refused.
    pub most_cycles: u64,
    /// What an overflow of f16 gives.
    pub halves: Halves,
    /// It is shown every load and store, and may refuse one.
    pub watch: Option<&'p mut dyn Watch>,
}

/// The widened operands.
#[derive(Default)]
pub(crate) struct Scratch {
    inputs: Room<f32>,
    weights: Room<f32>,
}

/// Where the sums, the input and the weights lie.
type Addresses = [u32; 3];

struct Memory<'m, 'w> {
    bytes: &'m mut [u8],
    watch: Option<&'m mut (dyn Watch + 'w)>,
}

struct Call<'c, 'w> {
    memory: Memory<'c, 'w>,
    scratch: &'c mut Scratch,
    wanted: &'c mut Wanted,
    op: Op,
    f8: Eights,
    halves: Halves,
    has_overflowed: bool,
    rows: usize,
    first: Addresses,
    continues: bool,
    counts: [u32; 3],
    /// For each loop.
    strides: [Addresses; 3],
}

impl Processor {
    /// Does what the vertex would. It says whether a sum overflowed, and leaves the flags in the stacks alone.
    pub fn multiply(&mut self, product: Product) -> Result<bool, Problem> {
        let Product { memory, op, is_143, table, most_cycles, halves, watch } = product;
        let word = |word: ProductWord| table[word.place()];
        let counts = lanes(|level| word(ProductWord::Count(level)));
        let rows = u64::from(word(ProductWord::RowsEach)) * self.workers as u64
            + u64::from(word(ProductWord::RowsOver));
        // Each row takes a cycle or more for each panel.
        if counts.iter().fold(rows.max(1), |all, &count| all.saturating_mul(count.max(1).into()))
            > most_cycles
        {
            return Err(Problem::TooLong(most_cycles));
        }
        let call = &mut Call {
            memory: Memory { bytes: memory, watch },
            scratch: &mut self.scratch,
            wanted: &mut self.wanted,
            op,
            f8: Eights {
                format: f8_format(is_143),
                factor: scale_factor(word(ProductWord::Scale)),
            },
            halves,
            has_overflowed: false,
            rows: rows as usize,
            first: lanes(|operand| word(ProductWord::Address(operand))),
            continues: word(ProductWord::Continues) != 0,
            counts,
            strides: lanes(|level| lanes(|operand| word(ProductWord::Stride { operand, level }))),
        };
        let outcome = dispatch!(self.vectors, simd => match op {
            Op::F8v8hihov4amp => call.run::<_, 32, true>(simd),
            Op::F16v4hihov4amp => call.run::<_, 16, true>(simd),
            Op::F16v4sisoamp => call.run::<_, 16, false>(simd),
            _ => call.run::<_, 8, false>(simd),
        });
        call.wanted.clear();
        outcome.map(|()| call.has_overflowed)
    }
}

impl Memory<'_, '_> {
    /// The bytes of an access, if they may be reached.
    #[inline(always)]
    fn reach(&mut self, address: u32, bytes: usize, is_store: bool) -> Result<&mut [u8], Problem> {
        let range = address as usize..(address as usize).saturating_add(bytes);
        let Some(reached) = self.bytes.get_mut(range) else {
            return Err(Problem::OutOfRange(address));
        };
        if let Some(watch) = &mut self.watch {
            watch
                .allow(Access { address, bytes: bytes as u32, is_store })
                .map_err(Problem::Refused)?;
        }
        Ok(reached)
    }
}

/// A line of the operands has `DEPTH` elements, and `NARROW` sums are f16.
impl Call<'_, '_> {
    #[inline(always)]
    fn moved(&self, start: Addresses, level: usize, trips: u32) -> Addresses {
        lanes(|operand| {
            start[operand].wrapping_add(self.strides[level][operand].wrapping_mul(trips))
        })
    }

    #[inline(always)]
    fn run<S: Simd, const DEPTH: usize, const NARROW: bool>(
        &mut self,
        simd: S,
    ) -> Result<(), Problem> {
        let blocks = self.rows.div_ceil(block::most_rows(simd));
        self.wanted.spread_over(
            self.counts
                .iter()
                .fold(blocks * DEPTH / block::DEPTHS_A_TURN, |all, &it| all * it as usize),
        );
        for batch in 0..self.counts[0] {
            let start = self.moved(self.first, 0, batch);
            for panel in (0..self.counts[2]).step_by(MOST_PANELS) {
                let (start, adds) = (self.moved(start, 2, panel), self.continues || panel > 0);
                let panels = (self.counts[2] - panel).min(MOST_PANELS as u32);
                for column in (0..self.counts[1]).step_by(MOST_COLUMNS) {
                    let columns = (self.counts[1] - column).min(MOST_COLUMNS as u32);
                    let start = self.moved(start, 1, column);
                    self.part::<S, DEPTH, NARROW>(simd, start, (panels, columns), (blocks, adds))?;
                }
            }
        }
        Ok(())
    }

    /// Some panels of depth, for some panels of columns. The rows go in so many blocks.
    #[inline(always)]
    fn part<S: Simd, const DEPTH: usize, const NARROW: bool>(
        &mut self,
        simd: S,
        start: Addresses,
        (panels, columns): (u32, u32),
        (blocks, adds): (usize, bool),
    ) -> Result<(), Problem> {
        let (width, [_, across, down]) = (amp_columns(self.op), self.strides);
        let step = |from: u32, stride: u32, trips: usize| {
            from.wrapping_add(stride.wrapping_mul(trips as u32))
        };
        let (panels, columns) = (panels as usize, columns as usize);
        let weights = self.scratch.weights.first(columns * panels * DEPTH * AMP_COLUMNS);
        let weights = weights.as_chunks_mut().0.as_chunks_mut::<DEPTH>().0;
        for (column, weights) in weights.chunks_exact_mut(panels).enumerate() {
            for (panel, wide) in weights.iter_mut().enumerate() {
                let address = step(step(start[2], across[2], column), down[2], panel);
                let stored = self.memory.reach(address, width * LINE_BYTES, false)?;
                operands::widen_weights(simd, self.f8, stored, wide);
            }
        }
        let (row_bytes, mut first) = (width * if NARROW { 2 } else { 4 }, 0);
        for blocks_left in (1..=blocks).rev() {
            // Blocks of one size, since the host's pipeline idles on a short one.
            let rows = (self.rows - first).div_ceil(blocks_left);
            let inputs = self.scratch.inputs.first(panels * rows * DEPTH).as_chunks_mut().0;
            for (panel, wide) in inputs.chunks_exact_mut(rows).enumerate() {
                let address = step(step(start[1], down[1], panel), LINE_BYTES as u32, first);
                let stored = self.memory.reach(address, rows * LINE_BYTES, false)?;
                operands::widen_inputs(simd, self.f8.format, stored, wide);
            }
            for (column, weights) in weights.chunks_exact(panels).enumerate() {
                let address = step(step(start[0], across[0], column), row_bytes as u32, first);
                if adds {
                    self.memory.reach(address, rows * row_bytes, false)?;
                }
                let sums = self.memory.reach(address, rows * row_bytes, true)?;
                let block = &mut Block { sums, rows, adds, inputs, weights, halves: self.halves };
                self.has_overflowed |= block.multiply::<S, NARROW>(simd, self.wanted);
            }
            first += rows;
        }
        Ok(())
    }
}
