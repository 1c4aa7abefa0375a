//! A pass that makes the mistakes of a pass's author, to show what becomes of them.

use ipu_mlir::{Body, Pass, Unit};
use ipu_nn::{DType, Error, Graph, Location};
use std::collections::BTreeMap;

const FAULTS: &str = "ill-typed, erase or panic";

pub fn pass() -> Pass {
    let summary = "Go wrong on purpose, to test diagnostics and crash reproducers";
    Pass::new("test-faulty-pass", summary, |units, it| {
        units.iter_mut().try_for_each(|unit| run(unit, &it.options))
    })
    .with_options(&[("fault", FAULTS)])
}

fn run(unit: &mut Unit, options: &BTreeMap<String, String>) -> Result<(), Error> {
    match (options.get("fault").map(String::as_str), &mut unit.body) {
        (Some("panic"), _) => panic!("on purpose"),
        (Some("ill-typed"), Body::Graph(graph)) => *graph = without_last_operand(graph)?,
        (Some("ill-typed"), Body::Tiles(program)) => {
            program.buffers.iter_mut().for_each(|buffer| buffer.ty.tensor.dtype = DType::I32);
        }
        (Some("erase"), Body::Graph(graph)) => *graph = without_first_node(graph)?,
        (Some("erase"), Body::Tiles(program)) => program.buffers.clear(),
        _ => return Err(Error::invalid(&Location::Unknown, format!("fault must be {FAULTS}"))),
    }
    Ok(())
}

fn without_last_operand(graph: &Graph) -> Result<Graph, Error> {
    let mut nodes = graph.nodes().to_vec();
    nodes.last_mut().and_then(|node| node.operands.pop());
    rebuilt(graph, &nodes)
}

/// The others are not renumbered.
fn without_first_node(graph: &Graph) -> Result<Graph, Error> {
    rebuilt(graph, graph.nodes().get(1..).unwrap_or_default())
}

fn rebuilt(graph: &Graph, nodes: &[ipu_nn::Node]) -> Result<Graph, Error> {
    let mut copy = Graph::default();
    copy.outputs.clone_from(&graph.outputs);
    for node in nodes {
        copy.push_placed(node.op.clone(), &node.operands, node.layout.clone(), &node.location)?;
    }
    Ok(copy)
}
