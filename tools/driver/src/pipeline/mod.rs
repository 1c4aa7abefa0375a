//! Every stage as a named MLIR pass.
//!
//! The passes are adapters: they read their settings, call a plain Rust crate, and
//! record that the stage is done. A pass whose stage is done changes nothing, so
//! the whole pipeline goes on from IR of any stage.

mod check;
mod edits;
mod linalg;
mod planning;
mod precision;
mod remedies;
mod rewriting;
mod settings;
mod stage;

pub use check::check;
pub use ipu_precision::{Overflow, Precision, overflows, seeded_inputs};
pub use ipu_rewrite::listing as list_rewrites;
pub use linalg::CONVERSIONS;
pub use planning::{alternatives, plan_and_explain, plan_regardless};
pub use rewriting::candidates;
pub use settings::{Settings, configure, parse_bytes, set_interface, settings_for_part};
pub use stage::Stage;

use ipu_mlir::{Body, Pass, Pipeline, Unit};
use ipu_nn::{Error, Graph, Location};
use ipu_tile::Program;
use settings::{
    BUDGET, CALIBRATION, CONFIRM, DISABLE, EFFORT, HOST_LAYOUT, MAX_NODES, MIN_COSINE, OUTPUTS,
    PIN, PRECISION, STATISTICS, TARGET, TILES,
};
use std::collections::BTreeMap;

/// Its passes are in the order of the stages that follow [`Stage::Nn`].
pub static PIPELINE: Pipeline = Pipeline {
    name: "ipu-pipeline",
    summary: "Compile an nn function to a placed tile program",
    passes: &[
        Pass {
            name: "ipu-rewrite",
            summary: "Recover norms, GELUs and attention, and fold movement and scales away",
            options: &[
                DISABLE,
                MAX_NODES,
                STATISTICS,
                CONFIRM,
                TARGET,
                TILES,
                PIN,
                PRECISION,
                CALIBRATION,
                MIN_COSINE,
                OUTPUTS,
                HOST_LAYOUT,
                BUDGET,
                EFFORT,
            ],
            run: |unit, options| advance(unit, options, Stage::Rewritten, rewriting::rewrite),
        },
        Pass {
            name: "ipu-precision",
            summary: "Choose each op's element type",
            options: &[
                PRECISION,
                CALIBRATION,
                MIN_COSINE,
                OUTPUTS,
                PIN,
                TARGET,
                TILES,
                HOST_LAYOUT,
                BUDGET,
                EFFORT,
            ],
            run: |unit, options| advance(unit, options, Stage::Precision, precision::assign),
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
        let settings = Settings::of(&unit)?;
        unit.body = work(&unit.body, &settings)?;
        if stage == Stage::Precision {
            precision::mark_seeded(&mut unit, settings.narrowest() == Precision::F8, &settings);
        }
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

fn lower(body: &Body, settings: &Settings) -> Result<Body, Error> {
    ipu_nn_to_tile::lower(graph(body), &settings.target).map(Body::Tiles)
}

fn vertices(body: &Body, settings: &Settings) -> Result<Body, Error> {
    ipu_tile_to_llvm::sized(program(body)?.clone(), &settings.target).map(Body::Tiles)
}

fn place(body: &Body, settings: &Settings) -> Result<Body, Error> {
    let program = stage::without_old_addresses(program(body)?);
    Ok(Body::Tiles(ipu_memory::place(&program, settings.memory())??.program))
}
