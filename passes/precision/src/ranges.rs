//! How large values get, as the interpreter finds them on samples.

use crate::magnitude::largest_finite;
use ipu_nn::{DType, Error, Graph, NodeId, Tensor, WeightFiles};
use std::collections::HashMap;

/// The interpreter holds a whole tensor on the host to measure it.
const MAX_MEASURED_ELEMENTS: usize = 1 << 30;
/// Other inputs may give larger values than the samples did. Room for them costs little:
/// only the faintest values lose a bit.
const HEADROOM: f64 = 2.0;

#[derive(Default)]
pub struct Ranges {
    largest: HashMap<NodeId, f32>,
    known: Vec<bool>,
}

impl Ranges {
    /// As if each node in `wanted` had been found to reach 1.
    pub fn assumed(graph: &Graph, wanted: &[NodeId]) -> Self {
        Self { largest: wanted.iter().map(|&id| (id, 1.0)).collect(), known: graph.known_ahead() }
    }

    /// Measures the nodes in `wanted`.
    pub fn measure(
        graph: &Graph,
        wanted: &[NodeId],
        samples: &[Vec<Tensor>],
    ) -> Result<Self, Error> {
        Self::measure_with(graph, wanted, samples, |_, _, _| {})
    }

    /// Also shows `visit` each value of each sample, after the sample's index.
    pub fn measure_with(
        graph: &Graph,
        wanted: &[NodeId],
        samples: &[Vec<Tensor>],
        mut visit: impl FnMut(usize, NodeId, &Tensor),
    ) -> Result<Self, Error> {
        check_measurable(graph)?;
        let known = graph.known_ahead();
        let mut largest: HashMap<_, _> = wanted.iter().map(|&id| (id, 0.0f32)).collect();
        let files = WeightFiles::default();
        for (index, sample) in samples.iter().enumerate() {
            let measured = ipu_reference::observe(graph, wanted, sample, &files, |id, value| {
                visit(index, id, value);
                if let Some(so_far) = largest.get_mut(&id).filter(|_| index == 0 || !known[id]) {
                    *so_far = so_far.max(largest_finite(&value.cast(DType::F32)));
                }
            });
            measured.map_err(|error| Error {
                message: format!("{}, while measuring ranges", error.message),
                ..error
            })?;
        }
        Ok(Self { largest, known })
    }

    /// The largest finite magnitude that a measured node's type should hold.
    pub fn to_allow_for(&self, id: NodeId) -> f64 {
        f64::from(self.largest[&id]) * if self.known[id] { 1.0 } else { HEADROOM }
    }
}

pub fn check_measurable(graph: &Graph) -> Result<(), Error> {
    match graph.nodes().iter().find(|node| node.ty.elements() > MAX_MEASURED_ELEMENTS) {
        Some(node) => {
            let message = format!("{} is too large to measure for f8 scales", node.ty);
            Err(Error::does_not_fit(&node.location, message))
        }
        None => Ok(()),
    }
}
