//! Chrome's trace event format, which Perfetto opens.

use crate::{Filter, Profile, Sample};
use serde_json::json;
use std::io::{self, Write};

impl Profile {
    /// Each tile is a thread, and each sample that matches is a slice on it.
    pub fn write_trace(&self, filter: &Filter, to: &mut dyn Write) -> io::Result<()> {
        let name = json!({ "name": format!("{} (simulated)", self.description.target) });
        let process = json!({ "ph": "M", "name": "process_name", "pid": 1, "args": name });
        write!(to, "{{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n{process}")?;
        // Both ends round alike, so that neighbours neither overlap nor part.
        let nanoseconds =
            |cycle: u64| u128::from(cycle) * 1_000_000_000 / u128::from(self.description.clock_hz);
        let mut is_named = vec![false; self.tiles()];
        let mut write = |sample: &Sample| {
            // Thread 0 is the idle task.
            let (phase, thread) = (self.phase_of(sample), sample.tile + 1);
            if !std::mem::replace(&mut is_named[sample.tile as usize], true) {
                let args = json!({ "name": format!("tile {}", sample.tile) });
                let event = json!({ "ph": "M", "name": "thread_name", "pid": 1, "tid": thread, "args": args });
                write!(to, ",\n{event}")?;
            }
            let (start, end) = (nanoseconds(sample.start), nanoseconds(sample.end()));
            let event = json!({
                "ph": "X", "pid": 1, "tid": thread, "name": phase.kernel, "cat": phase.kind,
                "ts": start as f64 / 1e3, "dur": (end - start) as f64 / 1e3,
                "args": { "op": phase.op, "phase": sample.phase, "start": sample.start, "cycles": sample.cycles },
            });
            write!(to, ",\n{event}")
        };
        let mut written = Ok(());
        self.select(filter, |sample| {
            if written.is_ok() {
                written = write(sample);
            }
        });
        written?;
        writeln!(to, "\n]}}")
    }
}
