//! A tile's bytes on the host.

use itertools::Itertools;
use memmap2::{Advice, MmapMut};
use std::ops::{Deref, DerefMut, Range};

const LINE_BYTES: usize = 64;
const PAGE_BYTES: usize = 4096;

/// Indexed by address. Pages that are never touched cost the host nothing.
#[derive(Default)]
pub(crate) struct Memory {
    /// `None` while another chip has them.
    pages: Option<MmapMut>,
    /// Tiles that run together use the same addresses, which would all fall in one set of the host's cache.
    skew: usize,
}

impl Memory {
    pub fn new(bytes: usize, tile: usize) -> std::io::Result<Self> {
        let skew = tile * LINE_BYTES % PAGE_BYTES;
        Ok(Self { pages: Some(MmapMut::map_anon(skew + bytes)?), skew })
    }

    /// Asks the host for the pages of `ranges` in a few calls, which is quicker than a fault for each.
    pub fn reserve(&self, ranges: impl Iterator<Item = Range<usize>>) {
        let joined = ranges.sorted_by_key(|it| it.start).coalesce(|a, b| {
            if b.start <= a.end + PAGE_BYTES { Ok(a.start..a.end.max(b.end)) } else { Err((a, b)) }
        });
        for (pages, range) in self.pages.iter().cartesian_product(joined.collect_vec()) {
            let length = range.end.min(self.len()).saturating_sub(range.start);
            // It is only advice: a page that is refused now comes when it is touched.
            let _ = pages.advise_range(Advice::PopulateWrite, self.skew + range.start, length);
        }
    }
}

impl Deref for Memory {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        self.pages.as_ref().map_or(&[], |it| &it[self.skew..])
    }
}

impl DerefMut for Memory {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        self.pages.as_mut().map_or(&mut [], |it| &mut it[self.skew..])
    }
}
