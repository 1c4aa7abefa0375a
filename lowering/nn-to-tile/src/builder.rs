//! Appends buffers and steps to a tile program.

use ipu_layout::{GROUP, Layout, Movement, View, Window, keeps_groups};
use ipu_nn::{Error, Graph, Location, NodeId};
use ipu_ops::nn::Splat;
use ipu_tile::{
    Action, Buffer, BufferId, BufferType, Geometry, Kernel, Move, Program, Repeat, Step, Storage,
    Vertex, has_whole_gaps,
};
use std::collections::{HashMap, HashSet};

/// Clearing all of a smaller shard takes less than a call for each of its gaps.
const LEAST_BYTES_FOR_GAPS: usize = 3072;
/// To receive so much takes less than to launch a copy.
const MOST_JOINING_BYTES: usize = 512;

#[derive(Default)]
pub(crate) struct Builder {
    program: Program,
    /// Moves that wait to share one exchange phase.
    pending: Vec<(Move, Pieces, Location)>,
    /// Buffers whose padding is known to be zero.
    zero_padded: HashSet<BufferId>,
    known_moves: HashMap<(BufferType, View, BufferType), Pieces>,
}

/// What a move consists of.
#[derive(Clone, Copy)]
struct Pieces {
    in_place: bool,
    remote: bool,
    local: bool,
    /// Whether it is all local, but would rather join an exchange that happens anyway.
    may_join: bool,
    /// Whether it has gaps that are still to be cleared.
    gaps: bool,
}

impl Builder {
    pub fn host(&mut self) -> &mut Graph {
        &mut self.program.host
    }

    /// What has been built so far. It lacks the pending moves.
    pub fn program(&self) -> &Program {
        &self.program
    }

    pub fn program_mut(&mut self) -> &mut Program {
        &mut self.program
    }

    pub fn set_zero_padded(&mut self, buffer: BufferId, is_zero: bool) {
        match is_zero {
            true => self.zero_padded.insert(buffer),
            false => self.zero_padded.remove(&buffer),
        };
    }

    pub fn type_of(&self, buffer: BufferId) -> &BufferType {
        &self.program.buffers[buffer].ty
    }

    /// The program, with its inputs arriving before anything runs.
    pub fn finish(mut self) -> Program {
        let is_input = |step: &Step| matches!(step.action, Action::FromHost { .. });
        for Repeat { steps, .. } in &mut self.program.repeats {
            let later =
                self.program.steps[steps.end..].iter().filter(|step| is_input(step)).count();
            *steps = steps.start + later..steps.end + later;
        }
        self.program.steps.sort_by_key(|step| !is_input(step));
        self.program
    }

    pub fn step(&mut self, action: Action, location: &Location) {
        if !self.may_come_first(&action) {
            self.exchange_pending();
        }
        self.program.steps.push(Step { action, location: location.clone() });
    }

    /// Whether a step can run before the pending moves, so that later moves may still join them.
    fn may_come_first(&self, action: &Action) -> bool {
        let is_pending = |buffer: &BufferId| {
            self.pending.iter().any(|(one, ..)| one.to == self.program.owner(*buffer))
        };
        match action {
            Action::Preload { .. } | Action::FromHost { .. } => true,
            Action::Compute { vertex, geometry, .. } => {
                let starts_a_move = matches!(
                    (&self.program.vertices[*vertex].kernel, geometry),
                    (Kernel::Shuffle(_), _) | (Kernel::Zero(_), Geometry::Aligned)
                );
                starts_a_move && !action.buffers().iter().any(is_pending)
            }
            _ => false,
        }
    }

    pub fn distribute(
        &mut self,
        from: NodeId,
        is_weight: bool,
        ty: BufferType,
        location: &Location,
    ) -> BufferId {
        let to = self.buffer(ty, Storage::Own(None), location);
        self.zero_padded.insert(to);
        self.step(
            if is_weight { Action::Preload { from, to } } else { Action::FromHost { from, to } },
            location,
        );
        to
    }

    /// It starts as zeros. What a run leaves in its padding is not known.
    pub fn state(&mut self, name: &str, ty: BufferType, location: &Location) -> Result<(), Error> {
        let zeros = self.program.host.push(Splat::of(0.0, &ty.tensor), &[], location)?;
        let buffer = self.distribute(zeros, true, ty, location);
        self.zero_padded.remove(&buffer);
        self.program.states.push((name.into(), buffer));
        Ok(())
    }

