//! The rules that make a compute step's calls meaningful.

use crate::compute::{Compute, PACKED_PANEL, ROW_PANEL, WIDE_SUM, has_wide_runs, result_panel};
use crate::product::letters;
use crate::{BufferType, Expr, Geometry, Kernel, check_move};
use ipu_layout::{Lanes, MemoryClass, Sharded, View};
use ipu_machine::Target;
use ipu_nn::{DType, Einsum, Op, TensorType, broadcast_shapes};
use itertools::Itertools;

pub(crate) fn require(condition: bool, rule: impl FnOnce() -> String) -> Result<(), String> {
    if condition { Ok(()) } else { Err(rule()) }
}

impl Compute<'_> {
    /// Checks the rules that hold on every target.
    pub fn check(self) -> Result<(), String> {
        let (wanted, result) = (self.kernel.input_types(), self.kernel.output_type());
        let suits = |(ty, wanted): (&&BufferType, &DType)| {
            [ty.tensor.dtype, ty.tensor.dtype.unscaled()].contains(wanted)
        };
        require(
            self.inputs.len() == wanted.len()
                && self.inputs.iter().zip(&wanted).chain([(&self.output, &result)]).all(suits),
            || format!("the kernel takes ({}) and gives {result}", wanted.iter().format(", ")),
        )?;
        if let (Some(Expr::Input { dtype, .. }), true) = (self.kernel.expression(), result.is_f8())
        {
            require(
                !dtype.is_f8() || self.inputs[0].tensor.dtype == self.output.tensor.dtype,
                || "only a cast can change the scale".into(),
            )?;
        }
        match (self.kernel, self.geometry) {
            (Kernel::Zero(_), Geometry::Aligned | Geometry::Padding) => Ok(()),
            (Kernel::Zero(_), Geometry::Gaps(all)) => self.check_gaps(all),
            (Kernel::Copy(_), Geometry::Local(view)) => {
                check_move(self.inputs[0], view, self.output)
            }
            (Kernel::Shuffle(_), Geometry::Local(view)) => self.check_shuffle(view),
            (Kernel::Amp(_), Geometry::Contract(axes) | Geometry::Accumulate(axes)) => {
                self.check_product(axes)
            }
            (Kernel::Lookup { .. }, &Geometry::Gather { axis }) => self.check_lookup(axis),
            (&Kernel::OneHot { in_columns, .. }, &Geometry::OneHot { axis }) => {
                self.check_one_hot(axis, in_columns)
            }
            (Kernel::Written(_), Geometry::Aligned) => self.check_written(),
            (Kernel::Sum(_), Geometry::Aligned) => {
                self.check_terms()?;
                self.check_follows(0, false, None)
            }
            (&Kernel::WideSum(count), Geometry::Aligned) => {
                Compute { kernel: &Kernel::Sum(result), ..self }.check()?;
                self.check_wide_terms(count)
            }
            (Kernel::SumThen { .. }, Geometry::Aligned) => {
                self.check_terms()?;
                self.check_expression()
            }
            (kernel, Geometry::Aligned) if kernel.expression().is_some() => self.check_expression(),
            _ => Err(format!(
                "a {} kernel cannot have the geometry `{}`",
                self.kernel.family(),
                self.geometry
            )),
        }
    }

    /// Checks the panels against a target's matrix unit.
    pub fn check_on(self, target: &Target) -> Result<(), String> {
        let Kernel::Amp(matrices) = *self.kernel else { return Ok(()) };
        let (depth, columns) = (matrices.mode(target).depth, matrices.columns(target));
        let dtype = matrices.operands;
        let stationary = &self.inputs[1].layout;
        require(
            stationary.panel_width() == Some(depth)
                && self.output.layout.panel_width() == Some(columns)
                && stationary
                    .order
                    .last()
                    .is_some_and(|&axis| stationary.grain[axis].is_multiple_of(columns)),
            || {
                format!(
                    "an {dtype} product on {} needs panels {depth} deep and {columns} columns wide",
                    target.name
                )
            },
        )
    }

    fn check_result(self, op: Op) -> Result<(), String> {
        let result =
            op.result_type(&self.inputs.iter().map(|input| &input.tensor).collect_vec())?;
        require(result == self.output.tensor, || {
            format!("the result is {result}, not {}", self.output.tensor)
        })
    }

    fn check_terms(self) -> Result<(), String> {
        let sum = Op::SumPartials.result_type(&[&self.inputs[0].tensor])?;
        let result = TensorType::new(self.output.tensor.dtype, sum.shape);
        require(result == self.output.tensor, || {
            format!("the result is {result}, not {}", self.output.tensor)
        })?;
        require(self.inputs[0].sharded().lane_axis() != Some(0), || {
            "the terms of a sum cannot share a group".into()
        })
    }

    fn check_wide_terms(self, count: Option<usize>) -> Result<(), String> {
        let terms = self.inputs[0];
        require(count.is_none_or(|it| it == terms.tensor.shape[0]), || {
            format!("the kernel is not for {} terms", terms.tensor.shape[0])
        })?;
        require(
            terms.tensor.shape[0] > 1
                && terms.layout.class == MemoryClass::Interleaved
                && self.operands().all(has_wide_runs),
            || {
                format!(
                    "a wide sum needs several terms in interleaved memory, and vector axes that are cut in runs of {WIDE_SUM}"
                )
            },
        )
    }

    fn partials(self) -> Option<usize> {
        (self.partial_axes() == 1).then(|| self.output.tensor.shape[0])
    }

    fn check_shuffle(self, view: &View) -> Result<(), String> {
        let (from, to) = (self.inputs[0].sharded(), self.output.sharded());
        require(self.inputs[0].tensor.dtype == self.output.tensor.dtype, || {
            "a shuffle cannot change the scale".into()
        })?;
        require(
            *view == View::Same && from.on_same_tiles(to) && from.lane_axis() != to.lane_axis(),
            || "a shuffle changes the vector axis, and leaves every element on its tile".into(),
        )
    }

    fn check_expression(self) -> Result<(), String> {
        let Some(expr) = self.kernel.expression() else { return Ok(()) };
        let (output, layout) = (&self.output.tensor, &self.output.layout);
        require(!self.kernel.packs() || layout.panel_width() == Some(PACKED_PANEL), || {
            format!("a pack kernel writes panels of {PACKED_PANEL}")
        })?;
        if let Kernel::Rows(rows) = self.kernel {
            rows.check()?;
            let panel = result_panel(output.dtype);
            let is_whole = |axis: usize| match self.is_by_part() {
                true => layout.grain[axis].is_multiple_of(panel),
                false => {
                    layout.parts(axis) == 1 && (output.shape[axis] == 1 || !self.is_reduction())
                }
            };
            require(
                layout.vector_axis().is_some_and(is_whole)
                    && layout.panel_width().is_none_or(|width| width == panel),
                || {
                    format!(
                        "a row is the vector axis, whole, and contiguous or in panels of {panel}; a reduction leaves 1 of it, and `by part` whole panels"
                    )
                },
            )?;
        }
        let splats = expr
            .inputs()
            .into_iter()
            .map(|(_, splat)| splat)
            .pad_using(self.inputs.len(), |_| false);
        for (input, splat) in splats.enumerate() {
            let shape = self.shape_read(input);
            let extents = || (0..output.rank()).map(|axis| self.extent(axis)).collect_vec();
            require(shape.len() <= output.rank(), || {
                format!("input {input} has more axes than the output")
            })?;
            require(broadcast_shapes(shape, &extents()) == Some(extents()), || {
                format!("input {input} does not broadcast to {output}")
            })?;
            self.check_follows(input, splat, None)?;
        }
        Ok(())
    }

    fn check_lookup(self, axis: usize) -> Result<(), String> {
        self.check_result(Op::Gather { axis, partials: self.partials() })?;
        let table = self.inputs[0].sharded();
        require(table.lane_axis() != Some(axis) && table.shape[axis] <= i32::MAX as usize, || {
            "the rows of a table cannot share a group, or number 2^31".into()
        })?;
        self.check_follows(0, false, Some(axis))?;
        self.check_follows(1, true, None)?;
        self.check_partials(table, &[axis])
    }

    /// Only in columns does it work on groups, which must then line up.
    fn check_one_hot(self, axis: usize, in_columns: bool) -> Result<(), String> {
        let output = self.output.sharded();
        let depth = output.shape.get(axis).filter(|&&depth| depth <= i32::MAX as usize);
        depth.ok_or("a one-hot needs an axis of its output, shorter than 2^31")?;
        let others = [&output.shape[..axis], &output.shape[axis + 1..]].concat();
        let shapes = self.inputs.iter().map(|input| &input.tensor.shape[..]);
        require(shapes.eq([&others[..], &[], &[]]), || {
            "a one-hot needs an index for each place along its other axes, and two scalars".into()
        })?;
        let indices = self.inputs[0].sharded();
        let along = indices.layout.vector_axis().map(|own| own + usize::from(own >= axis));
        require(!in_columns || along.is_some() && along == output.layout.vector_axis(), || {
            "a one-hot in columns needs the vector axis of its indices in its output".into()
        })?;
        let lies_in_step = |operand: &BufferType| {
            operand.layout.tiles() == output.layout.tiles()
                && operand.layout.panel_width().is_none()
        };
        let is_cut_alike =
            |own: usize| indices.cut_like(own, output, own + usize::from(own >= axis));
        require(
            self.operands().all(lies_in_step) && (0..indices.shape.len()).all(is_cut_alike),
            || {
                "a one-hot needs its inputs cut like its output, onto the same tiles, and no panels"
                    .into()
            },
        )
    }

    /// Checks that an input can be walked in step with the output. Only the axis
    /// `summed` may be cut in a way of its own.
    fn check_follows(self, input: usize, splat: bool, summed: Option<usize>) -> Result<(), String> {
        let (own, output, axes) =
            (self.inputs[input].sharded(), self.output.sharded(), self.axes_of(input));
        let is_whole = |axis| (self.is_reduction() || self.is_by_part()) && axis == self.row_axis();
        let is_cut_alike =
            |axis: usize| match axes.iter().position(|&partner| partner == Some(axis)) {
                Some(partner) if !is_whole(partner) => own.cut_like(axis, output, partner),
                _ => Some(axis) == summed || own.layout.parts(axis) == 1,
            };
        let tiles = if self.is_by_part() {
            own.layout.tiles().min(output.layout.tiles())
        } else {
            own.layout.tiles()
        };
        require(tiles == output.layout.tiles() && (0..own.shape.len()).all(is_cut_alike), || {
            format!("input {input} is not cut like the output, onto the same tiles")
        })?;
        let lane_axis = output.layout.vector_axis().filter(|&axis| self.extent(axis) > 1);
        let partner = lane_axis.and_then(|axis| axes[axis]);
        let panels = own.lane_axis().and(own.layout.panel_width());
        let widest = match (self.kernel, output.layout.panel_width()) {
            (Kernel::Rows(_), width) if width.is_some() || self.is_reduction() => Some(ROW_PANEL),
            (_, width) => width,
        };
        let is_half = self.kernel.packs() && panels == Some(ROW_PANEL);
        let lanes_agree = if splat {
            partner.is_none() && panels.is_none()
        } else {
            own.lane_axis() == partner
                && partner.is_some() == lane_axis.is_some()
                && (panels.is_none() || panels == widest || is_half)
        };
        require(lanes_agree, || {
            format!("the groups of input {input} do not line up with the output's")
        })
    }

    fn check_product(self, axes: &Einsum) -> Result<(), String> {
        let wide = matches!(self.kernel, Kernel::Amp(matrices) if matrices.wide);
        self.check_result(Op::Contract { axes: axes.clone(), partials: self.partials(), wide })?;
        let sides = self.operands().map(|operand| operand.sharded()).collect_vec();
        let letters = letters(axes, self.partial_axes());
        let is_cut_alike = |letter: &[Option<usize>; 3]| {
            let places =
                letter.iter().zip(&sides).filter_map(|(axis, side)| Some((*side, (*axis)?)));
            places.tuple_windows().all(|((a, a_axis), (b, b_axis))| a.cut_like(a_axis, b, b_axis))
        };
        require(
            sides.iter().map(|side| side.layout.tiles()).all_equal()
                && letters.iter().all(is_cut_alike),
            || {
                "each axis of a product must be cut alike in all its operands, onto the same tiles"
                    .into()
            },
        )?;
        let [output, streamed, stationary] =
            [0, 1, 2].map(|operand| match sides[operand].layout.lanes {
                Lanes::Panels { axis, .. } => Some(axis),
                _ => None,
            });
        require(
            sides[1].layout.panel_width() == sides[2].layout.panel_width()
                && letters.contains(&[None, streamed, stationary])
                && letters.contains(&[output, None, sides[2].layout.order.last().copied()]),
            || {
                "a product needs its inputs in panels along one summed axis, and its output in panels along the last axis in the order of input 1".into()
            },
        )?;
        let summed =
            letters.iter().filter(|letter| letter[0].is_none()).filter_map(|letter| letter[1]);
        self.check_partials(sides[1], &summed.collect_vec())
    }

    /// Checks that each piece of the summed axes makes exactly one partial result.
    fn check_partials(self, input: Sharded, summed: &[usize]) -> Result<(), String> {
        let output = self.output.sharded();
        let terms = self.partials().unwrap_or(1);
        let first_stride = if terms > 1 { output.tile_stride(0) } else { 1 };
        let cut = summed.iter().filter(|&&axis| input.layout.parts(axis) > 1);
        let end = cut.sorted_by_key(|&&axis| input.tile_stride(axis)).try_fold(
            first_stride,
            |stride, &axis| {
                (input.tile_stride(axis) == stride).then(|| stride * input.layout.parts(axis))
            },
        );
        require(
            end == Some(first_stride * terms)
                && (terms == 1
                    || (output.layout.parts(0) == terms && output.lane_axis() != Some(0))),
            || "each part of the summed axes needs a partial result of its own, on its tile".into(),
        )
    }
}
