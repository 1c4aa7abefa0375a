//! Reads the first version of the format, which described cycles that now come from the code.

use crate::Memory;
use crate::rules::{CODE_LIMIT, VERSION};
use toml::de::{DeTable, DeValue};

/// The keys that meant something only to the first release's formulas.
const RETIRED: &[&str] = &[
    "registers",
    "formulas",
    "loops",
    "code",
    "repeat",
    "exchange.send_control_cycles",
    "exchange.program",
    "amp.launch_cycles",
    "amp.panel_cycles",
    "amp.standard_memory_panel_cycles",
    "amp.overread_bytes",
    "amp.f8.row_cycles",
    "amp.f16.row_cycles",
    "amp.f32.row_cycles",
    "slots.f8",
    "slots.i1",
    "slots.i32",
    "slots.i64",
];

/// Says whether it may be of version 1. One that gives no version may be of either.
pub(crate) fn migrate(own: &mut DeTable) -> bool {
    let integer = |value: &DeValue| value.as_integer().and_then(|it| it.as_str().parse().ok());
    let version = own.get("version").map(|value| integer(value.get_ref()));
    if version.is_some_and(|version| version != Some(VERSION - 1)) {
        return false;
    }
    RETIRED.iter().for_each(|key| remove(own, key));
    // Partial sums are now loaded 16 bytes at a time.
    let alignment = own.get("amp").and_then(|amp| amp.get_ref().get("alignment"));
    if alignment.and_then(|value| integer(value.get_ref())) == Some(8) {
        remove(own, "amp.alignment");
    }
    // A whole description lacks what is new, and takes that from the chip.
    if let Some(version) = own.remove("version").filter(|_| !own.contains_key("base")) {
        let base =
            toml::Spanned::new(version.span(), DeValue::String(crate::DEFAULT_TARGET.into()));
        own.insert(toml::Spanned::new(version.span(), "base".into()), base);
    }
    true
}

fn remove(table: &mut DeTable, key: &str) {
    match key.split_once('.') {
        None => drop(table.remove(key)),
        Some((first, rest)) => {
            if let Some(DeValue::Table(inner)) = table.get_mut(first).map(toml::Spanned::get_mut) {
                remove(inner, rest);
            }
        }
    }
}

impl Memory {
    /// Version 1 allowed code anywhere. What `setzi` cannot reach becomes interleaved memory.
    pub fn within_reach_of_code(&mut self) {
        let border = CODE_LIMIT - CODE_LIMIT % self.interleaved.element_bytes.max(1);
        if self.executable.range.end > CODE_LIMIT && self.usable.start < border {
            (self.executable.range.end, self.interleaved.range.start) = (border, border);
        }
    }
}
