//! The forms in which the chip can hold an LLVM value, and the ways from one to another.

use super::Selector;
use super::words::{ONES, Words};
use crate::ir::{Arg, Code, File, imm};
use crate::source::Type;
use ipu_isa::Op;
use itertools::Itertools;

const F16_INFINITY: u64 = 0x7c00;

/// A value in one form or in both. A form that is never used costs nothing in the end.
#[derive(Clone)]
pub(super) struct Value {
    pub ty: Type,
    /// In integer registers: a word for each lane, extended with zeros, or two for 64 bits.
    pub lanes: Option<Words>,
    pub packed: Option<Packed>,
    /// Bytes that a pointer still has to be moved by.
    pub offset: i32,
}

/// In float registers, with the lanes side by side. A truth is a lane of ones.
#[derive(Clone)]
pub(super) struct Packed {
    pub words: Words,
    /// Of a lane.
    pub bits: u32,
    /// Whether the first word stands for all, and has one value in each of its lanes.
    pub is_uniform: bool,
    /// The uniform word of each lane, if it was put together from those.
    pub elements: Option<Words>,
}

impl Packed {
    pub fn new(words: Words, bits: u32) -> Self {
        Self { words, bits, is_uniform: false, elements: None }
    }

    pub fn uniform(word: Arg, bits: u32) -> Self {
        Self { is_uniform: true, ..Self::new(vec![word], bits) }
    }

    pub fn all(&self, words: usize) -> Words {
        if self.is_uniform { vec![self.words[0]; words] } else { self.words.clone() }
    }
}

impl Value {
    pub fn lanes(ty: Type, lanes: Words) -> Self {
        Self { ty, lanes: Some(lanes), packed: None, offset: 0 }
    }

    pub fn packed(ty: Type, packed: Packed) -> Self {
        Self { ty, lanes: None, packed: Some(packed), offset: 0 }
    }

    pub fn word(word: Arg) -> Self {
        Self::lanes(Type::WORD, vec![word])
    }

    /// The chip's f16 has no infinity, so that becomes the largest value.
    pub fn constant(ty: Type, lanes: &[u64]) -> Self {
        let is_infinite = |bits: u64| ty.is_float && ty.bits == 16 && bits & 0x7fff == F16_INFINITY;
        let finite = lanes.iter().map(|&bits| bits - u64::from(is_infinite(bits)));
        let words = finite.flat_map(|bits| {
            [bits as u32, (bits >> 32) as u32].into_iter().take(ty.bits.div_ceil(32) as usize)
        });
        Self::lanes(ty, words.map(imm).collect())
    }

    pub fn is_constant(&self) -> bool {
        self.lanes.as_ref().is_some_and(|lanes| lanes.iter().all(|word| word.constant().is_some()))
    }

    pub fn is_zero(&self) -> bool {
        self.lanes.as_ref().is_some_and(|lanes| lanes.iter().all(|&word| word == imm(0)))
    }

    /// Its first word, if that is a constant.
    pub fn number(&self) -> Option<usize> {
        self.lanes.as_ref()?[0].constant().map(|word| word as usize)
    }

    /// Whether it is in the float registers, or can be put there for nothing.
    pub fn is_packed(&self) -> bool {
        self.packed.is_some() || self.is_constant()
    }
}

pub(super) fn low_ones(bits: u32) -> u32 {
    ONES >> (32 - bits.min(32))
}

