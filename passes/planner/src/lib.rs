//! Chooses a grid and layouts for each nn op, by cycles.
//!
//! The work has four parts: [`choices`] lists the ways to run each op, [`route`]
//! prices the relayouts between them, [`search`] picks one way per op, and
//! [`apply`] writes the result as a graph with layouts.

mod apply;
mod capacity;
mod choices;
mod cost;
mod layouts;
mod route;
mod search;
mod space;
mod splits;

use cost::Prices;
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

/// Why a plan cannot be used.
#[derive(Debug)]
pub enum Refusal {
    /// Code and exchange programs overflow executable memory.
    Code(Error),
    /// Tensors cannot be placed.
    Tensors(Error),
    /// No other plan would do better.
    Final(Error),
}

/// Plans `graph`, which has no layouts yet.
///
/// `accept` has the last word on whether a plan fits. Each refusal makes the
/// memory that ran out dearer, and the search is run again.
pub fn plan(
    graph: &Graph,
    target: &Target,
    host: HostLayout,
    mut accept: impl FnMut(&Graph) -> Result<(), Refusal>,
) -> Result<Graph, Error> {
    let graph = &graph.pruned();
    capacity::check(graph, target)?;
    let mut prices = Prices::new(target);
    let mut refused: Option<(Graph, Refusal)> = None;
    loop {
        let mut space = space::Space::new(graph, target, host, prices);
        let decisions = search::search(&mut space)?;
        let planned = apply::apply(&mut space, &decisions)?;
        let refusal = match refused {
            Some((same, refusal)) if same == planned => refusal,
            _ => match accept(&planned) {
                Ok(()) => return Ok(planned),
                Err(refusal) => refusal,
            },
        };
        let (dearer, error) = match &refusal {
            Refusal::Code(error) => (prices.with_dearer_code(), error),
            Refusal::Tensors(error) => (prices.with_dearer_tensors(), error),
            Refusal::Final(error) => (None, error),
        };
        prices = dearer.ok_or_else(|| error.clone())?;
        refused = Some((planned, refusal));
    }
}
