//! Writes that destroy what is still needed: a weight, or an input of the same step.

use crate::{Action, BufferId, Expr, Geometry, Kernel, Program, RowProgram};
use ipu_layout::{Layout, MemoryClass, View};
use ipu_nn::Error;
use itertools::Itertools;

impl Program {
    pub(crate) fn check_hazards(&self) -> Result<(), Error> {
        let mut weights = vec![None; self.buffers.len()];
        for (index, step) in self.steps.iter().enumerate() {
            if let Action::Preload { to, .. } = step.action
                && self.state_in(to).is_none()
            {
                weights[self.owner(to)].get_or_insert((index, to));
            }
        }
        for (index, step) in self.steps.iter().enumerate() {
            let changes_weight = |&written: &BufferId| {
                weights[self.owner(written)].is_some_and(|(preload, weight)| {
                    let bytes = |id: BufferId| self.buffers[id].ty.tensor.bytes();
                    let is_padding =
                        matches!(step.action, Action::Compute { geometry: Geometry::Padding, .. });
                    preload != index && !(is_padding && bytes(written) >= bytes(weight))
                })
            };
            let rule = if step.action.writes().iter().any(changes_weight) {
                "writes to a weight, which the next run needs as it was; write to another buffer"
            } else if self.overwrites_own_input(&step.action) {
                "writes over its own input while it still reads it; write to another buffer"
            } else {
                continue;
            };
            return Err(Error::invalid(&step.location, format!("this step {rule}")));
        }
        Ok(())
    }

    fn overwrites_own_input(&self, action: &Action) -> bool {
        let shares = |a: BufferId, b: BufferId| self.owner(a) == self.owner(b);
        let Action::Compute { vertex, geometry, inputs, output } = action else {
            let mut pairs = action.reads().into_iter().cartesian_product(action.writes());
            return pairs.any(|(from, to)| shares(from, to));
        };
        let keeps_in_step = match &self.vertices[*vertex].kernel {
            Kernel::Map(_) | Kernel::SumThen { packs: false, .. } => true,
            Kernel::Copy(_) => *geometry == Geometry::Local(View::Same),
            Kernel::Rows(rows) => !reads_after_storing(&rows.program),
            _ => false,
        };
        let places = |id: BufferId| {
            let ty = &self.buffers[id].ty;
            (
                Layout { class: MemoryClass::Any, ..ty.layout.clone() },
                &ty.tensor.shape,
                ty.tensor.dtype.bytes(),
            )
        };
        let is_safe = |input: BufferId| keeps_in_step && places(input) == places(*output);
        inputs.iter().any(|&input| shares(input, *output) && !is_safe(input))
    }
}

/// Whether a pass reads an operand's element after an earlier one has stored the output's.
fn reads_after_storing(program: &RowProgram) -> bool {
    let parameters = program.parameters().count();
    let reads_operand = |expr: &Expr| {
        expr.terms()
            .into_iter()
            .any(|it| matches!(it, Expr::Input { index, .. } if *index < parameters))
    };
    let mut later = program.passes().iter().skip_while(|pass| pass.store.is_none()).skip(1);
    later.any(|pass| pass.store.iter().chain(pass.fold.iter().map(|it| &it.1)).any(reads_operand))
}
