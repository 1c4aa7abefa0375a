//! Integer arithmetic, a lane at a time. A lane is one word, or two with the low one first.

use super::Selector;
use super::values::{Packed, Value, low_ones};
use super::words::{ONES, Words};
use crate::ir::{Arg, Code, Edge, End, File, imm};
use crate::source::{IntPredicate, Opcode, Type};
use ipu_isa::Op;
use itertools::Itertools;

impl Selector<'_> {
    /// The lanes of a value, each filling its words. `is_signed` says with what.
    pub fn extended(&mut self, value: &Value, is_signed: bool) -> Vec<Words> {
        let spare = imm(if is_signed { 32u32.saturating_sub(value.ty.bits) } else { 0 });
        let mut lanes = self.lanes(value);
        for lane in &mut lanes {
            let raised = self.m(Op::Shl, *lane, spare);
            *lane = self.m(Op::Shrs, raised, spare);
        }
        lanes.chunks(value.ty.bits.div_ceil(32) as usize).map(<[Arg]>::to_vec).collect()
    }

    /// A value of the low bits of these lanes.
    pub fn truncated(&mut self, ty: Type, lanes: Vec<Words>) -> Value {
        let words =
            lanes.into_iter().flat_map(|lane| lane.into_iter().take(ty.bits.div_ceil(32) as usize));
        Value::lanes(ty, words.map(|word| self.m(Op::And, word, imm(low_ones(ty.bits)))).collect())
    }

    /// Applies `each` to the lanes of two values. `None` if it gives that.
    pub fn lanewise(
        &mut self,
        (x, y, is_signed): (&Value, &Value, bool),
        each: impl Fn(&mut Self, &[Arg], &[Arg]) -> Option<Words>,
    ) -> Option<Value> {
        let pairs = self.extended(x, is_signed).into_iter().zip(self.extended(y, is_signed));
        let lanes = pairs.map(|(x, y)| each(self, &x, &y)).collect::<Option<_>>()?;
        Some(self.truncated(x.ty, lanes))
    }

    pub fn integer_arithmetic(&mut self, opcode: Opcode, x: &Value, y: &Value) -> Option<Value> {
        use Opcode::*;
        let is_signed = matches!(opcode, LLVMAShr | LLVMSDiv | LLVMSRem);
        match opcode {
            LLVMAnd => return self.bitwise(Op::And, x, y),
            LLVMOr => return self.bitwise(Op::Or, x, y),
            LLVMXor => return self.bitwise(Op::Xor, x, y),
            _ => {}
        }
        self.lanewise((x, y, is_signed), |this, x, y| match opcode {
            LLVMAdd => Some(this.add(x, y)),
            LLVMSub => Some(this.subtract(x, y)),
            LLVMMul => Some(this.multiply(x, y)),
            LLVMShl => this.shift(Op::Shl, x, y[0]),
            LLVMLShr => this.shift(Op::Shr, x, y[0]),
            LLVMAShr => this.shift(Op::Shrs, x, y[0]),
            LLVMSDiv | LLVMUDiv => Some(this.divide(x, y, is_signed)),
            LLVMSRem | LLVMURem => {
                let quotient = this.divide(x, y, is_signed);
                let whole = this.multiply(&quotient, y);
                Some(this.subtract(x, &whole))
            }
            _ => None,
        })
    }

    /// In each form that both operands have.
    pub fn bitwise(&mut self, op: Op, x: &Value, y: &Value) -> Option<Value> {
        let bits = x.packed.as_ref().or(y.packed.as_ref()).map(|packed| packed.bits);
        let packed = bits.filter(|_| x.is_packed() && y.is_packed()).map(|bits| {
            let [x, y] = [x, y]
                .map(|it| if it.ty.bits == 1 { self.mask(it, bits) } else { self.packed(it) });
            match op {
                Op::Xor if y.is_uniform && y.words[0] == imm(ONES) => self.invert(&x),
                Op::Xor => {
                    let (either, both) = (self.logic(Op::Or, &x, &y), self.logic(Op::And, &x, &y));
                    self.logic(Op::Andc, &either, &both)
                }
                _ => self.logic(op, &x, &y),
            }
        });
        let lanes = (packed.is_none() || x.lanes.is_some() && y.lanes.is_some()).then(|| {
            self.lanes(x).into_iter().zip(self.lanes(y)).map(|(x, y)| self.m(op, x, y)).collect()
        });
        Some(Value { ty: x.ty, lanes, packed, offset: 0 })
    }

    pub fn add(&mut self, x: &[Arg], y: &[Arg]) -> Words {
        let low = self.m(Op::Add, x[0], y[0]);
        let ([_, x_high], [_, y_high]) = (x, y) else { return vec![low] };
        let (carry, high) = (self.m(Op::Cmpult, low, x[0]), self.m(Op::Add, *x_high, *y_high));
        vec![low, self.m(Op::Add, high, carry)]
    }

    pub fn subtract(&mut self, x: &[Arg], y: &[Arg]) -> Words {
        let low = self.m(Op::Sub, x[0], y[0]);
        let ([_, x_high], [_, y_high]) = (x, y) else { return vec![low] };
        let (borrow, high) = (self.m(Op::Cmpult, x[0], y[0]), self.m(Op::Sub, *x_high, *y_high));
        vec![low, self.m(Op::Sub, high, borrow)]
    }

    /// The chip gives only the low word of a product, so the high one is put together from halves.
    fn multiply(&mut self, x: &[Arg], y: &[Arg]) -> Words {
        let low = self.m(Op::Mul, x[0], y[0]);
        let (&[x_low, x_high], &[y_low, y_high]) = (x, y) else { return vec![low] };
        let halves = |this: &mut Self, word| {
            [this.m(Op::And, word, imm(0xffff)), this.m(Op::Shr, word, imm(16))]
        };
        let multiply_add = |this: &mut Self, a, b, sum| {
            let product = this.m(Op::Mul, a, b);
            this.m(Op::Add, product, sum)
        };
        let ([a, b], [c, d]) = (halves(self, x_low), halves(self, y_low));
        let least = self.m(Op::Mul, a, c);
        let [_, carry] = halves(self, least);
        let first = multiply_add(self, b, c, carry);
        let [kept, carry] = halves(self, first);
        let second = multiply_add(self, a, d, kept);
        let [_, last_carry] = halves(self, second);
        let carries = self.m(Op::Add, carry, last_carry);
        let terms = [(b, d), (x_low, y_high), (x_high, y_low)];
        vec![low, terms.into_iter().fold(carries, |sum, (a, b)| multiply_add(self, a, b, sum))]
    }

    /// `None` for two words by an amount that is not known.
    fn shift(&mut self, op: Op, x: &[Arg], amount: Arg) -> Option<Words> {
        let &[low, high] = x else { return Some(vec![self.m(op, x[0], amount)]) };
        let ((source, target), [forth, back]) = match op {
            Op::Shl => ((low, high), [Op::Shl, Op::Shr]),
            _ => ((high, low), [Op::Shr, Op::Shl]),
        };
        let mut words = match amount.constant()? {
            0 => vec![target, source],
            bits @ ..32 => {
                let (own, entering) =
                    (self.m(forth, target, imm(bits)), self.m(back, source, imm(32 - bits)));
                vec![self.m(Op::Or, own, entering), self.m(op, source, imm(bits))]
            }
            bits => {
                let fill = if op == Op::Shrs { self.sign(x) } else { imm(0) };
                vec![self.m(op, source, imm(bits % 32)), fill]
            }
        };
        if op == Op::Shl {
            words.reverse();
        }
        Some(words)
    }

    /// All ones if it is negative.
    pub fn sign(&mut self, x: &[Arg]) -> Arg {
        self.m(Op::Shrs, x[x.len() - 1], imm(31))
    }

    /// Its negation where `sign` is all ones.
    pub fn with_sign(&mut self, x: &[Arg], sign: Arg) -> Words {
        let flipped = x.iter().map(|&word| self.m(Op::Xor, word, sign)).collect_vec();
        self.subtract(&flipped, &vec![sign; x.len()])
    }

    /// The chip cannot divide integers. This is long division in a loop, a bit a trip, so its time
    /// does not depend on the operands.
    fn divide(&mut self, x: &[Arg], y: &[Arg], is_signed: bool) -> Words {
        let size = x.len();
        let [x_sign, y_sign] = [x, y].map(|it| if is_signed { self.sign(it) } else { imm(0) });
        let (dividend, divisor) = (self.with_sign(x, x_sign), self.with_sign(y, y_sign));
        let first = [&[imm(32 * size as u32 - 1)], &dividend[..], &vec![imm(0); size]].concat();
        let args = first.into_iter().map(|word| self.m_register(word)).collect();
        let body = self.function.blocks.len();
        self.block().end = End::Jump(Edge { to: body, args });

        self.start_block("divide");
        let parameters = (0..=2 * size).map(|_| self.function.new_value(File::M, 1)).collect_vec();
        let words = parameters.iter().map(|&reg| Arg::from(reg)).collect_vec();
        self.block().parameters = parameters;
        let (left, (bits, remainder)) = (words[0], words[1..].split_at(size));
        // The dividend leaves `bits` at the top as the quotient enters at the bottom.
        let shift_in = |this: &mut Self, x: &[Arg], bit| {
            let mut shifted = this.shift(Op::Shl, x, imm(1)).expect("the amount is known");
            shifted[0] = this.m(Op::Or, shifted[0], bit);
            shifted
        };
        let top = self.m(Op::Shr, bits[size - 1], imm(31));
        let overflow =
            if is_signed { imm(0) } else { self.m(Op::Shr, remainder[size - 1], imm(31)) };
        let remainder = shift_in(self, remainder, top);
        let is_less = self.is_less(&remainder, &divisor, false);
        let is_less = self.m(Op::Andc, is_less, overflow);
        let fits = self.m(Op::Add, is_less, imm(ONES));
        let taken = divisor.iter().map(|&word| self.m(Op::And, word, fits)).collect_vec();
        let (remainder, inverse) =
            (self.subtract(&remainder, &taken), shift_in(self, bits, is_less));
        let fewer = self.emit(Code::Op(Op::Add), (File::M, 1), &[left, imm(ONES)]);
        let again =
            Edge { to: body, args: [&[fewer.into()], &inverse[..], &remainder[..]].concat() };
        self.block().end = End::Branch(left, [Edge { to: body + 1, args: Vec::new() }, again]);

        self.start_block("divided");
        let quotient = inverse.iter().map(|&word| self.m(Op::Xnor, word, imm(0))).collect_vec();
        let sign = self.m(Op::Xor, x_sign, y_sign);
        self.with_sign(&quotient, sign)
    }

    pub fn is_less(&mut self, x: &[Arg], y: &[Arg], is_signed: bool) -> Arg {
        let op = if is_signed { Op::Cmpslt } else { Op::Cmpult };
        let (&[x_low, x_high], &[y_low, y_high]) = (x, y) else { return self.m(op, x[0], y[0]) };
        let (by_high, by_low) = (self.m(op, x_high, y_high), self.m(Op::Cmpult, x_low, y_low));
        let is_tied = self.m(Op::Cmpeq, x_high, y_high);
        self.choose(is_tied, by_low, by_high)
    }

    pub fn compare_integers(&mut self, predicate: IntPredicate, x: &Value, y: &Value) -> Value {
        use IntPredicate::*;
        let is_signed = matches!(predicate, LLVMIntSLT | LLVMIntSLE | LLVMIntSGT | LLVMIntSGE);
        let pairs = self.extended(x, is_signed).into_iter().zip(self.extended(y, is_signed));
        let lane = |(x, y): (Words, Words)| match predicate {
            LLVMIntEQ | LLVMIntNE => {
                let [test, both] =
                    if predicate == LLVMIntEQ { [Op::Cmpeq, Op::And] } else { [Op::Cmpne, Op::Or] };
                let words = x.iter().zip(y).map(|(&x, y)| self.m(test, x, y)).collect_vec();
                words.into_iter().reduce(|a, b| self.m(both, a, b)).expect("a lane has a word")
            }
            LLVMIntSLT | LLVMIntULT => self.is_less(&x, &y, is_signed),
            LLVMIntSGT | LLVMIntUGT => self.is_less(&y, &x, is_signed),
            _ => {
                let (x, y) =
                    if matches!(predicate, LLVMIntSGE | LLVMIntUGE) { (x, y) } else { (y, x) };
                let fails = self.is_less(&x, &y, is_signed);
                self.m(Op::Cmpeq, fails, imm(0))
            }
        };
        let lanes = Some(pairs.map(lane).collect());
        // Four bytes, widened, are f16 subnormals, and one instruction compares those with zero.
        let packed = match (&x.packed, predicate) {
            (Some(bytes), LLVMIntEQ | LLVMIntNE)
                if x.ty.bits == 8 && x.ty.lanes == 4 && y.is_zero() =>
            {
                let halves = [Op::Shuf8x8lo, Op::Shuf8x8hi]
                    .map(|op| self.a_word(op, &[bytes.words[0], imm(0)]));
                let op = if predicate == LLVMIntEQ { Op::F16v4cmpeq } else { Op::F16v4cmpne };
                Some(Packed::new(self.a(op, 2, &[&halves, &[imm(0); 2]]), 16))
            }
            _ => None,
        };
        Value { ty: Type { bits: 1, ..x.ty }, lanes, packed, offset: 0 }
    }

    /// The larger of each two lanes, or the smaller.
    pub fn extreme(&mut self, op: Op, operands: (&Value, &Value, bool)) -> Option<Value> {
        let is_signed = operands.2;
        self.lanewise(operands, |this, x, y| {
            if is_signed && x.len() == 1 {
                return Some(vec![this.m(op, x[0], y[0])]);
            }
            let (is_less, [yes, no]) =
                (this.is_less(x, y, is_signed), if op == Op::Min { [x, y] } else { [y, x] });
            Some(yes.iter().zip(no).map(|(&yes, &no)| this.choose(is_less, yes, no)).collect())
        })
    }
}
