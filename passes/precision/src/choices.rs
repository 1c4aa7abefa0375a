//! A precision for each op.

use crate::pins::Pins;
use crate::ranges::Ranges;
use crate::{Precision, mixed, retype, scales};
use ipu_nn::{DType, Error, Graph, NodeId, Op};
use std::collections::BTreeSet;

#[derive(Clone, Debug, PartialEq)]
pub struct Choices {
    /// What each node takes its float operands as, unless it is quantised.
    types: Vec<DType>,
    /// The products that take f8.
    quantised: BTreeSet<NodeId>,
}

impl Choices {
    /// `precision` wherever that is safe.
    pub fn uniform(graph: &Graph, precision: Precision) -> Result<Self, Error> {
        let types = match precision {
            Precision::F32 => vec![DType::F32; graph.nodes().len()],
            Precision::F16 | Precision::F8 => mixed::choose_types(graph)?,
        };
        let known = graph.known_ahead();
        let is_quantised = |&id: &NodeId| {
            precision == Precision::F8
                && !known[id]
                && types[id] == DType::F16
                && can_quantise(graph, id)
        };
        Ok(Self { quantised: (0..types.len()).filter(is_quantised).collect(), types })
    }

    pub fn of(&self, id: NodeId) -> Precision {
        match self.types[id] {
            _ if self.quantised.contains(&id) => Precision::F8,
            DType::F32 => Precision::F32,
            _ => Precision::F16,
        }
    }

    /// An op that has no f8 form takes f16 instead.
    pub fn set(&mut self, graph: &Graph, id: NodeId, precision: Precision) {
        self.types[id] = if precision == Precision::F32 { DType::F32 } else { DType::F16 };
        if precision == Precision::F8 && can_quantise(graph, id) {
            self.quantised.insert(id);
        } else {
            self.quantised.remove(&id);
        }
    }

    pub fn pin(&mut self, graph: &Graph, pins: &Pins) {
        pins.iter().for_each(|(&id, &precision)| self.set(graph, id, precision));
    }

    /// The values that need a scale.
    pub fn quantised_operands(&self, graph: &Graph) -> Vec<NodeId> {
        self.quantised.iter().flat_map(|&id| graph[id].operands.clone()).collect()
    }

    /// The retyped graph. A product that no scales can hold stays in f16.
    pub fn apply(&self, graph: &Graph, ranges: &Ranges) -> Result<Graph, Error> {
        let scaled = |&id: &NodeId| Some((id, scales::choose(&graph[id], ranges)?));
        retype::retype(graph, &self.types, &self.quantised.iter().filter_map(scaled).collect())
    }
}

/// Whether the node is a product whose operands are not f8 already.
pub fn can_quantise(graph: &Graph, id: NodeId) -> bool {
    matches!(graph[id].op, Op::Contract { .. }) && !graph[graph[id].operands[0]].ty.dtype.is_f8()
}
