//! Joins the programs of a module's functions into the one that a chip holds.
//!
//! A function that preloads what an earlier one has, in the same layout, uses that one's buffer.
//! So does one that names the same state.

use crate::{Action, Buffer, BufferId, Carried, Entry, Move, Program, Repeat, Step, Storage};
use ipu_layout::{Layout, MemoryClass};
use ipu_nn::{Error, Location, NodeId};
use itertools::Itertools;
use std::collections::HashMap;

/// Several functions as one program.
#[derive(Default)]
pub struct Linked {
    /// The steps of each function, one after another.
    pub program: Program,
    /// For each function, what its buffers have become.
    buffers: Vec<Vec<BufferId>>,
}

#[derive(PartialEq, Eq, Hash)]
enum Resident {
    /// The digest of its value, and its layout in either class of memory.
    Weight(u128, Layout),
    State(String),
}

fn residents(program: &Program) -> HashMap<BufferId, Resident> {
    let digests = program.host.digests();
    let resident = |step: &Step| {
        let Action::Preload { from, to } = step.action else { return None };
        let layout = Layout { class: MemoryClass::Any, ..program.buffers[to].ty.layout.clone() };
        let resident = program
            .state_in(to)
            .map_or(Resident::Weight(digests[from], layout), |it| Resident::State(it.into()));
        (program.owner(to) == to).then_some((to, resident))
    };
    program.steps.iter().filter_map(resident).collect()
}

impl Linked {
    /// Takes each function's name and program. Fails if two hold a state differently.
    pub fn of(functions: &[(&str, &Program)]) -> Result<Self, Error> {
        let (mut linked, mut known) = (Self::default(), HashMap::new());
        for &(name, program) in functions {
            let own = if functions.len() > 1 { residents(program) } else { HashMap::new() };
            let mut shared = HashMap::new();
            for (&id, resident) in own.iter().sorted_by_key(|it| it.0) {
                let Some(&earlier) = known.get(resident) else { continue };
                if linked.share(earlier, &program.buffers[id], resident)? {
                    shared.insert(id, earlier);
                }
            }
            let buffers = linked.append(name, program, &shared)?;
            for (id, resident) in own.into_iter().sorted_by_key(|it| it.0) {
                known.entry(resident).or_insert(buffers[id]);
            }
            linked.buffers.push(buffers);
        }
        Ok(linked)
    }

    /// Gives one function's program the addresses and reservations of the placed whole.
    pub fn with_addresses(&self, function: usize, own: &Program, placed: &Program) -> Program {
        let mut own = Program { reservations: placed.reservations.clone(), ..own.clone() };
        for (buffer, &id) in own.buffers.iter_mut().zip(&self.buffers[function]) {
            if let Storage::Own(_) = buffer.storage {
                buffer.storage = placed.buffers[id].storage.clone();
            }
        }
        own
    }

    /// Whether `later` can be the buffer `earlier`, which then takes any address that it has.
    fn share(
        &mut self,
        earlier: BufferId,
        later: &Buffer,
        resident: &Resident,
    ) -> Result<bool, Error> {
        let earlier = &mut self.program.buffers[earlier];
        let unplaced = Storage::Own(None);
        let is_one_place = earlier.storage == later.storage
            || [&earlier.storage, &later.storage].contains(&&unplaced);
        if let Resident::State(name) = resident {
            if !is_one_place || !earlier.ty.lies_as(&later.ty) {
                let rule = "must have one type, layout and address in all functions";
                return Err(Error::invalid(&later.location, format!("the state @{name} {rule}")));
            } else if later.ty.layout.class == MemoryClass::Interleaved {
                earlier.ty.layout.class = MemoryClass::Interleaved;
            }
        }
        if earlier.storage == unplaced {
            earlier.storage = later.storage.clone();
        }
        Ok(is_one_place)
    }

