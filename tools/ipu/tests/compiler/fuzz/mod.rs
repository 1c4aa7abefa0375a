//! The fuzzer. `./x fuzz` runs these tests on many seeds, and CI on a few.

pub mod case;
mod graphs;
mod mutation;
mod readers;
mod shrink;
