//! The steps of a run, with its loops unrolled.

use crate::Failure;
use crate::layers::{Names, layer_in};
use ipu_package::{Action, Event, Package, Repeat};
use itertools::Itertools;
use serde::Serialize;
use std::collections::{HashMap, HashSet};

#[derive(Clone, Default, Serialize)]
pub(crate) struct Step {
    /// As an error would have it. It is the same in every trip.
    pub number: usize,
    /// As it is called in this trip.
    pub op: String,
    pub action: String,
    pub trip: Option<usize>,
    pub layer: Option<String>,
}

/// For each event, the loop that it is in and the trip.
pub(crate) fn trips<'p>(events: &[Event<'p>]) -> Vec<Option<(&'p Repeat, usize)>> {
    let mut current = None;
    let trip = |event: &Event<'p>| {
        current = match *event {
            Event::Trip { repeat, trip } => Some((repeat, trip)),
            Event::Step { index, .. } => {
                current.filter(|it: &(&Repeat, _)| it.0.steps.contains(&index))
            }
        };
        current
    };
    events.iter().map(trip).collect()
}

pub(crate) fn of(
    package: &Package,
    events: &[Event],
    names: &Names,
    numbers: &[usize],
) -> Vec<Step> {
    let number = |index: usize| numbers.get(index).copied().unwrap_or(index);
    let trips = trips(events);
    let of_weights = layers_of_weights(package, events, &trips);
    let describe = |(event, &place): (&Event, &Option<(&Repeat, usize)>)| {
        let trip = place.map(|it| it.1);
        let (index, step) = match event {
            Event::Step { index, step, .. } => (*index, step),
            Event::Trip { repeat, .. } => {
                let number = number(repeat.steps.start);
                return Step { number, action: "the trip starts".into(), trip, ..Step::default() };
            }
        };
        let own = match place {
            Some((repeat, trip @ 1..)) => names.in_trip(&step.name, (repeat, trip)),
            _ => Some(step.name.clone()),
        };
        let layer = own.as_deref().and_then(layer_in);
        let layer =
            layer.or_else(|| of_weights.get(&(&*step.name, trip)).copied()).map(str::to_owned);
        let action = match step.action {
            Action::FromHost { .. } => "from the host".into(),
            Action::ToHost { .. } => "to the host".into(),
            Action::Exchange { .. } => "exchange".into(),
            Action::Compute { vertex, .. } => package.vertices[vertex].name.clone(),
        };
        let op = own.unwrap_or_else(|| step.name.clone());
        Step { number: number(index), op, action, trip, layer }
    };
    let mut steps = events.iter().zip(&trips).map(describe).collect_vec();
    fill_in_layers(&mut steps);
    steps
}

/// By op and trip. Some exporters number their ops, and give only the weights paths.
fn layers_of_weights<'e>(
    package: &'e Package,
    events: &'e [Event],
    trips: &[Option<(&Repeat, usize)>],
) -> HashMap<(&'e str, Option<usize>), &'e str> {
    let owner = |buffer: usize| package.buffers[buffer].owner;
    let written: HashSet<_> =
        package.steps.iter().flat_map(|step| step.action.accesses().1).map(owner).collect();
    let mut layers = HashMap::new();
    for (event, place) in events.iter().zip(trips) {
        let Some(step) = event.step() else { continue };
        let weights =
            step.action.accesses().0.into_iter().map(owner).filter(|it| !written.contains(it));
        for layer in weights.filter_map(|it| layer_in(&package.buffers[it].name)) {
            layers.entry((&*step.name, place.map(|it| it.1))).or_insert(layer);
        }
    }
    layers
}

/// In a loop, a step with no layer takes its neighbour's, or else its trip's number.
/// Outside one, it takes that of both its neighbours.
fn fill_in_layers(steps: &mut [Step]) {
    for stretch in steps.chunk_by_mut(|a, b| a.trip == b.trip) {
        let known = stretch.iter().positions(|it| it.layer.is_some()).collect_vec();
        for at in 0..stretch.len() {
            let next = known.partition_point(|&it| it < at);
            let layer = |place: Option<usize>| stretch[*known.get(place?)?].layer.clone();
            let (own, before, after) =
                (&stretch[at], layer(next.checked_sub(1)), layer(Some(next)));
            let filled = match own.trip {
                _ if own.layer.is_some() => continue,
                Some(trip) => before.or(after).or_else(|| Some(format!("trip {trip}"))),
                None => before.filter(|it| Some(it) == after.as_ref()),
            };
            stretch[at].layer = filled;
        }
    }
}

/// The place among `steps` of the one that fails: in a loop, its first trip.
pub(crate) fn find_failure(failure: &Failure, steps: &mut [Step], events: &[Event]) -> usize {
    let is_it =
        |(step, event): (&Step, &Event)| event.step().is_some() && step.number >= failure.step;
    let at = steps.iter().zip(events).position(is_it).unwrap_or(steps.len().saturating_sub(1));
    // The loading of a weight has a number, and takes no part in the run.
    if let Some(step) = steps.get_mut(at).filter(|it| it.number != failure.step) {
        step.number = failure.step;
        step.action.insert_str(0, "weights are loaded, and then ");
    }
    at
}
