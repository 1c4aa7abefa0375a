//! A program's vertices as text, at any stage of the back end.

use crate::code::fault;
use crate::{Machine, Stage, generate};
use inkwell::context::Context;
use ipu_llvm_to_ipu21::DATA_LAYOUT;
use ipu_machine::Target;
use ipu_nn::{Error, Location};
use ipu_tile::{Action, Program, Step};
use itertools::Itertools;
use std::collections::BTreeSet;

/// With no stage, the LLVM IR as it is generated. LLVM IR is one module, and assembly one file.
pub fn listing(program: &Program, target: &Target, stage: Option<Stage>) -> Result<String, Error> {
    let is_llvm = matches!(stage, None | Some(Stage::Optimised));
    let (mut text, mut declarations) = (String::new(), BTreeSet::new());
    if is_llvm {
        text += &format!("target datalayout = \"{DATA_LAYOUT}\"\n\n");
    } else if stage == Some(Stage::Asm) && target.amp_flags().are_stand_ins() {
        text +=
            "// The TAMP_ flags assemble to stand-ins, unless the target gives their values.\n\n";
    }
    for (index, vertex) in program.vertices.iter().enumerate() {
        let (context, name) = (Context::create(), symbol(&vertex.name, index));
        let (module, table, options) =
            generate(&context, &name, &vertex.kernel, Machine::of(target))
                .map_err(|why| fault(program, index, why))?;
        let own = match stage {
            Some(stage) => ipu_llvm_to_ipu21::print(&module, options, stage),
            None => Ok(module.to_string()),
        };
        let own = own.map_err(|why| fault(program, index, why))?;
        let runs_it =
            |step: &&Step| matches!(step.action, Action::Compute { vertex, .. } if vertex == index);
        let ops = program
            .steps
            .iter()
            .filter(runs_it)
            .map(|step| &step.location)
            .filter_map(Location::name);
        let ops = ops.unique().map(|name| format!("{name:?}")).join(", ");
        let words = table
            .words
            .keys()
            .enumerate()
            .map(|(place, name)| format!("{place} {name}"))
            .join(", ");
        let comment = if is_llvm { ";" } else { "//" };
        for (title, line) in [("kernel", vertex.kernel.to_string()), ("ops", ops), ("table", words)]
        {
            text.extend((!line.is_empty()).then(|| format!("{comment} {title}: {line}\n")));
        }
        if is_llvm {
            add_functions(&own, &mut text, &mut declarations);
        } else {
            text += &format!("{own}\n");
        }
    }
    text.extend(declarations.into_iter().map(|line| line + "\n"));
    Ok(text + if is_llvm { "\n!0 = !{}\n" } else { "" })
}

/// A name in the IR may be any text.
fn symbol(name: &str, index: usize) -> String {
    let is_plain = name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if is_plain { name.into() } else { format!("_{index}") }
}

/// Leaves out what LLVM adds of its own accord: comments, the module's name and attributes.
fn add_functions(module: &str, text: &mut String, declarations: &mut BTreeSet<String>) {
    for line in
        module.lines().map(|line| line[..line.find([';', '#']).unwrap_or(line.len())].trim_end())
    {
        match line.split(' ').next() {
            Some("declare") => drop(declarations.insert(line.into())),
            Some("source_filename" | "target" | "attributes" | "!0") => {}
            _ if line.is_empty() => {}
            _ => text.extend([line, if line == "}" { "\n\n" } else { "\n" }]),
        }
    }
}
