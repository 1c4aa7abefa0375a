//! Elementwise ops, and those with a layout rule of their own. Each placement is one vertex.

use crate::choice::{Choice, Kind, Operand};
use crate::types::Types;
use ipu_nn::Op;
use ipu_ops::{Definitions, Placement, Site};
use itertools::Itertools;

pub(super) fn choices(
    types: &mut Types,
    op: &Op,
    operands: &[Operand],
    kind: &Kind,
) -> Vec<Choice> {
    let shown =
        operands.iter().map(|one| ipu_ops::Operand { ty: &one.ty, layout: one.layout.as_ref() });
    let site = Site {
        operands: &shown.collect_vec(),
        result: &kind.result,
        target: types.target,
        pinned_grid: kind.grid.as_deref(),
        pinned_layout: kind.layout.as_ref(),
    };
    let placements = op.definition().map_or_else(|| site.elementwise(), |op| op.placements(&site));
    let choice = |Placement { operands: layouts, result }| {
        let tensors = operands.iter().map(|one| &one.ty).chain([&kind.result]);
        let is_whole = layouts.len() == operands.len();
        let intern = |(tensor, layout): (&ipu_nn::TensorType, ipu_layout::Layout)| {
            let is_sound =
                layout.check(&tensor.shape).is_ok() && layout.tiles() <= site.target.tiles;
            (is_whole && is_sound).then(|| types.intern(tensor, layout))
        };
        let mut inputs: Vec<_> =
            tensors.zip(layouts.into_iter().chain([result])).map(intern).collect::<Option<_>>()?;
        let output = inputs.pop()?;
        let cost = types.kernel_cost(op, &inputs, output)?;
        Some(Choice::new(op, inputs, output, cost))
    };
    placements.into_iter().filter_map(choice).collect()
}
