//! Finds the edits of a module's attributes that would have no effect.
//!
//! Each pass leaves a digest of every option in `ipu.settled`. An option whose last pass has
//! run must still match it.

use crate::pipeline::settings::{
    EXPLAIN, INTERFACE, PIN, SCALES, TARGET, attribute, pin_texts, precision_pin,
};
use crate::pipeline::{STEPS, Stage, stage};
use ipu_mlir::Unit;
use ipu_nn::{Error, Location};
use itertools::Itertools;
use std::collections::BTreeMap;

const KEY: &str = "settled";
/// `ipu-precision` reads these pins, and `ipu-plan` the others.
const PRECISION_PINS: &str = "precision-pin";

fn options() -> impl Iterator<Item = &'static str> {
    STEPS
        .iter()
        .flat_map(|step| step.options)
        .map(|option| option.0)
        .filter(|key| *key != EXPLAIN.0)
        .unique()
}

/// Whether no pass after `stage` has the option.
pub(crate) fn is_settled(key: &str, stage: Stage) -> bool {
    let mut to_come = STEPS[stage as usize..].iter().flat_map(|step| step.options);
    if key == PRECISION_PINS { stage >= Stage::Precision } else { to_come.all(|it| it.0 != key) }
}

/// Every stage reads the target, so an edit of it has its effect.
fn digests(unit: &Unit) -> BTreeMap<&str, String> {
    let plain = options().filter(|key| ![TARGET.0, PIN.0].contains(key));
    let plain = plain.filter_map(|key| Some((key, unit.settings.get(&attribute(key))?.clone())));
    let kind = |pin: &&str| if precision_pin(pin).is_some() { PRECISION_PINS } else { PIN.0 };
    let pins = pin_texts(unit.settings.get(PIN.0)).into_group_map_by(kind);
    let values = plain.chain(pins.into_iter().map(|(key, pins)| (key, pins.join(";"))));
    let digest = |value: String| xxhash_rust::xxh3::xxh3_64(value.as_bytes()) as u32;
    values.map(|(key, value)| (key, format!("{:08x}", digest(value)))).collect()
}

pub(crate) fn record(unit: &mut Unit) {
    let text = digests(unit).iter().map(|(key, digest)| format!("{key}:{digest}")).join(" ");
    unit.settings.insert(KEY.into(), text);
}

pub(crate) fn check(unit: &Unit) -> Result<(), Error> {
    let refuse = |message: String| Err(Error::invalid(&Location::Unknown, message));
    let own = [KEY, stage::KEY, INTERFACE, SCALES, Unit::OP_PINS];
    let is_known =
        |name: &String| own.contains(&&**name) || options().any(|key| attribute(key) == *name);
    if let Some(name) = unit.settings.keys().find(|name| !is_known(name)) {
        let known = options().map(attribute).sorted().join(", ");
        return refuse(format!("there is no setting `ipu.{name}`; there are {known}"));
    }
    let Some(recorded) = unit.settings.get(KEY) else { return Ok(()) };
    let recorded: BTreeMap<_, _> =
        recorded.split(' ').filter_map(|it| it.split_once(':')).collect();
    let (present, stage) = (digests(unit), Stage::of(unit)?);
    let is_edited = |key: &&str| recorded.get(key).copied() != present.get(key).map(String::as_str);
    match options().chain([PRECISION_PINS]).filter(is_edited).find(|key| is_settled(key, stage)) {
        Some(PRECISION_PINS) if stage == Stage::Precision => refuse(
            "it is too late to edit `ipu.pin` of the module; put it on the op, or give --pin"
                .into(),
        ),
        Some(key) => refuse(format!(
            "it is too late to edit `ipu.{}`: this IR is already at the stage `{stage}`",
            attribute(if key == PRECISION_PINS { PIN.0 } else { key })
        )),
        None => Ok(()),
    }
}
