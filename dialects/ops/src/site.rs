//! What a layout rule is given, and what it gives back.

use ipu_layout::derive::{along, broadcast_operand, cut_into, plain, spreads};
use ipu_layout::{GROUP, Lanes, Layout};
use ipu_machine::Target;
use ipu_nn::TensorType;
use ipu_tile::ROW_PANEL;
use itertools::Itertools;

/// An operand as the planner finds it.
#[derive(Clone, Copy, Debug)]
pub struct Operand<'a> {
    /// Its type.
    pub ty: &'a TensorType,
    /// Where it lies now.
    pub layout: Option<&'a Layout>,
}

/// An op that is to be laid over tiles.
///
/// The planner asks once with no operand's layout, for fresh ways. It asks again for each
/// arrangement that it finds them in, for ways that spare a move.
#[derive(Clone, Copy, Debug)]
pub struct Site<'a> {
    /// In order.
    pub operands: &'a [Operand<'a>],
    /// Its type.
    pub result: &'a TensorType,
    /// The machine.
    pub target: &'a Target,
    /// The parts of each axis of the result, if the user has pinned them.
    pub pinned_grid: Option<&'a [usize]>,
    /// The layout of the result, if the user has pinned it.
    pub pinned_layout: Option<&'a Layout>,
}

/// One way to run an op. One that its vertex cannot walk is dropped.
#[derive(Clone, Debug, PartialEq)]
pub struct Placement {
    /// Where it wants each operand.
    pub operands: Vec<Layout>,
    /// Where it leaves its result.
    pub result: Layout,
}

impl Site<'_> {
    /// Whether no operand is on tiles.
    pub fn is_fresh(&self) -> bool {
        self.operands.iter().all(|operand| operand.layout.is_none())
    }

    /// The placements of an elementwise op: an operand's layout, or a fresh spread.
    pub fn elementwise(&self) -> Vec<Placement> {
        let shape = &self.result.shape;
        // A short last axis leaves lanes empty that the longest would fill.
        let is_short = plain(shape).vector_axis().is_some_and(|axis| shape[axis] < GROUP);
        let longest = along(shape.len(), (0..shape.len()).max_by_key(|&axis| shape[axis]));
        let cut = |layout: Layout| {
            let spread = |whole| spreads(&layout, shape, self.target.tiles, whole);
            [None, layout.vector_axis()].map(spread).concat()
        };
        let fresh = [plain(shape)].into_iter().chain(is_short.then_some(longest)).flat_map(cut);
        self.led_by(shape, plain(shape).vector_axis(), fresh)
    }

    /// The placements that have each row of the first operand, along `axis`, whole on one tile.
    pub fn whole_rows(&self, axis: usize) -> Vec<Placement> {
        let shape = &self.operands[0].ty.shape;
        let order = [axis].into_iter().chain((0..shape.len()).filter(|&other| other != axis));
        let panels = Layout::on_one_tile(order.collect(), Lanes::Panels { axis, width: ROW_PANEL });
        let fresh = [along(shape.len(), Some(axis)), panels]
            .into_iter()
            .flat_map(|layout| spreads(&layout, shape, self.target.tiles, Some(axis)));
        self.led_by(shape, Some(axis), fresh)
    }

    /// The placements that have the last axis of every tensor whole and contiguous, whatever its width.
    pub fn last_axis_whole(&self) -> Vec<Placement> {
        let shape = &self.result.shape;
        let Some(last) = shape.len().checked_sub(1) else { return Vec::new() };
        let whole = along(shape.len(), Some(last));
        let mut leaders = spreads(&whole, shape, self.target.tiles, Some(last));
        if !self.is_fresh() {
            let has_same_rows =
                |it: &&Operand| it.ty.rank() == shape.len() && it.ty.shape[..last] == shape[..last];
            leaders = self
                .operands
                .iter()
                .filter(has_same_rows)
                .filter_map(|it| it.layout.cloned())
                .collect();
        }
        leaders.extend(
            self.pinned_grid
                .map(|grid| cut_into(whole, grid))
                .into_iter()
                .chain(self.pinned_layout.cloned()),
        );
        let placement = |result: Layout| {
            result.check(shape).ok()?;
            let follow = |Operand { ty, .. }: &Operand| {
                let as_wide = [&shape[..last], &[*ty.shape.last()?]].concat();
                Some(broadcast_operand(&result, &as_wide, &ty.shape))
            };
            Some(Placement {
                operands: self.operands.iter().map(follow).collect::<Option<_>>()?,
                result,
            })
        };
        leaders.into_iter().unique().filter_map(placement).collect()
    }

    /// Every operand lies in step with the result, and is replicated where it is broadcast.
    fn led_by(
        &self,
        shape: &[usize],
        vector_axis: Option<usize>,
        fresh: impl Iterator<Item = Layout>,
    ) -> Vec<Placement> {
        let whole = self.operands.iter().filter(|operand| operand.ty.shape == *shape);
        let leaders = match self.is_fresh() {
            true => fresh.collect_vec(),
            false => whole.filter_map(|operand| operand.layout.cloned()).collect(),
        };
        let pinned = |grid| {
            let bases = leaders.iter().cloned().chain([along(shape.len(), vector_axis)]);
            bases.map(move |layout| cut_into(layout, grid))
        };
        let more = self.pinned_grid.into_iter().flat_map(pinned).chain(self.pinned_layout.cloned());
        let placement = |result: Layout| {
            result.check(&self.result.shape).ok()?;
            let follow = |one: &Operand| broadcast_operand(&result, shape, &one.ty.shape);
            Some(Placement { operands: self.operands.iter().map(follow).collect(), result })
        };
        leaders.iter().cloned().chain(more).unique().filter_map(placement).collect()
    }
}
