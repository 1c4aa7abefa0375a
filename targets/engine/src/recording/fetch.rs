//! The loads of a replay whose addresses depend on data. Each tile's is checked, and made by itself.

use super::replay::{Lane, REPLAY_LANES};
use super::{REGIONS, Recording, Width};
use crate::access::{extended, word_of};
use crate::threads::{Word, lanes, members};
use smallvec::SmallVec;
use std::ops::Range;

type Words = Word<REPLAY_LANES>;

/// Where such a load finds what the instructions would.
pub(super) struct Readable {
    addresses: Range<u32>,
    /// On each tile, the start and the end of what the call stores to. Those bytes are stale until it ends.
    stale: SmallVec<[[Words; 2]; 2]>,
}

impl Readable {
    pub fn new(recording: &Recording, addresses: Range<u32>, tiles: &[Lane]) -> Self {
        let reached = |region: usize| {
            let Range { start, end } = recording.reach[region];
            let base = |lane: usize| tiles[lane % tiles.len()].bases.0[region % REGIONS];
            [start, end].map(|offset| lanes(|lane| base(lane).wrapping_add_signed(offset)))
        };
        Self { addresses, stale: members(recording.written_regions.into()).map(reached).collect() }
    }

    /// The registers that a load from `at` fills, or `None` if any tile's address is not readable.
    #[inline(always)]
    pub fn fetch(&self, width: Width, at: &Words, tiles: &[Lane]) -> Option<[Words; 2]> {
        match width {
            Width::Pair => self.read::<8>(at, tiles, |word| word),
            Width::Word => self.read::<4>(at, tiles, |word| word),
            Width::Half(op) => self.read::<2>(at, tiles, |word| extended(op, word)),
            Width::Byte(op) => self.read::<1>(at, tiles, |word| extended(op, word)),
        }
    }

    #[inline(always)]
    fn read<const BYTES: usize>(
        &self,
        at: &Words,
        tiles: &[Lane],
        extend: impl Fn(u32) -> u32,
    ) -> Option<[Words; 2]> {
        let (size, Range { start, end }) = (BYTES as u32, self.addresses.clone());
        let mut is_sound: [bool; REPLAY_LANES] = lanes(|n| {
            (at[n] >= start) & (at[n] <= end.saturating_sub(size)) & at[n].is_multiple_of(size)
        });
        for [start, end] in &self.stale {
            is_sound = lanes(|n| {
                is_sound[n] & ((at[n] >= end[n]) | (at[n].wrapping_add(size) <= start[n]))
            });
        }
        let mut words = [[0; REPLAY_LANES]; 2];
        for (lane, tile) in (0..REPLAY_LANES).zip(tiles) {
            let bytes = tile.memory.get(at[lane] as usize..).filter(|_| is_sound[lane])?;
            for (word, bytes) in words.iter_mut().zip(bytes.first_chunk::<BYTES>()?.chunks(4)) {
                word[lane] = extend(word_of(bytes));
            }
        }
        Some(words)
    }
}
