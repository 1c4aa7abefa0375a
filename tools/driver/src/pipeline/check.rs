//! The rules that need a whole module, and its target.

use crate::pipeline::{Settings, Stage, configure};
use ipu_mlir::{Body, Unit};
use ipu_nn::{Error, ErrorKind, Graph};
use ipu_tile::Program;

/// Refuses IR that is valid op by op, and yet could not run or would run wrongly.
pub fn check(unit: &Unit) -> Result<(), Error> {
    crate::pipeline::edits::check(unit)?;
    let (stage, settings) = (Stage::of(unit)?, Settings::of(unit)?);
    if stage > Stage::Precision {
        // A pin on an op may come too late.
        configure(&mut unit.clone(), &Default::default())?;
    }
    match &unit.body {
        Body::Graph(graph) if is_wholly_planned(graph) => {
            ipu_nn_to_tile::lower(graph, &settings.target).map(drop)
        }
        Body::Graph(_) => Ok(()),
        Body::Tiles(program) => {
            program.check_on(&settings.target)?;
            program.check_dataflow()?;
            program.check_addresses_on(&settings.target)?;
            if stage == Stage::Placed { check_placed(program, &settings) } else { Ok(()) }
        }
    }
}

fn is_wholly_planned(graph: &Graph) -> bool {
    graph.is_planned() && graph.outputs.iter().all(|output| graph[output.node].layout.is_some())
}

/// The package's check decides. The allocator can often say better where the fault is.
fn check_placed(program: &Program, settings: &Settings) -> Result<(), Error> {
    ipu_tile_to_package::check(program, &settings.target).map_err(|error| {
        match ipu_memory::place(program, settings.memory()) {
            Ok(Err(failure)) if failure.is_of_addresses() => {
                let located = Error::from(failure).location;
                Error { kind: ErrorKind::Invalid, location: located, ..error }
            }
            _ => error,
        }
    })
}
