//! Layouts that follow from shapes and from other layouts, for layout rules.

use crate::splits::finest_split;
use crate::{GROUP, GridDim, Lanes, Layout, MemoryClass, Sharded};
use itertools::Itertools;

/// On one tile, in row-major order but with `axis` innermost; spaced without one.
pub fn along(rank: usize, axis: Option<usize>) -> Layout {
    let order = (0..rank).filter(|&other| Some(other) != axis).chain(axis).collect();
    Layout::on_one_tile(order, if axis.is_some() { Lanes::Rows } else { Lanes::Spaced })
}

/// Row-major on one tile, with no lane wasted on a trailing axis of extent 1.
pub fn plain(shape: &[usize]) -> Layout {
    along(shape.len(), shape.iter().rposition(|&extent| extent > 1))
}

/// Whether a shard holds its elements in the host's order.
pub fn is_plain(layout: &Layout, shape: &[usize]) -> bool {
    layout.copies() == 1
        && layout.panel_width().is_none()
        && layout.order.iter().filter(|&&axis| shape[axis] > 1).is_sorted()
}

/// `layout`'s order and grain, cut as finely as `tiles` allow but never along `whole`.
pub fn spread(layout: &Layout, shape: &[usize], tiles: usize, whole: Option<usize>) -> Layout {
    let axes = layout.order.iter().copied().filter(|&axis| Some(axis) != whole).collect_vec();
    let grains = axes.iter().map(|&axis| shape[axis].div_ceil(layout.grain[axis])).collect_vec();
    let parts = finest_split(&grains, tiles).parts;
    layout.clone().with_grid(
        axes.into_iter().zip(parts).sorted().map(|(axis, parts)| GridDim::Split { axis, parts }),
    )
}

/// [`spread`] over all the tiles, and over ever fewer: small shards mean many transfers.
pub fn spreads(
    layout: &Layout,
    shape: &[usize],
    tiles: usize,
    whole: Option<usize>,
) -> Vec<Layout> {
    let counts =
        std::iter::successors(Some(tiles), |&count| (count > 1).then(|| count.div_ceil(4)));
    counts.map(|count| spread(layout, shape, count, whole)).dedup().take(4).collect()
}

/// `layout` with each shard divided among its copies, but never along `whole`.
pub fn shared_out(layout: &Layout, shape: &[usize], whole: Option<usize>) -> Layout {
    divided(layout, shape, layout.copies(), whole)
}

/// `layout` with no copies, and each shard in at most so many pieces.
pub fn divided(layout: &Layout, shape: &[usize], pieces: usize, whole: Option<usize>) -> Layout {
    let axes = layout.order.iter().copied().filter(|&axis| Some(axis) != whole).collect_vec();
    let grains =
        axes.iter().map(|&axis| shape[axis].div_ceil(layout.grain[axis]) / layout.parts(axis));
    let more = finest_split(&grains.collect_vec(), pieces).parts;
    let mut parts = (0..shape.len()).map(|axis| layout.parts(axis)).collect_vec();
    axes.iter().zip(more).for_each(|(&axis, more)| parts[axis] *= more);
    cut_into(layout.clone(), &parts)
}

/// `layout` with so many parts of each axis, and no copies.
pub fn cut_into(layout: Layout, parts: &[usize]) -> Layout {
    layout.with_grid(parts.iter().enumerate().map(|(axis, &parts)| GridDim::Split { axis, parts }))
}

/// `layout` with its vector axis cut only at multiples of `width`.
pub fn in_whole_panels(layout: &Layout, shape: &[usize], width: usize) -> Layout {
    let mut coarser = layout.clone();
    if let Some(axis) = layout.vector_axis() {
        coarser.grain[axis] = layout.grain[axis].next_multiple_of(width);
    }
    let grid = layout.grid.iter().map(|&dim| match dim {
        GridDim::Split { axis, parts } => {
            GridDim::Split { axis, parts: parts.min(shape[axis].div_ceil(coarser.grain[axis])) }
        }
        copies => copies,
    });
    coarser.clone().with_grid(grid)
}

/// `layout`'s order and lanes on one tile, with the finest grain.
pub fn ungridded(layout: &Layout) -> Layout {
    Layout::on_one_tile(layout.order.clone(), layout.lanes)
}

/// The layout of a tensor of `rank` axes that lies in step with `leader`.
///
/// `own_axis` gives its axis for each of the leader's. It is replicated where it
/// has none, and spaced if it lacks the vector axis.
pub fn following(
    leader: &Layout,
    rank: usize,
    own_axis: impl Fn(usize) -> Option<usize>,
) -> Layout {
    let shared = leader.order.iter().filter_map(|&axis| own_axis(axis)).collect_vec();
    let mut grain = vec![1; rank];
    for (axis, &leading) in leader.grain.iter().enumerate() {
        own_axis(axis).into_iter().for_each(|own| grain[own] = leading);
    }
    let lanes = match (leader.lanes, leader.vector_axis().and_then(&own_axis)) {
        (Lanes::Panels { width, .. }, Some(axis)) => Lanes::Panels { axis, width },
        (_, Some(_)) => Lanes::Rows,
        (_, None) => Lanes::Spaced,
    };
    let order =
        (0..rank).filter(|axis| !shared.contains(axis)).chain(shared.iter().copied()).collect();
    let grid = leader.grid.iter().map(|&dim| match dim {
        GridDim::Split { axis, parts } => {
            own_axis(axis).map_or(GridDim::Copies(parts), |axis| GridDim::Split { axis, parts })
        }
        copies => copies,
    });
    Layout { grid: Vec::new(), grain, order, lanes, class: MemoryClass::Any }.with_grid(grid)
}

/// The layout of an operand that is broadcast to a result in `leader`.
pub fn broadcast_operand(leader: &Layout, result: &[usize], operand: &[usize]) -> Layout {
    following(leader, operand.len(), |axis| {
        (axis + operand.len()).checked_sub(result.len()).filter(|&own| operand[own] == result[axis])
    })
}

/// A layout with so many parts of each axis, and the last vector axis that allows them.
pub fn on_grid(shape: &[usize], parts: &[usize]) -> Layout {
    let allows = |&axis: &usize| shape[axis] > 1 && parts[axis] <= shape[axis].div_ceil(GROUP);
    cut_into(along(shape.len(), (0..shape.len()).rfind(allows)), parts)
}

/// `layout` with every shard on two neighbouring tiles.
///
/// A tile cannot send to itself alone, and must copy such a piece. It can send to itself and its twin.
pub fn twinned(layout: &Layout) -> Layout {
    layout.clone().with_grid(layout.grid.iter().copied().chain([GridDim::Copies(2)]))
}

/// Whether a move to [`twinned`] might be quicker, on a chip of so many tiles.
pub fn may_twin(layout: &Layout, tiles: usize) -> bool {
    layout.copies() == 1 && 2 * layout.tiles() <= tiles
}

/// `layout` with the dimension at `place` of its grid rotated, if that is a split.
pub fn rotated(layout: &Layout, place: usize) -> Layout {
    let (before, after) = layout.grid.split_at(place);
    layout.clone().with_grid([before, &[GridDim::Rotated], after].concat())
}

/// `layout`, rotated so that a move from `source` leaves nothing on its tile, if some rotation does.
pub fn rotated_from(source: Sharded, layout: &Layout) -> Option<Layout> {
    let mut turned = (0..layout.grid.len()).map(|place| rotated(layout, place));
    turned.find(|layout| !source.meets_on_a_tile(Sharded { layout, ..source }))
}
