//! Conversions between types.

use super::Selector;
use super::floats::f32_constant;
use super::values::{Packed, Value};
use super::words::Words;
use crate::ir::{Arg, Code, File, imm};
use crate::source::{Opcode, Type};
use ipu_isa::{Op, csr};
use itertools::Itertools;

const TWO_TO_32: f32 = 4_294_967_296.0;

fn bounds(least: f32, most: f32) -> [Arg; 2] {
    [imm(least.to_bits()), imm(most.to_bits())]
}

impl Selector<'_> {
    pub fn convert(&mut self, opcode: Opcode, x: &Value, ty: Type) -> Option<Value> {
        use Opcode::*;
        Some(match opcode {
            LLVMBitCast if x.ty.bits == ty.bits => Value { ty, ..x.clone() },
            LLVMBitCast if x.ty.bits.min(ty.bits) > 1 && ty.bytes() >= 4 => Value::packed(
                ty,
                Packed {
                    is_uniform: ty.lanes == 1 && ty.bits == 32,
                    ..Packed::new(self.packed(x).all(ty.words()), ty.bits)
                },
            ),
            LLVMTrunc => {
                let lanes = self.extended(x, false);
                self.truncated(ty, lanes)
            }
            LLVMZExt | LLVMSExt => self.extend(x, ty, opcode == LLVMSExt),
            LLVMFPExt => Value::packed(ty, self.widen(x)),
            LLVMFPTrunc => {
                let wide = self.packed(x);
                Value::packed(ty, self.narrow(&wide, false))
            }
            LLVMSIToFP | LLVMUIToFP => {
                let wide = self.integer_to_f32(x, opcode == LLVMSIToFP);
                Value::packed(ty, if ty.bits == 16 { self.narrow(&wide, true) } else { wide })
            }
            LLVMFPToSI | LLVMFPToUI => return self.float_to_integer(x, ty, opcode == LLVMFPToSI),
            _ => return None,
        })
    }

    fn extend(&mut self, x: &Value, ty: Type, is_signed: bool) -> Value {
        let mut lanes = self.extended(x, is_signed);
        for lane in &mut lanes {
            let high = if is_signed { self.sign(lane) } else { imm(0) };
            lane.push(high);
        }
        let mut value = if is_signed || ty.bits > 32 {
            self.truncated(ty, lanes)
        } else {
            Value::lanes(ty, lanes.into_iter().map(|lane| lane[0]).collect())
        };
        // A mask becomes bools without leaving the float registers.
        if x.ty.bits == 1 && x.packed.is_some() && !is_signed && (ty.bits, ty.lanes) == (8, 4) {
            let mask = self.mask(x, 16).all(2);
            let bytes = self.a_word(Op::Sort8x8lo, &mask);
            value.packed =
                Some(Packed::new(self.a_logic(Op::And, &[bytes], &[imm(0x0101_0101)]), 8));
        }
        value
    }

    /// As f32.
    pub fn widen(&mut self, x: &Value) -> Packed {
        match self.packed(x) {
            wide if x.ty.bits == 32 => wide,
            narrow if narrow.is_uniform => {
                Packed::uniform(self.a_word(Op::F16tof32, &narrow.words[..1]), 32)
            }
            narrow => Packed::new(
                narrow
                    .words
                    .chunks(1)
                    .flat_map(|word| self.a(Op::F16v2tof32, 2, &[word]))
                    .collect(),
                32,
            ),
        }
    }

    /// From f32 to f16. An infinity might give NaN, so unless there is none it is first made
    /// finite, and saturates like any other overflow.
    pub fn narrow(&mut self, x: &Packed, is_finite: bool) -> Packed {
        let x = if is_finite { x.clone() } else { self.within(x, f32::MAX) };
        let narrow = |this: &mut Self, x: &[&[Arg]]| {
            this.a([Op::F32tof16, Op::F32v2tof16][x[0].len() - 1], 1, x)
        };
        Packed { bits: 16, ..self.piecewise(&[&x], narrow) }
    }

    /// Clamps f32 to ±`bound`, and keeps a NaN.
    pub fn within(&mut self, x: &Packed, bound: f32) -> Packed {
        let (bounded, nans) =
            (self.clamp(x, &bounds(-bound, bound)), self.unordered(x, &f32_constant(0.0)));
        self.logic(Op::Or, &bounded, &nans)
    }

    fn integer_to_f32(&mut self, x: &Value, is_signed: bool) -> Packed {
        if x.ty.bits == 64 {
            let lanes = self
                .extended(x, is_signed)
                .into_iter()
                .map(|lane| self.long_to_f32(&lane, is_signed));
            return Packed { is_uniform: x.ty.lanes == 1, ..Packed::new(lanes.collect(), 32) };
        }
        let words = if x.ty.bits == 32 {
            x.clone()
        } else {
            self.extend(x, Type { bits: 32, ..x.ty }, is_signed)
        };
        let words = self.packed(&words);
        self.wordwise(if is_signed { Op::F32fromi32 } else { Op::F32fromui32 }, &[&words], None)
    }

    /// Converts the top 32 bits that count, with the last one set if any below are, and so rounds once.
    fn long_to_f32(&mut self, x: &[Arg], is_signed: bool) -> Arg {
        let sign = if is_signed { self.sign(x) } else { imm(0) };
        let [low, high] = self.with_sign(x, sign)[..] else { unreachable!("it has two words") };
        let odd = self.m(Op::Or, high, imm(1));
        let odd = self.m_register(odd);
        let zeros = self.emit(Code::Op(Op::Clz), (File::M, 1), &[odd]).into();
        let (halved, rest) = (self.m(Op::Shr, low, imm(1)), self.m(Op::Sub, imm(31), zeros));
        let lost = self.m(Op::Shl, low, zeros);
        let parts = [
            self.m(Op::Shl, high, zeros),
            self.m(Op::Shr, halved, rest),
            self.m(Op::Cmpne, lost, imm(0)),
        ];
        let top = parts.into_iter().reduce(|a, b| self.m(Op::Or, a, b)).expect("there are three");
        let exponent = self.m(Op::Sub, imm(127 + 32), zeros);
        let (top, exponent) = (self.choose(high, top, low), self.choose(high, exponent, imm(127)));
        let (size, sign) = (self.m(Op::Shl, exponent, imm(23)), self.m(Op::Shl, sign, imm(31)));
        let factor = self.m(Op::Or, size, sign);
        let [top, factor] = [top, factor].map(|word| self.m_to_a(word));
        let rounded = self.a_word(Op::F32fromui32, &[top]);
        self.a_word(Op::F32mul, &[rounded, factor])
    }

    /// Drops the fraction, saturates, and gives 0 for NaN. The chip's own instruction meets only
    /// whole numbers that are in range.
    pub fn float_to_integer(&mut self, x: &Value, ty: Type, is_signed: bool) -> Option<Value> {
        let x = self.widen(x);
        let nans = self.unordered(&x, &f32_constant(0.0));
        let numbers = self.logic(Op::Andc, &x, &nans);
        let whole = self.wordwise(Op::F32int, &[&numbers], Some(csr::ROUND_TO_ZERO));
        let limit = 2f32.powi((ty.bits - u32::from(is_signed)) as i32);
        let (least, too_large) = (
            if is_signed { -limit } else { 0.0 },
            self.float("cmpge", &whole, &f32_constant(limit)),
        );
        match (ty.bits, is_signed) {
            (32, _) => {
                let bounded = self.clamp(&whole, &bounds(least, limit.next_down()));
                let words = self.wordwise(
                    if is_signed { Op::F32toi32 } else { Op::F32toui32 },
                    &[&bounded],
                    None,
                );
                // The largest f32 in range lacks only low bits of the largest integer.
                let low_bits = self.logic(Op::And, &too_large, &Packed::uniform(imm(0xff), 32));
                Some(Value::packed(ty, self.logic(Op::Or, &words, &low_bits)))
            }
            (64, true) => {
                let bounded = self.clamp(&whole, &bounds(least, limit));
                let size = self.logic(Op::Andc, &bounded, &Self::signs(32));
                let scaled = self.float("mul", &size, &f32_constant(1.0 / TWO_TO_32));
                let high = self.wordwise(Op::F32int, &[&scaled], Some(csr::ROUND_TO_ZERO));
                let above = self.float("mul", &high, &f32_constant(TWO_TO_32));
                let low = self.float("sub", &size, &above);
                let [low, high] =
                    [low, high].map(|part| self.wordwise(Op::F32toui32, &[&part], None));
                let lane = |lane: usize| -> Words {
                    let [low, high, float, too_large] =
                        [&low, &high, &bounded, &too_large].map(|it| {
                            let word = self.element(it, lane);
                            self.a_to_m(word)
                        });
                    let sign = self.sign(&[float]);
                    let signed = self.with_sign(&[low, high], sign);
                    self.add(&signed, &[too_large; 2])
                };
                Some(Value::lanes(ty, (0..ty.lanes).flat_map(lane).collect_vec()))
            }
            _ => None,
        }
    }
}
