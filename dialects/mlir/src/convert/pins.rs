//! The attribute `ipu.pin` of an op.
//!
//! Passes replace ops and keep their locations, so a pin moves to the module's setting,
//! where it names its op by that.

use super::attributes::optional;
use super::{Operation, operations, read_location};
use ipu_nn::Error;
use melior::ir::{RegionLike, operation::OperationLike};

const ATTRIBUTE: &str = "ipu.pin";
pub const SETTING: &str = "pin";

/// The pins of the ops inside `parent`, each as `OP=CHOICE`.
pub fn read(parent: Operation) -> Result<Vec<String>, Error> {
    let mut pins = Vec::new();
    for op in parent.regions().filter_map(|region| region.first_block()).flat_map(operations) {
        let located = |rule: String| Error::invalid(&read_location(op.location()), rule);
        if let Some(choice) = optional::<String>(op, ATTRIBUTE).map_err(located)? {
            let label = read_location(op.location()).label();
            let label = label
                .ok_or_else(|| located(format!("an op with `{ATTRIBUTE}` needs a location")))?;
            pins.push(format!("{label}={choice}"));
        }
        pins.extend(read(op)?);
    }
    Ok(pins)
}
