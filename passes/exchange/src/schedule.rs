//! List scheduling: whenever a sender is free, it takes the transfer that can
//! start first, and among those the one whose receivers have the most still to get. Where tiles
//! trade with a few others, as for partial sums, [rounds](crate::rounds) are often shorter.
//!
//! Times are those at which words pass along the fabric. That takes the rows out of every route,
//! and leaves a table of columns. A multicast's receivers lie in several columns, so between two
//! of its senders there is a gap, which grows with the distance between them.

use crate::collisions::Marks;
use crate::pairs;
use crate::rounds::rounds;
use ipu_machine::{COLUMNS, Physical, Target};
use ipu_package::exchange::{Phase, Traffic, Transfer};
use itertools::Itertools;
use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::sync::LazyLock;

/// How many of its waiting transfers a sender considers at a time.
const WINDOW: usize = 32;
/// Between two paired transfers the format goes off and on again.
const PAIRED_GAP: i64 = 3;
/// With more transfers than this on a tile, a few that wait at the end matter little.
const MOST_ROUNDS: usize = 64;
/// Roughly what the routes add to any schedule.
const ROUTE_CYCLES: i64 = 64;
const WIDTH: usize = COLUMNS as usize;

/// For each sender's column: its mean delay, and what each receiver's column adds to that.
static DELAYS: LazyLock<[(i64, [i64; WIDTH]); WIDTH]> = LazyLock::new(|| {
    std::array::from_fn(|from| {
        let delays: [i64; WIDTH] =
            std::array::from_fn(|to| Physical(from as u32).select_cycles(Physical(to as u32)));
        let mean = delays.iter().sum::<i64>() / WIDTH as i64;
        (mean, delays.map(|delay| delay - mean))
    })
});

/// Gives every transfer its start, and its mode.
pub fn scheduled(moves: Vec<Traffic>, target: &Target) -> Phase {
    scheduled_before(moves, &[], target)
}

/// The same, where some tiles have so many cycles of work of their own to do next.
pub(crate) fn scheduled_before(mut moves: Vec<Traffic>, owed: &[i64], target: &Target) -> Phase {
    schedule(&mut moves, owed, target);
    Phase::new(moves)
}

/// Pairing speeds receivers up and makes senders wait for each other, so each move is tried both ways.
fn schedule(moves: &mut [Traffic], owed: &[i64], target: &Target) {
    moves.iter_mut().flat_map(|it| &mut it.transfers).for_each(|transfer| transfer.paired = false);
    let paired: Vec<_> = moves.iter().map(|traffic| pairs::paired(traffic, target)).collect();
    let mut ports = Ports::new(target, paired.iter().any(Option::is_some));
    ports.tiles.iter_mut().zip(owed).for_each(|(port, &cycles)| port.owed = cycles);
    for (traffic, paired) in moves.iter_mut().zip(paired) {
        let paired = paired.map(|mut traffic| {
            let mut ports = ports.clone();
            ports.schedule(&mut traffic, Ports::greedily);
            (traffic, ports)
        });
        // No unpaired schedule is shorter than its fullest inbox.
        let durations = traffic.durations(&target.exchange);
        let inboxes = traffic.inboxes().map(|inbox| inbox.iter().map(|it| durations.of(it)).sum());
        let mut unpaired_end = inboxes.max().unwrap_or(0);
        if paired.as_ref().is_none_or(|(_, paired)| paired.end() >= unpaired_end) {
            ports.schedule_unpaired(traffic);
            unpaired_end = ports.end();
        }
        if let Some(shorter) = paired.filter(|(_, paired)| paired.end() < unpaired_end) {
            (*traffic, ports) = shorter;
        }
    }
}

#[derive(Clone)]
struct Ports<'t> {
    target: &'t Target,
    tiles: Vec<Port>,
    /// Only a phase that may pair needs them.
    marks: Option<Marks>,
}

#[derive(Clone)]
struct Port {
    column: usize,
    /// From a cycle of its program to the time of a word that it sends then.
    lead: i64,
    send: i64,
    /// When it can next receive single words, and pairs.
    receive: [i64; 2],
    /// It counts as so much more to send and to get.
    owed: i64,
}

/// The tiles that hold one destination shard. They always receive together.
struct Inbox {
    /// Each column that has some of them, with the latest of their ports.
    columns: Vec<(usize, [i64; 2])>,
    /// A place in [`Gaps`].
    gaps: usize,
    /// The last transfer of this move: its sender's column, its end and whether it was paired.
    last: Option<(usize, i64, bool)>,
    remaining: i64,
}

/// For each set of receivers' columns, the gap from one sender's column to another's, once known.
type Gaps = Vec<Box<[[Option<i8>; WIDTH]; WIDTH]>>;

