//! Code that is written out and not selected: loops around instructions that take quads or packed addresses.

mod panel;
mod product;
mod sum;

pub use product::{ProductEntry, ProductShare, UNROLLED, load_weights_name, product_worker_name};
pub(crate) use product::{ProductTurns, parse_name, product_workers};
pub use product::{most_resumed_rows, strides_back};

use ipu_isa::{Op, Role};
use sum::Sum;

/// The most 8-byte words that a paced access can step by.
pub const LONGEST_PACED_STEP: usize = 511;

/// Two signed steps in 8-byte words, such as those of a paced cast's source and result, as one register.
pub fn paced_steps(load: u32, store: u32) -> u32 {
    (store & 0x3ff) << 10 | load
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Template {
    /// The arguments of [`WIDE_CAST`](crate::WIDE_CAST), and then as scratch an integer register,
    /// an integer pair, a quad and a pair. It is paced if this holds.
    WideCast(bool),
    /// The arguments of [`WIDE_SUM`](crate::WIDE_SUM), and then as scratch three integer registers
    /// and every float one. It is unrolled if it knows its terms.
    WideSum(Option<usize>),
    /// One panel for this instruction, and whether it lies in interleaved memory.
    LoadWeights(Op, bool),
    /// The two words of an index. As one piece, so that no spill can overwrite them.
    BadIndex,
    /// Calls the [subroutine](crate::subroutine) with so many arguments. It then writes every register.
    Row(usize),
}

/// What a template's trips after the first add.
#[derive(Clone, Copy)]
pub(crate) struct LoopTurns {
    second_trip: u64,
    trip: u64,
    /// Whether every trip, the first too, has an inner loop of one turn.
    has_inner: bool,
}

impl LoopTurns {
    pub fn of(self, last: u64, inner: u64) -> u64 {
        let outer = last.checked_sub(1).map_or(0, |later| self.second_trip + later * self.trip);
        outer + u64::from(self.has_inner) * (last + 1) * inner
    }
}

/// They change no count of lines.
fn any_operands<const N: usize>() -> [String; N] {
    std::array::from_fn(|_| "$a0:3".into())
}

impl Template {
    pub fn role(self, position: usize) -> Role {
        let read = match self {
            Self::Row(arguments) => arguments,
            Self::WideSum(_) => 7,
            _ => 5,
        };
        if position < read { Role::Read } else { Role::Write }
    }

    /// Those that do not depend on its operands.
    pub fn turns(self) -> u64 {
        match self {
            Self::WideSum(Some(terms)) => {
                let [start, _, end] = Sum(&any_operands()).unrolled(terms);
                (start.len() + end.len()) as u64
            }
            _ => self.count_lines(|line| !line.starts_with(' ')),
        }
    }

    /// The others, as a function of two of its operands.
    pub fn loop_turns(self) -> LoopTurns {
        let trip = self.count_lines(|it| it.starts_with(' ') && !it.starts_with(sum::INNER));
        let rest = self.count_lines(|line| !line.starts_with(' ')) - self.turns();
        let second_trip = if rest > 0 { rest } else { trip };
        LoopTurns { second_trip, trip, has_inner: self == Self::WideSum(None) }
    }

    fn count_lines(self, counts: impl Fn(&str) -> bool) -> u64 {
        self.lines(&any_operands::<12>()).iter().filter(|line| counts(line)).count() as u64
    }

    /// A line is a turn. Those of a loop's body are indented.
    pub fn lines(self, operands: &[String]) -> Vec<String> {
        match (self, operands) {
            (Self::LoadWeights(op, is_interleaved), _) => product::load_weights(op, is_interleaved),
            (Self::WideSum(terms), _) => {
                let sum = Sum(operands.first_chunk().expect("a sum has ten integer operands"));
                terms.map_or_else(|| sum.counted(), |terms| sum.unrolled(terms).concat())
            }
            (Self::BadIndex, [low, high, ..]) => vec![
                format!("st32 {low}, $mworker_base, 0"),
                format!("st32 {high}, $mworker_base, 1"),
                format!("trap {}", ipu_isa::convention::BAD_INDEX_TRAP),
            ],
            (
                Self::WideCast(is_paced),
                [to, from, last, step, steps, next, pointers, quad, result, ..],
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
