//! The host's definition of the AMP block, as LLVM IR.
//!
//! `@ipu.amp.TYPE(sums, streamed, panel, rows, accumulate)` multiplies each row by
//! one panel of weights in f32. As on the chip, the sums return to memory in their
//! own type after every panel, so f16 sums round once a panel. An f8 block takes
//! a last argument, the sum of its operands' scales, and has f16 sums.

use crate::f8;
use ipu_nn::DType;
use ipu_tile::Matrices;
use std::fmt::{self, Formatter};

/// Rows that are widened to f32 at a time. They stay in the first-level cache.
const CHUNK_ROWS: usize = 96;
const CACHE_LINE_BYTES: usize = 64;
const TILE: &str = "ptr addrspace(1)";

/// `depth` and `columns` are powers of two.
pub(crate) struct AmpBlock {
    pub matrices: Matrices,
    pub depth: usize,
    pub columns: usize,
    pub rows_at_once: usize,
}

impl fmt::Display for AmpBlock {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self { matrices, depth, rows_at_once, .. } = *self;
        let (dtype, name) = (matrices.operands, matrices.block_name());
        let scale = if dtype.is_f8() { ", i32 %scale" } else { "" };
        writeln!(
            f,
            "define void @{name}({TILE} %sums, {TILE} %streamed, {TILE} %panel, i32 %count, i1 %accumulate{scale}) noinline {{"
        )?;
        writeln!(
            f,
            "entry:\n  %wide = alloca [{CHUNK_ROWS} x <{depth} x float>], align 64\n  %rows = zext i32 %count to i64"
        )?;
        self.load_panel(f)?;
        writeln!(
            f,
            "  br label %chunk
chunk:
  %first = phi i64 [ 0, %entry ], [ %end, %single.done ]
  %limit = add i64 %first, {CHUNK_ROWS}
  %is_full = icmp ult i64 %limit, %rows
  %end = select i1 %is_full, i64 %limit, i64 %rows
  br label %widen
widen:
  %row = phi i64 [ %first, %chunk ], [ %next, %widen ]"
        )?;
        load(f, "%values", ("%streamed", "%row"), dtype, depth)?;
        writeln!(
            f,
            "  %slot = sub i64 %row, %first
  %place = getelementptr <{depth} x float>, ptr %wide, i64 %slot
  store <{depth} x float> %values, ptr %place
  %next = add i64 %row, 1
  %more = icmp ult i64 %next, %end
  br i1 %more, label %widen, label %block"
        )?;
        self.multiply_rows(f, "block", ("%first", "widen"), rows_at_once)?;
        writeln!(f, "  br label %single")?;
        self.multiply_rows(f, "single", ("%block.row", "block.done"), 1)?;
        writeln!(f, "  br i1 %is_full, label %chunk, label %done\ndone:\n  ret void\n}}")
    }
}

fn stored(dtype: DType, lanes: usize) -> String {
    let lane = match dtype {
        DType::F8 { .. } => "i8",
        DType::F16 => "half",
        _ => "float",
    };
    format!("<{lanes} x {lane}>")
}

/// Loads vector `index` of `base` as f32, and leaves its place in `NAME.at`.
fn load(
    f: &mut Formatter<'_>,
    name: &str,
    (base, index): (&str, &str),
    dtype: DType,
    lanes: usize,
) -> fmt::Result {
    let (stored, widen) =
        (stored(dtype, lanes), if dtype == DType::F16 { "fpext" } else { "bitcast" });
    writeln!(f, "  {name}.at = getelementptr {stored}, {TILE} {base}, i64 {index}")?;
    writeln!(f, "  {name}.stored = load {stored}, {TILE} {name}.at, align 8")?;
    if dtype.is_f8() {
        writeln!(
            f,
            "  {name} = call <{lanes} x float> @widen.{dtype}.v{lanes}({stored} {name}.stored)"
        )
    } else {
        writeln!(f, "  {name} = {widen} {stored} {name}.stored to <{lanes} x float>")
    }
}

impl AmpBlock {
    /// A panel holds each column's weights together; the host wants each depth's.
    /// One perfect shuffle moves one bit of the column to the bottom of the index.
    fn load_panel(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self { matrices: Matrices { operands: dtype, .. }, depth, columns, .. } = *self;
        if dtype.is_f8() {
            writeln!(f, "{}", f8::power_of_two("%scale", columns))?;
        }
        for k in 0..depth {
            let name = format!("%{}.{k}", if dtype.is_f8() { "unscaled" } else { "w0" });
            load(f, &name, ("%panel", &k.to_string()), dtype, columns)?;
            if dtype.is_f8() {
                writeln!(f, "  %w0.{k} = fmul <{columns} x float> {name}, %factor")?;
            }
        }
        for (round, k) in (0..columns.ilog2()).flat_map(|round| (0..depth).map(move |k| (round, k)))
        {
            let lanes = (0..columns)
                .map(|lane| format!("i32 {}", k % 2 * columns / 2 + lane / 2 + lane % 2 * columns));
            let [low, high] =
                [k / 2, (k + depth) / 2].map(|k| format!("<{columns} x float> %w{round}.{k}"));
            let mask = lanes.collect::<Vec<_>>().join(", ");
            writeln!(
                f,
                "  %w{}.{k} = shufflevector {low}, {high}, <{columns} x i32> <{mask}>",
                round + 1
            )?;
        }
        Ok(())
    }

