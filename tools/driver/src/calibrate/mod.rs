//! Holds our code against measurements of other code on a card.
//!
//! Nothing here prices anything: a point becomes a kernel call or a planned graph,
//! and the compiler's own code gives its cycles.

mod kernels;
mod measurements;
mod plan;
mod programs;
mod report;
mod their_kernels;

pub use report::Report;

use ipu_machine::Target;
use measurements::{Point, Refusal, unsupported};
use rayon::prelude::*;
use report::{Outcome, Replay};
use their_kernels::Measured;

/// Replays each point of a measurements file, or says where the file is malformed.
pub fn calibrate(file: &[u8], target: &Target) -> Result<Report, String> {
    let points = measurements::read(file)?;
    let measured: Vec<_> = points.iter().filter_map(|point| Measured::of(point, target)).collect();
    let outcome = |point: &Point| match replay(point, &measured, target) {
        Ok(replay) => Ok(Outcome::new(point, Ok(replay))),
        Err(Refusal::Unsupported(reason)) => Ok(Outcome::new(point, Err(reason))),
        Err(Refusal::Malformed(why)) => Err(point.locate(&why)),
    };
    // Collected whole, so that the error is the first point's at any thread count.
    let outcomes: Vec<_> = points.par_iter().map(outcome).collect();
    outcomes.into_iter().collect::<Result<_, _>>().map(Report::new)
}

fn replay(point: &Point, measured: &[Measured], target: &Target) -> Result<Replay, Refusal> {
    match point.kind.as_str() {
        "kernel" => kernels::replay(point.parameters(), target),
        "exchange" => programs::replay_exchange(point.parameters(), target),
        "program" => programs::replay(point.parameters(), measured, target),
        kind => unsupported(format!("there is no replay for the kind {kind:?}")),
    }
}
