//! Places a package again, with room for its machine code and its tables.
//!
//! `ipu-memory` needs the tile IR, which a package does not hold. So this states the same rules
//! from the package's steps, and offers the old addresses as hints.

use ipu_alloc::{Alias, Answer, Buffer, Elements, Problem, THOROUGH_EFFORT};
use ipu_exchange::Homes;
use ipu_isa::ADDRESS_LIMIT;
use ipu_isa::convention::TABLE_LIMIT;
use ipu_layout::MemoryClass;
use ipu_machine::ACCESS_BYTES;
use ipu_package::{Action, Needs, Package, Role};
use ipu_tile::{PerTile, Reservation, Support};
use itertools::Itertools;
use rayon::prelude::*;
use std::collections::BTreeSet;
use std::ops::Range;

const SUPPORT: [Support; 4] =
    [Support::Stacks, Support::Code, Support::ExchangePrograms, Support::Tables];

fn wide(range: &Range<u32>) -> Range<u64> {
    range.start.into()..range.end.into()
}

pub(super) fn place(package: &mut Package) -> Result<(), String> {
    package.is_overlaid = homes(package).is_overlaid;
    let (requests, apart) = requests(package);
    let ends = package.buffers.iter().map(|buffer| buffer.ty.layout.tiles());
    let bounds =
        ends.chain([0, package.target.tiles]).sorted().dedup().tuple_windows().collect_vec();
    let solve = |&(first, end): &(usize, usize)| {
        let (owners, problem) = problem(package, &requests, &apart, first..end);
        match ipu_alloc::solve(&problem, THOROUGH_EFFORT) {
            Ok(Answer::Placed(placement)) => Ok((first, owners, problem, placement.addresses)),
            _ => Err(format!(
                "the package is of version 1, and tile {first} has no room for its machine code; compile the model again"
            )),
        }
    };
    let classes: Vec<_> = bounds.par_iter().map(solve).collect();
    let classes: Vec<_> = classes.into_iter().try_collect()?;
    let table = |runs: Vec<(usize, u64)>| {
        PerTile::try_from(runs.into_iter().map(|(tile, value)| (tile, value as u32)).collect_vec())
            .map_err(|why| why.to_string())
    };
    for buffer in &mut package.buffers {
        let runs = classes.iter().filter_map(|(first, owners, _, addresses)| {
            Some((*first, addresses[SUPPORT.len() + owners.binary_search(&buffer.owner).ok()?]))
        });
        buffer.addresses = table(runs.collect())?;
    }
    let reserve = |(index, purpose): (usize, Support)| {
        let bytes = table(classes.iter().map(|it| (it.0, it.2.buffers[index].size)).collect())?;
        Ok(Reservation {
            purpose,
            bytes,
            addresses: table(classes.iter().map(|it| (it.0, it.3[index])).collect())?,
        })
    };
    package.reservations =
        SUPPORT.into_iter().enumerate().map(reserve).collect::<Result<_, String>>()?;
    Ok(())
}

fn homes(package: &Package) -> Homes {
    let with_trips = |(index, step): (usize, &ipu_package::Step)| {
        let Action::Exchange { phase, .. } = step.action else { return None };
        let repeat = package.repeats.iter().find(|it| it.steps.contains(&index));
        Some((phase, repeat.map_or(1, |it| it.trips)))
    };
    let steps = package.steps.iter().enumerate().filter_map(with_trips).collect_vec();
    let code = (0..package.target.tiles).map(|tile| package.needs(tile).code).max();
    Homes::choose(&package.phases, &steps, code.unwrap_or(0), &package.target)
}

