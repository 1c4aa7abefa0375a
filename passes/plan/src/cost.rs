//! What a piece of a plan takes, and how the search weighs that.

use ipu_machine::Target;
use std::iter::Sum;
use std::ops::Add;

/// Cycles, and bytes on the fullest tile. `+` runs one piece after another.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Cost {
    pub cycles: f64,
    /// Weights, which stay for the whole program.
    pub resident: f64,
    /// Call sites and exchange programs.
    pub program: f64,
    /// The most that other tensors take at once.
    pub working: f64,
}

impl Cost {
    /// The cost of doing this `count` times, each with code and weights of its own.
    pub fn times(self, count: f64) -> Self {
        Self {
            cycles: self.cycles * count,
            resident: self.resident * count,
            program: self.program * count,
            ..self
        }
    }

    /// The cost of doing this while `bytes` more are live.
    pub fn beside(self, bytes: f64) -> Self {
        Self { working: self.working + bytes, ..self }
    }

    pub fn is_no_worse_than(&self, other: &Self) -> bool {
        self.cycles <= other.cycles
            && self.resident <= other.resident
            && self.program <= other.program
            && self.working <= other.working
    }
}

impl Add for Cost {
    type Output = Self;

    fn add(self, next: Self) -> Self {
        Self {
            cycles: self.cycles + next.cycles,
            resident: self.resident + next.resident,
            program: self.program + next.program,
            working: self.working.max(next.working),
        }
    }
}

impl Sum for Cost {
    fn sum<I: Iterator<Item = Self>>(costs: I) -> Self {
        costs.fold(Self::default(), Add::add)
    }
}

/// Cycles that a byte is worth. The ops to come need memory too, and a price
/// stands in for them until they are reached.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Price(pub f64);

impl Price {
    /// An exchange program's bytes are dearer, since they stay, and may have to be copied to run.
    const PROGRAM: f64 = 4.0;
    /// From this price on only fitting matters, so all bytes are alike.
    const DIRE: f64 = 16.0;

    pub fn score(self, cost: &Cost) -> f64 {
        let program = if self.0 < Self::DIRE { Self::PROGRAM } else { 1.0 };
        cost.cycles + self.0 * (cost.resident + cost.working + program * cost.program)
    }
}

/// The memory that a plan should stay within.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Budget {
    pub bytes: f64,
    element: f64,
    /// The most that code and exchange programs can take in whole elements.
    executable: f64,
    stacks: f64,
    /// The vertices, which hardly depend on the plan.
    code: f64,
}

impl Budget {
    /// Cycles for each byte too many: more than any byte could save.
    pub const PENALTY: f64 = 1e4;

    /// A program that is a little longer than estimated can take a whole element more.
    const PROGRAM_MARGIN: f64 = 1.15;

    /// All that a tile has, for a program with this many bytes of vertices and of their tables.
    pub fn of_chip(target: &Target, [vertex_bytes, table_bytes]: [f64; 2]) -> Self {
        let memory = &target.memory;
        Self {
            bytes: memory.usable.len() as f64,
            element: memory.executable.element_bytes.into(),
            executable: memory.code_range().len() as f64,
            stacks: f64::from(memory.stack_bytes) + table_bytes,
            code: f64::from(memory.fetch_ahead_bytes) + vertex_bytes,
        }
    }

    pub fn limited_to(self, bytes: f64) -> Self {
        Self { bytes, ..self }
    }

    /// Stacks, and the whole elements that code and `program` fill. What those have no room for is
    /// stored among the data, where each byte counts.
    pub fn support(&self, program: f64) -> f64 {
        let bytes = self.code + Self::PROGRAM_MARGIN * program;
        // The search's hottest line. `ceil` would be a call on the oldest x86-64.
        let rounded = ((bytes / self.element) as i64 as f64 + 1.0) * self.element;
        self.stacks + rounded.min(self.executable).max(bytes)
    }

    pub fn peak(&self, cost: &Cost) -> f64 {
        self.support(cost.program) + cost.resident + cost.working
    }

    /// The bytes by which `cost` overruns, with `to_come` set aside for later weights.
    pub fn excess(&self, cost: &Cost, to_come: f64) -> f64 {
        (self.peak(cost) + to_come - self.bytes).max(0.0)
    }

    pub fn penalty(&self, cost: &Cost, to_come: f64) -> f64 {
        Self::PENALTY * self.excess(cost, to_come)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// If they came in whole elements, a search that is over its budget would trade any number of
    /// them for one byte of a tensor.
    #[test]
    fn each_byte_of_program_counts_once_executable_memory_is_full() {
        let target = Target::named("ipu21", None).unwrap();
        let chip = Budget::of_chip(&target, [0.0; 2]);
        assert_eq!(chip.support(100.0), chip.support(200.0));
        let full = target.memory.code_range().len() as f64;
        for program in (0..40).map(|step| full + 1000.0 * f64::from(step)) {
            let added = chip.support(program + 100.0) - chip.support(program);
            assert!((100.0..200.0).contains(&added), "{added} bytes more at {program}");
        }
    }
}
