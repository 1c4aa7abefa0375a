//! Reads a model, and takes it through the passes.

use crate::arguments::{Model, Passes};
use crate::progress::Progress;
use crate::summary::Summary;
use crate::{dump, files};
use anyhow::{Result, bail, ensure};
use ipu_driver::pipeline::{PIPELINE, Precision, Settings, Stage};
use ipu_mlir::{Body, Module, Unit};
use ipu_nn::{Error, Graph};
use ipu_package::Package;
use ipu_tile::Program;
use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

impl Model {
    fn has_extension(&self, extensions: &[&str]) -> bool {
        self.path.extension().is_some_and(|own| {
            extensions.iter().any(|extension| own.eq_ignore_ascii_case(extension))
        })
    }

    /// Whether the file is a model. All else is taken for a package.
    pub fn is_source(&self) -> bool {
        self.has_extension(&["onnx", "mlir", "mlirbc"])
    }

    pub fn binds_shapes(&self) -> bool {
        !self.dims.is_empty() || !self.shapes.is_empty()
    }

    /// One with nothing bound.
    pub fn at(path: &Path) -> Self {
        Self { path: path.into(), dims: Vec::new(), shapes: Vec::new(), weights: None }
    }

    /// `example_shapes` bind the dimensions that the command line leaves open.
    pub fn read(
        &self,
        example_shapes: BTreeMap<String, Vec<usize>>,
        progress: &Progress,
    ) -> Result<Unit> {
        self.read_dumping(example_shapes, &[], progress)
    }

    /// With the values called `dumps` as further outputs, unless the IR is past having any added.
    pub fn read_dumping(
        &self,
        example_shapes: BTreeMap<String, Vec<usize>>,
        dumps: &[String],
        progress: &Progress,
    ) -> Result<Unit> {
        self.read_with((example_shapes, dumps), || files::unnamed().map(Some), progress)
    }

    /// For IR that goes to `output`, and so cannot refer to a file that ends with this process.
    pub fn read_for_ir(&self, output: Option<&Path>, progress: &Progress) -> Result<Unit> {
        let is_shared =
            output.zip(self.weights.as_deref()).is_some_and(|(a, b)| ipu_files::is_same(a, b));
        ensure!(!is_shared, "--weights and -o name the same file");
        self.read_with((BTreeMap::new(), &[]), || Ok(None), progress)
    }

    fn read_with(
        &self,
        (example_shapes, dumps): (BTreeMap<String, Vec<usize>>, &[String]),
        default_weights: fn() -> Result<Option<PathBuf>>,
        progress: &Progress,
    ) -> Result<Unit> {
        let path = self.path.display();
        progress.show(format!("reading {path}"));
        ensure!(
            self.is_source(),
            "{path} is not a model: its name must end in .onnx, .mlir or .mlirbc"
        );
        if !self.has_extension(&["onnx"]) {
            ensure!(
                !self.binds_shapes(),
                "the shapes in {path} are fixed: --dim and --shape are for ONNX models"
            );
            return self
                .read_mlir(default_weights)
                .and_then(|unit| dump::with_outputs(unit, dumps))
                .map_err(|error| {
                    let names_file = error.to_string().starts_with(&format!("{path}:"));
                    if names_file { error } else { error.context(format!("in {path}")) }
                });
        }
        ensure!(self.weights.is_none(), "the weights stay in {path}: --weights is for linalg");
        let options = ipu_onnx_to_nn::Options {
            dims: self.dims.iter().cloned().collect(),
            shapes: self.shapes.iter().cloned().collect(),
            example_shapes,
            also_outputs: dumps.into(),
        };
        let (graph, interface) = ipu_onnx_to_nn::import_with_interface(&self.path, &options)?;
        let mut unit =
            Unit { name: "main".into(), settings: BTreeMap::new(), body: Body::Graph(graph) };
        ipu_driver::pipeline::set_interface(&mut unit, &interface);
        Ok(unit)
    }

    fn read_mlir(&self, default_weights: fn() -> Result<Option<PathBuf>>) -> Result<Unit> {
        let file = match &self.weights {
            Some(file) if ipu_files::is_same(file, &self.path) => {
                bail!("--weights would overwrite it")
            }
            Some(file) => Some(std::path::absolute(file)?),
            None => default_weights()?,
        };
        let mut weights = Vec::new();
        let unit = Module::parse_file(&self.path)?.import(|function| {
            let converted = ipu_linalg::to_nn::convert(function, file.as_deref())?;
            weights = converted.weights;
            Ok(converted.graph)
        })?;
        if let Some(file) = file.filter(|_| !weights.is_empty()) {
            files::write(&file, &weights)?;
        }
        ipu_driver::pipeline::check(&unit)?;
        Ok(unit)
    }
}

