//! Hints to the host's cache. A step touches a little of each tile, which the host cannot foresee.

use crate::Processor;
use std::ops::Range;

const LINE_BYTES: usize = 64;
const PAGE_LINES: usize = 64;
const MOST_PAGES: usize = 6;
/// Any more would push what is in use out of the host's second cache.
const MOST_WANTED_LINES: usize = 6 << 10;

/// Has the host start to fetch these. It changes no result.
#[inline(always)]
pub fn prefetch<T>(items: &[T]) {
    lines_of(items).for_each(fetch_line);
}

/// The same for one line in each of the first few pages, which has the host look those up.
#[inline(always)]
pub fn prefetch_pages(bytes: &[u8]) {
    let Range { start: mut line, end } = lines_of(bytes);
    for _ in 0..MOST_PAGES {
        if line >= end {
            break;
        }
        fetch_line(line);
        line = (line | (PAGE_LINES - 1)).wrapping_add(1);
    }
}

/// The same for the line of one byte, which may be out of range.
#[inline(always)]
pub(crate) fn prefetch_one(bytes: &[u8], place: usize) {
    fetch_line(bytes.as_ptr().addr().wrapping_add(place) / LINE_BYTES);
}

#[inline(always)]
fn lines_of<T>(items: &[T]) -> Range<usize> {
    let Range { start, end } = items.as_ptr_range();
    if items.is_empty() { 0..0 } else { start.addr() / LINE_BYTES..end.addr().div_ceil(LINE_BYTES) }
}

#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn fetch_line(line: usize) {
    use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
    fearless_simd::kernel!(
        #[inline(always)]
        fn fetch(_simd: Sse2, address: usize) {
            _mm_prefetch::<_MM_HINT_T0>(std::ptr::without_provenance(address))
        }
    );
    if let Some(simd) = fearless_simd::Level::baseline().as_sse2() {
        fetch(simd, line.wrapping_mul(LINE_BYTES));
    }
}

#[cfg(not(target_arch = "x86_64"))]
fn fetch_line(_: usize) {}

/// Lines to fetch a few at a time, so that the host computes while it waits for them.
#[derive(Default)]
pub(crate) struct Wanted {
    lines: Vec<usize>,
    fetched: usize,
    lines_a_turn: usize,
}

impl Wanted {
    /// Shares the lines among so many turns.
    pub fn spread_over(&mut self, turns: usize) {
        self.lines_a_turn = self.lines.len().div_ceil(turns.max(1));
    }

    /// Those for so many turns, if any are left.
    #[inline(always)]
    pub fn take(&mut self, turns: usize) -> Turns<'_> {
        let first = self.fetched;
        self.fetched = self.lines.len().min(first + turns * self.lines_a_turn);
        Turns(&self.lines[first..self.fetched], self.lines_a_turn)
    }

    pub fn clear(&mut self) {
        self.fetched = 0;
        self.lines.clear();
    }
}

/// Some lines, and how many go in each turn.
pub(crate) struct Turns<'t>(&'t [usize], usize);

impl Turns<'_> {
    #[inline(always)]
    pub fn fetch_some(&mut self) {
        let (now, later) = self.0.split_at(self.1.min(self.0.len()));
        now.iter().for_each(|&line| fetch_line(line));
        self.0 = later;
    }
}

impl Processor {
    /// Has the next [product](Processor::multiply) [`prefetch`] these bytes as it goes.
    #[inline]
    pub fn expect(&mut self, bytes: &[u8]) {
        let wanted = &mut self.wanted.lines;
        wanted.extend(lines_of(bytes).take(MOST_WANTED_LINES - wanted.len()));
    }
}
