//! Loads and stores.

use crate::decode::{Decoded, Field};
use crate::fault::{Stop, stop};
use crate::memory::{Access, Bus};
use crate::threads::{Threads, Word, lanes, members};
use ipu_isa::Op;

/// The bits of each address that `tapack` packs.
const ADDRESS_BITS: u32 = 21;
const ADDRESS: u32 = (1 << ADDRESS_BITS) - 1;
/// The bits of each of the three strides in a register.
const STRIDE_BITS: u32 = 10;

/// Two load addresses, and the store address.
type Pointers<const N: usize> = [Word<N>; 3];

impl<const N: usize> Threads<N> {
    /// Whether it was a load or a store.
    #[inline(always)]
    pub fn access(&mut self, it: &Decoded, bus: &mut Bus) -> Result<bool, Stop> {
        let [data, base, delta, offset, _] = it.fields;
        let (to, op) = (data.value, it.op);
        match op {
            Op::Ld64 | Op::Ld64step => {
                let at = self.address(it, 8, op == Op::Ld64step);
                self.load_into::<8>(bus, at, to)?;
            }
            Op::Ld32 | Op::Ld32step => {
                let at = self.address(it, 4, op == Op::Ld32step);
                self.load_into::<4>(bus, at, to)?;
            }
            Op::Ld128 | Op::Ld128step => {
                let at = self.address(it, 16, op == Op::Ld128step);
                self.load_into::<16>(bus, at, to)?;
            }
            Op::Ldz16 | Op::Lds16 | Op::Ldb16 | Op::Ldz16step | Op::Lds16step | Op::Ldb16step => {
                let at = self.address(it, 2, !matches!(op, Op::Ldz16 | Op::Lds16 | Op::Ldb16));
                let [x, ..] = self.load::<2>(bus, at)?;
                let extended = match op {
                    Op::Lds16 | Op::Lds16step => lanes(|n| x[n] as i16 as u32),
                    Op::Ldb16 | Op::Ldb16step => lanes(|n| x[n].wrapping_mul(0x1_0001)),
                    _ => x,
                };
                self.set(to, extended);
            }
            Op::Ldz8 | Op::Lds8 | Op::Ldb8 | Op::Ldz8step | Op::Lds8step | Op::Ldb8step => {
                let at = self.address(it, 1, !matches!(op, Op::Ldz8 | Op::Lds8 | Op::Ldb8));
                let [x, ..] = self.load::<1>(bus, at)?;
                let extended = match op {
                    Op::Lds8 | Op::Lds8step => lanes(|n| x[n] as i8 as u32),
                    Op::Ldb8 | Op::Ldb8step => lanes(|n| x[n].wrapping_mul(0x101_0101)),
                    _ => x,
                };
                self.set(to, extended);
            }
            Op::St64 | Op::St64step => {
                let (words, at) = (self.read_pair(data), self.address(it, 8, op == Op::St64step));
                self.store::<8>(bus, at, words)?;
            }
            Op::St32 | Op::St32step => {
                let (word, at) = (self.get(to), self.address(it, 4, op == Op::St32step));
                self.store::<4>(bus, at, [word; 2])?;
            }
            Op::Stm32 | Op::Stm32step => {
                let (word, start, index) = (self.get(to), self.read(base), self.read(delta));
                let moved = lanes(|n| start[n].wrapping_add(index[n].wrapping_mul(4)));
                self.store::<4>(bus, if op == Op::Stm32 { moved } else { start }, [word; 2])?;
                if op == Op::Stm32step {
                    self.set(base.value, moved);
                }
            }
            Op::Tapack => self.pack(data, [self.read(base), self.read(delta), self.read(offset)]),
            Op::Ld2x64pace | Op::Ldst64pace | Op::Ld2xst64pace | Op::St64pace => {
                self.paced(it, bus)?;
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// A `step` form moves its delta on.
    #[inline(always)]
    fn address(&mut self, it: &Decoded, size: u32, steps: bool) -> Word<N> {
        let [_, base, delta, offset, _] = it.fields;
        let (start, near, far) = (self.get(base.value), self.get(delta.value), self.read(offset));
        let moved: Word<N> = lanes(|n| near[n].wrapping_add(far[n].wrapping_mul(size)));
        if steps {
            self.set(delta.value, moved);
        }
        lanes(|n| start[n].wrapping_add(if steps { near[n] } else { moved[n] }))
    }

    #[inline(always)]
    fn admit(&self, bus: &mut Bus, at: Word<N>, bytes: u32, is_store: bool) -> Result<(), Stop> {
        let odd: Word<N> = lanes(|n| u32::from(!bus.is_plain(at[n], bytes)) & self.mask[n]);
        if bus.is_strict() || odd != [0; N] {
            for lane in members(self.active()) {
                let access = Access { address: at[lane], bytes, is_store };
                bus.admit(access).map_err(|problem| stop(lane, problem))?;
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn load<const BYTES: usize>(&self, bus: &mut Bus, at: Word<N>) -> Result<[Word<N>; 4], Stop> {
        self.admit(bus, at, BYTES as u32, false)?;
        // An idle lane loads from address 0, which spares a branch.
        let mut words = [[0; N]; 4];
        for n in 0..N {
            let mut bytes = [0; 16];
            bytes[..BYTES].copy_from_slice(bus.at::<BYTES>(at[n] & self.mask[n]));
            for (word, bytes) in words.iter_mut().zip(bytes.as_chunks().0) {
                word[n] = u32::from_le_bytes(*bytes);
            }
        }
        Ok(words)
    }

    #[inline(always)]
    fn load_into<const BYTES: usize>(
        &mut self,
        bus: &mut Bus,
        at: Word<N>,
        first: u32,
    ) -> Result<(), Stop> {
        let words = self.load::<BYTES>(bus, at)?;
        for (register, &word) in (first..).zip(&words[..BYTES / 4]) {
            self.set(register, word);
        }
        Ok(())
    }

    #[inline(always)]
    fn store<const BYTES: usize>(
        &self,
        bus: &mut Bus,
        at: Word<N>,
        [low, high]: [Word<N>; 2],
    ) -> Result<(), Stop> {
        self.admit(bus, at, BYTES as u32, true)?;
        for n in (0..N).filter(|&n| self.mask[n] != 0) {
            let bytes = (u64::from(high[n]) << 32 | u64::from(low[n])).to_le_bytes();
            bus.at::<BYTES>(at[n]).copy_from_slice(&bytes[..BYTES]);
        }
        Ok(())
    }

    /// The store address lies in the top bits of both words, its low part first.
    #[inline(always)]
    fn pack(&mut self, pair: Field, [first, second, store]: Pointers<N>) {
        let spare = 32 - ADDRESS_BITS;
        self.set(pair.value, lanes(|n| first[n] & ADDRESS | store[n] << ADDRESS_BITS));
        let top = |n: usize| (store[n] & ADDRESS) >> spare << ADDRESS_BITS;
        self.set(pair.value + 1, lanes(|n| second[n] & ADDRESS | top(n)));
    }

    #[inline(always)]
    fn unpack(&self, pair: Field) -> Pointers<N> {
        let (low, high) = (self.get(pair.value), self.get(pair.value + 1));
        let store =
            |n: usize| low[n] >> ADDRESS_BITS | high[n] >> ADDRESS_BITS << (32 - ADDRESS_BITS);
        [lanes(|n| low[n] & ADDRESS), lanes(|n| high[n] & ADDRESS), lanes(store)]
    }

    #[inline(always)]
    fn paced(&mut self, it: &Decoded, bus: &mut Bus) -> Result<(), Stop> {
        let [first, second, ..] = it.fields;
        let at = if it.op == Op::St64pace { 1 } else { 2 };
        let (pair, strides, mut codes) =
            (it.fields[at], self.read(it.fields[at + 1]), it.fields[at + 2].value);
        let (loads, stored) = match it.op {
            Op::Ld2x64pace => ([Some(first.value), Some(second.value)], None),
            Op::Ld2xst64pace => ([Some(first.value), Some(first.value + 2)], Some(second)),
            Op::Ldst64pace => ([Some(first.value), None], Some(second)),
            _ => ([None, None], Some(first)),
        };
        let (mut pointers, stored) = (self.unpack(pair), stored.map(|it| self.read_pair(it)));
        // Each pointer that is used has a code, the first one's lowest.
        let mut advance = |pointer: &mut Word<N>| {
            let (old, code) = (*pointer, codes & 3);
            let items = |n: usize| match code {
                0 => 1,
                _ => {
                    ((strides[n] << (32 - STRIDE_BITS * code)) as i32 >> (32 - STRIDE_BITS)) as u32
                }
            };
            *pointer = lanes(|n| old[n].wrapping_add(items(n).wrapping_mul(8)));
            codes >>= 2;
            old
        };
        for (pointer, to) in pointers.iter_mut().zip(loads) {
            if let Some(to) = to {
                self.load_into::<8>(bus, advance(pointer), to)?;
            }
        }
        if let Some(words) = stored {
            self.store::<8>(bus, advance(&mut pointers[2]), words)?;
        }
        self.pack(pair, pointers);
        Ok(())
    }
}
