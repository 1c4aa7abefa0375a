//! The fast engine's exchange, which copies each transfer's bytes.
//!
//! Where it can, a tile sends as soon as it has computed and receives just before it computes
//! again, so that the host visits it once between two barriers. The bytes wait in an outbox
//! meanwhile. A large exchange goes straight from tile to tile, since that needs no room.

mod route;
mod watch;

pub(crate) use watch::watch;

use crate::addresses::{Addresses, Shards};
use crate::tile::{Tile, indices};
use ipu_engine::prefetch;
use ipu_package::{Action, Package, Step};
use rayon::prelude::*;
use route::Route;
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;
use std::sync::{Mutex, OnceLock, PoisonError};

/// A larger one would not stay in the host's cache.
const MOST_OUTBOX_BYTES: usize = 12 << 20;

/// A step, its phase, and the source and the destination of each move.
pub(crate) type Named<'s> = (&'s Step, usize, &'s [(usize, usize)]);

pub(crate) fn named(step: &Step) -> Option<Named<'_>> {
    let Action::Exchange { phase, moves } = &step.action else { return None };
    Some((step, *phase, moves))
}

fn located(step: &Step, tile: usize, why: &str) -> String {
    format!("{:?}, on tile {tile}: {why}", step.name)
}

/// What is worked out once, when an exchange first needs it.
pub(crate) struct Routes {
    phases: Vec<OnceLock<Phase>>,
    /// By its phase and its place there, each move and its two buffers whose addresses have been checked.
    sound: Mutex<FxHashSet<[usize; 4]>>,
}

struct Phase {
    /// For each move, with where each tile's bytes start in the outbox.
    routes: Vec<(Route, Vec<usize>)>,
    /// Where those of all its moves start, and then the outbox's size.
    starts: Vec<usize>,
}

/// One that is ready to run.
pub(crate) struct Exchange<'e> {
    phase: &'e Phase,
    /// The source and the destination of each move.
    ends: Vec<[&'e Shards; 2]>,
}

/// The inboxes that one thread has put together in this exchange, for their other holders to copy.
#[derive(Default)]
pub(crate) struct Received {
    bytes: Vec<u8>,
    used: usize,
    /// By move and inbox.
    starts: FxHashMap<(usize, u32), usize>,
}

impl Received {
    pub fn clear(&mut self) {
        self.used = 0;
        self.starts.clear();
    }
}

impl Phase {
    fn of(package: &Package, phase: usize) -> Self {
        let (tiles, moves) = (package.target.tiles, package.phases[phase].moves());
        let mut routes: Vec<_> =
            moves.iter().map(|it| (Route::of(it, tiles), Vec::new())).collect();
        let (mut starts, mut end) = (vec![0], 0);
        for tile in 0..tiles {
            for (route, places) in &mut routes {
                places.push(end);
                end += route.sent[tile].len();
            }
            starts.push(end);
        }
        Self { routes, starts }
    }
}

impl Routes {
    pub fn new(package: &Package) -> Self {
        let phases = package.phases.iter().map(|_| OnceLock::new()).collect();
        Self { phases, sound: Mutex::default() }
    }

    pub fn exchange<'e>(
        &'e self,
        (package, addresses): (&Package, &'e Addresses),
        (step, number, moves): Named,
        tiles: &[Tile],
    ) -> Result<Exchange<'e>, String> {
        let phase = self.phases[number].get_or_init(|| Phase::of(package, number));
        let mut sound = self.sound.lock().unwrap_or_else(PoisonError::into_inner);
        for (place, ((route, _), &(from, to))) in phase.routes.iter().zip(moves).enumerate() {
            if sound.contains(&[number, place, from, to]) {
                continue;
            }
            for (tile, (sent, inbox)) in tiles.iter().zip(route.sent.iter().zip(&route.inbox_of)) {
                let held = |buffer, takes_part: bool| match takes_part {
                    true => tile.range_of(package, buffer),
                    false => Ok(0..0),
                };
                let (source, target) = (held(from, !sent.is_empty())?, held(to, inbox.is_some())?);
                if source.start < target.end && target.start < source.end {
                    return Err(located(
                        step,
                        tile.number,
                        "an exchange overwrites its own source",
                    ));
                }
            }
            sound.insert([number, place, from, to]);
        }
        let ends = moves.iter().map(|&(from, to)| [from, to].map(|it| addresses.of_buffer(it)));
        Ok(Exchange { phase, ends: ends.collect() })
    }
}

