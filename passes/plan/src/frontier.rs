//! The frontier: the fastest plan on each of a series of budgets.
//!
//! The series is the same whatever the user's budget, which then chooses from the same plans.

use crate::copies::{Copies, total};
use crate::cost::{Budget, Cost, Price};
use crate::forms::Forms;
use crate::search::Search;
use crate::space::Space;
use crate::state::Decision;
use ipu_nn::Error;
use itertools::Itertools;

/// Budgets from one power of two to the next.
const BUDGETS_PER_DOUBLING: f64 = 4.0;
/// Most models run within the largest budget, so there a longer graph gets a wider beam, until one
/// of its plans fits.
const TOP_BEAM: usize = 64;
pub(crate) const BEAM: usize = 16;
pub(crate) const PRICES: [f64; 2] = [1.0 / 128.0, 0.5];
/// Where a loop's weights take more than this share of the budget, there are more prices: one at
/// which only the weights that save most have copies, and one that spares the exchange programs.
const HEAVY: f64 = 0.125;
const PRICES_WITH_LOOPS: [f64; 4] = [PRICES[0], 1.0 / 16.0, PRICES[1], 4.0];
/// How much dearer memory gets when a budget is missed: once, or more if nothing fits the chip.
const RAISE: f64 = 32.0;
const RAISES: usize = 2;
/// In multiples of the tensors that the last plan holds at once, weights apart.
const HEAD_START: f64 = 3.0;
/// A plan that fills more of a tile than this may leave no room for gaps, so this is a budget too.
const TIGHT: f64 = 0.96;
/// The shares of a tile that copies of weights may fill. Exchanges with the same layouts share a
/// program, so a plan that is estimated to be a little too large may fit.
const FILLS: [f64; 4] = [TIGHT, 1.0, 1.04, 1.08];
/// A plan that is no faster than this beside a smaller one is not worth a trial.
const LEAST_GAIN: f64 = 0.02;
/// The same for the plans that a model gets with no budget.
const LEAST_TOP_GAIN: f64 = 0.001;
/// A budget is not searched if a known plan within it is at most so much slower than the last search's.
const NEAR: f64 = 0.04;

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
/// The searches of forms that save memory start a little above where the first one ends. A rival
/// is searched only for the whole chip.
pub(crate) fn descend(
    space: &mut Space,
    forms: &Forms,
    chip: Budget,
    mut on_found: impl FnMut(&Space, &Found),
) -> Result<(Vec<Found>, usize), Error> {
    let mut known = Known {
        chip,
        found: Vec::new(),
        grids: Vec::new(),
        budgets: Vec::new(),
        least_working: 0.0,
        priced: 0,
    };
    let (mut budget, mut prices, mut raises) = (chip, PRICES.map(Price), 0..RAISES);
    for form in 0..forms.list.len() {
        if forms.rival == Some(form) {
            known.search(space, (forms, form), chip, PRICES.map(Price))?;
            continue;
        } else if known.is_hopeless() {
            (budget, prices, raises) = (chip, PRICES.map(Price), 0..RAISES);
        } else if let Some(last) = known.found.last() {
            let above = chip.peak(&last.cost) + HEAD_START * last.cost.working;
            (budget, prices[0]) =
                (chip.limited_to(chip.bytes.min(budget_below(above))), Price(PRICES[0]));
        }
        loop {
            let found = known.search(space, (forms, form), budget, prices)?;
            let cost = found.cost;
            if budget.excess(&cost, 0.0) == 0.0 {
                on_found(space, found);
                budget = known.next_budget(&cost);
            } else if raises.next().is_some_and(|done| done == 0 || budget.bytes == chip.bytes) {
                prices = [prices[1], Price(prices[1].0 * RAISE)];
            } else {
                break;
            }
        }
    }
    let priced = known.priced;
    Ok((known.with_copies().worthwhile(), priced))
}

/// What the searches so far have given.
struct Known {
    chip: Budget,
    found: Vec<Found>,
    /// Of every plan that a search ended in, with its form and its price.
    grids: Vec<(Copies, usize, Price)>,
    /// Those that were searched or passed over.
    budgets: Vec<f64>,
    /// Of the first search's plans.
    least_working: f64,
    priced: usize,
}

impl Known {
    fn is_hopeless(&self) -> bool {
        self.found.iter().all(|one| self.chip.excess(&one.cost, 0.0) > 0.0)
    }

    fn filled(&self, share: f64) -> Budget {
        self.chip.limited_to((share * self.chip.bytes).floor())
    }

