//! Refuses, before any search, what the whole chip could not hold.

use ipu_nn::{Error, Graph, Op};
use ipu_target::Target;
use itertools::Itertools;

pub(crate) fn check(graph: &Graph, target: &Target) -> Result<(), Error> {
    let capacity = target.tiles * target.memory.usable.len();
    let known_ahead = graph.known_ahead();
    let on_tiles = || {
        graph.nodes().iter().zip(&known_ahead).filter(|(_, known)| !**known).map(|(node, _)| node)
    };
    let used = on_tiles()
        .flat_map(|node| &node.operands)
        .chain(graph.outputs.iter().map(|output| &output.node));
    let weights = used.unique().filter(|&&id| known_ahead[id]).map(|&id| &graph[id]).collect_vec();
    let resident = weights.iter().fold(0, |sum, node| node.ty.bytes().saturating_add(sum));
    let chip = format!("{} tiles of {} hold {capacity}", target.tiles, target.name);
    if let Some(largest) =
        weights.iter().max_by_key(|node| node.ty.bytes()).filter(|_| resident > capacity)
    {
        let message = format!(
            "the model does not fit: its weights take {resident} bytes, and {chip}; this one, {}, is the largest",
            largest.ty
        );
        return Err(Error::does_not_fit(&largest.location, message));
    }
    // An input may be narrowed by the host, and an elementwise result may be
    // fused away, but some tensor of that shape is stored.
    let least_bytes = |node: &ipu_nn::Node| match node.op {
        Op::Input { .. } => 0,
        _ => node.ty.elements() * ipu_nn::DType::F16.bytes(),
    };
    match on_tiles()
        .max_by_key(|node| least_bytes(node))
        .filter(|node| resident + least_bytes(node) > capacity)
    {
        Some(node) => Err(Error::does_not_fit(
            &node.location,
            format!(
                "the model does not fit: this {} result takes at least {} bytes beside {resident} of weights, and {chip}",
                node.ty,
                least_bytes(node)
            ),
        )),
        None => Ok(()),
    }
}
