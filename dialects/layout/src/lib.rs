//! Which tile and byte holds each element, and what moves between two layouts.
//!
//! Cost, lowering, exchange and host transfers all ask this crate; none of them
//! works a layout out again. Offsets and strides here count elements, so one
//! answer serves every element type.

pub mod derive;
mod movement;
mod pairing;
mod reshape;
pub mod splits;
mod view;
mod window;

pub use ipu_tensor::{
    Cut, Follower, GROUP, GridDim, Lanes, Layout, Loop, MemoryClass, Nest, PerAxis, PerOperand,
    Shard, Sharded,
};
pub use movement::{Message, Messages, Movement, Run, keeps_groups};
pub use pairing::reshape_groups;
pub use reshape::reshaped;
pub use view::View;
pub use window::Window;
