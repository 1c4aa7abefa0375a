//! Scheduled transfers, and each tile's share of them as one stream of instructions.

mod overlay;
mod phase;
mod program;
mod timeline;
mod traffic;
mod words;

pub use overlay::{copied_bytes, slack_bytes};
pub use phase::{Phase, Sizes};
pub use program::Program;
pub use timeline::Timelines;
pub use traffic::{Durations, FORMAT_LEAD, Run, Traffic, Transfer};
pub use words::SourceWord;
