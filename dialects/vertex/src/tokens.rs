//! The words of one line, read as types, values and names.

use crate::syntax::{LANES, Type, Value};

const SCALARS: [&str; 7] = ["i1", "i8", "i16", "i32", "i64", "half", "float"];

pub(crate) struct Tokens<'t>(&'t str);

/// Such a name needs no quotes and has one spelling, so LLVM reads it as we do.
pub(crate) fn is_name(text: &str) -> bool {
    if text.starts_with(|c: char| c.is_ascii_digit()) {
        // To LLVM `%01` is `%1`, and its parser crashes on the two largest 32-bit numbers.
        let is_padded = text.len() > 1 && text.starts_with('0');
        return !is_padded && text.parse::<i32>().is_ok();
    }
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '.'))
}

fn is_literal(text: &str) -> bool {
    let all = |text: &str, is_digit: fn(&u8) -> bool| {
        !text.is_empty() && text.as_bytes().iter().all(is_digit)
    };
    if let Some(bits) = text.strip_prefix("0xH").or(text.strip_prefix("0x")) {
        return bits.len() <= 16 && all(bits, u8::is_ascii_hexdigit);
    }
    let size = text.strip_prefix('-').unwrap_or(text);
    let is_decimal = |(whole, _)| all(whole, u8::is_ascii_digit) && size.parse::<f64>().is_ok();
    matches!(text, "true" | "false" | "undef" | "poison")
        || size.len() <= 20 && all(size, u8::is_ascii_digit)
        || size.split_once('.').is_some_and(is_decimal)
}

/// LLVM would cut a larger integer to the type's width, and could make a divisor 0.
fn fits(literal: &str, scalar: &str) -> bool {
    let bits = scalar.strip_prefix('i').and_then(|bits| bits.parse::<u32>().ok());
    let both = bits.zip(literal.parse::<i128>().ok());
    both.is_none_or(|(bits, value)| (-(1 << (bits - 1))..1 << bits).contains(&value))
}

impl<'t> Tokens<'t> {
    pub fn of(line: &'t str) -> Self {
        Self(line)
    }

    /// Empty at the end of the line.
    pub fn peek(&self) -> &'t str {
        let rest = self.0.trim_start_matches(' ');
        let ends_word =
            |byte| matches!(byte, b' ' | b',' | b'(' | b')' | b'[' | b']' | b'<' | b'>');
        match rest.bytes().position(ends_word) {
            Some(end) => &rest[..end.max(1)],
            None => rest,
        }
    }

    pub fn take(&mut self) -> &'t str {
        let token = self.peek();
        self.0 = &self.0.trim_start_matches(' ')[token.len()..];
        token
    }

    pub fn skips(&mut self, token: &str) -> bool {
        self.peek() == token && self.take() == token
    }

    pub fn unexpected<T>(&self, wanted: &str) -> Result<T, String> {
        Err(match self.peek().chars().take(40).collect::<String>() {
            found if found.is_empty() => format!("expected {wanted} before the end of the line"),
            found => format!("expected {wanted}, not `{}`", found.escape_debug()),
        })
    }

    pub fn take_if(
        &mut self,
        wanted: &str,
        suits: impl Fn(&str) -> bool,
    ) -> Result<&'t str, String> {
        if suits(self.peek()) { Ok(self.take()) } else { self.unexpected(wanted) }
    }

    /// Reads these very words.
    pub fn expect(&mut self, words: &str) -> Result<(), String> {
        let mut words = Tokens::of(words);
        while !words.peek().is_empty() {
            let word = words.take();
            if !self.skips(word) {
                return self.unexpected(&format!("`{word}`"));
            }
        }
        Ok(())
    }

    pub fn end(&mut self) -> Result<(), String> {
        self.take_if("the end of the line", str::is_empty).map(drop)
    }

    pub fn name(&mut self, sigil: char) -> Result<&'t str, String> {
        self.take_if("a name", |token| token.strip_prefix(sigil).is_some_and(is_name))
    }

    fn scalar(&mut self) -> Result<&'static str, String> {
        match SCALARS.into_iter().find(|scalar| self.skips(scalar)) {
            Some(scalar) => Ok(scalar),
            None => self.unexpected("a type of the subset"),
        }
    }

    pub fn ty(&mut self) -> Result<Type, String> {
        if self.skips("void") {
            Ok(Type::Void)
        } else if self.skips("ptr") {
            match self.skips("addrspace") {
                true => self.expect("(1)").map(|()| Type::TilePointer),
                false => Ok(Type::Pointer),
            }
        } else if self.skips("<") {
            self.expect(&format!("{LANES} x"))?;
            let lane = self.scalar()?;
            self.expect(">").map(|()| Type::Group(lane))
        } else {
            self.scalar().map(Type::Scalar)
        }
    }

    pub fn value(&mut self, ty: Type) -> Result<Value<'t>, String> {
        match (ty, self.peek()) {
            (_, name) if name.starts_with('%') => self.name('%').map(Value::Local),
            (Type::Pointer, "null") | (Type::Group(_), "zeroinitializer" | "undef" | "poison") => {
                Ok(Value::Literal(self.take()))
            }
            (Type::Pointer, _) => self.name('@').map(Value::Function),
            (Type::Scalar(scalar), _) => self.literal(scalar).map(Value::Literal),
            (Type::Group(lane), "splat") => {
                let value = self.lane("splat (", lane)?;
                self.expect(")").map(|()| Value::Lanes([value; LANES]))
            }
            (Type::Group(lane), _) => {
                let mut lanes = [""; LANES];
                for (at, value) in lanes.iter_mut().enumerate() {
                    *value = self.lane(if at == 0 { "<" } else { "," }, lane)?;
                }
                self.expect(">").map(|()| Value::Lanes(lanes))
            }
            _ => self.unexpected("a name"),
        }
    }

    fn lane(&mut self, before: &str, ty: &str) -> Result<&'t str, String> {
        self.expect(before)?;
        self.expect(ty)?;
        self.literal(ty)
    }

    fn literal(&mut self, scalar: &str) -> Result<&'t str, String> {
        self.take_if("a value of its type", |text| is_literal(text) && fits(text, scalar))
    }
}
