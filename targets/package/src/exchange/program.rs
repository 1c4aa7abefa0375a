//! One tile's timeline as one stream of instructions, each of which lasts a stated number of cycles.
//!
//! A `delay*` sets its control in its last cycle, and a `send*` in its first. Where two controls
//! meet, or one meets the start of a run, only `sendpicp` will do. It sets both the source and the
//! pointer, so one of them may be set to what it is already.

use super::timeline::{Burst, Control, Place, Timeline};
use ipu_isa::csr::MUX_NONE;

const LONGEST_DELAY: i64 = 1 << 19;
const LONGEST_BEFORE_SOURCE: i64 = 1 << 12;
const LONGEST_BEFORE_POINTER: i64 = 1 << 7;
const LONGEST_SEND: i64 = 64;
const LONGEST_SEND_ON: i64 = 1 << 12;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Kind {
    /// `delay`, or `sendoff` if it sends.
    GoOn,
    /// `send`
    Start,
    /// `delaypic` or `delayxpic`, or `sendpic` if it sends.
    Set(Control),
    /// `sendpicp`, which is two words at a multiple of 8.
    SetBoth(u32, Place),
}

/// An instruction that has no addresses yet.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Piece {
    pub kind: Kind,
    pub cycles: i64,
    /// From its first cycle on.
    pub sends: Option<Burst>,
}

impl Piece {
    pub fn words(&self) -> usize {
        if matches!(self.kind, Kind::SetBoth(..)) { 2 } else { 1 }
    }
}

/// One tile's part in an exchange. Unless it is empty, it ends with a return.
pub struct Program {
    pub(crate) pieces: Vec<Piece>,
    cycles: u32,
}

impl Program {
    /// Fails with the first cycle in which too much happens.
    pub(crate) fn keeping(line: &Timeline) -> Result<Self, i64> {
        let pieces = Vec::with_capacity(line.controls.len() + 2 * line.sends.len());
        let mut writer = Writer { line, pieces, controls: &line.controls, now: 0, last_wide: None };
        for &burst in &line.sends {
            writer.idle_until(burst.at)?;
            writer.send(burst)?;
        }
        writer.idle_until(line.cycles)?;
        let cycles = u32::try_from(line.cycles).ok().filter(|_| writer.controls.is_empty());
        Ok(Self { pieces: writer.pieces, cycles: cycles.ok_or(line.cycles)? })
    }

    /// With its return, and padding to a multiple of 8.
    pub fn bytes(&self) -> u32 {
        let words: usize = self.pieces.iter().map(Piece::words).sum();
        if words == 0 { 0 } else { 4 * (words + 1).next_multiple_of(2) as u32 }
    }

    /// Until its return.
    pub fn cycles(&self) -> u32 {
        self.cycles
    }
}

struct Writer<'t> {
    line: &'t Timeline,
    pieces: Vec<Piece>,
    /// Those that are still to be set.
    controls: &'t [(i64, Control)],
    now: i64,
    /// The place of the last `sendpicp`.
    last_wide: Option<usize>,
}

impl<'t> Writer<'t> {
    fn push(&mut self, kind: Kind, cycles: i64, sends: Option<Burst>) {
        self.pieces.push(Piece { kind, cycles, sends: sends.map(|it| it.from(self.now)) });
        self.now += cycles;
    }

    fn next_control(&self, end: i64) -> i64 {
        self.controls.first().map_or(end, |next| next.0.min(end))
    }

