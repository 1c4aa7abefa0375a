//! Turns a placed tile program into a package.
//!
//! Here the IR's summaries become their full lists: each call, each transfer with
//! its start cycle, each vertex's code and each weight's final bytes.

mod code;
mod repeats;
mod version_1;
mod work;

pub use work::useful_work;

use ipu_exchange::Phases;
use ipu_machine::Target;
use ipu_memory::{Placed, SupportBytes};
use ipu_nn::{Error, Graph, Location, NodeId, Op, WeightFiles};
use ipu_package::{self as package, Package, Pod, Port};
use ipu_tile::{Action, BufferId, Launches, Program, Step, Storage, Support};
use rayon::prelude::*;
use std::collections::HashMap;

/// Builds the package, and checks its memory plan.
pub fn package(program: &Program, target: &Target) -> Result<Package, Error> {
    with_weights(program, target, weights)
}

/// Checks all that [`package`] would, and reads no weight.
pub fn check(program: &Program, target: &Target) -> Result<(), Error> {
    let blank = |step: &Step| {
        let Action::Preload { to, .. } = step.action else { return None };
        let ty = &program.buffers[to].ty;
        let bytes = ty.sharded().first_holders().map(|tile| ty.bytes_on(tile)).sum();
        Some(package::Weight { buffer: to, shards: vec![0; bytes] })
    };
    with_weights(program, target, |it| Ok(it.steps.iter().filter_map(blank).collect())).map(drop)
}

fn with_weights(
    program: &Program,
    target: &Target,
    weights: impl FnOnce(&Program) -> Result<Vec<package::Weight>, Error>,
) -> Result<Package, Error> {
    program.check_on(target)?;
    let buffers = buffers(program, target)?;
    program.check_dataflow()?;
    // The sizes in the IR may have been edited.
    let program = &ipu_tile_to_llvm::sized(program.clone(), target)?;
    let (launches, phases) = (Launches::of(program), Phases::of(program, target));
    let needs = SupportBytes::of(program, &launches, &phases, (&ipu_tile_to_llvm::Ipu21, target))?;
    check_reservations(program, &needs, target)?;
    let work = useful_work(program, &launches, target);
    let mut package = Package {
        work,
        ..assemble(program, buffers, launches, (phases, needs.is_overlaid), target)?
    };
    code::check_scales(&package)?;
    package.weights = weights(program)?;
    package.verify().map_err(|why| {
        Error::invalid(&Location::Unknown, format!("the memory plan is wrong: {why}"))
    })?;
    Ok(package)
}

/// For what a package can only number, because its op has no name: that op's line and column.
pub fn labels(program: &Program) -> HashMap<String, String> {
    let steps = program.steps.iter().enumerate().map(|(at, it)| (step_name(it, at), &it.location));
    let buffers =
        program.buffers.iter().enumerate().map(|(id, it)| (buffer_name(it, id), &it.location));
    steps.chain(buffers).filter_map(|(name, location)| Some((name, location.label()?))).collect()
}

/// Reads a package of any version. One of an earlier version is compiled and placed again.
pub fn open(bytes: &[u8]) -> Result<Pod, String> {
    match package::unwrap(bytes)? {
        (1, body) => version_1::migrate(body).map(Pod::from),
        (_, body) => Pod::from_body(body),
    }
}

/// All of a placed program that its timing needs: a package with no weights.
/// It is not checked, and cannot run.
pub fn outline(placed: Placed, target: &Target) -> Result<Package, Error> {
    let Placed { program, launches, phases, is_overlaid, .. } = placed;
    assemble(&program, buffers(&program, target)?, launches, (phases, is_overlaid), target)
}

fn assemble(
    program: &Program,
    mut buffers: Vec<package::Buffer>,
    launches: Launches,
    (phases, is_overlaid): (Phases, Vec<bool>),
    target: &Target,
) -> Result<Package, Error> {
    let (mut steps, mut outputs) = (Vec::new(), Vec::new());
    for (index, step) in program.steps.iter().enumerate() {
        let action = match (&step.action, launches.of_step[index].or(phases.of_step[index])) {
            (&Action::FromHost { from, to }, _) => package::Action::FromHost {
                input: input_of(&program.host, from, step)?,
                buffer: to,
            },
            (Action::ToHost { from, name }, _) => {
                outputs.push(Port {
                    name: name.clone(),
                    ty: program.buffers[*from].ty.tensor.clone(),
                });
                package::Action::ToHost { output: outputs.len() - 1, buffer: *from }
            }
            (Action::Exchange(moves), Some(phase)) => package::Action::Exchange {
                phase,
                moves: moves.iter().map(|one| (one.from, one.to)).collect(),
            },
            (Action::Compute { vertex, inputs, output, .. }, Some(launch)) => {
                package::Action::Compute {
                    vertex: *vertex,
                    launch,
                    operands: [&[*output], &inputs[..]].concat(),
                }
            }
            _ => continue,
        };
        steps.push(package::Step { name: step_name(step, index), action });
    }
    let codes = ipu_tile_to_llvm::codes_of(program, target)?;
    let mut of_launch = vec![0; launches.distinct.len()];
    for step in &steps {
        if let package::Action::Compute { vertex, launch, .. } = step.action {
            of_launch[launch] = vertex;
        }
    }
    let vertices = program.vertices.iter().zip(&codes);
    let launches = launches.distinct.par_iter().zip(of_launch);
    let repeats =
        program.repeats.iter().map(|it| repeats::repeat(program, it, &mut buffers)).collect();
    Ok(Package {
        target: target.clone(),
        entries: entries(program),
        states: program.states.clone(),
        inputs: program
            .host
            .inputs()
            .map(|(name, id)| Port { name: name.into(), ty: program.host[id].ty.clone() })
            .collect(),
        outputs,
        interface: Default::default(),
        vertices: vertices.map(|(it, code)| code::vertex(&it.name, &it.kernel, code)).collect(),
        buffers,
        reservations: program.reservations.clone(),
        launches: launches.map(|(it, vertex)| code::launch(it, &codes[vertex])).collect(),
        work: Vec::new(),
        phases: phases.distinct,
        is_overlaid,
        steps,
        repeats,
        weights: Vec::new(),
    })
}

