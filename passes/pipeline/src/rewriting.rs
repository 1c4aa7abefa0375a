//! What `ipu-rewrite` does, and what it tells the user.

use crate::Settings;
use ipu_mlir::Body;
use ipu_nn::Error;
use ipu_rewrite::{Chip, Stop};

pub(crate) fn rewrite(body: &Body, settings: &Settings) -> Result<Body, Error> {
    let chip = Chip::whole(&settings.target);
    let (graph, report) = ipu_rewrite::rewrite(crate::graph(body), &settings.rewrite, chip)?;
    if settings.statistics {
        ipu_mlir::inform(&report.to_string());
    } else if report.stop != Stop::Saturated {
        ipu_mlir::warn(&format!("rewriting {}, so some rewrites may be missing", report.stop));
    }
    Ok(Body::Graph(graph))
}
