//! Cuts assembly into tokens.

use super::error::{Located, Problem, Result};

/// The longer of two that start alike comes first.
const PUNCTUATION: &[&str] = &[
    "+=", "++", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||", "{", "}", "(", ")", ",", ":", "+",
    "-", "*", "/", "%", "&", "|", "^", "~", "!", "<", ">", "=", "@",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Token<'a> {
    /// A mnemonic, a directive or a symbol.
    Name(&'a str),
    /// What follows a `$`, with its `:1` or `:BL`.
    Register(&'a str),
    /// Whatever starts with a digit, `1f` too.
    Number(&'a str),
    Punctuation(&'static str),
    String,
    /// A new line or a `;`.
    Break,
    End,
}

fn is_name_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '.')
}

/// Whether `name` can be a label, other than a local one.
pub(crate) fn is_label_name(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
        && name.chars().all(is_name_character)
}

fn name_length(text: &str) -> usize {
    text.find(|character| !is_name_character(character)).unwrap_or(text.len())
}

/// The token that `text` starts with, unless that is a space or a comment, and its length.
fn first_token(
    text: &str,
    first: char,
) -> std::result::Result<(Option<Token<'_>>, usize), Problem> {
    let line = || text.find('\n').unwrap_or(text.len());
    Ok(match first {
        '\n' | ';' => (Some(Token::Break), 1),
        '#' => (None, line()),
        '/' if text.starts_with("//") => (None, line()),
        '/' if text.starts_with("/*") => {
            (None, text[2..].find("*/").ok_or(Problem::Unclosed("comment"))? + 4)
        }
        '"' => match text[1..].find(['"', '\n']) {
            Some(length) if text[1 + length..].starts_with('"') => {
                (Some(Token::String), length + 2)
            }
            _ => return Err(Problem::Unclosed("string")),
        },
        '$' => {
            let mut end = 1 + name_length(&text[1..]);
            if text[end..].starts_with(':') {
                end += 1 + name_length(&text[end + 1..]);
            }
            (Some(Token::Register(&text[1..end])), end)
        }
        _ if first.is_whitespace() => (None, first.len_utf8()),
        _ if is_name_character(first) => {
            let name = &text[..name_length(text)];
            let token =
                if first.is_ascii_digit() { Token::Number(name) } else { Token::Name(name) };
            (Some(token), name.len())
        }
        _ => match PUNCTUATION.iter().find(|mark| text.starts_with(**mark)) {
            Some(mark) => (Some(Token::Punctuation(mark)), mark.len()),
            None => return Err(Problem::Unknown("character", first.escape_debug().to_string())),
        },
    })
}

/// Each token with its byte offset. The last is [`Token::End`].
pub(super) fn tokenize(text: &str) -> Result<Vec<(usize, Token<'_>)>> {
    let (mut tokens, mut at) = (Vec::new(), 0);
    while let Some(first) = text[at..].chars().next() {
        let (token, length) = first_token(&text[at..], first).map_err(|it| Located(at, it))?;
        tokens.extend(token.map(|token| (at, token)));
        at += length;
    }
    tokens.push((at, Token::End));
    Ok(tokens)
}

/// The tokens that are still to be read. It never moves past the last.
#[derive(Clone, Copy)]
pub(super) struct Cursor<'a>(pub &'a [(usize, Token<'a>)]);

impl<'a> Cursor<'a> {
    pub fn peek(&self) -> Token<'a> {
        self.0[0].1
    }

    pub fn offset(&self) -> usize {
        self.0[0].0
    }

    pub fn take(&mut self) -> Token<'a> {
        let token = self.peek();
        if token != Token::End {
            self.0 = &self.0[1..];
        }
        token
    }

    /// Takes the next token if it is this punctuation.
    pub fn eat(&mut self, mark: &'static str) -> bool {
        let found = self.peek() == Token::Punctuation(mark);
        if found {
            self.take();
        }
        found
    }

    pub fn ends_statement(&self) -> bool {
        matches!(self.peek(), Token::Break | Token::End | Token::Punctuation("}"))
    }

    pub fn skip_breaks(&mut self) {
        while self.peek() == Token::Break {
            self.take();
        }
    }

    pub fn expected<T>(&self, what: &'static str) -> Result<T> {
        Err(Located(self.offset(), Problem::Expected(what)))
    }
}
