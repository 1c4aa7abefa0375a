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
use ipu_target::Target;
use ipu_tile::{Kernel, Vertex};

/// A vertex's code.
pub struct Code {
    /// A whole LLVM module, as text.
    pub ir: String,
    /// What it takes in a tile's memory.
    pub bytes: u32,
}

/// Generates one vertex. The same vertex always gives the same text.
pub fn generate(vertex: &Vertex, target: &Target) -> Code {
    let context = Context::create();
    let module = build(&context, vertex, target);
    Code { ir: module.to_string(), bytes: code_bytes(&module, target) }
}

/// Generates several vertices into one module, for people to read.
pub fn listing(vertices: &[Vertex], target: &Target) -> Result<String, String> {
    let context = Context::create();
    let all = context.create_module("vertices");
    for vertex in vertices {
        all.link_in_module(build(&context, vertex, target)).map_err(|error| error.to_string())?;
    }
    Ok(all.to_string())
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
        Kernel::Amp(dtype) => simple::amp(&e, *dtype),
        Kernel::Map(expr) | Kernel::Paced { packs: false, expr } => simple::map(&e, expr, false),
        Kernel::Pack(expr) | Kernel::Paced { packs: true, expr } => f8::pack(&e, expr, false),
        Kernel::SumThen { packs: false, expr } => simple::map(&e, expr, true),
        Kernel::SumThen { packs: true, expr } => f8::pack(&e, expr, true),
        Kernel::Rows { function, result, team, of } => {
            rows::RowKernel { function: *function, result: *result, of }.emit(&e, *team)
        }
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