/// Runs the passes that `unit` still needs to reach `stage`.
pub fn advance(
    mut unit: Unit,
    passes: &Passes,
    stage: Stage,
    progress: &Progress,
) -> Result<Module> {
    ipu_driver::pipeline::configure(&mut unit, &passes.given())?;
    let reached = Stage::of(&unit)?;
    // A program with no vertex has nothing to tell these two apart.
    ensure!(
        reached <= stage || (reached, stage) == (Stage::Vertices, Stage::Tile),
        "the IR is at the stage `{reached}`, which is past `{stage}`"
    );
    let mut module = Module::from_unit(&unit)?;
    for pass in PIPELINE.passes.iter().take(stage as usize).skip(reached as usize) {
        progress.show(pass.name);
        module.run(pass.name)?;
    }
    Ok(module)
}

fn ensure_unplanned(unit: &Unit) -> Result<()> {
    ensure!(
        Stage::of(unit)? < Stage::Planned,
        "this IR is planned already; give the model, or IR from before ipu-plan"
    );
    Ok(())
}

/// The unit as `ipu-plan` would get it.
pub fn ready_to_plan(unit: Unit, passes: &Passes, progress: &Progress) -> Result<Unit> {
    ensure_unplanned(&unit)?;
    Ok(advance(unit, passes, Stage::Precision, progress)?.to_unit()?)
}

/// The graphs that `ipu-plan` may get, whatever the budget.
pub fn candidates(
    mut unit: Unit,
    passes: &Passes,
) -> Result<(Vec<Result<Graph, Error>>, Settings)> {
    ensure_unplanned(&unit)?;
    ipu_driver::pipeline::configure(&mut unit, &passes.given())?;
    Ok((ipu_driver::pipeline::candidates(&unit)?, Settings::of(&unit)?))
}

/// Plans the unit, and adds the planner's reasons to `summary`.
pub fn explain(
    unit: Unit,
    passes: &Passes,
    progress: &Progress,
    summary: &mut Summary,
) -> Result<Unit> {
    let mut unit = ready_to_plan(unit, passes, progress)?;
    progress.show("ipu-plan");
    summary.add_explanations(&ipu_driver::pipeline::plan_and_explain(&mut unit)?);
    Ok(unit)
}

pub fn tile_program(module: &Module) -> Result<(Program, Settings)> {
    let unit = module.to_unit()?;
    let settings = Settings::of(&unit)?;
    let Body::Tiles(program) = unit.body else { bail!("the model has no outputs") };
    Ok((program, settings))
}

/// A package, and what only its compiler knows.
pub struct Compiled {
    pub package: Package,
    pub settings: Settings,
    /// See [`ipu_tile_to_package::labels`].
    pub labels: HashMap<String, String>,
}

pub fn package(unit: Unit, passes: &Passes, progress: &Progress) -> Result<Compiled> {
    let (program, settings) = tile_program(&advance(unit, passes, Stage::Placed, progress)?)?;
    progress.show("packaging");
    let package = Package {
        interface: settings.interface.clone(),
        ..ipu_tile_to_package::package(&program, &settings.target)?
    };
    Ok(Compiled { package, settings, labels: ipu_tile_to_package::labels(&program) })
}

/// For a job whose result is kept.
pub fn ensure_calibrated(settings: &Settings) -> Result<()> {
    ensure!(
        !settings.has_seeded_scales,
        "these f8 scales come from made-up inputs, and real ones may not fit them; compile the model with --calibration IN.npz, or leave out -o for the figures alone"
    );
    Ok(())
}

/// If the unit needs samples and has none, gives it the file that `samples` names.
pub fn calibrate_on(
    unit: &mut Unit,
    passes: &Passes,
    samples: impl FnOnce(&Unit) -> Result<PathBuf>,
) -> Result<()> {
    ipu_driver::pipeline::configure(unit, &passes.given())?;
    let settings = Settings::of(unit)?;
    let needs_samples = settings.is_auto || settings.narrowest() == Precision::F8;
    if needs_samples && settings.calibration.is_none() && Stage::of(unit)? < Stage::Precision {
        let precision =
            if settings.is_auto { "auto".into() } else { settings.precision.to_string() };
        let options = [
            ("precision".into(), precision),
            ("calibration".into(), samples(unit)?.display().to_string()),
        ];
        ipu_driver::pipeline::configure(unit, &options.into())?;
    }
    Ok(())
}

/// To try options on.
pub fn empty_unit() -> Unit {
    Unit {
        name: String::new(),
        settings: Default::default(),
        body: Body::Graph(Default::default()),
    }
}

/// Fails for tile IR.
pub fn graph_of(unit: &Unit) -> Result<&Graph> {
    match &unit.body {
        Body::Graph(graph) => Ok(graph),
        Body::Tiles(_) => {
            bail!("the reference interpreter runs nn ops, and this IR is already lowered to tiles")
        }
    }
}

/// The graph as `ipu-rewrite` leaves it.
pub fn rewritten(unit: &Unit, passes: &Passes, progress: &Progress) -> Result<Graph> {
    let stage = Stage::of(unit)?.max(Stage::Rewritten);
    graph_of(&advance(unit.clone(), passes, stage, progress)?.to_unit()?).cloned()
}
