//! Planning, for the pass and for callers that want more of it than one plan.

use crate::frontier::{Alternatives, Fit, Frontier};
use crate::pipeline::remedies::{with_decoder_remedy, with_remedies};
use crate::pipeline::splitting::offering_chips;
use crate::pipeline::{Job, Settings, Stage};
use ipu_memory::Failure;
use ipu_mlir::{Body, Diagnostic, Invocation, Severity, Unit};
use ipu_nn::{Error, Graph};
use ipu_plan::{Explanation, Options, Residents};
use ipu_tile::Linked;
use itertools::Itertools;

/// How often functions that do not fit the chip together are planned again, in less memory.
const MOST_ROUNDS: usize = 6;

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
        residents: Some(&settings.residents),
    };
    Frontier::search(graph, options, settings.effort)
}

/// A graph that cannot keep to its `share` of the budget takes the least that it can.
/// With `offers_remedies`, a refusal says what would fit, which takes more plans.
fn within_budget<'a>(
    graph: &'a Graph,
    (settings, share): (&'a Settings, u64),
    offers_remedies: bool,
) -> Result<(Frontier<'a>, Fit), Error> {
    let explained = |error| {
        let error = if offers_remedies { with_remedies(error, graph, settings) } else { error };
        crate::pipeline::precision::naming_wide_pins(error, settings)
    };
    let mut frontier = frontier(graph, settings).map_err(explained)?;
    let mut outcome = frontier.fastest(share)?;
    if let Err(refusal) = &outcome
        && share < settings.budget
    {
        let least = refusal.error.smallest_budget.unwrap_or(u64::MAX);
        outcome = frontier.fastest(least.min(settings.budget))?;
    }
    let fit = outcome.map_err(|refusal| explained(refusal.error))?;
    Ok((frontier, fit))
}

/// What `ipu-plan` does for one chip.
pub(crate) fn plan(jobs: &[Job], invocation: &Invocation) -> Result<Vec<Body>, Error> {
    let plans = match &jobs[0] {
        Job { chip: None, settings, .. } if settings.is_for_one_chip() => {
            plan_together(jobs, invocation, true).map_err(|it| offering_chips(it, jobs))?
        }
        _ if severity_of_reasons(invocation)?.is_some() => plan_together(jobs, invocation, false)?,
        Job { plans, .. } => plans.plan(jobs, invocation)?,
    };
    let again = ipu_plan::bytes_stored_again(&plans.iter().map(|it| &it.graph).collect_vec());
    if again > 0 {
        invocation.warn(format!("{again} bytes of weights are stored again, since functions need them in different forms"));
    }
    Ok(plans.into_iter().map(|it| it.tell(invocation)).collect())
}

/// Each function is planned as if it had the chip to itself, around the weights that those before
/// it have laid out. If they then do not fit together, each gives up what is short, where it can.
pub(crate) fn plan_together(
    jobs: &[Job],
    invocation: &Invocation,
    offers_remedies: bool,
) -> Result<Vec<Plan>, Error> {
    let (mut budgets, mut round) = (jobs.iter().map(|it| it.settings.budget).collect_vec(), 0);
    loop {
        let plans = plan_in_turn(jobs, &budgets, invocation, offers_remedies)?;
        let Some(failure) = failure_together(jobs, &plans)? else { return Ok(plans) };
        // What one function saves may not be where they are short together.
        let short = failure.bytes_short().max(1) << round;
        let smaller = plans.iter().map(|it| it.peak.saturating_sub(short)).collect_vec();
        let are_least = plans.iter().zip(&budgets).all(|(plan, &budget)| plan.peak > budget);
        if are_least || smaller == budgets || round == MOST_ROUNDS {
            return Err(with_decoder_remedy(failure.into(), &plans[0].graph));
        }
        (budgets, round) = (smaller, round + 1);
    }
}

#[derive(Clone)]
pub(crate) struct Plan {
    pub graph: Graph,
    peak: u64,
    cycles: u64,
    said: Vec<Diagnostic>,
}

