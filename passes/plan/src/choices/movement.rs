//! Transposes, reshapes, slices, windows and concatenations.
//!
//! A transpose only renames axes. The others are one move, which must keep
//! groups whole: along some vector axis if it can, and spaced if it cannot.

use crate::choice::{Choice, Operand};
use crate::cost::Cost;
use crate::moves::window;
use crate::types::Types;
use ipu_layout::derive::{along, following, may_twin, plain, rotated, spread, spreads, twinned};
use ipu_layout::{Layout, Sharded, View, Window, keeps_groups, reshaped};
use ipu_nn::{Op, TensorType};
use itertools::Itertools;

pub(super) fn choices(
    types: &mut Types,
    op: &Op,
    operands: &[Operand],
    result: &TensorType,
) -> Vec<Choice> {
    let (first, tiles) = (&operands[0], types.target.tiles);
    let starts = match &first.layout {
        Some(layout) => vec![layout.clone()],
        None => spreads(&plain(&first.ty.shape), &first.ty.shape, tiles, None),
    };
    let rename = |start: Layout| {
        let renamed = renamed(op, &start, &first.ty.shape, &result.shape)?;
        Some(Choice::new(
            op,
            vec![types.intern(&first.ty, start)],
            types.intern(result, renamed),
            Cost::default(),
        ))
    };
    let (count, renamings) = (starts.len(), starts.into_iter().filter_map(rename).collect_vec());
    // Axes merge in place only where they are whole, which may be on far too few tiles.
    if renamings.len() == count {
        return renamings;
    }

    let (views, halo) = (views(op, operands), super::halo::choice(types, op, first, result));
    let kept = operands
        .iter()
        .filter_map(|operand| operand.layout.clone())
        .find(|layout| layout.check(&result.shape).is_ok());
    let fresh = by_vector_axis(&result.shape).flat_map(|layout| {
        [None, layout.vector_axis()]
            .into_iter()
            .flat_map(move |whole| spreads(&layout, &result.shape, tiles, whole))
    });
    let fresh = fresh.chain(with_whole_windows(op, &result.shape, tiles)).flat_map(|layout| {
        let twin = may_twin(&layout, tiles).then(|| twinned(&layout));
        let turned = matches!(op, Op::Windows { .. }).then(|| rotated(&layout, 0));
        [layout].into_iter().chain(twin).chain(turned)
    });
    let choice = |layout: Layout| {
        let sources: Vec<_> = operands
            .iter()
            .zip(&views)
            .map(|(operand, view)| {
                source(operand, view, Sharded { shape: &result.shape, layout: &layout }, tiles)
            })
            .collect::<Option<_>>()?;
        let inputs = operands
            .iter()
            .zip(sources)
            .map(|(operand, source)| types.intern(&operand.ty, source))
            .collect_vec();
        let output = types.intern(result, layout);
        let hops = inputs.iter().zip(&views).map(|(&input, view)| types.hop(input, view, output));
        let hops = hops.collect_vec();
        let moving = Choice::new(op, inputs, output, hops.iter().map(|hop| hop.cost).sum());
        Some(Choice { is_exchange: hops.iter().any(|hop| hop.is_exchange), ..moving })
    };
    kept.into_iter().chain(fresh).unique().filter_map(choice).chain(halo).chain(renamings).collect()
}

/// Layouts that leave each window whole, with its taps outermost or just outside the lanes.
fn with_whole_windows(op: &Op, shape: &[usize], tiles: usize) -> Vec<Layout> {
    let Op::Windows { windows, .. } = op else { return Vec::new() };
    let taps = windows.iter().map(|it| Window::axis_after(windows, it.axis)).collect_vec();
    let others = (0..shape.len()).filter(|axis| !taps.contains(axis)).collect_vec();
    let image = others.iter().map(|&axis| shape[axis]).collect_vec();
    let lanes = (0..image.len())
        .filter(|&axis| image[axis] > 1 && windows.iter().all(|it| it.axis != axis));
    let cuts = lanes.flat_map(|axis| {
        spreads(&along(image.len(), Some(axis)), &image, tiles, None).into_iter().take(2)
    });
    let both = |cut: Layout| {
        let outermost = following(&cut, shape.len(), |axis| Some(others[axis]));
        let mut inner = outermost.clone();
        inner.order[..shape.len() - 1].rotate_left(taps.len());
        [outermost, inner]
    };
    cuts.flat_map(both).collect()
}

