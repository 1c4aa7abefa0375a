//! Vertices for Graphcore's LLVM back end, which is a fork of LLVM 15.
//!
//! The triple, the data layout, the convention's number and the intrinsics are from
//! graphcore/llvm-project-fork. `docs/vertices.md` says what has and has not been run.

mod amp;
mod definitions;

use crate::Module;
use crate::helpers::{HELPERS, RUN_WORKERS};
use crate::syntax::{Function, Instruction, Piece, Type};
use ipu_target::Target;
use itertools::Itertools;
use std::collections::HashSet;

const TRIPLE: &str = "colossus-graphcore-elf";
const DATA_LAYOUT: &str =
    "e-m:e-p:32:32-i1:8:32-i8:8:32-i16:16:32-i64:32-i128:64-f64:32-f128:64-v128:64-a:0:32-n32";
/// `colossus_vertex`, by its number, since only the fork knows the name.
const VERTEX_CONVENTION: &str = "cc 102";
/// The attribute groups of the two kinds of thread.
const SUPERVISOR: &str = "#0";
const WORKER: &str = "#1";

/// A worker finds its state through its vertex base register.
const WORKER_START: &str = "  %colossus.state = call ptr @llvm.colossus.get.vertex.base()
  %worker = call i32 @llvm.colossus.get.worker.id()
";
const WORKER_DECLARATIONS: &str = "declare ptr @llvm.colossus.get.vertex.base()
declare i32 @llvm.colossus.get.worker.id()
";

/// One module with these vertices and the definitions of all that they call.
pub fn colossus(vertices: &[Module], target: &Target) -> String {
    let functions = || vertices.iter().flat_map(|vertex| &vertex.functions);
    let called: HashSet<_> =
        functions().flat_map(Function::instructions).filter_map(Instruction::callee).collect();
    let helpers = HELPERS.iter().filter(|helper| called.contains(helper.name));
    let cpu = if target.has_f8 { "ipu21" } else { "ipu2" };
    let attributes = [(SUPERVISOR, "supervisor"), (WORKER, "worker")].map(|(group, mode)| {
        format!(
            "attributes {group} = {{ nounwind \"target-cpu\"=\"{cpu}\" \"target-features\"=\"+{mode}\" }}\n"
        )
    });
    let header = format!("target datalayout = \"{DATA_LAYOUT}\"\ntarget triple = \"{TRIPLE}\"\n");
    let definitions = helpers.map(|helper| definitions::of(helper, target));
    let parts = [header].into_iter().chain(functions().map(function)).chain(definitions);
    parts.chain([WORKER_DECLARATIONS.into(), attributes.concat()]).join("\n")
}

fn function(function: &Function) -> String {
    let mut text = match function.is_worker {
        true => {
            format!("define internal {VERTEX_CONVENTION} void {}() {WORKER} {{\n", function.name)
        }
        false => format!("define void {}(ptr %arguments) {SUPERVISOR} {{\n", function.name),
    };
    for (at, block) in function.blocks.iter().enumerate() {
        text += &format!("{}:\n", block.label);
        if at == 0 && function.is_worker {
            text += WORKER_START;
            text += &load_state(&[("ptr", "arguments"), ("ptr", "frame")]);
        }
        text.extend(block.instructions.iter().map(|it| format!("  {}\n", instruction(it))));
    }
    text + "}\n"
}

/// A tile's addresses are the chip's own, so `%tile` goes.
fn instruction(instruction: &Instruction) -> String {
    let operand = |index| instruction.operand(index);
    match instruction.result {
        Some(result) if instruction.ty == Type::TilePointer => {
            format!("{result} = inttoptr i32 {} to ptr", operand(1))
        }
        _ if instruction.callee() == Some(RUN_WORKERS) => {
            format!(
                "call void @{RUN_WORKERS}(ptr {}, ptr {}, ptr {})",
                operand(0),
                operand(2),
                operand(3)
            )
        }
        _ => {
            let mut plain = instruction.clone();
            let tile_pointers =
                plain.pieces.iter_mut().filter(|it| **it == Piece::Type(Type::TilePointer));
            tile_pointers.for_each(|piece| *piece = Piece::Type(Type::Pointer));
            plain.to_string()
        }
    }
}

/// The type and the name of each word that the supervisor hands to its workers.
type State<'s> = [(&'s str, &'s str)];

fn load_state(state: &State) -> String {
    let load = |(word, (ty, name)): (usize, &(&str, &str))| {
        format!(
            "  %colossus.{name} = getelementptr i32, ptr %colossus.state, i32 {word}
  %{name} = load {ty}, ptr %colossus.{name}, align 4\n"
        )
    };
    state.iter().enumerate().map(load).collect()
}

/// Starts all workers at `code` with this state, and waits for them.
fn launch(code: &str, state: &State) -> String {
    let store = |(word, (ty, name)): (usize, &(&str, &str))| {
        format!(
            "  %{name}.at = getelementptr i32, ptr %state, i32 {word}
  store {ty} %{name}, ptr %{name}.at, align 4\n"
        )
    };
    let run = assembly(&["runall $0, $1, 0", "sync TEXCH_SYNCZONE_LOCAL"], "r,r,~{memory}");
    format!(
        "  %state = alloca [{} x i32], align 8\n{}  call void {run}(ptr {code}, ptr %state)\n",
        state.len(),
        state.iter().enumerate().map(store).join("")
    )
}

fn assembly(lines: &[impl AsRef<str>], constraints: &str) -> String {
    format!(
        "asm sideeffect \"{}\", \"{constraints}\"",
        lines.iter().map(AsRef::as_ref).join("\\0A")
    )
}
