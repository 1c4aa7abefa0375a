//! Planning, for the pass and for callers that want more of it than one plan.

use crate::frontier::{Alternatives, Fit, Frontier};
use crate::pipeline::remedies::with_remedies;
use crate::pipeline::{Job, Settings, Stage};
use ipu_mlir::{Body, Diagnostic, Invocation, Severity, Unit};
use ipu_nn::{Error, ErrorKind, Graph};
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

/// Each function is planned as if it had the chip to itself, around the weights that those before
/// it have laid out. If they then do not fit together, each gives up what is short, where it can.
pub(crate) fn plan(jobs: &[Job], invocation: &Invocation) -> Result<Vec<Body>, Error> {
    let mut budgets = jobs.iter().map(|it| it.settings.budget).collect_vec();
    let mut plans = plan_in_turn(jobs, &budgets, invocation)?;
    for round in (0..MOST_ROUNDS).take_while(|_| jobs.len() > 1) {
        let Some(short) = bytes_short_together(jobs, &plans)? else { break };
        // What one function saves may not be where they are short together.
        let smaller = plans.iter().map(|it| it.peak.saturating_sub(short << round)).collect_vec();
        if smaller == budgets {
            break;
        }
        plans = plan_in_turn(jobs, &smaller, invocation)?;
        budgets = smaller;
    }
    let again = ipu_plan::bytes_stored_again(&plans.iter().map(|it| &it.graph).collect_vec());
    if again > 0 {
        invocation.warn(format!("{again} bytes of weights are stored again, since functions need them in different forms"));
    }
    Ok(plans.into_iter().map(|it| it.tell(invocation)).collect())
}

struct Plan {
    graph: Graph,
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

/// A function that cannot keep to its share of `budgets` takes the least that it can.
fn plan_in_turn(
    jobs: &[Job],
    budgets: &[u64],
    invocation: &Invocation,
) -> Result<Vec<Plan>, Error> {
    let mut residents =
        Residents::of(&jobs.iter().map(|it| crate::pipeline::graph(it.body)).collect_vec());
    let plan = |(job, &budget): (&Job, &u64)| {
        let within = |budget| {
            plan_one(
                job.body,
                &Settings { budget, residents: residents.clone(), ..job.settings.clone() },
                invocation,
            )
        };
        let plan = within(budget).or_else(|error| match error.kind {
            ErrorKind::DoesNotFit if budget < job.settings.budget => {
                within(error.smallest_budget.unwrap_or(u64::MAX).min(job.settings.budget))
            }
            _ => Err(error),
        })?;
        residents.adopt(&plan.graph);
        Ok(plan)
    };
    jobs.iter().zip(budgets).map(plan).collect()
}

/// `None` if they fit.
fn bytes_short_together(jobs: &[Job], plans: &[Plan]) -> Result<Option<u64>, Error> {
    let settings = &jobs[0].settings;
    let lowered = |it: &Plan| {
        ipu_tile_to_llvm::sized(
            ipu_nn_to_tile::lower(&it.graph, &settings.target)?,
            &settings.target,
        )
    };
    let programs: Vec<_> = plans.iter().map(lowered).try_collect()?;
    let linked = Linked::of(&jobs.iter().map(|it| it.name).zip(&programs).collect_vec())?;
    Ok(ipu_memory::place(&linked.program, settings.memory())?
        .err()
        .map(|it| it.bytes_short().max(1)))
}

fn plan_one(body: &Body, settings: &Settings, invocation: &Invocation) -> Result<Plan, Error> {
    let explains =
        invocation.options.get(super::settings::EXPLAIN.0).map_or(Ok(false), |it| it.parse());
    let explains = explains
        .map_err(|_| Error::invalid(&ipu_nn::Location::Unknown, "explain must be true or false"))?;
    let (mut frontier, fit) = within_budget(body, settings)?;
    let (graph, mut said) = (frontier.graph(&fit), Vec::new());
    if explains || invocation.wants_analysis {
        let severity = if explains { Severity::Remark } else { Severity::Analysis };
        let remark = |it: &Explanation| Diagnostic {
            severity,
            location: it.location.clone(),
            message: it.to_string(),
        };
        said.extend(frontier.explain(&fit).iter().map(remark));
    }
    Ok(Plan { graph, peak: fit.peak.all, cycles: fit.cycles, said })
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
