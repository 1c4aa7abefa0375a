//! A metric's arithmetic over shapes, such as `2 * numel(shapes.y) * shapes.a[-1]`.

use itertools::Itertools;
use std::collections::BTreeMap;

/// It bounds the recursion.
const MAX_BYTES: usize = 1000;

pub(crate) type Shapes<'a> = BTreeMap<&'a str, &'a [usize]>;

struct Reader<'a> {
    rest: &'a str,
    shapes: &'a Shapes<'a>,
}

pub(crate) fn evaluate(text: &str, shapes: &Shapes) -> Result<f64, String> {
    if text.len() > MAX_BYTES {
        return Err(format!("it is longer than {MAX_BYTES} bytes"));
    }
    let mut reader = Reader { rest: text, shapes };
    match reader.sum()? {
        _ if !reader.rest.trim().is_empty() => Err(reader.expected("an operator")),
        value if value.is_finite() && value > 0.0 => Ok(value),
        value => Err(format!("it comes to {value}, and must be a positive amount")),
    }
}

impl<'a> Reader<'a> {
    fn takes(&mut self, token: &str) -> bool {
        self.rest.trim_start().strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn expected(&self, what: &str) -> String {
        match self.rest.trim() {
            "" => format!("expected {what} at the end"),
            rest => format!("expected {what} at `{rest}`"),
        }
    }

    fn require(&mut self, token: &str) -> Result<(), String> {
        if self.takes(token) { Ok(()) } else { Err(self.expected(&format!("`{token}`"))) }
    }

    fn word(&mut self, belongs: impl Fn(char) -> bool) -> &'a str {
        let text = self.rest.trim_start();
        let (word, rest) = text.split_at(text.find(|c| !belongs(c)).unwrap_or(text.len()));
        self.rest = rest;
        word
    }

    fn sum(&mut self) -> Result<f64, String> {
        let mut value = self.product()?;
        loop {
            match () {
                () if self.takes("+") => value += self.product()?,
                () if self.takes("-") => value -= self.product()?,
                () => return Ok(value),
            }
        }
    }

    fn product(&mut self) -> Result<f64, String> {
        let mut value = self.factor()?;
        loop {
            match () {
                () if self.takes("*") => value *= self.factor()?,
                () if self.takes("/") => value /= self.factor()?,
                () => return Ok(value),
            }
        }
    }

    fn factor(&mut self) -> Result<f64, String> {
        if self.takes("-") {
            Ok(-self.factor()?)
        } else if self.takes("(") {
            let value = self.sum()?;
            self.require(")").map(|()| value)
        } else if self.takes("numel") {
            let shape = self.require("(").and_then(|()| self.shape())?;
            self.require(")").map(|()| shape.iter().map(|&extent| extent as f64).product())
        } else if self.rest.trim_start().starts_with("shapes") {
            let shape = self.shape()?;
            let index = self.require("[").and_then(|()| self.sum())?;
            let axis = if index < 0.0 { index + shape.len() as f64 } else { index };
            let extent = shape.get(axis as usize).filter(|_| axis >= 0.0 && axis.fract() == 0.0);
            let extent =
                *extent.ok_or_else(|| format!("the shape {shape:?} has no axis {index}"))?;
            self.require("]").map(|()| extent as f64)
        } else {
            let message = self.expected("a number, numel(shapes.NAME) or shapes.NAME[AXIS]");
            self.word(|c| c.is_ascii_digit() || c == '.' || c == 'e').parse().map_err(|_| message)
        }
    }

    fn shape(&mut self) -> Result<&'a [usize], String> {
        self.require("shapes.")?;
        let name = self.word(|c| c.is_alphanumeric() || c == '_');
        self.shapes.get(name).copied().ok_or_else(|| {
            format!("there is no shapes.{name}; there are {}", self.shapes.keys().join(", "))
        })
    }
}
