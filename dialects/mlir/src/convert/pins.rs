//! The attribute `ipu.pin` of an op.
//!
//! Passes replace ops and keep their locations, so a pin becomes a setting that names
//! its op by that.

use super::attributes::{array_elements, optional};
use super::{Operation, name_of, operations, read_location};
use crate::ffi::identifier_text;
use ipu_nn::Error;
use melior::ir::{RegionLike, attribute::DictionaryAttribute, operation::OperationLike};

const ATTRIBUTE: &str = "ipu.pin";

fn ops_in(parent: Operation) -> Vec<Operation> {
    let own = parent.regions().filter_map(|region| region.first_block()).flat_map(operations);
    own.flat_map(|op| [op].into_iter().chain(ops_in(op))).collect()
}

/// Refuses any other `ipu.*` attribute, which would have no effect.
pub fn check_attributes(function: Operation) -> Result<(), Error> {
    let of_ports =
        ["arg_attrs", "res_attrs"].into_iter().filter_map(|list| function.attribute(list).ok());
    let of_ports = of_ports.flat_map(|list| array_elements(list).unwrap_or_default());
    let of_ports = of_ports.filter_map(|entry| DictionaryAttribute::try_from(entry).ok());
    let of_ports = of_ports.flat_map(|it| (0..it.len()).filter_map(move |at| it.element(at).ok()));
    let of_function = function.attributes().chain(of_ports).map(|(name, _)| (function, name));
    let of_ops = ops_in(function)
        .into_iter()
        .flat_map(|op| op.attributes().map(|(name, _)| (op, name)).collect::<Vec<_>>());
    for (op, name) in of_function.chain(of_ops) {
        let name = identifier_text(name);
        if name.starts_with("ipu.") && (name != ATTRIBUTE || op == function) {
            let rule = format!(
                "`{name}` means nothing here: an op takes `{ATTRIBUTE}`, and the module has the settings"
            );
            return Err(Error::invalid(&read_location(op.location()), rule));
        }
    }
    Ok(())
}

/// The pins of the ops inside `function`, each as `OP=CHOICE`.
pub fn read(function: Operation) -> Result<Vec<String>, Error> {
    check_attributes(function)?;
    let (ops, mut pins) = (ops_in(function), Vec::new());
    for &op in ops.iter().filter(|op| op.has_attribute(ATTRIBUTE)) {
        let location = read_location(op.location());
        let located = |rule: String| Error::invalid(&location, rule);
        let choices = optional::<String>(op, ATTRIBUTE).map_err(located)?.unwrap_or_default();
        let label = location
            .label()
            .ok_or_else(|| located(format!("an op with `{ATTRIBUTE}` needs a location")))?;
        let namesakes =
            ops.iter().filter(|other| **other != op && read_location(other.location()) == location);
        let kinds: Vec<_> = namesakes.map(|other| name_of(*other)).collect();
        if kinds.contains(&name_of(op)) {
            return Err(located(format!(
                "another {} has this name, so `{ATTRIBUTE}` cannot tell them apart",
                name_of(op)
            )));
        }
        // A precision is for all that one op of the model has become.
        let is_planners = |choice: &str| choice.starts_with("grid") || choice.starts_with("layout");
        pins.extend(choices.split(';').map(str::trim).map(|choice| {
            if is_planners(choice) && !kinds.is_empty() {
                format!("{label}:{}={choice}", name_of(op))
            } else {
                format!("{label}={choice}")
            }
        }));
    }
    Ok(pins)
}
