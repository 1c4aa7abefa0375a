//! The events between two barriers, through which each tile runs on alone.
//!
//! A tile goes through as many as it can before the next starts, which keeps its bytes in the
//! host's cache. Only a replay makes it wait for its neighbours.

use crate::calls::Compute;
use crate::chip::Chip;
use crate::exchange::{self, Exchange};
use crate::overflow::{Arithmetic, suited};
use crate::replays::MOST_TOGETHER;
use crate::stepping::site_of;
use crate::tile::Tile;
use crate::workers::Worker;
use crate::{Engine, host};
use ipu_engine::{REPLAY_LANES, prefetch, prefetch_pages};
use ipu_package::{Action, Event, Function, Package};
use ipu_tensor::Tensor;
use std::collections::HashMap;
use std::ops::Range;

/// What is the same for all the stretches of a pass.
pub(crate) struct Pass<'a> {
    pub events: &'a [Event<'a>],
    pub inputs: &'a [Tensor],
    pub engine: Engine,
    pub arithmetic: Arithmetic,
    /// Whether an exchange's bytes may wait in the outbox.
    pub defers_exchanges: bool,
}

/// What tiles do at an event.
enum Task<'a> {
    Compute(Compute<'a>),
    /// An input's buffer, and each distinct shard with whether it has overflowed.
    Fill(usize, Vec<(Vec<u8>, bool)>),
    Nothing,
}

impl<'a> Task<'a> {
    fn compute(&self) -> Option<&Compute<'a>> {
        if let Self::Compute(it) = self { Some(it) } else { None }
    }
}

struct Stretch<'a> {
    package: &'a Package,
    function: Function<'a>,
    pass: &'a Pass<'a>,
    scratch: &'a HashMap<usize, Vec<usize>>,
    /// With the number of each event.
    tasks: Vec<(usize, Task<'a>)>,
    /// The exchange before it, with its outbox, and the one after it.
    arriving: Option<(Exchange<'a>, &'a [u8])>,
    leaving: Option<Exchange<'a>>,
}

impl Chip<'_> {
    /// The tiles first receive the exchange that is [in flight](Chip::in_flight). If one follows
    /// these events, they may send that.
    pub(crate) fn run_stretch(&mut self, pass: &Pass, events: Range<usize>) -> Result<(), String> {
        let (package, tiles, addresses) = (self.package, &mut self.tiles, &self.addresses);
        let exchange_at = |event: usize| {
            let named = exchange::named(pass.events.get(event)?.step()?)?;
            self.routes.exchange((package, addresses), named, tiles).ok()
        };
        let arriving = self.in_flight.take().and_then(exchange_at);
        let leaving = Some(events.end).filter(|_| pass.defers_exchanges).and_then(exchange_at);
        let leaving = leaving.filter(Exchange::suits_an_outbox);
        if events.is_empty() && arriving.is_none() && leaving.is_none() {
            return Ok(());
        }
        self.in_flight = leaving.is_some().then_some(events.end);
        let task = |number: usize| {
            let Event::Step { index, ref step, scales } = pass.events[number] else {
                return Task::Nothing;
            };
            let halves = pass.arithmetic.of(number);
            match step.action {
                Action::FromHost { input, buffer } => {
                    let input = &pass.inputs[input - self.function.entry.input];
                    Task::Fill(buffer, host::pack_input(&package.buffers[buffer].ty, input, halves))
                }
                Action::Compute { vertex, launch, ref operands } => Task::Compute(Compute {
                    package,
                    index,
                    step,
                    scales,
                    vertex: &package.vertices[vertex],
                    launch: &package.launches[launch],
                    places: [vertex, launch],
                    operands,
                    shards: operands.iter().map(|&it| addresses.of_buffer(it)).collect(),
                    sites: addresses.of_step((index, vertex), tiles),
                    halves: suited(halves, &package.vertices[vertex]),
                }),
                _ => Task::Nothing,
            }
        };
        let tasks = events.map(|number| (number, task(number))).collect();
        self.outboxes.swap(0, 1);
        let ([full, outbox], count) = (&mut self.outboxes, tiles.len());
        let (function, scratch) = (self.function, &self.scratch);
        let arriving = arriving.map(|it| (it, &full[..]));
        let stretch = Stretch { package, function, pass, scratch, tasks, arriving, leaving };

        let (replays, workers) = (self.replays.as_ref(), &self.workers);
        let share = count.div_ceil(2 * rayon::current_num_threads());
        let together =
            replays.map_or(1, |_| share.next_multiple_of(REPLAY_LANES).min(MOST_TOGETHER));
        outbox.resize(outbox.len().max(stretch.outbox_of(0..count).end), 0);
        let mut rest = &mut outbox[..];
        let groups: Vec<_> = (tiles.chunks_mut(together).map(|group| {
            let own = stretch.outbox_of(group[0].number..group[0].number + group.len());
            (group, rest.split_off_mut(..own.len()).expect("there is room for all"))
        }))
        .collect();
        workers.forget_received();
        workers.share(groups, |(mut tiles, outbox), worker| {
            let mut outcome = Ok(());
            stretch.prefetch_places(tiles);
            for (leg, is_first, is_last) in stretch.legs(replays.is_some()) {
                let done = match (replays, leg.first()) {
                    (Some(replays), Some((_, Task::Compute(it)))) if !is_first => {
                        replays.run(it, worker, tiles)
                    }
                    _ => 0,
                };
                let leg = Leg { tasks: leg, receives: is_first, sends: is_last, done };
                // Lower tiles go on, since a fault of theirs comes first.
                if let Err((at, why)) = stretch.run(&leg, tiles, outbox, worker) {
                    (tiles, outcome) = (&mut tiles[..at], Err(why));
                }
            }
            outcome
        })
    }
}

