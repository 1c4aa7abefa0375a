//! One tile's instructions, a line each.

use ipu_engine::Issued;
use ipu_isa::{AmpFlags, Operand, Style, Thread};
use ipu_package::{Action, Event, Package};
use std::fmt::Write;

pub(crate) struct Tracer {
    amp_flags: AmpFlags,
    lines: String,
}

impl Tracer {
    pub fn new(target: &ipu_machine::Target) -> Self {
        Self { amp_flags: target.amp_flags(), lines: String::new() }
    }

    pub fn start(&mut self, package: &Package, event: &Event, tile: usize) {
        let heading = match event {
            Event::Trip { trip, .. } => format!("trip {trip} starts"),
            Event::Step { step, .. } => match step.action {
                Action::Compute { vertex, launch, .. }
                    if !package.launches[launch].calls(tile).is_empty() =>
                {
                    format!("{:?} runs {:?}", step.name, package.vertices[vertex].name)
                }
                Action::Exchange { .. } => format!("{:?} exchanges", step.name),
                _ => return,
            },
        };
        self.lines.extend(["# ", &heading, "\n"]);
    }

    pub fn add(&mut self, it: &Issued) {
        let (thread, who) = it
            .worker
            .map_or((Thread::Supervisor, "s".into()), |n| (Thread::Worker, format!("w{n}")));
        let text = Style { thread: Some(thread), amp_flags: Some(&self.amp_flags), labels: None }
            .issue(it.issue);
        let mut line = format!("{:>9} {who:<3} {:05x}  {text:<64}", it.cycle, it.address);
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
