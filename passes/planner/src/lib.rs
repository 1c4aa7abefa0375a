//! Chooses a grid and layouts for each nn op, by cycles.
//!
//! The work has four parts: `choices` lists the ways to run each op, `route`
//! prices the relayouts between them, `search` picks one way per op, and
//! `apply` writes the result as a graph with layouts.

mod apply;
mod choices;
mod cost;
mod layouts;
mod long_rows;
mod route;
mod search;
mod space;
mod splits;

use cost::Prices;
use ipu_layout::MemoryClass;
use ipu_nn::{Error, Graph};
use ipu_target::Target;
use strum::{Display, EnumString};

/// What the host does to inputs and outputs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display, EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum HostLayout {
    /// It sends each input element once, and sends and fetches row-major shards.
    #[default]
    Plain,
    /// It also casts, packs and replicates inputs, and unpacks outputs.
    Packed,
}

/// What a plan is made for.
#[derive(Clone, Copy, Debug)]
pub struct Options<'a> {
    pub target: &'a Target,
    pub host: HostLayout,
    /// The most bytes that a tile may hold at once.
    pub budget: u64,
}

/// How a plan fails to fit.
#[derive(Clone, Copy, Debug)]
pub struct Shortage {
    pub of: Lack,
    pub bytes: u64,
}

/// What ran out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lack {
    /// Executable memory.
    Code,
    /// The budget.
    Bytes,
    /// There are bytes enough, but not where they are needed.
    Addresses,
}

/// Plans `graph`, which has no layouts yet.
///
/// `shortage` has the last word on whether a plan fits. Each shortage makes the
/// memory that ran out dearer, and the search runs again. If no plan fits, the
/// result is the one that came closest, for the memory planner to explain.
pub fn plan(
    graph: &Graph,
    options: Options,
    mut shortage: impl FnMut(&Graph) -> Result<Option<Shortage>, Error>,
) -> Result<Graph, Error> {
    let graph = &long_rows::split_long_reductions(&graph.pruned())?;
    let mut refused: Vec<(Graph, Shortage)> = Vec::new();
    let mut next = Some(Prices::new(options.budget));
    while let Some(prices) = next {
        let mut space = space::Space::new(graph, options.target, options.host, prices);
        let (decisions, _) = search::search(&mut space)?;
        let mut of_code = false;
        // Weights load faster from interleaved memory, but need not lie there.
        for weights in [MemoryClass::Interleaved, MemoryClass::Any] {
            let planned = apply::apply(&mut space, &decisions, weights)?;
            let found = match refused.iter().find(|(earlier, _)| *earlier == planned) {
                Some((_, known)) => Some(*known),
                None => shortage(&planned)?,
            };
            let Some(found) = found else { return Ok(planned) };
            of_code = found.of == Lack::Code;
            refused.push((planned, found));
            if found.of != Lack::Addresses {
                break;
            }
        }
        next = if of_code { prices.with_dearer_code() } else { prices.with_dearer_tensors() };
    }
    Ok(refused
        .into_iter()
        .min_by_key(|(_, shortage)| shortage.bytes)
        .expect("the search has run")
        .0)
}
