//! The nn and tile dialects in MLIR, and the safe layer that passes use.
