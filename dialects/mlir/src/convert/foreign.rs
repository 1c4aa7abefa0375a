//! What is not ours in a function: ops, which the graph is cut around, and attributes.

use super::attributes::array_elements;
use super::{Operation, Value, is_graph_op, name_of, read_location, state};
use crate::ffi;
use ipu_nn::Location;
use itertools::Itertools;
use melior::Context;
use melior::ir::attribute::{ArrayAttribute, DictionaryAttribute};
use melior::ir::operation::{OperationLike, OperationResult};
use std::collections::HashSet;

pub fn is_ours(op: Operation) -> bool {
    (is_graph_op(op) || name_of(op).starts_with("tile.")) && first_in_loop(op).is_none()
}

/// An `nn.repeat` with a foreign op in it is kept whole, as if it were foreign itself.
pub fn first_in_loop(op: Operation<'_>) -> Option<Operation<'_>> {
    let inside = (name_of(op) == "nn.repeat").then(|| ffi::walk(op))?;
    inside.into_iter().find(|&inner| !is_graph_op(inner))
}

/// What the graph calls a result of the op at `position` in its block, where it is cut.
pub fn cut_name(position: usize, op: Operation, result: usize) -> String {
    format!("{}@{position}#{result}", name_of(op))
}

/// The results of our ops beside `op` that it takes, or any op inside it does, each with its op and its place.
pub fn taken_from_ours(op: Operation<'_>) -> Vec<(Value<'_>, Operation<'_>, usize)> {
    let operands = ffi::walk(op).into_iter().flat_map(|inner| inner.operands().collect_vec());
    let results = operands.filter_map(|value| OperationResult::try_from(value).ok());
    let ours = results
        .filter(|it| is_ours(it.owner()) && it.owner().parent_operation() == op.parent_operation());
    ours.map(|it| (it.into(), it.owner(), it.result_number())).collect()
}

fn is_foreign_name(name: &str) -> bool {
    !["ipu.", "nn.", "tile."].iter().any(|prefix| name.starts_with(prefix))
}

/// Gives `new` those of a module's or a function's attributes that are not ours, and that it lacks.
pub fn keep_attributes(old: Operation, new: Operation) {
    for (name, value) in old.attributes().map(|(name, value)| (ffi::identifier_text(name), value)) {
        if is_foreign_name(&name) && !new.has_attribute(&name) && name != "sym_visibility" {
            ffi::set_attribute(new, &name, value);
        }
    }
}

/// Likewise for each argument and result, and each op of ours in it.
pub fn keep_inner_attributes<'c>(context: &'c Context, old: Operation<'c>, new: Operation<'c>) {
    for list in ["arg_attrs", "res_attrs"] {
        let entries = |op: Operation<'c>| {
            op.attribute(list).ok().and_then(|it| array_elements(it).ok()).unwrap_or_default()
        };
        let named = |entry| {
            let entry = DictionaryAttribute::try_from(entry).into_iter();
            entry.flat_map(|it| (0..it.len()).filter_map(move |place| it.element(place).ok()))
        };
        let merged = |(new, old)| {
            let both = named(new).chain(named(old)).unique_by(|it| ffi::identifier_text(it.0));
            DictionaryAttribute::new(context, &both.collect_vec()).into()
        };
        if !entries(old).is_empty() && entries(old).len() == entries(new).len() {
            let all = entries(new).into_iter().zip(entries(old)).map(merged).collect_vec();
            ffi::set_attribute(new, list, ArrayAttribute::new(context, &all).into());
        }
    }
    if ffi::walk(old).into_iter().any(|op| is_rewritten(op) && !foreign_attributes(op).is_empty()) {
        keep_attributes_of_ops(old, new);
    }
}

fn is_rewritten(op: Operation) -> bool {
    is_ours(op) || name_of(op) == "func.return"
}

fn foreign_attributes(op: Operation<'_>) -> Vec<(String, melior::ir::Attribute<'_>)> {
    // An op with no record in a .td file keeps its own attributes among these.
    let is_defined = ffi::host_of(op).registry.ops.has(&name_of(op));
    let is_kept = |name: &str| {
        is_foreign_name(name)
            && (name.contains('.') || !is_defined && name != super::repeat::STEP_SCALES)
    };
    ffi::discardable_attributes(op).into_iter().filter(|(name, _)| is_kept(name)).collect()
}

/// Those that have no node or step, and so no location of their own once a pass has written them.
fn is_structure(op: Operation) -> bool {
    let name = name_of(op);
    matches!(name.split_once('.'), Some((_, "repeat" | "yield" | "return" | "store")))
}

/// A loop is known by the ops of its body, and a store by its state.
fn is_same_structure(old: Operation, new: Operation) -> bool {
    let mnemonic = |op| name_of(op).split_once('.').map(|it| it.1.to_owned());
    let body = |op: Operation| {
        let whole = op.parent_operation().filter(|_| op.region_count() == 0).unwrap_or(op);
        let inner = ffi::walk(whole).into_iter().filter(|&it| !is_structure(it));
        inner.map(|it| read_location(it.location())).collect::<HashSet<_>>()
    };
    mnemonic(old) == mnemonic(new)
        && match mnemonic(old).as_deref() {
            Some("repeat" | "yield") => !body(old).is_disjoint(&body(new)),
            _ => state::named_by(old) == state::named_by(new),
        }
}

/// Passes replace ops and keep their locations. So an op's attributes go to the op of its kind at its
/// location, or else to the last that it has become.
fn keep_attributes_of_ops(old: Operation, new: Operation) {
    let split = |function| {
        let ops = ffi::walk(function).into_iter().filter(|&op| is_rewritten(op));
        let (structure, others): (Vec<_>, Vec<_>) = ops.partition(|&op| is_structure(op));
        (structure, others.into_iter().into_group_map_by(|op| read_location(op.location())))
    };
    let hand_on = |op, heir: Option<&Operation>| {
        for (&heir, (name, value)) in heir.into_iter().cartesian_product(foreign_attributes(op)) {
            ffi::set_attribute(heir, &name, value);
        }
    };
    let ((structure, by_location), (new_structure, heirs)) = (split(old), split(new));
    for op in structure.into_iter().filter(|&op| !foreign_attributes(op).is_empty()) {
        hand_on(op, new_structure.iter().find(|&&it| is_same_structure(op, it)));
    }
    for (location, ops) in by_location {
        let Some(heirs) = heirs.get(&location) else { continue };
        for (place, &op) in ops.iter().enumerate() {
            let is_alike = |other: &&Operation| name_of(**other) == name_of(op);
            let alike =
                heirs.iter().filter(is_alike).nth(ops[..place].iter().filter(is_alike).count());
            let works = |it: &&Operation| {
                !["tile.to_host", "nn.relayout", "nn.cast"].contains(&&*name_of(**it))
            };
            hand_on(
                op,
                alike.or(heirs.iter().rfind(works).filter(|_| location != Location::Unknown)),
            );
        }
    }
}
