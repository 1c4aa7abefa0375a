//! Moves blocks of words between the tiles' memories and the slots.

use super::dataflow::{BLOCK_WORDS, Block, Dataflow, Slot};
use super::replay::Slots;
use super::{Lane, REGIONS};
use crate::prefetch::prefetch_one;
use crate::vectors::{transposed, words_of};
use fearless_simd::prelude::*;
use fearless_simd::u32x16;

const BLOCK_BYTES: usize = 4 * BLOCK_WORDS;
/// The host is told of a block so many blocks before it is written.
const LEAD: usize = 3;

impl Lane<'_> {
    #[inline(always)]
    fn start_of(&self, block: &Block<Slot>) -> u32 {
        self.bases.0[block.region % REGIONS].wrapping_add_signed(block.offset)
    }

    /// The line that the block ends in. It starts in the last one's.
    #[inline(always)]
    fn prefetch(&self, block: &Block<Slot>) {
        prefetch_one(self.memory, self.start_of(block) as usize + BLOCK_BYTES - 1);
    }

    #[inline(always)]
    fn read<S: Simd>(&self, simd: S, block: &Block<Slot>) -> u32x16<S> {
        let start = self.start_of(block);
        match self.memory.get(start as usize..start as usize + BLOCK_BYTES) {
            Some(bytes) => words_of(simd, bytes.try_into().expect("there are so many")),
            None => words_of(simd, &self.read_at_edge(start)),
        }
    }

    #[inline(always)]
    fn write<S: Simd>(&mut self, block: &Block<Slot>, words: u32x16<S>) {
        let (start, new) = (self.start_of(block), bytemuck::cast(*words));
        match self.memory.get_mut(start as usize..).and_then(<[u8]>::first_chunk_mut) {
            Some(bytes) => *bytes = new,
            None => self.write_at_edge(start, new),
        }
    }

    /// Words that take no part may lie outside the tile.
    #[cold]
    fn read_at_edge(&self, start: u32) -> [u8; BLOCK_BYTES] {
        let byte = |at: usize| self.memory.get(start.wrapping_add(at as u32) as usize);
        std::array::from_fn(|at| byte(at).copied().unwrap_or(0))
    }

    #[cold]
    fn write_at_edge(&mut self, start: u32, bytes: [u8; BLOCK_BYTES]) {
        for (at, new) in (0..).zip(bytes) {
            if let Some(byte) = self.memory.get_mut(start.wrapping_add(at) as usize) {
                *byte = new;
            }
        }
    }
}

/// Tells the host where each region that is used starts.
#[inline(always)]
pub(super) fn prefetch_first(flow: &Dataflow, tiles: &[Lane]) {
    let mut seen = 0;
    for block in flow.gathered.iter().take(2 * REGIONS).chain(flow.scattered.first()) {
        if seen >> block.region & 1 == 0 {
            seen |= 1 << block.region;
            tiles.iter().for_each(|it| prefetch_one(it.memory, it.start_of(block) as usize));
        }
    }
    for block in flow.scattered.iter().take(LEAD) {
        tiles.iter().for_each(|tile| tile.prefetch(block));
    }
}

/// Lanes that have no tile repeat others, so that they hold no odd values.
#[inline(never)]
pub(super) fn gather<S: Simd>(simd: S, block: &Block<Slot>, tiles: &[Lane], slots: &mut Slots) {
    simd.vectorize(
        #[inline(always)]
        || {
            for first in [0, 16] {
                let tiles = if first < tiles.len() { &tiles[first..] } else { tiles };
                // Written out, so that the rows stay in the host's registers.
                macro_rules! rows {
                    ($($lane:literal)*) => {
                        [$(tiles.get($lane).unwrap_or(&tiles[0]).read(simd, block)),*]
                    };
                }
                let columns = transposed(rows!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15));
                for word in 0..BLOCK_WORDS {
                    let slot = &mut slots[usize::from(block.words[word])];
                    columns[word].store_slice(&mut slot[first..first + 16]);
                }
            }
        },
    )
}

#[inline(never)]
pub(super) fn scatter<S: Simd>(simd: S, flow: &Dataflow, slots: &Slots, tiles: &mut [Lane]) {
    simd.vectorize(
        #[inline(always)]
        || {
            for (place, block) in flow.scattered.iter().enumerate() {
                if let Some(later) = flow.scattered.get(place + LEAD) {
                    tiles.iter().for_each(|tile| tile.prefetch(later));
                }
                let is_kept = u32x16::simd_from(simd, block.words.map(u32::from)).simd_eq(0);
                let keeps_some = is_kept.any_true();
                for (first, tiles) in [0, 16].into_iter().zip(tiles.chunks_mut(16)) {
                    let mut columns = [u32x16::splat(simd, 0); 16];
                    for (column, slot) in columns.iter_mut().zip(block.words) {
                        *column =
                            u32x16::from_slice(simd, &slots[usize::from(slot)][first..][..16]);
                    }
                    for (tile, mut row) in tiles.iter_mut().zip(transposed(columns)) {
                        if keeps_some {
                            row = is_kept.select(tile.read(simd, block), row);
                        }
                        tile.write(block, row);
                    }
                }
            }
        },
    )
}
