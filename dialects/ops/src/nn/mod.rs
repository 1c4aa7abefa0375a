//! The nn ops that have a definition. `NnOps.td` has their syntax.

mod layer_norm;
mod one_hot;
mod reduce;
mod softmax;
mod standardise;

pub use layer_norm::LayerNorm;
pub use one_hot::OneHot;
pub use reduce::{Reduce, Reduction};
pub use softmax::Softmax;
pub use standardise::Standardise;
