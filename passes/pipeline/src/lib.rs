//! Every stage as a named MLIR pass.
