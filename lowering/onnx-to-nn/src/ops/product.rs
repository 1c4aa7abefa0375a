//! Matrix products.

use super::{Results, one};
use crate::{Fallible, arithmetic::Sums, builder::Builder, call::Call};
use ipu_nn::{Binary, Einsum, NodeId, broadcast_shapes};

pub fn mat_mul(builder: &mut Builder, call: &mut Call) -> Results {
    one(multiply(builder, call.operand(0)?, call.operand(1)?)?)
}

/// As NumPy's `matmul`.
pub fn multiply(builder: &mut Builder, a: NodeId, b: NodeId) -> Fallible<NodeId> {
    multiply_with(builder, a, b, Sums::Own)
}

pub fn multiply_with(builder: &mut Builder, a: NodeId, b: NodeId, sums: Sums) -> Fallible<NodeId> {
    let (a_type, b_type) = (builder.ty(a), builder.ty(b));
    let mismatch = || format!("cannot multiply {a_type} by {b_type}");
    // A vector has no rows on the left, and no columns on the right.
    let (a_batch, rows, depth) = match &a_type.shape[..] {
        [] => return Err(mismatch()),
        [depth] => (&[][..], None, *depth),
        [batch @ .., rows, depth] => (batch, Some(*rows), *depth),
    };
    let (b_batch, columns) = match &b_type.shape[..] {
        [inner] if *inner == depth => (&[][..], None),
        [batch @ .., inner, columns] if *inner == depth => (batch, Some(*columns)),
        _ => return Err(mismatch()),
    };
    let batch = broadcast_shapes(a_batch, b_batch).ok_or_else(mismatch)?;
    let (a, lhs) = label(builder, a, a_batch, &batch, b"mk", [rows.unwrap_or(1), depth])?;
    let (b, rhs) = label(builder, b, b_batch, &batch, b"kn", [depth, columns.unwrap_or(1)])?;
    let result: Vec<_> = (0..batch.len() as u8).chain(*b"mn").collect();
    let product = builder.contract_with(a, b, Einsum::new(&lhs, &rhs, &result)?, sums)?;
    builder.reshape(product, batch.into_iter().chain(rows).chain(columns).collect::<Vec<_>>())
}

/// Labels an operand's batch axes by their place in `batch`, and drops those that broadcast.
fn label(
    builder: &mut Builder,
    operand: NodeId,
    own_batch: &[usize],
    batch: &[usize],
    matrix_labels: &[u8; 2],
    matrix: [usize; 2],
) -> Fallible<(NodeId, Vec<u8>)> {
    let aligned = (batch.len() - own_batch.len()..).zip(own_batch);
    let kept = aligned.filter(|(axis, extent)| batch[*axis] == **extent);
    let (labels, shape): (Vec<_>, Vec<_>) = kept
        .map(|(axis, &extent)| (axis as u8, extent))
        .chain(matrix_labels.iter().copied().zip(matrix))
        .unzip();
    Ok((builder.reshape(operand, shape)?, labels))
}

pub fn gemm(builder: &mut Builder, call: &mut Call) -> Fallible<NodeId> {
    if call.opset < 7 {
        call.ignore("broadcast");
    }
    let lhs = if call.flag("transA", false)? { b"km" } else { b"mk" };
    let rhs = if call.flag("transB", false)? { b"nk" } else { b"kn" };
    let (alpha, beta) = (call.float("alpha")?.unwrap_or(1.0), call.float("beta")?.unwrap_or(1.0));
    let (a, b) = (call.operand(0)?, call.operand(1)?);
    let product = builder.contract(a, b, Einsum::new(lhs, rhs, b"mn")?)?;
    let product = builder.scale(product, alpha)?;
    // As in BLAS, a beta of 0 leaves C unread, NaNs included.
    let Some(c) = call.optional_operand(2)?.filter(|_| beta != 0.0) else { return Ok(product) };
    let c = builder.scale(c, beta)?;
    builder.binary_onto(Binary::Add, product, c)
}
