//! A tile's bytes, and the rules of reaching them.

use crate::Problem;
use ipu_machine::Memory;

/// One load or store.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access {
    /// Its first byte.
    pub address: u32,
    /// Its size.
    pub bytes: u32,
    /// Whether it writes.
    pub is_store: bool,
}

/// An observer of a job's accesses.
pub trait Watch {
    /// It is asked once the chip's own rules are met. An error stops the tile.
    fn allow(&mut self, access: Access) -> Result<(), String>;
}

pub(crate) struct Bus<'b, 'w> {
    pub bytes: &'b mut [u8],
    pub map: &'b Memory,
    pub watch: Option<&'b mut (dyn Watch + 'w)>,
    /// If clashes are faults: the address of the instruction, and of its accesses so far.
    in_this_cycle: Option<([u32; 4], usize)>,
    /// The start and the length of the bytes that any aligned access of up to 8 may reach unseen.
    plain: (u32, u32),
}

impl<'b, 'w> Bus<'b, 'w> {
    pub fn new(
        bytes: &'b mut [u8],
        map: &'b Memory,
        watch: Option<&'b mut (dyn Watch + 'w)>,
    ) -> Self {
        let end = bytes.len().min(map.addresses().end as usize);
        let start = map.executable.range.start.next_multiple_of(8);
        let plain = (start, if watch.is_some() { 0 } else { (end as u32).saturating_sub(start) });
        Self { bytes: &mut bytes[..end], map, watch, in_this_cycle: None, plain }
    }

    pub fn code(&self) -> (&[u8], &Memory) {
        (self.bytes, self.map)
    }

    /// From now on, no two of this fetch and the accesses after it may share a bank.
    pub fn start_cycle(&mut self, fetched: u32) {
        (self.in_this_cycle, self.plain.1) = (Some(([fetched; 4], 1)), 0);
    }

    /// Whether an access has more to meet than its range and its alignment.
    #[inline(always)]
    pub fn is_strict(&self) -> bool {
        self.in_this_cycle.is_some() || self.watch.is_some()
    }

    /// Whether an access of this size is in range and aligned.
    #[inline(always)]
    pub fn is_plain(&self, address: u32, bytes: u32) -> bool {
        let lowest = match bytes {
            16 => self.map.interleaved.range.start,
            _ => self.map.executable.range.start,
        };
        let end = (self.bytes.len() as u32).saturating_sub(bytes - 1);
        (address >= lowest) & (address < end) & address.is_multiple_of(bytes)
    }

    #[inline(never)]
    pub fn admit(&mut self, access: Access) -> Result<(), Problem> {
        let Access { address, bytes, .. } = access;
        if !self.is_plain(address, bytes) {
            return Err(match address.is_multiple_of(bytes) {
                false => Problem::Misaligned(address, bytes),
                true if self.is_plain(address, 1) && bytes == 16 => {
                    Problem::NotInterleaved(address)
                }
                true => Problem::OutOfRange(address),
            });
        }
        if let Some((earlier, count)) = &mut self.in_this_cycle {
            let own = bank(self.map, address);
            if let Some(&other) = earlier[..*count].iter().find(|&&it| bank(self.map, it) == own) {
                return Err(Problem::BankClash(other, address));
            }
            earlier[*count] = address;
            *count += 1;
        }
        self.watch.as_mut().map_or(Ok(()), |watch| watch.allow(access).map_err(Problem::Refused))
    }

    /// The bytes of an access, if it is admitted.
    #[inline(always)]
    pub fn reach<const BYTES: usize>(
        &mut self,
        address: u32,
        is_store: bool,
    ) -> Result<&mut [u8; BYTES], Problem> {
        // Rotated, an address that is not aligned is far out of range.
        let place = address.wrapping_sub(self.plain.0).rotate_right(BYTES.ilog2());
        if BYTES == 16 || place >= self.plain.1 / BYTES as u32 {
            self.admit(Access { address, bytes: BYTES as u32, is_store })?;
        }
        Ok(self.at(address))
    }

    /// The bytes of an access that is known to be sound.
    #[inline(always)]
    pub fn at<const BYTES: usize>(&mut self, address: u32) -> &mut [u8; BYTES] {
        let bytes = &mut self.bytes[address as usize..address as usize + BYTES];
        bytes.try_into().expect("there are so many")
    }
}

/// In the interleaved region, odd and even 64-bit words lie in different banks.
fn bank(map: &Memory, address: u32) -> u32 {
    match address >= map.interleaved.range.start {
        true => address & !(map.interleaved.element_bytes - 1) | address & 8,
        false => address & !(map.executable.element_bytes - 1),
    }
}
