//! Adds `demo.rms_norm` to the compiler. `docs/tutorial.md` walks through it.

mod rms_norm;
mod rule;

/// Makes the dialect, its op and its rule known to the tools.
pub fn register() {
    ipu_mlir::register_dialect(ipu_mlir::dialect!(demo));
    ipu_ops::register::<rms_norm::RmsNorm>();
    ipu_rewrite::register(rule::RULE);
}
