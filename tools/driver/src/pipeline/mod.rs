//! Every stage as a named MLIR pass.
//!
//! The passes are adapters: they read their settings, call a plain Rust crate, and
//! record that the stage is done. In the pipeline, a pass whose stage is done changes
//! nothing, so it goes on from IR of any stage.

mod check;
mod edits;
pub(crate) mod linalg;
mod planning;
mod precision;
mod remedies;
mod rewriting;
mod settings;
mod stage;

pub use check::check;
pub use ipu_precision::{Overflow, Precision, overflows, seeded_inputs};
pub use linalg::conversions;
pub use planning::{alternatives, plan_and_explain, plan_regardless};
pub use rewriting::candidates;
pub use settings::{Settings, configure, parse_bytes, set_interface, settings_for_part};
pub use stage::Stage;

use ipu_mlir::{Body, Invocation, Pass, Unit};
use ipu_nn::{Error, Graph, Location};
use ipu_rewrite::Rule;
use ipu_tile::Program;
use itertools::Itertools;
use settings::{
    BUDGET, CALIBRATION, CONFIRM, DISABLE, EFFORT, EXPLAIN, HOST_LAYOUT, MAX_NODES, MIN_COSINE,
    OUTPUTS, PIN, PRECISION, STATISTICS, TARGET, TILES,
};
use std::sync::Arc;

type Work = fn(&Body, &Settings, &Invocation) -> Result<Body, Error>;

/// The pass that reaches a stage.
pub(crate) struct Step {
    pub name: &'static str,
    summary: &'static str,
    pub options: &'static [(&'static str, &'static str)],
    pub stage: Stage,
    work: Work,
}

/// In the order of the stages that follow [`Stage::Nn`].
pub(crate) static STEPS: [Step; 6] = [
    Step {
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
        stage: Stage::Rewritten,
        work: rewriting::rewrite,
    },
    Step {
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
        stage: Stage::Precision,
        work: precision::assign,
    },
    Step {
        name: "ipu-plan",
        summary: "Choose each op's grid and layouts, and insert relayouts",
        options: &[TARGET, TILES, HOST_LAYOUT, BUDGET, EFFORT, PIN, EXPLAIN],
        stage: Stage::Planned,
        work: planning::plan,
    },
    Step {
        name: "ipu-lower",
        summary: "Lower planned nn ops to compute sets and exchanges",
        options: &[],
        stage: Stage::Tile,
        work: lower,
    },
    Step {
        name: "ipu-vertices",
        summary: "Generate each vertex, and record the size of its code",
        options: &[],
        stage: Stage::Vertices,
        work: vertices,
    },
    Step {
        name: "ipu-place",
        summary: "Give every buffer its address on every tile",
        options: &[BUDGET, EFFORT],
        stage: Stage::Placed,
        work: place,
    },
];

impl Step {
    /// `rules` are tried after our own.
    pub fn pass(&'static self, rules: Arc<[Rule]>) -> Pass {
        let run = move |units: &mut Vec<Unit>, invocation: &Invocation| {
            self.run(units, &rules, invocation)
        };
        Pass::new(self.name, self.summary, run).with_options(self.options)
    }

    fn run(
        &self,
        units: &mut [Unit],
        rules: &[Rule],
        invocation: &Invocation,
    ) -> Result<(), Error> {
        let mut options = invocation.options.clone();
        options.remove(EXPLAIN.0);
        // The module has one list of pins.
        let pins = units.iter().filter_map(|unit| unit.settings.get(Unit::OP_PINS)).join(";");
        let graphs = units.iter().filter(|_| units.len() > 1).filter_map(|it| {
            if let Body::Graph(graph) = &it.body { Some(graph.clone()) } else { None }
        });
        let (graphs, mut has_worked) = (graphs.collect_vec(), false);
        for unit in units.iter_mut() {
            unit.settings.extend((!pins.is_empty()).then(|| (Unit::OP_PINS.into(), pins.clone())));
            configure(unit, &options)?;
            let reached = Stage::of(unit)?;
            if reached >= self.stage {
                continue;
            }
            let mut settings = Settings::of(unit)?;
            settings.rewrite.more_rules = rules.into();
            settings.leave_pins_of_others(&unit.body, &graphs);
            if self.stage >= Stage::Planned {
                unit.refuse_foreign("run on tiles")?;
            } else if settings.calibration.is_some() && self.stage == Stage::Precision {
                unit.refuse_foreign("be measured")?;
            }
            if self.stage == Stage::Planned
                && reached < Stage::Precision
                && settings.narrowest() != Precision::Declared
            {
                invocation
                    .warn("ipu-precision has not run, so the precision that is set has no effect");
            }
            unit.body = (self.work)(&unit.body, &settings, invocation)?;
            if self.stage == Stage::Precision {
                precision::mark_seeded(unit, settings.narrowest() == Precision::F8, &settings);
            }
            self.stage.record(unit);
            has_worked = true;
        }
        if let Some(unit) = units.first().filter(|_| !has_worked && !invocation.is_in_pipeline) {
            invocation.warn(format!(
                "{} has nothing to do: this IR is already at the stage `{}`",
                self.name,
                Stage::of(unit)?
            ));
        }
        Ok(())
    }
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

fn lower(body: &Body, settings: &Settings, invocation: &Invocation) -> Result<Body, Error> {
    let program = ipu_nn_to_tile::lower(graph(body), &settings.target)?;
    let exchanges =
        program.steps.iter().filter(|step| matches!(step.action, ipu_tile::Action::Exchange(_)));
    invocation.count("exchanges", exchanges.count());
    invocation.count("steps", program.steps.len());
    invocation.count("loops", program.repeats.len());
    Ok(Body::Tiles(program))
}

fn vertices(body: &Body, settings: &Settings, invocation: &Invocation) -> Result<Body, Error> {
    let program = ipu_tile_to_llvm::sized(program(body)?.clone(), &settings.target)?;
    invocation.count("vertices", program.vertices.len());
    invocation.count(
        "bytes of code",
        program.vertices.iter().filter_map(|it| it.code_bytes).sum::<u32>() as usize,
    );
    Ok(Body::Tiles(program))
}

fn place(body: &Body, settings: &Settings, invocation: &Invocation) -> Result<Body, Error> {
    let placed =
        ipu_memory::place(&stage::without_old_addresses(program(body)?), settings.memory())??;
    invocation.count("buffers", placed.program.buffers.len());
    invocation.count("bytes on the fullest tile", placed.peak.all as usize);
    Ok(Body::Tiles(placed.program))
}