    pub fn compute(
        &mut self,
        kernel: Kernel,
        geometry: Geometry,
        inputs: Vec<BufferId>,
        ty: BufferType,
        location: &Location,
    ) -> BufferId {
        if matches!(kernel, Kernel::Amp(_)) {
            inputs[..2].iter().for_each(|&input| self.clear_padding(input, location));
        }
        let (output, inputs) = match geometry {
            Geometry::Accumulate(_) => (inputs[2], inputs[..2].to_vec()),
            _ => (self.buffer(ty, Storage::Own(None), location), inputs),
        };
        self.zero_padded.remove(&output);
        self.run(kernel, geometry, inputs, output, location);
        output
    }

    /// The matrix unit reads whole panels, and a NaN in their padding would spread.
    pub fn clear_padding(&mut self, buffer: BufferId, location: &Location) {
        let BufferType { tensor, layout } = self.type_of(buffer);
        let is_padded =
            tensor.shape.iter().zip(&layout.grain).any(|(extent, grain)| extent % grain != 0);
        let dtype = tensor.dtype.unscaled();
        if is_padded && self.zero_padded.insert(buffer) {
            self.run(Kernel::Zero(dtype), Geometry::Padding, Vec::new(), buffer, location);
        }
    }

    pub fn zeros(&mut self, ty: BufferType, location: &Location) -> BufferId {
        let kernel = Kernel::Zero(ty.tensor.dtype.unscaled());
        let to = self.buffer(ty, Storage::Own(None), location);
        self.run(kernel, Geometry::Aligned, Vec::new(), to, location);
        to
    }

    pub fn copy(&mut self, from: BufferId, location: &Location) -> BufferId {
        let to = self.buffer(self.type_of(from).clone(), Storage::Own(None), location);
        self.copy_into(from, to, location);
        to
    }

    pub fn copy_into(&mut self, from: BufferId, to: BufferId, location: &Location) {
        let kernel = Kernel::Copy(self.type_of(from).tensor.dtype.unscaled());
        self.run(kernel, Geometry::Local(View::Same), vec![from], to, location);
    }

    pub fn is_view(&self, buffer: BufferId) -> bool {
        self.program.owner(buffer) != buffer
    }

    pub fn transpose(
        &mut self,
        from: BufferId,
        permutation: &[usize],
        ty: BufferType,
        location: &Location,
    ) -> Result<BufferId, Error> {
        let renamed =
            Layout { class: ty.layout.class, ..self.type_of(from).layout.transposed(permutation) };
        if renamed != ty.layout {
            return Err(Error::invalid(
                location,
                format!("nn.transpose moves no data, so its layout must be <{renamed}>"),
            ));
        }
        Ok(self.buffer(ty, Storage::View(from), location))
    }

    pub fn concat(
        &mut self,
        parts: &[BufferId],
        axis: usize,
        ty: BufferType,
        location: &Location,
    ) -> Result<BufferId, Error> {
        let to = self.buffer(ty.clone(), Storage::Own(None), location);
        let mut offset = 0;
        for &from in parts {
            let view = View::Insert { axis, offset };
            let pieces = self.pieces(from, &view, &ty, location)?;
            self.defer(Move { from, to, view }, pieces, location);
            offset += self.type_of(from).tensor.shape[axis];
        }
        Ok(to)
    }

    pub fn relayout(
        &mut self,
        from: BufferId,
        view: View,
        ty: BufferType,
        location: &Location,
    ) -> Result<BufferId, Error> {
        let (source, target) = (self.type_of(from).sharded(), ty.sharded());
        if view == View::Same
            && source.on_same_tiles(target)
            && !keeps_groups(source, &view, target)
        {
            return Ok(self.shuffle(from, ty, location));
        }
        let pieces = self.pieces(from, &view, &ty, location)?;
        if pieces.in_place {
            return Ok(self.buffer(ty, Storage::View(from), location));
        }
        let (dtype, whole) = (ty.tensor.dtype.unscaled(), &self.type_of(from).tensor.shape);
        let has_gaps =
            matches!(&view, View::Windows(all) if Window::leave_gaps(all, whole, &ty.tensor.shape));
        let is_large = ty.bytes_per_tile() >= LEAST_BYTES_FOR_GAPS;
        let gaps =
            has_gaps && is_large && matches!(&view, View::Windows(all) if has_whole_gaps(all, &ty));
        let to = self.buffer(ty, Storage::Own(None), location);
        if has_gaps && !gaps {
            self.run(Kernel::Zero(dtype), Geometry::Aligned, Vec::new(), to, location);
        }
        self.defer(Move { from, to, view }, Pieces { gaps, ..pieces }, location);
        Ok(to)
    }

