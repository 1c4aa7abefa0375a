//! Gives a replayed plan the times of the kernels that ran, in the place of ours.

use crate::calibrate::kernels::{self, SAMPLING_CYCLES};
use crate::calibrate::measurements::{Parameters, Point, Refusal};
use ipu_machine::Target;
use ipu_package::{Action, Package, Role, Vertex};

/// A kernel's time on the card, beside ours for the same work.
pub(crate) struct Measured<'p> {
    op: &'p str,
    version: Option<&'p str>,
    theirs: u64,
    ours: u64,
}

impl<'p> Measured<'p> {
    /// `None` unless it is an f16 kernel that we can replay.
    pub fn of(point: &'p Point, target: &Target) -> Option<Self> {
        let given = point.parameters();
        given.assume("precision", "f16").ok().filter(|()| point.kind == "kernel")?;
        Some(Self {
            op: given.get("op").ok()?,
            version: given.optional("kernel_version").ok()?,
            theirs: point.cycles.get(),
            ours: kernels::replay(given, target).ok()?.cycles,
        })
    }
}

fn op_of(vertex: &Vertex) -> Option<&'static str> {
    match vertex.role {
        Role::Product { .. } => Some("gemm"),
        _ if vertex.definition.starts_with("sum") => Some("reduce"),
        _ => vertex.definition.contains("gelu").then_some("gelu"),
    }
}

/// Each call is scaled as the nearest measurement of the plan's version of its kernel is. If there
/// is none, it keeps our time, and pays for being profiled as they all were.
pub(crate) fn substitute(
    package: &mut Package,
    plan: Parameters,
    measured: &[Measured],
) -> Result<(), Refusal> {
    let mut is_done = vec![false; package.launches.len()];
    for step in &package.steps {
        let Action::Compute { vertex, launch, .. } = step.action else { continue };
        if std::mem::replace(&mut is_done[launch], true) {
            continue;
        }
        let op = op_of(&package.vertices[vertex]);
        let version: Option<&str> =
            op.map(|op| plan.optional(&format!("{op}_kernel"))).transpose()?.flatten();
        let alike = measured
            .iter()
            .filter(|it| Some(it.op) == op && (version.is_none() || it.version == version));
        for calls in &mut package.launches[launch].variants {
            let ours = calls.iter().map(|call| call.cycles).sum::<u64>() + SAMPLING_CYCLES;
            let nearest = alike.clone().min_by_key(|it| it.ours.abs_diff(ours));
            let factor = nearest.map_or(1.0, |it| it.theirs as f64 / it.ours as f64);
            for (index, call) in calls.iter_mut().enumerate() {
                for cycles in [&mut call.cycles, &mut call.slow_cycles] {
                    *cycles = ((*cycles + if index == 0 { SAMPLING_CYCLES } else { 0 }) as f64
                        * factor) as u64;
                }
            }
        }
    }
    Ok(())
}
