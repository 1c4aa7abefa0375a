//! Moves the words of an exchange. A word has no address, and nothing holds it: it lands on each
//! tile that has selected its sender as it passes, wherever that tile's pointer is by then.

use crate::chip::{ChipFault, Tile, first_fault};
use crate::port::{FORMAT, Log, PAIRED_SOURCE, POINTER, SOURCE, Sent};
use ipu_machine::{Memory, Physical, Target};
use rayon::prelude::*;
use std::ops::Range;

/// A change of format holds from so many cycles later.
const FORMAT_CYCLES: i64 = 2;
const ALWAYS: Range<i64> = i64::MIN / 2..i64::MAX / 2;

/// One tile's log, and what its sends have read.
pub(crate) struct Outbox {
    pub log: Log,
    /// The controls before the log.
    controls: [u32; 4],
    pub bytes: Vec<u8>,
    /// Where each send's bytes start.
    starts: Vec<usize>,
}

/// Items that reach a tile in consecutive cycles.
struct Arrival<'a> {
    cycles: Range<i64>,
    bytes: &'a [u8],
    /// The format that they need.
    format: u32,
}

fn overlap<T: Ord + Copy>(a: &Range<T>, b: &Range<T>) -> Option<Range<T>> {
    Some(a.start.max(b.start)..a.end.min(b.end)).filter(|both| both.start < both.end)
}

fn addresses(sent: &Sent) -> Range<u32> {
    sent.address..sent.address.saturating_add(sent.bytes())
}

/// Whether the exchange may touch these bytes while the program at `code` runs.
pub(crate) fn admit(
    map: &Memory,
    bytes: &Range<u32>,
    unit: u32,
    code: Option<u32>,
) -> Result<Range<usize>, String> {
    let all = map.addresses();
    if bytes.start < all.start || bytes.end > all.end || !bytes.start.is_multiple_of(unit) {
        Err(format!("the exchange reaches {:#x}, which is misaligned or out of range", bytes.start))
    } else if let Some(code) = code.filter(|&code| map.share_an_element(bytes, &(code..code + 4))) {
        Err(format!(
            "the exchange has a bank conflict between {:#x} and its program at {code:#x}",
            bytes.start
        ))
    } else {
        Ok(bytes.start as usize..bytes.end as usize)
    }
}

impl Outbox {
    /// Takes the tile's log.
    pub fn of(tile: &mut impl Tile, map: &Memory) -> Result<Self, String> {
        let (core, memory) = tile.parts();
        let (log, controls) = (std::mem::take(&mut core.port.log), core.port.controls);
        let (mut bytes, mut starts) = (Vec::new(), Vec::new());
        for sent in &log.sends {
            starts.push(bytes.len());
            let code = log.program.map(|it| it.0);
            bytes
                .extend_from_slice(&memory[admit(map, &addresses(sent), sent.item_bytes(), code)?]);
        }
        for (control, changes) in core.port.controls.iter_mut().zip(&log.changes) {
            *control = changes.last().map_or(*control, |last| last.1);
        }
        Ok(Self { log, controls, bytes, starts })
    }

    /// Each value of a control, and for how long it holds.
    fn spans(&self, control: usize) -> impl Iterator<Item = (Range<i64>, u32)> {
        let changes = self.log.changes[control].iter().copied();
        let ends = changes.clone().map(|it| it.0).chain([ALWAYS.end]);
        let starts = [(ALWAYS.start, self.controls[control])].into_iter().chain(changes);
        starts.zip(ends).map(|((start, value), end)| (start..end, value))
    }

    /// What leaves in these cycles: when, how, and its bytes.
    fn sent_in(&self, cycles: Range<i64>) -> impl Iterator<Item = (Range<i64>, &Sent, &[u8])> {
        let first = self.log.sends.partition_point(|it| it.at + it.items <= cycles.start);
        self.log.sends.iter().zip(&self.starts).skip(first).map_while(move |(sent, start)| {
            let both = overlap(&(sent.at..sent.at + sent.items), &cycles)?;
            let place =
                |cycle: i64| start + (cycle - sent.at) as usize * sent.item_bytes() as usize;
            Some((both.clone(), sent, &self.bytes[place(both.start)..place(both.end)]))
        })
    }
}

pub(crate) fn deliver<T: Tile>(tiles: &mut [T], target: &Target) -> Result<(), ChipFault> {
    let outboxes = first_fault(tiles.par_iter_mut().map(|tile| Outbox::of(tile, &target.memory)))?;
    let receive = |(number, tile): (usize, &mut T)| {
        check_lanes(&outboxes, number)?;
        let (core, memory) = tile.parts();
        let arrivals = arrivals(&outboxes, number, target)?;
        check_formats(&outboxes[number], &arrivals)?;
        core.port.controls[POINTER] = land(&outboxes[number], &arrivals, memory, &target.memory)?;
        Ok(())
    };
    first_fault(tiles.par_iter_mut().enumerate().map(receive)).map(drop)
}

