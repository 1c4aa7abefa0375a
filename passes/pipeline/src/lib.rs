//! Every stage as a named MLIR pass.
//!
//! The passes are adapters: they read their settings, call a plain Rust crate, and
//! record that the stage is done. A pass whose stage is done changes nothing, so
//! the whole pipeline goes on from IR of any stage.

mod settings;
mod stage;

pub use ipu_precision::Precision;
pub use settings::{Settings, configure, parse_bytes};
pub use stage::Stage;

use ipu_mlir::{Body, Pass, Pipeline, Unit};
use ipu_nn::{Error, Graph, Location};
use ipu_npz::Arrays;
use ipu_planner::{Lack, Shortage};
use ipu_target::Target;
use ipu_tile::Program;
use settings::{
    BUDGET, CALIBRATION, DISABLE, EFFORT, HOST_LAYOUT, MAX_NODES, PRECISION, TARGET, TILES,
};
use std::collections::BTreeMap;

/// Its passes are in the order of the stages that follow [`Stage::Nn`].
pub static PIPELINE: Pipeline = Pipeline {
    name: "ipu-pipeline",
    summary: "Compile an nn function to a placed tile program",
    passes: &[
        Pass {
            name: "ipu-rewrite",
            summary: "Fold transposes and reshapes, and recover layer norm and GELU",
            options: &[DISABLE, MAX_NODES, TARGET, TILES, BUDGET],
            run: |unit, options| advance(unit, options, Stage::Rewritten, rewrite),
        },
        Pass {
            name: "ipu-precision",
            summary: "Choose each op's element type",
            options: &[PRECISION, CALIBRATION],
            run: |unit, options| advance(unit, options, Stage::Precision, precision),
        },
        Pass {
            name: "ipu-plan",
            summary: "Choose each op's grid and layouts, and insert relayouts",
            options: &[TARGET, TILES, HOST_LAYOUT, BUDGET, EFFORT],
            run: |unit, options| advance(unit, options, Stage::Planned, plan),
        },
        Pass {
            name: "ipu-lower",
            summary: "Lower planned nn ops to compute sets and exchanges",
            options: &[],
            run: |unit, options| advance(unit, options, Stage::Tile, lower),
        },
        Pass {
            name: "ipu-vertices",
            summary: "Generate each vertex, and record the size of its code",
            options: &[],
            run: |unit, options| advance(unit, options, Stage::Vertices, vertices),
        },
        Pass {
            name: "ipu-place",
            summary: "Give every buffer its address on every tile",
            options: &[BUDGET, EFFORT],
            run: |unit, options| advance(unit, options, Stage::Placed, place),
        },
    ],
};

fn advance(
    mut unit: Unit,
    options: &BTreeMap<String, String>,
    stage: Stage,
    work: fn(&Body, &Settings) -> Result<Body, Error>,
) -> Result<Unit, Error> {
    configure(&mut unit, options)?;
    if Stage::of(&unit)? < stage {
        unit.body = work(&unit.body, &Settings::of(&unit)?)?;
        stage.record(&mut unit);
    }
    Ok(unit)
}

fn graph(body: &Body) -> &Graph {
    match body {
        Body::Graph(graph) => graph,
        Body::Tiles(_) => unreachable!("a tile program is past every stage that takes a graph"),
    }
}

fn program(body: &Body) -> Result<&Program, Error> {
    match body {
        Body::Tiles(program) => Ok(program),
        Body::Graph(_) => {
            Err(Error::invalid(&Location::Unknown, "this pass needs tile ops; run ipu-lower first"))
        }
    }
}

fn rewrite(body: &Body, settings: &Settings) -> Result<Body, Error> {
    let chip = ipu_rewrite::Chip { target: &settings.target, budget: settings.budget };
    Ok(Body::Graph(ipu_rewrite::rewrite(graph(body), &settings.rewrite, chip)?.0))
}

fn precision(body: &Body, settings: &Settings) -> Result<Body, Error> {
    let graph = graph(body);
    let samples = match (settings.precision, &settings.calibration) {
        (Precision::F8, Some(path)) => {
            Arrays::read(path).and_then(|arrays| arrays.samples(graph)).map_err(|error| {
                Error::invalid(&Location::Unknown, format!("calibration: {error:#}"))
            })?
        }
        (Precision::F8, None) => {
            ipu_mlir::warn(
                "f8 scales come from seeded normal inputs, and real ones may saturate; give --calibration IN.npz",
            );
            Vec::new()
        }
        (precision, Some(_)) => {
            ipu_mlir::warn(&format!("the calibration is not used: {precision} has no scales"));
            Vec::new()
        }
        (_, None) => Vec::new(),
    };
    ipu_precision::assign_pinned(graph, settings.precision, &samples, &[]).map(Body::Graph)
}

/// Whether a plan fits is settled by placing it, never by an estimate.
fn plan(body: &Body, settings: &Settings) -> Result<Body, Error> {
    ipu_memory::check_chip(graph(body), settings.memory())?;
    let target = &settings.target;
    let shortage = |planned: &Graph| {
        let program = with_code_sizes(ipu_lower::lower(planned, target)?, target);
        let failure = ipu_memory::place(&program, settings.memory())?.err();
        Ok(failure.map(|failure| {
            let of = match (failure.is_of_code(), failure.is_over_budget()) {
                (true, _) => Lack::Code,
                (_, true) => Lack::Bytes,
                _ => Lack::Addresses,
            };
            Shortage { of, bytes: failure.bytes_short() }
        }))
    };
    let options =
        ipu_planner::Options { target, host: settings.host_layout, budget: settings.budget };
    ipu_planner::plan(graph(body), options, shortage).map(Body::Graph)
}

fn lower(body: &Body, settings: &Settings) -> Result<Body, Error> {
    ipu_lower::lower(graph(body), &settings.target).map(Body::Tiles)
}

fn vertices(body: &Body, settings: &Settings) -> Result<Body, Error> {
    Ok(Body::Tiles(with_code_sizes(program(body)?.clone(), &settings.target)))
}

fn with_code_sizes(mut program: Program, target: &Target) -> Program {
    for vertex in &mut program.vertices {
        vertex.code_bytes = Some(ipu_vertices::generate(vertex, target).bytes);
    }
    program
}

fn place(body: &Body, settings: &Settings) -> Result<Body, Error> {
    Ok(Body::Tiles(ipu_memory::place(program(body)?, settings.memory())??))
}
