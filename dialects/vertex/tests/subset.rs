//! What the subset takes and refuses, what it counts, and what it prints.

use ipu_target::{Registers, Target};
use ipu_vertex_ir::{Module, colossus, declarations};
use itertools::Itertools;

const ARGUMENTS: usize = 3;

/// Each worker adds up some groups, scaled, and leaves a total in the frame.
const VERTEX: &str = "\
define void @vertex.v(ptr addrspace(1) %tile, ptr %arguments) {
entry:
  %frame = alloca [7 x i32], align 4
  call void @ipu.run_workers(ptr @vertex.v.worker0, ptr addrspace(1) %tile, ptr %arguments, ptr %frame)
  ret void
}
define internal void @vertex.v.worker0(ptr addrspace(1) %tile, ptr %arguments, ptr %frame, i32 %worker) {
entry:
  %0 = getelementptr i32, ptr %arguments, i32 0
  %start = load i32, ptr %0, align 4
  %1 = getelementptr i32, ptr %arguments, i32 2
  %all = load i32, ptr %1, align 4
  %count = udiv i32 %all, 4
  br label %loop
loop:
  %i = phi i32 [ 0, %entry ], [ %next, %body ]
  %sum = phi <4 x float> [ zeroinitializer, %entry ], [ %more, %body ]
  %goes = icmp slt i32 %i, %count
  br i1 %goes, label %body, label %done
body:
  %offset = mul nsw i32 %i, 16
  %address = add nsw i32 %start, %offset
  %place = getelementptr i8, ptr addrspace(1) %tile, i32 %address
  %x = load <4 x float>, ptr addrspace(1) %place, align 8
  %scaled = fmul <4 x float> %x, splat (float 2.500000e-01)
  %y = call <4 x float> @ipu.exp.v4f32(<4 x float> %scaled)
  %z = fmul <4 x float> %x, %y
  %more = fadd <4 x float> %sum, %z
  %next = add nsw i32 %i, 1
  br label %loop
done:
  %total = extractelement <4 x float> %sum, i32 0
  %word = add nsw i32 %worker, 1
  %own = getelementptr i32, ptr %frame, i32 %word
  store float %total, ptr %own, align 4
  ret void
}
declare void @ipu.run_workers(ptr, ptr addrspace(1), ptr, ptr)
declare <4 x float> @ipu.exp.v4f32(<4 x float>)
";

fn target() -> Target {
    Target::named("ipu21", None).unwrap()
}

fn parse(text: &str) -> Result<Module<'_>, String> {
    Module::parse(text, "v", ARGUMENTS, &target())
}

#[test]
fn registers_are_counted_where_most_are_held() {
    // The counter and the start; the sum, `x` and `y`.
    assert_eq!(parse(VERTEX).unwrap().registers(), Registers { integer: 2, float: 6 });
    let shorter = VERTEX.replace("fmul <4 x float> %x, %y", "fmul <4 x float> %y, %y");
    assert_eq!(parse(&shorter).unwrap().registers(), Registers { integer: 2, float: 4 });
    let strided = VERTEX.replace("%i, 16", "%i, %all");
    assert_eq!(parse(&strided).unwrap().registers(), Registers { integer: 3, float: 6 });
}

