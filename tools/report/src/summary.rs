//! The run's cycles, and how far they are from the least that its work needs.

use ipu_package::{Action, Event, Package};
use ipu_profile::{Filter, Group, Profile};
use serde_json::{Map, Value, json};

pub(crate) fn of(package: &Package, events: &[Event], profile: &Profile) -> Value {
    let (mut products, mut all) = (0.0, 0.0);
    for step in events.iter().filter_map(Event::step) {
        if let Action::Compute { launch, .. } = step.action
            && let Some(Some(work)) = package.work.get(launch)
        {
            let cycles: f64 = work.cycles.iter().copied().map(f64::from).sum();
            products += if work.on_matrix_unit { cycles } else { 0.0 };
            all += cycles;
        }
    }
    let by_kind = |on_critical_path| {
        let rows =
            profile.summary(&Filter { on_critical_path, ..Filter::default() }, Group::Kind).rows;
        rows.into_iter().map(|row| (row.name, row.work_cycles.into())).collect::<Map<_, _>>()
    };
    json!({
        "cycles": profile.span(),
        "milliseconds": profile.span_milliseconds(),
        "hostMilliseconds": profile.host_milliseconds(),
        "productRoofline": products / profile.tiles() as f64,
        "wholeRoofline": all / profile.tiles() as f64,
        "allTiles": by_kind(false),
        "criticalPath": by_kind(true),
    })
}
