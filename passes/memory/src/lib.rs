//! Gives every buffer its address on every tile.
//!
//! This crate turns a tile program into one allocation problem for each class of
//! tiles, and the answers back into addresses. `ipu-alloc` does the solving.

mod chip;
mod failure;
mod problem;
mod support;

pub use chip::check_chip;
pub use failure::Failure;
pub use ipu_alloc::DEFAULT_EFFORT;
pub use support::SupportBytes;

use indexmap::IndexSet;
use ipu_alloc::{Answer, Placement, Problem};
use ipu_exchange::Phases;
use ipu_machine::Target;
use ipu_nn::{Error, Location};
use ipu_tile::{Launches, PerTile, Program, Reservation, Storage};
use problem::{Class, Demands, SUPPORT};
use rayon::prelude::*;
use serde::Serialize;
use std::collections::HashMap;

/// The machine to place a program on, and the limits.
#[derive(Clone, Copy)]
pub struct Options<'a> {
    /// It gives the sizes of code.
    pub back_end: &'a dyn ipu_costs::BackEnd,
    /// It gives the memory map and the bank rules.
    pub target: &'a Target,
    /// The most bytes that a tile may hold at once, support included.
    pub budget: u64,
    /// How long the allocator may search, in its own units of work.
    pub effort: u64,
}

/// The most bytes that one tile holds at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Peak {
    /// The sum of the other two.
    pub all: u64,
    /// Buffers, each counted as its largest shard.
    pub tensors: u64,
    /// Stacks, code and exchange programs.
    pub support: u64,
}

/// A program with addresses and reservations, and the lists that sized those.
pub struct Placed {
    /// Every buffer that owns its bytes has its addresses.
    pub program: Program,
    /// Of the fullest tile.
    pub peak: Peak,
    /// The calls of its compute steps.
    pub launches: Launches,
    /// The schedules of its exchanges.
    pub phases: Phases,
    /// For each of those, whether its programs are overlaid.
    pub is_overlaid: Vec<bool>,
}

/// The placed program or, inside `Ok`, why there is no room.
/// Its vertices must have their sizes.
pub fn place(program: &Program, options: Options) -> Result<Result<Placed, Box<Failure>>, Error> {
    let demands = Demands::of(program, (options.back_end, options.target))?;
    let classes = demands.classes();
    Ok(solve_all((program, &demands.support), &classes, options)?.map(|placements| {
        let addresses: Vec<_> = placements.into_iter().map(|it| it.addresses).collect();
        placed(program, &classes, &addresses, demands).expect("every shard has been placed")
    }))
}

/// A picture of a program that may not fit: what finds no room lies past the end of memory.
/// `None` if some shard is larger than a tile.
pub fn best_attempt(
    program: &Program,
    Options { back_end, target, effort, .. }: Options,
) -> Result<Option<Placed>, Error> {
    let demands = Demands::of(program, (back_end, target))?;
    let classes = demands.classes();
    if demands.listed.is_none() {
        return Ok(None);
    }
    let attempt = |Class { problem, .. }: &Class| {
        Ok(ipu_alloc::best_attempt(problem, &solve(problem, effort)?))
    };
    let addresses: Vec<_> = classes.par_iter().map(attempt).collect::<Result<_, Error>>()?;
    Ok(placed(program, &classes, &addresses, demands))
}

fn placed(
    program: &Program,
    classes: &[Class],
    addresses: &[Vec<u64>],
    demands: Demands,
) -> Option<Placed> {
    let (launches, phases) = demands.listed?;
    let placements = classes.iter().zip(addresses.iter().map(Vec::as_slice));
    let program = with_addresses(program, &Vec::from_iter(placements));
    let fullest = classes.iter().rev().max_by_key(|class| class.peak).expect("there is a tile");
    let support = fullest.problem.buffers[..SUPPORT.len()].iter().map(|it| it.size).sum();
    let peak = Peak { all: fullest.peak, tensors: fullest.peak - support, support };
    Some(Placed { program, peak, launches, phases, is_overlaid: demands.support.is_overlaid })
}

fn solve(problem: &Problem, effort: u64) -> Result<Answer, Error> {
    ipu_alloc::solve(problem, effort)
        .map_err(|error| Error::invalid(&Location::Unknown, error.to_string()))
}

/// A placement for each class.
fn solve_all(
    program: (&Program, &SupportBytes),
    classes: &[Class],
    options: Options,
) -> Result<Result<Vec<Placement>, Box<Failure>>, Error> {
    let solve = |problem: &Problem| solve(problem, options.effort);

    // These two need no search, and the tile that is furthest over is the one to explain.
    let most_code = classes
        .iter()
        .rev()
        .max_by_key(|class| class.code_over)
        .filter(|class| class.code_over > 0);
    let fullest = classes
        .iter()
        .rev()
        .max_by_key(|class| class.peak)
        .filter(|class| class.peak > options.budget);
    let hopeless = (most_code.map(|class| (class, failure::code_alone(&class.problem, options))))
        .or(fullest.map(|class| (class, failure::within_budget(&class.problem, options))));
    if let Some((class, problem)) = hopeless {
        return Ok(Err(Failure::of_class(program, class, &problem, &solve(&problem)?, options)));
    }
    let problems: IndexSet<_> = classes.iter().map(|class| &class.problem).collect();
    let answers: HashMap<_, _> = Vec::from_iter(problems)
        .into_par_iter()
        .map(|problem| Ok((problem, solve(problem)?)))
        .collect::<Result<_, Error>>()?;
    let placement = |class: &Class| match &answers[&class.problem] {
        Answer::Placed(placement) => Ok(placement.clone()),
        answer => Err(Failure::of_class(program, class, &class.problem, answer, options)),
    };
    Ok(classes.iter().map(placement).collect())
}

/// The problem of one tile, whether or not it can be solved.
pub fn problem_of(
    program: &Program,
    Options { back_end, target, .. }: Options,
    tile: usize,
) -> Result<Problem, Error> {
    let class = Demands::of(program, (back_end, target))?
        .classes()
        .into_iter()
        .find(|class| class.tiles.contains(&tile));
    let missing = || {
        Error::invalid(
            &Location::Unknown,
            format!("there is no tile {tile}: the last is {}", target.tiles - 1),
        )
    };
    class.map(|class| class.problem).ok_or_else(missing)
}

fn with_addresses(program: &Program, placements: &[(&Class, &[u64])]) -> Program {
    let table = |value: &dyn Fn(&Class, &[u64]) -> Option<u64>| {
        let runs = placements.iter().filter_map(|(class, addresses)| {
            Some((class.tiles.start, value(class, addresses)? as u32))
        });
        PerTile::try_from(runs.collect::<Vec<_>>())
            .expect("every buffer is on tile 0, and the classes rise")
    };
    let mut placed = program.clone();
    for (id, buffer) in placed.buffers.iter_mut().enumerate() {
        if let Storage::Own(addresses) = &mut buffer.storage {
            *addresses = Some(table(&|class, addresses| {
                Some(addresses[SUPPORT.len() + class.buffers.binary_search(&id).ok()?])
            }));
        }
    }
    let reserve = |(index, purpose)| Reservation {
        purpose,
        bytes: table(&|class, _| Some(class.problem.buffers[index as usize].size)),
        addresses: table(&|_, addresses| Some(addresses[index as usize])),
    };
    placed.reservations = (0u8..).zip(SUPPORT).map(reserve).collect();
    placed
}