    fn search(
        &mut self,
        space: &mut Space,
        (forms, form): (&Forms, usize),
        budget: Budget,
        prices: [Price; 2],
    ) -> Result<&Found, Error> {
        let (tasks, is_rival) = (&forms.list[form], forms.rival == Some(form));
        // A graph with a loop counts as longer, since a task there stands for several.
        let length = tasks.list.len() * if tasks.loops.is_empty() { 1 } else { 4 };
        let is_top = is_rival || self.is_hopeless() && prices[0].0 <= PRICES[1];
        let beam = if is_top { length.clamp(BEAM, TOP_BEAM) } else { BEAM };
        let more = PRICES_WITH_LOOPS.map(Price);
        let (used, beam) = match !tasks.loops.is_empty() && prices[0] == more[0] {
            true if tasks.weights() > HEAVY * budget.bytes => (&more[..], beam / 2),
            true => (&prices[..], beam / 2),
            false => (&prices[..], beam),
        };
        let mut search = Search::new(space, tasks, budget, used, beam);
        let mut ends = search.run(if is_rival { self.least_working } else { 0.0 })?;
        if self.found.is_empty() {
            self.least_working =
                ends.iter().map(|it| total(it).working).fold(f64::INFINITY, f64::min);
        }
        self.priced = search.priced.max(self.priced);
        let most = self.filled(FILLS[FILLS.len() - 1]);
        self.grids
            .extend(ends.iter().map(|it| (Copies::of(space, tasks, it, most), form, prices[0])));
        let decisions = ends.swap_remove(0);
        self.found.push(Found {
            form,
            cost: total(&decisions),
            decisions,
            budget,
            price: prices[0],
        });
        Ok(&self.found[self.found.len() - 1])
    }

    /// The cycles of the fastest known grids within a budget.
    fn best_within(&self, budget: Budget) -> Option<(f64, &(Copies, usize, Price))> {
        let fitting = self.grids.iter().filter_map(|it| Some((it.0.cycles_within(budget)?, it)));
        fitting.min_by(|a, b| a.0.total_cmp(&b.0))
    }

    /// The largest below a plan that a search could gain much on. It would not beat that plan.
    fn next_budget(&mut self, cost: &Cost) -> Budget {
        let (peak, tight) = (self.chip.peak(cost), self.filled(TIGHT));
        let mut budget =
            if peak > tight.bytes { tight } else { tight.limited_to(budget_below(peak)) };
        loop {
            self.budgets.push(budget.bytes);
            if self.best_within(budget).is_none_or(|best| best.0 > (1.0 + NEAR) * cost.cycles) {
                return budget;
            }
            budget = budget.limited_to(budget_below(budget.bytes));
        }
    }

    /// Adds for each budget the best grids with the best copies of their weights, if that is faster.
    fn with_copies(mut self) -> Self {
        let searched = self
            .budgets
            .iter()
            .sorted_by(|a, b| a.total_cmp(b))
            .map(|&it| self.chip.limited_to(it));
        for budget in searched.chain(FILLS.map(|it| self.filled(it))).collect_vec() {
            let Some((cycles, &(ref copies, form, price))) = self.best_within(budget) else {
                continue;
            };
            let mut rivals = self.found.iter().filter(|it| budget.excess(&it.cost, 0.0) == 0.0);
            if rivals.all(|it| cycles < (1.0 - LEAST_TOP_GAIN) * it.cost.cycles) {
                let decisions = copies.within(budget);
                self.found.push(Found { form, cost: total(&decisions), decisions, budget, price });
            }
        }
        self
    }

    /// Largest first. Programs are often shorter than estimated, so if no plan should fit, any may.
    fn worthwhile(mut self) -> Vec<Found> {
        let (chip, tight, is_hopeless) = (self.chip, self.filled(TIGHT), self.is_hopeless());
        let rank = |one: &Found| (chip.peak(&one.cost), one.cost.cycles);
        self.found.sort_by(|a, b| rank(a).partial_cmp(&rank(b)).expect("costs are numbers"));
        let safe = self.found.iter().filter(|it| tight.excess(&it.cost, 0.0) == 0.0);
        let top = safe.map(|it| it.cost.cycles).fold(f64::INFINITY, f64::min);
        let mut fastest = f64::INFINITY;
        self.found.retain(|one| {
            let least = if one.cost.cycles <= top { LEAST_TOP_GAIN } else { LEAST_GAIN };
            let gains = one.cost.cycles < (1.0 - least) * fastest;
            fastest = if gains { one.cost.cycles } else { fastest };
            gains || is_hopeless
        });
        self.found.reverse();
        self.found
    }
}

fn budget_below(bytes: f64) -> f64 {
    let step = (1u64 << (bytes as u64 - 1).ilog2()) as f64 / BUDGETS_PER_DOUBLING;
    ((bytes - 1.0) / step).floor() * step
}
