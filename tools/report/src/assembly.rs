//! A kernel's assembly, and the cycles of each of its loops.

use crate::call::{self, Measured};
use crate::loops::{self, Line};
use ipu_isa::{DEFAULT_ORIGIN, Issue, Thread, disassemble};
use ipu_package::Function;
use itertools::Itertools;
use serde_json::{Value, json};
use std::collections::BTreeSet;

/// `None` if the function never calls that vertex.
pub(crate) fn of(function: Function, index: usize) -> Option<Value> {
    let package = function.package;
    let vertex = &package.vertices[index];
    let site = call::longest(package, &package.steps[function.span()], index)?;
    let measured = call::measure(package, vertex, site);
    let words = vertex.code.link(DEFAULT_ORIGIN).ok()?;
    let listing =
        disassemble(&words, DEFAULT_ORIGIN, &vertex.code.symbols, &package.target.amp_flags());

    // The listing has labels and directives too, and says where each instruction lies in a comment.
    let (mut texts, mut lines, mut rows) = (Vec::new(), Vec::new(), Vec::new());
    for row in listing.text.lines().skip(1) {
        let (text, comment) = row.split_once(" // ").unwrap_or((row, ""));
        if let Some(address) =
            comment.split(':').next().and_then(|it| u32::from_str_radix(it, 16).ok())
        {
            let word = (address - DEFAULT_ORIGIN) as usize / 4;
            let issue = Issue::decode(&words[word..]).filter(|_| !text.trim().starts_with(".word"));
            lines.push(Line { word, issue });
            rows.push(texts.len());
        }
        texts.push(text.trim_end());
    }

    let describe = |(first, body): (usize, BTreeSet<usize>)| {
        let symbols = vertex.code.symbols.iter().filter(|it| it.word as usize <= lines[first].word);
        let thread = symbols.max_by_key(|it| it.word).map_or(Thread::Supervisor, |it| it.thread);
        let body_lines = body.iter().map(|&at| &lines[at]).collect_vec();
        let run = measured.as_ref().map(|it| busiest(it, &lines[first], &body_lines));
        let turns = turns_a_trip(&body_lines).filter(|_| thread == Thread::Worker);
        json!({
            "first": rows[first],
            "rows": body.iter().map(|&at| rows[at]).collect_vec(),
            "thread": thread.to_string(),
            "cyclesATrip": turns.map(|turns| turns * package.target.workers as u64),
            "cycles": run.map(|it| it.0),
            "trips": run.map(|it| it.1),
        })
    };
    Some(json!({
        "rows": texts,
        "loops": loops::find(&lines, DEFAULT_ORIGIN).into_iter().map(describe).collect_vec(),
        "bytes": vertex.code.bytes(),
        "op": site.step.name,
        "tile": site.tile,
        "cycles": measured.as_ref().map(|it| it.cycles),
    }))
}

/// The cycles and the trips of the thread that spends longest in a loop.
fn busiest(measured: &Measured, first: &Line, body: &[&Line]) -> (u64, u64) {
    let of_threads = measured.tallies.iter().map(|tallies| {
        (body.iter().map(|line| tallies[line.word].cycles).sum(), tallies[first.word].issues)
    });
    of_threads.max().unwrap_or_default()
}

/// `None` unless every trip runs every line once: if there is a choice, a call or a loop within.
fn turns_a_trip(body: &[&Line]) -> Option<u64> {
    let issues: Vec<Issue> = body.iter().map(|line| line.issue).collect::<Option<_>>()?;
    let (_, before_last) = issues.split_last()?;
    let is_straight = |it: &Issue| !it.first().form().branches && it.repeated_bundles().is_none();
    before_last.iter().all(is_straight).then(|| issues.iter().map(|it| u64::from(it.turns())).sum())
}
