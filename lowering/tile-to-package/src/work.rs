//! The useful work of each launch, for profiles.

use ipu_costs::VertexCode;
use ipu_machine::Target;
use ipu_tile::{Action, Compute, Kernel, Launches, Program, Work};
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
        Compute { kernel, geometry, inputs: &inputs, output }
            .useful_work(group_turns(kernel, target), target)
    };
    (0..launches.distinct.len()).into_par_iter().map(work).collect()
}

/// What a kernel's inner loops spend on a group, without the adding up of partial results.
fn group_turns(kernel: &Kernel, target: &Target) -> u64 {
    let of = |kernel: &Kernel| {
        ipu_tile_to_llvm::code_of(kernel, target).map(|code| code.loop_turns().to_vec())
    };
    match kernel {
        Kernel::SumThen { expr, .. } => group_turns(&Kernel::Map(expr.clone()), target),
        // A plain cast can take two groups in two turns.
        _ if kernel.expression().is_some_and(|expr| expr.is_cast_to_f8())
            && !matches!(kernel, Kernel::Rows(_)) =>
        {
            1
        }
        _ => of(kernel).unwrap_or_default().iter().sum(),
    }
}
