//! What there is to tell about the rules.

use crate::rules;
use std::fmt;

/// Why rules stopped being applied. The result is valid in every case.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// No rule had anything to add.
    Saturated,
    /// The e-graph reached its limit of nodes, or a pattern had too many matches to list.
    NodeLimit,
    /// The rules still had something to add in the last round that is allowed.
    IterationLimit,
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Saturated => "saturated",
            Self::NodeLimit => "reached the node limit",
            Self::IterationLimit => "reached the iteration limit",
        })
    }
}

/// What [`rewrite`](crate::rewrite) did.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Report {
    /// Whether the rules ran out, or a limit came first.
    pub stop: Stop,
    /// Rounds of applying the rules to the e-graph.
    pub iterations: usize,
    /// The size of the e-graph at the end.
    pub nodes: usize,
    /// The ops that run on the chip, before and after.
    pub ops: [usize; 2],
    /// Each enabled rule, in table order, and how many new equalities it found or changes it made.
    pub fired: Vec<(&'static str, usize)>,
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { stop, iterations, nodes, ops: [before, after], fired } = self;
        writeln!(f, "rewrites: {stop} after {iterations} iterations, with {nodes} nodes")?;
        writeln!(f, "run-time ops: {before} before, {after} after")?;
        fired.iter().try_for_each(|(name, count)| writeln!(f, "{count:>7}  {name}"))
    }
}

/// The rules as a table, with a line for each.
pub fn listing(more_rules: &[crate::Rule]) -> String {
    let all = [rules(), more_rules].concat();
    let width = all.iter().map(|rule| rule.name.len()).max().unwrap_or(0);
    let line = |name, rounding, summary| format!("{name:width$}  {rounding:8}  {summary}\n");
    let lines = all.iter().map(|rule| {
        line(rule.name, if rule.changes_rounding { "changes" } else { "same" }, rule.summary)
    });
    [line("rule", "rounding", "what it does")].into_iter().chain(lines).collect()
}
