//! Generates each kernel's vertex as LLVM IR.
//!
//! A vertex is `void @name(ptr addrspace(1) %tile, ptr %arguments)`, and runs on
//! the supervisor. It reaches tile memory only as `%tile` plus a 32-bit address,
//! and what differs between machines only through functions named `ipu.*`.
//! `docs/vertices.md` lists them.

mod arithmetic;
mod emitter;
mod f8;
mod logic;
mod loops;
mod nest;
mod one_hot;
mod rows;
mod simple;
mod terms;

use emitter::Emitter;
use inkwell::{context::Context, module::Module, values::CallSiteValue};
use ipu_nn::{Error, Location};
use ipu_target::Target;
use ipu_tile::{Action, Kernel, Program, Vertex};
use std::collections::BTreeSet;

/// A vertex's code.
pub struct Code {
    /// A whole LLVM module, as text in the portable subset.
    pub ir: String,
    /// What it takes in a tile's memory.
    pub bytes: u32,
}

/// Generates one vertex, unchecked. The same vertex always gives the same text.
pub fn generate(vertex: &Vertex, target: &Target) -> Code {
    let context = Context::create();
    let module = build(&context, vertex, target);
    Code { ir: text_of(&module), bytes: code_bytes(&module, target) }
}

/// Generates a program's vertices, and checks that each keeps to the subset and to the registers.
pub fn generate_all(program: &Program, target: &Target) -> Result<Vec<Code>, Error> {
    let checked = |(index, vertex): (usize, &Vertex)| {
        let code = generate(vertex, target);
        let verdict = parse(vertex, &code, target).and_then(|module| match module.registers() {
            needed if target.registers.hold(needed) => Ok(()),
            needed => Err(format!("needs {needed}, and {} has {}", target.name, target.registers)),
        });
        verdict.map(|()| code).map_err(|why| {
            let runs_it = |action: &Action| matches!(*action, Action::Compute { vertex, .. } if vertex == index);
            let step = program.steps.iter().find(|step| runs_it(&step.action));
            let location = step.map_or(&Location::Unknown, |step| &step.location);
            Error::invalid(location, format!("vertex @{} {why}", vertex.name))
        })
    };
    program.vertices.iter().enumerate().map(checked).collect()
}

/// A program's vertices as packages hold them, in one module.
pub fn portable(program: &Program, target: &Target) -> Result<String, Error> {
    let (mut text, mut declarations) = (String::new(), BTreeSet::new());
    let codes = generate_all(program, target)?;
    for line in codes.iter().flat_map(|code| code.ir.lines()) {
        match line {
            _ if line.starts_with("declare") => drop(declarations.insert(line)),
            "}" => text += "}\n\n",
            _ => text.extend([line, "\n"]),
        }
    }
    text.extend(declarations.into_iter().flat_map(|line| [line, "\n"]));
    Ok(text)
}

/// A program's vertices for the Colossus triple, in one module that LLVM 15 can read.
pub fn colossus(program: &Program, target: &Target) -> Result<String, Error> {
    let codes = generate_all(program, target)?;
    let modules = program.vertices.iter().zip(&codes).map(|(vertex, code)| {
        parse(vertex, code, target).expect("every vertex has just been checked")
    });
    Ok(ipu_vertex_ir::colossus(&modules.collect::<Vec<_>>(), target))
}

fn parse<'t>(
    vertex: &Vertex,
    code: &'t Code,
    target: &Target,
) -> Result<ipu_vertex_ir::Module<'t>, String> {
    ipu_vertex_ir::Module::parse(&code.ir, &vertex.name, vertex.kernel.argument_count(), target)
        .map_err(|why| format!("is outside the subset: {why}"))
}

/// Leaves out what LLVM adds of its own accord: comments, the module's name and attributes.
fn text_of(module: &Module) -> String {
    let printed = module.to_string();
    let lines =
        printed.lines().map(|line| line[..line.find([';', '#']).unwrap_or(line.len())].trim_end());
    let is_kept = |line: &&str| {
        !matches!(line.split(' ').next(), Some("source_filename" | "attributes"))
            && !line.is_empty()
    };
    lines.filter(is_kept).flat_map(|line| [line, "\n"]).collect()
}

fn build<'c>(context: &'c Context, vertex: &Vertex, target: &Target) -> Module<'c> {
    let module = context.create_module(&vertex.name);
    let operands = 1 + vertex.kernel.input_types().len();
    let open_scales: Vec<_> =
        vertex.kernel.open_scales().into_iter().zip(vertex.kernel.first_scale_extra()..).collect();
    let e = Emitter::vertex(
        context,
        &module,
        &format!("vertex.{}", vertex.name),
        operands,
        target.workers,
        &open_scales,
    );
    match &vertex.kernel {
        Kernel::Amp(matrices) => simple::amp(&e, *matrices),
        Kernel::Map(expr) | Kernel::Paced { packs: false, expr } => simple::map(&e, expr, false),
        Kernel::Pack(expr) | Kernel::Paced { packs: true, expr } => f8::pack(&e, expr, false),
        Kernel::SumThen { packs: false, expr } => simple::map(&e, expr, true),
        Kernel::SumThen { packs: true, expr } => f8::pack(&e, expr, true),
        Kernel::Rows(kernel) => rows::rows(&e, kernel),
        Kernel::Sum(dtype) => simple::sum(&e, *dtype),
        Kernel::Lookup { table, index } => simple::lookup(&e, *table, *index),
        Kernel::OneHot { value, index, in_columns: false } => one_hot::one_hot(&e, *value, *index),
        Kernel::OneHot { value, index, in_columns: true } => {
            one_hot::in_columns(&e, *value, *index)
        }
        Kernel::Copy(dtype) => simple::copy(&e, *dtype),
        Kernel::Shuffle(dtype) => simple::shuffle(&e, *dtype),
        Kernel::Zero(dtype) => simple::zero(&e, *dtype),
    }
    e.finish();
    module
}

fn code_bytes(module: &Module, target: &Target) -> u32 {
    let blocks = module.get_functions().flat_map(|function| function.get_basic_block_iter());
    let size = |instruction| {
        let callee =
            CallSiteValue::try_from(instruction).ok().and_then(|call| call.get_called_fn_value());
        match callee.as_ref().and_then(|callee| callee.get_name().to_str().ok()) {
            Some("ipu.run_workers") => target.code.fan_out_bytes,
            Some(name) if name.starts_with("ipu.amp.") => target.code.amp_block_bytes,
            _ => target.code.instruction_bytes,
        }
    };
    blocks.flat_map(|block| block.get_instructions()).map(size).sum()
}