/// A request for each buffer, of which the owners' count, and the owners that may not share an element.
fn requests(package: &Package) -> (Vec<Buffer>, BTreeSet<(usize, usize)>) {
    let (memory, owner) = (&package.target.memory, |buffer: usize| package.buffers[buffer].owner);
    let unused =
        Buffer { alignment: ACCESS_BYTES, within: Some(wide(&memory.usable)), ..Buffer::default() };
    let (mut requests, mut apart) = (vec![unused; package.buffers.len()], BTreeSet::new());
    let keep_within = |request: &mut Buffer, range: Range<u32>| {
        request.within = request
            .within
            .take()
            .map(|old| old.start.max(range.start.into())..old.end.min(range.end.into()));
    };
    let live = |request: &mut Buffer, steps: Range<usize>| {
        let (old, start, end) = (&request.live, steps.start as u64, steps.end as u64);
        request.live =
            if old.is_empty() { start..end } else { old.start.min(start)..old.end.max(end) };
    };
    for buffer in &package.buffers {
        let request = &mut requests[buffer.owner];
        request.size = request.size.max(buffer.ty.bytes_per_tile() as u64);
        if buffer.ty.layout.class == MemoryClass::Interleaved {
            keep_within(request, memory.interleaved.range.clone());
        }
    }
    package
        .weights
        .iter()
        .for_each(|it| live(&mut requests[owner(it.buffer)], 0..package.steps.len()));
    for event in package.events() {
        let ipu_package::Event::Step { index, step, .. } = event else { continue };
        let (mut reads, writes) = step.action.accesses();
        reads
            .iter()
            .chain(&writes)
            .for_each(|&it| live(&mut requests[owner(it)], index..index + 1));
        if let Action::Compute { vertex, operands, .. } = &step.action {
            match package.vertices[*vertex].role {
                Role::Product { .. } => {
                    operands.iter().for_each(|&it| {
                        requests[owner(it)].alignment = package.target.amp.alignment.into()
                    });
                    keep_within(&mut requests[owner(writes[0])], memory.interleaved.range.clone());
                }
                Role::Paced => {}
                _ => continue,
            }
            reads.truncate(1);
            operands
                .iter()
                .take(2)
                .for_each(|&it| keep_within(&mut requests[owner(it)], 0..ADDRESS_LIMIT));
        }
        let pairs = reads.iter().cartesian_product(&writes);
        apart.extend(pairs.map(|(&a, &b)| (owner(a), owner(b))).filter(|(a, b)| a != b));
    }
    // What a body uses from outside lives through the loop, but for the values that it carries.
    for repeat in &package.repeats {
        let Range { start, end } = repeat.steps.clone();
        for (id, request) in requests.iter_mut().enumerate() {
            let is_carried = repeat.carried.iter().any(|&(initial, _)| initial == id);
            if !is_carried && request.live.start < start as u64 && request.live.end > start as u64 {
                live(request, start..end);
            }
        }
        for &(initial, next) in &repeat.carried {
            live(&mut requests[initial], start..start);
            live(&mut requests[next], end..end);
        }
    }
    requests.iter_mut().filter(|it| it.live.is_empty()).for_each(|it| it.live = 0..1);
    (requests, apart)
}

/// Gives the owners that follow [`SUPPORT`] in it.
fn problem(
    package: &Package,
    requests: &[Buffer],
    apart: &BTreeSet<(usize, usize)>,
    tiles: Range<usize>,
) -> (Vec<usize>, Problem) {
    let memory = &package.target.memory;
    let here = package.buffers.iter().filter(|buffer| buffer.is_on(tiles.start));
    let owners = here.map(|buffer| buffer.owner).sorted().dedup().collect_vec();
    let index = |id: usize| Some(SUPPORT.len() + owners.binary_search(&id).ok()?);
    let request = |&id: &usize| {
        let carried = package.repeats.iter().flat_map(|it| &it.carried).find(|it| it.1 == id);
        let alias = carried.and_then(|it| Some(Alias { of: index(it.0)?, offset: 0 }));
        Buffer {
            alias,
            hint: Some(package.buffers[id].addresses.get(tiles.start).into()),
            ..requests[id].clone()
        }
    };
    let problem = Problem {
        free: vec![wide(&memory.usable)],
        elements: [&memory.executable, &memory.interleaved]
            .map(|region| Elements {
                range: wide(&region.range),
                bytes: region.element_bytes.into(),
            })
            .into(),
        buffers: support(package, tiles.clone())
            .into_iter()
            .chain(owners.iter().map(request))
            .collect(),
        apart: apart.iter().filter_map(|&(a, b)| index(a).zip(index(b))).collect(),
        ..Problem::default()
    };
    (owners, problem)
}

fn support(package: &Package, tiles: Range<usize>) -> [Buffer; 4] {
    let (memory, needs) = (&package.target.memory, tiles.map(|it| package.needs(it)).collect_vec());
    let most = |kind: fn(&Needs) -> u64| needs.iter().map(kind).fold(ACCESS_BYTES, u64::max);
    let (code, tables) = (most(|it| it.code), most(|it| it.tables));
    let fetched = code + most(|it| it.programs) + u64::from(memory.fetch_ahead_bytes);
    let element = u64::from(memory.executable.element_bytes);
    let start = u64::from(memory.usable.start).next_multiple_of(element);
    let resident = |size, pinned, within| Buffer {
        size,
        pinned,
        within: Some(wide(&within)),
        alignment: ACCESS_BYTES,
        live: 0..package.steps.len().max(1) as u64,
        ..Buffer::default()
    };
    [
        resident(memory.stack_bytes.into(), None, memory.usable.clone()),
        resident(code, Some(start), memory.executable.range.clone()),
        resident(
            fetched.next_multiple_of(element) - code,
            Some(start + code),
            memory.executable.range.clone(),
        ),
        resident(tables, None, 0..TABLE_LIMIT),
    ]
}
