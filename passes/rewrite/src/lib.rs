//! Algebraic rewrites of nn graphs, on an e-graph.
//!
//! [`rewrite`] loads a graph into an e-graph, applies the [`rules`] until nothing
//! changes, and extracts the cheapest graph that it can find. `docs/rewrites.md`
//! has the rule table and says how to add to it.

mod cost;
mod egraph;
mod emit;
mod extract;
mod matching;
mod rules;
mod saturate;
mod term;

use ipu_nn::{Error, Graph, Location};
use std::fmt;

pub use rules::{Rule, rules};

const BASE_NODE_LIMIT: usize = 10_000;
const NODE_LIMIT_PER_OP: usize = 20;

/// What [`rewrite`] may do.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Options {
    /// The names of rules to leave out. An unknown name is an error.
    pub disabled: Vec<String>,
    /// The e-graph stops growing at this size. The default is 10,000 plus 20 for each op.
    pub max_nodes: Option<usize>,
}

/// Why rules stopped being applied. The result is valid in every case.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// No rule had anything to add.
    Saturated,
    NodeLimit,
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

/// What [`rewrite`] did.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Report {
    pub stop: Stop,
    pub iterations: usize,
    /// The size of the e-graph at the end.
    pub nodes: usize,
    /// Each enabled rule, in table order, and how many new equalities it found.
    pub fired: Vec<(&'static str, usize)>,
}

/// An equivalent graph that is cheaper to run, or `graph` itself if none is found.
///
/// The result is pruned. It has the same inputs, and outputs of the same names and types.
///
/// # Errors
/// If a disabled rule does not exist, or if the graph already has layouts.
pub fn rewrite(graph: &Graph, options: &Options) -> Result<(Graph, Report), Error> {
    let names = || rules().iter().map(|rule| rule.name);
    if let Some(unknown) = options.disabled.iter().find(|name| names().all(|n| n != *name)) {
        let known = names().collect::<Vec<_>>().join(", ");
        let message = format!("there is no rewrite rule {unknown:?}; the rules are {known}");
        return Err(Error::invalid(&Location::Unknown, message));
    }
    if let Some(node) = graph.nodes().iter().find(|node| node.layout.is_some()) {
        let message = "has a layout, but rewrites must run before planning";
        return Err(Error::invalid(&node.location, message));
    }
    let graph = graph.pruned();
    let default_limit = BASE_NODE_LIMIT + NODE_LIMIT_PER_OP * graph.nodes().len();
    let max_nodes = options.max_nodes.unwrap_or(default_limit);

    let mut egraph = egraph::Equalities::new(&graph);
    let report = saturate::saturate(&mut egraph, &options.disabled, max_nodes);
    let rewritten = emit::cheapest(&egraph, &graph)?;
    let is_better = cost::of_graph(&rewritten) < cost::of_graph(&graph);
    Ok((if is_better { rewritten } else { graph }, report))
}
