//! Each kernel: its row of the profile, its share of the run and its assembly.

use crate::assembly;
use ipu_package::Function;
use ipu_profile::{Filter, Group, Order, Profile};
use serde_json::{Value, json};

pub(crate) fn of(function: Function, profile: &Profile) -> Value {
    let mut table = profile.table(&Filter::default(), Group::Kernel, Order::default()).to_json();
    let critical = Filter { on_critical_path: true, ..Filter::default() };
    let critical = profile.summary(&critical, Group::Kernel).rows;
    for row in table["rows"].as_array_mut().into_iter().flatten() {
        let own = critical.iter().find(|it| row["kernel"] == it.name);
        let vertex = function.package.vertices.iter().position(|it| row["kernel"] == it.name);
        row["cycles"] = own.map_or(0, |it| it.work_cycles).into();
        row["assembly"] = json!(vertex.and_then(|vertex| assembly::of(function, vertex)));
    }
    table
}
