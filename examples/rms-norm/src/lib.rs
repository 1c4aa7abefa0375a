//! Adds `demo.rms_norm` to the compiler. It has a syntax, a row program and a rewrite rule.

mod rms_norm;
mod rule;

/// The compiler, with the dialect, its op and its rule.
pub fn compiler() -> ipu_driver::Compiler {
    ipu_driver::Compiler::new()
        .with_dialect(ipu_mlir::dialect!(demo))
        .with_op::<rms_norm::RmsNorm>()
        .with_rule(rule::RULE)
}
