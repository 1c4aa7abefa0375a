//! The conversions between nn and linalg.

use ipu_mlir::{Body, Options, Pass, Unit};
use ipu_nn::{Error, Graph, Location};
use ipu_upstream::Function;
use std::path::{self, Path};

fn invalid(message: impl Into<String>) -> Error {
    Error::invalid(&Location::Unknown, message)
}

/// The passes into and out of upstream's dialects. They are in no pipeline.
pub fn conversions() -> [Pass; 2] {
    let import = |functions: &[Function], options: &Options| {
        import(functions, options.get("weights").map(Path::new))
    };
    [
        Pass::import(
            "convert-linalg-to-nn",
            "Convert static-shape linalg, tensor, arith and math ops to nn",
            import,
        )
        .with_options(&[("weights", "A file to write large constants to, for the IR to refer to")]),
        Pass::export(
            "convert-nn-to-linalg",
            "Lower nn ops to linalg, tensor, arith and math, with their weights inline",
            export,
        ),
    ]
}

/// The large constants of all the functions go to one file.
pub(crate) fn import(functions: &[Function], file: Option<&Path>) -> Result<Vec<Graph>, Error> {
    let absolute = |file| {
        path::absolute(file)
            .map_err(|why| invalid(format!("cannot write weights to {file:?}: {why}")))
    };
    let (file, mut weights) = (file.map(absolute).transpose()?, Vec::new());
    let graphs =
        functions.iter().map(|it| ipu_linalg::to_nn::convert(it, file.as_deref(), &mut weights));
    let graphs = graphs.collect::<Result<_, _>>()?;
    if let Some(file) = file.filter(|_| !weights.is_empty()) {
        ipu_files::write(&file, &weights).map_err(invalid)?;
    }
    Ok(graphs)
}

fn export(units: &[Unit]) -> Result<String, Error> {
    let [unit] = units else {
        return Err(invalid("convert-nn-to-linalg takes a module of one function"));
    };
    unit.refuse_foreign("be converted")?;
    if let Some((name, _)) = unit.states().first() {
        return Err(invalid(format!("the state @{name} has no linalg form")));
    }
    match &unit.body {
        Body::Graph(graph) => ipu_linalg::from_nn::lower(&unit.name, graph),
        Body::Tiles(_) => {
            Err(invalid("tile ops have no linalg form; give IR from before ipu-lower"))
        }
    }
}
