//! The conversions between nn and linalg.

use ipu_mlir::{Body, Conversion, Direction, Unit};
use ipu_nn::{Error, Graph, Location};
use ipu_upstream::Function;
use std::{collections::BTreeMap, io, path};

/// The passes into and out of upstream's dialects. They are in no pipeline.
pub static CONVERSIONS: [Conversion; 2] = [
    Conversion {
        name: "convert-linalg-to-nn",
        summary: "Convert static-shape linalg, tensor, arith and math ops to nn",
        options: &[("weights", "A file to write large constants to, for the IR to refer to")],
        run: Direction::Import(import),
    },
    Conversion {
        name: "convert-nn-to-linalg",
        summary: "Lower nn ops to linalg, tensor, arith and math, with their weights inline",
        options: &[],
        run: Direction::Export(export),
    },
];

fn import(function: &Function, options: &BTreeMap<String, String>) -> Result<Graph, Error> {
    let given = options.get("weights");
    let unwritable = |error: io::Error| {
        let file = given.map_or("", String::as_str);
        Error::invalid(&Location::Unknown, format!("cannot write weights to {file:?}: {error}"))
    };
    let file = given.map(path::absolute).transpose().map_err(unwritable)?;
    let converted = ipu_linalg::to_nn::convert(function, file.as_deref())?;
    if let Some(file) = file.filter(|_| !converted.weights.is_empty()) {
        ipu_files::write(&file, &converted.weights)
            .map_err(|why| Error::invalid(&Location::Unknown, why))?;
    }
    Ok(converted.graph)
}

fn export(unit: &Unit, _: &BTreeMap<String, String>) -> Result<String, Error> {
    match &unit.body {
        Body::Graph(graph) => ipu_linalg::from_nn::lower(&unit.name, graph),
        Body::Tiles(_) => Err(Error::invalid(
            &Location::Unknown,
            "tile ops have no linalg form; give IR from before ipu-lower",
        )),
    }
}
