//! The calls of all tiles in a compute step.

use crate::{Action, Call, Compute, Program, Step};
use indexmap::IndexSet;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

/// Tiles with shards of the same size make the same calls, so each list is kept once.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Launch {
    /// The distinct lists of calls.
    pub variants: Vec<Vec<Call>>,
    /// For each tile that takes part, its place in `variants`.
    pub of_tile: Vec<u32>,
}

/// A program's distinct launches. Steps with one kernel and the same layouts share one.
pub struct Launches {
    /// In order of first use.
    pub distinct: Vec<Launch>,
    /// For each compute step, its place in `distinct`.
    pub of_step: Vec<Option<usize>>,
}

impl Launch {
    /// In the order in which they run. A tile that takes no part has none.
    pub fn calls(&self, tile: usize) -> &[Call] {
        self.of_tile.get(tile).map_or(&[], |&variant| &self.variants[variant as usize])
    }
}

impl Launches {
    /// Lists the calls. The program's steps must be checked, and its shards must fit in a tile.
    pub fn of(program: &Program) -> Self {
        let mut keys = IndexSet::new();
        let ty = |buffer: &usize| &program.buffers[*buffer].ty;
        let intern = |step: &Step| match &step.action {
            Action::Compute { vertex, geometry, inputs, output } => {
                let inputs: Vec<_> = inputs.iter().map(ty).collect();
                Some(
                    keys.insert_full((
                        &program.vertices[*vertex].kernel,
                        geometry.clone(),
                        inputs,
                        ty(output),
                    ))
                    .0,
                )
            }
            _ => None,
        };
        let of_step = program.steps.iter().map(intern).collect();
        let distinct =
            Vec::from_iter(keys).into_par_iter().map(|(kernel, geometry, inputs, output)| {
                Compute { kernel, geometry: &geometry, inputs: &inputs, output }.on_all_tiles()
            });
        Self { distinct: distinct.collect(), of_step }
    }
}
