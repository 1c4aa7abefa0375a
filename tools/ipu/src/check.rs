//! `ipu run --check`.

use crate::agreement::{Agreement, narrowest};
use crate::arguments::{Model, Run};
use crate::departure::{self, Departure};
use crate::model::{self, graph_of};
use crate::progress::Progress;
use crate::run::Subject;
use crate::summary::Summary;
use anyhow::{Context, Result, ensure};
use ipu_mlir::Unit;
use ipu_nn::{Graph, Tensor};
use ipu_package::{Package, Port};
use itertools::{Itertools, izip};
use std::path::Path;

/// Compares the outputs with the interpreter's. Gives the message if they differ.
pub fn check(
    arguments: &Run,
    subject: &Subject,
    (inputs, outputs): (&[Tensor], &[Tensor]),
    progress: &Progress,
    summary: &mut Summary,
) -> Result<Option<String>> {
    let package = &subject.package;
    let source = match &arguments.source {
        Some(path) => source_of(package, path, &arguments.dump, progress)?,
        None => subject.unit.clone().context("there is no model to check against")?,
    };
    progress.show("checking against the reference interpreter");
    let graph = graph_of(&source)?;
    let expected = ipu_reference::run(graph, inputs)?;
    let mut first_wrong = None;
    for (output, found, expected) in izip!(&graph.outputs, outputs, &expected) {
        let agreement = Agreement::between(found, expected);
        summary.add_agreement(&output.name, &agreement);
        if first_wrong.is_none() && !agreement.is_within(narrowest(package)) {
            let op = graph[output.node].location.label().unwrap_or(output.name.clone());
            first_wrong = Some(Departure::at_output(op, found, expected));
        }
    }
    let (Some(at_output), Err(error)) =
        (first_wrong, Agreement::require(package, outputs, &expected))
    else {
        return Ok(None);
    };
    // A rewritten graph explains what buffers hold, unless the rewrite is what went wrong.
    let is_sound = |graph: &Graph| {
        ipu_reference::run(graph, inputs)
            .is_ok_and(|it| Agreement::require(package, &it, &expected).is_ok())
    };
    let rewritten = rewritten_forms(arguments, &source, progress).into_iter().filter(is_sound);
    let graphs = [graph.clone()].into_iter().chain(rewritten).dedup().collect_vec();
    progress.show("finding the first op that departs");
    let departure =
        departure::first((package, &subject.labels), &graphs, inputs)?.unwrap_or(at_output);
    summary.add_finding("departure", departure.to_json());
    Ok(Some(format!("{error}\n{departure}")))
}

/// A package does not say which precision its rewrites were for.
fn rewritten_forms(arguments: &Run, source: &Unit, progress: &Progress) -> Vec<Graph> {
    let form = |precision: Option<&str>| {
        let mut unit = source.clone();
        ipu_driver::pipeline::configure(
            &mut unit,
            &precision.map(|it| ("precision".into(), it.into())).into_iter().collect(),
        )
        .ok()?;
        model::rewritten(&unit, &arguments.passes, progress).ok()
    };
    let precisions =
        if arguments.source.is_some() { &[None, Some("f16"), Some("f8")][..] } else { &[None] };
    precisions.iter().filter_map(|&precision| form(precision)).collect()
}

/// The model at `path`, with the package's shapes.
fn source_of(
    package: &Package,
    path: &Path,
    dumps: &[String],
    progress: &Progress,
) -> Result<Unit> {
    let shapes = package.inputs.iter().map(|port| (port.name.clone(), port.ty.shape.clone()));
    let empty = package.interface.inputs.iter().map(|it| (it.name.clone(), it.shape.clone()));
    let is_output = |name: &&String| package.outputs.iter().any(|port| port.name == **name);
    let dumps = dumps.iter().filter(is_output).cloned().collect_vec();
    let unit = Model::at(path).read_dumping(shapes.chain(empty).collect(), &dumps, progress)?;
    let graph = graph_of(&unit)?;
    let outputs = graph
        .outputs
        .iter()
        .map(|it| Port { name: it.name.clone(), ty: graph[it.node].ty.clone() });
    let describe =
        |ports: &[Port]| ports.iter().map(|it| format!("{:?}: {}", it.name, it.ty)).join(", ");
    for (role, own, ours) in [
        ("inputs", crate::inputs::ports(graph), &package.inputs),
        ("outputs", outputs.collect(), &package.outputs),
    ] {
        ensure!(
            own.iter().map(|it| &it.ty).eq(ours.iter().map(|it| &it.ty)),
            "{} is not the source: its {role} are {}, and not {}",
            path.display(),
            describe(&own),
            describe(ours)
        );
    }
    Ok(unit)
}
