//! Algebraic rewrites of nn graphs, on an e-graph.
//!
//! [`rewrite`] loads a graph into an e-graph, applies the [`rules()`] until nothing
//! changes, and extracts the cheapest graph that it can find. `docs/rewrites.md`
//! has the rule table and says how to add to it.

mod copier;
mod cost;
mod egraph;
mod emit;
mod extract;
mod loops;
mod masks;
mod matching;
mod projections;
mod report;
mod rules;
mod saturate;
mod term;

use ipu_machine::Target;
use ipu_nn::{Error, Graph, Location, Node};
use ipu_ops::Definitions;

pub use matching::{Expr, Match};
pub use report::{Report, Stop, listing};
pub use rules::{Rule, rules};

/// In [`Options::disabled`], stands for every rule.
pub const ALL: &str = "all";

const BASE_NODE_LIMIT: usize = 10_000;
const NODE_LIMIT_PER_OP: usize = 20;

/// What [`rewrite`] may do.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Options {
    /// They are tried after [ours](rules()).
    pub more_rules: Vec<Rule>,
    /// The names of rules to leave out, or [`ALL`]. An unknown name is an error.
    pub disabled: Vec<String>,
    /// The e-graph stops growing at this size. The default is 10,000 plus 20 for each op.
    pub max_nodes: Option<usize>,
    /// The names of ops that have pins. Such a product is neither merged nor split.
    pub pinned: Vec<String>,
    /// Whether products will be f8 whatever that costs in accuracy. No bias is folded into those.
    pub for_f8: bool,
    /// Whether other functions have the same weights. Products are then merged whatever their rows,
    /// so that all need those in one form.
    pub shares_weights: bool,
    /// Whether the model keeps its declared types. Rules that can do more than round are then left out.
    pub is_strict: bool,
}

/// What the graph will run on, and so what its ops cost.
#[derive(Clone, Copy, Debug)]
pub struct Chip<'a> {
    /// Its rates price each op.
    pub target: &'a Target,
}

impl<'a> Chip<'a> {
    /// With all of its memory: a budget must not change what the rules give.
    pub fn whole(target: &'a Target) -> Self {
        Self { target }
    }
}

/// What a rule that works on the whole graph may consult.
struct Scope<'a> {
    chip: Chip<'a>,
    pinned: &'a [String],
    for_f8: bool,
    shares_weights: bool,
}

impl Scope<'_> {
    fn is_pinned(&self, node: &Node) -> bool {
        self.pinned.iter().any(|name| node.location.label().as_ref() == Some(name))
    }
}

/// An equivalent graph that is cheaper to run, or `graph` itself if none is found.
///
/// The result is pruned. It has the same inputs, and outputs of the same names and types.
///
/// # Errors
/// If a disabled rule does not exist, or if the graph already has layouts.
pub fn rewrite(graph: &Graph, options: &Options, chip: Chip) -> Result<(Graph, Report), Error> {
    let mut enabled = [rules(), &options.more_rules].concat();
    let names = || enabled.iter().map(|rule| rule.name).chain([ALL]);
    if let Some(unknown) = options.disabled.iter().find(|name| names().all(|n| n != *name)) {
        let known = names().collect::<Vec<_>>().join(", ");
        let message = format!("there is no rewrite rule {unknown:?}; the rules are {known}");
        return Err(Error::invalid(&Location::Unknown, message));
    }
    if let Some(node) = graph.nodes().iter().find(|node| node.layout.is_some()) {
        let message = "has a layout, but rewrites must run before planning";
        return Err(Error::invalid(&node.location, message));
    }
    let graph = folded(graph)?.pruned();
    let default_limit = BASE_NODE_LIMIT + NODE_LIMIT_PER_OP * graph.nodes().len();
    let max_nodes = options.max_nodes.unwrap_or(default_limit);
    enabled.retain(|rule| !options.disabled.iter().any(|it| it == ALL || it == rule.name));

    enabled.retain(|rule| !(options.is_strict && rule.is_loose()));
    let scope = Scope {
        chip,
        pinned: &options.pinned,
        for_f8: options.for_f8,
        shares_weights: options.shares_weights,
    };
    let mut fired = vec![0; enabled.len()];
    let transform =
        |mut graph: Graph, when: fn(&Rule) -> Option<rules::Transform>, fired: &mut [usize]| {
            for (rule, fired) in enabled.iter().zip(fired) {
                if let Some(transform) = when(rule) {
                    let (changed, count) = transform(&graph, &scope)?;
                    if count > 0 && loops::are_kept(&graph, &changed) {
                        (graph, *fired) = (changed, count);
                    }
                }
            }
            Ok::<_, Error>(graph)
        };
    let prepared = transform(graph.clone(), Rule::before, &mut fired)?;
    let mut equalities = egraph::Equalities::new(&prepared);
    let (stop, iterations) = saturate::saturate(
        &mut equalities,
        &prepared.feeds_decision(),
        &enabled,
        max_nodes,
        &mut fired,
    )?;
    let rewritten =
        transform(emit::cheapest(&equalities, &prepared, &scope)?, Rule::after, &mut fired)?;

    let ops_before = run_time_ops(&graph);
    let is_better =
        !enabled.is_empty() && chip.cost_of_graph(&rewritten) < chip.cost_of_graph(&graph);
    let result = if is_better { rewritten } else { graph };
    let fired = enabled.iter().map(|rule| rule.name).zip(fired).collect();
    let ops = [ops_before, run_time_ops(&result)];
    Ok((result, Report { stop, iterations, nodes: equalities.size(), ops, fired }))
}

/// Without the ops whose definitions say that they change nothing.
fn folded(graph: &Graph) -> Result<Graph, Error> {
    graph.replacing(|_, id, copies| {
        let Node { op, operands, ty, .. } = &graph[id];
        let types: Vec<_> = operands.iter().map(|&operand| &graph[operand].ty).collect();
        let place =
            op.definition().and_then(|it| it.fold(&types)).filter(|&it| types.get(it) == Some(&ty));
        Ok(place.map(|place| copies[operands[place]]))
    })
}

fn run_time_ops(graph: &Graph) -> usize {
    let nodes = graph.nodes().iter().zip(graph.known_ahead());
    nodes.filter(|(node, known)| !known && !node.operands.is_empty()).count()
}
