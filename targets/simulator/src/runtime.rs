//! The LLVM IR that is linked with a package's vertices to run them on the host.

use crate::amp::AmpBlock;
use ipu_nn::DType;
use ipu_target::Target;
use ipu_tile::amp_mode;

/// `features` is LLVM's list for the host, as in `+avx2,+fma`.
pub(crate) fn source(target: &Target, features: &str) -> String {
    // Enough rows at once to hide an FMA's latency, and few enough to stay in registers.
    let rows_at_once = if features.contains("+avx512f") { 8 } else { 6 };
    let amp = |dtype| AmpBlock {
        dtype,
        depth: amp_mode(dtype, target).depth,
        columns: target.amp.columns,
        rows_at_once,
    };
    let workers = format!("@ipu.workers = internal constant i32 {}\n", target.workers);
    [
        include_str!("runtime.ll"),
        &workers,
        &amp(DType::F16).to_string(),
        &amp(DType::F32).to_string(),
    ]
    .concat()
}
