//! The module's `ipu.*` attributes.

use super::Operation;
use super::attributes::{Attr, Attributes, Encoder};
use crate::ffi::identifier_text;
use melior::ir::operation::OperationLike;
use std::collections::BTreeMap;

const PREFIX: &str = "ipu.";
const VERSION_KEY: &str = "version";
/// Rises whenever older compilers would misread the IR.
const VERSION: i64 = 1;

pub fn read(module: Operation) -> Result<BTreeMap<String, String>, String> {
    let mut settings = BTreeMap::new();
    for (name, attribute) in module.attributes() {
        let name = identifier_text(name);
        if let Some(key) = name.strip_prefix(PREFIX) {
            let value = (i64::read(attribute).map(|integer| integer.to_string()))
                .or_else(|_| String::read(attribute))
                .map_err(|_| format!("`{name}` must be an integer or a string"))?;
            settings.insert(key.to_owned(), value);
        }
    }
    match settings.remove(VERSION_KEY) {
        Some(version) if !version.parse().is_ok_and(|known| (1..=VERSION).contains(&known)) => {
            Err(format!("has IR of version {version}, but this compiler reads version {VERSION}"))
        }
        _ => Ok(settings),
    }
}

pub fn write<'c, 'e>(
    encoder: &'e Encoder<'c>,
    settings: &BTreeMap<String, String>,
) -> Result<Attributes<'c, 'e>, String> {
    let mut attributes = encoder.attributes().with(&format!("{PREFIX}{VERSION_KEY}"), &VERSION)?;
    for (key, value) in settings {
        let name = format!("{PREFIX}{key}");
        if key == VERSION_KEY {
            return Err(format!("`{name}` is the version of the IR, and cannot be set"));
        }
        attributes = match value.parse::<i64>() {
            Ok(integer) if integer.to_string() == *value => attributes.with(&name, &integer)?,
            _ => attributes.with(&name, value)?,
        };
    }
    Ok(attributes)
}
