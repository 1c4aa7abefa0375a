//! Captures from osmarks/ipu-stack. They leave its memory map unsaid, so it is here.

use super::ReadError;
use crate::problem::{Buffer, Elements, Problem};
use crate::validate::{InvalidProblem, LIMIT};
use itertools::Itertools;
use serde::Deserialize;
use std::collections::HashMap;
use std::ops::Range;

const REGION_0: Range<u64> = 0x4c000..0x80000;
const REGION_1: Range<u64> = 0x80000..0xe8000;
/// Host traffic uses these addresses, so nothing that is live at entry or exit may.
const HOST_WINDOW: Range<u64> = 0x50000..0x58000;
const MAX_LAYERS: u64 = 1 << 12;

#[derive(Deserialize)]
struct Tile {
    tile: Option<u64>,
    ranges: Vec<(u64, u64)>,
    #[serde(default)]
    interleaved_offset: u64,
    requests: Vec<Request>,
}

#[derive(Deserialize)]
struct Request {
    class: Class,
    region1_stride: Option<u64>,
    lifetime: Lifetime,
    bytes: u64,
    alignment: u64,
    /// Each member's id and offset.
    assignments: Vec<(u64, u64)>,
    conflicts: Vec<u64>,
}

#[derive(Deserialize)]
enum Class {
    Ipu21Standard,
    Ipu21Interleaved,
}

/// Both ends are included.
#[derive(Deserialize)]
struct Lifetime {
    first: u32,
    last: u32,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Failure {
    tile: Option<u64>,
    bytes: u64,
    free_ranges: Vec<(u64, u64)>,
    alignment: u64,
    lifetime: String,
    tensor: Tensor,
}

#[derive(Deserialize)]
struct Tensor {
    layers: u64,
}

fn memory(free: &[(u64, u64)]) -> Result<Problem, InvalidProblem> {
    if let Some((start, _)) = free.iter().find(|(start, _)| *start < HOST_WINDOW.start) {
        return Err(InvalidProblem(format!("a range starts at {start:#x}, below the host window")));
    }
    Ok(Problem {
        free: free.iter().map(|&(start, end)| start..end).collect(),
        boundaries: free.iter().map(|&(start, _)| start).chain([REGION_1.start]).collect(),
        elements: vec![
            Elements { range: REGION_0, bytes: 16 << 10 },
            Elements { range: REGION_1, bytes: 32 << 10 },
        ],
        ..Problem::default()
    })
}

pub(super) fn read_tile(text: &str) -> Result<(Option<u64>, Problem), ReadError> {
    let Tile { tile, ranges, interleaved_offset, requests } = serde_json::from_str(text)?;
    if interleaved_offset != 0 || requests.iter().any(|request| request.region1_stride.is_some()) {
        let message = "`interleaved_offset` must be 0 and every `region1_stride` null";
        return Err(InvalidProblem(message.into()).into());
    }
    let mut problem = memory(&ranges)?;
    let mut owners = HashMap::new();
    for (index, request) in requests.iter().enumerate() {
        problem.buffers.push(buffer(index, request));
        for &(member, _) in &request.assignments {
            if owners.insert(member, index).is_some() {
                return Err(InvalidProblem(format!("member {member} is assigned twice")).into());
            }
        }
    }
    for (index, request) in requests.iter().enumerate() {
        for member in &request.conflicts {
            let unknown = || format!("request {index} conflicts with unknown member {member}");
            let other = *owners.get(member).ok_or_else(|| InvalidProblem(unknown()))?;
            problem.apart.push((index.min(other), index.max(other)));
        }
    }
    problem.apart = problem.apart.into_iter().sorted().dedup().collect();
    Ok((tile, problem))
}

fn buffer(index: usize, request: &Request) -> Buffer {
    let Lifetime { first, last } = request.lifetime;
    let lowest = match request.class {
        Class::Ipu21Interleaved => Some(REGION_1.start),
        Class::Ipu21Standard => (first == 0 || last == u32::MAX).then_some(HOST_WINDOW.end),
    };
    Buffer {
        name: match request.assignments[..] {
            [] => format!("request {index}"),
            [(id, _)] => id.to_string(),
            [(id, _), ref others @ ..] => format!("{id} and {} more", others.len()),
        },
        size: request.bytes,
        alignment: request.alignment,
        live: u64::from(first)..u64::from(last) + 1,
        within: lowest.map(|lowest| lowest..LIMIT),
        ..Buffer::default()
    }
}

pub(super) fn read_failures(text: &str) -> Result<Vec<(Option<u64>, Problem)>, ReadError> {
    let failures: Vec<Failure> = serde_json::from_str(text)?;
    if failures.is_empty() {
        return Err(InvalidProblem("the list of problems is empty".into()).into());
    }
    failures.iter().map(|failure| Ok((failure.tile, run(failure)?))).collect()
}

fn run(failure: &Failure) -> Result<Problem, InvalidProblem> {
    let Failure { bytes, alignment, ref lifetime, tensor: Tensor { layers }, .. } = *failure;
    if lifetime != "whole program" {
        return Err(InvalidProblem(format!("`lifetime` is `{lifetime}`, not `whole program`")));
    }
    if !(1..=MAX_LAYERS).contains(&layers) || !bytes.is_multiple_of(layers) {
        let message =
            format!("{bytes} bytes do not make {layers} equal layers (at most {MAX_LAYERS})");
        return Err(InvalidProblem(message));
    }
    let shard = |layer| Buffer {
        name: format!("layer {layer}"),
        size: bytes / layers,
        alignment,
        within: Some(HOST_WINDOW.end..LIMIT),
        ..Buffer::default()
    };
    let buffers = (0..layers).map(shard).collect_vec();
    let runs = vec![(0..buffers.len()).collect()];
    Ok(Problem { buffers, runs, ..memory(&failure.free_ranges)? })
}
