//! The tile dialect as plain Rust: buffers, kernels and their calls.
//!
//! A [`Program`] is bulk-synchronous, and one step describes all tiles. What each
//! tile does in a step follows from the layouts of the step's buffers.

mod calls;
mod compute;
mod dataflow;
mod expr;
mod gaps;
mod hazards;
mod kernel;
mod launch;
mod link;
mod product;
mod program;
mod repeat;
mod row_program;
mod scales;
mod verify;
mod verify_compute;
mod work;
mod written;

pub use calls::{Call, LOOPS};
pub use compute::{Compute, PACKED_PANEL, ROW_PANEL, WIDE_SUM, has_wide_runs, result_panel};
pub use expr::Expr;
pub use gaps::has_whole_gaps;
pub use ipu_tensor::{BufferType, PerTile, Reservation, Support, Work};
pub use kernel::{Geometry, Kernel, RowKernel, Team};
pub use launch::{Launch, Launches};
pub use link::Linked;
pub use product::Matrices;
pub use program::{Action, Buffer, BufferId, Entry, Move, Program, Step, Storage, Vertex};
pub use repeat::{Carried, Repeat};
pub use row_program::{Fold, RowPass, RowProgram};
pub use verify::{check_addresses, check_compute, check_host_transfer, check_move};
pub use written::{Language, WrittenKernel};