impl Selector<'_> {
    pub fn lanes(&mut self, value: &Value) -> Words {
        match (&value.lanes, &value.packed) {
            (Some(lanes), _) if value.offset != 0 => {
                let bytes = imm(value.offset as u32);
                let added = if i16::try_from(value.offset).is_ok() {
                    bytes
                } else {
                    self.m_register(bytes)
                };
                let base = self.m_register(lanes[0]);
                vec![self.emit(Code::Index, (File::M, 1), &[base, added, bytes, imm(1)]).into()]
            }
            (Some(lanes), _) => lanes.clone(),
            (None, packed) => {
                let packed = packed.as_ref().expect("a value has a form");
                let (bits, count) =
                    (packed.bits.min(32), value.ty.lanes * packed.bits.div_ceil(32) as usize);
                let words = packed.all((count * bits as usize).div_ceil(32));
                let lane = |lane: usize| {
                    let place = if packed.is_uniform { 0 } else { lane as u32 * bits };
                    let word = self.a_to_m(words[place as usize / 32]);
                    let low = self.m(Op::Shr, word, imm(place % 32));
                    self.m(Op::And, low, imm(low_ones(value.ty.bits)))
                };
                (0..count).map(lane).collect()
            }
        }
    }

    /// Lanes of so many bits, side by side in integer registers.
    pub fn pack_words(&mut self, lanes: &[Arg], bits: u32) -> Words {
        let word = |lanes: &[Arg]| {
            let lanes =
                lanes.iter().copied().cycle().take(32 / bits.min(32) as usize).collect_vec();
            let constants = lanes.iter().rev().try_fold(0u64, |high, lane| {
                Some(high << bits.min(32) | u64::from(lane.constant()? & low_ones(bits)))
            });
            match (constants, &lanes[..]) {
                (Some(word), _) => imm(word as u32),
                (_, &[a, b, c, d]) => {
                    let [low, high] = [self.m(Op::Shuf8x8lo, a, b), self.m(Op::Shuf8x8lo, c, d)];
                    self.m(Op::Sort4x16lo, low, high)
                }
                (_, &[low, high]) => self.m(Op::Sort4x16lo, low, high),
                _ => lanes[0],
            }
        };
        lanes.chunks(32 / bits.min(32) as usize).map(word).collect()
    }

    fn pack(&mut self, lanes: &[Arg], bits: u32) -> Packed {
        let words =
            self.pack_words(lanes, bits).into_iter().map(|word| self.m_to_a(word)).collect();
        Packed { is_uniform: lanes.iter().all_equal(), ..Packed::new(words, bits) }
    }

    /// For any type but truths.
    pub fn packed(&mut self, value: &Value) -> Packed {
        value.packed.clone().unwrap_or_else(|| {
            let lanes = self.lanes(value);
            self.pack(&lanes, value.ty.bits)
        })
    }

    /// Truths, as lanes of 16 or 32 bits.
    pub fn mask(&mut self, truths: &Value, bits: u32) -> Packed {
        match &truths.packed {
            Some(mask) if mask.is_uniform || mask.bits == bits => Packed { bits, ..mask.clone() },
            Some(mask) if bits == 16 => {
                let narrowed = mask
                    .words
                    .chunks(2)
                    .map(|two| self.a_word(Op::Sort4x16lo, &[two[0], two[two.len() - 1]]));
                Packed::new(narrowed.collect(), bits)
            }
            Some(mask) => Packed::new(
                (0..truths.ty.lanes).map(|lane| self.element(mask, lane)).collect(),
                bits,
            ),
            None => {
                let lanes = self
                    .lanes(truths)
                    .into_iter()
                    .map(|lane| self.m(Op::Sub, imm(0), lane))
                    .collect_vec();
                self.pack(&lanes, bits)
            }
        }
    }

    /// A lane of 16 or 32 bits, as a uniform word.
    pub fn element(&mut self, packed: &Packed, lane: usize) -> Arg {
        match (&packed.elements, packed.bits) {
            _ if packed.is_uniform => packed.words[0],
            (Some(elements), _) => elements[lane],
            (_, 16) => self
                .a_word([Op::Sort4x16lo, Op::Sort4x16hi][lane % 2], &[packed.words[lane / 2]; 2]),
            _ => packed.words[lane],
        }
    }

    /// A value whose lanes are these lanes of others.
    pub fn gather(&mut self, ty: Type, picks: &[(&Value, usize)]) -> Value {
        if !ty.is_float {
            let size = ty.bits.div_ceil(32) as usize;
            let lanes = picks
                .iter()
                .flat_map(|&(from, lane)| self.lanes(from)[lane * size..][..size].to_vec());
            return Value::lanes(ty, lanes.collect());
        }
        let element = |&(from, lane): &(&Value, usize)| {
            let packed = self.packed(from);
            self.element(&packed, lane)
        };
        let elements = picks.iter().map(element).collect_vec();
        let packed = match ty.bits {
            _ if elements.iter().all_equal() => Packed::uniform(elements[0], ty.bits),
            16 => {
                let words = elements
                    .chunks(2)
                    .map(|two| self.a_word(Op::Sort4x16lo, &[two[0], two[two.len() - 1]]));
                Packed {
                    words: words.collect(),
                    bits: 16,
                    is_uniform: false,
                    elements: Some(elements),
                }
            }
            bits => Packed::new(elements, bits),
        };
        Value::packed(ty, packed)
    }

    /// Applies `each` to the pairs of some operands, or just once if all are uniform.
    pub fn piecewise(
        &mut self,
        operands: &[&Packed],
        mut each: impl FnMut(&mut Self, &[&[Arg]]) -> Words,
    ) -> Packed {
        let words = operands.iter().filter(|it| !it.is_uniform).map(|it| it.words.len()).max();
        let all = operands.iter().map(|it| it.all(words.unwrap_or(1))).collect_vec();
        let mut result = Vec::new();
        for piece in 0..all[0].len().div_ceil(2) {
            let pieces = all.iter().filter_map(|words| words.chunks(2).nth(piece)).collect_vec();
            result.extend(each(self, &pieces));
        }
        Packed { is_uniform: words.is_none(), ..Packed::new(result, operands[0].bits) }
    }

    /// `and`, `andc` or `or`.
    pub fn logic(&mut self, op: Op, x: &Packed, y: &Packed) -> Packed {
        self.piecewise(&[x, y], |this, pieces| this.a_logic(op, pieces[0], pieces[1]))
    }

    pub fn invert(&mut self, x: &Packed) -> Packed {
        self.piecewise(&[x], |this, x| this.a([Op::Not, Op::Not64][x[0].len() - 1], x[0].len(), x))
    }

    pub fn select(&mut self, condition: &Value, yes: &Value, no: &Value) -> Value {
        let ty = yes.ty;
        let all_packed = condition.packed.is_some() && yes.is_packed() && no.is_packed();
        if ty.is_float || all_packed && [16, 32].contains(&ty.bits) {
            let (mask, yes, no) =
                (self.mask(condition, ty.bits), self.packed(yes), self.packed(no));
            let (kept, others) =
                (self.logic(Op::And, &yes, &mask), self.logic(Op::Andc, &no, &mask));
            return Value::packed(ty, self.logic(Op::Or, &kept, &others));
        }
        let (conditions, yes, no) = (self.lanes(condition), self.lanes(yes), self.lanes(no));
        let word = |word: usize| {
            self.choose(conditions[word * conditions.len() / yes.len()], yes[word], no[word])
        };
        Value::lanes(ty, (0..yes.len()).map(word).collect())
    }
}
