//! Clears a loop's padding and gaps once, before its first trip.
//!
//! The buffer then keeps its bytes for the whole loop, so this is done where there is room.

use crate::room::Room;
use ipu_layout::{GROUP, View};
use ipu_machine::Target;
use ipu_tile::{Action, BufferId, Geometry, Kernel, Program, Repeat, Step};
use itertools::Itertools;

pub(crate) fn hoist(program: &mut Program, target: &Target) {
    if program.repeats.is_empty() {
        return;
    }
    let mut room = Room::of(program, target);
    // A loop renumbers only its own buffers and steps, so `room` still holds for the others.
    for place in 0..program.repeats.len() {
        let repeat = &program.repeats[place];
        let clears = repeat.steps.clone().filter_map(|step| {
            let owner = lasting_clear(program, repeat, step)?;
            Some((program.buffers[owner].ty.bytes_per_tile(), owner, step))
        });
        let has_room = |&(bytes, owner, _): &_| room.extend((owner, bytes), &repeat.steps);
        let steps = clears.sorted().filter(has_room).map(|it| it.2).sorted().collect_vec();
        for &step in &steps {
            // To clear some lanes of a group is to read it, and nothing has been written yet.
            if let Action::Compute { geometry: cleared @ Geometry::Padding, .. } =
                &mut program.steps[step].action
            {
                *cleared = Geometry::Aligned;
            }
        }
        if !steps.is_empty() {
            program.hoist(place, &steps);
        }
    }
}

/// The owner of what a step clears, if the zeros are still there when the next trip comes to it.
fn lasting_clear(program: &Program, repeat: &Repeat, step: usize) -> Option<BufferId> {
    let (geometry, cleared) = clear(program, &program.steps[step].action)?;
    let (owner, body) = (program.owner(cleared), &program.steps[repeat.steps.clone()]);
    let has_zero_padding = |buffer: BufferId| {
        body.iter().any(|it| clear(program, &it.action) == Some((&Geometry::Aligned, buffer)))
            && writers_keep_zeros(program, body, program.owner(buffer), |_, _, _| false)
    };
    // A move carries whole groups, and so the padding of a group that is not full.
    let spares = |from: BufferId, view: &View, to: BufferId| {
        let ty = &program.buffers[to].ty;
        *geometry != Geometry::Padding
            || ty.layout.vector_axis().is_none_or(|it| ty.tensor.shape[it].is_multiple_of(GROUP))
            || *view == View::Same && has_zero_padding(from)
    };
    let is_carried = repeat.carried.iter().any(|it| program.owner(it.next) == owner);
    let is_scratch = repeat.buffers.contains(&owner) && !is_carried;
    (is_scratch && writers_keep_zeros(program, body, owner, spares)).then_some(owner)
}

/// Whether only clears, shuffles, and the moves that `spares` allows write to `owner`.
fn writers_keep_zeros(
    program: &Program,
    body: &[Step],
    owner: BufferId,
    spares: impl Fn(BufferId, &View, BufferId) -> bool,
) -> bool {
    let is_own = |buffer: BufferId| program.owner(buffer) == owner;
    body.iter().all(|step| match &step.action {
        Action::Exchange(moves) => {
            moves.iter().all(|it| !is_own(it.to) || spares(it.from, &it.view, it.to))
        }
        Action::Compute { vertex, geometry, inputs, output } if is_own(*output) => {
            match (&program.vertices[*vertex].kernel, geometry) {
                (Kernel::Copy(_), Geometry::Local(view)) => spares(inputs[0], view, *output),
                (kernel, _) => matches!(kernel, Kernel::Zero(_) | Kernel::Shuffle(_)),
            }
        }
        _ => true,
    })
}

fn clear<'p>(program: &Program, action: &'p Action) -> Option<(&'p Geometry, BufferId)> {
    let Action::Compute { vertex, geometry, output, .. } = action else { return None };
    matches!(program.vertices[*vertex].kernel, Kernel::Zero(_)).then_some((geometry, *output))
}
