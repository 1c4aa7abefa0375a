//! The back end: a vertex's LLVM IR to IPU21 machine code, and the cycles of that code.
//!
//! A module's one external function is the supervisor's, `void(ptr %table)`. It launches internal
//! ones, `void(ptr %table, i32 %worker)`. `docs/back-end.md` walks through the [stages](Stage).

mod allocate;
mod bundle;
mod coalesce;
mod dependences;
mod emit;
mod flow;
mod hoist;
mod ir;
mod layout;
mod liveness;
mod llvm;
mod order;
mod overflow;
mod pipeline;
mod select;
mod source;
mod spill;
mod step;
mod subroutine;
mod templates;
mod timing;

pub use subroutine::MOST_ROW_OPERANDS;
pub use templates::{LONGEST_PACED_STEP, most_resumed_rows, paced_steps, strides_back};
pub use templates::{ProductEntry, ProductShare, UNROLLED, load_weights_name, product_worker_name};
pub use timing::{ENDLESS, Timing};

use inkwell::module::Module;
use ipu_isa::{AmpFlags, Object};
use ir::Function;
use itertools::Itertools;

/// The most trips of a loop that has no loop in it. The chip counts those in 16 bits.
pub const MOST_REPEATS: usize = ipu_isa::MAX_REPEAT_COUNT as usize;
/// The chip's, as Graphcore's own back end has it.
pub const DATA_LAYOUT: &str =
    "e-m:e-p:32:32-i1:8:32-i8:8:32-i16:16:32-i64:32-i128:64-f64:32-f128:64-v128:64-a:0:32-n32";

/// `void(ptr code, ptr table)`: launches every worker.
pub const START_WORKERS: &str = "ipu.start_workers";
/// `void()`: waits for them. Only a few instructions may stand between the two.
pub const JOIN_WORKERS: &str = "ipu.join_workers";
/// `i32(i32 place)`: of as many words of the table as there are workers, from that place on, this worker's.
pub const OWN_WORD: &str = "ipu.own_word";
/// The same as a `ptr`.
pub const OWN_ADDRESS: &str = "ipu.own_address";
/// `i32(i32 place, i32 bytes)`: the word of the table that lies so many bytes after a place.
pub const WORD_AFTER: &str = "ipu.word_after";
/// `void(i32 low, i32 high)`: stops the tile at [`BAD_INDEX_TRAP`](ipu_isa::convention::BAD_INDEX_TRAP).
pub const BAD_INDEX: &str = "ipu.bad_index";
/// `void(ptr to, ptr from, i32 last, i32 load_step, i32 store_step)`: casts `last + 1` times eight
/// f16 to f8. The steps count 8 bytes.
pub const WIDE_CAST: &str = "ipu.wide_cast";
/// The same with a load and a store in one cycle. Its last argument is from [`paced_steps`].
pub const PACED_CAST: &str = "ipu.paced_cast";
/// `void(ptr to, ptr from, i32 last, i32 middle_terms, i32 term_step, i32 last_step, i32 store_step)`:
/// adds two terms more than `middle_terms`, for `last + 1` times eight f16. The terms' steps count
/// 16 bytes. The store's counts 8, from its second half. The accumulators must be zero, and stay so.
pub const WIDE_SUM: &str = "ipu.wide_sum";
/// If `middle_terms` is a constant, a sum of up to so many is unrolled. Beyond, that would save under 8%.
pub const MOST_UNROLLED_TERMS: usize = 8;

/// `void(ptr…, i32…)`: calls the module's inline assembly, with addresses and as many widths.
pub const ROW: &str = "ipu.row";

/// What the code depends on, besides the module.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Options {
    /// Of a tile.
    pub workers: usize,
    /// For the matrix unit's instructions.
    pub amp_flags: AmpFlags,
    /// The words of the table that the module uses. [`Compiled::constants`] follow them.
    pub table_words: usize,
    /// If so, it has private functions to inline, and any two of its accesses may overlap. Those of
    /// generated code do only within a trip, and at one offset from their pointers.
    pub is_hand_written: bool,
}

