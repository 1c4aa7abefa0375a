//! Which axes of a contraction meet.

use itertools::Itertools;
use std::{fmt, str::FromStr};

/// One letter per axis, as in `bmk,kn->bmn`.
///
/// At least one letter is summed, and each operand has one that the other lacks.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Einsum {
    operands: [Vec<u8>; 2],
    result: Vec<u8>,
}

impl Einsum {
    /// Labels are any bytes. They are renamed `a`, `b`, ... in order of first
    /// use, so that equal contractions compare equal.
    pub fn new(lhs: &[u8], rhs: &[u8], result: &[u8]) -> Result<Self, String> {
        let labels = lhs.iter().chain(rhs).unique().collect_vec();
        let uses = |label: &u8| [lhs, rhs, result].map(|axes| axes.contains(label));
        let any_used_as = |pattern| labels.iter().any(|label| uses(label) == pattern);
        if ![lhs, rhs, result].iter().all(|axes| axes.iter().all_unique()) {
            return Err("a letter may appear only once in each operand and in the result".into());
        }
        if !result.iter().all(|label| labels.contains(&label)) || labels.len() > 26 {
            return Err("each letter of the result must come from an operand".into());
        }
        if any_used_as([true, false, false]) || any_used_as([false, true, false]) {
            return Err("a summed letter must appear in both operands".into());
        }
        if !any_used_as([true, true, false]) {
            return Err("at least one letter must be summed".into());
        }
        if !any_used_as([true, false, true]) || !any_used_as([false, true, true]) {
            return Err("each operand needs a letter that the other lacks".into());
        }
        let letter = |label: &u8| labels.iter().take_while(|known| **known != label).count() as u8;
        let rename = |axes: &[u8]| axes.iter().map(|label| b'a' + letter(label)).collect();
        Ok(Self { operands: [rename(lhs), rename(rhs)], result: rename(result) })
    }

    /// The ASCII letter of each axis of the first operand.
    pub fn lhs(&self) -> &[u8] {
        &self.operands[0]
    }

    /// The ASCII letter of each axis of the second operand.
    pub fn rhs(&self) -> &[u8] {
        &self.operands[1]
    }

    /// The ASCII letter of each axis of the result. Those that it lacks are summed.
    pub fn result(&self) -> &[u8] {
        &self.result
    }

    /// The same contraction with its operands exchanged.
    pub fn swapped(&self) -> Self {
        Self::new(self.rhs(), self.lhs(), self.result()).expect("the rules are symmetric")
    }

    pub(crate) fn result_shape(&self, shapes: [&[usize]; 2]) -> Result<Vec<usize>, String> {
        let mut extents = [None; 26];
        for (axes, shape) in self.operands.iter().zip(shapes) {
            if axes.len() != shape.len() {
                return Err(format!(
                    "\"{self}\" does not match an operand of rank {}",
                    shape.len()
                ));
            }
            for (&label, &extent) in axes.iter().zip(shape) {
                let known = *extents[usize::from(label - b'a')].get_or_insert(extent);
                if known != extent {
                    let label = char::from(label);
                    return Err(format!("axis {label} of \"{self}\" is both {known} and {extent}"));
                }
            }
        }
        Ok(self.result.iter().filter_map(|label| extents[usize::from(label - b'a')]).collect())
    }
}

impl fmt::Display for Einsum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [lhs, rhs, result] =
            [self.lhs(), self.rhs(), self.result()].map(String::from_utf8_lossy);
        write!(f, "{lhs},{rhs}->{result}")
    }
}

impl FromStr for Einsum {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parts = text.split_once("->").and_then(|(operands, result)| {
            let (lhs, rhs) = operands.split_once(',')?;
            Some([lhs, rhs, result].map(|axes| axes.trim().as_bytes()))
        });
        match parts {
            Some([lhs, rhs, result])
                if [lhs, rhs, result].concat().iter().all(u8::is_ascii_lowercase) =>
            {
                Self::new(lhs, rhs, result)
            }
            _ => Err(format!("expected letters as in \"mk,kn->mn\", found {text:?}")),
        }
    }
}
