//! Every stage as a named MLIR pass.
//!
//! The passes are adapters: they read their settings, call a plain Rust crate, and
//! record that the stage is done. A pass whose stage is done changes nothing, so
//! the whole pipeline goes on from IR of any stage.

mod planning;
mod settings;
mod stage;

pub use ipu_precision::Precision;
pub use planning::{frontier, plan_and_explain, plan_regardless};
pub use settings::{Settings, configure, parse_bytes};
pub use stage::Stage;

use ipu_mlir::{Body, Pass, Pipeline, Unit};
use ipu_nn::{Error, Graph, Location};
use ipu_npz::Arrays;
use ipu_tile::Program;
use settings::{
    BUDGET, CALIBRATION, DISABLE, EFFORT, HOST_LAYOUT, MAX_NODES, PIN, PRECISION, TARGET, TILES,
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
            options: &[PRECISION, CALIBRATION, PIN],
            run: |unit, options| advance(unit, options, Stage::Precision, precision),
        },
        Pass {
            name: "ipu-plan",
            summary: "Choose each op's grid and layouts, and insert relayouts",
            options: &[TARGET, TILES, HOST_LAYOUT, BUDGET, EFFORT, PIN],
            run: |unit, options| advance(unit, options, Stage::Planned, planning::plan),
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
    let pins_f8 = settings.precision_pins.iter().any(|(_, pinned)| *pinned == Precision::F8);
    let narrowest = if pins_f8 { Precision::F8 } else { settings.precision };
    let samples = match (narrowest, &settings.calibration) {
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
    ipu_precision::assign_pinned(graph, settings.precision, &samples, &settings.precision_pins)
        .map(Body::Graph)
}

fn lower(body: &Body, settings: &Settings) -> Result<Body, Error> {
    ipu_lower::lower(graph(body), &settings.target).map(Body::Tiles)
}

fn vertices(body: &Body, settings: &Settings) -> Result<Body, Error> {
    let mut program = program(body)?.clone();
    for vertex in &mut program.vertices {
        vertex.code_bytes = Some(ipu_vertices::generate(vertex, &settings.target).bytes);
    }
    Ok(Body::Tiles(program))
}

fn place(body: &Body, settings: &Settings) -> Result<Body, Error> {
    Ok(Body::Tiles(ipu_memory::place(program(body)?, settings.memory())??.program))
}
