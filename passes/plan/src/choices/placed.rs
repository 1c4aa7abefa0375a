//! Elementwise ops, and those with a layout rule of their own. Each placement is one vertex.

use crate::choice::{Choice, Kind, Operand};
use crate::types::Types;
use ipu_layout::derive::{following, may_twin, plain, rotated, spreads, twinned};
use ipu_layout::{GridDim, Layout};
use ipu_nn::Op;
use ipu_ops::{Definitions, Placement, Site};
use itertools::Itertools;

/// A larger row takes longer to reach every tile than a second exchange does.
const LONGEST_REPEATED_ROW_BYTES: usize = 8192;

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
    let mut placements = match op {
        Op::SumPartials => sums(&site),
        _ => op.definition().map_or_else(|| site.elementwise(), |op| op.placements(&site)),
    };
    // Either spares the copy that a move to it would end in.
    let variants = |Placement { operands, result }: &Placement| {
        let twin = may_twin(result, site.target.tiles).then(|| Placement {
            operands: operands.iter().map(twinned).collect(),
            result: twinned(result),
        });
        let turned = (!result.grid.contains(&GridDim::Rotated)).then(|| Placement {
            operands: operands.iter().map(|it| rotated(it, 0)).collect(),
            result: rotated(result, 0),
        });
        // If every tile does a small op for itself, the next needs no exchange.
        let repeated =
            |layout: &Layout| layout.clone().with_grid([GridDim::Copies(site.target.tiles)]);
        let is_small = op.is_row_op()
            && result.tiles() == 1
            && kind.result.bytes() <= LONGEST_REPEATED_ROW_BYTES;
        let everywhere = is_small.then(|| Placement {
            operands: operands.iter().map(repeated).collect(),
            result: repeated(result),
        });
        twin.into_iter().chain(turned).chain(everywhere)
    };
    if kind.grid.is_none() && kind.layout.is_none() && site.is_fresh() {
        placements.extend(placements.iter().flat_map(variants).collect_vec());
    }
    let choice = |Placement { operands: layouts, result }| {
        let tensors = operands.iter().map(|one| &one.ty).chain([&kind.result]);
        let is_whole = layouts.len() == operands.len();
        let intern = |(tensor, layout): (&ipu_nn::TensorType, Layout)| {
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

/// Each tile has all the terms of its sums.
fn sums(site: &Site) -> Vec<Placement> {
    let shape = &site.result.shape;
    let placement =
        |result| Placement { operands: vec![super::partials::stack(&result, 1)], result };
    match site.operands[0].layout {
        None => spreads(&plain(shape), shape, site.target.tiles, None)
            .into_iter()
            .map(placement)
            .collect(),
        Some(terms) => {
            let result = following(terms, shape.len(), |axis| axis.checked_sub(1));
            vec![Placement { operands: vec![terms.clone()], result }]
        }
    }
}
