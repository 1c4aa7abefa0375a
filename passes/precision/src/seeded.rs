//! Inputs to measure a graph on when the user has given none.

use crate::ranges::check_measurable;
use ipu_nn::{Error, Graph, Node, NodeId, Op, Tensor};
use rand::{RngExt, SeedableRng};

/// Floats are standard normal. Integers are rows of every table that they index
/// directly, and otherwise 0 or 1.
pub fn sample(graph: &Graph) -> Result<Vec<Tensor>, Error> {
    check_measurable(graph)?;
    let rng = &mut rand_chacha::ChaCha8Rng::seed_from_u64(0);
    let input = |(_, id): (&str, NodeId)| {
        let ty = &graph[id].ty;
        if ty.dtype.is_float() {
            let values: Vec<f32> =
                rng.sample_iter(rand_distr::StandardNormal).take(ty.elements()).collect();
            return Tensor::from_f32(ty.clone(), &values);
        }
        let rows = |node: &Node| match (&node.op, &node.operands[..]) {
            (&Op::Gather { axis, .. }, &[table, indices]) if indices == id => {
                Some(graph[table].ty.shape[axis] as i64)
            }
            _ => None,
        };
        let end = graph.nodes().iter().filter_map(rows).min().unwrap_or(2);
        let values: Vec<_> = (0..ty.elements()).map(|_| rng.random_range(0..end)).collect();
        Tensor::from_i64(ty.clone(), &values)
    };
    Ok(graph.inputs().map(input).collect())
}
