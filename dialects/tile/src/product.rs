//! Lays the AMP kernel over a contraction with any number of axes in each role.

use crate::{Call, Compute, Geometry};
use ipu_layout::{Loop, Nest, PerOperand, Shard};
use ipu_machine::{AmpMode, Target};
use ipu_nn::{DType, Einsum};
use serde::{Deserialize, Serialize};

/// The types that the matrix unit works in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Matrices {
    /// Of both operands, without a scale.
    pub operands: DType,
    /// Whether f16 operands have f32 sums.
    pub wide: bool,
}

impl From<DType> for Matrices {
    fn from(operands: DType) -> Self {
        Self { operands: operands.unscaled(), wide: false }
    }
}

impl Matrices {
    /// Those of a product of `operands` that gives `result`.
    pub fn between(operands: DType, result: DType) -> Self {
        Self { wide: result != operands.of_product(), ..operands.into() }
    }

    /// The type of the partial sums, and of the result.
    pub fn sums(self) -> DType {
        if self.wide { DType::F32 } else { self.operands.of_product() }
    }

    /// The matrix unit's figures for them.
    pub fn mode(self, target: &Target) -> &AmpMode {
        match self.operands {
            DType::F8 { .. } => &target.amp.f8,
            DType::F16 => &target.amp.f16,
            _ => &target.amp.f32,
        }
    }

    /// The columns of a panel. Wide sums leave the unit room for half as many.
    pub fn columns(self, target: &Target) -> usize {
        target.amp.columns >> usize::from(self.wide)
    }
}

/// Each letter of a contraction, as its axis in the output, the streamed input
/// and the stationary input.
pub(crate) fn letters(axes: &Einsum, partial_axes: usize) -> Vec<[Option<usize>; 3]> {
    let summed = axes.lhs().iter().filter(|letter| !axes.result().contains(letter));
    let place = |letter: &u8| {
        let [output, streamed, stationary] = [axes.result(), axes.lhs(), axes.rhs()]
            .map(|all| all.iter().position(|other| other == letter));
        [output.map(|axis| axis + partial_axes), streamed, stationary]
    };
    axes.result().iter().chain(summed).map(place).collect()
}

/// The vertex's loops run over batches, column panels and depth panels.
pub(crate) fn calls(step: Compute, axes: &Einsum, shards: &[Shard]) -> Vec<Call> {
    // The planner prices an op with its own operands, of which an accumulator is the output.
    let step = Compute { inputs: &step.inputs[..2], ..step };
    let accumulates = matches!(step.geometry, Geometry::Accumulate(_));
    let depth = step.inputs[0].layout.panel_width().unwrap_or(1);
    let width = step.output.layout.panel_width().unwrap_or(1);
    let empty = || Nest { starts: PerOperand::from_elem(0, 3), loops: Vec::new() };
    let [mut batches, mut rows, mut columns, mut depths] = [(); 4].map(|()| empty());
    for letter in letters(axes, step.partial_axes()) {
        let (nest, stride, extent) = match letter {
            [None, Some(axis), _] => {
                let in_panels = Some(axis) == step.inputs[0].layout.vector_axis();
                (&mut depths, if in_panels { depth } else { 1 }, shards[1].extent(axis))
            }
            [Some(axis), None, _] => {
                let in_panels = Some(axis) == step.output.layout.vector_axis();
                (&mut columns, if in_panels { width } else { 1 }, shards[0].extent(axis))
            }
            [_, Some(axis), None] => (&mut rows, 1, shards[1].extent(axis)),
            [_, axis, _] => (&mut batches, 1, axis.map_or(1, |axis| shards[1].extent(axis))),
        };
        let strides = letter
            .iter()
            .zip(shards)
            .map(|(axis, shard)| axis.map_or(0, |axis| shard.offset(axis, stride) as i64));
        nest.loops.push(Loop { count: extent.div_ceil(stride), strides: strides.collect() });
    }
    depths.loops.sort_by_key(|one| std::cmp::Reverse(one.strides[1]));
    let [mut rows, mut columns, mut depths] = [rows, columns, depths].map(Nest::simplified);
    let row_count = rows.take_loop(&[width as i64, depth as i64, 0]);
    let (column_loop, depth_loop) = (columns.take_longest(), depths.take_longest());
    batches.loops.extend(rows.loops.into_iter().chain(columns.loops));
    let mut batches = batches.simplified();
    let loops = [batches.take_longest(), column_loop, depth_loop];

    let mut calls = Vec::new();
    batches.for_each(&mut |starts| {
        let first = calls.len();
        depths.starts = starts.into();
        depths.for_each(&mut |starts| {
            let continues = accumulates || calls.len() > first;
            calls.push(step.call(starts, &loops, &[row_count, usize::from(continues)]))
        });
    });
    if step.inputs[0].tensor.dtype.is_f8() {
        let scale = step.inputs.iter().map(|input| i32::from(input.tensor.dtype.scale())).sum();
        calls.iter_mut().for_each(|call| call.extras.push(scale));
    }
    calls
}
