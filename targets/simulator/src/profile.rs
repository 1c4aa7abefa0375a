//! Records what each tile does in each cycle of a run.

use crate::timing::follow;
use ipu_package::{Action, Event, Function};
use ipu_profile::{Kind, Phase, Profile, Recorder};
use std::collections::HashMap;

/// Every name, and the useful work, comes from the package.
pub fn profile<'p>(function: impl Into<Function<'p>>) -> Result<Profile, String> {
    let function = function.into();
    let package = function.package;
    let target = &package.target;
    let mut recorder = Recorder::new(&target.name, target.tiles, target.clock_hz);
    let (mut events, mut current) = (0.., None);
    let timing = follow(function, &HashMap::new(), |event, clocks| {
        let number = events.next();
        let phase = |kind, kernel: &str, op: &str, trip| Phase {
            event: number,
            trip,
            ..Phase::new(kind, kernel, op)
        };
        let (index, step) = match event {
            Event::Step { index, step, .. } => (index, step),
            Event::Trip { repeat, trip } => {
                current = Some((repeat.steps.clone(), *trip));
                return recorder.run(
                    phase(Kind::Compute, "(loop)", "(loop)", Some(*trip)),
                    clocks,
                    &[],
                );
            }
        };
        let trip = current.as_ref().filter(|(body, _)| body.contains(index)).map(|(_, trip)| *trip);
        match step.action {
            Action::FromHost { .. } | Action::ToHost { .. } => recorder.wait(),
            Action::Exchange { .. } => {
                recorder.wait();
                recorder.run(phase(Kind::Exchange, "(exchange)", &step.name, trip), clocks, &[]);
            }
            Action::Compute { vertex, launch, .. } => {
                let vertex = &package.vertices[vertex];
                let work = package.work.get(launch).and_then(Option::as_ref);
                let phase = Phase {
                    definition: vertex.definition.clone(),
                    ..phase(Kind::Compute, &vertex.name, &step.name, trip)
                };
                recorder.run(phase, clocks, work.map_or(&[], |work| &work.cycles));
            }
        }
    });
    Ok(recorder.finish()?.with_host_seconds(target.seconds(0, timing.host_bytes())[1]))
}
