//! A tile's end of the fabric. It notes what an exchange program does in each cycle.

use crate::Problem;
use ipu_isa::csr::{self, MUX_HOST, MUX_NONE, SEND_PAIRED};
use ipu_isa::{Instruction, Op};

/// Items that leave in consecutive cycles.
#[derive(Clone, Copy, Default)]
pub(crate) struct Sent {
    pub at: i64,
    pub items: i64,
    pub address: u32,
    /// The last operand of a send.
    pub route: u32,
}

impl Sent {
    pub fn is_paired(&self) -> bool {
        self.route & SEND_PAIRED != 0
    }

    pub fn item_bytes(&self) -> u32 {
        if self.is_paired() { 8 } else { 4 }
    }

    pub fn bytes(&self) -> u32 {
        self.items as u32 * self.item_bytes()
    }
}

/// The four things that a program sets, in the order of `sendpic`'s selector.
pub(crate) const SOURCE: usize = 0;
pub(crate) const PAIRED_SOURCE: usize = 1;
pub(crate) const POINTER: usize = 2;
pub(crate) const FORMAT: usize = 3;

/// What a tile has done since the fabric's last turn.
#[derive(Default)]
pub(crate) struct Log {
    pub sends: Vec<Sent>,
    /// For each control: when it changes, and to what. A pointer is an address.
    pub changes: [Vec<(i64, u32)>; 4],
    /// The address of its first instruction, and the cycle after its last.
    pub program: Option<(u32, i64)>,
}

pub(crate) struct Port {
    pub log: Log,
    /// Each control, before the log.
    pub controls: [u32; 4],
    /// The words that the host still owes.
    pub expected: u32,
    /// Whether it came to its last barrier as a master.
    pub is_master: bool,
    incoming_base: u32,
    outgoing_base: u32,
    last: Sent,
}

impl Default for Port {
    fn default() -> Self {
        Self {
            log: Log::default(),
            controls: [MUX_NONE, MUX_NONE, 0, 0],
            expected: 0,
            is_master: false,
            incoming_base: 0,
            outgoing_base: 0,
            last: Sent::default(),
        }
    }
}

/// Whether it is an instruction of exchange programs.
pub(crate) fn is_timed(op: Op) -> bool {
    use Op::*;
    matches!(op, Delay | Delaypic | Delayxpic | Send | Sendoff | Sendpic | Sendpicp)
}

impl Port {
    pub fn is_busy(&self) -> bool {
        self.log.program.is_some()
    }

    pub fn faces_host(&self) -> bool {
        (MUX_HOST..MUX_NONE).contains(&self.controls[SOURCE])
    }

    pub fn put(&mut self, register: u8, value: u32) -> Result<(), Problem> {
        *match register {
            csr::INCOMING_MUX if !self.is_busy() => &mut self.controls[SOURCE],
            csr::INCOMING_BASE => &mut self.incoming_base,
            csr::OUTGOING_BASE => &mut self.outgoing_base,
            csr::INCOMING_DCOUNT => &mut self.expected,
            _ => return Err(Problem::Control(register.into())),
        } = value;
        Ok(())
    }

    /// Gives the cycle after the instruction's last.
    pub fn run(&mut self, it: Instruction, address: u32, cycle: u64) -> Result<u64, Problem> {
        let mut fields = [0; 6];
        fields.iter_mut().zip(it.operands()).for_each(|(field, it)| *field = it.value() as u32);
        let [count, x, y, selector, source, pointer] = fields;
        let (at, items) = (cycle as i64, i64::from(count) + 1);
        let from = |base: u32, offset: u32, route: u32| {
            let sent = Sent { at, items, address: base, route };
            Sent { address: base.wrapping_add(offset * sent.item_bytes()), ..sent }
        };
        let next = self.last.address.wrapping_add(self.last.bytes());
        let sent = match it.op() {
            Op::Send | Op::Sendpicp => Some(from(self.outgoing_base, x, y)),
            Op::Sendoff => Some(from(next, x, y)),
            Op::Sendpic => Some(from(next, 0, self.last.route)),
            _ => None,
        };
        match it.op() {
            Op::Delayxpic => self.set(SOURCE + x as usize, at + items - 1, y),
            Op::Delaypic => self.set(POINTER + x as usize, at + items - 1, y),
            Op::Sendpic => self.set(x as usize, at, y),
            // ipu-stack's programs faulted on these.
            Op::Sendpicp if selector != 0 || source >> 13 != 0 => {
                return Err(Problem::NotSimulated(Op::Sendpicp));
            }
            Op::Sendpicp => [(SOURCE, source), (POINTER, pointer)]
                .into_iter()
                .for_each(|it| self.set(it.0, at, it.1)),
            _ => {}
        }
        self.last = sent.unwrap_or(self.last);
        self.log.sends.extend(sent.filter(|it| it.route & !SEND_PAIRED != 0));
        self.log.program.get_or_insert((address, 0)).1 = at + items;
        Ok(cycle + items as u64)
    }

    fn set(&mut self, control: usize, at: i64, value: u32) {
        let value =
            if control == POINTER { self.incoming_base.wrapping_add(4 * value) } else { value };
        self.log.changes[control].push((at, value));
    }
}
