//! The assembler. It reads the text twice: once to place the labels, and once to encode.

mod directives;
mod error;
mod expression;
mod instructions;
mod tokens;

pub use error::{AssemblyError, Problem};
pub(crate) use tokens::is_label_name;

use crate::{ADDRESS_LIMIT, AmpFlags, Issue, Object, RepeatError, Symbol, Thread, check_repeat};
use error::{Located, Result};
use expression::{Names, Scope, Value};
use tokens::{Cursor, Token};

/// Assembled code, for one address.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Program {
    /// The address of the first word.
    pub origin: u32,
    /// The code.
    pub words: Vec<u32>,
    /// The labels, but for numbers and those that start with a dot.
    pub symbols: Vec<Symbol>,
}

impl Program {
    /// The words as memory holds them.
    pub fn bytes(&self) -> Vec<u8> {
        self.words.iter().flat_map(|word| word.to_le_bytes()).collect()
    }

    /// The address of a label.
    pub fn address_of(&self, name: &str) -> Option<u32> {
        let symbol = self.symbols.iter().find(|symbol| symbol.name == name)?;
        Some(self.origin + 4 * symbol.word)
    }
}

/// Assembles code that lies at `origin`, unless it has an `.origin` of its own.
pub fn assemble(
    text: &str,
    origin: u32,
    amp_flags: &AmpFlags,
) -> std::result::Result<Program, AssemblyError> {
    let (origin, Object { words, symbols, .. }) = both_passes(text, Some(origin), amp_flags)?;
    Ok(Program { origin, words, symbols })
}

/// Assembles code that can be linked for any address.
pub fn assemble_object(
    text: &str,
    amp_flags: &AmpFlags,
) -> std::result::Result<Object, AssemblyError> {
    both_passes(text, None, amp_flags).map(|(_, object)| object)
}

fn both_passes(
    text: &str,
    origin: Option<u32>,
    amp_flags: &AmpFlags,
) -> std::result::Result<(u32, Object), AssemblyError> {
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    let passes = || {
        let tokens = tokens::tokenize(text)?;
        let first = Pass::new(Cursor(&tokens), origin, amp_flags, None).run()?;
        let second = Pass::new(Cursor(&tokens), origin, amp_flags, Some(&first.names)).run()?;
        second.check_repeats()?;
        Ok((second.origin, second.object))
    };
    passes().map_err(|error: Located| error.in_text(text))
}

struct Pass<'a, 'b> {
    cursor: Cursor<'a>,
    amp_flags: &'b AmpFlags,
    names: Names<'a>,
    /// What the first pass found, in the second.
    later: Option<&'b Names<'a>>,
    origin: u32,
    relocatable: bool,
    /// Until a directive says, any instruction is taken.
    thread: Option<Thread>,
    may_optimize: bool,
    object: Object,
    /// For each word, the offset of its statement.
    sources: Vec<usize>,
    /// Each `rpt`, and the index of its first word.
    repeats: Vec<(usize, Issue)>,
}

impl<'a, 'b> Pass<'a, 'b> {
    fn new(
        cursor: Cursor<'a>,
        origin: Option<u32>,
        amp_flags: &'b AmpFlags,
        later: Option<&'b Names<'a>>,
    ) -> Self {
        Self {
            cursor,
            amp_flags,
            names: Names::default(),
            later,
            origin: origin.unwrap_or(0),
            relocatable: origin.is_none(),
            thread: None,
            may_optimize: false,
            object: Object::default(),
            sources: Vec::new(),
            repeats: Vec::new(),
        }
    }

    fn run(mut self) -> Result<Self> {
        self.set_origin(0, self.origin.into())?;
        loop {
            self.cursor.skip_breaks();
            if self.cursor.peek() == Token::End {
                return Ok(self);
            }
            self.statement()?;
        }
    }

    fn statement(&mut self) -> Result<()> {
        let at = self.cursor.offset();
        match self.cursor.take() {
            Token::Name(name) if self.cursor.eat(":") => return self.label(at, name),
            Token::Number(digits)
                if digits.bytes().all(|byte| byte.is_ascii_digit()) && self.cursor.eat(":") =>
            {
                let here = Value::address(self.here());
                self.names.numbered.entry(digits).or_default().push(here);
                return Ok(());
            }
            Token::Punctuation("{") => return self.bundle(at),
            Token::Name(name) if self.cursor.eat("=") => self.define(at, name)?,
            Token::Name(name) if name.starts_with('.') => self.directive(at, name)?,
            Token::Name(name) => self.solo(at, name)?,
            _ => {
                return Err(Located(
                    at,
                    Problem::Expected("an instruction, a label or a directive"),
                ));
            }
        }
        match self.cursor.peek() {
            Token::Break | Token::End => Ok(()),
            _ => self.cursor.expected("the end of the line"),
        }
    }

    fn label(&mut self, at: usize, name: &'a str) -> Result<()> {
        let taken = name == "." || self.names.constants.contains_key(name);
        if taken || self.names.labels.insert(name, Value::address(self.here())).is_some() {
            return Err(Located(at, Problem::Redefined(name.into())));
        }
        if is_label_name(name) {
            let (word, thread) = (self.object.words.len() as u32, self.thread);
            let thread = thread.unwrap_or(Thread::Supervisor);
            self.object.symbols.push(Symbol { name: name.into(), word, thread });
        }
        Ok(())
    }

    fn here(&self) -> u32 {
        self.origin + 4 * self.object.words.len() as u32
    }

    fn expression(&mut self) -> Result<Option<Value>> {
        let Self { names, later, amp_flags, .. } = &*self;
        let mut cursor = self.cursor;
        let value =
            Scope { names, later: *later, amp_flags, here: self.here() }.evaluate(&mut cursor);
        self.cursor = cursor;
        value
    }

    /// An expression that must have a value in the first pass, since it moves what follows.
    fn known_number(&mut self) -> Result<i64> {
        let at = self.cursor.offset();
        let value = self.expression()?.ok_or(Located(at, Problem::NotYetKnown))?;
        self.fixed(at, value)
    }

    /// The number, if it stays the same wherever the code is linked.
    fn fixed(&self, at: usize, value: Value) -> Result<i64> {
        match value.origins {
            origins if self.relocatable && origins != Some(0) => {
                Err(Located(at, Problem::NotRelocatable))
            }
            _ => Ok(value.number),
        }
    }

    fn emit(&mut self, at: usize, word: u32) -> Result<()> {
        if self.here() >= ADDRESS_LIMIT {
            return Err(Located(
                at,
                Problem::Placement("the code runs past the last address, 0x1fffff"),
            ));
        }
        self.object.words.push(word);
        self.sources.push(at);
        Ok(())
    }

    fn check_repeats(&self) -> Result<()> {
        for &(index, issue) in &self.repeats {
            let (body, bundles) = (index + issue.words(), issue.repeated_bundles().unwrap_or(0));
            let address = self.origin + 4 * body as u32;
            check_repeat(address, bundles, &self.object.words[body..]).map_err(|error| {
                let word = match error {
                    RepeatError::NotBundle(word) | RepeatError::Forbidden(word, _) => body + word,
                    RepeatError::Misaligned | RepeatError::Short => index,
                };
                Located(self.sources[word], error.into())
            })?;
        }
        Ok(())
    }
}

/// A number as a word, whether it was written as signed or as unsigned.
fn as_word(at: usize, number: i64) -> Result<u32> {
    let word = u32::try_from(number).or(i32::try_from(number).map(|signed| signed as u32));
    word.map_err(|_| Located(at, Problem::Value("the value does not fit in 32 bits")))
}
