//! Compiles a published plan, and times it with its own kernels and the schedule lengths that it gives.

use crate::calibrate::measurements::{Parameters, Refusal, unsupported};
use crate::calibrate::plan::{self, PHASES};
use crate::calibrate::report::{Basis, Replay, Schedule};
use crate::calibrate::their_kernels::{Measured, substitute};
use ipu_machine::Target;
use ipu_nn::{Error, Graph};
use ipu_package::{Action, Package};
use itertools::Itertools;
use std::collections::HashMap;

/// A lone phase comes without its transfers, so it tests the barrier alone.
pub(crate) fn replay_exchange(point: Parameters, target: &Target) -> Result<Replay, Refusal> {
    let length = point.get::<usize>("scheduled_cycles")? as u64;
    Ok(Replay::new(Basis::Barrier, length + u64::from(target.exchange.barrier_cycles)))
}

pub(crate) fn replay(
    point: Parameters,
    measured: &[Measured],
    target: &Target,
) -> Result<Replay, Refusal> {
    if point.optional("plan_published")? != Some(true) {
        return unsupported("its plan is not published");
    }
    let (target, mut notes) = (&machine(point, target)?, Vec::new());
    let mut package = compile(&plan::mlp(point, target, &mut notes)?, target)?;
    substitute(&mut package, point, measured)?;
    let published = published_lengths(point, &package)?;

    let mut schedules = Vec::new();
    for (index, step) in package.steps.iter().enumerate() {
        if let Action::Exchange { phase, .. } = step.action {
            let finish = package.phases[phase].sizes(target).cycles.iter().max();
            schedules.push(Schedule {
                name: step.name.clone(),
                published: published.get(&index).copied(),
                ours: finish.map_or(0, |&cycles| cycles.into()),
            });
        }
    }
    let has_all = !published.is_empty() && published.len() == schedules.len();
    Ok(Replay {
        basis: if has_all { Basis::PublishedSchedules } else { Basis::OurSchedules },
        cycles: ipu_simulator::timing_with(&package, &published).cycles,
        on_our_schedules: Some(ipu_simulator::timing(&package).cycles),
        schedules,
        notes,
    })
}

/// The target with the point's tiles.
fn machine(point: Parameters, target: &Target) -> Result<Target, Refusal> {
    let tiles = point.optional("tiles")?.unwrap_or(target.tiles);
    if tiles > target.tiles {
        return unsupported(format!("it needs {tiles} tiles, of {}", target.tiles));
    }
    Ok(Target { tiles, ..target.clone() })
}

/// The passes that follow planning.
fn compile(planned: &Graph, target: &Target) -> Result<Package, Error> {
    let program = ipu_tile_to_llvm::sized(ipu_nn_to_tile::lower(planned, target)?, target)?;
    let budget = target.memory.usable.len() as u64;
    let options = ipu_memory::Options {
        back_end: &ipu_tile_to_llvm::Ipu21,
        target,
        budget,
        effort: ipu_memory::DEFAULT_EFFORT,
    };
    ipu_tile_to_package::package(&ipu_memory::place(&program, options)??.program, target)
}

/// The lengths that the point gives, by the step that each belongs to.
fn published_lengths(point: Parameters, package: &Package) -> Result<HashMap<usize, u64>, Refusal> {
    let steps = PHASES.map(|name| {
        let is_phase = |step: &ipu_package::Step| {
            step.name == name && matches!(step.action, Action::Exchange { .. })
        };
        package.steps.iter().positions(is_phase).collect_vec()
    });
    let mut lengths = HashMap::new();
    if let Some(given) = point.optional::<Vec<Option<usize>>>("scheduled_exchange_cycles")? {
        if given.len() != PHASES.len() {
            return unsupported(format!("its schedule lengths are not of {}", PHASES.join(", ")));
        }
        for ((name, steps), length) in PHASES.iter().zip(&steps).zip(given) {
            match (&steps[..], length) {
                (_, None) => {}
                (&[step], Some(length)) => lengths.extend([(step, length as u64)]),
                _ => {
                    let count = steps.len();
                    return unsupported(format!(
                        "it gives one length for {count} phases of {name}"
                    ));
                }
            }
        }
    }
    if let Some(given) = point.optional::<Vec<Option<usize>>>("scheduled_reduction_rounds")? {
        let [_, up, _, down] = &steps;
        let Some(rounds) = [down, up].into_iter().find(|rounds| rounds.len() == given.len()) else {
            return unsupported(format!("neither of its sums takes {} rounds", given.len()));
        };
        let known =
            rounds.iter().zip(given).filter_map(|(&step, length)| Some((step, length? as u64)));
        lengths.extend(known);
    }
    Ok(lengths)
}