/// The forms that a vertex goes through, in order.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString, strum::VariantArray,
)]
#[strum(serialize_all = "lowercase")]
pub enum Stage {
    /// LLVM IR, after LLVM's own optimiser.
    Optimised,
    /// The chip's instructions, on any number of registers that are each written once.
    Selected,
    /// With what a loop does not change moved out of it.
    Hoisted,
    /// Ordered to hold few values, with loads and stores that step their own addresses.
    Stepped,
    /// On the chip's registers, with spills.
    Allocated,
    /// With inner loops as `rpt`, and their trips overlapped.
    Pipelined,
    /// Assembly, with the two lanes paired.
    Asm,
}

/// A vertex as machine code.
pub struct Compiled {
    /// The supervisor enters at its first word, as [`ipu_isa::convention`] says.
    pub object: Object,
    /// What it was assembled from.
    pub assembly: String,
    /// The end of every call's table.
    pub constants: Vec<u32>,
    /// The most stack that one thread needs.
    pub frame_bytes: u32,
    /// Whether it stores part of a word, for which it reads and rewrites all of it.
    pub merges_words: bool,
    /// The turns of a trip of each of the workers' loops that has no loop in it.
    pub loop_turns: Vec<u64>,
    /// Its cycles, for any table.
    pub timing: Timing,
}

/// Optimises a module in place, and compiles it. The error names what the chip has no code for.
pub fn compile(module: &Module, options: Options) -> Result<Compiled, String> {
    run(module, options, &mut |_, _| {})
}

/// The text of a module at one stage.
pub fn print(module: &Module, options: Options, stage: Stage) -> Result<String, String> {
    let mut text = String::new();
    let mut keep = |reached, show: &dyn Fn() -> String| {
        if reached == stage {
            text = show();
        }
    };
    run(module, options, &mut keep).map(|_| text)
}

type Observer<'o> = &'o mut dyn FnMut(Stage, &dyn Fn() -> String);

fn run(module: &Module, options: Options, observe: Observer) -> Result<Compiled, String> {
    llvm::optimise(module, options.is_hand_written);
    observe(Stage::Optimised, &|| module.to_string());
    let mut unit = select::select(&llvm::read(module)?, options)?;
    if let Some(row) = module.get_function(ROW) {
        let operands = row.count_params() as usize / 2;
        unit.row = Some(
            subroutine::Subroutine::new(&llvm::inline_assembly(module), operands, options)?.into(),
        );
    }
    let mut pass = |stage, functions: &mut [Function], change: &mut dyn FnMut(&mut Function)| {
        functions.iter_mut().for_each(change);
        observe(stage, &|| functions.iter().join("\n"));
    };
    pass(Stage::Selected, &mut unit.functions, &mut hoist::remove_unused);
    pass(Stage::Hoisted, &mut unit.functions, &mut hoist::hoist);
    pass(Stage::Stepped, &mut unit.functions, &mut |function| {
        order::order(function);
        step::step(function);
        hoist::remove_unused(function);
    });
    let mut timing = Timing::of_control_flow(&unit, options)?;
    let mut frame_bytes = 0;
    pass(Stage::Allocated, &mut unit.functions, &mut |function| {
        function.records_flags = overflow::can_overflow(function);
        coalesce::leave_ssa(function);
        frame_bytes = frame_bytes.max(allocate::allocate(function));
    });
    pass(Stage::Pipelined, &mut unit.functions, &mut |function| {
        pipeline::pipeline(function, options)
    });
    let assembly = emit::emit(&unit, options, &mut timing)?;
    observe(Stage::Asm, &|| assembly.clone());
    let mut object = ipu_isa::assemble_object(&assembly, &options.amp_flags)
        .map_err(|error| format!("has wrong assembly at {error}"))?;
    // A hand-written label could be another vertex's too.
    object.symbols.retain(|it| it.name.starts_with(&unit.functions[0].name));
    let loop_turns = timing.loop_turns();
    let (constants, merges_words) = (unit.constants, unit.merges_words);
    Ok(Compiled { object, assembly, constants, frame_bytes, merges_words, loop_turns, timing })
}
