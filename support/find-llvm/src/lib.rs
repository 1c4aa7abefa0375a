//! Finds LLVM and MLIR 22, or stops the build and says what to install.
//!
//! Cargo starts with the jobs that most others wait for. Every crate of ours that binds LLVM
//! depends on this one, so its advice comes before the bindings' less helpful failures.

/// The folder that holds LLVM's `bin`, `include` and `lib`.
pub const PREFIX: &str = env!("IPU_LLVM_PREFIX");
