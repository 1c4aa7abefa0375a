//! Chooses each op's precision, for the fewest cycles within a bound on accuracy.
//!
//! Ranges come from the interpreter. Sensitivity and cycles come from trials on the simulator,
//! which rounds sums as the chip does. The result is always a graph that was itself tried.

mod accuracy;
mod report;
mod search;
mod units;

pub use report::Report;

use crate::choices::{Choices, can_quantise};
use crate::mixed::F16_LARGEST;
use crate::ranges::Ranges;
use crate::{Precision, pins, unplanned};
use accuracy::Judge;
use ipu_nn::{Error, ErrorKind, Graph, Location, NodeId, Tensor};
use search::{Outcome, Search};

/// What [`choose`] must achieve.
#[derive(Clone, Debug, PartialEq)]
pub struct Goal<'a> {
    /// The least cosine to the f32 result, for any row of any selected output.
    pub min_cosine: f64,
    /// The names of the selected outputs. None selects all.
    pub outputs: &'a [String],
    /// As for [`assign_pinned`](crate::assign_pinned).
    pub pins: &'a [(String, Precision)],
    /// Whether the machine has f8.
    pub has_f8: bool,
    /// How many tiles it has.
    pub tiles: usize,
}

/// What a retyped graph does on the simulator.
#[derive(Clone, Debug)]
pub struct Trial {
    /// Of one run.
    pub cycles: u64,
    /// All the outputs, for each sample. `None` if a run was stopped for an overflow.
    pub outputs: Option<Vec<Vec<Tensor>>>,
}

/// The retyped graph with the fewest cycles that was found to meet `goal`, and the reasons for it.
///
/// `simulate` compiles a graph and runs it on `samples`. It may find that one does not fit.
///
/// # Errors
/// If no choice meets the bound, the error gives the best cosine that one reached.
pub fn choose(
    graph: &Graph,
    samples: &[Vec<Tensor>],
    goal: &Goal,
    mut simulate: impl FnMut(&Graph) -> Result<Trial, Error>,
) -> Result<(Graph, Report), Error> {
    let graph = &unplanned(graph)?.ordered_for_repeats();
    let pins = pins::resolve(graph, goal.pins)?;
    let (judge, ranges) = Judge::measure(graph, samples, goal)?;
    pins::check_scales(graph, &pins, &ranges)?;
    let units = units::of(graph, &pins);

    let mut wide = Choices::uniform(graph, Precision::F32, goal.tiles)?;
    let mut narrow = Choices::uniform(graph, Precision::F16, goal.tiles)?;
    let mut reasons = report::Reasons::default();
    for unit in &units {
        if let Some(reason) = needs_f32(graph, unit, &narrow, &ranges) {
            unit.iter().for_each(|&id| narrow.set(graph, id, Precision::F32));
            reasons.insert(unit[0], reason);
        }
    }
    narrow.pin(graph, &pins);
    wide.pin(graph, &pins);
    let in_f16: Vec<_> = units.iter().filter(|it| narrow.of(it[0]) == Precision::F16).collect();

    let mut misfit = None;
    let mut search =
        Search::new(graph, 1.0 - goal.min_cosine, |choices: &Choices| {
            match simulate(&choices.apply(graph, &ranges)?) {
                Ok(Trial { cycles, outputs }) => {
                    Ok(Some(Outcome { cycles, losses: judge.losses(outputs.as_deref()) }))
                }
                Err(error) if error.kind == ErrorKind::DoesNotFit => {
                    misfit = Some(error);
                    Ok(None)
                }
                Err(error) => Err(error),
            }
        });
    let mut lower = |search: &mut Search<_>, from: &Choices, groups, to| {
        let groups = units::at_most(search::MOST_GROUPS, groups);
        reasons.add_effects(&groups, &search.lower(from, &groups, to)?, to);
        Ok::<_, Error>(search.best().unwrap_or(from).clone())
    };
    let products = |choices: &Choices, precision| {
        let is_product =
            |it: &&Vec<_>| can_quantise(graph, it[0]) && choices.of(it[0]) == precision;
        units.iter().filter(is_product).cloned().collect::<Vec<_>>()
    };
    let mut best = narrow.clone();
    if search.fits_but_misses(&narrow)? {
        best = lower(&mut search, &wide, units::segments(graph, &in_f16), Precision::F16)?;
    }
    let mut in_f32 = products(&best, Precision::F32);
    in_f32.retain(|unit| largest(graph, operands(graph, unit), &ranges) <= F16_LARGEST.into());
    best = lower(&mut search, &best, in_f32, Precision::F16Wide)?;
    if goal.has_f8 {
        lower(&mut search, &best, products(&best, Precision::F16), Precision::F8)?;
    }

    let trials = search.trials();
    match search.finish() {
        Some((choices, outcome)) if outcome.worst_loss() <= 1.0 - goal.min_cosine => {
            let report =
                Report::new(graph, &choices, &ranges, (&units, &pins, &reasons), &outcome, trials);
            Ok((choices.apply(graph, &ranges)?, report))
        }
        Some((_, outcome)) => Err(Error::invalid(
            &Location::Unknown,
            format!(
                "no precision reaches a cosine of {}{}: the best is {}, for {}",
                goal.min_cosine,
                if misfit.is_some() { " and fits" } else { "" },
                report::cosine(outcome.worst_loss()),
                judge.name_worst(&outcome.losses),
            ),
        )),
        None => Err(misfit.expect("every trial failed to fit")),
    }
}

/// Why every op of a unit stays in f32, if any one must.
fn needs_f32(graph: &Graph, unit: &[NodeId], by_rule: &Choices, ranges: &Ranges) -> Option<String> {
    if unit.iter().any(|&id| by_rule.of(id) == Precision::F32) {
        return Some("f16 may not hold its values, whatever the samples show".into());
    }
    let largest = largest(graph, operands(graph, unit).chain(unit), ranges);
    (largest > F16_LARGEST.into())
        .then(|| format!("it needs room for {largest:.1e}, which f16 lacks"))
}

fn operands<'g>(graph: &'g Graph, unit: &'g [NodeId]) -> impl Iterator<Item = &'g NodeId> {
    unit.iter().flat_map(|&id| &graph[id].operands)
}

/// The magnitude that a type must hold for all the floats among `values`.
fn largest<'g>(graph: &Graph, values: impl Iterator<Item = &'g NodeId>, ranges: &Ranges) -> f64 {
    let floats = values.filter(|&&id| graph[id].ty.dtype.is_float());
    floats.map(|&id| ranges.to_allow_for(id)).fold(0.0, f64::max)
}
