//! The real work of a compute step: what is left without padding, copies and overheads.

use crate::product::letters;
use crate::{BufferType, Compute, Geometry, Kernel};
use ipu_layout::GROUP;
use ipu_machine::{ACCESS_BYTES, Target};
use ipu_tensor::Work;

impl Compute<'_> {
    /// `None` for a kernel that does nothing the model asked for, or whose work is not known.
    /// `group_turns` is what its inner loops spend on a group of elements.
    pub fn useful_work(self, group_turns: u64, target: &Target) -> Option<Work> {
        let copies = self.output.layout.copies() as f64;
        let on_each_tile = |on_matrix_unit, cycles: &dyn Fn(usize) -> f64| {
            let tiles = 0..self.output.layout.tiles();
            let cycles = tiles.map(|tile| (cycles(tile) / copies) as f32).collect();
            Some(Work { on_matrix_unit, cycles })
        };
        if let (Geometry::Contract(axes) | Geometry::Accumulate(axes), Kernel::Amp(matrices)) =
            (self.geometry, self.kernel)
        {
            let mode = matrices.mode(target);
            let rate = (mode.depth * matrices.columns(target)) as f64 / mode.row_cycles as f64;
            let letters = letters(axes, self.partial_axes());
            return on_each_tile(true, &|tile| {
                let streamed = self.inputs[0].sharded().shard(tile);
                let summed = letters.iter().filter(|letter| letter[0].is_none());
                let depth: usize = summed.filter_map(|it| Some(streamed.extent(it[1]?))).product();
                elements(self.output, tile) * depth as f64 / rate
            });
        }
        let access = |ty: &BufferType, tile| {
            elements(ty, tile) * ty.tensor.dtype.bytes() as f64 / ACCESS_BYTES as f64
        };
        let slots = match self.kernel {
            // Of a look-up's partial results, all but one are zeros.
            Kernel::Lookup { .. } if self.partial_axes() == 1 => {
                let partials = self.output.tensor.shape[0] as f64;
                return on_each_tile(false, &|tile| access(self.output, tile) / partials);
            }
            Kernel::Lookup { .. } | Kernel::OneHot { .. } => {
                return on_each_tile(false, &|tile| access(self.output, tile));
            }
            Kernel::WideSum(_) => {
                return on_each_tile(false, &|tile| access(self.inputs[0], tile) / 2.0);
            }
            Kernel::Sum(_) | Kernel::Shuffle(_) => 0.0,
            kernel => kernel.expression().map(|_| group_turns as f64)?,
        };
        // A load, a store and a slot of arithmetic can all share a cycle.
        on_each_tile(false, &|tile| {
            let loads: f64 = self.inputs.iter().map(|input| access(input, tile)).sum();
            let walked = self.operands().take(if self.is_reduction() { usize::MAX } else { 1 });
            let groups = walked.map(|ty| elements(ty, tile)).fold(0.0, f64::max) / GROUP as f64;
            loads.max(access(self.output, tile)).max(groups * slots)
        })
    }
}

fn elements(ty: &BufferType, tile: usize) -> f64 {
    ty.sharded().shard(tile).ranges.iter().map(|range| range.len() as f64).product()
}
