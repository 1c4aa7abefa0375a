//! Tensors, and how their elements lie in the memory of tiles.
//!
//! A host needs this much to feed a package, so it lies below both dialects. Offsets and strides of a
//! layout count elements, so one answer serves every element type.

mod buffer;
mod f8;
mod host;
mod interface;
mod layout;
mod nest;
mod per_tile;
mod relay;
mod reservation;
mod shard;
mod sharded;
mod syntax;
mod tensor;
mod types;
mod work;

pub use buffer::BufferType;
pub use f8::{F8_SCALES, F8Format};
pub use interface::{Declared, Generation, Interface, Port};
pub use layout::{GROUP, GridDim, Lanes, Layout, MemoryClass};
pub use nest::{Loop, Nest, PerOperand};
pub use per_tile::PerTile;
pub use relay::{MAX_CHIPS, Prototype, Relay};
pub use reservation::{Reservation, Support};
pub use shard::{Follower, PerAxis, Shard};
pub use sharded::{Cut, Sharded};
pub use tensor::Tensor;
pub use types::{DType, MAX_ELEMENTS, MAX_RANK, TensorType, broadcast_shapes};
pub use work::Work;
