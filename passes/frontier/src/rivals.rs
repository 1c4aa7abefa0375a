//! The frontiers of graphs that mean the same, as one.

use crate::{Fit, Frontier, Refusal};
use ipu_nn::{Error, ErrorKind};

/// Each budget gets the best plan of any of the graphs.
pub struct Rivals<'a> {
    /// With the index of its graph. There is at least one.
    frontiers: Vec<(usize, Frontier<'a>)>,
}

impl<'a> Rivals<'a> {
    /// Takes each graph's search. The first graph wins ties, and an error is always its error:
    /// another whose search failed only drops out.
    pub fn new(
        first: Result<Frontier<'a>, Error>,
        others: impl IntoIterator<Item = Result<Frontier<'a>, Error>>,
    ) -> Result<Self, Error> {
        let others = (1..).zip(others).filter_map(|(graph, other)| Some((graph, other.ok()?)));
        let mut frontiers: Vec<_> = others.collect();
        match first {
            Ok(first) => frontiers.insert(0, (0, first)),
            Err(error) if error.kind == ErrorKind::DoesNotFit && !frontiers.is_empty() => {}
            Err(error) => return Err(error),
        }
        Ok(Self { frontiers })
    }

    /// The fastest plan within `budget`, or else the refusal that asks for least; and whose it is.
    pub fn fastest(&mut self, budget: u64) -> Result<(usize, Result<Fit, Refusal>), Error> {
        let mut outcomes = Vec::new();
        for (graph, frontier) in &mut self.frontiers {
            outcomes.push((*graph, frontier.fastest(budget)?));
        }
        let best = outcomes.into_iter().min_by_key(|(_, outcome)| match outcome {
            Ok(fit) => (false, fit.cycles),
            Err(refusal) => (true, refusal.smallest_budget.unwrap_or(u64::MAX)),
        });
        Ok(best.expect("there is a frontier"))
    }

    /// Every plan that is the fastest for some budget, fastest first.
    pub fn all(&mut self) -> Result<Vec<Fit>, Error> {
        let (mut fits, mut budget) = (Vec::new(), u64::MAX);
        while let (_, Ok(fit)) = self.fastest(budget)? {
            budget = fit.peak.all - 1;
            fits.push(fit);
        }
        Ok(fits)
    }
}
