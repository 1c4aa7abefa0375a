//! Casts to f8 that write the panels which an f8 product reads, so that what is
//! exchanged afterwards is f8, in long runs.

use crate::choice::{Choice, Operand};
use crate::types::Types;
use ipu_layout::derive::{along, in_whole_panels, spreads};
use ipu_layout::{Lanes, Layout, Sharded};
use ipu_nn::{Op, TensorType};
use ipu_tile::{PACKED_PANEL, ROW_PANEL};
use itertools::Itertools;

pub(super) fn choices(
    types: &mut Types,
    op: &Op,
    operand: &Operand,
    result: &TensorType,
) -> Vec<Choice> {
    let shape = &result.shape;
    let outputs = match &operand.layout {
        Some(layout) => Vec::from_iter(packed(layout, shape)),
        None => {
            let whole = packed(&along(shape.len(), shape.len().checked_sub(1)), shape);
            whole.map_or(Vec::new(), |layout| spreads(&layout, shape, types.target.tiles, None))
        }
    };
    let mut choices = Vec::new();
    for output in outputs {
        let Some(axis) = output.vector_axis() else { continue };
        let halves = Layout { lanes: Lanes::Panels { axis, width: ROW_PANEL }, ..output.clone() };
        let rows = Layout {
            grid: output.grid.clone(),
            grain: output.grain.clone(),
            ..along(shape.len(), Some(axis))
        };
        let as_it_lies = operand.layout.clone().filter(|layout| {
            Sharded { shape, layout }.on_same_tiles(Sharded { shape, layout: &output })
        });
        let output = types.intern(result, output);
        for input in as_it_lies.into_iter().chain([halves, rows]).unique() {
            let inputs = vec![types.intern(&operand.ty, input)];
            let cost = types.kernel_cost(op, &inputs, output);
            choices.extend(cost.map(|cost| Choice::new(op, inputs, output, cost)));
        }
    }
    choices
}

/// The layout in f8 panels that is nearest to `layout`.
fn packed(layout: &Layout, shape: &[usize]) -> Option<Layout> {
    let axis = layout.vector_axis()?;
    let mut packed = in_whole_panels(layout, shape, PACKED_PANEL);
    if layout.lanes == Lanes::Rows {
        packed.order.rotate_right(1);
    }
    Some(Layout { lanes: Lanes::Panels { axis, width: PACKED_PANEL }, ..packed })
}
