//! Has the tiles that make the same calls make them together, from one recording.

use crate::calls::{Compute, job};
use crate::tile::{Tile, indices};
use crate::workers::Worker;
use ipu_engine::{Bases, Lane, MOST_OPERANDS, Processor, REPLAY_LANES, Recording};
use ipu_isa::convention::{Binding, CALL_SITE_BYTES};
use ipu_tensor::Support;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::collections::BTreeMap;
use std::hash::Hash;
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

/// The most tiles that run together: one for each bit of a set.
pub(crate) const MOST_TOGETHER: usize = 64;
/// A recording takes as long as the calls of about so many tiles,
const LEAST_TO_RECORD: usize = 12;
/// and a replay as long as those of so many.
const LEAST_TO_REPLAY: usize = 3;

type Scales = SmallVec<[i8; 4]>;
/// A step, its operands, the f8 scales, and a group's tiles.
type Occasion = (usize, SmallVec<[usize; 6]>, Scales, Range<usize>);
/// One for each call, or none if a call cannot be recorded.
type Recorded = Option<Arc<[Recording]>>;
/// Recordings, each with a bit for every tile of a group that has a lane in its replay.
type Parties = Arc<[(Arc<[Recording]>, u64)]>;

/// What is made when it is first needed, by one thread while others wait.
struct Cache<K, V>(Mutex<FxHashMap<K, Arc<OnceLock<V>>>>);

impl<K, V> Default for Cache<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash, V: Clone> Cache<K, V> {
    fn get(&self, key: K, make: impl FnOnce() -> V) -> V {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let entry = all.entry(key).or_default().clone();
        drop(all);
        entry.get_or_init(make).clone()
    }
}

/// None of this depends on any data.
#[derive(Default)]
pub(crate) struct Replays {
    /// By a vertex, a launch, one of its variants, and the f8 scales.
    recordings: Cache<([usize; 2], u32, Scales), Recorded>,
    parties: Cache<Occasion, Parties>,
}

impl Replays {
    /// Runs a step on those of the tiles that it can, and gives a bit for each of those.
    pub fn run(&self, it: &Compute, worker: &mut Worker, tiles: &mut [Tile]) -> u64 {
        let Some(first) = tiles.first().filter(|first| first.number < it.launch.of_tile.len())
        else {
            return 0;
        };
        let group = first.number..first.number + tiles.len();
        let key = (it.index, it.operands.into(), it.scales.into(), group);
        let parties = self.parties.get(key, || self.parties_of(it, &mut worker.processor, tiles));
        let replay = |(recordings, members): &(Arc<[Recording]>, u64)| {
            let mut lanes = SmallVec::<[_; REPLAY_LANES]>::new();
            for (_, tile) in tiles.iter_mut().enumerate().filter(|it| members >> it.0 & 1 == 1) {
                if recordings[0].depends_on_data() {
                    tile.write_first_table(it, &mut worker.table).ok()?;
                }
                let bases = tile.bases(it).expect("it suits its recordings");
                lanes.push(Lane { memory: &mut tile.memory, bases, excesses: &mut tile.excesses });
            }
            let is_done = |one: &&Recording| worker.processor.replay(one, it.halves, &mut lanes);
            let done = recordings.iter().take_while(is_done).count();
            assert!([0, recordings.len()].contains(&done), "only a first call depends on data");
            (done > 0).then_some(*members)
        };
        parties.iter().filter_map(replay).sum()
    }

    fn parties_of(&self, it: &Compute, processor: &mut Processor, tiles: &[Tile]) -> Parties {
        let (of_tile, mut by_variant) = (&it.launch.of_tile, BTreeMap::<u32, Vec<_>>::new());
        for (at, tile) in tiles.iter().enumerate().filter(|(_, tile)| it.is_on(tile)) {
            by_variant.entry(of_tile[tile.number]).or_default().push(at);
        }
        let parties = |(variant, alike): (u32, Vec<usize>)| {
            alike.get(LEAST_TO_REPLAY - 1)?;
            let recordings = self.recordings.get((it.places, variant, it.scales.into()), || {
                of_tile.iter().filter(|&&it| it == variant).nth(LEAST_TO_RECORD - 1)?;
                tiles[alike[0]].record(it, processor)
            })?;
            let suits = |&&at: &&usize| {
                let start = it.package.target.memory.executable.range.start;
                let range = start..tiles[at].memory.len() as u32;
                let bases = tiles[at].bases(it);
                bases.is_some_and(|bases| {
                    recordings.iter().all(|it| it.suits(&bases, range.clone()))
                })
            };
            let members = Vec::from_iter(alike.iter().filter(suits).map(|at| 1 << at));
            let party = |some: &[u64]| (recordings.clone(), some.iter().sum());
            Some(Vec::from_iter(members.chunks(REPLAY_LANES).map(party)))
        };
        by_variant.into_iter().filter_map(parties).flatten().collect()
    }
}

impl Tile {
    #[inline]
    fn bases(&self, it: &Compute) -> Option<Bases> {
        Bases::new(it.addresses(self), it.sites[self.number].table, self.stacks)
    }

    fn write_first_table(&mut self, it: &Compute, table: &mut Vec<u32>) -> Result<(), String> {
        let addresses = SmallVec::<[_; MOST_OPERANDS]>::from_iter(it.addresses(self));
        it.vertex.bind(&it.calls(self)[0], &addresses, it.scales, table);
        self.write_words(it.sites[self.number].table, table)
    }

    /// The calls run on a memory that holds only their code and tables, so no data decides what is recorded.
    fn record(&self, it: &Compute, processor: &mut Processor) -> Recorded {
        let &Compute { package, scales, .. } = it;
        let (vertex, addresses) = (it.vertex, Vec::from_iter(it.addresses(self)));
        let mut memory = memmap2::MmapMut::map_anon(self.memory.len()).ok()?;
        let code = indices(&package.reserved(Support::Code, self.number));
        memory.get_mut(code.clone())?.copy_from_slice(&self.memory[code]);
        let (mut site, mut table) = (it.sites[self.number], Vec::new());
        let (bases, mut bound) = (self.bases(it)?, Vec::new());
        let record = |call| {
            vertex.bind(call, &addresses, scales, &mut table);
            let bytes: &[u8] = bytemuck::cast_slice(&table);
            memory.get_mut(site.table as usize..)?.get_mut(..bytes.len())?.copy_from_slice(bytes);
            bound.clear();
            bound.extend(vertex.bindings.iter().filter_map(|&(word, binding)| match binding {
                Binding::Address(operand) => Some((site.table + 4 * word as u32, operand)),
                Binding::Scale(..) => None,
            }));
            let job = job(package, (&mut memory, self.stacks), site.code, call);
            (site.code, site.table) =
                (site.code + CALL_SITE_BYTES, site.table + bytes.len() as u32);
            processor.record(job, bases, &bound)
        };
        let recordings: Arc<[_]> = it.calls(self).iter().map(record).collect::<Option<_>>()?;
        // A tile can start afresh only while no call has changed it.
        (!recordings.iter().skip(1).any(Recording::depends_on_data)).then_some(recordings)
    }
}
