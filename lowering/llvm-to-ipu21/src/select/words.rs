//! Instructions on single words and pairs. A word may be a constant until an instruction needs it
//! in a register.

use super::Selector;
use crate::ir::{Arg, Code, File, MZERO, Place, imm};
use crate::timing::fold;
use ipu_isa::{Instruction, Op, Operand};
use smallvec::SmallVec;

pub(super) type Words = Vec<Arg>;

/// What `setzi` can give.
const SMALL: u32 = 1 << 20;
pub(super) const ONES: u32 = u32::MAX;

impl Selector<'_> {
    /// Large constants are loaded from the table: one instruction, and in the lane that floats leave idle.
    fn load_constant(&mut self, file: File, words: &[u32]) -> Arg {
        let (pool, start, size) = (&mut self.unit.constants, self.options.table_words, words.len());
        let is_here =
            |&at: &usize| (start + at).is_multiple_of(size) && pool[at..].starts_with(words);
        let at = (0..pool.len()).find(is_here).unwrap_or_else(|| {
            pool.resize((start + pool.len()).next_multiple_of(size) - start, 0);
            pool.extend(words);
            pool.len() - size
        });
        let (op, offset) =
            (if size == 1 { Op::Ld32 } else { Op::Ld64 }, imm(((start + at) / size) as u32));
        self.emit_at(
            Place::Constant,
            Code::Op(op),
            (file, size as u8),
            &[self.table(), MZERO, offset],
        )
        .into()
    }

    fn register(&mut self, file: File, word: Arg, zero: Operand) -> Arg {
        match word.constant() {
            None => word,
            Some(0) => Arg::Fixed(zero),
            Some(..SMALL) => {
                self.emit_at(Place::Constant, Code::Op(Op::Setzi), (file, 1), &[word]).into()
            }
            Some(value) => self.load_constant(file, &[value]),
        }
    }

    pub fn m_register(&mut self, word: Arg) -> Arg {
        self.register(File::M, word, Operand::MZERO)
    }

    /// One word or two, in the float file.
    pub fn a_piece(&mut self, words: &[Arg]) -> Arg {
        let &[low, high] = words else { return self.register(File::A, words[0], Operand::AZERO) };
        match (low.constant().zip(high.constant()), low.reg()) {
            (Some((0, 0)), _) => Arg::Fixed(Operand::AZEROS),
            (Some((low, high)), _) => self.load_constant(File::A, &[low, high]),
            (_, Some(reg)) if reg.first == 0 && high == reg.word(1).into() => {
                self.function.values[reg.index()].into()
            }
            _ => {
                let halves = [self.a_piece(&[low]), self.a_piece(&[high])];
                self.emit(Code::Join, (File::A, 2), &halves).into()
            }
        }
    }

    /// An instruction of two integer operands.
    pub fn m(&mut self, op: Op, x: Arg, y: Arg) -> Arg {
        use Op::*;
        let commutes = matches!(op, Add | Mul | And | Or | Xor | Max | Min | Cmpeq | Cmpne);
        let (x, y) = if commutes && x.constant().is_some() { (y, x) } else { (x, y) };
        match (op, x.constant(), y.constant()) {
            (_, Some(_), Some(_)) if let Some(folded) = fold(op, x, y) => return folded,
            (Add | Sub | Or | Xor | Andc | Shl | Shr | Shrs, _, Some(0))
            | (Mul, _, Some(1))
            | (And, _, Some(ONES)) => return x,
            (Mul | And, _, Some(0)) => return y,
            (Sub, _, Some(y)) => return self.m(Add, x, imm(y.wrapping_neg())),
            _ => {}
        }
        let as_operand = |word: Arg| {
            word.constant().map_or(Operand::M(0), |it| Operand::Imm((it as i32).into()))
        };
        let inputs = match Instruction::new(op, &[Operand::M(0), as_operand(x), as_operand(y)]) {
            Ok(_) => [x, y],
            Err(_) => [self.m_register(x), self.m_register(y)],
        };
        self.emit(Code::Op(op), (File::M, 1), &inputs).into()
    }

    /// `yes` unless `condition` is zero.
    pub fn choose(&mut self, condition: Arg, yes: Arg, no: Arg) -> Arg {
        match condition.constant() {
            _ if yes == no => yes,
            Some(known) => [yes, no][usize::from(known == 0)],
            None => {
                let inputs = [condition, self.m_register(yes), self.m_register(no)];
                self.emit(Code::Choose, (File::M, 1), &inputs).into()
            }
        }
    }

    /// An instruction of the aux lane, with a result of so many words. Each input is a piece.
    pub fn a(&mut self, op: Op, words: usize, inputs: &[&[Arg]]) -> Words {
        let inputs: SmallVec<[Arg; 3]> = inputs.iter().map(|piece| self.a_piece(piece)).collect();
        self.a_on_registers(op, words, &inputs)
    }

    pub fn a_on_registers(&mut self, op: Op, words: usize, inputs: &[Arg]) -> Words {
        let result = self.emit(Code::Op(op), (File::A, words as u8), inputs);
        (0..words).map(|word| result.word(word).into()).collect()
    }

    /// The same, on single words.
    pub fn a_word(&mut self, op: Op, inputs: &[Arg]) -> Arg {
        self.a(op, 1, &inputs.chunks(1).collect::<Vec<_>>())[0]
    }

    /// `and`, `andc` or `or` of two pieces of one size.
    pub fn a_logic(&mut self, op: Op, x: &[Arg], y: &[Arg]) -> Words {
        let is = |piece: &[Arg], value| piece.iter().all(|word| word.constant() == Some(value));
        let wide = match op {
            Op::And if is(x, 0) || is(y, ONES) => return x.into(),
            Op::And if is(y, 0) || is(x, ONES) => return y.into(),
            Op::Andc if is(x, 0) || is(y, 0) => return x.into(),
            Op::Or if is(y, 0) => return x.into(),
            Op::Or if is(x, 0) => return y.into(),
            Op::And => Op::And64,
            Op::Andc => Op::Andc64,
            _ => Op::Or64,
        };
        self.a(if x.len() == 2 { wide } else { op }, x.len(), &[x, y])
    }

    pub fn a_to_m(&mut self, word: Arg) -> Arg {
        word.reg().map_or(word, |_| self.emit(Code::Op(Op::Atom), (File::M, 1), &[word]).into())
    }

    pub fn m_to_a(&mut self, word: Arg) -> Arg {
        word.constant().map_or_else(|| self.emit(Code::Copy, (File::A, 1), &[word]).into(), imm)
    }
}
