//! Which tile and byte holds each element, and what moves between two layouts.
//!
//! Cost, lowering, exchange and host transfers all ask this crate; none of them
//! works a layout out again. Offsets and strides here count elements, so one
//! answer serves every element type.

mod layout;
mod syntax;
mod view;

pub use layout::{GROUP, GridDim, Lanes, Layout, MemoryClass};
pub use view::View;
