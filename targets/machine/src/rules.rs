//! What every target must satisfy, so that no pass need doubt a figure.

use crate::{Memory, Target};
use std::fmt;
use std::ops::RangeInclusive;
use toml::Value;

pub(crate) const VERSION: i64 = 2;
/// `setzi` must be able to hold the address of any code.
pub(crate) const CODE_LIMIT: u32 = 1 << 20;
/// No cost is larger, so sums of them stay far from overflow.
const LARGEST_COST: i64 = 100_000;
const LARGEST_ADDRESS: i64 = 16 << 20;

/// A rule that a target breaks.
pub(crate) struct Broken {
    /// The dotted keys that it is about. The message names the first.
    pub keys: Vec<String>,
    demand: String,
}

impl fmt::Display for Broken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` must {}", self.keys[0], self.demand)
    }
}

fn require(holds: bool, keys: &[&str], demand: impl Into<String>) -> Result<(), Broken> {
    if holds {
        return Ok(());
    }
    Err(Broken { keys: keys.iter().map(|&key| key.into()).collect(), demand: demand.into() })
}

/// The values that one figure may have.
fn range_of(key: &[&str]) -> RangeInclusive<i64> {
    match key {
        ["version"] => VERSION..=VERSION,
        ["tiles"] => 1..=8192,
        ["clock_hz"] | ["host", "bytes_per_second"] => 1..=1_000_000_000_000,
        ["workers"] => 1..=32,
        ["memory", "executable", "range", "end"] => 0..=CODE_LIMIT.into(),
        ["memory", .., "start" | "end"] => 0..=LARGEST_ADDRESS,
        ["memory", _, "element_bytes"] => 1024..=LARGEST_ADDRESS,
        // A group of f8 is four bytes, and must be whole words.
        ["exchange", "word_bytes"] => 1..=4,
        ["exchange", "longest_transfer_words"] => 16..=LARGEST_COST,
        // Layouts and row kernels are built on panels of these sizes.
        ["amp", "columns"] | ["amp", "f16", "depth"] => 16..=16,
        ["amp", "f8", "depth"] => 32..=32,
        ["amp", "f32", "depth"] => 8..=8,
        // The instructions take a phase a cycle.
        ["amp", "f8" | "f16", "row_cycles"] => 4..=4,
        ["amp", "f32", "row_cycles"] => 8..=8,
        ["amp", "alignment"] => 16..=256,
        ["memory", "fetch_ahead_bytes"] => 0..=256,
        ["slots" | "estimates", ..] | [.., "barrier_cycles" | "stack_bytes"] => 1..=LARGEST_COST,
        _ => 0..=LARGEST_COST,
    }
}

fn check_figures(key: &[&str], value: &Value) -> Result<(), Broken> {
    let inner = |part: &str, value| check_figures(&[key, &[part]].concat(), value);
    match value {
        Value::Table(table) => table.iter().try_for_each(|(part, value)| inner(part, value)),
        Value::Array(list) => {
            list.iter().enumerate().try_for_each(|(at, value)| inner(&at.to_string(), value))
        }
        Value::Integer(figure) if !range_of(key).contains(figure) => {
            let demand = match range_of(key).into_inner() {
                (least, most) if least == most => format!("be {least}, not {figure}"),
                (least, most) => format!("be from {least} to {most}, not {figure}"),
            };
            require(false, &[&key.join(".")], demand)
        }
        _ => Ok(()),
    }
}

impl Target {
    /// Checks a target that was not read from a description.
    pub fn check(&self) -> Result<(), String> {
        self.broken_rule().map_or(Ok(()), |rule| Err(rule.to_string()))
    }

    pub(crate) fn broken_rule(&self) -> Option<Broken> {
        self.check_rules().err()
    }

    fn check_rules(&self) -> Result<(), Broken> {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_. ".contains(c);
        require(
            (1..=64).contains(&self.name.len()) && self.name.chars().all(is_plain),
            &["name"],
            "be up to 64 letters, digits, spaces, dots, dashes and underscores",
        )?;
        match Value::try_from(self) {
            Ok(figures) => check_figures(&[], &figures)?,
            Err(_) => require(false, &["a figure"], "be below 2^63")?,
        }
        let fabric = &self.exchange;
        for (key, bytes) in [
            ("exchange.word_bytes", fabric.word_bytes.into()),
            ("amp.alignment", self.amp.alignment.into()),
            ("memory.executable.element_bytes", self.memory.executable.element_bytes.into()),
            ("memory.interleaved.element_bytes", self.memory.interleaved.element_bytes.into()),
        ] {
            require(
                u64::is_power_of_two(bytes),
                &[key],
                format!("be a power of two, not {bytes}"),
            )?;
        }
        require(
            fabric.paired_word_bytes == 2 * fabric.word_bytes,
            &["exchange.paired_word_bytes", "exchange.word_bytes"],
            "be twice `exchange.word_bytes`",
        )?;
        if let Some(Err(why)) = self.amp.flags.as_ref().map(|flags| flags.checked()) {
            require(false, &["amp.flags"], format!("be the chip's, but {why}"))?;
        }
        self.memory.check()
    }
}

impl Memory {
    fn check(&self) -> Result<(), Broken> {
        for (name, region) in [("executable", &self.executable), ("interleaved", &self.interleaved)]
        {
            let (range, element) = (&region.range, region.element_bytes);
            require(
                !range.is_empty() && [range.start, range.end].iter().all(|end| end % element == 0),
                &[&format!("memory.{name}.range"), &format!("memory.{name}.element_bytes")],
                format!("be one or more whole elements, at a multiple of their {element} bytes"),
            )?;
        }
        let (usable, all, border) = (&self.usable, self.addresses(), self.executable.range.end);
        require(
            self.interleaved.range.start == border,
            &["memory.interleaved.range.start", "memory.executable.range.end"],
            format!("be {border:#x}, where the executable region ends"),
        )?;
        let last_element = border - self.executable.element_bytes;
        require(
            (all.start..=last_element).contains(&usable.start),
            &["memory.usable.start", "memory.executable.range.start"],
            format!("be from {:#x} to {last_element:#x}, to leave an element for code", all.start),
        )?;
        require(
            border < usable.end && usable.end <= all.end,
            &["memory.usable.end", "memory.interleaved.range.end"],
            format!("lie in the interleaved region, above {border:#x} and up to {:#x}", all.end),
        )
    }
}
