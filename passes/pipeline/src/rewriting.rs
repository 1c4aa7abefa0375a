//! What `ipu-rewrite` does, and what it tells the user.

use crate::{Settings, Stage, planning, precision};
use ipu_mlir::{Body, Unit};
use ipu_nn::{Error, ErrorKind, Graph};
use ipu_rewrite::{Chip, Stop};

/// Confirming plans a graph twice more, so by default only graphs this small are confirmed.
const MOST_CONFIRMED_OPS: usize = 64;
const MOST_CONFIRMED_ELEMENTS: usize = 1 << 22;

pub(crate) fn rewrite(body: &Body, settings: &Settings) -> Result<Body, Error> {
    let (rewritten, written) = versions(crate::graph(body), settings)?;
    // What fails here fails again in its own pass, which reports it.
    let wins = |written: &Graph| is_better(written, &rewritten, settings).unwrap_or(false);
    let kept = written.filter(wins);
    if kept.is_some() && settings.statistics {
        ipu_mlir::inform("the graph as written has the better plan, so it is kept\n");
    }
    Ok(Body::Graph(kept.unwrap_or(rewritten)))
}

/// The graphs that `ipu-plan` may be given, under one budget or another, for a unit
/// that it has not planned.
pub fn candidates(unit: &Unit) -> Result<Vec<Graph>, Error> {
    let (settings, graph) = (Settings::of(unit)?, crate::graph(&unit.body));
    let (first, written) = match Stage::of(unit)? {
        Stage::Nn => versions(graph, &settings)?,
        Stage::Rewritten => (graph.clone(), None),
        _ => return Ok(vec![graph.clone()]),
    };
    let first = precision::typed_aloud(&first, &settings)?;
    let written = written.and_then(|graph| precision::typed(&graph, &settings).ok());
    Ok([first].into_iter().chain(written.map(|(graph, _)| graph)).collect())
}

/// The rewritten graph and, if the two are to be planned against each other, the one as written.
fn versions(graph: &Graph, settings: &Settings) -> Result<(Graph, Option<Graph>), Error> {
    let chip = Chip::whole(&settings.target);
    let (rewritten, report) = ipu_rewrite::rewrite(graph, &settings.rewrite, chip)?;
    if settings.statistics {
        ipu_mlir::inform(&report.to_string());
    } else if report.stop != Stop::Saturated {
        ipu_mlir::warn(&format!("rewriting {}, so some rewrites may be missing", report.stop));
    }
    let written = graph.pruned();
    let elements = written.nodes().iter().map(|node| node.ty.elements());
    let is_small = report.ops[0] <= MOST_CONFIRMED_OPS
        && elements.fold(0, usize::saturating_add) <= MOST_CONFIRMED_ELEMENTS;
    let is_rival = settings.confirm.unwrap_or(is_small) && written != rewritten;
    Ok((rewritten, is_rival.then_some(written)))
}

/// Whether `written` runs faster within the budget, or comes closer to fitting it.
fn is_better(written: &Graph, rewritten: &Graph, settings: &Settings) -> Result<bool, Error> {
    let (written, _) = precision::typed(written, settings)?;
    let graphs = match precision::typed(rewritten, settings) {
        // `auto` has compiled both.
        Err(error) if error.kind == ErrorKind::DoesNotFit => return Ok(true),
        typed => [typed?.0, written],
    };
    Ok(planning::rivals(&graphs, settings)?.fastest(settings.budget)?.0 == 1)
}
