//! How a compute step's operands line up.

use crate::{BufferType, Geometry, Kernel, Team};
use ipu_layout::PerAxis;
use ipu_nn::DType;

/// Row kernels walk a row this many elements at a time, so a row is either
/// contiguous or in panels of this width.
pub const ROW_PANEL: usize = 16;

/// The width of the panels that a `pack` kernel writes.
pub const PACKED_PANEL: usize = 2 * ROW_PANEL;

/// The f16 that a `wide_sum` kernel takes from each term in one load.
pub const WIDE_SUM: usize = 8;

/// Whether every shard is made of whole and aligned runs of [`WIDE_SUM`] f16.
pub fn has_wide_runs(ty: &BufferType) -> bool {
    let BufferType { tensor, layout } = ty;
    let lengths = |axis: usize| {
        [tensor.shape[axis], layout.grain[axis]].into_iter().chain(layout.panel_width())
    };
    tensor.dtype == DType::F16
        && layout
            .vector_axis()
            .is_some_and(|axis| lengths(axis).all(|it| it.is_multiple_of(WIDE_SUM)))
}

/// The elements of a row that lie side by side in the result of a row kernel.
pub fn result_panel(dtype: DType) -> usize {
    if dtype.is_f8() { PACKED_PANEL } else { ROW_PANEL }
}

/// A kernel and the types that it runs on.
#[derive(Clone, Copy)]
pub struct Compute<'a> {
    /// What each call computes.
    pub kernel: &'a Kernel,
    /// How the inputs line up with the output.
    pub geometry: &'a Geometry,
    /// In the order of [`Kernel::input_types`].
    pub inputs: &'a [&'a BufferType],
    /// Its layout says which tiles take part.
    pub output: &'a BufferType,
}

impl<'a> Compute<'a> {
    /// The output, and then the inputs.
    pub(crate) fn operands(self) -> impl Iterator<Item = &'a BufferType> {
        std::iter::once(self.output).chain(self.inputs.iter().copied())
    }

    /// For each axis of the output, the axis of an input that moves with it.
    /// An axis of extent 1 moves with nothing.
    pub(crate) fn axes_of(self, input: usize) -> PerAxis<Option<usize>> {
        let (rank, shape) = (self.output.tensor.rank(), &self.inputs[input].tensor.shape);
        let partner = |axis: usize| match *self.geometry {
            Geometry::Gather { axis: gathered } => {
                let index_rank = self.inputs[1].tensor.rank();
                let axis = axis.checked_sub(self.partial_axes())?;
                match (input, axis.checked_sub(gathered)) {
                    (0, None) => Some(axis),
                    (0, Some(past)) => (past >= index_rank).then(|| axis + 1 - index_rank),
                    (_, past) => past.filter(|&past| past < index_rank),
                }
            }
            Geometry::OneHot { axis: new } if input == 0 => {
                (axis != new).then(|| axis - usize::from(axis > new))
            }
            _ => (axis + shape.len()).checked_sub(rank),
        };
        (0..rank).map(|axis| partner(axis).filter(|&own| shape[own] > 1)).collect()
    }

    /// 1 if the output has a leading axis of partial results, else 0.
    pub(crate) fn partial_axes(self) -> usize {
        let whole = match self.geometry {
            Geometry::Contract(axes) | Geometry::Accumulate(axes) => axes.result().len(),
            Geometry::Gather { .. } => {
                self.inputs.iter().map(|input| input.tensor.rank()).sum::<usize>().saturating_sub(1)
            }
            _ => return 0,
        };
        usize::from(self.output.tensor.rank() > whole)
    }

    /// The axis that a row kernel runs along.
    pub(crate) fn row_axis(self) -> usize {
        self.output.layout.vector_axis().expect("a checked row kernel has a vector axis")
    }

    /// The shape that an expression sees in an input: a sum has no axis of terms.
    pub(crate) fn shape_read(self, input: usize) -> &'a [usize] {
        let is_summed = input == 0 && matches!(self.kernel, Kernel::SumThen { .. });
        &self.inputs[input].tensor.shape[usize::from(is_summed)..]
    }

    pub(crate) fn is_reduction(self) -> bool {
        matches!(self.kernel, Kernel::Rows(rows) if rows.program.is_reduction())
    }

    /// Whether a row kernel stores only a part of each row.
    pub(crate) fn is_by_part(self) -> bool {
        matches!(self.kernel, Kernel::Rows(rows) if rows.team == Team::Part)
    }

    /// The extent that the kernel runs over along an axis of the output. It is
    /// the output's own, but for the axis that a reduction removes.
    pub(crate) fn extent(self, axis: usize) -> usize {
        let own = self.output.tensor.shape[axis];
        if !self.is_reduction() || axis != self.row_axis() {
            return own;
        }
        let of_input = |input: usize| {
            self.axes_of(input)[axis].map(|own| self.inputs[input].tensor.shape[own])
        };
        (0..self.inputs.len()).filter_map(of_input).max().unwrap_or(own)
    }
}
