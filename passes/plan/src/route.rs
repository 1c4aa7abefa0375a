//! The layouts that a tensor may pass through on its way from one to another.

use ipu_layout::derive::{along, divided, may_twin, rotated_from, spread, twinned};
use ipu_layout::{GROUP, Layout, Sharded};
use ipu_tile::BufferType;
use itertools::Itertools;

/// Pieces of so many bytes are long enough to go to pairs of tiles at twice the rate.
const LONG_PIECE: usize = 1024;

/// Many short runs would each need a place in the exchange program of every copy.
/// It can pay to assemble each piece once, and multicast it whole.
pub(crate) fn paths(from: &BufferType, to: &BufferType, tiles: usize) -> Vec<Vec<Layout>> {
    let mut paths = direct_paths(from, to, tiles);
    let (copies, shape) = (to.layout.copies(), &to.tensor.shape);
    let counts = [copies, to.bytes_per_tile() / LONG_PIECE].into_iter();
    for pieces in counts.filter(|&it| copies > 1 && (1..=copies).contains(&it)).unique() {
        let layout = divided(&to.layout, shape, pieces, None);
        let layout =
            if may_twin(&layout, tiles) && pieces < copies { twinned(&layout) } else { layout };
        let source = from.sharded();
        let is_copied = source.layout.copies() * layout.copies() == 1
            && !source.on_same_tiles(Sharded { shape, layout: &layout });
        let layout = is_copied.then(|| rotated_from(source, &layout)).flatten().unwrap_or(layout);
        let ways = direct_paths(from, &BufferType { layout, ..to.clone() }, tiles);
        paths.extend(ways.into_iter().map(|path| [path, vec![to.layout.clone()]].concat()));
    }
    paths
}

/// A change of vector axis needs a shuffle, which stays within tiles. It can
/// happen at the source, at the destination, or on a grid in between.
fn direct_paths(from: &BufferType, to: &BufferType, tiles: usize) -> Vec<Vec<Layout>> {
    let (source, target, shape) = (from.sharded(), to.sharded(), &to.tensor.shape);
    if source.lane_axis() == target.lane_axis() || source.on_same_tiles(target) {
        return vec![vec![to.layout.clone()]];
    }
    let turned = |layout: &Layout, axis: Option<usize>| {
        let mut turned = Layout {
            grid: layout.grid.clone(),
            grain: layout.grain.clone(),
            ..along(shape.len(), axis)
        };
        if let Some(axis) = axis.filter(|&axis| layout.parts(axis) == 1) {
            turned.grain[axis] = GROUP;
        }
        turned.check(shape).is_ok().then_some(turned)
    };
    let mut between = along(shape.len(), source.lane_axis());
    target.lane_axis().into_iter().for_each(|axis| between.grain[axis] = GROUP);
    let through = |first: Layout| Some(vec![first.clone(), turned(&first, target.lane_axis())?]);
    let at_an_end =
        [turned(&from.layout, target.lane_axis()), turned(&to.layout, source.lane_axis())];
    let middles = [tiles, to.layout.tiles() / to.layout.copies()]
        .map(|count| through(spread(&between, shape, count, None)));
    let paths = at_an_end
        .into_iter()
        .flatten()
        .map(|layout| vec![layout])
        .chain(middles.into_iter().flatten());
    paths.map(|path| [path, vec![to.layout.clone()]].concat()).collect()
}
