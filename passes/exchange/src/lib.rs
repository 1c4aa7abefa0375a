//! Static schedules for exchange phases.
//!
//! The IR gives a phase as pairs of layouts. This crate turns them into transfers, gives each the
//! cycle at which it starts, and says where their programs are to live.

mod collisions;
mod overlay;
mod pairs;
mod phases;
mod rounds;
mod schedule;
mod traffic;

pub use overlay::Homes;
pub use phases::Phases;
pub use schedule::scheduled;
pub use traffic::traffic_between;
