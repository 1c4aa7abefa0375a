//! What one tile must do in each cycle of a phase: start a run, or set a control.

use super::{FORMAT_LEAD, Phase, Program, Traffic, Transfer};
use ipu_isa::csr::{MUX_NONE, SEND_PAIRED};
use ipu_machine::{Physical, Target};

/// A program goes on for so long after its last word has landed, as the SDK's do.
const SETTLING_CYCLES: i64 = 5;

/// A byte of a move's source or of its destination.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Place {
    pub of_move: u32,
    pub offset: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Control {
    /// A physical tile, or nobody.
    Source(u32),
    PairedSource(u32),
    Pointer(Place),
    /// The direction that pairs of words come from, or 0 for single words.
    Format(u32),
}

/// Items that leave, or land, in consecutive cycles.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Burst {
    pub at: i64,
    pub items: i64,
    pub item_bytes: u32,
    pub place: Place,
    /// The last operand of a send.
    pub route: u32,
}

impl Burst {
    pub fn end(&self) -> i64 {
        self.at + self.items
    }

    /// What is left of it in a cycle.
    pub fn from(self, at: i64) -> Self {
        let done = (at - self.at).clamp(0, self.items);
        let offset = self.place.offset + done as u32 * self.item_bytes;
        Self { at, items: self.items - done, place: Place { offset, ..self.place }, ..self }
    }
}

/// Each list is in the order of time.
#[derive(Default)]
pub(crate) struct Timeline {
    pub sends: Vec<Burst>,
    pub landings: Vec<Burst>,
    pub controls: Vec<(i64, Control)>,
    /// The changes of the ordinary source, which are among the controls too.
    pub sources: Vec<(i64, u32)>,
    pub cycles: i64,
}

