//! A move is an exchange for what crosses tiles and a copy for what does not.
//! Each is valid alone, so only the whole program shows that one is missing.

use ipu_layout::Movement;
use ipu_nn::Error;
use ipu_tile::{Action, Geometry, Kernel, Program};
use std::collections::HashSet;

pub(crate) fn check_complete(program: &Program) -> Result<(), Error> {
    let mut halves = Vec::new();
    for step in &program.steps {
        match &step.action {
            Action::Exchange(moves) => {
                halves.extend(moves.iter().map(|one| (step, (one.from, &one.view, one.to), true)))
            }
            Action::Compute { vertex, geometry: Geometry::Local(view), inputs, output }
                if matches!(program.vertices[*vertex].kernel, Kernel::Copy(_)) =>
            {
                halves.push((step, (inputs[0], view, *output), false));
            }
            _ => {}
        }
    }
    let present: HashSet<_> =
        halves.iter().map(|(_, ends, is_exchange)| (*ends, *is_exchange)).collect();
    let mut checked = HashSet::new();
    for (step, ends @ (from, view, to), is_exchange) in halves {
        let (from, to) = (&program.buffers[from].ty, &program.buffers[to].ty);
        if present.contains(&(ends, !is_exchange)) || !checked.insert((from, view, to, is_exchange))
        {
            continue;
        }
        let movement = Movement::new(from.sharded(), view, to.sharded());
        if is_exchange && movement.has_local_pieces() {
            return Err(Error::invalid(
                &step.location,
                "part of this exchange stays on its tile, and needs a local copy between the same buffers",
            ));
        }
        if !is_exchange && movement.has_messages() {
            return Err(Error::invalid(
                &step.location,
                "part of this copy crosses tiles, and needs an exchange between the same buffers",
            ));
        }
    }
    Ok(())
}