/// The move that is being scheduled.
struct Move<'m> {
    traffic: &'m mut Traffic,
    inboxes: Vec<Inbox>,
    gaps: Gaps,
}

struct Waiting {
    transfer: usize,
    inbox: usize,
    cycles: i64,
    lanes: [usize; 2],
}

impl<'t> Ports<'t> {
    fn new(target: &'t Target, may_pair: bool) -> Self {
        let port = |tile: usize| {
            let place = target.topology().physical(tile);
            let (column, lead) = (place.column(), DELAYS[place.column()].0 + 2 * place.row());
            Port { column, lead, send: lead, receive: [2 * place.row(); 2], owed: 0 }
        };
        let tiles = (0..target.tiles).map(port).collect();
        Self { target, tiles, marks: may_pair.then(|| Marks::new(target.tiles)) }
    }

    /// When the last transfer so far has ended.
    fn end(&self) -> i64 {
        self.tiles.iter().map(|port| port.receive[0].min(port.receive[1])).max().unwrap_or(0)
    }

    /// The controls of the two modes may not mingle, so a change waits for every word to land.
    fn pause(&self, was_paired: bool, is_paired: bool) -> i64 {
        match (was_paired, is_paired) {
            (false, false) => 0,
            (true, true) => PAIRED_GAP,
            _ => self.target.topology().most_landing_cycles() + PAIRED_GAP,
        }
    }

    fn inbox(
        &self,
        receivers: impl Iterator<Item = usize>,
        sets: &mut HashMap<u64, usize>,
    ) -> Inbox {
        let (mut columns, mut set) = (Vec::<(usize, [i64; 2])>::new(), 0);
        for &Port { column, receive, .. } in receivers.map(|tile| &self.tiles[tile]) {
            set |= 1 << column;
            match columns.iter_mut().rfind(|it| it.0 == column) {
                Some((_, latest)) => *latest = [0, 1].map(|mode| latest[mode].max(receive[mode])),
                None => columns.push((column, receive)),
            }
        }
        let count = sets.len();
        Inbox { columns, gaps: *sets.entry(set).or_insert(count), last: None, remaining: 0 }
    }

    /// When a sender in `column` can next start a transfer to `inbox`.
    fn earliest(&self, inbox: &Inbox, (column, is_paired): (usize, bool), gaps: &mut Gaps) -> i64 {
        let (delays, columns) = (&DELAYS[column].1, inbox.columns.iter());
        let Some((earlier, end, was_paired)) = inbox.last else {
            let ports = columns.map(|(to, free)| free[usize::from(is_paired)] - delays[*to]);
            return ports.max().unwrap_or(0);
        };
        let gap = *gaps[inbox.gaps][earlier][column].get_or_insert_with(|| {
            let gap = columns.map(|&(to, _)| DELAYS[earlier].1[to] - delays[to]).max();
            i8::try_from(gap.unwrap_or(0)).expect("the fabric is not that long")
        });
        end + i64::from(gap) + self.pause(was_paired, is_paired)
    }

    /// Rounds suit transfers of like lengths. Unless they leave next to no pause, both ways are tried.
    fn schedule_unpaired(&mut self, traffic: &mut Traffic) {
        let durations = traffic.durations(&self.target.exchange);
        // The count and the cycles of each sender's transfers, and of each inbox's.
        let mut loads = [(); 2].map(|()| vec![(0, 0); self.tiles.len()]);
        for one in &traffic.transfers {
            for (side, tile) in loads.iter_mut().zip([one.sender, one.receiver]) {
                let load = &mut side[tile as usize];
                *load = (load.0 + 1, load.1 + durations.of(one));
            }
        }
        let counts = loads.each_ref().map(|side| side.iter().map(|it| it.0).max().unwrap_or(0));
        if !counts.iter().all(|count| (2..=MOST_ROUNDS).contains(count)) {
            return self.schedule(traffic, Self::greedily);
        }
        let least = loads.iter().flatten().map(|it| it.1).max().unwrap_or(0);
        let (mut in_rounds, mut ports) = (traffic.clone(), self.clone());
        ports.schedule(&mut in_rounds, Self::in_rounds);
        let is_tight = ports.finish() <= least + least / 32 + ROUTE_CYCLES;
        if !is_tight {
            self.schedule(traffic, Self::greedily);
        }
        if is_tight || ports.finish() < self.finish() {
            (*traffic, *self) = (in_rounds, ports);
        }
    }

    /// When the last tile has also done what it owes.
    fn finish(&self) -> i64 {
        self.tiles.iter().map(|it| it.receive[0].min(it.receive[1]) + it.owed).max().unwrap_or(0)
    }