/// What each tile of a group does before the next one starts.
struct Leg<'l> {
    tasks: &'l [(usize, Task<'l>)],
    receives: bool,
    sends: bool,
    /// A bit for each tile on which a replay has done the first task.
    done: u64,
}

impl<'a> Stretch<'a> {
    fn outbox_of(&self, tiles: Range<usize>) -> Range<usize> {
        self.leaving.as_ref().map_or(0..0, |it| it.outbox_of(tiles))
    }

    /// Prefetches what says where the bytes of these tiles lie. The host's cache has long lost
    /// those lists, and it would otherwise wait for their lines one by one.
    fn prefetch_places(&self, tiles: &[Tile]) {
        let numbers = || tiles[0].number..tiles[0].number + tiles.len();
        prefetch(tiles);
        self.arriving.iter().for_each(|it| it.0.prefetch_receivers(numbers()));
        let computes = self.tasks.iter().filter_map(|it| it.1.compute());
        computes.for_each(|it| it.prefetch_places(numbers()));
        self.leaving.iter().for_each(|it| it.prefetch_senders(numbers()));
    }

    /// Each but the first starts with a task for a replay. They come with whether they are the first and the last.
    fn legs(&self, replays: bool) -> impl Iterator<Item = (&[(usize, Task<'a>)], bool, bool)> {
        let is_replayed = move |it: &(usize, Task)| {
            replays && matches!(&it.1, Task::Compute(it) if !it.is_product())
        };
        let (mut rest, mut is_first) = (Some(&self.tasks[..]), true);
        std::iter::from_fn(move || {
            let (tasks, own) = (rest?, usize::from(!is_first));
            let next = tasks.iter().skip(own).position(is_replayed).map(|it| it + own);
            rest = next.map(|it| &tasks[it..]);
            let leg = &tasks[..next.unwrap_or(tasks.len())];
            Some((leg, std::mem::take(&mut is_first), rest.is_none()))
        })
    }

    /// `outbox` is that of these tiles. A fault comes with its tile's place.
    fn run(
        &self,
        leg: &Leg,
        tiles: &mut [Tile],
        mut outbox: &mut [u8],
        worker: &mut Worker,
    ) -> Result<(), (usize, String)> {
        let arriving = self.arriving.as_ref().filter(|_| leg.receives);
        let leaving = self.leaving.as_ref().filter(|_| leg.sends);
        let computes = || leg.tasks.iter().filter_map(|it| it.1.compute());
        let product = computes().find(|it| it.is_product() && self.pass.engine == Engine::Fast);
        let unreplayed = computes().next().filter(|it| !it.is_product());
        // The host can look up many pages at once, but only if it is asked for them all together.
        if let Some(it) = product {
            for tile in tiles.iter().filter(|tile| it.is_on(tile)) {
                it.shards.iter().for_each(|it| prefetch_pages(it.room_on(tile)));
            }
        }
        for at in 0..tiles.len() {
            let [tile, later @ ..] = &mut tiles[at..] else { break };
            let bytes = leaving.map_or(0, |it| it.outbox_of(tile.number..tile.number + 1).len());
            let own = outbox.split_off_mut(..bytes).expect("each tile has its part");
            if let (Some(next), Some(it)) = (later.first(), product.filter(|it| it.is_on(tile))) {
                worker.processor.expect(own);
                it.shards.iter().for_each(|it| worker.processor.expect(it.room_on(next)));
            }
            if let (Some(next), Some(it), 0) = (later.first(), unreplayed, leg.done >> at & 2) {
                it.prefetch_code(next);
            }
            if let Some((exchange, all)) = arriving {
                exchange.receive(tile, all, &mut worker.received);
            }
            for (nth, (event, task)) in leg.tasks.iter().enumerate() {
                let is_done = nth == 0 && leg.done >> at & 1 == 1;
                self.run_event(tile, (*event, task), is_done, worker).map_err(|why| (at, why))?;
            }
            leaving.inspect(|it| it.send(tile, own));
        }
        Ok(())
    }

    fn run_event(
        &self,
        tile: &mut Tile,
        (number, task): (usize, &Task),
        is_done: bool,
        worker: &mut Worker,
    ) -> Result<(), String> {
        let (package, Pass { events, engine, .. }) = (self.package, self.pass);
        let event = &events[number];
        tile.tracer.iter_mut().for_each(|it| it.start(package, event, tile.number));
        match (task, event) {
            (Task::Compute(it), _) if is_done => tile.note_flags(package, number, it.operands[0]),
            (Task::Compute(it), _) if it.is_on(tile) => {
                let outcome = tile.compute(it, *engine, worker);
                tile.excesses.saturation = worker.processor.take_saturation();
                tile.note_flags(package, number, it.operands[0]);
                outcome?
            }
            (&Task::Fill(buffer, ref shards), _) if package.buffers[buffer].is_on(tile.number) => {
                let holder = package.buffers[buffer].ty.sharded().first_holder(tile.number);
                tile.record.overflows.extend(shards[holder].1.then_some(number));
                tile.fill(package, buffer, &shards[holder].0)?
            }
            (_, Event::Trip { repeat, trip: 1.. }) if tile.shadow.is_some() => {
                tile.forget_last_trip(package, repeat, &self.scratch[&repeat.steps.start])?
            }
            _ => {}
        }
        if *engine == Engine::Instructions
            && !event.step().is_some_and(|it| it.action.is_transfer())
        {
            let next = site_of(self.function, &tile.image, events.get(number + 1));
            tile.run_to(next, &mut worker.processor)
                .map_err(|why| format!("on tile {}: {why}", tile.number))?;
            tile.note_clock();
        }
        Ok(())
    }
}
