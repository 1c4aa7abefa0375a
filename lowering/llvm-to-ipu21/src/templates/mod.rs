//! Code that is written out and not selected: loops around instructions that take quads or packed addresses.

mod product;

pub use product::{ProductEntry, ProductShare, UNROLLED, load_weights_name, product_worker_name};
pub(crate) use product::{ProductTurns, parse_name, product_workers};

use ipu_isa::{Op, Role};

/// The most 8-byte words that a paced access can step by.
pub const LONGEST_PACED_STEP: usize = 511;

/// The steps of a paced cast's source and result, in 8-byte words, as one argument.
pub fn paced_steps(load: u32, store: u32) -> u32 {
    store << 10 | load
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Template {
    /// The arguments of [`WIDE_CAST`](crate::WIDE_CAST), and then as scratch an integer register,
    /// an integer pair, a quad and a pair. It is paced if this holds.
    WideCast(bool),
    /// One panel for this instruction, and whether it lies in interleaved memory.
    LoadWeights(Op, bool),
    /// The two words of an index. As one piece, so that no spill can overwrite them.
    BadIndex,
    /// Calls the [subroutine](crate::subroutine) with so many arguments. It then writes every register.
    Row(usize),
}

impl Template {
    pub fn role(self, position: usize) -> Role {
        let read = if let Self::Row(arguments) = self { arguments } else { 5 };
        if position < read { Role::Read } else { Role::Write }
    }

    /// Those that do not depend on its operands.
    pub fn turns(self) -> u64 {
        let lines = self.lines(&vec!["$a0:3".into(); 9]);
        lines.iter().filter(|line| !line.starts_with(' ')).count() as u64
    }

    /// Those of each trip of its loop.
    pub fn trip_turns(self) -> u64 {
        self.lines(&vec!["$a0:3".into(); 9]).len() as u64 - self.turns()
    }

    /// A line is a turn. Those of a loop's body are indented.
    pub fn lines(self, operands: &[String]) -> Vec<String> {
        match (self, operands) {
            (Self::LoadWeights(op, is_interleaved), _) => product::load_weights(op, is_interleaved),
            (Self::BadIndex, [low, high, ..]) => vec![
                format!("st32 {low}, $mworker_base, 0"),
                format!("st32 {high}, $mworker_base, 1"),
                format!("trap {}", ipu_isa::convention::BAD_INDEX_TRAP),
            ],
            (
                Self::WideCast(is_paced),
                [to, from, last, step, steps, next, pointers, quad, result],
            ) => {
                let [low, high] =
                    if quad == "$a0:3" { ["$a0:1", "$a2:3"] } else { ["$a4:5", "$a6:7"] };
                let convert = format!("f16v8tof8 {result}, {quad}");
                if !is_paced {
                    let (second, _) = pointers.split_once(':').unwrap_or_default();
                    return vec![
                        format!("ld64 {high}, {from}, 1"),
                        format!("mov {next}, {from}"),
                        format!("ld64step {low}, $mzero, {next}+=, {step}"),
                        format!("mov {second}, {to}"),
                        format!("{{ rpt {last}, 2; fnop }} // loop: 3 bundles, 3 turns a trip"),
                        format!("  {{ ld64 {high}, {next}, 1; {convert} }}"),
                        format!("  {{ ld64step {low}, $mzero, {next}+=, {step}; fnop }}"),
                        format!("  {{ st64step {result}, $mzero, {second}+=, {steps}; fnop }}"),
                        convert,
                        format!("st64 {result}, {second}, 0"),
                    ];
                }
                vec![
                    format!("ld64 {high}, {from}, 1"),
                    format!("mov {next}, {from}"),
                    format!("ld64step {low}, $mzero, {next}+=, {step}"),
                    format!("add {next}, {next}, 8"),
                    format!("tapack {pointers}, {next}, $mzero, {to}"),
                    format!("add {next}, {next}, -8"),
                    format!("{{ rpt {last}, 1; fnop }} // loop: 2 bundles, 2 turns a trip"),
                    format!("  {{ ld64step {low}, $mzero, {next}+=, {step}; {convert} }}"),
                    format!(
                        "  {{ ldst64pace {high}, {result}, {pointers}+=, {steps}, 0b1001; fnop }}"
                    ),
                    convert,
                    format!("st64pace {result}, {pointers}+=, $mzero, 0"),
                ]
            }
            _ => unreachable!("a wide cast has nine operands"),
        }
    }
}
