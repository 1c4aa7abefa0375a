//! The nn dialect as plain Rust: tensors, ops and graphs.
