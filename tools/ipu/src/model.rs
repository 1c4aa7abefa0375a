//! Reads a model, and takes it through the passes.

use crate::arguments::{Model, Passes};
use crate::progress::Progress;
use crate::summary::Summary;
use anyhow::{Context, Result, bail, ensure};
use ipu_mlir::{Body, Module, Unit};
use ipu_package::Package;
use ipu_pipeline::{PIPELINE, Settings, Stage};
use ipu_tile::Program;
use std::collections::BTreeMap;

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

    /// `example_shapes` bind the dimensions that the command line leaves open.
    pub fn read(
        &self,
        example_shapes: BTreeMap<String, Vec<usize>>,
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
            return Module::parse_file(&self.path)
                .and_then(|module| module.to_unit())
                .with_context(|| format!("in {path}"));
        }
        let options = ipu_onnx::Options {
            dims: self.dims.iter().cloned().collect(),
            shapes: self.shapes.iter().cloned().collect(),
            example_shapes,
        };
        let graph = ipu_onnx::import(&self.path, &options)?;
        Ok(Unit { name: "main".into(), settings: BTreeMap::new(), body: Body::Graph(graph) })
    }
}

/// Runs the passes that `unit` still needs to reach `stage`.
pub fn advance(
    mut unit: Unit,
    passes: &Passes,
    stage: Stage,
    progress: &Progress,
) -> Result<Module> {
    ipu_pipeline::configure(&mut unit, &passes.given())?;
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

/// The unit as `ipu-plan` would get it.
pub fn ready_to_plan(unit: Unit, passes: &Passes, progress: &Progress) -> Result<(Unit, Settings)> {
    ensure!(
        Stage::of(&unit)? < Stage::Planned,
        "this IR is planned already; give the model, or IR from before ipu-plan"
    );
    let unit = advance(unit, passes, Stage::Precision, progress)?.to_unit()?;
    let settings = Settings::of(&unit)?;
    Ok((unit, settings))
}

/// Plans the unit, and adds the planner's reasons to `summary`.
pub fn explain(
    unit: Unit,
    passes: &Passes,
    progress: &Progress,
    summary: &mut Summary,
) -> Result<Unit> {
    let (mut unit, _) = ready_to_plan(unit, passes, progress)?;
    progress.show("ipu-plan");
    summary.add_explanations(&ipu_pipeline::plan_and_explain(&mut unit)?);
    Ok(unit)
}

pub fn tile_program(module: &Module) -> Result<(Program, Settings)> {
    let unit = module.to_unit()?;
    let settings = Settings::of(&unit)?;
    let Body::Tiles(program) = unit.body else { bail!("the model has no outputs") };
    Ok((program, settings))
}

pub fn package(unit: Unit, passes: &Passes, progress: &Progress) -> Result<(Package, Settings)> {
    let (program, settings) = tile_program(&advance(unit, passes, Stage::Placed, progress)?)?;
    progress.show("packaging");
    Ok((ipu_emit::package(&program, &settings.target)?, settings))
}
