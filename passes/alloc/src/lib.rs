//! Static memory allocation for one tile: plain data in, addresses or a reason out.

mod answer;
mod bounds;
mod budget;
mod check;
mod command;
mod cores;
mod exhaustive;
mod explain;
mod first_fit;
mod formats;
mod memory;
mod model;
mod occupancy;
mod problem;
mod ranges;
mod reorder;
mod skyline;
mod solve;
mod timeline;
mod validate;

pub use answer::{Answer, NotFound, Placement, Proof};
pub use check::{Violation, check};
pub use command::{FileError, Outcome, Report, solve_file};
pub use explain::{Cause, Explanation, Suspect, explain};
pub use formats::{Format, Input, ReadError, read, write_csv, write_json};
pub use problem::{Alias, Buffer, Elements, Gap, Problem};
pub use solve::{DEFAULT_EFFORT, THOROUGH_EFFORT, minimize, solve};
pub use validate::InvalidProblem;

pub(crate) fn knob(name: &str, default: f64) -> f64 {
    let _ = name;
    default
}
