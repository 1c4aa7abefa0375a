//! Checks that the parts of a package agree, so that its users can index without care.

use crate::{Action, Buffer, Package, Step, Vertex};
use ipu_exchange::{Run, Traffic};
use ipu_tile::{Call, Kernel, LOOPS};
use itertools::Itertools;

/// More than any call on the largest tile that a target may have.
const MOST_TRIPS: u64 = 1 << 28;

pub(crate) fn check(package: &Package) -> Result<(), String> {
    package.target.check().map_err(|why| format!("in its target, {why}"))?;
    let tiles = package.target.tiles;
    for Vertex { name, kernel, ir } in &package.vertices {
        ipu_vertex_ir::Module::parse(ir, name, kernel.argument_count(), &package.target)
            .map_err(|why| format!("vertex {name:?} is outside the subset: {why}"))?;
    }
    package.inputs.iter().chain(&package.outputs).try_for_each(|port| port.ty.check())?;
    for buffer in &package.buffers {
        let named = |why: String| format!("buffer {:?}: {why}", buffer.name);
        buffer.ty.check().map_err(named)?;
        if buffer.ty.layout.tiles() > tiles {
            return Err(named(format!(
                "it lies on {} tiles, of {tiles}",
                buffer.ty.layout.tiles()
            )));
        }
        let owner = package
            .buffers
            .get(buffer.owner)
            .filter(|owner| owner.owner == buffer.owner && owner.addresses == buffer.addresses);
        owner.ok_or_else(|| named("it has no owner".into()))?;
    }
    for weight in &package.weights {
        let size = |buffer: &Buffer| {
            buffer.ty.sharded().first_holders().map(|tile| buffer.ty.bytes_on(tile)).sum()
        };
        if package.buffers.get(weight.buffer).map(size) != Some(weight.shards.len()) {
            return Err("a weight does not fill its buffer".into());
        }
    }
    // Identical layers repeat the same phase between the same types.
    let key = |step: &&Step| match &step.action {
        Action::Exchange { phase, moves } => {
            let ty = |buffer: usize| package.buffers.get(buffer).map(|buffer| &buffer.ty);
            Ok((*phase, moves.iter().map(|&(from, to)| (ty(from), ty(to))).collect_vec()))
        }
        _ => Err(std::ptr::from_ref(*step)),
    };
    match package
        .steps
        .iter()
        .unique_by(key)
        .find(|step| step_is_sound(package, step) != Some(true))
    {
        Some(step) => Err(format!("a step of {:?} does not match its buffers", step.name)),
        None => Ok(()),
    }
}

/// `None` if the step refers to something that is not there.
fn step_is_sound(package: &Package, step: &Step) -> Option<bool> {
    let buffer = |id: &usize| package.buffers.get(*id);
    Some(match &step.action {
        Action::FromHost { input, buffer: id } => {
            package.inputs.get(*input)?.ty.shape == buffer(id)?.ty.tensor.shape
        }
        Action::ToHost { output, buffer: id } => {
            package.outputs.get(*output)?.ty == buffer(id)?.ty.tensor
        }
        Action::Exchange { phase, moves } => {
            let ends: Vec<_> = moves
                .iter()
                .map(|(from, to)| buffer(from).zip(buffer(to)))
                .collect::<Option<_>>()?;
            let all = &package.phases.get(*phase)?.moves;
            all.len() == ends.len()
                && all
                    .iter()
                    .zip(ends)
                    .all(|(traffic, (from, to))| stays_in_shards(traffic, from, to))
        }
        Action::Compute { vertex, launch, operands } => {
            let (kernel, launch) =
                (&package.vertices.get(*vertex)?.kernel, package.launches.get(*launch)?);
            let tiles: Vec<_> = operands
                .iter()
                .map(|id| Some(buffer(id)?.ty.layout.tiles()))
                .collect::<Option<_>>()?;
            let is_held = |tile: usize| {
                launch.calls(tile).is_empty() || tiles.iter().all(|&count| tile < count)
            };
            let sizes =
                operands.iter().flat_map(buffer).map(|it| it.ty.bytes_per_tile()).collect_vec();
            let is_sound = |call: &Call| call.suits(kernel) && is_bounded(call, kernel, &sizes);
            operands.len() == 1 + kernel.input_types().len()
                && launch.variants.iter().flatten().all(is_sound)
                && launch.of_tile.iter().all(|&variant| (variant as usize) < launch.variants.len())
                && launch.of_tile.len() <= tiles[0]
                && (0..launch.of_tile.len()).all(is_held)
        }
    })
}

/// Whether each trip starts within each operand, and all is small enough to be priced.
fn is_bounded(call: &Call, kernel: &Kernel, sizes: &[usize]) -> bool {
    let trips = call.counts.iter().fold(1, |all, &count| u64::from(count).saturating_mul(all));
    let stays = |((&offset, strides), &size): ((&i32, &[i32; LOOPS]), &usize)| {
        let spans = || {
            call.counts
                .iter()
                .zip(strides)
                .map(|(&count, &stride)| i64::from(count - 1) * i64::from(stride))
        };
        let ends =
            [spans().filter(|&span| span < 0).sum::<i64>(), spans().filter(|&span| span > 0).sum()];
        ends.iter().all(|end| usize::try_from(end + i64::from(offset)).is_ok_and(|end| end < size))
    };
    trips <= MOST_TRIPS
        && call.extras[..kernel.first_scale_extra()].iter().all(|&extra| extra >= 0)
        && call.offsets.iter().zip(&call.strides).zip(sizes).all(stays)
}

fn stays_in_shards(traffic: &Traffic, from: &Buffer, to: &Buffer) -> bool {
    let sizes = |buffer: &Buffer| {
        (0..buffer.ty.layout.tiles()).map(|tile| buffer.ty.bytes_on(tile) as u64).collect_vec()
    };
    let (sources, targets) = (sizes(from), sizes(to));
    let ends = |runs: &Vec<Run>| {
        let end = |start: fn(&Run) -> u32| {
            runs.iter().map(|run| u64::from(start(run)) + u64::from(run.bytes)).max()
        };
        end(|run| run.from).zip(end(|run| run.to))
    };
    let ends = traffic.patterns.iter().map(ends).collect_vec();
    traffic.inboxes().all(|inbox| {
        let room = traffic.receivers(&inbox[0]).map(|tile| targets.get(tile)).min().flatten();
        inbox.iter().all(|transfer| {
            match (ends.get(transfer.pattern as usize), sources.get(transfer.sender as usize), room)
            {
                (Some(Some((read, written))), Some(held), Some(room)) => {
                    read <= held && written <= room
                }
                _ => false,
            }
        })
    })
}
