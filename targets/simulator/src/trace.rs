//! One tile's instructions, a line each.

use crate::timing::follow;
use ipu_engine::Issued;
use ipu_isa::{AmpFlags, Operand, Style, Thread};
use ipu_package::{Action, Package, Step, Vertex};
use std::fmt::Write;

pub(crate) struct Tracer {
    /// The tile's clock at the start of each compute step that is to come, the last first.
    starts: Vec<u64>,
    start: u64,
    amp_flags: AmpFlags,
    lines: String,
}

impl Tracer {
    pub fn new(package: &Package, tile: usize) -> Self {
        let (mut starts, mut clock) = (Vec::new(), 0);
        follow(package, &Default::default(), None, |event, clocks| {
            let computes =
                event.step().is_some_and(|step| matches!(step.action, Action::Compute { .. }));
            starts.extend(computes.then_some(clock));
            clock = clocks[tile];
        });
        starts.reverse();
        Self { starts, start: 0, amp_flags: package.target.amp_flags(), lines: String::new() }
    }

    pub fn start_step(&mut self, step: &Step, vertex: &Vertex, has_calls: bool) {
        self.start = self.starts.pop().unwrap_or(0);
        self.lines.extend(has_calls.then(|| format!("# {:?} runs {:?}\n", step.name, vertex.name)));
    }

    /// `earlier` is what the step's calls before this one took.
    pub fn add(&mut self, earlier: u64, it: &Issued) {
        let (thread, who) = it
            .worker
            .map_or((Thread::Supervisor, "s".into()), |n| (Thread::Worker, format!("w{n}")));
        let text = Style { thread: Some(thread), amp_flags: Some(&self.amp_flags), labels: None }
            .issue(it.issue);
        let mut line = format!(
            "{:>9} {who:<3} {:05x}  {text:<64}",
            self.start + earlier + it.cycle,
            it.address
        );
        let written = it
            .issue
            .instructions()
            .fold(Default::default(), |all: ipu_isa::RegisterSet, it| all | it.writes());
        let registers =
            (0..12).map(|n| (Operand::M(n), n)).chain((0..8).map(|n| (Operand::A(n), 16 + n)));
        for (register, place) in registers.filter(|(it, _)| !(it.registers() & written).is_empty())
        {
            write!(line, " {register}={:08x}", it.registers[usize::from(place)])
                .expect("a string takes any text");
        }
        self.lines.extend([line.trim_end(), "\n"]);
    }

    pub fn take(&mut self) -> String {
        std::mem::take(&mut self.lines)
    }
}