    /// Gives what the function's buffers become. Those in `shared` are there already.
    fn append(
        &mut self,
        name: &str,
        own: &Program,
        shared: &HashMap<BufferId, BufferId>,
    ) -> Result<Vec<BufferId>, Error> {
        let all = &mut self.program;
        if all.reservations.is_empty() {
            all.reservations.clone_from(&own.reservations);
        } else if !own.reservations.is_empty() && own.reservations != all.reservations {
            let message = format!(
                "@{name} shares the chip with the functions before it, so it needs their `tile.reserve`s"
            );
            return Err(Error::invalid(&Location::Unknown, message));
        }
        all.entries.push(Entry {
            name: name.into(),
            step: all.steps.len(),
            input: all.host.inputs().count(),
        });
        let first_node = all.host.nodes().len();
        for node in own.host.nodes() {
            let operands: Vec<NodeId> = node.operands.iter().map(|it| first_node + it).collect();
            all.host.push(node.op.clone(), &operands, &node.location)?;
        }
        let earlier = all.vertices.len();
        let vertices = own.vertices.iter().map(|vertex| {
            all.vertices[..earlier].iter().position(|it| it == vertex).unwrap_or_else(|| {
                all.vertices.push(vertex.clone());
                all.vertices.len() - 1
            })
        });
        let vertices = vertices.collect_vec();

        // For each of its buffers and steps, and for their ends, how many of the whole come before.
        let (mut buffers, mut buffer_starts, mut step_starts) =
            (Vec::new(), Vec::new(), Vec::new());
        for (id, buffer) in own.buffers.iter().enumerate() {
            buffer_starts.push(all.buffers.len());
            let storage = match buffer.storage {
                Storage::View(base) => Storage::View(buffers[base]),
                ref own => own.clone(),
            };
            buffers.push(shared.get(&id).copied().unwrap_or(all.buffers.len()));
            all.buffers
                .extend((!shared.contains_key(&id)).then(|| Buffer { storage, ..buffer.clone() }));
        }
        buffer_starts.push(all.buffers.len());
        for Step { action, location } in &own.steps {
            step_starts.push(all.steps.len());
            if !matches!(action, Action::Preload { to, .. } if shared.contains_key(to)) {
                let action = renumbered(action, first_node, &vertices, &buffers);
                all.steps.push(Step { action, location: location.clone() });
            }
        }
        step_starts.push(all.steps.len());
        let members = |members: &Vec<BufferId>| members.iter().map(|&it| buffers[it]).collect();
        let carried =
            |it: &Carried| Carried { initial: buffers[it.initial], next: buffers[it.next] };
        all.repeats.extend(own.repeats.iter().map(|it| Repeat {
            steps: step_starts[it.steps.start]..step_starts[it.steps.end],
            buffers: buffer_starts[it.buffers.start]..buffer_starts[it.buffers.end],
            sequences: it.sequences.iter().map(members).collect(),
            carried: it.carried.iter().map(carried).collect(),
            ..it.clone()
        }));
        let states = own.states.iter().filter(|it| !shared.contains_key(&it.1));
        all.states.extend(states.map(|(name, id)| (name.clone(), buffers[*id])));
        Ok(buffers)
    }
}

pub(crate) fn renumbered(
    action: &Action,
    first_node: NodeId,
    vertices: &[usize],
    buffers: &[BufferId],
) -> Action {
    match *action {
        Action::Preload { from, to } => {
            Action::Preload { from: first_node + from, to: buffers[to] }
        }
        Action::FromHost { from, to } => {
            Action::FromHost { from: first_node + from, to: buffers[to] }
        }
        Action::ToHost { from, ref name } => {
            Action::ToHost { from: buffers[from], name: name.clone() }
        }
        Action::Exchange(ref moves) => {
            let one = |it: &Move| Move {
                from: buffers[it.from],
                to: buffers[it.to],
                view: it.view.clone(),
            };
            Action::Exchange(moves.iter().map(one).collect())
        }
        Action::Compute { vertex, ref geometry, ref inputs, output } => Action::Compute {
            vertex: vertices[vertex],
            geometry: geometry.clone(),
            inputs: inputs.iter().map(|&it| buffers[it]).collect(),
            output: buffers[output],
        },
    }
}
