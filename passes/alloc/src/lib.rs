//! Static memory allocation for one tile: plain data in, addresses or a reason out.
//! docs/allocator.md describes the problem and the file formats, and `solve.rs` the method.
//!
//! ```
//! use ipu_alloc::{Answer, Buffer, DEFAULT_EFFORT, Problem, check, solve};
//!
//! let buffer = |size, live| Buffer { size, live, ..Buffer::default() };
//! let problem = Problem {
//!     free: vec![0..64, 128..160],
//!     buffers: vec![buffer(64, 0..2), buffer(32, 1..3), buffer(64, 2..4)],
//!     ..Problem::default()
//! };
//! let Answer::Placed(placement) = solve(&problem, DEFAULT_EFFORT)? else { panic!() };
//! assert_eq!(placement.addresses, [0, 128, 0]);
//! check(&problem, &placement.addresses)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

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
pub use explain::{Cause, Explanation, Suspect, best_attempt, explain};
pub use formats::{Format, Input, ReadError, read, write_csv, write_json};
pub use problem::{Alias, Buffer, Elements, Gap, Problem};
pub use solve::{DEFAULT_EFFORT, THOROUGH_EFFORT, minimize, solve};
pub use validate::InvalidProblem;
