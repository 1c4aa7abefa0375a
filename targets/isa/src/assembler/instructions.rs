//! Instructions and bundles in assembly.

use super::error::{Located, Problem, Result};
use super::tokens::Token;
use super::{Pass, as_word};
use crate::csr::{self, ControlRegister};
use crate::{Instruction, Issue, Lane, Op, Operand, Relocation, RelocationKind, pseudo};

const SUFFIXES: [&str; 4] = ["+=", "++", ">>", "@"];

/// An operand as it is written.
struct Written {
    at: usize,
    operand: Operand,
    suffix: &'static str,
    control: Option<&'static ControlRegister>,
    /// Whether it is an address within relocatable code.
    moves: bool,
    /// Whether it waits for a later name. Zero stands in, which every immediate can hold.
    unknown: bool,
}

#[derive(Clone, Copy)]
struct Parsed {
    instruction: Instruction,
    relocation: Option<RelocationKind>,
}

impl Pass<'_, '_> {
    pub(super) fn solo(&mut self, at: usize, name: &str) -> Result<()> {
        let written = self.operands()?;
        let ("ldconst", [to, value]) = (name, &written[..]) else {
            let only = self.instruction(at, name, &written)?;
            return self.issue(at, Issue::Solo(only.instruction), &[only]);
        };
        let number = match value.operand {
            _ if value.unknown => return Err(Located(value.at, Problem::NotYetKnown)),
            _ if value.moves => return Err(Located(value.at, Problem::NotRelocatable)),
            Operand::Imm(number) => as_word(value.at, number)?,
            _ => return Err(Located(value.at, Problem::Expected("a number"))),
        };
        let instructions = Instruction::ldconst(to.operand, number);
        for instruction in instructions.map_err(|error| Located(to.at, error.into()))? {
            self.check(at, instruction, &written)?;
            self.issue(at, Issue::Solo(instruction), &[])?;
        }
        Ok(())
    }

    /// What follows a `{`.
    pub(super) fn bundle(&mut self, at: usize) -> Result<()> {
        let (mut main, mut aux) = (self.half()?, self.half()?);
        self.cursor.skip_breaks();
        if !self.cursor.eat("}") {
            return self.cursor.expected("`}` after the two instructions of a bundle");
        }
        let lane = |half: Parsed| half.instruction.form().lane;
        if self.may_optimize && (lane(main), lane(aux)) == (Lane::Aux, Lane::Main) {
            (main, aux) = (aux, main);
        }
        let bundle = Issue::bundle(main.instruction, aux.instruction);
        let bundle = bundle.map_err(|error| Located(at, error.into()))?;
        let padded_rpt = main.instruction.op() == Op::Rpt && aux.instruction == Instruction::fnop();
        if self.may_optimize && padded_rpt && !self.here().is_multiple_of(8) {
            return self.issue(at, Issue::Solo(main.instruction), &[]);
        }
        self.issue(at, bundle, &[main, aux])
    }

    fn half(&mut self) -> Result<Parsed> {
        self.cursor.skip_breaks();
        let at = self.cursor.offset();
        match self.cursor.take() {
            Token::Name("ldconst") => {
                Err(Located(at, Problem::Placement("`ldconst` cannot be part of a bundle")))
            }
            Token::Name(name) => {
                let written = self.operands()?;
                self.instruction(at, name, &written)
            }
            _ => Err(Located(at, Problem::Expected("an instruction: a bundle holds two"))),
        }
    }

    fn operands(&mut self) -> Result<Vec<Written>> {
        let mut operands = Vec::new();
        while !self.cursor.ends_statement() {
            if !operands.is_empty() && !self.cursor.eat(",") {
                return self.cursor.expected("a comma or the end of the line");
            }
            operands.push(self.operand()?);
        }
        Ok(operands)
    }

    fn operand(&mut self) -> Result<Written> {
        let at = self.cursor.offset();
        let operand = Operand::Imm(0);
        let mut written =
            Written { at, operand, suffix: "", control: None, moves: false, unknown: false };
        if let Token::Register(name) = self.cursor.peek() {
            if let Some(operand) = Operand::register(name) {
                self.cursor.take();
                let suffix = SUFFIXES.into_iter().find(|suffix| self.cursor.eat(suffix));
                return Ok(Written { operand, suffix: suffix.unwrap_or(""), ..written });
            }
            written.control = csr::named(name);
        }
        let Some(value) = self.expression()? else {
            return Ok(Written { unknown: true, ..written });
        };
        let moves = self.relocatable && value.origins == Some(1);
        let number = if moves { value.number } else { self.fixed(at, value)? };
        Ok(Written { operand: Operand::Imm(number), moves, ..written })
    }

    fn instruction(&self, at: usize, name: &str, written: &[Written]) -> Result<Parsed> {
        let operands: Vec<_> = written.iter().map(|it| it.operand).collect();
        let instruction = match pseudo::resolve(name, &operands) {
            Some(Ok(instruction)) => instruction,
            Some(Err(error)) => {
                // The short form of an address has one operand fewer than the real one.
                let last = written.last().filter(|_| error.operands.len() > written.len());
                let culprit = written.get(error.position()).or(last);
                return Err(Located(culprit.map_or(at, |it| it.at), error.into()));
            }
            None => {
                let problem = match pseudo::operand_count(name) {
                    Some(count) => Problem::OperandCount(name.into(), count),
                    None => Problem::Unknown("instruction", name.into()),
                };
                return Err(Located(at, problem));
            }
        };
        self.check(at, instruction, written)?;
        let mut relocation = None;
        for (position, address) in written.iter().enumerate().filter(|(_, it)| it.moves) {
            let kind = RelocationKind::of(instruction).filter(|_| position + 1 == written.len());
            relocation = Some(kind.ok_or(Located(address.at, Problem::NotRelocatable))?);
        }
        Ok(Parsed { instruction, relocation })
    }

    fn check(&self, at: usize, instruction: Instruction, written: &[Written]) -> Result<()> {
        let form = instruction.form();
        if let Some(thread) = self.thread.filter(|&thread| !form.runs_on(thread)) {
            return Err(Located(at, Problem::Thread(form.op, thread)));
        }
        for (slot, written) in form.slots.iter().zip(written) {
            let reached = |it: &&ControlRegister| it.space.is_reached_by(form.op, self.thread);
            let problem = match written.control.filter(|it| !reached(it)) {
                Some(register) => Problem::ControlRegister(form.op, register.name),
                None if slot.suffix == written.suffix => continue,
                None if slot.suffix.is_empty() => Problem::NeedlessSuffix,
                None => Problem::MissingSuffix(slot.suffix),
            };
            return Err(Located(written.at, problem));
        }
        Ok(())
    }

    fn issue(&mut self, at: usize, issue: Issue, halves: &[Parsed]) -> Result<()> {
        let index = self.object.words.len();
        match issue.first().op() {
            Op::Rpt => self.repeats.push((index, issue)),
            Op::Sendpicp if !self.here().is_multiple_of(8) => {
                return Err(Located(
                    at,
                    Problem::Placement("`sendpicp` must lie at a multiple of 8"),
                ));
            }
            _ => {}
        }
        for (word, half) in (index as u32..).zip(halves) {
            self.object.relocations.extend(half.relocation.map(|kind| Relocation { word, kind }));
        }
        issue.encode().try_for_each(|word| self.emit(at, word))
    }
}
