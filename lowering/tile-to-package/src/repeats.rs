//! A program's repeats, as the package holds them.

use ipu_package as package;
use ipu_tile::{Action, Program, Repeat};

/// Adds to `buffers` a view of each trip's weight, where the body views a sequence.
pub(crate) fn repeat(
    program: &Program,
    repeat: &Repeat,
    buffers: &mut Vec<package::Buffer>,
) -> package::Repeat {
    let mut sequences = Vec::new();
    for id in repeat.buffers.clone() {
        let Some(members) = program.sequence_of(id) else { continue };
        let later = members[1..].iter().map(|&member| {
            if buffers[member].ty.is_stored_as(&buffers[id].ty) {
                return member;
            }
            buffers.push(package::Buffer { ty: buffers[id].ty.clone(), ..buffers[member].clone() });
            buffers.len() - 1
        });
        sequences.push([id].into_iter().chain(later).collect());
    }
    // A package has no step for a preload, and a body has no preload.
    let before = &program.steps[..repeat.steps.start];
    let start = before.iter().filter(|step| !matches!(step.action, Action::Preload { .. })).count();
    package::Repeat {
        trips: repeat.trips,
        steps: start..start + repeat.steps.len(),
        sequences,
        carried: program.handovers(repeat).iter().map(|it| (it.initial, it.next)).collect(),
        scales: repeat.scales.clone(),
    }
}
