//! Generates each kernel's vertex as LLVM IR, and keeps the machine code that the back end makes of it.
//!
//! A kernel has one home: its loops, which are here. Its size and its cycles are read from its
//! [`Code`]. `docs/vertices.md` says how a vertex is called.

mod accumulators;
mod arithmetic;
mod code;
mod emitter;
mod expression;
mod f8;
mod indexed;
mod listing;
mod logic;
mod loops;
mod maps;
mod moves;
mod nest;
mod power;
mod product;
mod rows;
mod runs;
mod sharing;
mod table;
mod terms;
mod totals;
mod trigonometry;
mod walk;
mod written;

pub use code::{Code, Ipu21, code_of, codes_of, sized};
pub use ipu_llvm_to_ipu21::{MOST_UNROLLED_TERMS, Stage};
pub use listing::listing;
pub use product::amp_instruction;

use emitter::{Emitter, Vertex};
use inkwell::{context::Context, module::Module};
use ipu_isa::AmpFlags;
use ipu_llvm_to_ipu21::Options;
use ipu_machine::Target;
use ipu_tile::{Expr, Kernel};
use table::Table;
use terms::Terms;

/// All of a target that code depends on.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Machine {
    workers: usize,
    amp_flags: AmpFlags,
    interleaved_start: u32,
}

impl Machine {
    fn of(target: &Target) -> Self {
        let interleaved_start = target.memory.interleaved.range.start;
        Self { workers: target.workers, amp_flags: target.amp_flags(), interleaved_start }
    }
}

/// The supervisor's function has this name, and the workers' start with it.
fn generate<'c>(
    context: &'c Context,
    name: &str,
    kernel: &Kernel,
    machine: Machine,
) -> Result<(Module<'c>, Table, Options), String> {
    let Machine { workers, amp_flags, interleaved_start } = machine;
    let table = Table { words: Default::default(), first_scale: kernel.first_scale_extra() }.into();
    let vertex = Vertex { module: context.create_module(name), kernel, workers, table };
    let e = Emitter::start(context, &vertex, name, false);
    // Their number and their stride are the last extras before any scales.
    let terms =
        || Some(Terms { dtype: kernel.input_types()[0], extra: kernel.first_scale_extra() - 2 });
    match *kernel {
        Kernel::Amp(matrices) => product::product(&e, matrices, interleaved_start),
        Kernel::Map(ref expr) | Kernel::Pack(ref expr) if expr.is_cast_to_f8() => {
            maps::cast_to_f8(&e, expr, false)
        }
        Kernel::Map(ref expr) | Kernel::Pack(ref expr) => maps::map(&e, expr, None),
        Kernel::Paced { ref expr, .. } => maps::cast_to_f8(&e, expr, true),
        Kernel::SumThen { ref expr, .. } => maps::map(&e, expr, terms()),
        Kernel::Sum(dtype) => {
            maps::map(&e, &Expr::Input { index: 0, dtype, splat: false }, terms())
        }
        Kernel::WideSum(terms) => terms::wide_sum(&e, terms),
        Kernel::Rows(ref kernel) => rows::rows(&e, kernel),
        Kernel::Lookup { table, index } => indexed::lookup(&e, table, index),
        Kernel::OneHot { value, index, in_columns: false } => indexed::one_hot(&e, value, index),
        Kernel::OneHot { value, index, in_columns: true } => indexed::in_columns(&e, value, index),
        Kernel::Copy(dtype) => moves::copy(&e, dtype),
        Kernel::Shuffle(dtype) => moves::shuffle(&e, dtype),
        Kernel::Zero(dtype) => moves::zero(&e, dtype),
        Kernel::Written(ref kernel) => written::written(&e, kernel)?,
    }
    e.finish();
    let table = vertex.table.into_inner();
    let is_hand_written = matches!(kernel, Kernel::Written(_));
    let options = Options { workers, amp_flags, table_words: table.words.len(), is_hand_written };
    Ok((vertex.module, table, options))
}
