//! Checked mode: remembers whose each byte is, and judges every access.

use ipu_engine::{Access, Watch};
use ipu_package::Package;
use std::ops::{Deref, DerefMut, Range};

/// Zeros at first. Pages that are never touched cost the host nothing.
struct Words(memmap2::MmapMut);

impl Deref for Words {
    type Target = [u32];

    fn deref(&self) -> &[u32] {
        bytemuck::cast_slice(&self.0)
    }
}

impl DerefMut for Words {
    fn deref_mut(&mut self) -> &mut [u32] {
        bytemuck::cast_slice_mut(&mut self.0)
    }
}

/// For each unit of a tile's bytes, the buffer that last wrote it.
pub(crate) struct Shadow {
    /// 0 for nobody, and otherwise one more than the buffer's number.
    writers: Words,
    /// Buffers whose bytes must stay from run to run, in order.
    weights: Vec<usize>,
    written: Range<usize>,
    /// A unit is `1 << shift` bytes.
    shift: u32,
}

#[derive(Debug)]
pub(crate) enum Fault {
    OutOfRange { address: usize, is_write: bool },
    Unwritten { address: usize, buffer: usize },
    Dead { address: usize, buffer: usize, writer: usize },
    OverwritesWeight { address: usize, weight: usize },
}

impl Fault {
    pub fn describe(&self, package: &Package) -> String {
        let name = |buffer: &usize| &package.buffers[*buffer].name;
        match self {
            Self::OutOfRange { address, is_write: true } => {
                format!("writes {address:#x}, out of range of its output")
            }
            Self::OutOfRange { address, .. } => {
                format!("reads {address:#x}, out of range of its operands")
            }
            Self::Unwritten { address, buffer } => {
                format!("reads unwritten bytes of {:?} at {address:#x}", name(buffer))
            }
            Self::Dead { address, buffer, writer } => {
                format!(
                    "reads dead bytes of {:?} at {address:#x}: {:?} wrote them last",
                    name(buffer),
                    name(writer)
                )
            }
            Self::OverwritesWeight { address, weight } => {
                format!("overwrites the weight {:?} at {address:#x}", name(weight))
            }
        }
    }
}

impl Shadow {
    /// No access is narrower than `unit`, which is a power of two.
    pub fn new(bytes: usize, unit: usize) -> std::io::Result<Self> {
        let shift = unit.ilog2();
        let writers = Words(memmap2::MmapMut::map_anon((bytes >> shift) * size_of::<u32>())?);
        Ok(Self { writers, weights: Vec::new(), written: 0..0, shift })
    }

    /// Marks all that has been written so far as weights.
    pub fn protect(&mut self, weights: impl Iterator<Item = usize>) {
        self.weights.extend(weights);
        self.weights.sort_unstable();
        self.written = 0..0;
    }

    pub fn keep_only_weights(&mut self) {
        let is_weight = |writer: u32| self.weights.binary_search(&(writer as usize - 1)).is_ok();
        for run in self.writers[std::mem::take(&mut self.written)].chunk_by_mut(|a, b| a == b) {
            if run[0] != 0 && !is_weight(run[0]) {
                run.fill(0);
            }
        }
    }

    /// What `buffer` has written among `bytes` becomes its heir's, or nobody's.
    pub fn hand_over(&mut self, bytes: Range<usize>, buffer: usize, heir: Option<usize>) {
        let (old, new) = (buffer as u32 + 1, heir.map_or(0, |heir| heir as u32 + 1));
        for writer in &mut self.writers[bytes.start >> self.shift..bytes.end >> self.shift] {
            *writer = if *writer == old { new } else { *writer };
        }
    }

    pub fn read(&self, bytes: Range<usize>, buffer: usize) -> Result<(), Fault> {
        let writers = &self.writers[bytes.start >> self.shift..bytes.end >> self.shift];
        let Some(unit) = writers.iter().position(|&writer| writer as usize != buffer + 1) else {
            return Ok(());
        };
        let address = bytes.start + (unit << self.shift);
        Err(match (writers[unit] as usize).checked_sub(1) {
            None => Fault::Unwritten { address, buffer },
            Some(writer) => Fault::Dead { address, buffer, writer },
        })
    }

    pub fn write(&mut self, bytes: Range<usize>, buffer: usize) -> Result<(), Fault> {
        let units = bytes.start >> self.shift..bytes.end >> self.shift;
        let first = if self.written.is_empty() { units.start } else { self.written.start };
        self.written = first.min(units.start)..self.written.end.max(units.end);
        for run in self.writers[units].chunk_by_mut(|a, b| a == b) {
            match (run[0] as usize).checked_sub(1) {
                Some(writer) if writer == buffer => {}
                Some(weight) if self.weights.binary_search(&weight).is_ok() => {
                    return Err(Fault::OverwritesWeight { address: bytes.start, weight });
                }
                _ => run.fill(buffer as u32 + 1),
            }
        }
        Ok(())
    }
}

pub(crate) struct Operand {
    pub range: Range<usize>,
    pub owner: usize,
}

/// Watches one call.
pub(crate) struct Monitor<'m> {
    pub package: &'m Package,
    pub shadow: &'m mut Shadow,
    /// The output first.
    pub operands: &'m [Operand],
    /// Its table and the stacks.
    pub own: [Range<usize>; 2],
    /// If so, it may read a word of its output before that is written, to keep the rest of it.
    pub merges_words: bool,
}

impl Watch for Monitor<'_> {
    fn allow(&mut self, Access { address, bytes, is_store }: Access) -> Result<(), String> {
        let (address, range) =
            (address as usize, address as usize..address as usize + bytes as usize);
        let holds = |outer: &Range<usize>| outer.start <= range.start && range.end <= outer.end;
        let candidates = if is_store { &self.operands[..1] } else { self.operands };
        let verdict = match candidates.iter().rposition(|operand| holds(&operand.range)) {
            None if self.own.iter().any(holds) => Ok(()),
            None => Err(Fault::OutOfRange { address, is_write: is_store }),
            Some(0) if is_store => self.shadow.write(range, self.operands[0].owner),
            Some(0) if self.merges_words => Ok(()),
            Some(operand) => self.shadow.read(range, self.operands[operand].owner),
        };
        verdict.map_err(|fault| fault.describe(self.package))
    }
}