/// Leaves a slice or some windows where their source lies, for their user's exchange to read.
pub(super) fn waiting(
    types: &mut Types,
    op: &Op,
    whole: &Operand,
    result: &TensorType,
) -> Option<Choice> {
    let (from, shape) =
        (Sharded { shape: &whole.ty.shape, layout: whole.layout.as_ref()? }, &result.shape);
    let (layout, lanes) = match op {
        Op::Windows { windows, .. } => {
            let lanes =
                from.lane_axis().filter(|&axis| windows.iter().all(|it| it.axis != axis))?;
            (super::halo::layout(from.layout, windows), Some(Window::axis_after(windows, lanes)))
        }
        _ => {
            let (axis, range) = op.sliced_range(from.shape)?;
            (window(from, axis, range.len()), from.lane_axis())
        }
    };
    let (view, to) = (views(op, &[]).pop()?, Sharded { shape, layout: &layout });
    // A lane axis that is cut to one index is none, so the next hop might take any other.
    if layout.check(shape).is_err() || lanes != to.lane_axis() || !keeps_groups(from, &view, to) {
        return None;
    }
    let (input, output) =
        (types.intern(&whole.ty, from.layout.clone()), types.intern(result, layout));
    let moving = types.move_cost(input, &view, output);
    let waiting =
        Choice::new(op, vec![input], output, Cost { working: moving.working, ..Cost::default() });
    Some(Choice { owed_cycles: Some(moving.cycles as u32), ..waiting })
}

/// The layout of the result, if the op moves nothing.
fn renamed(op: &Op, layout: &Layout, from: &[usize], to: &[usize]) -> Option<Layout> {
    match op {
        Op::Transpose { permutation } => Some(layout.transposed(permutation)),
        Op::Reshape { .. } => reshaped(Sharded { shape: from, layout }, to),
        _ => None,
    }
}

fn views(op: &Op, operands: &[Operand]) -> Vec<View> {
    match op {
        Op::Slice { starts, steps, .. } => {
            vec![View::Slice { starts: starts.clone(), steps: steps.clone() }]
        }
        Op::Windows { windows, .. } => vec![View::Windows(windows.clone())],
        &Op::Concat { axis } => {
            let insert = |offset: &mut usize, operand: &Operand| {
                Some(View::Insert {
                    axis,
                    offset: std::mem::replace(offset, *offset + operand.ty.shape[axis]),
                })
            };
            operands.iter().scan(0, insert).collect()
        }
        _ => vec![View::Reshape],
    }
}

/// A layout on one tile for each possible vector axis, last axis first, and then a spaced one.
fn by_vector_axis(shape: &[usize]) -> impl Iterator<Item = Layout> {
    let axes = (0..shape.len()).rev().filter(|&axis| shape[axis] > 1);
    axes.map(Some).chain([None]).map(|axis| along(shape.len(), axis))
}

/// A layout from which `operand` can move to `to`: its own, if that will do.
fn source(operand: &Operand, view: &View, to: Sharded, tiles: usize) -> Option<Layout> {
    let shape = &operand.ty.shape;
    let can_move = |layout: &Layout| keeps_groups(Sharded { shape, layout }, view, to);
    let fresh = || {
        by_vector_axis(shape)
            .find(can_move)
            .map(|layout| spread(&layout, shape, tiles.min(to.layout.tiles()), None))
    };
    operand.layout.clone().filter(can_move).or_else(fresh)
}
