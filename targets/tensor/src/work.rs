//! The part of a step that the model asked for.

use serde::{Deserialize, Serialize};

/// How long a step's real work would take at the rate of its inner loops.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Work {
    /// Whether the step is a product, and so is measured against the matrix unit's rate.
    pub on_matrix_unit: bool,
    /// For each tile that takes part. Tiles that repeat each other's work share it.
    pub cycles: Vec<f32>,
}
