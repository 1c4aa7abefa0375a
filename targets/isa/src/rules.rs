//! The sets of rules that the table's mnemonics share.

use crate::{Form, Lane, Op, Slot, Thread};

/// A form that lacks its mnemonic, operands and bits.
#[derive(Clone, Copy)]
pub(crate) struct Rules(Form);

pub(crate) const PLAIN: Rules = Rules(Form {
    op: Op::Add,
    bits: 0,
    slots: &[],
    lane: Lane::Main,
    thread: None,
    pairs: true,
    repeats: true,
    turns: 1,
    branches: false,
    loads: false,
    stores: false,
    stateful: false,
});
pub(crate) const WORKER: Rules = Rules(Form { thread: Some(Thread::Worker), ..PLAIN.0 });
pub(crate) const STATE: Rules = Rules(Form { stateful: true, ..PLAIN.0 });
pub(crate) const LOAD: Rules = Rules(Form { loads: true, ..PLAIN.0 });
pub(crate) const STORE: Rules = Rules(Form { stores: true, ..PLAIN.0 });
pub(crate) const LOAD_STORE: Rules = Rules(Form { stores: true, ..LOAD.0 });
pub(crate) const BRANCH: Rules = Rules(Form { branches: true, repeats: false, ..PLAIN.0 });
pub(crate) const REPEAT: Rules = Rules(Form { thread: Some(Thread::Worker), ..BRANCH.0 });
pub(crate) const EXIT: Rules = Rules(Form { pairs: false, ..REPEAT.0 });
pub(crate) const SYSTEM: Rules = Rules(Form { repeats: false, ..STATE.0 });
pub(crate) const SUPERVISOR: Rules =
    Rules(Form { thread: Some(Thread::Supervisor), pairs: false, ..SYSTEM.0 });
pub(crate) const WEIGHTS: Rules = Rules(Form { loads: true, ..SUPERVISOR.0 });
pub(crate) const SENDS: Rules = WEIGHTS;

/// The turns are inferred from the estimates in Graphcore's PopLibs.
pub(crate) const fn slow(turns: u8) -> Rules {
    Rules(Form { turns, ..PLAIN.0 })
}

impl Rules {
    /// Only a worker has float registers. Whatever touches neither an integer
    /// register nor memory runs in its second lane.
    pub(crate) const fn form(self, op: Op, slots: &'static [Slot], bits: u32) -> Form {
        let mut form = Form { op, slots, bits, ..self.0 };
        let (mut float, mut integer, mut index) = (false, false, 0);
        while index < slots.len() {
            let kind = slots[index].kind;
            float |= kind.is_float();
            integer |= !kind.is_float() && !kind.is_immediate();
            index += 1;
        }
        if float {
            form.thread = Some(Thread::Worker);
        }
        if float && !integer {
            form.lane = Lane::Aux;
        }
        form
    }
}
