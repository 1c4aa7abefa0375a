//! The frontier: the fastest plan on each of a series of budgets.
//!
//! The series is the same whatever the user's budget, which then chooses from the same plans.

use crate::cost::{Budget, Cost, Price};
use crate::search::Search;
use crate::space::Space;
use crate::state::Decision;
use crate::tasks::Tasks;
use ipu_nn::Error;
use itertools::Itertools;

/// Budgets from one power of two to the next.
const BUDGETS_PER_DOUBLING: f64 = 4.0;
/// Most models run within the largest budget, so there a longer graph gets a wider beam.
const TOP_BEAM: usize = 64;
pub(crate) const BEAM: usize = 16;
const PRICES: [f64; 2] = [1.0 / 128.0, 0.5];
/// A loop's weights fill a tile, so there the beam is shared among more prices: one at which only
/// the weights that save most have copies, and one that spares the exchange programs.
const PRICES_WITH_LOOPS: [f64; 4] = [PRICES[0], 1.0 / 16.0, PRICES[1], 4.0];
/// How much dearer memory gets when a budget is missed: once, or more if nothing fits the chip.
const RAISE: f64 = 32.0;
const RAISES: usize = 2;
/// In multiples of the tensors that the last plan holds at once, weights apart.
const HEAD_START: f64 = 3.0;
/// A plan that fills more of a tile than this may leave no room for gaps, so this is a budget too.
const TIGHT: f64 = 0.96;
/// A plan that is no faster than this beside a smaller one is not worth a trial.
const LEAST_GAIN: f64 = 0.005;

pub(crate) struct Found {
    /// Which form of the graph it is a plan of.
    pub form: usize,
    pub decisions: Vec<Decision>,
    pub cost: Cost,
    /// What it was searched for.
    pub budget: Budget,
    pub price: Price,
}

/// The plans, largest first, and the most decisions that were priced for one budget.
///
/// `forms` are equivalent graphs. Those after the first save memory, so their searches
/// start a little above where the first one ends.
pub(crate) fn descend(
    space: &mut Space,
    forms: &[Tasks],
    chip: Budget,
    mut on_found: impl FnMut(&Space, &Found),
) -> Result<(Vec<Found>, usize), Error> {
    let (mut found, mut priced): (Vec<Found>, _) = (Vec::new(), 0);
    let (mut budget, mut prices, mut raises) = (chip, PRICES.map(Price), 0..RAISES);
    for (form, tasks) in forms.iter().enumerate() {
        if found.iter().all(|one| chip.excess(&one.cost, 0.0) > 0.0) {
            (budget, prices, raises) = (chip, PRICES.map(Price), 0..RAISES);
        } else if let Some(last) = found.last() {
            let above = chip.peak(&last.cost) + HEAD_START * last.cost.working;
            (budget, prices[0]) =
                (chip.limited_to(chip.bytes.min(budget_below(above))), Price(PRICES[0]));
        }
        loop {
            // A graph with a loop counts as longer, since a task there stands for several.
            let length = tasks.list.len() * if tasks.loops.is_empty() { 1 } else { 4 };
            let beam = if found.is_empty() { length.clamp(BEAM, TOP_BEAM) } else { BEAM };
            let more = PRICES_WITH_LOOPS.map(Price);
            let (used, beam) = match !tasks.loops.is_empty() && prices[0] == more[0] {
                true => (&more[..], beam / 2),
                false => (&prices[..], beam),
            };
            let mut search = Search::new(space, tasks, budget, used, beam);
            let decisions = search.run()?;
            priced = search.priced.max(priced);
            let cost = decisions.last().map_or(Cost::default(), |last| last.total);
            found.push(Found { form, decisions, cost, budget, price: prices[0] });
            if budget.excess(&cost, 0.0) == 0.0 {
                on_found(space, &found[found.len() - 1]);
                let is_tight = chip.peak(&cost) > TIGHT * chip.bytes;
                budget = chip.limited_to(if is_tight {
                    (TIGHT * chip.bytes).floor()
                } else {
                    budget_below(chip.peak(&cost))
                });
            } else if raises.next().is_some_and(|done| done == 0 || budget.bytes == chip.bytes) {
                prices = [prices[1], Price(prices[1].0 * RAISE)];
            } else {
                break;
            }
        }
    }
    found.sort_by(|a, b| {
        let rank =
            |one: &Found| (chip.excess(&one.cost, 0.0), chip.peak(&one.cost), one.cost.cycles);
        rank(a).partial_cmp(&rank(b)).expect("costs are numbers")
    });
    // Programs are often shorter than estimated, so if no plan should fit, any may.
    let is_hopeless = found.iter().all(|one| chip.excess(&one.cost, 0.0) > 0.0);
    let mut fastest = f64::INFINITY;
    let worthwhile = found.into_iter().filter(|one| {
        let gains = one.cost.cycles < (1.0 - LEAST_GAIN) * fastest;
        fastest = if gains { one.cost.cycles } else { fastest };
        gains || is_hopeless
    });
    Ok((worthwhile.collect_vec().into_iter().rev().collect(), priced))
}

fn budget_below(bytes: f64) -> f64 {
    let step = (1u64 << (bytes as u64 - 1).ilog2()) as f64 / BUDGETS_PER_DOUBLING;
    ((bytes - 1.0) / step).floor() * step
}
