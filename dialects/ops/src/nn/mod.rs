//! The nn ops that have a definition. `NnOps.td` has the syntax of all but [`formulas`] and [`TopK`].

pub mod formulas;
mod generated;
mod layer_norm;
mod one_hot;
mod reduce;
mod softmax;
mod standardise;
mod top_k;
mod update;

pub use generated::{Iota, Random, Splat};
pub use layer_norm::LayerNorm;
pub use one_hot::OneHot;
pub use reduce::{Reduce, Reduction};
pub use softmax::Softmax;
pub use standardise::Standardise;
pub use top_k::TopK;
pub use update::Update;
