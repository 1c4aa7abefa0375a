//! The calls that each tile makes in a compute step.
//!
//! A call is loops over its operands. The vertex generator turns each into tables of arguments.

use crate::compute::{Compute, PACKED_PANEL, ROW_PANEL, WIDE_SUM, result_panel};
use crate::{Geometry, Kernel, Launch, Team, gaps, product};
use indexmap::IndexSet;
use ipu_layout::{Follower, GROUP, Loop, Movement, Nest, PerOperand, Shard};
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

/// The counted loops of every vertex.
pub const LOOPS: usize = 3;

/// One launch of a vertex. Operand 0 is the output, and the inputs follow.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Call {
    /// Where each operand starts, in bytes from the start of its shard.
    pub offsets: SmallVec<[i32; 4]>,
    /// Trips of each loop, outermost first. The workers share the last.
    pub counts: [u32; LOOPS],
    /// For each operand, its stride in bytes in each loop.
    pub strides: SmallVec<[[i32; LOOPS]; 4]>,
    /// What else the kernel needs:
    ///
    /// | kernel | extras |
    /// | --- | --- |
    /// | `amp` | rows; whether to add to the output from the first panel on; for f8, the sum of the scales |
    /// | row kernels | width; each operand's stride for 16 elements of a row, or 32 of an f8 result; `by part`, where the part starts, and its width |
    /// | `pack`, `paced_pack` | elements in a trip; each operand's stride for 16 of them |
    /// | `sum`, `wide_sum`, `sum_map` | terms; their stride |
    /// | `sum_pack` | those of `pack`, and then those of `sum` |
    /// | `lookup` | first row here; rows here; rows in all; their stride |
    /// | `one_hot` | as `lookup`, of the new axis; groups to fill first |
    /// | `zero` | lanes to keep |
    /// | in LLVM IR | each operand's width |
    ///
    /// An expression's [open scales](Kernel::open_scales) come last.
    pub extras: SmallVec<[i32; 4]>,
}

impl Kernel {
    /// How many of a call's extras come before its f8 scales.
    pub fn first_scale_extra(&self) -> usize {
        let of_rows = 2 + self.input_types().len();
        match self {
            Self::Map(_) | Self::Copy(_) | Self::Shuffle(_) => 0,
            Self::Paced { packs, .. } => usize::from(*packs) * of_rows,
            Self::SumThen { packs, .. } => usize::from(*packs) * of_rows + 2,
            Self::Zero(_) => 1,
            Self::Written(written) => 1 + written.inputs.len(),
            Self::Amp(_) | Self::Sum(_) | Self::WideSum(_) => 2,
            Self::Lookup { .. } => 4,
            Self::OneHot { .. } => 5,
            Self::Rows(rows) if rows.team == Team::Part => of_rows + 2,
            Self::Rows(_) | Self::Pack(_) => of_rows,
        }
    }
}

impl Call {
    /// Whether the call has all the arguments that `kernel` reads, and a trip of each loop.
    pub fn suits(&self, kernel: &Kernel) -> bool {
        let operands = 1 + kernel.input_types().len();
        [self.offsets.len(), self.strides.len()] == [operands; 2]
            && self.extras.len()
                == kernel.first_scale_extra() + kernel.scale_arguments(&vec![0; operands]).len()
            && !self.counts.contains(&0)
    }

    /// For a call of `lookup`, the rows of the whole table.
    pub fn table_rows(&self) -> i32 {
        self.extras[2]
    }
}

impl<'a> Compute<'a> {
    /// The calls of every tile. The step must have passed [`Compute::check`], and
    /// its shards must fit in a tile.
    pub(crate) fn on_all_tiles(self) -> Launch {
        let movement = self.movement();
        let (mut variants, mut known) =
            (IndexSet::with_hasher(FxBuildHasher), FxHashMap::default());
        let cuts: Vec<_> = self.operands().map(|operand| operand.sharded().cuts()).collect();
        // But for gaps, only these care where a shard starts, and only along one axis of one operand.
        let placed = match *self.geometry {
            Geometry::Gather { axis } => Some((1, axis)),
            Geometry::OneHot { axis } => Some((0, axis)),
            _ => self.is_by_part().then(|| (0, self.row_axis())),
        };
        let variant = |tile: usize| {
            if let Some(movement) = &movement {
                return variants.insert_full(self.launch(movement.local_pieces(tile), &[])).0
                    as u32;
            }
            let shards = || -> SmallVec<[_; 4]> {
                self.operands().map(|operand| operand.sharded().shard(tile)).collect()
            };
            let mut variant = || variants.insert_full(self.calls_on(&shards())).0 as u32;
            if let Geometry::Gaps(_) = self.geometry {
                return variant();
            }
            let extents = cuts.iter().flatten().map(|cut| cut.on(tile).len());
            let start =
                placed.map(|(operand, axis): (usize, usize)| cuts[operand][axis].on(tile).start);
            let key: SmallVec<[_; 16]> = extents.chain(start).collect();
            *known.entry(key).or_insert_with(variant)
        };
        let of_tile = (0..self.output.layout.tiles()).map(variant).collect();
        Launch { variants: variants.into_iter().collect(), of_tile }
    }

