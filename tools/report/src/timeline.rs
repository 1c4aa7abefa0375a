//! A profile, small enough for a page. Loops and like layers repeat their phases' lengths,
//! which are kept once, and waiting is what is left between the phases.

use indexmap::IndexSet;
use ipu_profile::{Kind, Phase, Profile};
use itertools::{Itertools, izip};
use serde_json::{Value, json};

pub(crate) fn of(profile: &Profile) -> Value {
    let phases = profile.phases();
    let (mut lengths, mut starts) = (vec![Vec::new(); phases.len()], vec![0; phases.len()]);
    for sample in profile.samples().iter().filter(|it| profile.phase_of(it).kind != Kind::Waiting) {
        let (row, tile) = (&mut lengths[sample.phase as usize], sample.tile as usize);
        row.resize(row.len().max(tile + 1), 0);
        row[tile] = sample.cycles;
        starts[sample.phase as usize] = sample.start;
    }
    let mut rows = IndexSet::new();
    let describe = |(number, phase, row, start): (usize, &Phase, Vec<u32>, u64)| {
        json!({
            "number": number,
            "kernel": phase.kernel,
            "definition": phase.definition,
            "op": phase.op,
            "trip": phase.trip,
            "step": phase.event,
            "barrier": (phase.kind == Kind::Exchange).then_some(start),
            "row": rows.insert_full(row).0,
        })
    };
    let busy = izip!(0.., phases, lengths, starts).filter(|(_, _, row, _)| !row.is_empty());
    let phases = busy.map(describe).collect_vec();
    let critical =
        profile.critical_path().into_iter().map(|it| [it.start, it.end(), it.tile.into()]);
    json!({ "phases": phases, "rows": Vec::from_iter(rows), "critical": critical.collect_vec() })
}
