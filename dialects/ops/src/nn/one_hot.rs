use crate::{Attribute, Attributes, Lowering, OpDefinition, Placement, Range, Site};
use ipu_layout::derive::{cut_into, following, plain, spreads};
use ipu_layout::splits::finest_split;
use ipu_layout::{GROUP, GridDim, Layout};
use ipu_nn::{DType, Tensor, TensorType};
use ipu_tile::{Geometry, Kernel};
use itertools::Itertools;

/// `nn.one_hot` of indices, and the scalars `off` and `on`. A new axis is `on` at each index and
/// `off` elsewhere. Negative indices count from the end, and any out of range gives no `on`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct OneHot {
    /// The place of the new axis.
    pub axis: usize,
    /// Its extent.
    pub depth: usize,
}

impl OpDefinition for OneHot {
    fn name() -> &'static str {
        "nn.one_hot"
    }

    fn read(attributes: &dyn Attributes, result: &TensorType) -> Result<Self, String> {
        let axis = attributes.index("axis")?;
        let depth = *result.shape.get(axis).ok_or("has an axis that its result lacks")?;
        Ok(Self { axis, depth })
    }

    fn attributes(&self) -> Vec<(&'static str, Attribute)> {
        vec![("axis", self.axis.into())]
    }

    fn result_type(&self, operands: &[&TensorType]) -> Result<TensorType, String> {
        let (&[indices, off, on], axis) = (operands, self.axis) else {
            return Err(format!("cannot take {} operands", operands.len()));
        };
        Err(if !(indices.dtype.is_signed_integer() || indices.dtype == DType::U32) {
            format!("needs integer indices, not {}", indices.dtype)
        } else if off.dtype.is_f8() || on.dtype.is_f8() {
            "cannot take f8; cast it to f16 first".into()
        } else if off.dtype != on.dtype {
            format!("mixes the element types {} and {}", off.dtype, on.dtype)
        } else if axis > indices.rank() {
            format!("has axis {axis}, but its indices are {indices}")
        } else if off.rank() + on.rank() > 0 {
            format!("needs two scalars, not {off} and {on}")
        } else {
            let shape = [&indices.shape[..axis], &[self.depth], &indices.shape[axis..]].concat();
            return Ok(TensorType::new(on.dtype, shape));
        })
    }

    fn evaluate(&self, operands: &[&Tensor], result: TensorType) -> Tensor {
        let (depth, inner) = (self.depth as i64, result.shape[self.axis + 1..].iter().product());
        let mut data = Vec::with_capacity(result.bytes());
        for indices in operands[0].to_i64().chunks(inner) {
            for place in 0..depth {
                for &index in indices {
                    let is_on = index == place || index == place - depth;
                    data.extend_from_slice(operands[1 + usize::from(is_on)].bytes());
                }
            }
        }
        Tensor::from_bytes(result, data)
    }

    fn range(&self) -> Range {
        Range::Copied
    }

    /// Cutting the new axis balances the fill, but gives each tile more indices to look at.
    fn placements(&self, site: &Site) -> Vec<Placement> {
        if !site.is_fresh() {
            return Vec::new();
        }
        let (shape, indices) = (&site.result.shape, site.operands[0].ty);
        let (axis, tiles) = (self.axis, site.target.tiles);
        let own_axis = |outer: usize| (outer != axis).then(|| outer - usize::from(outer > axis));
        // Indices that are cut at whole groups can stay in the host's order.
        let (fine, in_groups) = (plain(shape), plain(&indices.shape));
        let mut coarse = fine.clone();
        if let Some(own) = in_groups.vector_axis() {
            coarse.grain[own + usize::from(own >= axis)] = GROUP;
        }
        let most = tiles.min(shape[axis].div_ceil(fine.grain[axis]));
        let cuts = (0..).map(|power| 1 << power).take_while(|&parts| parts < most).chain([most]);
        let mut placements = Vec::new();
        for base in [&fine, &coarse].into_iter().unique() {
            let with_parts = |parts: usize| {
                let with_axis = move |rest: Layout| {
                    base.clone()
                        .with_grid(rest.grid.into_iter().chain([GridDim::Split { axis, parts }]))
                };
                spreads(base, shape, tiles / parts, Some(axis)).into_iter().map(with_axis)
            };
            let pinned = site
                .pinned_grid
                .map(|grid| cut_into(base.clone(), grid))
                .filter(|layout| layout.check(shape).is_ok());
            let columns = one_group_wide(base, shape, axis, tiles);
            for leader in cuts.clone().flat_map(with_parts).chain(columns).chain(pinned) {
                let mut cut = following(&leader, indices.rank(), own_axis);
                if *base == coarse {
                    cut = Layout { grid: cut.grid, ..in_groups.clone() };
                }
                let scalar = following(&leader, 0, |_| None);
                placements.push(Placement {
                    operands: vec![cut, scalar.clone(), scalar],
                    result: leader,
                });
            }
        }
        placements
    }

    fn lower(&self, operands: &[DType], value: DType) -> Result<Lowering, String> {
        let kernels = [false, true].map(|in_columns| Kernel::OneHot {
            value,
            index: operands[0],
            in_columns,
        });
        Ok(Lowering::Kernels(kernels.into(), Geometry::OneHot { axis: self.axis }))
    }
}

/// Cuts the axes after the new one down to a group, so that a tile's columns are one loop.
fn one_group_wide(base: &Layout, shape: &[usize], axis: usize, tiles: usize) -> Option<Layout> {
    let grains = shape.iter().zip(&base.grain).map(|(extent, &grain)| extent.div_ceil(grain));
    let grains = grains.collect_vec();
    let (before, after) = (&grains[..axis], &grains[axis + 1..]);
    let width =
        Some(after.iter().product::<usize>()).filter(|width| (2..=tiles).contains(width))?;
    let parts = [&finest_split(before, tiles / width).parts[..], &[1], after].concat();
    Some(cut_into(base.clone(), &parts))
}
