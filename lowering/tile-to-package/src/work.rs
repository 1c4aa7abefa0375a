//! The useful work of each launch, for profiles.

use ipu_target::Target;
use ipu_tile::{Action, Compute, Launches, Program, Work};
use rayon::prelude::*;

/// One for each distinct launch, or `None` where it does no real work that is known.
pub fn useful_work(program: &Program, launches: &Launches, target: &Target) -> Vec<Option<Work>> {
    let work = |launch: usize| {
        let step = launches.of_step.iter().position(|own| *own == Some(launch))?;
        let Action::Compute { vertex, geometry, inputs, output } = &program.steps[step].action
        else {
            return None;
        };
        let inputs: Vec<_> = inputs.iter().map(|&input| &program.buffers[input].ty).collect();
        let (kernel, output) = (&program.vertices[*vertex].kernel, &program.buffers[*output].ty);
        Compute { kernel, geometry, inputs: &inputs, output }.useful_work(target)
    };
    (0..launches.distinct.len()).into_par_iter().map(work).collect()
}
