//! From a function to a package, and to what explains one.

use crate::call::arguments;
use crate::error::{Error, Result, require};
use crate::pipeline::{self, Precision, Settings, Stage};
use crate::{Compiler, only_unit};
use ipu_mlir::{Body, Invocation, Module, Unit};
use ipu_nn::{Graph, Tensor};
use ipu_package::Package;
use ipu_plan::Explanation;
use ipu_simulator::States;
use ipu_tile::Program;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

/// A package, and what only its compiler knows.
pub struct Compiled {
    /// All that a run needs.
    pub package: Package,
    /// `None` for a package that was read from a file.
    pub origin: Option<Origin>,
}

/// How a package was made.
pub struct Origin {
    /// What it was compiled from, and by.
    pub(crate) units: Vec<Unit>,
    pub(crate) compiler: Compiler,
    /// With their defaults filled in.
    pub settings: Settings,
    /// See [`ipu_tile_to_package::labels`].
    pub(crate) labels: HashMap<String, String>,
}

impl Origin {
    /// What a function of the package was compiled from.
    pub(crate) fn unit(&self, name: &str) -> Option<&Unit> {
        self.units.iter().find(|unit| unit.name == name)
    }
}

impl From<Package> for Compiled {
    fn from(package: Package) -> Self {
        Self { package, origin: None }
    }
}

impl Compiled {
    /// What a pin calls the op that the package has this name for.
    pub(crate) fn label<'a>(&'a self, op: &'a str) -> &'a str {
        self.origin.as_ref().and_then(|it| it.labels.get(op)).map_or(op, String::as_str)
    }

    /// Fails if its results are good for figures alone.
    pub fn require_calibrated(&self) -> Result<()> {
        self.origin.iter().try_for_each(|origin| require_calibrated(&origin.settings))
    }

    /// Writes the package whole, or not at all.
    pub fn save(&self, path: &Path) -> Result<()> {
        self.require_calibrated()?;
        ipu_files::stage(path, |to| self.package.write(to))
            .and_then(ipu_files::Staged::commit)
            .map_err(Error::File)
    }
}

pub(crate) fn require_calibrated(settings: &Settings) -> Result<()> {
    require!(
        !settings.has_seeded_scales,
        "these f8 scales come from made-up inputs, and real ones may not fit them; compile the model with --calibration IN.npz, or leave out -o for the figures alone"
    );
    Ok(())
}

/// Fails for tile IR.
pub fn graph_of(unit: &Unit) -> Result<&Graph> {
    match &unit.body {
        Body::Graph(graph) => Ok(graph),
        Body::Tiles(_) => Err(Error::invalid(
            "the reference interpreter runs nn ops, and this IR is already lowered to tiles",
        )),
    }
}

/// The functions of a module that has been lowered, as one program.
pub fn tile_program(module: &Module) -> Result<(Program, Settings)> {
    let units = module.to_units()?;
    require!(units.iter().all(|it| matches!(it.body, Body::Tiles(_))), "the model has no outputs");
    let program = pipeline::linked(units.iter().map(|it| (&*it.name, &it.body)))?.program;
    Ok((program, Settings::of(&units[0])?))
}

fn require_unplanned(unit: &Unit) -> Result<()> {
    require!(
        Stage::of(unit)? < Stage::Planned,
        "this IR is planned already; give the model, or IR from before ipu-plan"
    );
    Ok(())
}

impl Compiler {
    /// Runs every pass that is still needed. Several functions make one package, and share its weights and states.
    pub fn compile(&self, units: impl Into<Vec<Unit>>) -> Result<Compiled> {
        let units = units.into();
        self.packaged(units.clone(), units)
    }

    /// The same, with the planner's reasons.
    pub fn compile_and_explain(&self, unit: Unit) -> Result<(Compiled, Vec<Explanation>)> {
        let (planned, explanations) = self.explain(unit.clone())?;
        Ok((self.packaged(planned.into(), unit.into())?, explanations))
    }

