//! Checks that the parts of a package agree, so that its users can index without care.

use crate::exchange::{Run, Traffic};
use crate::{Action, Buffer, Call, Package, Step};
use itertools::Itertools;

/// More than the slowest call on the largest tile that a target may have.
const MOST_CYCLES: u64 = 1 << 34;

pub(crate) fn check(package: &Package) -> Result<(), String> {
    package.target.check().map_err(|why| format!("in its target, {why}"))?;
    let tiles = package.target.tiles;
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
    if package.is_overlaid.len() != package.phases.len() {
        return Err("it does not say where each exchange's programs lie".into());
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
            let all = package.phases.get(*phase)?.moves();
            all.len() == ends.len()
                && all
                    .iter()
                    .zip(ends)
                    .all(|(traffic, (from, to))| stays_in_shards(traffic, from, to))
        }
        Action::Compute { vertex, launch, operands } => {
            let (vertex, launch) = (package.vertices.get(*vertex)?, package.launches.get(*launch)?);
            let tiles: Vec<_> = operands
                .iter()
                .map(|id| Some(buffer(id)?.ty.layout.tiles()))
                .collect::<Option<_>>()?;
            let is_held = |tile: usize| {
                launch.calls(tile).is_empty() || tiles.iter().all(|&count| tile < count)
            };
            let is_sound = |call: &Call| {
                vertex.suits(call, operands.len())
                    && call.cycles.max(call.slow_cycles) <= MOST_CYCLES
            };
            !operands.is_empty()
                && launch.variants.iter().flatten().all(is_sound)
                && launch.of_tile.iter().all(|&variant| (variant as usize) < launch.variants.len())
                && launch.of_tile.len() <= tiles[0]
                && (0..launch.of_tile.len()).all(is_held)
        }
    })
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
