//! Remedies for a model that does not fit. Each is offered only after a plan has been found with it.

use crate::pipeline::planning::frontier;
use crate::pipeline::{Precision, Settings};
use ipu_machine::Target;
use ipu_nn::{Error, ErrorKind, Graph};
use itertools::Itertools;
use serde_json::Value;

pub(crate) fn with_remedies(error: Error, graph: &Graph, settings: &Settings) -> Error {
    if error.kind != ErrorKind::DoesNotFit {
        return error;
    }
    let fits = |graph: &Graph, settings: &Settings| {
        frontier(graph, settings)
            .and_then(|mut it| it.fastest(settings.budget))
            .is_ok_and(|it| it.is_ok())
    };
    let (target, mut remedies) = (&settings.target, Vec::new());
    if !settings.pins.is_empty() && fits(graph, &Settings { pins: Vec::new(), ..settings.clone() })
    {
        let pins = settings.pins.iter().map(|pin| format!("`{pin}`")).join(", ");
        remedies.push(format!("it fits without the pins: {pins}"));
    }
    let all_tiles = target.tiles + target.spare_tiles;
    let whole = Target { tiles: all_tiles, spare_tiles: 0, ..target.clone() };
    if target.spare_tiles > 0 && fits(graph, &Settings { target: whole, ..settings.clone() }) {
        remedies.push(format!("it fits with --tiles {all_tiles}"));
    }
    let how = (Precision::F16, target.tiles);
    let narrow = || ipu_precision::assign_pinned(graph, how, &[], &settings.precision_pins);
    if settings.precision <= Precision::F32
        && narrow().is_ok_and(|it| it != *graph && fits(&it, settings))
    {
        remedies.push("it fits with --precision f16".into());
    } else if target.has_f8 && settings.precision < Precision::F8 {
        let narrower = ipu_precision::sized_for_f8(graph, target.tiles, &settings.precision_pins);
        if narrower.is_ok_and(|it| {
            it.nodes().iter().any(|node| node.ty.dtype.is_f8()) && fits(&it, settings)
        }) {
            remedies.push("it fits with --precision f8".into());
        }
    }
    with_decoder_remedy(remedies.into_iter().fold(error, offering), graph)
}

pub(crate) fn with_decoder_remedy(error: Error, graph: &Graph) -> Error {
    match graph.states().next() {
        Some(_) => {
            offering(error, "a decoder needs less with a smaller --context or --chunk".into())
        }
        None => error,
    }
}

pub(crate) fn offering(error: Error, remedy: String) -> Error {
    let mut report = error.report.as_deref().and_then(|it| serde_json::from_str::<Value>(it).ok());
    if let Some(advice) = report.as_mut().and_then(|report| report["advice"].as_array_mut()) {
        advice.insert(0, remedy.clone().into());
    }
    let message = format!("{}\n{remedy}", error.message.trim_end());
    Error { message, report: report.map(|it| it.to_string().into()), ..error }
}
