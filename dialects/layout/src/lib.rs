//! Which tile and byte holds each element, and what moves between two layouts.
//!
//! Cost, lowering, exchange and host transfers all ask this crate; none of them
//! works a layout out again. Offsets and strides here count elements, so one
//! answer serves every element type.

pub mod derive;
mod host;
mod layout;
mod movement;
mod nest;
mod pairing;
mod shard;
mod sharded;
pub mod splits;
mod syntax;
mod view;
mod window;

pub use layout::{GROUP, GridDim, Lanes, Layout, MemoryClass};
pub use movement::{Message, Messages, Movement, Run, keeps_groups};
pub use nest::{Loop, Nest, PerOperand};
pub use pairing::reshape_groups;
pub use shard::{Follower, PerAxis, Shard};
pub use sharded::Sharded;
pub use view::View;
pub use window::Window;
