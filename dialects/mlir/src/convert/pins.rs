//! The attribute `ipu.pin` of an op.
//!
//! Passes replace ops and keep their locations, so a pin becomes a setting that names
//! its op by that.

use super::attributes::optional;
use super::{Operation, name_of, operations, read_location};
use ipu_nn::Error;
use melior::ir::{RegionLike, operation::OperationLike};

const ATTRIBUTE: &str = "ipu.pin";

fn ops_in(parent: Operation) -> Vec<Operation> {
    let own = parent.regions().filter_map(|region| region.first_block()).flat_map(operations);
    own.flat_map(|op| [op].into_iter().chain(ops_in(op))).collect()
}

/// The pins of the ops inside `function`, each as `OP=CHOICE`.
pub fn read(function: Operation) -> Result<Vec<String>, Error> {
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
