//! The packets between a tile and the host. ipu-stack recovered their fields from the SDK's programs.

use std::ops::Range;

/// Where a packet from the host may land, at a multiple of 32.
pub const WINDOW: Range<u32> = 0x50000..0x54000;
/// A packet has up to 60 bytes, or a multiple of this.
pub const LONG_UNIT: u32 = 64;
/// The most that one packet brings in.
pub const MOST_READ: u32 = 1024;
/// The most that one takes out.
pub const MOST_WRITTEN: u32 = 256;
/// The cycles that a packet to the host needs, its header included.
pub const LEAST_WRITE_CYCLES: u32 = 20;
/// No packet crosses a multiple of this in the host's memory.
pub const PAGE_BYTES: u32 = 4096;

const PACKET: u32 = 1 << 31;
const READ: u32 = 1 << 30 | 1 << 9;
const LONG: u32 = 1 << 29;
const LAST: u32 = 3 << 26;
/// The bits of a master's bitmap that its first word holds.
const FIRST_WORD_BITS: u32 = 24;

/// The two words that a tile sends ahead of data, or to ask for some.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    /// The physical number of the tile.
    pub tile: u32,
    /// In the pages that the host has attached.
    pub host_offset: u32,
    /// A read of none ends a stream of writes.
    pub bytes: u32,
    /// For a read: where it lands, and whether it is the last.
    pub read: Option<(u32, bool)>,
}

impl Header {
    /// Its fields must be within the limits above.
    pub fn words(self) -> [u32; 2] {
        let (long, unit) = if self.bytes >= LONG_UNIT { (LONG, LONG_UNIT) } else { (0, 4) };
        let read = self.read.map_or(0, |(address, is_last)| {
            READ | ((address - WINDOW.start) / 32) | if is_last { LAST } else { 0 }
        });
        let extent = (self.host_offset / unit) << 4 | (self.bytes / unit % 16);
        [PACKET | long | self.tile << 15 | read, self.tile << 31 | extent]
    }

    /// `None` if the words are no header.
    pub fn of(words @ [first, second]: [u32; 2]) -> Option<Self> {
        let (unit, units) = match (first & LONG, second % 16) {
            (0, units) => (4, units),
            (_, 0) => (LONG_UNIT, 16),
            (_, units) => (LONG_UNIT, units),
        };
        let header = Self {
            tile: first >> 15 & 0x7ff,
            host_offset: (second << 1 >> 5).checked_mul(unit)?,
            bytes: units * unit,
            read: (first & READ == READ)
                .then_some((WINDOW.start + first % 512 * 32, first & LAST == LAST)),
        };
        (header.words() == words).then_some(header)
    }
}

/// The physical tile that asks the host to serve this one.
pub fn master_of(tile: u32) -> u32 {
    tile & 0x3d
}

/// The two words with which a master names the tiles to serve.
pub fn bitmap(tiles: impl IntoIterator<Item = u32>) -> [u32; 2] {
    let places = tiles.into_iter().map(|tile| tile / 64 * 2 + tile / 2 % 2);
    let bits = places.fold(0, |bits: u64, place| bits | 1 << place);
    [(bits % (1 << FIRST_WORD_BITS)) as u32, (bits >> FIRST_WORD_BITS) as u32]
}
