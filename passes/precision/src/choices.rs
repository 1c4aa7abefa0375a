//! A precision for each op.

use crate::magnitude::{self, Magnitude};
use crate::pins::Pins;
use crate::ranges::Ranges;
use crate::{Precision, infinities, mixed, retype, scales, work};
use ipu_nn::{DType, Error, Graph, Node, NodeId, Op};
use std::collections::BTreeSet;

#[derive(Clone, Debug, PartialEq)]
pub struct Choices {
    /// What each node takes its float operands as, unless it is quantised.
    types: Vec<DType>,
    /// The products that take f8.
    quantised: BTreeSet<NodeId>,
    /// The products of f16 that have f32 sums.
    wide: BTreeSet<NodeId>,
    /// See [`infinities`].
    stand_ins: Vec<bool>,
}

impl Choices {
    /// `precision` wherever that is safe, on so many tiles.
    pub fn uniform(graph: &Graph, precision: Precision, tiles: usize) -> Result<Self, Error> {
        let has_f16 = graph.nodes().iter().any(|node| node.ty.dtype == DType::F16);
        if precision == Precision::F32 || precision == Precision::Declared && !has_f16 {
            let (types, none) = (vec![DType::F32; graph.nodes().len()], BTreeSet::new());
            let stand_ins = vec![false; types.len()];
            return Ok(Self { types, quantised: none.clone(), wide: none, stand_ins });
        }
        let known = graph.known_ahead();
        let magnitudes = magnitude::measure(graph, &known)?;
        let mut choices = Self::unchanged(graph, &magnitudes);
        let narrows = precision != Precision::Declared;
        choices.types = mixed::choose_types(graph, (&magnitudes, &choices.stand_ins), narrows);
        for id in (0..known.len()).filter(|&id| !known[id]) {
            // A model's own wide product has a result of f32.
            if choices.wide.contains(&id) && !narrows {
                choices.types[id] = DType::F16;
            }
            match (choices.types[id], precision) {
                (DType::F16, _) if work::is_too_deep_for_f16(graph, id, tiles) => {
                    choices.set(graph, id, Precision::F16Wide)
                }
                (DType::F16, Precision::F8 | Precision::F16Wide) => {
                    choices.set(graph, id, precision)
                }
                _ => {}
            }
        }
        for id in work::minor_products(graph) {
            choices.quantised.remove(&id);
        }
        choices.wide.retain(|&id| choices.types[id] == DType::F16);
        Ok(choices)
    }

    /// Those that change nothing.
    pub fn as_they_are(graph: &Graph) -> Result<Self, Error> {
        Ok(Self::unchanged(graph, &magnitude::measure(graph, &graph.known_ahead())?))
    }

    fn unchanged(graph: &Graph, magnitudes: &[Option<Magnitude>]) -> Self {
        let taken = |node: &Node| {
            let mut dtypes = node.operands.iter().map(|&operand| graph[operand].ty.dtype);
            dtypes.find(|dtype| matches!(dtype, DType::F16 | DType::F32)).unwrap_or(DType::F32)
        };
        let is_wide = |&id: &NodeId| matches!(graph[id].op, Op::Contract { wide: true, .. });
        Self {
            types: graph.nodes().iter().map(taken).collect(),
            quantised: BTreeSet::new(),
            wide: (0..graph.nodes().len()).filter(is_wide).collect(),
            stand_ins: infinities::stand_ins(graph, magnitudes),
        }
    }

    pub fn of(&self, id: NodeId) -> Precision {
        match self.types[id] {
            _ if self.quantised.contains(&id) => Precision::F8,
            _ if self.wide.contains(&id) => Precision::F16Wide,
            DType::F32 => Precision::F32,
            _ => Precision::F16,
        }
    }

    /// Only a product has an f8 or a wide form. Any other op takes f16 instead.
    pub fn set(&mut self, graph: &Graph, id: NodeId, precision: Precision) {
        self.types[id] = if precision <= Precision::F32 { DType::F32 } else { DType::F16 };
        for (set, own) in
            [(&mut self.quantised, Precision::F8), (&mut self.wide, Precision::F16Wide)]
        {
            match precision == own && can_quantise(graph, id) {
                true => set.insert(id),
                false => set.remove(&id),
            };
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
        let quantised = self.quantised.iter().filter_map(scaled).collect();
        let mut types = self.types.clone();
        infinities::widen_before_f32(graph, &self.stand_ins, &mut types);
        infinities::with_finite_masks(retype::retype(graph, &types, &quantised, &self.wide)?)
    }
}

/// Whether the node is a product whose operands are not f8 already.
pub fn can_quantise(graph: &Graph, id: NodeId) -> bool {
    matches!(graph[id].op, Op::Contract { .. }) && !graph[graph[id].operands[0]].ty.dtype.is_f8()
}
