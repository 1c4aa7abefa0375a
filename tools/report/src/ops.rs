//! Each op of the model: how it is laid out, and what it costs.

use indexmap::IndexMap;
use ipu_package::{Action, Function, Package, Step};
use ipu_profile::{Filter, Group, Kind, Profile, Row};
use itertools::Itertools;
use serde::Serialize;
use serde_json::{Value, json};
use std::collections::{BTreeMap, HashMap};

/// What an op takes in one trip of its loop.
#[derive(Default, Serialize)]
struct Trip {
    /// The first of its steps in the run, which has its name and its layer.
    step: Option<usize>,
    cycles: u64,
    exchange: u64,
    timeline: u64,
    #[serde(skip)]
    end: u64,
}

pub(crate) fn of(function: Function, profile: &Profile) -> Value {
    let package = function.package;
    let [all, critical] = [false, true].map(|on_critical_path| {
        let rows =
            profile.summary(&Filter { on_critical_path, ..Filter::default() }, Group::Op).rows;
        rows.into_iter().map(|row| (row.name.clone(), row)).collect::<HashMap<_, _>>()
    });
    let mut ops: IndexMap<&str, Vec<usize>> = IndexMap::new();
    for (index, step) in function.span().zip(&package.steps[function.span()]) {
        if matches!(step.action, Action::Compute { .. } | Action::Exchange { .. }) {
            ops.entry(&step.name).or_default().push(index);
        }
    }
    let trips = trips(profile);
    let nothing = Row::default();
    let describe = |(name, indices): (&str, Vec<usize>)| {
        let steps = || indices.iter().map(|&index| &package.steps[index]);
        let main = steps().max_by_key(|step| importance(package, step)).expect("an op has a step");
        let (reads, writes) = main.action.accesses();
        let ty = &package.buffers[*writes.last()?].ty;
        let dtype = |&buffer: &usize| package.buffers[buffer].ty.tensor.dtype.unscaled();
        let mut types = reads.iter().map(dtype).unique();
        let mut grid = (0..ty.layout.rank()).map(|axis| ty.layout.parts(axis));
        let mut kernels = steps().filter_map(|step| match step.action {
            Action::Compute { vertex, .. } => Some(&package.vertices[vertex].name),
            _ => None,
        });
        let repeat = package.repeats.iter().find(|repeat| repeat.steps.contains(&indices[0]));
        let [all, critical] = [&all, &critical].map(|rows| rows.get(name).unwrap_or(&nothing));
        Some(json!({
            "name": name,
            "kernels": kernels.by_ref().unique().join(", "),
            "result": ty.tensor.to_string(),
            "precision": types.join(", "),
            "grid": grid.join("×"),
            "tiles": ty.layout.tiles(),
            "layout": ty.layout.to_string(),
            "trips": repeat.map_or(1, |repeat| repeat.trips),
            "cycles": critical.work_cycles,
            "exchange": critical.by_kind[Kind::Exchange as usize],
            "timeline": all.timeline_cycles,
            "byTrip": trips.get(name).map_or(Vec::new(), |it| it.values().collect()),
            "useful": all.useful_percent,
        }))
    };
    ops.into_iter().filter_map(describe).collect()
}

/// By op. What is outside a loop counts as a trip.
fn trips(profile: &Profile) -> HashMap<&str, BTreeMap<Option<usize>, Trip>> {
    let mut places = IndexMap::new();
    let mut of_phase = Vec::new();
    for phase in profile.phases() {
        let entry = places.entry((&*phase.op, phase.trip));
        of_phase.push(entry.index());
        entry.or_insert(Trip { step: phase.event, ..Trip::default() });
    }
    // Samples are in the order of their starts.
    for sample in profile.samples() {
        let trip = &mut places[of_phase[sample.phase as usize]];
        trip.timeline += sample.end().saturating_sub(sample.start.max(trip.end));
        trip.end = trip.end.max(sample.end());
    }
    for sample in profile.critical_path() {
        let (trip, cycles) =
            (&mut places[of_phase[sample.phase as usize]], u64::from(sample.cycles));
        trip.cycles += cycles;
        trip.exchange += if profile.phase_of(&sample).kind == Kind::Exchange { cycles } else { 0 };
    }
    let by_op = places.into_iter().map(|((op, number), trip)| (op, (number, trip)));
    by_op.into_grouping_map().collect()
}

/// An op is shown by its product, or else by the step with the most real work. Where no
/// work is known, by the one that reads the most buffers, which a copy or a fill does not.
fn importance(package: &Package, step: &Step) -> Option<(bool, u64, usize)> {
    let Action::Compute { launch, operands, .. } = &step.action else { return None };
    let work = package.work.get(*launch).and_then(Option::as_ref);
    let cycles = work.map_or(0.0, |work| work.cycles.iter().sum());
    Some((work.is_some_and(|work| work.on_matrix_unit), cycles.ceil() as u64, operands.len()))
}