fn check_lanes(outboxes: &[Outbox], tile: usize) -> Result<(), String> {
    for sent in outboxes[tile].log.sends.iter().filter(|it| it.is_paired()) {
        let partner = outboxes.get(tile ^ 1);
        if let Some((cycles, ..)) =
            partner.and_then(|it| it.sent_in(sent.at..sent.at + sent.items).next())
        {
            return Err(format!(
                "it borrows its partner's lane in cycle {}, which that is using",
                cycles.start
            ));
        }
    }
    Ok(())
}

/// In the order of time.
fn arrivals<'a>(
    outboxes: &'a [Outbox],
    tile: usize,
    target: &Target,
) -> Result<Vec<Arrival<'a>>, String> {
    let (topology, mut arrivals) = (target.topology(), Vec::new());
    let own = topology.physical(tile);
    for (chooser, control) in [(tile, SOURCE), (tile, PAIRED_SOURCE), (tile ^ 1, PAIRED_SOURCE)] {
        let (place, is_paired) = (topology.physical(chooser), control == PAIRED_SOURCE);
        for (selected, value) in outboxes.get(chooser).into_iter().flat_map(|it| it.spans(control))
        {
            let from = Physical(if is_paired { value ^ place.0 & 2 } else { value });
            let Some(outbox) = topology.logical(from).and_then(|it| outboxes.get(it)) else {
                continue;
            };
            let (select, route) = (from.select_cycles(place), from.route_cycles(own, is_paired));
            let passing = outbox.sent_in(selected.start - select..selected.end - select);
            for (cycles, sent, bytes) in passing.filter(|it| it.1.route & from.direction(own) != 0)
            {
                if sent.is_paired() != is_paired || is_paired && !from.is_selected_by(place) {
                    return Err(format!(
                        "in cycle {} it selects a stream of the other width",
                        cycles.start + select
                    ));
                }
                let format = if is_paired { from.direction(own) } else { 0 };
                arrivals.push(Arrival {
                    cycles: cycles.start + route..cycles.end + route,
                    bytes,
                    format,
                });
            }
        }
    }
    arrivals.sort_by_key(|it| it.cycles.start);
    Ok(arrivals)
}

/// While a change of format is under way, only pairs that are already arriving can land.
fn check_formats(own: &Outbox, arrivals: &[Arrival]) -> Result<(), String> {
    let (mut spans, mut free) = (own.spans(FORMAT).peekable(), ALWAYS.start);
    for Arrival { cycles, format, .. } in arrivals {
        while spans.next_if(|it| it.0.end + FORMAT_CYCLES <= cycles.start).is_some() {}
        let slack = if *format == 0 { 0 } else { FORMAT_CYCLES };
        let holds =
            spans.peek().is_some_and(|(span, set)| set == format && cycles.end <= span.end + slack);
        if !holds || std::mem::replace(&mut free, cycles.end) > cycles.start {
            return Err(format!(
                "words arrive in cycle {} that do not suit its format",
                cycles.start
            ));
        }
    }
    Ok(())
}

/// Gives the pointer afterwards.
fn land(
    own: &Outbox,
    arrivals: &[Arrival],
    memory: &mut [u8],
    map: &Memory,
) -> Result<u32, String> {
    let (mut pointer, mut changes) =
        (own.controls[POINTER], own.log.changes[POINTER].iter().peekable());
    let (code, end) = own.log.program.unzip();
    let mut read: Vec<_> = own.log.sends.iter().map(addresses).collect();
    read.iter_mut().for_each(|it| *it = map.element_of(it.start)..map.element_of(it.end - 1) + 1);
    read.sort_unstable_by_key(|it| (it.start, it.end));
    read.dedup();
    for Arrival { cycles, bytes, format } in arrivals {
        if end.is_none_or(|end| cycles.end > end) {
            return Err(format!(
                "a word lands in cycle {}, when its exchange program has ended",
                cycles.end - 1
            ));
        }
        let (mut now, mut bytes, unit) = (cycles.start, *bytes, if *format == 0 { 4 } else { 8 });
        while now < cycles.end {
            while let Some(change) = changes.next_if(|it| it.0 <= now) {
                pointer = change.1;
            }
            let until = changes.peek().map_or(cycles.end, |next| next.0.min(cycles.end));
            let written = pointer..pointer.saturating_add((until - now) as u32 * unit);
            let place = admit(map, &written, unit, code)?;
            if read.iter().any(|it| map.share_an_element(it, &written)) {
                check_sends(own, &(now..until), &written, map)?;
            }
            let (landed, rest) = bytes.split_at(place.len());
            memory[place].copy_from_slice(landed);
            (pointer, now, bytes) = (written.end, until, rest);
        }
    }
    Ok(changes.last().map_or(pointer, |last| last.1))
}

fn check_sends(
    own: &Outbox,
    cycles: &Range<i64>,
    written: &Range<u32>,
    map: &Memory,
) -> Result<(), String> {
    for (sending, sent, _) in own.sent_in(cycles.start..ALWAYS.end) {
        let (read, at) = (addresses(sent), written.start);
        if sending.start < cycles.end && map.share_an_element(&read, written) {
            return Err(format!(
                "the exchange has a bank conflict between {:#x} and {at:#x}",
                read.start
            ));
        } else if overlap(&read, written).is_some() {
            return Err(format!(
                "it sends on what it has received at {at:#x}, which is not simulated"
            ));
        }
    }
    Ok(())
}