/// A phase's transfers, sorted by the tiles that they concern.
pub struct Timelines<'p> {
    moves: &'p [Traffic],
    target: &'p Target,
    /// For each tile: the move, the transfer and the directions that it needs.
    sends: Vec<Vec<(u32, &'p Transfer, u32)>>,
    /// Each inbox's move, and its transfers in the order in which they land.
    inboxes: Vec<(u32, Vec<&'p Transfer>)>,
    inboxes_of: Vec<Vec<usize>>,
    /// For each tile, when its partner last uses its lane.
    lent_until: Vec<i64>,
}

impl<'p> Timelines<'p> {
    /// The phase's numbers must all name something.
    pub fn of(phase: &'p Phase, target: &'p Target) -> Self {
        let (tiles, topology) = (target.tiles, target.topology());
        let (mut sends, mut inboxes) = (vec![Vec::new(); tiles], Vec::new());
        let (mut inboxes_of, mut lent_until) = (vec![Vec::new(); tiles], vec![0; tiles]);
        let sender = |transfer: &Transfer| topology.physical(transfer.sender as usize);
        for (of_move, traffic) in (0..).zip(phase.moves()) {
            let durations = traffic.durations(&target.exchange);
            for inbox in traffic.inboxes() {
                let (mut places, mut seen) = (Vec::new(), 0u64);
                for tile in traffic.receivers(&inbox[0]) {
                    inboxes_of[tile].push(inboxes.len());
                    let place = topology.physical(tile);
                    places.extend((seen >> place.column() & 1 == 0).then_some(place));
                    seen |= 1 << place.column();
                }
                for transfer in inbox {
                    let from = sender(transfer);
                    let directions = places.iter().fold(0, |all, &to| all | from.direction(to));
                    sends[transfer.sender as usize].push((of_move, transfer, directions));
                    let lent = &mut lent_until[transfer.lanes()[1]];
                    if transfer.paired {
                        *lent = (i64::from(transfer.start) + durations.of(transfer)).max(*lent);
                    }
                }
                let mut order = Vec::from_iter(inbox);
                order.sort_by_cached_key(|it| {
                    i64::from(it.start) + sender(it).select_cycles(places[0])
                });
                inboxes.push((of_move, order));
            }
        }
        sends.iter_mut().for_each(|own| own.sort_by_key(|it| it.1.start));
        Self { moves: phase.moves(), target, sends, inboxes, inboxes_of, lent_until }
    }

    /// A tile that is not in use has an empty one.
    pub fn program(&self, tile: usize) -> Result<Program, String> {
        let timeline =
            if tile < self.target.tiles { self.timeline(tile) } else { Timeline::default() };
        Program::keeping(&timeline).map_err(|cycle| {
            format!("no instruction does all that tile {tile} must in cycle {cycle}")
        })
    }

    fn bursts(
        &self,
        of_move: u32,
        transfer: &Transfer,
        lands_after: Option<i64>,
    ) -> impl Iterator<Item = Burst> {
        let (fabric, paired) = (&self.target.exchange, transfer.paired);
        let first = i64::from(transfer.start) + lands_after.unwrap_or(0);
        self.moves[of_move as usize].timed_runs(transfer, fabric).map(move |(after, run)| Burst {
            at: first + after,
            items: run.items(paired, fabric),
            item_bytes: if paired { fabric.paired_word_bytes } else { fabric.word_bytes },
            place: Place { of_move, offset: if lands_after.is_some() { run.to } else { run.from } },
            route: if paired { SEND_PAIRED } else { 0 },
        })
    }

    fn timeline(&self, tile: usize) -> Timeline {
        let (mut line, own) = (Timeline::default(), self.target.topology().physical(tile));
        for &(of_move, transfer, directions) in &self.sends[tile] {
            let bursts = self.bursts(of_move, transfer, None);
            line.sends.extend(bursts.map(|it| Burst { route: it.route | directions, ..it }));
        }
        for (of_move, transfers) in self.inboxes_of[tile].iter().map(|&it| &self.inboxes[it]) {
            transfers.iter().for_each(|transfer| self.receive(&mut line, own, *of_move, transfer));
        }
        line.controls.extend(line.sources.iter().map(|&(at, from)| (at, Control::Source(from))));
        line.controls.sort_by_key(|it| it.0);
        let sent = line.sends.last().map_or(0, Burst::end).max(self.lent_until[tile]);
        line.cycles = line.landings.last().map_or(0, |it| it.end() + SETTLING_CYCLES).max(sent);
        line
    }

    fn receive(&self, line: &mut Timeline, own: Physical, of_move: u32, transfer: &Transfer) {
        let from = self.target.topology().physical(transfer.sender as usize);
        let (start, route) = (i64::from(transfer.start), from.route_cycles(own, transfer.paired));
        for (index, burst) in self.bursts(of_move, transfer, Some(route)).enumerate() {
            // The pointer moves on by itself, but is not trusted to across a change of format.
            let follows = |last: &Burst| {
                last.from(last.end()).place == burst.place
                    && (index > 0 || last.route | burst.route == 0)
            };
            if !line.landings.last().is_some_and(follows) {
                line.controls.push((burst.at, Control::Pointer(burst.place)));
            }
            line.landings.push(burst);
        }
        let cycles = line.landings.last().map_or(0, Burst::end) - start - route;
        let selected = start + from.select_cycles(own);
        if !transfer.paired {
            line.sources.pop_if(|it| it.0 == selected);
            return line.sources.extend([(selected, from.0), (selected + cycles, MUX_NONE)]);
        }
        let mut switch = |at: i64, on, off| line.controls.extend([(at, on), (at + cycles, off)]);
        switch(
            start + route - FORMAT_LEAD,
            Control::Format(from.direction(own)),
            Control::Format(0),
        );
        if from.is_selected_by(own) {
            let named = Control::PairedSource(from.0 ^ own.0 & 2);
            switch(selected, named, Control::PairedSource(MUX_NONE));
        }
    }
}
