//! What lies where on each tile, and when. A step here is an event of the run, so loops are unrolled.

use crate::layers::Names;
use crate::steps::{Step, trips};
use crate::{Failure, LeftOut, Suspect};
use ipu_machine::Target;
use ipu_package::{Event, Package};
use ipu_tile::PerTile;
use itertools::Itertools;
use serde::Serialize;
use std::ops::Range;

#[derive(Serialize)]
pub(crate) struct Memory {
    steps: Vec<Step>,
    blocks: Vec<Block>,
    /// For each run of tiles that hold the same: its first tile, its peak, and the step of that.
    peaks: Vec<(usize, u64, usize)>,
}

/// Pairs of a first tile, and the value that holds from it on.
type Runs = Vec<(usize, u64)>;

#[derive(Serialize)]
struct Block {
    name: String,
    role: &'static str,
    /// Its type and layout.
    detail: String,
    tiles: Range<usize>,
    addresses: Runs,
    bytes: Runs,
    lives: Vec<Life>,
    /// Whether it found no room on the tile that fails.
    #[serde(rename = "isLeftOut")]
    is_left_out: bool,
}

#[derive(Serialize)]
struct Life {
    start: usize,
    end: usize,
    /// In a loop's later trip, if that has a name of its own for the block.
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
}

impl From<Range<usize>> for Life {
    fn from(Range { start, end }: Range<usize>) -> Self {
        Self { start, end, name: None }
    }
}

fn runs(table: &PerTile) -> Runs {
    table.runs().iter().map(|&(tile, value)| (tile, value.into())).collect()
}

impl Memory {
    pub fn of(
        package: &Package,
        events: &[Event],
        steps: Vec<Step>,
        names: &Names,
        left_out: &[LeftOut],
    ) -> Self {
        let always = || vec![Life::from(0..events.len())];
        let trips = trips(events);
        let named = |name: &str, life: Range<usize>| Life {
            name: trips[life.start].and_then(|trip| names.in_trip(name, trip)),
            ..life.into()
        };
        let reserved = package.reservations.iter().map(|reservation| Block {
            name: reservation.purpose.to_string().replace('_', " "),
            role: "support",
            detail: String::new(),
            tiles: 0..package.target.tiles,
            addresses: runs(&reservation.addresses),
            bytes: runs(&reservation.bytes),
            lives: always(),
            is_left_out: left_out
                .iter()
                .any(|it| it.support == Some(reservation.purpose.to_string())),
        });
        let mut is_written = vec![false; package.buffers.len()];
        for buffer in package.steps.iter().flat_map(|step| step.action.accesses().1) {
            is_written[package.buffers[buffer].owner] = true;
        }
        let buffers = package.buffers.iter().zip(is_written).zip(lives(package, events));
        // Another function's weights are there too.
        let is_resident = |id: usize| package.weights.iter().any(|it| it.buffer == id);
        let is_state = |id: usize| package.states.iter().any(|it| it.1 == id);
        let used =
            buffers.enumerate().filter(|(id, (_, lives))| !lives.is_empty() || is_resident(*id));
        let tensors = used.map(|(id, ((buffer, is_written), lives))| Block {
            name: buffer.name.clone(),
            role: if is_written || is_state(id) { "activation" } else { "weight" },
            detail: format!("{}, {}", buffer.ty.tensor, buffer.ty.layout),
            tiles: 0..buffer.ty.layout.tiles(),
            addresses: runs(&buffer.addresses),
            bytes: vec![(0, buffer.ty.bytes_per_tile() as u64)],
            lives: match is_written && !is_state(id) {
                true => lives.into_iter().map(|life| named(&buffer.name, life)).collect(),
                false => always(),
            },
            is_left_out: left_out.iter().any(|it| it.buffer == Some(id)),
        });
        Self::new(steps, reserved.chain(tensors).collect(), package.target.tiles)
    }

    /// With no addresses to show, the buffers that are in each other's way lie end to end.
    /// What found no room is on top.
    pub fn of_suspects(failure: &Failure, target: &Target) -> Self {
        let mut top = u64::from(target.memory.usable.start);
        let is_left_out =
            |suspect: &Suspect| failure.left_out.iter().any(|it| it.index == suspect.index);
        let blocks =
            failure.buffers.iter().rev().sorted_by_key(|it| is_left_out(it)).map(|suspect| {
                let address = top;
                top = top.saturating_add(suspect.size);
                Block {
                    name: suspect.name.clone(),
                    role: "buffer",
                    detail: String::new(),
                    tiles: failure.tile.map_or(0..target.tiles, |tile| tile..tile + 1),
                    addresses: vec![(0, address)],
                    bytes: vec![(0, suspect.size)],
                    lives: vec![suspect.live.clone().into()],
                    is_left_out: is_left_out(suspect),
                }
            });
        let count = failure.buffers.iter().map(|it| it.live.end).fold(failure.step + 1, usize::max);
        let mut steps = (0..count).map(|number| Step { number, ..Step::default() }).collect_vec();
        steps[failure.step].op = failure.op.clone().unwrap_or_default();
        Self::new(steps, blocks.collect(), target.tiles)
    }

    fn new(steps: Vec<Step>, blocks: Vec<Block>, tiles: usize) -> Self {
        let changes_at = |block: &Block| {
            let sizes = block.bytes.iter().map(|run| run.0);
            sizes.chain([block.tiles.start, block.tiles.end]).collect_vec()
        };
        let firsts =
            blocks.iter().flat_map(changes_at).filter(|&tile| tile < tiles).sorted().dedup();
        let peak = |tile: usize| {
            let mut changes = vec![0; steps.len() + 1];
            for block in blocks.iter().filter(|block| block.tiles.contains(&tile)) {
                let bytes = block.bytes.iter().rfind(|run| run.0 <= tile).map_or(0, |run| run.1);
                for life in &block.lives {
                    changes[life.start] += i128::from(bytes);
                    changes[life.end] -= i128::from(bytes);
                }
            }
            let (mut held, mut most) = (0, (tile, 0, 0));
            for (step, change) in changes.into_iter().enumerate() {
                held += change;
                if held > most.1.into() {
                    most = (tile, held as u64, step);
                }
            }
            most
        };
        let peaks = firsts.map(peak).collect();
        Self { steps, blocks, peaks }
    }
}

/// For each buffer that owns its bytes, the steps from each first use of its contents to the last.
fn lives(package: &Package, events: &[Event]) -> Vec<Vec<Range<usize>>> {
    let mut past = vec![Vec::new(); package.buffers.len()];
    let mut present: Vec<Option<Range<usize>>> = vec![None; package.buffers.len()];
    let mut scratch = Vec::new();
    for (time, event) in events.iter().enumerate() {
        let used = match *event {
            Event::Trip { repeat, trip: 0 } => {
                scratch = package.scratch_of(repeat);
                Vec::new()
            }
            // Of all that the last trip made, only the carried values are left.
            Event::Trip { repeat, .. } => {
                let (initial, next): (Vec<_>, Vec<_>) = repeat.carried.iter().copied().unzip();
                for buffer in next {
                    present[buffer].iter_mut().for_each(|life| life.end = time);
                }
                for &buffer in scratch.iter().chain(&initial) {
                    past[buffer].extend(present[buffer].take());
                }
                initial
            }
            Event::Step { ref step, .. } => <[_; 2]>::from(step.action.accesses()).concat(),
        };
        for buffer in used {
            present[package.buffers[buffer].owner].get_or_insert(time..time).end = time + 1;
        }
    }
    past.iter_mut().zip(present).for_each(|(past, last)| past.extend(last));
    past
}