impl Exchange<'_> {
    pub fn suits_an_outbox(&self) -> bool {
        self.outbox_of(0..self.phase.starts.len() - 1).len() <= MOST_OUTBOX_BYTES
    }

    /// The part of the outbox that these tiles fill.
    pub fn outbox_of(&self, tiles: Range<usize>) -> Range<usize> {
        self.phase.starts[tiles.start]..self.phase.starts[tiles.end]
    }

    /// Prefetches what says where these tiles send from.
    pub fn prefetch_senders(&self, tiles: Range<usize>) {
        prefetch(&self.phase.starts[tiles.clone()]);
        for ((route, _), [from, _]) in self.phase.routes.iter().zip(&self.ends) {
            prefetch(&route.sent[tiles.clone()]);
            prefetch(&from.starts[tiles.clone()]);
        }
    }

    /// The same for where they receive.
    pub fn prefetch_receivers(&self, tiles: Range<usize>) {
        for ((route, _), [_, to]) in self.phase.routes.iter().zip(&self.ends) {
            prefetch(&route.inbox_of[tiles.clone()]);
            prefetch(&to.starts[tiles.clone()]);
        }
    }

    /// Fills the tile's own part of the outbox.
    pub fn send(&self, tile: &Tile, mut outbox: &mut [u8]) {
        for ((route, _), [from, _]) in self.phase.routes.iter().zip(&self.ends) {
            let sent = indices(&route.sent[tile.number]);
            if let (1.., Some(part)) = (sent.len(), outbox.split_off_mut(..sent.len())) {
                part.copy_from_slice(&tile.memory[from.starts[tile.number] as usize..][sent]);
            }
        }
    }

    /// From the whole outbox, once all tiles have sent.
    pub fn receive(&self, tile: &mut Tile, outbox: &[u8], received: &mut Received) {
        for (nth, ((route, places), [_, to])) in
            self.phase.routes.iter().zip(&self.ends).enumerate()
        {
            let Some(place) = route.inbox_of[tile.number] else { continue };
            let (inbox, sent) = (route.inbox(place), |it: usize| &outbox[places[it]..]);
            let shard = &mut tile.memory[to.starts[tile.number] as usize..];
            let Some(last) = inbox.filled.last() else {
                inbox.receive(sent, shard);
                continue;
            };
            let Received { bytes, used, starts } = received;
            let start = *starts.entry((nth, place)).or_insert_with(|| {
                let start = std::mem::replace(used, *used + last.end as usize);
                bytes.resize(bytes.len().max(*used), 0);
                inbox.receive(sent, &mut bytes[start..]);
                start
            });
            inbox.share(&bytes[start..], shard);
        }
    }

    /// All of it at once, with no outbox.
    pub fn run(&self, tiles: &mut [Tile]) {
        for ((route, _), [from, to]) in self.phase.routes.iter().zip(&self.ends) {
            let (mut sources, mut targets) = (Vec::new(), Vec::new());
            for tile in tiles.iter_mut() {
                let (number, sent) = (tile.number, indices(&route.sent[tile.number]));
                let (source, target) = (from.starts[number] as usize, to.starts[number] as usize);
                let Some(inbox) = route.inbox_of[number] else {
                    sources.push(tile.memory.get(source..).map_or(&[][..], |it| &it[sent]));
                    continue;
                };
                let (below, shard) = tile.memory.split_at_mut(target);
                let (shard, source) = match source.checked_sub(target) {
                    _ if sent.is_empty() => (shard, &mut [][..]),
                    Some(apart) => shard.split_at_mut(apart),
                    None => (shard, &mut below[source..]),
                };
                sources.push(&source[sent]);
                targets.push((inbox, shard));
            }
            targets.sort_by_key(|it| it.0);
            targets.par_chunk_by_mut(|a, b| a.0 == b.0).for_each(|holders| {
                let [(place, first), others @ ..] = holders else { return };
                let (inbox, sent) = (route.inbox(*place), |it: usize| sources[it]);
                inbox.receive(sent, first);
                for (_, other) in others {
                    match inbox.filled.is_empty() {
                        true => inbox.receive(sent, other),
                        false => inbox.share(first, other),
                    }
                }
            });
        }
    }
}
