//! `ipu run` and `ipu interpret`.

use crate::agreement::Agreement;
use crate::arguments::{self, Interpret, Model, Passes, Run};
use crate::progress::Progress;
use crate::summary::Summary;
use crate::{files, model};
use anyhow::{Context, Error, Result, bail, ensure};
use ipu_mlir::{Body, Unit};
use ipu_nn::{Graph, Tensor};
use ipu_npz::Arrays;
use ipu_package::{Action, Package, Port};
use ipu_simulator::{Engine, Mode, Observer, Simulator};
use rand::{RngExt, SeedableRng};
use std::io::Write;
use std::process::ExitCode;
use std::time::Instant;

pub fn run(arguments: &Run, json: bool) -> Result<ExitCode> {
    let (progress, mut summary) = (Progress::start(), Summary::default());
    let arrays = arguments.inputs.as_deref().map(Arrays::read).transpose()?;
    let mut started = Instant::now();
    let (package, reference) = if arguments.model.is_source() {
        let mut unit = arguments
            .model
            .read(arrays.as_ref().map(Arrays::shapes).unwrap_or_default(), &progress)?;
        let graph = arguments.check.then(|| graph_of(&unit).cloned()).transpose()?;
        // A mistake in the inputs should not have to wait for the compiler.
        if let (Some(arrays), Body::Graph(graph)) = (&arrays, &unit.body) {
            arrays.select(&input_ports(graph))?;
        }
        if arguments.explain {
            unit = model::explain(unit, &arguments.passes, &progress, &mut summary)?;
        }
        let (package, settings) = model::package(unit, &arguments.passes, &progress)?;
        summary.add_seconds("compile", std::mem::replace(&mut started, Instant::now()).elapsed());
        (package, graph.map(|graph| (graph, settings.narrowest())))
    } else {
        let (package, path) =
            (read_package(&arguments.model, &arguments.passes)?, arguments.model.path.display());
        ensure!(!arguments.check, "--check needs the model, and {path} is a package");
        ensure!(!arguments.explain, "{path} is already compiled, so --explain cannot apply");
        summary.add_nothing_compiled();
        (package, None)
    };
    let inputs = arrays
        .map_or_else(|| Ok(random_inputs(&package)), |arrays| arrays.select(&package.inputs))?;

    progress.show("loading");
    let counts =
        arguments.trace.is_some() || arguments.engine == Some(arguments::Engine::Instructions);
    let engine = if counts { Engine::Instructions } else { Engine::Fast };
    let mode = Mode { engine, is_checked: arguments.checked };
    let mut simulator = Simulator::load(&package, mode).map_err(Error::msg)?;
    summary.add_seconds("load", started.elapsed());
    progress.show("simulating");
    let (mut outputs, mut times) = (Vec::new(), Vec::new());
    let mut follower = Follower { progress: &progress, traced: arguments.trace, is_aside: json };
    for _ in 0..arguments.repeat {
        let started = Instant::now();
        outputs = simulator.run_with(&inputs, &mut follower).map_err(Error::msg)?;
        times.push(started.elapsed());
        follower.traced = None;
    }
    times.sort();
    summary.add_seconds("run", times[times.len() / 2]);
    summary.add_package(&package, &simulator.timing())?;
    simulator.instructions().into_iter().for_each(|count| summary.add_instructions(count));

    if let Some((graph, precision)) = reference {
        progress.show("checking against the reference interpreter");
        let expected = ipu_reference::run(&graph, &inputs)?;
        let agreements = Agreement::require(&package.outputs, &outputs, &expected, precision)?;
        for (port, agreement) in package.outputs.iter().zip(agreements) {
            summary.add_agreement(&port.name, &agreement);
        }
    }
    let mut staged = Vec::new();
    if let Some(path) = &arguments.profile {
        let profile = ipu_simulator::profile(&package).map_err(Error::msg)?;
        staged.push(files::stage(path, |to| profile.write(to))?);
    }
    if let Some(path) = &arguments.output {
        let names = package.outputs.iter().map(|port| port.name.as_str());
        let archive = ipu_npz::archive(names.zip(&outputs))?;
        staged.push(files::stage(path, |to| to.write_all(&archive))?);
    }
    staged.into_iter().try_for_each(files::Staged::commit)?;
    drop(progress);
    warn_of_overflow(&package, &inputs, &outputs);
    summary.print(json)?;
    Ok(ExitCode::SUCCESS)
}