impl Plan {
    fn tell(self, invocation: &Invocation) -> Body {
        invocation.count("simulated cycles", self.cycles as usize);
        self.said
            .into_iter()
            .for_each(|it| invocation.report(it.severity, &it.location, it.message));
        Body::Graph(self.graph)
    }
}

fn plan_in_turn(
    jobs: &[Job],
    budgets: &[u64],
    invocation: &Invocation,
    offers_remedies: bool,
) -> Result<Vec<Plan>, Error> {
    let mut residents =
        Residents::of(&jobs.iter().map(|it| crate::pipeline::graph(it.body)).collect_vec());
    let plan = |(job, &budget): (&Job, &u64)| {
        let settings = Settings { residents: residents.clone(), ..job.settings.clone() };
        let graph = crate::pipeline::graph(job.body);
        let plan = plan_one(graph, (&settings, budget), invocation, offers_remedies)?;
        residents.adopt(&plan.graph);
        Ok(plan)
    };
    jobs.iter().zip(budgets).map(plan).collect()
}

/// `None` if they fit.
fn failure_together(jobs: &[Job], plans: &[Plan]) -> Result<Option<Box<Failure>>, Error> {
    if jobs.len() == 1 {
        return Ok(None);
    }
    let settings = &jobs[0].settings;
    let lowered = |it: &Plan| {
        ipu_tile_to_llvm::sized(
            ipu_nn_to_tile::lower(&it.graph, &settings.target)?,
            &settings.target,
        )
    };
    let programs: Vec<_> = plans.iter().map(lowered).try_collect()?;
    let linked = Linked::of(&jobs.iter().map(|it| it.name).zip(&programs).collect_vec())?;
    Ok(ipu_memory::place(&linked.program, settings.memory())?.err())
}

/// `None` if no one asks why each op runs as it does.
fn severity_of_reasons(invocation: &Invocation) -> Result<Option<Severity>, Error> {
    match invocation.options.get(super::settings::EXPLAIN.0).map_or(Ok(false), |it| it.parse()) {
        Ok(true) => Ok(Some(Severity::Remark)),
        Ok(false) => Ok(invocation.wants_analysis.then_some(Severity::Analysis)),
        Err(_) => Err(Error::invalid(&ipu_nn::Location::Unknown, "explain must be true or false")),
    }
}

fn plan_one(
    graph: &Graph,
    (settings, share): (&Settings, u64),
    invocation: &Invocation,
    offers_remedies: bool,
) -> Result<Plan, Error> {
    let severity = severity_of_reasons(invocation)?;
    let (mut frontier, fit) = within_budget(graph, (settings, share), offers_remedies)?;
    let (graph, mut said) = (frontier.graph(&fit), Vec::new());
    if let Some(severity) = severity {
        let remark = |it: &Explanation| Diagnostic {
            severity,
            location: it.location.clone(),
            message: it.to_string(),
        };
        said.extend(frontier.explain(&fit).iter().map(remark));
    }
    Ok(Plan { graph, peak: fit.peak.all, cycles: fit.cycles, said })
}

/// Does what `ipu-plan` does for one function or its stages, and says why each op runs as it does.
pub fn plan_and_explain(units: &mut [Unit]) -> Result<Vec<Explanation>, Error> {
    let graphs = units.iter().map(|it| crate::pipeline::graph(&it.body).clone()).collect_vec();
    let mut explanations = Vec::new();
    for (unit, graph) in units.iter_mut().zip(&graphs) {
        let mut settings = Settings::of(unit)?;
        settings.leave_pins_of_others(&unit.body, &graphs);
        let (mut frontier, fit) =
            within_budget(graph, (&settings, settings.budget), unit.share.is_none())?;
        explanations.extend(frontier.explain(&fit));
        unit.body = Body::Graph(frontier.graph(&fit));
        Stage::Planned.record(unit);
    }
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
