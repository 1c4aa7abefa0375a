//! Float arithmetic: four f16 or two f32 an instruction.

use super::Selector;
use super::values::{Packed, Value};
use crate::ir::{Arg, imm};
use crate::source::{FloatPredicate, Opcode, Type};
use ipu_isa::{Kind, Op};
use itertools::Itertools;

pub(super) fn f32_constant(value: f32) -> Packed {
    Packed::uniform(imm(value.to_bits()), 32)
}

/// The instruction `name` for a piece of so many words.
fn instruction(name: &str, bits: u32, words: usize) -> Op {
    let prefix = [["f16v2", "f16v4"], ["f32", "f32v2"]][usize::from(bits == 32)][words - 1];
    format!("{prefix}{name}").parse().expect("the chip has it for every width")
}

/// What gives the same with the operands exchanged.
fn mirrored(name: &str) -> Option<&str> {
    Some(match name {
        "cmplt" => "cmpgt",
        "cmpgt" => "cmplt",
        "cmple" => "cmpge",
        "cmpge" => "cmple",
        "sub" => return None,
        _ => name,
    })
}

impl Selector<'_> {
    /// Most instructions can spread their first operand over the lanes, which spares a register.
    pub fn float(&mut self, name: &str, x: &Packed, y: &Packed) -> Packed {
        let bits = x.bits;
        let is_spread =
            |slot: &ipu_isa::Slot| matches!(slot.kind, Kind::Broadcast | Kind::BroadcastLower);
        let spreads =
            instruction(name, bits, 2).forms().iter().flat_map(|it| it.slots).any(is_spread);
        let gains = |it: &Packed| spreads && it.is_uniform && it.words[0] != imm(0);
        if gains(y) && !x.is_uniform {
            return match mirrored(name) {
                Some(name) => self.float(name, y, x),
                None => {
                    let negated = self.negate_packed(y);
                    self.float("add", &negated, x)
                }
            };
        }
        self.piecewise(&[x, y], |this, pieces| {
            let (words, is_spread) = (pieces[0].len(), gains(x) && pieces[0].len() == 2);
            let first = this.a_piece(if is_spread { &pieces[0][..1] } else { pieces[0] });
            let first =
                first.reg().filter(|_| is_spread).map_or(first, |reg| Arg::Spread(reg, bits));
            let second = this.a_piece(pieces[1]);
            this.a_on_registers(instruction(name, bits, words), words, &[first, second])
        })
    }

    fn negate_packed(&mut self, x: &Packed) -> Packed {
        let (sign, minus_one) =
            if x.bits == 16 { (0x8000_8000, 0xbc00_bc00) } else { (1 << 31, 0xbf80_0000) };
        match x.words[0].constant().filter(|_| x.is_uniform) {
            Some(word) => Packed::uniform(imm(word ^ sign), x.bits),
            None => self.float("mul", &Packed::uniform(imm(minus_one), x.bits), x),
        }
    }

    pub fn negate(&mut self, x: &Value) -> Value {
        let packed = self.packed(x);
        Value::packed(x.ty, self.negate_packed(&packed))
    }

    pub fn signs(bits: u32) -> Packed {
        Packed::uniform(imm(if bits == 16 { 0x8000_8000 } else { 1 << 31 }), bits)
    }

    /// An instruction that takes one word of each operand, and then `immediate`.
    pub fn wordwise(&mut self, op: Op, operands: &[&Packed], immediate: Option<u32>) -> Packed {
        self.piecewise(operands, |this, pieces| {
            let word = |word: usize| {
                let inputs = pieces.iter().map(|piece| this.a_piece(&piece[word..=word]));
                let inputs = inputs.chain(immediate.map(imm)).collect_vec();
                this.a_on_registers(op, 1, &inputs)[0]
            };
            (0..pieces[0].len()).map(word).collect()
        })
    }

    /// The same for an instruction that the chip has only for f32.
    pub fn in_f32(&mut self, op: Op, operands: &[&Value], immediate: Option<u32>) -> Value {
        let (ty, wide) = (operands[0].ty, operands.iter().map(|it| self.widen(it)).collect_vec());
        let result = self.wordwise(op, &wide.iter().collect_vec(), immediate);
        Value::packed(
            ty,
            if ty.bits == 16 { self.narrow(&result, op != Op::F32div) } else { result },
        )
    }

    pub fn float_arithmetic(&mut self, opcode: Opcode, x: &Value, y: &Value) -> Option<Value> {
        let name = match opcode {
            Opcode::LLVMFAdd => "add",
            Opcode::LLVMFSub => "sub",
            Opcode::LLVMFMul => "mul",
            Opcode::LLVMFDiv => return Some(self.in_f32(Op::F32div, &[x, y], None)),
            _ => return None,
        };
        let (a, b) = (self.packed(x), self.packed(y));
        Some(Value::packed(x.ty, self.float(name, &a, &b)))
    }

    /// A mask of the lanes in which either is NaN.
    pub fn unordered(&mut self, x: &Packed, y: &Packed) -> Packed {
        let is_number = |it: &Packed| {
            let magnitude = |word: u32| {
                if it.bits == 16 { word & 0x7fff <= 0x7c00 } else { !f32::from_bits(word).is_nan() }
            };
            it.is_uniform && it.words[0].constant().is_some_and(magnitude)
        };
        let [x, y] = [x, y].map(|it| {
            if is_number(it) {
                Packed::uniform(imm(0), it.bits)
            } else {
                self.float("cmpne", it, it)
            }
        });
        self.logic(Op::Or, &x, &y)
    }

    pub fn compare_floats(
        &mut self,
        predicate: FloatPredicate,
        x: &Value,
        y: &Value,
    ) -> Option<Value> {
        use FloatPredicate::*;
        let (ty, x, y) =
            (Type { bits: 1, is_float: false, ..x.ty }, self.packed(x), self.packed(y));
        let mask = match predicate {
            LLVMRealOEQ => self.float("cmpeq", &x, &y),
            LLVMRealUNE => self.float("cmpne", &x, &y),
            LLVMRealOLT | LLVMRealUGE => self.float("cmplt", &x, &y),
            LLVMRealOLE | LLVMRealUGT => self.float("cmple", &x, &y),
            LLVMRealOGT | LLVMRealULE => self.float("cmpgt", &x, &y),
            LLVMRealOGE | LLVMRealULT => self.float("cmpge", &x, &y),
            LLVMRealONE | LLVMRealUEQ => {
                let (less, more) = (self.float("cmplt", &x, &y), self.float("cmpgt", &x, &y));
                self.logic(Op::Or, &less, &more)
            }
            LLVMRealUNO | LLVMRealORD => self.unordered(&x, &y),
            _ => return None,
        };
        let is_inverse = matches!(
            predicate,
            LLVMRealUGE | LLVMRealUGT | LLVMRealULE | LLVMRealULT | LLVMRealUEQ | LLVMRealORD
        );
        Some(Value::packed(ty, if is_inverse { self.invert(&mask) } else { mask }))
    }

    /// Between two f32. What becomes of a NaN is not known.
    pub fn clamp(&mut self, x: &Packed, bounds: &[Arg]) -> Packed {
        self.piecewise(&[x], |this, x| {
            this.a(instruction("clamp", 32, x[0].len()), x[0].len(), &[x[0], bounds])
        })
    }
}