    /// A loop that takes `count` rows a trip while the chunk has so many. It is
    /// entered with a first row from a block, and leaves through `NAME.done`.
    fn multiply_rows(
        &self,
        f: &mut Formatter<'_>,
        name: &str,
        (start, before): (&str, &str),
        count: usize,
    ) -> fmt::Result {
        let Self { depth, columns, .. } = *self;
        let (sums, row) = (self.matrices.sums(), stored(self.matrices.operands, depth));
        let (sum, stored) = (format!("<{columns} x float>"), stored(sums, columns));
        writeln!(
            f,
            "{name}:
  %{name}.row = phi i64 [ {start}, %{before} ], [ %{name}.next, %{name}.multiply ]
  %{name}.next = add i64 %{name}.row, {count}
  %{name}.fits = icmp ule i64 %{name}.next, %end
  br i1 %{name}.fits, label %{name}.start, label %{name}.done
{name}.start:
  %{name}.sums = getelementptr {stored}, {TILE} %sums, i64 %{name}.row
  %{name}.slot = sub i64 %{name}.row, %first
  %{name}.values = getelementptr <{depth} x float>, ptr %wide, i64 %{name}.slot
  br i1 %accumulate, label %{name}.resume, label %{name}.multiply
{name}.resume:"
        )?;
        (0..count).try_for_each(|r| {
            load(
                f,
                &format!("%{name}.old{r}"),
                (&format!("%{name}.sums"), &r.to_string()),
                sums,
                columns,
            )
        })?;
        writeln!(f, "  br label %{name}.multiply\n{name}.multiply:")?;
        for r in 0..count {
            writeln!(
                f,
                "  %{name}.s{r}.0 = phi {sum} [ zeroinitializer, %{name}.start ], [ %{name}.old{r}, %{name}.resume ]"
            )?;
        }
        // The rows that come next, in this panel or the following one, are seldom in cache.
        for line in (0..count * depth * self.matrices.operands.bytes()).step_by(CACHE_LINE_BYTES) {
            let ahead = format!("%{name}.ahead{line}");
            let distance = CHUNK_ROWS * depth * self.matrices.operands.bytes() + line;
            writeln!(f, "  {ahead}.row = getelementptr {row}, {TILE} %streamed, i64 %{name}.row")?;
            writeln!(f, "  {ahead} = getelementptr i8, {TILE} {ahead}.row, i64 {distance}")?;
            writeln!(f, "  call void @llvm.prefetch.p1({TILE} {ahead}, i32 0, i32 2, i32 1)")?;
        }
        // A product of two f16 or f8 values is exact in f32, so there fusing changes nothing.
        let fma = if self.matrices.operands == DType::F32 { "fma" } else { "fmuladd" };
        for (k, r) in (0..depth).flat_map(|k| (0..count).map(move |r| (k, r))) {
            let (x, weights) = (format!("%{name}.x{r}.{k}"), format!("%w{}.{k}", columns.ilog2()));
            writeln!(
                f,
                "  {x}.at = getelementptr float, ptr %{name}.values, i64 {}",
                r * depth + k
            )?;
            writeln!(f, "  {x}.one = load <1 x float>, ptr {x}.at")?;
            writeln!(
                f,
                "  {x} = shufflevector <1 x float> {x}.one, <1 x float> poison, <{columns} x i32> zeroinitializer"
            )?;
            writeln!(
                f,
                "  %{name}.s{r}.{} = call {sum} @llvm.{fma}.v{columns}f32({sum} {x}, {sum} {weights}, {sum} %{name}.s{r}.{k})",
                k + 1
            )?;
        }
        for r in 0..count {
            let round = if sums == DType::F16 { "fptrunc" } else { "bitcast" };
            writeln!(f, "  %{name}.new{r} = {round} {sum} %{name}.s{r}.{depth} to {stored}")?;
            writeln!(f, "  %{name}.to{r} = getelementptr {stored}, {TILE} %{name}.sums, i64 {r}")?;
            writeln!(f, "  store {stored} %{name}.new{r}, {TILE} %{name}.to{r}, align 8")?;
        }
        writeln!(f, "  br label %{name}\n{name}.done:")
    }
}