    fn schedule(&mut self, traffic: &mut Traffic, order: fn(&mut Self, &mut Move, Vec<Waiting>)) {
        let (mut inboxes, mut sets, mut all) = (Vec::new(), HashMap::new(), Vec::new());
        let durations = traffic.durations(&self.target.exchange);
        for (inbox, transfers) in traffic.inboxes().enumerate() {
            inboxes.push(self.inbox(traffic.receivers(&transfers[0]), &mut sets));
            inboxes[inbox].remaining = self.tiles[transfers[0].receiver as usize].owed;
            for one in transfers {
                let (cycles, lanes) = (durations.of(one), one.lanes());
                inboxes[inbox].remaining += cycles;
                all.push(Waiting { transfer: all.len(), inbox, cycles, lanes });
            }
        }
        let gaps = vec![Box::new([[None; WIDTH]; WIDTH]); sets.len()];
        let mut one = Move { traffic, inboxes, gaps };
        order(self, &mut one, all);
        for (inbox, transfers) in one.inboxes.iter().zip(one.traffic.inboxes()) {
            let (column, end, was_paired) = inbox.last.expect("an inbox has a transfer");
            let pauses = [false, true].map(|is_paired| self.pause(was_paired, is_paired));
            for tile in one.traffic.receivers(&transfers[0]) {
                let port = &mut self.tiles[tile];
                port.receive = pauses.map(|pause| end + DELAYS[column].1[port.column] + pause);
            }
        }
    }

    fn in_rounds(&mut self, one: &mut Move, mut all: Vec<Waiting>) {
        all.sort_by_key(|it| Reverse(it.cycles));
        let rounds = rounds(&all.iter().map(|it| [it.lanes[0], it.inbox]).collect_vec());
        for (_, next) in rounds.into_iter().zip(all).sorted_by_key(|it| it.0) {
            let start = self.first_chance(one, &next);
            self.send(one, &next, start);
        }
    }

    fn greedily(&mut self, one: &mut Move, all: Vec<Waiting>) {
        let mut queues: Vec<Vec<Waiting>> = self.tiles.iter().map(|_| Vec::new()).collect();
        all.into_iter().for_each(|it| queues[it.lanes[0]].push(it));
        // Senders with long queues would otherwise all see the same receivers first.
        for (sender, queue) in queues.iter_mut().enumerate().filter(|(_, it)| !it.is_empty()) {
            let turn = sender * WINDOW % queue.len();
            queue.rotate_left(turn);
        }
        let mut loads: Vec<i64> = queues
            .iter()
            .zip(&self.tiles)
            .map(|(queue, port)| port.owed + queue.iter().map(|one| one.cycles).sum::<i64>())
            .collect();
        let mut ready: BinaryHeap<_> = (0..queues.len())
            .map(|sender| (Reverse(self.tiles[sender].send), loads[sender], sender))
            .collect();
        while let Some((Reverse(now), _, sender)) = ready.pop() {
            let rank = |(index, it): (usize, &Waiting)| {
                let start = self.first_chance(one, it).max(now);
                (start, Reverse(one.inboxes[it.inbox].remaining), index)
            };
            let Some((mut next, _, index)) =
                queues[sender].iter().enumerate().rev().take(WINDOW).map(rank).min()
            else {
                continue;
            };
            if next == now {
                let chosen = queues[sender].swap_remove(index);
                next = self.send(one, &chosen, now);
                loads[sender] -= chosen.cycles;
            }
            ready.push((Reverse(next), loads[sender], sender));
        }
    }

    fn first_chance(&self, one: &mut Move, waiting: &Waiting) -> i64 {
        let [own, borrowed] = waiting.lanes.map(|it| &self.tiles[it]);
        let sender = (own.column, waiting.lanes[0] != waiting.lanes[1]);
        let start = self.earliest(&one.inboxes[waiting.inbox], sender, &mut one.gaps);
        start.max(own.send).max(borrowed.send)
    }

    /// Starts a transfer at that time or just after, and gives its end.
    fn send(&mut self, one: &mut Move, waiting: &Waiting, time: i64) -> i64 {
        let Port { column, lead, .. } = self.tiles[waiting.lanes[0]];
        let start = self.book(one.traffic, &one.traffic.transfers[waiting.transfer], time - lead);
        let (transfer, end) =
            (&mut one.traffic.transfers[waiting.transfer], start + lead + waiting.cycles);
        transfer.start = start as u32;
        let inbox = &mut one.inboxes[waiting.inbox];
        inbox.last = Some((column, end, transfer.paired));
        inbox.remaining -= waiting.cycles;
        waiting.lanes.iter().for_each(|&lane| self.tiles[lane].send = end);
        end
    }

    fn book(&mut self, traffic: &Traffic, transfer: &Transfer, start: i64) -> i64 {
        self.marks.as_mut().map_or(start, |marks| marks.book(traffic, transfer, self.target, start))
    }
}
