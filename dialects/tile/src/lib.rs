//! The tile dialect as plain Rust: buffers, kernels, their calls and their cycles.
