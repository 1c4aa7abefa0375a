//! The reference interpreter, which defines what each nn op computes.
//!
//! Each op is computed in f32 or better and rounded once to its result type.
//! Layouts are ignored. No code here is shared with the compiled path.

mod arithmetic;
mod contract;
mod fold;
mod movement;

pub use fold::{Fold, Known, fold};

use ipu_nn::{Error, Graph, NodeId, Op, Tensor, WeightFiles};
use ipu_ops::Definitions;
use std::collections::HashMap;

/// The largest result that is computed. It is twice what a chip holds.
const MAX_COMPUTED_BYTES: usize = 2 << 30;

/// Runs `graph` on its inputs, in argument order, and gives its outputs.
pub fn run(graph: &Graph, inputs: &[Tensor]) -> Result<Vec<Tensor>, Error> {
    let outputs: Vec<_> = graph.outputs.iter().map(|output| output.node).collect();
    evaluate(graph, &outputs, inputs, &WeightFiles::default())
}

/// Computes the nodes in `wanted` and what they need, and nothing else.
///
/// `inputs` may be empty if they depend on weights alone.
pub fn evaluate(
    graph: &Graph,
    wanted: &[NodeId],
    inputs: &[Tensor],
    weights: &WeightFiles,
) -> Result<Vec<Tensor>, Error> {
    let mut found: HashMap<_, _> = wanted.iter().map(|&id| (id, None)).collect();
    observe(graph, wanted, inputs, weights, |id, value| {
        found.entry(id).and_modify(|slot| *slot = Some(value.clone()));
    })?;
    Ok(wanted.iter().flat_map(|id| found[id].clone()).collect())
}

/// As [`evaluate`], but shows each value to `visit` and keeps none longer than it is needed.
pub fn observe(
    graph: &Graph,
    wanted: &[NodeId],
    inputs: &[Tensor],
    weights: &WeightFiles,
    mut visit: impl FnMut(NodeId, &Tensor),
) -> Result<(), Error> {
    let needed = graph.needed_by(wanted.iter().copied());
    let mut last_use = vec![0; needed.len()];
    let nodes = || graph.nodes().iter().enumerate().filter(|(id, _)| needed[*id]);
    for (id, node) in nodes() {
        if !matches!(node.op, Op::Input { .. } | Op::Weight(_))
            && node.ty.bytes() > MAX_COMPUTED_BYTES
        {
            let message = format!(
                "{} is too large to compute on the host; the limit is {MAX_COMPUTED_BYTES} bytes",
                node.ty
            );
            return Err(Error::does_not_fit(&node.location, message));
        }
        node.operands.iter().for_each(|&operand| last_use[operand] = id);
    }

    let mut values: Vec<Option<Tensor>> = vec![None; needed.len()];
    for (id, node) in nodes() {
        let operands: Vec<_> = node.operands.iter().flat_map(|&operand| &values[operand]).collect();
        let value = match &node.op {
            Op::Input { name, ty } => {
                let given = graph.inputs().zip(inputs).find(|((_, input), _)| *input == id);
                let given =
                    given.map(|(_, tensor)| tensor.clone()).filter(|tensor| tensor.ty() == ty);
                given.ok_or_else(|| format!("input {name:?} must be given as {ty}"))
            }
            Op::Weight(weight) => weights.load(weight),
            op => apply(op, &operands),
        };
        let value = value.map_err(|message| Error::invalid(&node.location, message))?;
        visit(id, &value);
        values[id] = (last_use[id] > id).then_some(value);
        for &operand in node.operands.iter().filter(|&&operand| last_use[operand] == id) {
            values[operand] = None;
        }
    }
    Ok(())
}

/// Computes one op that is neither an input nor a weight.
pub fn apply(op: &Op, operands: &[&Tensor]) -> Result<Tensor, String> {
    let types: Vec<_> = operands.iter().map(|operand| operand.ty()).collect();
    let ty = op.result_type(&types)?;
    Ok(match op {
        Op::Input { .. } | Op::Weight(_) => {
            return Err(format!("an nn.{} is read, not computed", op.mnemonic()));
        }
        Op::Constant(tensor) => tensor.clone(),
        Op::Unary(function) => arithmetic::unary(*function, operands[0]),
        Op::Binary(function) => arithmetic::binary(*function, operands[0], operands[1], ty),
        Op::Select => arithmetic::select(operands, ty),
        Op::Cast(dtype) => operands[0].cast(*dtype),
        Op::Contract { axes, .. } if operands.len() == 3 => {
            contract::accumulate(axes, operands[0], operands[1], operands[2])
        }
        Op::Contract { axes, partials: None, .. } => {
            contract::contract(axes, operands[0], operands[1], ty)
        }
        Op::Gather { axis, partials: None } => {
            movement::gather(operands[0], operands[1], *axis, ty)?
        }
        // Any terms with the right sum will do, so the first holds it all.
        &Op::Contract { ref axes, wide, .. } => movement::pad_with_zeros(
            &apply(&Op::Contract { axes: axes.clone(), partials: None, wide }, operands)?,
            ty,
        ),
        Op::Gather { axis, .. } => movement::pad_with_zeros(
            &apply(&Op::Gather { axis: *axis, partials: None }, operands)?,
            ty,
        ),

        Op::SumPartials => arithmetic::sum_partials(operands[0], ty),
        Op::Defined(_) => {
            let definition = op.definition().ok_or("has no definition")?;
            definition.check_values(operands)?;
            definition.evaluate(operands, ty)
        }
        Op::Transpose { permutation } => movement::transpose(operands[0], permutation),
        Op::Slice { starts, steps, .. } => movement::slice(operands[0], starts, steps, ty),
        Op::Windows { windows, shape } => movement::windows(operands[0], windows, shape),
        Op::Concat { axis } => movement::concat(operands, *axis, ty),
        Op::Reshape { .. } | Op::Distribute | Op::Relayout => {
            Tensor::from_bytes(ty, operands[0].bytes().clone())
        }
    })
}
