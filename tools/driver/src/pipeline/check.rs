//! The rules that need a whole module, and its target.

use crate::pipeline::{Settings, Stage, configure, linked};
use ipu_mlir::{Body, Unit};
use ipu_nn::{Error, ErrorKind, Graph};
use ipu_tile::Program;

/// Refuses IR that is valid op by op, and yet could not run or would run wrongly.
pub fn check(units: &[Unit]) -> Result<(), Error> {
    units.iter().try_for_each(check_function)?;
    let (lowered, Some(first)) = (units.iter().map(|it| (&*it.name, &it.body)), units.first())
    else {
        return Ok(());
    };
    if units.iter().any(|it| matches!(it.body, Body::Graph(_))) {
        return Ok(());
    }
    let (program, is_placed) =
        (linked(lowered)?.program, |unit| Stage::of(unit) == Ok(Stage::Placed));
    if units.iter().all(is_placed) { check_placed(&program, &Settings::of(first)?) } else { Ok(()) }
}

fn check_function(unit: &Unit) -> Result<(), Error> {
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
            program.check_addresses_on(&settings.target)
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
