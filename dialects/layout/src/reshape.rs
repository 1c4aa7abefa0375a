//! Reshapes that move nothing, because every element can keep its tile and its place.

use crate::derive::following;
use crate::{GridDim, Lanes, Layout, Sharded, reshape_groups};
use itertools::Itertools;

/// The layout of the same bytes in the shape `to`, if there is one.
///
/// Axes of extent 1 come and go freely. Others merge if they lie side by side in order, and an
/// axis splits if its parts do.
pub fn reshaped(from: Sharded, to: &[usize]) -> Option<Layout> {
    let (old, groups) = (from.layout, reshape_groups(from.shape, to));
    let last_of = |axis: usize| groups.iter().find(|it| it.0.last() == Some(&axis));
    let units = [from.shape, to].map(unit_axes);
    let unit_of = |axis: usize| {
        let (place, _) = units[0].iter().find(|it| it.1 == axis)?;
        units[1].iter().find(|it| it.0 == *place).map(|it| it.1)
    };
    let own_axis = |axis| last_of(axis).and_then(|it| it.1.last().copied()).or(unit_of(axis));
    let mut new = following(old, to.len(), |axis| {
        own_axis(axis).filter(|_| from.shape[axis] > 1 || old.vector_axis() != Some(axis))
    });
    let mut grid = old.grid.clone();
    // What takes the place of each run of the old grid.
    let mut cuts = Vec::new();
    for (olds, news) in &groups {
        let places =
            old.grid.iter().positions(|dim| split_of(dim).is_some_and(|it| olds.contains(&it.0)));
        let places = places.collect_vec();
        let mut parts = olds.iter().map(|&axis| old.parts(axis)).product::<usize>();
        let dims = if olds.len() + news.len() == 2 {
            vec![GridDim::Split { axis: news[0], parts }]
        } else {
            if !is_one_axis(from, olds, &places) {
                return None;
            }
            let last = news[news.len() - 1];
            let mut dims = Vec::new();
            for &axis in news {
                let grains = exact_quotient(to[axis], new.grain[axis])?;
                let own = parts.min(grains);
                exact_quotient(grains, own)?;
                parts = exact_quotient(parts, own)?;
                dims.extend((own > 1).then_some(GridDim::Split { axis, parts: own }));
            }
            new.order.retain(|axis| *axis == last || !news.contains(axis));
            let at = new.order.iter().position(|&axis| axis == last)?;
            new.order.splice(at..=at, news.iter().copied());
            dims
        };
        let is_rotated = olds.iter().any(|&axis| old.first_part(axis) > 0);
        // Half way along the outermost cut is the same place on both sides, if both have a middle.
        let is_halved = |dim: &GridDim| split_of(dim).is_some_and(|(_, parts)| parts % 2 == 0);
        let keeps_start = places.first().is_some_and(|&it| {
            it > 0 && old.grid[it - 1] == GridDim::Rotated && is_halved(&old.grid[it])
        }) && dims.first().is_some_and(is_halved);
        if is_rotated && places.len() + dims.len() > 2 && !keeps_start {
            return None;
        }
        cuts.extend(places.first().map(|&first| (first..first + places.len(), dims)));
    }
    for (places, dims) in cuts.into_iter().sorted_by_key(|it| it.0.start).rev() {
        grid.splice(places, dims);
    }
    Some(new.with_grid(grid))
}

/// The axes of extent 1, each with its place: the elements outside it, and the like axes before it there.
fn unit_axes(shape: &[usize]) -> Vec<([usize; 2], usize)> {
    let place = |axis: usize| {
        [
            shape[..axis].iter().product(),
            shape[..axis].iter().rev().take_while(|&&it| it == 1).count(),
        ]
    };
    shape.iter().positions(|&extent| extent == 1).map(|axis| (place(axis), axis)).collect()
}

fn split_of(dim: &GridDim) -> Option<(usize, usize)> {
    if let GridDim::Split { axis, parts } = *dim { Some((axis, parts)) } else { None }
}

fn exact_quotient(whole: usize, part: usize) -> Option<usize> {
    whole.is_multiple_of(part).then(|| whole / part)
}

/// Whether `axes`, which the grid cuts at `places`, lie as one axis in equal parts would.
fn is_one_axis(Sharded { shape, layout }: Sharded, axes: &[usize], places: &[usize]) -> bool {
    let takes_room = |&axis: &usize| shape[axis] > 1 || layout.grain[axis] > 1;
    let order = layout.order.iter().copied().filter(takes_room).collect_vec();
    let is_even =
        |&axis: &usize| shape[axis].is_multiple_of(layout.grain[axis] * layout.parts(axis));
    let has_panels =
        |&axis: &usize| matches!(layout.lanes, Lanes::Panels { axis: it, .. } if it == axis);
    // A tile's elements are consecutive only if it has one index of each axis before a cut one.
    let mut inner = axes.iter().skip_while(|&&axis| layout.parts(axis) == shape[axis]).skip(1);
    let cut = places.iter().filter_map(|&place| split_of(&layout.grid[place]));
    axes.iter().all(is_even)
        && !axes[..axes.len() - 1].iter().any(has_panels)
        && order.windows(axes.len()).contains(axes)
        && inner.all(|&axis| layout.parts(axis) == 1)
        && places.iter().tuple_windows().all(|(a, b)| a + 1 == *b)
        && cut.is_sorted()
}