/// Shows a run's progress, and its trace.
struct Follower<'p> {
    progress: &'p Progress,
    traced: Option<usize>,
    /// Whether stdout is kept for JSON.
    is_aside: bool,
}

impl Observer for Follower<'_> {
    fn progress(&mut self, done: usize, all: usize) {
        self.progress.count(done, all);
    }

    fn traced_tile(&self) -> Option<usize> {
        self.traced
    }

    fn trace(&mut self, lines: &str) -> Result<(), String> {
        self.progress.suspend(|| match self.is_aside {
            true => std::io::stderr().write_all(lines.as_bytes()).map_err(|why| why.to_string()),
            false => files::print(lines).map_err(|why| format!("{why:#}")),
        })
    }
}

pub fn interpret(arguments: &Interpret, json: bool) -> Result<ExitCode> {
    let (progress, arrays) = (Progress::start(), Arrays::read(&arguments.inputs)?);
    let unit = arguments.model.read(arrays.shapes(), &progress)?;
    let graph = graph_of(&unit)?;
    progress.show("interpreting");
    let outputs = ipu_reference::run(graph, &arrays.select(&input_ports(graph))?)?;
    let names = graph.outputs.iter().map(|output| output.name.as_str());
    files::write(&arguments.output, &ipu_npz::archive(names.zip(&outputs))?)?;
    Summary::print_bare(json)?;
    Ok(ExitCode::SUCCESS)
}

fn warn_of_overflow(package: &Package, inputs: &[Tensor], outputs: &[Tensor]) {
    let is_finite = |tensor: &Tensor| {
        tensor.to_f32().iter().all(|value| value.is_finite() && value.abs() != 65504.0)
    };
    // Fused work may compute in f16 and have no buffer of it.
    let uses_f16 = package.vertices.iter().any(|vertex| vertex.definition.contains("f16"));
    let suspect = package.outputs.iter().zip(outputs).find(|(_, output)| !is_finite(output));
    if let Some((port, _)) = suspect.filter(|_| uses_f16 && inputs.iter().all(is_finite)) {
        eprintln!(
            "warning: output {:?} is at the limit of f16, or not finite. If a value passed 65,504, f16 overflowed: try --precision f32",
            port.name
        );
    }
}

fn graph_of(unit: &Unit) -> Result<&Graph> {
    match &unit.body {
        Body::Graph(graph) => Ok(graph),
        Body::Tiles(_) => {
            bail!("the reference interpreter runs nn ops, and this IR is already lowered to tiles")
        }
    }
}

fn input_ports(graph: &Graph) -> Vec<Port> {
    graph.inputs().map(|(name, id)| Port { name: name.into(), ty: graph[id].ty.clone() }).collect()
}

pub fn read_package(model: &Model, passes: &Passes) -> Result<Package> {
    let path = model.path.display();
    let package = ipu_emit::open(&files::read(&model.path)?)
        .map_err(Error::msg)
        .with_context(|| path.to_string())?;
    ensure!(
        !model.binds_shapes() && passes.given().is_empty(),
        "{path} is already compiled, so options of the compiler cannot apply"
    );
    Ok(package)
}

/// Floats are standard normal. Integers are valid rows of every table that they
/// index directly, and otherwise 0 or 1.
fn random_inputs(package: &Package) -> Vec<Tensor> {
    let rows_indexed_by = |name: &str| {
        let rows = package.steps.iter().filter_map(|step| match &step.action {
            Action::Compute { vertex, launch, operands } => {
                let call = package.launches[*launch].calls(0).first()?;
                let rows = package.vertices[*vertex].rows_looked_up(call)?;
                (package.buffers[operands[2]].name == name).then_some(rows)
            }
            _ => None,
        });
        rows.min()
    };
    let rng = &mut rand_chacha::ChaCha8Rng::seed_from_u64(0);
    let input = |Port { name, ty }: &Port| {
        if ty.dtype.is_float() {
            let values: Vec<f32> =
                rng.sample_iter(rand_distr::StandardNormal).take(ty.elements()).collect();
            return Tensor::from_f32(ty.clone(), &values);
        }
        let end = i64::from(rows_indexed_by(name).unwrap_or(2).max(1));
        Tensor::from_i64(
            ty.clone(),
            &(0..ty.elements()).map(|_| rng.random_range(0..end)).collect::<Vec<_>>(),
        )
    };
    package.inputs.iter().map(input).collect()
}
