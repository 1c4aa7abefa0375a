//! The AMP block: the supervisor loads a panel, and the workers stream their rows through it.
//!
//! The order of the weight registers and the depth of the pipeline are as graphcore/poplibs'
//! convolutions and osmarks/ipu-stack's products use them.

use super::{SUPERVISOR, VERTEX_CONVENTION, WORKER, WORKER_START, assembly, launch, load_state};
use crate::helpers::{Amp, F8};

/// Of a streamed row, and of one column's weights.
const ROW_BYTES: usize = 32;
/// What a weight register holds, and what a phase takes and gives of the sums.
const PAIR_BYTES: usize = 8;
/// The weight registers of one set of eight columns.
const SET_REGISTERS: usize = 32;

const STATE: [(&str, &str); 4] =
    [("ptr", "sums"), ("ptr", "streamed"), ("i32", "rows"), ("i32", "adds")];

pub(super) fn definition(name: &str, form: Amp, workers: usize) -> String {
    format!("{}\n{}", supervisor(name, form), worker(name, form, workers))
}

fn supervisor(name: &str, form: Amp) -> String {
    // The sets take turns at the columns, two by two.
    let (sets, of_two_columns) = (form.columns / 8, 2 * ROW_BYTES / PAIR_BYTES);
    let register = |pair: usize| {
        let (turn, within) = (pair / of_two_columns, pair % of_two_columns);
        turn % sets * SET_REGISTERS + turn / sets * of_two_columns + within
    };
    let loads = (0..sets * SET_REGISTERS).map(|pair| format!("ld64putcs {}", register(pair)));
    let load: Vec<_> = ["put $$CCCSLOAD, $0".to_owned()].into_iter().chain(loads).collect();
    let (scale, configure) = form.f8.map_or(("", String::new()), |format| {
        // One bit for each operand.
        let formats = if format == F8::E4M3 { 3 } else { 0 };
        let put = assembly(&["put $$FP_INFMT, $0", "put $$FP_ISCL, $1"], "r,r");
        (", i32 %scale", format!("  call void {put}(i32 {formats}, i32 %scale)\n"))
    });
    format!(
        "define internal void @{name}(ptr %sums, ptr %streamed, ptr %panel, i32 %rows, i1 %accumulate{scale}) {SUPERVISOR} {{
entry:
{configure}  call void {}(ptr %panel)
  %adds = zext i1 %accumulate to i32
{}  ret void
}}\n",
        assembly(&load, "r,~{memory}"),
        launch(&format!("@{name}.worker"), &STATE)
    )
}

/// The unit is a pipeline: trip `i` feeds the old sums of row `i` and the values of row `i - 1`,
/// and drains the new sums of row `i - 2`. Outside the worker's rows, scratch stands in.
fn worker(name: &str, form: Amp, workers: usize) -> String {
    let Amp { mnemonic, flags, phases, .. } = form;
    let sum_bytes = phases * PAIR_BYTES;
    let row = |name: &str, behind: usize, base: &str, bytes: usize, count: &str, scratch: &str| {
        format!(
            "  %{name}.index = sub i32 %i, {behind}
  %{name}.exists = icmp ult i32 %{name}.index, {count}
  %{name}.row = add i32 %first, %{name}.index
  %{name}.real = getelementptr [{bytes} x i8], ptr {base}, i32 %{name}.row
  %{name} = select i1 %{name}.exists, ptr %{name}.real, ptr {scratch}\n"
        )
    };
    let (value, alignment) = match ROW_BYTES / phases {
        PAIR_BYTES => ("<2 x float>", PAIR_BYTES),
        bytes => ("float", bytes),
    };
    let phase = |at: usize| {
        let step = assembly(&[format!("{mnemonic} $0, $1, $2, {flags}{at}")], "=r,r,r");
        format!(
            "  %x{at}.at = getelementptr {value}, ptr %values, i32 {at}
  %x{at} = load {value}, ptr %x{at}.at, align {alignment}
  %old{at}.at = getelementptr <2 x float>, ptr %old, i32 {at}
  %old{at} = load <2 x float>, ptr %old{at}.at, align 8
  %new{at} = call <2 x float> {step}({value} %x{at}, <2 x float> %old{at})
  %new{at}.at = getelementptr <2 x float>, ptr %new, i32 {at}
  store <2 x float> %new{at}, ptr %new{at}.at, align 8\n"
        )
    };
    format!(
        "define internal {VERTEX_CONVENTION} void @{name}.worker() {WORKER} {{
entry:
  %zeros = alloca [{phases} x <2 x float>], align 8
  %sink = alloca [{phases} x <2 x float>], align 8
{WORKER_START}{state}  store [{phases} x <2 x float>] zeroinitializer, ptr %zeros, align 8
  %clear = bitcast i32 8 to float
  call void {clear}(float %clear)
  %start = mul i32 %rows, %worker
  %stop = add i32 %start, %rows
  %first = udiv i32 %start, {workers}
  %end = udiv i32 %stop, {workers}
  %count = sub i32 %end, %first
  %resumed = mul i32 %count, %adds
  %trips = add i32 %count, 2
  br label %trip
trip:
  %i = phi i32 [ 0, %entry ], [ %next, %trip ]
{old}{values}{new}{steps}  %next = add i32 %i, 1
  %more = icmp ult i32 %next, %trips
  br i1 %more, label %trip, label %done
done:
  ret void
}}\n",
        state = load_state(&STATE),
        // That bit zeroes the accumulators.
        clear = assembly(&["uput $$FP_CLR, $0"], "r"),
        old = row("old", 0, "%sums", sum_bytes, "%resumed", "%zeros"),
        values = row("values", 1, "%streamed", ROW_BYTES, "%count", "%zeros"),
        new = row("new", 2, "%sums", sum_bytes, "%count", "%sink"),
        steps = (0..phases).map(phase).collect::<String>(),
    )
}
