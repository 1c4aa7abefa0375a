//! Measures the values that are known before the model runs.

use ipu_nn::{DType, Error, Graph, Node, NodeId, Op, Tensor, WeightFiles};
use rayon::prelude::*;

/// A derived weight that outgrows both this and its operands is not computed here.
const MAX_COMPUTED_ELEMENTS: usize = 1 << 26;
const BYTES_PER_TASK: usize = 1 << 18;

/// How large a tensor's elements are.
#[derive(Clone, Copy, Debug, Default)]
pub struct Magnitude {
    /// Of all but -∞ and NaN. It is an upper bound for a part of a weight, and infinite for a
    /// value too big to compute.
    pub largest: f32,
    pub has_minus_infinity: bool,
}

impl Magnitude {
    fn of(tensor: &Tensor) -> Self {
        let wide = tensor.cast(DType::F32);
        let has = |value: f32| {
            let scan = |chunk: &[u8]| {
                chunk.as_chunks().0.iter().fold(false, |any, it| any | (*it == value.to_le_bytes()))
            };
            wide.bytes().par_chunks(BYTES_PER_TASK).any(scan)
        };
        match largest_below(&wide, i32::MAX) {
            largest if largest.is_finite() => Self { largest, has_minus_infinity: false },
            _ => Self {
                largest: if has(f32::INFINITY) { f32::INFINITY } else { largest_finite(&wide) },
                has_minus_infinity: has(f32::NEG_INFINITY),
            },
        }
    }

    fn join(self, other: Self) -> Self {
        Self {
            largest: self.largest.max(other.largest),
            has_minus_infinity: self.has_minus_infinity | other.has_minus_infinity,
        }
    }
}

fn is_wide_float(node: &Node) -> bool {
    matches!(node.ty.dtype, DType::F16 | DType::F32)
}

/// That of each f16 or f32 value that is known ahead and read at run time.
pub fn measure(graph: &Graph, known: &[bool]) -> Result<Vec<Option<Magnitude>>, Error> {
    let nodes = graph.nodes();
    let mut is_read = vec![false; nodes.len()];
    let mut is_computed = vec![false; nodes.len()];
    let mut is_huge = vec![false; nodes.len()];
    for (id, node) in nodes.iter().enumerate() {
        if !known[id] {
            for &operand in &node.operands {
                is_read[operand] = known[operand] && is_wide_float(&graph[operand]);
            }
        } else if !matches!(node.op, Op::Constant(_) | Op::Weight(_)) {
            let sizes = node.operands.iter().map(|&operand| graph[operand].ty.elements());
            is_huge[id] = node.ty.elements() > sizes.fold(MAX_COMPUTED_ELEMENTS, usize::max)
                || node.operands.iter().any(|&operand| is_huge[operand]);
            is_computed[id] = node.ty.elements() == 1
                || copied_operands(node).is_none_or(|from| from.iter().any(|&id| is_computed[id]));
        }
    }
    let read = || (0..nodes.len()).filter(|&id| is_read[id]);
    let files = WeightFiles::default();

    // Rearranging a weight changes no value, so its stored bytes are scanned where they lie.
    let is_stored = graph.needed_by(read().filter(|&id| !is_computed[id]));
    let scan = |(node, &is_stored): (&Node, &bool)| match &node.op {
        _ if !is_stored || !is_wide_float(node) => Ok(Magnitude::default()),
        Op::Constant(tensor) => Ok(Magnitude::of(tensor)),
        Op::Weight(weight) => files
            .load(weight)
            .map(|tensor| Magnitude::of(&tensor))
            .map_err(|message| Error::invalid(&node.location, message)),
        _ => Ok(Magnitude::default()),
    };
    // Collected in order first, so that the error does not depend on the threads.
    let scanned: Vec<_> = nodes.par_iter().zip(&is_stored).map(scan).collect();
    let mut largest = scanned.into_iter().collect::<Result<Vec<Magnitude>, _>>()?;
    for (id, node) in nodes.iter().enumerate() {
        if is_huge[id] && is_computed[id] {
            largest[id].largest = f32::INFINITY;
        } else if let Some(operands) = copied_operands(node) {
            let each = operands.iter().map(|&operand| largest[operand]);
            largest[id] = each.fold(Magnitude::default(), Magnitude::join);
        }
    }

    let derived: Vec<_> = read().filter(|&id| is_computed[id] && !is_huge[id]).collect();
    let compute = |&id: &NodeId| {
        ipu_reference::evaluate(graph, &[id], &[], &files).map(|values| Magnitude::of(&values[0]))
    };
    for (&id, computed) in derived.iter().zip(derived.par_iter().map(compute).collect::<Vec<_>>()) {
        largest[id] = computed?;
    }
    Ok(largest.into_iter().zip(is_read).map(|(largest, read)| read.then_some(largest)).collect())
}

/// The operands that hold every element of the result, if the op only copies.
pub fn copied_operands(node: &Node) -> Option<&[NodeId]> {
    match node.op {
        Op::Gather { .. } => Some(&node.operands[..1]),
        _ => node.op.is_movement().then_some(&node.operands),
    }
}

/// Of a tensor of f32.
pub fn largest_finite(tensor: &Tensor) -> f32 {
    largest_below(tensor, f32::INFINITY.to_bits().cast_signed())
}

/// Compares the bits of magnitudes as integers, which vectorises.
fn largest_below(tensor: &Tensor, end: i32) -> f32 {
    let kept_bits = |bytes: &[u8; 4]| {
        let bits = i32::from_le_bytes(*bytes) & i32::MAX;
        if bits < end { bits } else { 0 }
    };
    let scan = |chunk: &[u8]| chunk.as_chunks().0.iter().map(kept_bits).fold(0, i32::max);
    let bits = tensor.bytes().par_chunks(BYTES_PER_TASK).map(scan).reduce(|| 0, i32::max);
    f32::from_bits(bits.cast_unsigned())
}
