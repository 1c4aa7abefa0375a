//! Kernels and calls, as the package holds them.

use ipu_costs::VertexCode;
use ipu_isa::convention::{Binding, ScaleForm};
use ipu_nn::{DType, Error, F8_SCALES, F8Format, Location};
use ipu_package::{self as package, Action, Event, Package, Role};
use ipu_tile::{Call, Kernel, Launch};
use ipu_tile_to_llvm::{Code, amp_instruction};

pub(crate) fn vertex(name: &str, kernel: &Kernel, code: &Code) -> package::Vertex {
    let role = match (kernel, code.rows_word()) {
        (&Kernel::Amp(matrices), _) => Role::Product {
            op: amp_instruction(matrices),
            is_143: matches!(matrices.operands, DType::F8 { format: F8Format::E4M3, .. }),
        },
        (Kernel::Paced { .. }, _) => Role::Paced,
        (Kernel::Lookup { .. }, Some(rows)) => Role::Lookup { rows },
        _ => Role::Plain,
    };
    package::Vertex {
        name: name.into(),
        definition: kernel.to_string(),
        role,
        code: code.object(name),
        merges_words: code.merges_words(),
        bindings: code.bindings(),
    }
}

pub(crate) fn launch(launch: &Launch, code: &Code) -> package::Launch {
    let calls = |calls: &Vec<Call>| {
        let tables = calls.iter().flat_map(|call| code.tables(call));
        tables
            .map(|(table, [cycles, slow_cycles])| package::Call { table, cycles, slow_cycles })
            .collect()
    };
    package::Launch {
        variants: launch.variants.iter().map(calls).collect(),
        of_tile: launch.of_tile.clone(),
    }
}

/// A cast from f16 puts its scale in a register, negated, and the least scale does not fit there.
/// A kernel that names that scale goes through f32, but one that takes any cannot.
pub(crate) fn check_scales(package: &Package) -> Result<(), Error> {
    let (least, mut table) = (*F8_SCALES.start(), Vec::new());
    for event in package.events() {
        let Event::Step { step, scales, .. } = event else { continue };
        let Action::Compute { vertex, launch, ref operands } = step.action else { continue };
        let (vertex, launch) = (&package.vertices[vertex], &package.launches[launch]);
        let Some(call) = launch.variants.iter().flatten().next() else { continue };
        vertex.bind(call, &vec![0; operands.len()], scales, &mut table);
        let is_too_large = |&(word, binding): &(usize, Binding)| matches!(binding, Binding::Scale(_, form @ ScaleForm::Negated) if table[word] == form.of(least));
        if vertex.bindings.iter().any(is_too_large) {
            let message = format!(
                "{:?} casts from f16 to the f8 scale {least}, which its kernel must name; use {}",
                step.name,
                least + 1
            );
            return Err(Error::invalid(&Location::Unknown, message));
        }
    }
    Ok(())
}
