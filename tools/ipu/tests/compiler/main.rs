//! Tests of the whole compiler. They are one binary, because each links MLIR.

mod calibrate;
mod checked_mode;
mod corrupted_plans;
mod generator;
mod memory;
mod random_graphs;
mod snapshots;
mod support;
