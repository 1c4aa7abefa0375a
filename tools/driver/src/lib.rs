//! The compiler as a library.

pub mod calibrate;
pub mod cases;
pub mod experiment;
pub mod frontier;
pub mod npz;
pub mod pipeline;
pub mod reduce;
