//! An exchange program's words, once its buffers have addresses.

use super::Program;
use super::program::{Kind, Piece};
use super::timeline::{Control, Place};
use ipu_isa::{Instruction, Issue, Op, Operand};

/// A word of a program that holds the address of something to send.
#[derive(Clone, Copy, Debug)]
pub struct SourceWord {
    /// Its place among the words.
    pub index: u32,
    /// The move whose source that is.
    pub of_move: usize,
    /// Whether it grows by two for each byte that the source moves, and not by one.
    pub is_doubled: bool,
}

impl Program {
    /// In order.
    pub fn source_words(&self) -> impl Iterator<Item = SourceWord> {
        let indexed = self.pieces.iter().scan(0, |index, piece| {
            Some((std::mem::replace(index, *index + piece.words() as u32), piece))
        });
        indexed.filter_map(|(index, piece)| {
            let sends =
                piece.sends.filter(|_| matches!(piece.kind, Kind::Start | Kind::SetBoth(..)))?;
            // The field starts at bit 3, and counts items.
            Some(SourceWord {
                index,
                of_move: sends.place.of_move as usize,
                is_doubled: sends.item_bytes < 8,
            })
        })
    }

    /// `addresses` has each move's source and destination, from the base registers.
    pub fn words(&self, addresses: &[(u32, u32)]) -> Result<Vec<u32>, String> {
        let mut words = Vec::with_capacity(self.bytes() as usize / 4);
        for piece in &self.pieces {
            words.extend(Issue::Solo(instruction(piece, addresses)?).encode());
        }
        let back = Instruction::new(Op::Br, &[Operand::LINK]).expect("it takes a register");
        words.resize(self.bytes() as usize / 4, back.encode());
        Ok(words)
    }
}

fn instruction(piece: &Piece, addresses: &[(u32, u32)]) -> Result<Instruction, String> {
    let at = |base: u32, place: Place| i64::from(base) + i64::from(place.offset);
    let pointer = |place: Place| at(addresses[place.of_move as usize].1, place) / 4;
    let (from, route) = piece.sends.map_or((0, 0), |it| {
        let address = at(addresses[it.place.of_move as usize].0, it.place);
        (address / i64::from(it.item_bytes), it.route.into())
    });
    let count = piece.cycles - 1;
    let new = |op, operands: &[i64]| {
        let operands: Vec<_> = operands.iter().map(|&it| Operand::Imm(it)).collect();
        Instruction::new(op, &operands).map_err(|why| why.to_string())
    };
    match (piece.kind, piece.sends) {
        (Kind::GoOn, None) => new(Op::Delay, &[count]),
        (Kind::GoOn, Some(_)) => new(Op::Sendoff, &[count, 0, route]),
        (Kind::Start, _) => new(Op::Send, &[count, from, route]),
        (Kind::SetBoth(source, place), _) => {
            new(Op::Sendpicp, &[count, from, route, 0, source.into(), pointer(place)])
        }
        (Kind::Set(control), sends) => {
            let (selector, value) = match control {
                Control::Source(tile) => (0, tile.into()),
                Control::PairedSource(tile) => (1, tile.into()),
                Control::Pointer(place) => (2, pointer(place)),
                Control::Format(direction) => (3, direction.into()),
            };
            match (sends, selector) {
                (Some(_), _) => new(Op::Sendpic, &[count, selector, value]),
                (None, 0 | 1) => new(Op::Delayxpic, &[count, selector, value]),
                (None, _) => new(Op::Delaypic, &[count, selector - 2, value]),
            }
        }
    }
}
