//! Static memory allocation for one tile: plain data in, addresses or a reason out.

mod answer;
mod check;
mod greedy;
mod occupancy;
mod problem;
mod ranges;
mod solve;

pub use answer::{Answer, NotFound, Placement, Proof};
pub use check::{Violation, check};
pub use problem::{Buffer, Elements, InvalidProblem, Problem};
pub use solve::{DEFAULT_EFFORT, solve};
