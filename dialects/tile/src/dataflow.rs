//! Checks that every step reads only what has been wholly written.

use crate::{Action, BufferId, BufferType, Geometry, Kernel, Program, Step};
use ipu_layout::{GROUP, Movement, View, Window};
use ipu_nn::{Einsum, Error};
use itertools::Itertools;
use std::collections::HashSet;

/// A move is an exchange for what crosses tiles, and a copy for what does not.
#[derive(Clone, Copy)]
struct Half<'p> {
    step: &'p Step,
    ends: (BufferId, &'p View, BufferId),
    is_exchange: bool,
}

/// What is known of the bytes of one owner.
#[derive(Clone, Default)]
struct Contents<'p> {
    /// The size of the tensor that fills them.
    filled: Option<usize>,
    /// The moves into them that no step has read yet.
    halves: Vec<Half<'p>>,
    has_zero_padding: bool,
    /// The gaps that have been cleared.
    gaps: Option<&'p Geometry>,
}

struct Dataflow<'p> {
    program: &'p Program,
    contents: Vec<Contents<'p>>,
    /// The halves that are a whole move. Finding that out visits every tile.
    whole_moves: HashSet<(&'p BufferType, &'p View, &'p BufferType, bool)>,
}

impl Program {
    /// Checks that no step reads what is unwritten, or writes over what is needed.
    pub fn check_dataflow(&self) -> Result<(), Error> {
        self.check_hazards()?;
        let contents = vec![Contents::default(); self.buffers.len()];
        let mut flow = Dataflow { program: self, contents, whole_moves: HashSet::new() };
        let is_preload = |step: &&Step| matches!(step.action, Action::Preload { .. });
        self.steps.iter().filter(is_preload).try_for_each(|step| flow.step(step))?;
        for (index, step) in self.steps.iter().enumerate() {
            flow.step(step)?;
            // Every later trip starts as the second does.
            for repeat in self.repeats.iter().filter(|it| it.steps.end == index + 1 && it.trips > 1)
            {
                for carried in self.handovers(repeat) {
                    flow.contents[carried.initial] = flow.contents[carried.next].clone();
                }
                flow.contents[repeat.buffers.clone()].fill(Contents::default());
                self.steps[repeat.steps.clone()].iter().try_for_each(|step| flow.step(step))?;
            }
        }
        // The next run reads each state.
        let mut pairs = self.states.iter().cartesian_product(self.steps.last());
        pairs.try_for_each(|((_, buffer), last)| flow.read(*buffer, last))
    }
}