    fn movement(self) -> Option<Movement<'a>> {
        let Geometry::Local(view) = self.geometry else { return None };
        Some(Movement::new(self.inputs[0].sharded(), view, self.output.sharded()))
    }

    /// The calls of a tile that has the largest shard of every operand.
    pub fn busiest_calls(self) -> Vec<Call> {
        match self.movement() {
            Some(movement) => {
                self.launch(movement.local_pieces(self.output.layout.tiles() - 1), &[])
            }
            None => self.calls_on(
                &self
                    .operands()
                    .map(|operand| operand.sharded().largest_shard())
                    .collect::<Vec<_>>(),
            ),
        }
    }

    /// The calls of tile 0, whose shards are often the smallest. The step must move nothing.
    pub fn first_calls(self) -> Vec<Call> {
        self.calls_on(&Vec::from_iter(self.operands().map(|operand| operand.sharded().shard(0))))
    }

    fn calls_on(self, shards: &[Shard]) -> Vec<Call> {
        let (output, inputs) = (&shards[0], &shards[1..]);
        if let Geometry::Contract(axes) | Geometry::Accumulate(axes) = self.geometry {
            return product::calls(self, axes, shards);
        }
        let axes: Vec<_> = (0..inputs.len()).map(|input| self.axes_of(input)).collect();
        let followers: Vec<_> =
            inputs.iter().zip(&axes).map(|(shard, axes)| Follower { shard, axes }).collect();
        let everything = || output.nests(&output.filled(), GROUP, &followers);
        let bytes = self.kernel.output_type().bytes();
        let terms =
            || [inputs[0].extent(0), inputs[0].offset(0, 1) * self.inputs[0].tensor.dtype.bytes()];
        match (self.kernel, self.geometry) {
            (Kernel::Sum(_) | Kernel::SumThen { packs: false, .. }, _) => {
                self.launch(everything(), &terms())
            }
            (Kernel::WideSum(_), _) => {
                self.launch(output.nests(&output.filled(), WIDE_SUM, &followers), &terms())
            }
            (Kernel::SumThen { packs: true, .. }, _) => {
                self.pack_calls(output, &followers, &terms())
            }
            (Kernel::Lookup { .. }, &Geometry::Gather { axis }) => {
                let (rows, all_rows) = (&inputs[0].ranges[axis], self.inputs[0].tensor.shape[axis]);
                self.launch(
                    everything(),
                    &[rows.start, rows.len(), all_rows, inputs[0].offset(axis, 1) * bytes],
                )
            }
            (&Kernel::OneHot { in_columns, .. }, &Geometry::OneHot { axis }) => {
                self.one_hot_calls(axis, in_columns, output, &followers)
            }
            (Kernel::Rows(_), _) => self.row_calls(output, &followers),
            (Kernel::Written(_), _) => {
                let widths = self.operands().filter_map(|it| it.tensor.shape.last().copied());
                self.launch(self.each_row(output, &followers), &widths.collect::<Vec<_>>())
            }
            (kernel, _) if kernel.packs() => self.pack_calls(output, &followers, &[]),
            (Kernel::Zero(_), Geometry::Padding) => self.padding_calls(output),
            (Kernel::Zero(_), Geometry::Gaps(all)) => {
                self.launch(gaps::nests(all, &self.output.tensor.shape, output), &[0])
            }
            (Kernel::Zero(_), _) => {
                let groups = Loop {
                    count: output.size / GROUP,
                    strides: PerOperand::from_elem(GROUP as i64, 1),
                };
                self.launch(
                    vec![Nest { starts: PerOperand::from_elem(0, 1), loops: vec![groups] }],
                    &[0],
                )
            }
            _ => self.launch(everything(), &[]),
        }
    }

    /// A trip is one index. The first call starts where the shard does, and fills it.
    /// In columns, a trip is a group of indices, and fills their places itself.
    fn one_hot_calls(
        self,
        axis: usize,
        in_columns: bool,
        output: &Shard,
        followers: &[Follower],
    ) -> Vec<Call> {
        let (places, ty) = (&output.ranges[axis], &self.output.tensor);
        let mut one_place = output.filled();
        one_place[axis] = 0..1;
        let stride = output.offset(axis, 1) * ty.dtype.bytes();
        let extras = [places.start, places.len(), ty.shape[axis], stride, 0];
        if in_columns {
            return self.launch(output.nests(&one_place, GROUP, followers), &extras);
        }
        let mut calls = self.launch(output.nests(&one_place, 1, followers), &extras);
        calls[0].extras[4] = (output.size / GROUP) as i32;
        calls
    }

    fn each_row(self, output: &Shard, followers: &[Follower]) -> Vec<Nest> {
        let mut first_of_each_row = output.filled();
        first_of_each_row[self.row_axis()] = 0..1;
        output.nests(&first_of_each_row, GROUP, followers)
    }

    fn row_calls(self, output: &Shard, followers: &[Follower]) -> Vec<Call> {
        let axis = self.row_axis();
        let panel = result_panel(self.output.tensor.dtype);
        let mut extras = self.row_extras(self.extent(axis), (output, panel), followers);
        if self.is_by_part() {
            extras.extend([output.ranges[axis].start, output.extent(axis)]);
        }
        self.launch(self.each_row(output, followers), &extras)
    }

    /// A trip is one row of a panel. A last panel that is not full has calls of its own.
    fn pack_calls(self, output: &Shard, followers: &[Follower], more: &[usize]) -> Vec<Call> {
        let axis = self.row_axis();
        let end = output.extent(axis);
        let full = end - end % PACKED_PANEL;
        let calls = |(range, width)| {
            let mut ranges = output.filled();
            ranges[axis] = range;
            let extras = [&self.row_extras(width, (output, ROW_PANEL), followers), more].concat();
            self.launch(output.nests(&ranges, PACKED_PANEL, followers), &extras)
        };
        [(0..full, PACKED_PANEL), (full..end, end - full)].into_iter().flat_map(calls).collect()
    }

    fn row_extras(
        self,
        width: usize,
        (output, panel): (&Shard, usize),
        followers: &[Follower],
    ) -> Vec<usize> {
        let axis = self.row_axis();
        let panel_strides = followers
            .iter()
            .map(|one| one.axes[axis].map_or(0, |own| one.shard.offset(own, ROW_PANEL)));
        let panel_strides = std::iter::once(output.offset(axis, panel)).chain(panel_strides);
        let mut extras = vec![width];
        extras.extend(
            panel_strides
                .zip(self.operands())
                .map(|(stride, operand)| stride * operand.tensor.dtype.bytes()),
        );
        extras
    }

    fn padding_calls(self, shard: &Shard) -> Vec<Call> {
        let vector_axis = self.output.layout.vector_axis();
        let mut calls = Vec::new();
        // Each axis's padding is cleared over the padding of the axes before it too.
        let mut ranges = shard.filled();
        let others = (0..ranges.len()).filter(|&axis| Some(axis) != vector_axis);
        for axis in vector_axis.into_iter().chain(others) {
            let mut end = shard.extent(axis);
            if Some(axis) == vector_axis && !end.is_multiple_of(GROUP) {
                ranges[axis] = end - end % GROUP..end;
                calls.extend(self.launch(shard.nests(&ranges, GROUP, &[]), &[end % GROUP]));
                end = end.next_multiple_of(GROUP);
            }
            ranges[axis] = end..shard.stored[axis];
            calls.extend(self.launch(shard.nests(&ranges, GROUP, &[]), &[0]));
            ranges[axis] = 0..shard.stored[axis];
        }
        calls
    }

    /// Gives each nest's longest loops to the vertex, and unrolls the rest into calls.
    fn launch(self, nests: Vec<Nest>, extras: &[usize]) -> Vec<Call> {
        let mut calls = Vec::new();
        for mut nest in nests {
            let [inner, middle, outer] = [(); LOOPS].map(|()| nest.take_longest());
            let loops = [outer, middle, inner];
            nest.for_each(&mut |starts| calls.push(self.call(starts, &loops, extras)));
        }
        if self.operands().any(|operand| operand.tensor.dtype.is_f8()) {
            let own: Vec<_> = self.operands().map(|operand| operand.tensor.dtype.scale()).collect();
            let scales =
                self.kernel.open_scales().into_iter().map(|operand| i32::from(own[operand]));
            calls.iter_mut().for_each(|call| call.extras.extend(scales.clone()));
        }
        calls
    }

    pub(crate) fn call(self, starts: &[i64], loops: &[Loop; LOOPS], extras: &[usize]) -> Call {
        let sizes =
            || self.operands().map(|operand| operand.tensor.dtype.bytes() as i64).enumerate();
        Call {
            offsets: sizes().map(|(operand, size)| (starts[operand] * size) as i32).collect(),
            counts: loops.each_ref().map(|one| one.count as u32),
            strides: sizes()
                .map(|(operand, size)| {
                    loops.each_ref().map(|one| (one.strides[operand] * size) as i32)
                })
                .collect(),
            extras: extras.iter().map(|&extra| extra as i32).collect(),
        }
    }
}
