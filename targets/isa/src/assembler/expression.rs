//! Constant expressions, and the symbols that they name.

use super::error::{Located, Problem, Result};
use super::tokens::{Cursor, Token};
use crate::{AmpFlags, csr};
use std::collections::BTreeMap;

const MAX_NESTING: usize = 64;

/// The binary operators, from the loosest to the tightest, as the GNU and LLVM assemblers have them.
const PRECEDENCE: &[&[&str]] = &[
    &["||"],
    &["&&"],
    &["==", "!=", "<", "<=", ">", ">="],
    &["+", "-"],
    &["|", "&", "^"],
    &["*", "/", "%", "<<", ">>"],
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Value {
    pub number: i64,
    /// How many times the origin is part of it: 0 for a distance and 1 for a label.
    /// `None` if it depends on the origin in some other way.
    pub origins: Option<i64>,
}

impl Value {
    pub fn constant(number: i64) -> Self {
        Self { number, origins: Some(0) }
    }

    pub fn address(address: u32) -> Self {
        Self { number: address.into(), origins: Some(1) }
    }
}

/// What one pass over the text has defined so far. A value is `None` while it depends on a later name.
#[derive(Default)]
pub(super) struct Names<'a> {
    pub labels: BTreeMap<&'a str, Value>,
    pub constants: BTreeMap<&'a str, Option<Value>>,
    /// Every place of each label that is a number.
    pub numbered: BTreeMap<&'a str, Vec<Value>>,
}

pub(super) struct Scope<'a, 'b> {
    pub names: &'b Names<'a>,
    /// The names of the first pass, in the second.
    pub later: Option<&'b Names<'a>>,
    pub amp_flags: &'b AmpFlags,
    pub here: u32,
}

impl<'a> Scope<'a, '_> {
    /// Reads an expression. Only in the first pass can it lack a value.
    pub fn evaluate(&self, cursor: &mut Cursor<'a>) -> Result<Option<Value>> {
        self.binary(cursor, 0, 0)
    }

    fn binary(&self, cursor: &mut Cursor<'a>, level: usize, depth: usize) -> Result<Option<Value>> {
        let Some(operators) = PRECEDENCE.get(level) else { return self.unary(cursor, depth) };
        let mut left = self.binary(cursor, level + 1, depth)?;
        loop {
            let at = cursor.offset();
            let Some(operator) = operators.iter().find(|operator| cursor.eat(operator)) else {
                return Ok(left);
            };
            let both = left.zip(self.binary(cursor, level + 1, depth)?);
            let result = both.map(|(left, right)| apply(operator, left, right)).transpose();
            left = result.map_err(|why| Located(at, Problem::Value(why)))?;
        }
    }

    fn unary(&self, cursor: &mut Cursor<'a>, depth: usize) -> Result<Option<Value>> {
        let at = cursor.offset();
        if depth > MAX_NESTING {
            return Err(Located(at, Problem::Value("the expression is nested more than 64 deep")));
        }
        // Each is a binary operator with a fixed left side.
        let prefixes = [("-", 0, "-"), ("+", 0, "+"), ("~", -1, "^"), ("!", 0, "!")];
        if let Some((_, left, operator)) = prefixes.into_iter().find(|it| cursor.eat(it.0)) {
            let right = self.unary(cursor, depth + 1)?;
            let result = right.map(|right| apply(operator, Value::constant(left), right));
            return result.transpose().map_err(|why| Located(at, Problem::Value(why)));
        }
        match cursor.take() {
            Token::Punctuation("(") => {
                let value = self.binary(cursor, 0, depth + 1)?;
                return if cursor.eat(")") { Ok(value) } else { cursor.expected("`)`") };
            }
            Token::Number(text) => self.number(text),
            Token::Name(".") => Ok(Some(Value::address(self.here))),
            Token::Name(name) => self.symbol(name),
            Token::Register(name) => match csr::named(name) {
                Some(register) => Ok(Some(Value::constant(register.index.into()))),
                None => Err(Problem::Unknown("register", format!("${name}"))),
            },
            _ => Err(Problem::Expected("a value")),
        }
        .map_err(|problem| Located(at, problem))
    }

    fn symbol(&self, name: &str) -> std::result::Result<Option<Value>, Problem> {
        let find = |names: &Names| {
            names.labels.get(name).map(|&at| Some(at)).or(names.constants.get(name).copied())
        };
        let flag = self.amp_flags.value(name).map(|flag| Some(Value::constant(flag.into())));
        match (find(self.names).or(flag), self.later) {
            (Some(value), _) => Ok(value),
            (None, None) => Ok(None),
            (None, Some(later)) => match find(later) {
                Some(None) => Err(Problem::NotYetKnown),
                found => found.ok_or_else(|| Problem::Unknown("symbol", name.into())),
            },
        }
    }

    /// A literal, or a reference to a numbered label: `1b` looks back and `1f` forward.
    fn number(&self, text: &str) -> std::result::Result<Option<Value>, Problem> {
        let (label, direction) = text.split_at(text.len() - 1);
        if matches!(direction, "b" | "f") && label.bytes().all(|byte| byte.is_ascii_digit()) {
            let passed = self.names.numbered.get(label).map_or(&[][..], Vec::as_slice);
            let place = match (direction, self.later) {
                ("b", _) => passed.last(),
                (_, None) => return Ok(None),
                (_, Some(later)) => later.numbered.get(label).and_then(|all| all.get(passed.len())),
            };
            return place.map(|&at| Some(at)).ok_or_else(|| Problem::Unknown("label", text.into()));
        }
        let (digits, radix) = match text.split_at_checked(2) {
            Some(("0x" | "0X", digits)) => (digits, 16),
            Some(("0b" | "0B", digits)) => (digits, 2),
            _ if text.starts_with('0') => (text, 8),
            _ => (text, 10),
        };
        let number = i64::from_str_radix(digits, radix);
        number.map(|it| Some(Value::constant(it))).map_err(|_| Problem::Expected("a whole number"))
    }
}

fn apply(operator: &str, left: Value, right: Value) -> std::result::Result<Value, &'static str> {
    let (x, y) = (left.number, right.number);
    let shift = u32::try_from(y).ok().filter(|&bits| bits < 64);
    // As in the GNU assembler, a comparison that holds is -1.
    let truth = |holds: bool| Some(-i64::from(holds));
    let number = match operator {
        "+" => x.checked_add(y),
        "-" => x.checked_sub(y),
        "*" => x.checked_mul(y),
        "/" | "%" if y == 0 => return Err("division by zero"),
        "/" => x.checked_div(y),
        "%" => x.checked_rem(y),
        "<<" => shift.map(|bits| x << bits).filter(|shifted| shifted >> y == x),
        ">>" => shift.map(|bits| x >> bits),
        "&" => Some(x & y),
        "|" => Some(x | y),
        "^" => Some(x ^ y),
        "&&" => Some((x != 0 && y != 0).into()),
        "||" => Some((x != 0 || y != 0).into()),
        "!" => Some((y == 0).into()),
        "==" => truth(x == y),
        "!=" => truth(x != y),
        "<" => truth(x < y),
        "<=" => truth(x <= y),
        ">" => truth(x > y),
        _ => truth(x >= y),
    };
    let origins = left.origins.zip(right.origins).and_then(|(x, y)| match operator {
        "+" => x.checked_add(y),
        "-" => x.checked_sub(y),
        _ => (x == 0 && y == 0).then_some(0),
    });
    Ok(Value { number: number.ok_or("the value does not fit in 64 bits")?, origins })
}
