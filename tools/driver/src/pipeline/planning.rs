//! Planning, for the pass and for callers that want more of it than one plan.

use crate::frontier::{Alternatives, Fit, Frontier};
use crate::pipeline::remedies::with_remedies;
use crate::pipeline::{Settings, Stage};
use ipu_mlir::{Body, Invocation, Severity, Unit};
use ipu_nn::{Error, Graph};
use ipu_plan::{Explanation, Options};

/// Every plan for a unit's [`candidates`](crate::pipeline::candidates), of which there must be one at least.
pub fn alternatives<'a>(
    graphs: &'a [Result<Graph, Error>],
    settings: &'a Settings,
) -> Alternatives<'a> {
    let search =
        |graph: &'a Result<_, Error>| frontier(graph.as_ref().map_err(Error::clone)?, settings);
    // A pin may hold only in the graph as written. Any other fault of a rewrite must show.
    let has_pins = !settings.rewrite.pinned.is_empty();
    Alternatives::new(graphs.iter().map(search).collect(), has_pins)
}

pub(crate) fn frontier<'a>(
    graph: &'a Graph,
    settings: &'a Settings,
) -> Result<Frontier<'a>, Error> {
    let in_f8 = graph
        .nodes()
        .iter()
        .zip(graph.known_ahead())
        .find(|(node, is_known)| !is_known && node.ty.dtype.is_f8());
    if let Some((node, _)) = in_f8.filter(|_| !settings.target.has_f8) {
        return Err(Error::invalid(&node.location, format!("{} has no f8", settings.target.name)));
    }
    let options = Options {
        lowering: &ipu_nn_to_tile::NnToTile,
        target: &settings.target,
        host: settings.host_layout,
        pins: &settings.pins,
    };
    Frontier::search(graph, options, settings.effort)
}

fn within_budget<'a>(body: &'a Body, settings: &'a Settings) -> Result<(Frontier<'a>, Fit), Error> {
    let explained = |error| {
        crate::pipeline::precision::naming_wide_pins(
            with_remedies(error, crate::pipeline::graph(body), settings),
            settings,
        )
    };
    let mut frontier = frontier(crate::pipeline::graph(body), settings).map_err(explained)?;
    let fit = frontier.fastest(settings.budget)?.map_err(|refusal| explained(refusal.error))?;
    Ok((frontier, fit))
}

pub(crate) fn plan(
    body: &Body,
    settings: &Settings,
    invocation: &Invocation,
) -> Result<Body, Error> {
    let explains =
        invocation.options.get(super::settings::EXPLAIN.0).map_or(Ok(false), |it| it.parse());
    let explains = explains
        .map_err(|_| Error::invalid(&ipu_nn::Location::Unknown, "explain must be true or false"))?;
    let (mut frontier, fit) = within_budget(body, settings)?;
    invocation.count("simulated cycles", fit.cycles as usize);
    if explains || invocation.wants_analysis {
        let severity = if explains { Severity::Remark } else { Severity::Analysis };
        frontier
            .explain(&fit)
            .iter()
            .for_each(|it| invocation.report(severity, &it.location, it.to_string()));
    }
    Ok(Body::Graph(frontier.graph(&fit)))
}

/// Does what `ipu-plan` does, and says why each op runs as it does.
pub fn plan_and_explain(unit: &mut Unit) -> Result<Vec<Explanation>, Error> {
    let settings = Settings::of(unit)?;
    let (mut frontier, fit) = within_budget(&unit.body, &settings)?;
    let explanations = frontier.explain(&fit);
    unit.body = Body::Graph(frontier.graph(&fit));
    Stage::Planned.record(unit);
    Ok(explanations)
}

/// Does what `ipu-plan` does but, if no plan fits, takes the one that comes closest.
pub fn plan_regardless(unit: &mut Unit) -> Result<(), Error> {
    let settings = Settings::of(unit)?;
    let mut frontier = frontier(crate::pipeline::graph(&unit.body), &settings)?;
    let outcome = frontier.fastest(settings.budget)?;
    let graph = outcome.map_or_else(|refusal| refusal.closest, |fit| frontier.graph(&fit));
    unit.body = Body::Graph(graph);
    Stage::Planned.record(unit);
    Ok(())
}