    fn packaged(&self, start: Vec<Unit>, units: Vec<Unit>) -> Result<Compiled> {
        let (program, settings) = tile_program(&self.advance(start, Stage::Placed)?)?;
        self.listener.activity("packaging");
        let package = Package {
            interface: settings.interface.clone(),
            ..ipu_tile_to_package::package(&program, &settings.target)?
        };
        let origin = Origin {
            units,
            compiler: self.clone(),
            settings,
            labels: ipu_tile_to_package::labels(&program),
        };
        Ok(Compiled { package, origin: Some(origin) })
    }

    pub(crate) fn ready_to_plan(&self, unit: Unit) -> Result<Unit> {
        require_unplanned(&unit)?;
        self.ready_for_next(unit, Stage::Precision)
    }

    /// Plans the function, and says why each op runs as it does.
    pub fn explain(&self, unit: Unit) -> Result<(Unit, Vec<Explanation>)> {
        let mut unit = self.ready_to_plan(unit)?;
        self.listener.activity("ipu-plan");
        let explanations = pipeline::plan_and_explain(&mut unit)?;
        Ok((unit, explanations))
    }

    /// Its tile program, with no addresses yet. If no plan fits, that of the closest.
    pub fn closest_program(&self, mut unit: Unit) -> Result<(Program, Settings)> {
        if Stage::of(&unit)? < Stage::Planned {
            unit = self.ready_to_plan(unit)?;
            self.listener.activity("finding the closest plan");
            pipeline::plan_regardless(&mut unit)?;
        }
        let stage = Stage::of(&unit)?.max(Stage::Vertices);
        tile_program(&self.advance(unit, stage)?)
    }

    /// The graphs that `ipu-plan` may get, whatever the budget. [`pipeline::alternatives`] searches them.
    pub fn candidates(
        &self,
        mut unit: Unit,
    ) -> Result<(Vec<Result<Graph, ipu_nn::Error>>, Settings)> {
        require_unplanned(&unit)?;
        if self.has_pass_between(Stage::Nn..Stage::Planned) {
            unit = self.ready_to_plan(unit)?;
        }
        self.configure(&mut unit)?;
        let invocation = Invocation::default();
        let graphs = pipeline::candidates(&unit, &self.rules, &invocation);
        self.tell(&invocation);
        Ok((graphs?, Settings::of(&unit)?))
    }

    /// If the unit needs samples and has none, gives it the file that `samples` names.
    pub fn calibrate_on(
        &self,
        unit: &mut Unit,
        samples: impl FnOnce() -> Result<PathBuf>,
    ) -> Result<()> {
        self.configure(unit)?;
        let settings = Settings::of(unit)?;
        let needs_samples = settings.is_auto || settings.narrowest() == Precision::F8;
        if needs_samples && settings.calibration.is_none() && Stage::of(unit)? < Stage::Precision {
            let precision =
                if settings.is_auto { "auto".into() } else { settings.precision.to_string() };
            let options = [
                ("precision".into(), precision),
                ("calibration".into(), samples()?.display().to_string()),
            ];
            pipeline::configure(unit, &options.into())?;
        }
        Ok(())
    }

    /// The graph as `ipu-rewrite` leaves it.
    pub(crate) fn rewritten(&self, unit: &Unit) -> Result<Graph> {
        let stage = Stage::of(unit)?.max(Stage::Rewritten);
        graph_of(&only_unit(&self.advance(unit.clone(), stage)?)?).cloned()
    }
}

/// Runs a function on the reference interpreter, and updates `states`. One that is not there is zeros.
pub fn interpret(unit: &Unit, inputs: &[Tensor], states: &mut States) -> Result<Vec<Tensor>> {
    require_calibrated(&Settings::of(unit)?)?;
    let graph = graph_of(unit)?;
    let mut outputs = Vec::new();
    for (output, value) in
        graph.outputs.iter().zip(ipu_reference::run(graph, &arguments(graph, inputs, states))?)
    {
        match output.state() {
            Some(name) => _ = states.insert(name.into(), value),
            None => outputs.push(value),
        }
    }
    Ok(outputs)
}
