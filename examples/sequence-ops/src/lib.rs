//! Adds the `seq` ops and a pass to the compiler. `docs/tutorial.md` walks through them.

mod cumsum;
mod fuse_scale;
mod rotary;
mod top_k;

use ipu_driver::{Compiler, Stage};

/// The compiler, with all that this crate adds.
pub fn compiler() -> Compiler {
    Compiler::new()
        .with_op::<cumsum::CumSum>()
        .with_op::<top_k::TopK>()
        .with_onnx_op(top_k::ONNX)
        .with_op::<rotary::Rotary>()
        .with_onnx_op(rotary::ONNX)
        .with_pass(Stage::Nn, fuse_scale::pass())
}