fn entries(program: &Program) -> Vec<package::Entry> {
    let entry = |ipu_tile::Entry { name, step, input }: &ipu_tile::Entry| {
        let count = |is_counted: fn(&Action) -> bool| {
            program.steps[..*step].iter().filter(|it| is_counted(&it.action)).count()
        };
        package::Entry {
            name: name.clone(),
            // A package has no step for a preload.
            step: count(|it| !matches!(it, Action::Preload { .. })),
            input: *input,
            output: count(|it| matches!(it, Action::ToHost { .. })),
        }
    };
    if program.entries.is_empty() {
        package::Entry::only()
    } else {
        program.entries.iter().map(entry).collect()
    }
}

/// A place in a file is no name: it would make the package depend on how its IR was saved.
fn step_name(step: &Step, index: usize) -> String {
    step.location.name().map_or_else(|| format!("step {index}"), str::to_owned)
}

fn buffer_name(buffer: &ipu_tile::Buffer, id: BufferId) -> String {
    buffer.location.name().map_or_else(|| format!("buffer {id}"), str::to_owned)
}

fn buffers(program: &Program, target: &Target) -> Result<Vec<package::Buffer>, Error> {
    (0..program.buffers.len()).map(|id| buffer(program, id, target)).collect()
}

fn buffer(program: &Program, id: BufferId, target: &Target) -> Result<package::Buffer, Error> {
    let (buffer, owner) = (&program.buffers[id], program.owner(id));
    let Storage::Own(Some(addresses)) = &program.buffers[owner].storage else {
        return Err(Error::invalid(
            &buffer.location,
            "the buffer has no address; run ipu-place first",
        ));
    };
    if buffer.ty.bytes_per_tile() > target.memory.usable.len() {
        return Err(Error::does_not_fit(
            &buffer.location,
            format!("a shard of {} bytes does not fit in a tile", buffer.ty.bytes_per_tile()),
        ));
    }
    let name = buffer_name(buffer, id);
    Ok(package::Buffer { name, ty: buffer.ty.clone(), owner, addresses: addresses.clone() })
}

fn check_reservations(
    program: &Program,
    needs: &SupportBytes,
    target: &Target,
) -> Result<(), Error> {
    for tile in 0..target.tiles {
        let programs = needs.exchange_programs[tile] + u64::from(target.memory.fetch_ahead_bytes);
        for (purpose, needed) in [
            (Support::Stacks, target.memory.stack_bytes.into()),
            (Support::Code, needs.code[tile]),
            (Support::Tables, needs.tables[tile]),
            (Support::ExchangePrograms, programs),
        ] {
            let own =
                program.reservations.iter().filter(|reservation| reservation.purpose == purpose);
            let reserved: u64 = own.map(|reservation| u64::from(reservation.bytes.get(tile))).sum();
            if reserved < needed {
                let message = format!(
                    "tile {tile} reserves {reserved} bytes for {purpose}, and needs {needed}"
                );
                return Err(Error::invalid(&Location::Unknown, message));
            }
        }
    }
    Ok(())
}

/// The argument that `node` is, or is a cast of.
fn input_of(host: &Graph, node: NodeId, step: &Step) -> Result<usize, Error> {
    let source = if matches!(host[node].op, Op::Cast(_)) { host[node].operands[0] } else { node };
    let position = host.inputs().position(|(_, input)| input == source);
    position.ok_or_else(|| {
        Error::invalid(&step.location, "the host sends only an input, or one cast of it")
    })
}

const LARGE_BYTES: usize = 128 << 20;

fn weights(program: &Program) -> Result<Vec<package::Weight>, Error> {
    let files = WeightFiles::default();
    let weight = |step: &Step| {
        let Action::Preload { from, to } = step.action else { return None };
        let ty = &program.buffers[to].ty;
        Some(
            ipu_reference::evaluate(&program.host, &[from], &[], &files)
                .map(|values| package::Weight { buffer: to, shards: ty.pack_all(&values[0]).0 }),
        )
    };
    let is_large = |step: &Step| {
        let Action::Preload { from, .. } = step.action else { return false };
        let needed = program.host.nodes().iter().zip(program.host.needed_by([from]));
        needed.into_iter().any(|(node, is_needed)| is_needed && node.ty.bytes() > LARGE_BYTES)
    };
    // What takes much memory to compute goes alone.
    let batches = program.steps.chunk_by(|a, b| !is_large(a) && !is_large(b));
    // Collected whole, so that the error is the first weight's at any thread count.
    batches.flat_map(|steps| steps.par_iter().filter_map(weight).collect::<Vec<_>>()).collect()
}
