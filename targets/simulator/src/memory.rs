//! A tile's bytes on the host.

use memmap2::MmapMut;
use std::ops::{Deref, DerefMut};

const LINE_BYTES: usize = 64;
pub(crate) const PAGE_BYTES: usize = 4096;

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
