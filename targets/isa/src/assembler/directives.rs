//! The statements that start with a dot.

use super::error::{Located, Problem, Result};
use super::tokens::Token;
use super::{Pass, as_word};
use crate::{ADDRESS_LIMIT, Instruction, Thread};

/// The labels of one place that `.worker` and `.supervisor` look back at. It bounds their work.
const MAX_ALIASES: usize = 64;

/// These describe an ELF file, and change no word. Sections follow each other as they are written.
const IGNORED: &[&str] = &[
    ".text", ".section", ".globl", ".global", ".local", ".weak", ".hidden", ".extern", ".type",
    ".size", ".file", ".loc", ".ident", ".addrsig",
];

impl<'a> Pass<'a, '_> {
    pub(super) fn directive(&mut self, at: usize, name: &str) -> Result<()> {
        let argument = self.cursor.offset();
        match name {
            ".worker" => self.switch_to(Thread::Worker),
            ".supervisor" => self.switch_to(Thread::Supervisor),
            ".allow_optimizations" => self.may_optimize = true,
            ".origin" if self.relocatable => return Err(Located(at, Problem::NotRelocatable)),
            ".origin" => {
                let labelled = !self.names.labels.is_empty() || !self.names.numbered.is_empty();
                if labelled || !self.object.words.is_empty() {
                    let rule = "`.origin` must come before any label or instruction";
                    return Err(Located(at, Problem::Placement(rule)));
                }
                let origin = self.known_number()?;
                self.set_origin(argument, origin)?;
            }
            ".set" | ".equ" => match self.cursor.take() {
                Token::Name(name) if self.cursor.eat(",") => self.define(argument, name)?,
                _ => return Err(Located(argument, Problem::Expected("a name and a comma"))),
            },
            ".align" | ".balign" => {
                let bytes = self.known_number()?;
                self.align(argument, u32::try_from(bytes).ok())?;
            }
            ".p2align" => {
                let power = u32::try_from(self.known_number()?).ok();
                self.align(argument, power.and_then(|power| 1u32.checked_shl(power)))?;
            }
            ".word" | ".long" | ".int" => self.words()?,
            _ if IGNORED.contains(&name) || name.starts_with(".cfi_") => {
                while !self.cursor.ends_statement() {
                    self.cursor.take();
                }
            }
            _ => return Err(Located(at, Problem::Unknown("directive", name.into()))),
        }
        Ok(())
    }

    /// Gives `name` the value of the expression that comes next. It may have had another.
    pub(super) fn define(&mut self, at: usize, name: &'a str) -> Result<()> {
        if name == "." || self.names.labels.contains_key(name) {
            return Err(Located(at, Problem::Redefined(name.into())));
        }
        let value = self.expression()?;
        self.names.constants.insert(name, value);
        Ok(())
    }

    pub(super) fn set_origin(&mut self, at: usize, origin: i64) -> Result<()> {
        let valid = |origin: &u32| origin.is_multiple_of(4) && *origin < ADDRESS_LIMIT;
        let problem = Problem::Value("the origin must be a multiple of 4 below 0x200000");
        self.origin = u32::try_from(origin).ok().filter(valid).ok_or(Located(at, problem))?;
        Ok(())
    }

    /// The directive often follows the label of the code that it describes.
    fn switch_to(&mut self, thread: Thread) {
        self.thread = Some(thread);
        let here = self.object.words.len() as u32;
        let symbols = self.object.symbols.iter_mut().rev();
        symbols
            .take(MAX_ALIASES)
            .take_while(|it| it.word == here)
            .for_each(|it| it.thread = thread);
    }

    fn align(&mut self, at: usize, bytes: Option<u32>) -> Result<()> {
        let problem = Problem::Value("an alignment must be a power of two, up to 0x200000");
        let valid = |bytes: &u32| bytes.is_power_of_two() && *bytes <= ADDRESS_LIMIT;
        let bytes = bytes.filter(valid).ok_or(Located(at, problem))?;
        if self.relocatable && bytes > 8 {
            return Err(Located(
                at,
                Problem::Placement("relocatable code is aligned to 8 at most"),
            ));
        }
        while !self.here().is_multiple_of(bytes) {
            self.emit(at, Instruction::nop().encode())?;
        }
        Ok(())
    }

    fn words(&mut self) -> Result<()> {
        loop {
            let at = self.cursor.offset();
            let word = match self.expression()? {
                Some(value) => as_word(at, self.fixed(at, value)?)?,
                None => 0,
            };
            self.emit(at, word)?;
            if !self.cursor.eat(",") {
                return Ok(());
            }
        }
    }
}