#[test]
fn each_rule_refuses_its_line() {
    let exp = "call <4 x float> @ipu.exp.v4f32(<4 x float> %scaled)";
    let tile = "getelementptr i8, ptr addrspace(1) %tile, i32 %address";
    for (from, to, line, why) in [
        (
            "define void @vertex.v(",
            "module asm \"nop\"\ndefine void @vertex.v(",
            1,
            "expected `define`",
        ),
        (
            "define void @vertex.v(",
            "@g = global i32 0\ndefine void @vertex.v(",
            1,
            "expected `define`",
        ),
        ("void @vertex.v(", "void @ipu.check(", 1, "cannot define @ipu.check"),
        ("%arguments) {", "%arguments) naked {", 1, "expected `{`"),
        ("[7 x i32]", "[70000 x i32]", 3, "a count up to 255"),
        ("[7 x i32]", "[6 x i32]", 34, "not a word of"),
        ("ptr %frame)\n", "ptr null)\n", 4, "own tile, arguments and frame"),
        ("(ptr @vertex.v.worker0", "(ptr @vertex.v", 4, "not a worker"),
        ("  ret void", "  %f = fneg float 1.0\n  ret void", 5, "only integers"),
        ("  ret void", "  %f = alloca [1 x i32], align 4\n  ret void", 5, "the only `alloca`"),
        ("  ret void", "  call void @ipu.bad_index(i64 0)\n  ret void", 5, "cannot call"),
        ("  ret void\n", "", 5, "does not end"),
        ("%arguments, i32 2", "%arguments, i32 3", 11, "not a word of"),
        ("%arguments, i32 2", "%arguments, i32 -1", 11, "not a word of"),
        ("%arguments, i32 2", "%arguments, i32 %start", 11, "not a word of"),
        ("load i32, ptr %1", "load i64, ptr %1", 12, "hold words"),
        ("load i32, ptr %1", "load ptr, ptr %1", 12, "cannot stand here"),
        ("load i32, ptr %1", "load i32, ptr null", 12, "no offset"),
        ("%all, 4", "%all, %start", 13, "constant divisor"),
        ("%all, 4", "%all, 4294967296", 13, "a value of its type"),
        ("%i, 16", "%i, -2147483649", 21, "a value of its type"),
        ("%all, 4", "%4294967295, 4", 13, "expected a name"),
        ("%all, 4", "%9223372036854775807, 4", 13, "expected a name"),
        ("%all, 4", "%01, 4", 13, "expected a name"),
        ("%count = ", "%4294967294 = ", 13, "expected a name"),
        ("[ 0, %entry ]", "[ 0, %4294967295 ]", 16, "expected a name"),
        ("done:", "4294967295:", 31, "expected a label"),
        ("icmp slt i32 %i, %count", "icmp sle i32 %i, %count", 30, "does not count"),
        ("icmp slt i32 %i, %count", "icmp slt i32 %i, %next", 30, "does not count"),
        ("%i, 1\n", "%i, 0\n", 30, "does not count"),
        ("%body, label %done", "%body, label %nowhere", 19, "no block %nowhere"),
        ("%body, label %done", "%body, label %body", 36, "never reached"),
        (tile, "inttoptr i32 %address to ptr addrspace(1)", 23, "an instruction of the subset"),
        (tile, "getelementptr i64, ptr addrspace(1) %tile, i32 %address", 23, "32-bit address"),
        ("load <4 x float>", "load <64 x float>", 24, "expected `4`"),
        ("load <4 x float>", "load volatile <4 x float>", 24, "a type of the subset"),
        ("align 8", "align 8 ; a comment", 24, "the end of the line"),
        (exp, "call i32 @getpid()", 26, "not a function that a vertex may call"),
        (exp, "call <4 x float> asm \"nop\", \"=r\"()", 26, "expected a name"),
        (exp, "call <4 x float> %start()", 26, "expected a name"),
        (exp, "call <4 x float> @ipu.exp.v4f32(i32 0)", 26, "does not match"),
        ("ptr %own, align", "ptr %0, align", 35, "cannot change its arguments"),
        ("exp.v4f32(<4 x float>)\n", "exp.v4f32(ptr)\n", 39, "expected `declare"),
    ] {
        assert!(VERTEX.contains(from), "{from}");
        let error = parse(&VERTEX.replacen(from, to, 1)).err().unwrap_or_default();
        assert!(
            error.starts_with(&format!("line {line}: ")) && error.contains(why),
            "{to}: {error}"
        );
    }
    assert!(parse("").is_err() && parse(&VERTEX[..VERTEX.find("done:").unwrap()]).is_err());
}

/// `python/tests/test_colossus.py` has LLVM 15 verify this snapshot, and checks it against the chip's tables.
#[test]
fn every_helper_has_a_colossus_definition() {
    let call = |(number, declaration): (usize, String)| {
        let (head, parameters) = declaration["declare ".len()..].split_once('(').unwrap();
        let argument =
            |ty: &str| format!("{ty} {}", if ty.starts_with("ptr") { "%place" } else { "undef" });
        let arguments = parameters.strip_suffix(')').unwrap().split(", ").map(argument).join(", ");
        let result =
            if head.starts_with("void") { String::new() } else { format!("%r{number} = ") };
        format!("  {result}call {head}({arguments})\n")
    };
    let calls = declarations().filter(|it| !it.contains("run_workers")).enumerate().map(call);
    let (products, others): (Vec<_>, Vec<_>) = calls.partition(|call| call.contains("ipu.amp"));
    let place = "  %place = getelementptr i8, ptr addrspace(1) %tile, i32 0\n";
    let text = VERTEX
        .replacen("  ret void", &format!("{place}{}  ret void", products.concat()), 1)
        .replace("done:\n", &format!("done:\n{}", others.concat()));
    insta::assert_snapshot!("colossus", colossus(&[parse(&text).unwrap()], &target()));
}
