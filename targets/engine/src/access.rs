//! Loads and stores.

use crate::decode::{Decoded, Field, SPARE};
use crate::fault::{Stop, stop};
use crate::memory::Bus;
use crate::numbers::ones_if;
use crate::threads::{Threads, Word, keep_whole, lanes, members};
use ipu_isa::Op;

/// The bits of each address that `tapack` packs.
const ADDRESS_BITS: u32 = 21;
const ADDRESS: u32 = (1 << ADDRESS_BITS) - 1;
/// The bits of each of the three strides in a register.
const STRIDE_BITS: u32 = 10;

/// `$m13`, and `$m15`, which is always zero.
const TABLE: u32 = 13;
const ZERO: u32 = 15;

/// Two load addresses, and the store address.
type Pointers<const N: usize> = [Word<N>; 3];

/// Of up to four bytes.
#[inline(always)]
pub(crate) fn word_of(bytes: &[u8]) -> u32 {
    let mut word = [0; 4];
    word[..bytes.len()].copy_from_slice(bytes);
    u32::from_le_bytes(word)
}

/// The register that a load of one or two bytes makes of them.
#[inline(always)]
pub(crate) fn extended(op: Op, x: u32) -> u32 {
    match op {
        Op::Lds16 | Op::Lds16step => x as i16 as u32,
        Op::Ldb16 | Op::Ldb16step => x.wrapping_mul(0x1_0001),
        Op::Lds8 | Op::Lds8step => x as i8 as u32,
        Op::Ldb8 | Op::Ldb8step => x.wrapping_mul(0x101_0101),
        _ => x,
    }
}

impl<const N: usize> Threads<N> {
    /// Whether it was a load or a store.
    #[inline(always)]
    pub fn access(&mut self, it: &Decoded, bus: &mut Bus) -> Result<bool, Stop> {
        let [data, base, delta, offset, _] = it.fields;
        let (to, op) = (data.value, it.op);
        match op {
            Op::Ld64 | Op::Ld64step => self.load::<8>(it, bus, op == Op::Ld64step, |x| x)?,
            Op::Ld32 | Op::Ld32step => self.load::<4>(it, bus, op == Op::Ld32step, |x| x)?,
            Op::Ld128 | Op::Ld128step => self.load::<16>(it, bus, op == Op::Ld128step, |x| x)?,
            Op::Ldz16 | Op::Lds16 | Op::Ldb16 | Op::Ldz16step | Op::Lds16step | Op::Ldb16step => {
                let steps = !matches!(op, Op::Ldz16 | Op::Lds16 | Op::Ldb16);
                self.load::<2>(it, bus, steps, |x| extended(op, x))?;
            }
            Op::Ldz8 | Op::Lds8 | Op::Ldb8 | Op::Ldz8step | Op::Lds8step | Op::Ldb8step => {
                let steps = !matches!(op, Op::Ldz8 | Op::Lds8 | Op::Ldb8);
                self.load::<1>(it, bus, steps, |x| extended(op, x))?;
            }
            Op::St64 | Op::St64step => self.store::<8>(it, bus, op == Op::St64step)?,
            Op::St32 | Op::St32step => self.store::<4>(it, bus, op == Op::St32step)?,
            Op::Stm32 | Op::Stm32step => {
                let (start, index) = (self.read(base), self.read(delta));
                let moved = lanes(|n| start[n].wrapping_add(index[n].wrapping_mul(4)));
                let at = if op == Op::Stm32 { moved } else { start };
                self.scatter::<4>(bus, &at, &[self.get(to); 2])?;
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
    fn address(&mut self, it: &Decoded, size: u32, steps: bool, at: &mut Word<N>) {
        let [_, base, delta, offset, _] = it.fields;
        let offset = self.place(offset, 0);
        let (start, near, far) = (self.get(base.value), self.get(delta.value), self.get(offset));
        let moved: Word<N> = lanes(|n| near[n].wrapping_add(far[n].wrapping_mul(size)));
        let ahead = ones_if(!steps);
        *at = lanes(|n| start[n].wrapping_add(moved[n] & ahead | near[n] & !ahead));
        let register = if steps { delta.value } else { SPARE };
        self.set(register, moved);
        keep_whole(at);
    }

    #[inline(always)]
    fn load<const BYTES: usize>(
        &mut self,
        it: &Decoded,
        bus: &mut Bus,
        steps: bool,
        extend: impl Fn(u32) -> u32,
    ) -> Result<(), Stop> {
        let [data, base, delta, offset, _] = it.fields;
        let is_of_table = base.value == TABLE && delta.value == ZERO && offset.kind.is_immediate();
        if N > 1 && is_of_table && self.shares_table && !steps && !bus.is_strict() {
            let at = self.lane(base.value, 0).wrapping_add(offset.value.wrapping_mul(BYTES as u32));
            let bytes = bus.reach::<BYTES>(at, false).map_err(|problem| self.stop(problem))?;
            for (word, bytes) in bytes.chunks(4).enumerate() {
                self.set(data.value.wrapping_add(word as u32), [extend(word_of(bytes)); N]);
            }
            return Ok(());
        }
        let mut at = [0; N];
        self.address(it, BYTES as u32, steps, &mut at);
        self.gather::<BYTES>(bus, &at, data.value, extend)
    }

    #[inline(always)]
    fn gather<const BYTES: usize>(
        &mut self,
        bus: &mut Bus,
        at: &Word<N>,
        first: u32,
        extend: impl Fn(u32) -> u32,
    ) -> Result<(), Stop> {
        for n in members(self.active()) {
            let bytes = *bus.reach::<BYTES>(at[n % N], false).map_err(|it| stop(n, it))?;
            for (word, bytes) in bytes.chunks(4).enumerate() {
                *self.lane(first.wrapping_add(word as u32), n) = extend(word_of(bytes));
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn store<const BYTES: usize>(
        &mut self,
        it: &Decoded,
        bus: &mut Bus,
        steps: bool,
    ) -> Result<(), Stop> {
        let (mut words, mut at) = ([[0; N]; 2], [0; N]);
        for (register, word) in (it.fields[0].value..).zip(&mut words).take(BYTES / 4) {
            *word = self.get(register);
            keep_whole(word);
        }
        self.address(it, BYTES as u32, steps, &mut at);
        self.scatter::<BYTES>(bus, &at, &words)
    }

    #[inline(always)]
    fn scatter<const BYTES: usize>(
        &self,
        bus: &mut Bus,
        at: &Word<N>,
        [low, high]: &[Word<N>; 2],
    ) -> Result<(), Stop> {
        for n in members(self.active()) {
            let bytes = (u64::from(high[n % N]) << 32 | u64::from(low[n % N])).to_le_bytes();
            let place = bus.reach::<BYTES>(at[n % N], true).map_err(|it| stop(n, it))?;
            place.copy_from_slice(&bytes[..BYTES]);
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
        let (mut pointers, stored) = (self.unpack(pair), stored.map(|it| self.pair(it.value)));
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
                self.gather::<8>(bus, &advance(pointer), to, |x| x)?;
            }
        }
        if let Some(words) = stored {
            self.scatter::<8>(bus, &advance(&mut pointers[2]), &words)?;
        }
        self.pack(pair, pointers);
        Ok(())
    }
}