impl<'p> Dataflow<'p> {
    fn ty(&self, buffer: BufferId) -> &'p BufferType {
        &self.program.buffers[buffer].ty
    }

    fn of(&mut self, buffer: BufferId) -> &mut Contents<'p> {
        &mut self.contents[self.program.owner(buffer)]
    }

    fn fill(&mut self, buffer: BufferId, has_zero_padding: bool) {
        let filled = Some(self.ty(buffer).tensor.bytes());
        *self.of(buffer) = Contents { filled, halves: Vec::new(), has_zero_padding, gaps: None };
    }

    fn step(&mut self, step: &'p Step) -> Result<(), Error> {
        step.action.reads().into_iter().try_for_each(|buffer| self.read(buffer, step))?;
        match &step.action {
            // An earlier run may have left anything in a state's padding.
            Action::Preload { to, .. } | Action::FromHost { to, .. } => {
                self.fill(*to, self.program.state_in(*to).is_none())
            }
            Action::ToHost { .. } => {}
            Action::Exchange(moves) => {
                for one in moves {
                    self.receive(Half {
                        step,
                        ends: (one.from, &one.view, one.to),
                        is_exchange: true,
                    });
                }
            }
            &Action::Compute { vertex, ref geometry, ref inputs, output } => {
                match (&self.program.vertices[vertex].kernel, geometry) {
                    (_, Geometry::Padding) => self.of(output).has_zero_padding = true,
                    (_, Geometry::Gaps(_)) => self.of(output).gaps = Some(geometry),
                    (Kernel::Zero(_), _) => self.fill(output, true),
                    (Kernel::Copy(_), Geometry::Local(view)) => self.receive(Half {
                        step,
                        ends: (inputs[0], view, output),
                        is_exchange: false,
                    }),
                    (Kernel::Shuffle(_), _) => {
                        let was_zero = self.of(output).has_zero_padding;
                        self.fill(output, was_zero)
                    }
                    (_, Geometry::Contract(axes) | Geometry::Accumulate(axes)) => {
                        self.check_summed_padding(step, axes, inputs)?;
                        self.fill(output, false)
                    }
                    _ => self.fill(output, false),
                }
            }
        }
        Ok(())
    }

    /// A move carries whole groups, and so the padding of a group that is not full.
    fn receive(&mut self, half: Half<'p>) {
        let (from, view, to) = half.ends;
        let ty = self.ty(to);
        let has_full_groups =
            ty.layout.vector_axis().is_none_or(|axis| ty.tensor.shape[axis].is_multiple_of(GROUP));
        let brings_zeros = *view == View::Same && self.of(from).has_zero_padding;
        self.of(to).has_zero_padding &= has_full_groups || brings_zeros;
        self.of(to).halves.push(half);
    }

    fn read(&mut self, buffer: BufferId, step: &Step) -> Result<(), Error> {
        let halves = std::mem::take(&mut self.of(buffer).halves);
        halves.iter().try_for_each(|half| self.check_whole(half, &halves))?;
        let covered =
            halves.iter().map(|half| half.ends.2).find(|&to| self.is_covered(to, &halves));
        let covered = covered.map(|to| self.ty(to).tensor.bytes());
        let (needed, contents) = (self.ty(buffer).tensor.bytes(), self.of(buffer));
        contents.filled = contents.filled.max(covered);
        let fault = match contents.filled {
            Some(filled) if filled >= needed || contents.has_zero_padding => return Ok(()),
            None if halves.is_empty() => "before it is written",
            _ => "when only part of it is written",
        };
        let name = self.program.buffers[buffer].location.name();
        let name =
            name.map_or(format!("a buffer of {}", self.ty(buffer).tensor), |it| format!("{it:?}"));
        Err(Error::invalid(&step.location, format!("{name} is read {fault}")))
    }

    fn check_whole(&mut self, half: &Half<'p>, all: &[Half]) -> Result<(), Error> {
        let (from, view, to) = (self.ty(half.ends.0), half.ends.1, self.ty(half.ends.2));
        let has_other =
            all.iter().any(|it| it.ends == half.ends && it.is_exchange != half.is_exchange);
        if has_other || !self.whole_moves.insert((from, view, to, half.is_exchange)) {
            return Ok(());
        }
        let movement = Movement::new(from.sharded(), view, to.sharded());
        let rule = match half.is_exchange {
            true if !movement.can_send_all() && movement.has_local_pieces() => {
                "part of this exchange stays on its tile, and needs a local copy"
            }
            false if movement.has_messages() => {
                "part of this copy crosses tiles, and needs an exchange"
            }
            _ => return Ok(()),
        };
        Err(Error::invalid(&half.step.location, format!("{rule} between the same buffers")))
    }

    /// Whether the moves into `to` give it every element.
    fn is_covered(&self, to: BufferId, halves: &[Half]) -> bool {
        let shape = &self.ty(to).tensor.shape;
        let cleared = self.contents[self.program.owner(to)].gaps;
        let mut slabs = vec![Vec::new(); shape.len()];
        for (from, view, _) in halves.iter().map(|half| half.ends).filter(|ends| ends.2 == to) {
            let source = &self.ty(from).tensor.shape;
            match *view {
                View::Insert { axis, offset } => slabs[axis].push((offset, offset + source[axis])),
                View::Windows(ref all)
                    if Window::leave_gaps(all, source, shape)
                        && cleared != Some(&Geometry::gaps(all, source)) => {}
                _ => return true,
            }
        }
        let reach = |end: usize, (start, own): (usize, usize)| {
            if start <= end { end.max(own) } else { end }
        };
        slabs
            .into_iter()
            .zip(shape)
            .any(|(slabs, &extent)| slabs.into_iter().sorted().fold(0, reach) == extent)
    }

    /// The matrix unit adds up whole panels.
    fn check_summed_padding(
        &mut self,
        step: &Step,
        axes: &Einsum,
        inputs: &[BufferId],
    ) -> Result<(), Error> {
        for (index, (&input, labels)) in inputs.iter().zip([axes.lhs(), axes.rhs()]).enumerate() {
            let ty = self.ty(input);
            let is_padded =
                |axis: usize| !ty.tensor.shape[axis].is_multiple_of(ty.layout.grain[axis]);
            let in_panels =
                ty.layout.vector_axis().filter(|&axis| !axes.result().contains(&labels[axis]));
            if in_panels.is_some_and(is_padded) && !self.of(input).has_zero_padding {
                let rule = format!(
                    "this product sums the padding of input {index}, which needs a `zero` over `padding` first"
                );
                return Err(Error::invalid(&step.location, rule));
            }
        }
        Ok(())
    }
}
