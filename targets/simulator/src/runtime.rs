//! The LLVM IR that is linked with a package's vertices to run them on the host.

use crate::amp::AmpBlock;
use crate::f8;
use ipu_layout::GROUP;
use ipu_nn::{DType, F8Format};
use ipu_package::Vertex;
use ipu_target::Target;
use ipu_tile::Matrices;
use std::collections::BTreeSet;

/// `features` is LLVM's list for the host, as in `+avx2,+fma`.
pub(crate) fn source(vertices: &[&Vertex], target: &Target, features: &str) -> String {
    // Enough rows at once to hide an FMA's latency, and few enough to stay in registers.
    let rows_at_once = if features.contains("+avx512f") { 8 } else { 6 };
    let amp = |matrices: Matrices| AmpBlock {
        matrices,
        depth: matrices.mode(target).depth,
        columns: matrices.columns(target),
        rows_at_once,
    };
    let workers = format!("@ipu.workers = internal constant i32 {}\n", target.workers);
    // Parsing these takes time, which a package without them should not pay.
    let if_called = |block: AmpBlock| {
        let name = format!("@{}(", block.matrices.block_name());
        let is_called = vertices.iter().any(|vertex| vertex.ir.contains(&name));
        if is_called { block.to_string() } else { String::new() }
    };
    let of_format = |format: F8Format| {
        let name = format.to_string();
        if !vertices.iter().any(|vertex| vertex.ir.contains(&name)) {
            return String::new();
        }
        let block = amp(DType::F8 { format, scale: 0 }.into());
        let widths = BTreeSet::from([GROUP, block.depth, block.columns]);
        let widenings = widths.into_iter().map(|lanes| f8::widen(format, lanes));
        widenings.chain([f8::casts(format), if_called(block)]).collect()
    };
    [
        include_str!("runtime.ll"),
        &workers,
        &if_called(amp(DType::F16.into())),
        &if_called(amp(Matrices::between(DType::F16, DType::F32))),
        &if_called(amp(DType::F32.into())),
        &of_format(F8Format::E4M3),
        &of_format(F8Format::E5M2),
    ]
    .concat()
}
