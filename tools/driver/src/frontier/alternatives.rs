//! The frontiers of graphs that mean the same, as one.

use crate::frontier::{Fit, Frontier};
use ipu_nn::{Error, ErrorKind};

/// Each budget gets the best plan of any of the graphs.
pub struct Alternatives<'a> {
    searches: Vec<Result<Frontier<'a>, Error>>,
    first_may_be_invalid: bool,
}

impl<'a> Alternatives<'a> {
    /// Takes the search of each graph, of which there is one at least. The first wins ties.
    /// If it is invalid, the others stand in for it only with `first_may_be_invalid`.
    pub fn new(searches: Vec<Result<Frontier<'a>, Error>>, first_may_be_invalid: bool) -> Self {
        Self { searches, first_may_be_invalid }
    }

    /// Whether any search came as far as plans.
    pub fn has_plans(&self) -> bool {
        self.searches.iter().any(Result::is_ok)
    }

    /// The fastest plan within `budget`, or else the refusal that asks for least; and whose it is.
    pub fn fastest(&mut self, budget: u64) -> (usize, Result<Fit, Error>) {
        let outcomes = self.searches.iter_mut().map(|search| match search {
            Ok(frontier) => frontier.fastest(budget)?.map_err(|refusal| refusal.error),
            Err(error) => Err(error.clone()),
        });
        let best = outcomes.enumerate().min_by_key(|(graph, outcome)| match outcome {
            Ok(fit) => (1, fit.cycles),
            Err(error) if error.kind == ErrorKind::DoesNotFit => {
                (2, error.smallest_budget.unwrap_or(u64::MAX))
            }
            Err(_) if *graph == 0 && !self.first_may_be_invalid => (0, 0),
            Err(_) => (3, 0),
        });
        best.expect("there is a search")
    }

    /// Every plan that is the fastest for some budget, fastest first.
    pub fn all(&mut self) -> Result<Vec<Fit>, Error> {
        let mut fits = Vec::new();
        loop {
            match self.fastest(fits.last().map_or(u64::MAX, |fit: &Fit| fit.peak.all - 1)).1 {
                Ok(fit) => fits.push(fit),
                Err(error) if error.kind == ErrorKind::DoesNotFit => return Ok(fits),
                Err(error) => return Err(error),
            }
        }
    }
}
