//! Addresses, loads and stores.

use super::Selector;
use super::values::{Packed, Value, low_ones};
use crate::ir::{Arg, Code, File, Inst, MZERO, Place, imm};
use crate::source::Type;
use ipu_isa::Op;
use itertools::Itertools;

/// The offsets that an access can hold, in units of its size.
const OFFSETS: std::ops::Range<i32> = 0..1 << 12;

impl Selector<'_> {
    pub fn index(&mut self, base: &Value, index: &Value, unit: u32) -> Value {
        let index = self.extended(index, true)[0][0];
        if let Some(index) = index.constant() {
            return Value {
                offset: base.offset.wrapping_add(index.wrapping_mul(unit) as i32),
                packed: None,
                lanes: Some(self.lanes(&Value { offset: 0, ..base.clone() })),
                ..base.clone()
            };
        }
        let (start, bytes) = (
            self.lanes(&Value { offset: 0, ..base.clone() })[0],
            self.m(Op::Mul, index, imm(unit)),
        );
        let start = self.m_register(start);
        let moved = self.emit(Code::Index, (File::M, 1), &[start, bytes, index, imm(unit)]);
        Value { offset: base.offset, ..Value::word(moved.into()) }
    }

    /// The operands of an access of `size` bytes, `more` bytes on from a pointer.
    fn address(&mut self, pointer: &Value, more: usize, size: usize) -> ([Arg; 3], Place) {
        let (offset, bytes) = (pointer.offset + more as i32, size as i32);
        let is_held = offset % bytes == 0 && OFFSETS.contains(&(offset / bytes));
        let base =
            self.lanes(&Value { offset: if is_held { 0 } else { offset }, ..pointer.clone() })[0];
        let units = imm(if is_held { (offset / bytes) as u32 } else { 0 });
        let offset = if self.options.is_hand_written { 0 } else { offset };
        ([self.m_register(base), MZERO, units], Place::Data { offset, bytes })
    }

    /// Loads both forms. The one that is not used is removed.
    pub fn load(
        &mut self,
        ty: Type,
        pointer: &Value,
        alignment: usize,
        is_invariant: bool,
    ) -> Option<Value> {
        let lane_bytes = (ty.bits as usize / 8).min(4);
        if lane_bytes == 0 || alignment < lane_bytes {
            return None;
        }
        let mut pieces = |op, file, size: usize| -> Vec<Arg> {
            let words = size.div_ceil(4);
            let piece = |at: usize| {
                let (address, place) = self.address(pointer, at, size);
                let is_constant = is_invariant && address[0] == self.table();
                let loaded = self.emit_at(
                    if is_constant { Place::Constant } else { place },
                    Code::Op(op),
                    (file, words as u8),
                    &address,
                );
                (0..words).map(move |word| loaded.word(word).into())
            };
            (0..ty.bytes()).step_by(size).flat_map(piece).collect()
        };
        let lanes = pieces([Op::Ldz8, Op::Ldz16, Op::Ld32][lane_bytes / 2], File::M, lane_bytes);
        let widest = [(Op::Ld64, 8), (Op::Ld32, 4), (Op::Ldb16, 2), (Op::Ldb8, 1)]
            .into_iter()
            .find(|&(_, size)| {
                ty.bytes().is_multiple_of(size) && alignment >= size && (size >= 4 || ty.lanes == 1)
            });
        let packed = widest.map(|(op, size)| Packed {
            is_uniform: ty.lanes == 1 && ty.bits <= 32,
            ..Packed::new(pieces(op, File::A, size), ty.bits)
        });
        Some(Value {
            ty,
            lanes: Some(lanes),
            packed: packed.filter(|_| self.source.is_worker),
            offset: 0,
        })
    }

    pub fn store(
        &mut self,
        value: &Value,
        pointer: &Value,
        alignment: usize,
    ) -> Result<(), String> {
        let ty = value.ty;
        if ty.lanes == 1 && [8, 16].contains(&ty.bits) && alignment >= ty.bytes() {
            self.store_narrow(value, pointer);
            return Ok(());
        } else if !ty.bytes().is_multiple_of(4) || alignment < 4 {
            return Err("stores a vector that is not whole words".into());
        }
        let pieces = match value.is_packed() && self.source.is_worker {
            true => {
                let words = self.packed(value).all(ty.words());
                words
                    .chunks(if alignment >= 8 { 2 } else { 1 })
                    .map(|piece| (self.a_piece(piece), piece.len()))
                    .collect_vec()
            }
            false => {
                let lanes = self.lanes(value);
                self.pack_words(&lanes, ty.bits)
                    .into_iter()
                    .map(|word| (self.m_register(word), 1))
                    .collect()
            }
        };
        // The first piece goes last, since its store can then step the pointer.
        for (index, &(data, words)) in pieces.iter().enumerate().rev() {
            self.store_piece(data, pointer, 4 * pieces[0].1 * index, 4 * words);
        }
        Ok(())
    }

    fn store_piece(&mut self, data: Arg, pointer: &Value, more: usize, size: usize) {
        let ([base, delta, offset], place) = self.address(pointer, more, size);
        let op = if size == 8 { Op::St64 } else { Op::St32 };
        self.block()
            .insts
            .push(Inst { place, ..Inst::new(Code::Op(op), &[data, base, delta, offset]) });
    }

    /// The chip stores no less than a word. No other worker may write the rest of it meanwhile.
    fn store_narrow(&mut self, value: &Value, pointer: &Value) {
        let (address, new) = (self.lanes(pointer)[0], self.lanes(value)[0]);
        let word = Value::word(self.m(Op::Andc, address, imm(3)));
        let byte = self.m(Op::And, address, imm(3));
        let shift = self.m(Op::Shl, byte, imm(3));
        let (operands, place) = self.address(&word, 0, 4);
        let old = self.emit_at(place, Code::Op(Op::Ld32), (File::M, 1), &operands);
        let (mask, new) =
            (self.m(Op::Shl, imm(low_ones(value.ty.bits)), shift), self.m(Op::Shl, new, shift));
        let kept = self.m(Op::Andc, old.into(), mask);
        let merged = self.m(Op::Or, kept, new);
        self.store_piece(merged, &word, 0, 4);
        self.unit.merges_words = true;
    }
}
