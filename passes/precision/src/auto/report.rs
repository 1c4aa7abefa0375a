//! Each choice, and the reason for it.

use super::search::{Effect, Outcome};
use crate::choices::Choices;
use crate::pins::Pins;
use crate::ranges::Ranges;
use crate::{Precision, scales, work};
use ipu_nn::{Graph, NodeId};
use std::collections::HashMap;
use std::fmt;

/// What [`choose`](super::choose) chose. It prints as a table.
#[derive(Clone, Debug, PartialEq)]
pub struct Report {
    /// Simulated.
    pub cycles: u64,
    /// Of the worst sample and output, on the simulator.
    pub cosine: f64,
    /// How many sets of choices were tried, those that did not fit included.
    pub trials: usize,
    /// The share of the multiply-adds with a weight that are in f8.
    pub share_in_f8: f64,
    rows: Vec<Row>,
}

#[derive(Clone, Debug, PartialEq)]
struct Row {
    precision: Precision,
    op: String,
    reason: String,
}

#[derive(Default)]
pub struct Reasons(HashMap<NodeId, String>);

impl Reasons {
    pub fn insert(&mut self, id: NodeId, reason: String) {
        let earlier = self.0.remove(&id).map_or(String::new(), |earlier| earlier + "; ");
        self.0.insert(id, earlier + &reason);
    }

    pub fn add_effects(
        &mut self,
        groups: &[Vec<NodeId>],
        effects: &[Option<Effect>],
        to: Precision,
    ) {
        for (group, effect) in groups.iter().zip(effects) {
            let ops = match group.len() {
                1 => String::new(),
                count => format!(" in {count} ops"),
            };
            let reason = match effect {
                None => format!("changing it alone between {to} and a wider type does not fit"),
                Some(Effect { cycles, losses }) => format!(
                    "{to}{ops} {} {} cycles and loses {:.1e} of the cosine",
                    if *cycles < 0 { "saves" } else { "adds" },
                    cycles.abs(),
                    losses.iter().copied().fold(0.0, f64::max),
                ),
            };
            group.iter().for_each(|&id| self.insert(id, reason.clone()));
        }
    }
}

impl Report {
    pub(super) fn new(
        graph: &Graph,
        choices: &Choices,
        ranges: &Ranges,
        (units, pins, reasons): (&[Vec<NodeId>], &Pins, &Reasons),
        outcome: &Outcome,
        trials: usize,
    ) -> Self {
        let precision = |id: NodeId| match choices.of(id) {
            Precision::F8 if scales::choose(&graph[id], ranges).is_none() => Precision::F16,
            chosen => chosen,
        };
        let row = |id: NodeId, layers: usize, reason: &str| {
            let name =
                graph[id].location.name().map_or_else(|| format!("#{id}"), |it| format!("{it:?}"));
            let layers = if layers > 1 { format!(" in {layers} layers") } else { String::new() };
            let op = format!("{} {name}{layers}", graph[id].op.mnemonic());
            (id, Row { precision: precision(id), op, reason: reason.into() })
        };
        let free = units.iter().map(|unit| {
            let reason = reasons.0.get(&unit[0]).map(String::as_str);
            row(unit[0], unit.len(), reason.unwrap_or("its values fit, and it has no f8 form"))
        });
        let mut rows: Vec<_> =
            free.chain(pins.keys().map(|&id| row(id, 1, "it is pinned"))).collect();
        rows.sort_by_key(|(id, _)| *id);

        let known = graph.known_ahead();
        let work = |only_f8: bool| {
            let ids = (0..known.len()).filter(|&id| !only_f8 || precision(id) == Precision::F8);
            ids.map(|id| work_with_weight(graph, &known, id)).fold(0.0, |sum, it| sum + it)
        };
        Self {
            cycles: outcome.cycles,
            cosine: 1.0 - outcome.worst_loss(),
            trials,
            share_in_f8: work(true) / work(false).max(1.0),
            rows: rows.into_iter().map(|(_, row)| row).collect(),
        }
    }
}

/// The multiply-adds of a run-time product with a weight, and 0 for any other node.
fn work_with_weight(graph: &Graph, known: &[bool], id: NodeId) -> f64 {
    let has_weight = !known[id] && graph[id].operands.iter().any(|&it| known[it]);
    if has_weight { work::multiply_adds(graph, id) } else { 0.0 }
}

/// Rounded down, so that a bound of what is printed can be met.
pub fn cosine(loss: f64) -> String {
    let places = (2.0 - loss.log10().floor()).clamp(4.0, 15.0);
    let scale = 10f64.powf(places);
    format!("{:.*}", places as usize, ((1.0 - loss) * scale).floor() / scale)
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Row { precision, op, reason } in &self.rows {
            writeln!(f, "{precision:3}  {op}: {reason}")?;
        }
        writeln!(
            f,
            "precision: {} simulated cycles and a worst cosine of {}, the best of {} trials",
            self.cycles,
            cosine(1.0 - self.cosine),
            self.trials,
        )?;
        writeln!(f, "{:.1}% of the weight products' work is in f8", 100.0 * self.share_in_f8)
    }
}