    fn take_controls(&mut self, cycle: i64) -> &'t [(i64, Control)] {
        let count = self.controls.iter().take_while(|it| it.0 == cycle).count();
        self.controls.split_off(..count).unwrap_or_default()
    }

    fn go_on(&mut self, end: i64, sends: Option<Burst>) {
        let longest = if sends.is_some() { LONGEST_SEND_ON } else { LONGEST_DELAY };
        while self.now < end {
            self.push(Kind::GoOn, longest.min(end - self.now), sends);
        }
    }

    fn idle_until(&mut self, end: i64) -> Result<(), i64> {
        loop {
            let at = self.next_control(end);
            if at < self.now {
                return Err(at);
            } else if at == end {
                self.go_on(end, None);
                return Ok(());
            }
            match self.take_controls(at) {
                &[(_, control)] => {
                    let longest = match control {
                        Control::Source(_) | Control::PairedSource(_) => LONGEST_BEFORE_SOURCE,
                        Control::Pointer(_) | Control::Format(_) => LONGEST_BEFORE_POINTER,
                    };
                    self.go_on(at + 1 - longest, None);
                    self.push(Kind::Set(control), at + 1 - self.now, None);
                }
                both => {
                    self.go_on(at, None);
                    self.set_both(both, LONGEST_SEND.min(self.next_control(end) - at), None)?;
                }
            }
        }
    }

    fn send(&mut self, burst: Burst) -> Result<(), i64> {
        while self.now < burst.end() {
            let (controls, end) = (self.take_controls(self.now), self.next_control(burst.end()));
            let cycles = LONGEST_SEND.min(end - self.now);
            match controls {
                [] => self.push(Kind::Start, cycles, Some(burst)),
                &[(_, it)] if self.now > burst.at => self.push(Kind::Set(it), cycles, Some(burst)),
                both => self.set_both(both, cycles, Some(burst))?,
            }
            self.go_on(end, Some(burst));
        }
        Ok(())
    }

    fn set_both(
        &mut self,
        given: &[(i64, Control)],
        cycles: i64,
        sends: Option<Burst>,
    ) -> Result<(), i64> {
        let kind = self.both(self.now, given.iter().map(|it| it.1)).ok_or(self.now)?;
        let first_narrow = self.last_wide.map_or(0, |wide| wide + 1);
        if !(self.pieces.len() - first_narrow).is_multiple_of(2) {
            self.add_a_word(first_narrow).ok_or(self.now)?;
        }
        self.last_wide = Some(self.pieces.len());
        self.push(kind, cycles, sends);
        Ok(())
    }

    /// The `sendpicp` that sets these controls in a cycle, and leaves the other as it is.
    fn both(&self, cycle: i64, given: impl Iterator<Item = Control>) -> Option<Kind> {
        let (mut source, mut pointer) = (None, None);
        for control in given {
            let is_first = match control {
                Control::Source(tile) => source.replace(tile).is_none(),
                Control::Pointer(place) => pointer.replace(place).is_none(),
                Control::PairedSource(_) | Control::Format(_) => false,
            };
            is_first.then_some(())?;
        }
        let Timeline { sources, landings, .. } = self.line;
        let selected = || sources[..sources.partition_point(|it| it.0 <= cycle)].last();
        let next = || landings.get(landings.partition_point(|it| it.end() <= cycle));
        Some(Kind::SetBoth(
            source.or_else(|| Some(selected()?.1)).unwrap_or(MUX_NONE),
            pointer.or_else(|| Some(next()?.from(cycle).place)).unwrap_or_default(),
        ))
    }

    /// Lengthens the code since the last `sendpicp`, and changes nothing that it does.
    fn add_a_word(&mut self, first_narrow: usize) -> Option<()> {
        let mut recent = self.last_wide.unwrap_or(0)..self.pieces.len();
        let Some(index) = recent.rfind(|&index| self.pieces[index].cycles > 1) else {
            let cycle = self.now - (self.pieces.len() - first_narrow) as i64;
            let control =
                if let Kind::Set(it) = self.pieces[first_narrow].kind { Some(it) } else { None };
            self.pieces[first_narrow].kind = self.both(cycle, control.into_iter())?;
            return Some(());
        };
        let piece = &mut self.pieces[index];
        piece.cycles -= 1;
        let sends = piece.sends.map(|it| it.from(it.at + piece.cycles));
        let acts_last = sends.is_none() && matches!(piece.kind, Kind::Set(_));
        self.pieces
            .insert(index + usize::from(!acts_last), Piece { kind: Kind::GoOn, cycles: 1, sends });
        Some(())
    }
}