    fn shuffle(&mut self, from: BufferId, ty: BufferType, location: &Location) -> BufferId {
        let dtype = ty.tensor.dtype.unscaled();
        let fills_its_groups =
            ty.layout.vector_axis().is_some_and(|axis| ty.tensor.shape[axis].is_multiple_of(GROUP));
        let to = self.buffer(ty, Storage::Own(None), location);
        if !fills_its_groups {
            self.run(Kernel::Zero(dtype), Geometry::Aligned, Vec::new(), to, location);
            self.zero_padded.insert(to);
        }
        self.run(Kernel::Shuffle(dtype), Geometry::Local(View::Same), vec![from], to, location);
        to
    }

    fn pieces(
        &mut self,
        from: BufferId,
        view: &View,
        to: &BufferType,
        location: &Location,
    ) -> Result<Pieces, Error> {
        let from = &self.program.buffers[from].ty;
        ipu_tile::check_move(from, view, to)
            .map_err(|rule| Error::invalid(location, format!("this move {rule}")))?;
        Ok(*self.known_moves.entry((from.clone(), view.clone(), to.clone())).or_insert_with(|| {
            let movement = Movement::new(from.sharded(), view, to.sharded());
            Pieces {
                in_place: matches!(view, View::Same | View::Reshape) && movement.is_in_place(),
                remote: movement.has_messages(),
                local: movement.has_local_pieces(),
                may_join: movement.can_send_all() && to.bytes_per_tile() <= MOST_JOINING_BYTES,
                gaps: false,
            }
        }))
    }

    fn defer(&mut self, one: Move, pieces: Pieces, location: &Location) {
        if self.pending.iter().any(|(earlier, ..)| earlier.to == self.program.owner(one.from)) {
            self.exchange_pending();
        }
        self.pending.push((one, pieces, location.clone()));
    }

    pub fn exchange_pending(&mut self) {
        let mut pending = std::mem::take(&mut self.pending);
        if pending.iter().any(|(_, pieces, _)| pieces.remote) {
            for (_, pieces, _) in pending.iter_mut().filter(|(_, pieces, _)| pieces.may_join) {
                (pieces.remote, pieces.local) = (true, false);
            }
        }
        let remote = || pending.iter().filter(|(_, pieces, _)| pieces.remote);
        if let Some((.., location)) = remote().next_back() {
            self.step(Action::Exchange(remote().map(|(one, ..)| one.clone()).collect()), location);
        }
        for (Move { from, to, view }, pieces, location) in pending {
            let dtype = self.type_of(to).tensor.dtype.unscaled();
            if let (View::Windows(all), true) = (&view, pieces.gaps) {
                let gaps = Geometry::gaps(all, &self.type_of(from).tensor.shape);
                self.run(Kernel::Zero(dtype), gaps, Vec::new(), to, &location);
            }
            if pieces.local {
                self.run(Kernel::Copy(dtype), Geometry::Local(view), vec![from], to, &location);
            }
        }
    }

    pub fn buffer(&mut self, ty: BufferType, storage: Storage, location: &Location) -> BufferId {
        self.program.buffers.push(Buffer { ty, storage, location: location.clone() });
        self.program.buffers.len() - 1
    }

    fn run(
        &mut self,
        kernel: Kernel,
        geometry: Geometry,
        inputs: Vec<BufferId>,
        output: BufferId,
        location: &Location,
    ) {
        let vertex = self.vertex(kernel);
        self.step(Action::Compute { vertex, geometry, inputs, output }, location);
    }

    fn vertex(&mut self, kernel: Kernel) -> usize {
        let vertices = &mut self.program.vertices;
        if let Some(known) = vertices.iter().position(|vertex| vertex.kernel == kernel) {
            return known;
        }
        let stem = |kernel: &Kernel| match kernel {
            Kernel::Amp(_) => kernel.to_string().replace(' ', "_"),
            _ => {
                format!("{}_{}", kernel.family().replace('.', "_"), kernel.output_type().unscaled())
            }
        };
        let name =
            match vertices.iter().filter(|vertex| stem(&vertex.kernel) == stem(&kernel)).count() {
                0 => stem(&kernel),
                earlier => format!("{}_{earlier}", stem(&kernel)),
            };
        vertices.push(Vertex { name, kernel, code_bytes: None });
        vertices.len() - 1
    }
}
