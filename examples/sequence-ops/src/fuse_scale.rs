//! `--seq-fuse-scale`: attention scales its queries after it turns them, and one vertex can do both.

use crate::rotary::Rotary;
use ipu_mlir::{Invocation, Pass};
use ipu_nn::{Binary, Error, Graph, NodeId, Op};
use ipu_ops::{Definitions, OpDefinition};

pub fn pass() -> Pass {
    Pass::on_graphs("seq-fuse-scale", "Fold a constant factor into the seq.rotary before it", run)
}

fn run(graph: &mut Graph, invocation: &Invocation) -> Result<(), Error> {
    for id in 0..graph.nodes().len() {
        let Some(&Rotary { scale }) = graph[id].op.get() else { continue };
        let [user] = graph.users(id).collect::<Vec<_>>()[..] else { continue };
        let Some(factor) = factor(graph, user, id) else { continue };
        let operands = graph[id].operands.clone();
        graph.replace(user, Rotary { scale: scale * factor }.into_op(), &operands)?;
        invocation.count("factors fused", 1);
    }
    *graph = graph.pruned();
    Ok(())
}

/// The constant that `user` multiplies `value` by, if that is all it does.
fn factor(graph: &Graph, user: NodeId, value: NodeId) -> Option<f32> {
    let other = graph[user].operands.iter().find(|&&operand| operand != value)?;
    match (&graph[user].op, &graph[*other].op) {
        (Op::Binary(Binary::Mul), Op::Constant(factor)) if factor.ty().rank() == 0 => {
            Some(factor.to_f32()[0])
        }
        _ => None,
    }
}
