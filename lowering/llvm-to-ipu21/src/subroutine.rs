//! A worker's subroutine that an op's author has written in assembly, for one row.
//!
//! It may use every register but `$m10`, by which it returns. Its turns must follow from the
//! widths alone, so they are found by running only the instructions that decide its branches.

use crate::Options;
use crate::timing::{ENDLESS, MOST_BLOCKS, compute};
use ipu_isa::{Instruction, Issue, Op, Operand, Thread};
use itertools::Itertools;

/// The output and the inputs. Each takes two registers.
pub const MOST_ROW_OPERANDS: usize = 5;
/// Free once the arguments are in place.
const SPARE: Operand = Operand::M(11);

/// A bit for each integer register.
type Registers = u16;
const ZERO: Registers = 1 << 15;

pub(crate) struct Subroutine {
    /// A statement or a bundle on each line.
    text: String,
    /// By the word at which each starts.
    issues: Vec<Option<Issue>>,
}

/// `Operand::M` and constants. Any other operand is data.
fn value(registers: &[u32; 16], operand: Operand) -> u32 {
    match operand {
        Operand::M(number) => registers[usize::from(number)],
        other => other.value() as u32,
    }
}

fn statements(source: &str) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for part in source.split(';').map(str::trim).filter(|it| !it.is_empty()) {
        match lines.last_mut().filter(|last| last.contains('{') && !last.contains('}')) {
            Some(open) if open.ends_with('{') || part.starts_with('}') => {
                *open += &format!(" {part}")
            }
            Some(open) => *open += &format!("; {part}"),
            None => lines.push(part.into()),
        }
    }
    lines
}

impl Subroutine {
    /// Its first `operands` registers hold addresses, and as many after them widths.
    pub fn new(source: &str, operands: usize, options: Options) -> Result<Self, String> {
        let lines = statements(source);
        let text = String::from_iter(lines.iter().map(|line| format!("    {line}\n")));
        let object = ipu_isa::assemble_object(
            &format!(".allow_optimizations; .worker\n{text}"),
            &options.amp_flags,
        );
        let object = object.map_err(|error| {
            let line = lines.get(error.line.saturating_sub(2)).map_or("", String::as_str);
            format!("has wrong assembly in `{line}`: {}", error.problem)
        })?;
        let mut issues = Vec::new();
        while issues.len() < object.words.len() {
            let issue = Issue::decode(&object.words[issues.len()..])
                .filter(|it| it.runs_on(Thread::Worker));
            let issue = issue.ok_or("has a word that is no instruction of a worker")?;
            issues.extend([Some(issue), None].into_iter().take(issue.words()));
        }
        let subroutine = Self { text, issues };
        subroutine.check(ZERO | ((1 << operands) - 1) << operands).map(|()| subroutine)
    }

    /// Its assembly, under a label.
    pub fn listing(&self, label: &str) -> String {
        format!("    .worker\n    .align 8\n{label}:\n{}", self.text)
    }

    /// The bundles that the instruction at a word repeats, and the word after those.
    fn body(&self, at: usize, issue: Issue) -> (impl Iterator<Item = Issue> + Clone, usize) {
        let start = at + issue.words();
        let end = start + 2 * issue.repeated_bundles().unwrap_or(0);
        (self.issues[start..end.min(self.issues.len())].iter().flatten().copied(), end)
    }

    /// Follows every path, with the registers that hold only what the widths decide.
    fn check(&self, known: Registers) -> Result<(), String> {
        let (mut pending, mut seen) =
            (vec![(0, known)], vec![None::<Registers>; self.issues.len()]);
        while let Some((at, known)) = pending.pop() {
            let issue = self.issues.get(at).copied().flatten().ok_or(
                "has assembly that runs on past its end, or into a bundle; return with `br $m10`",
            )?;
            let mut known = known & seen[at].unwrap_or(known);
            if seen[at].replace(known) == Some(known) {
                continue;
            }
            let (it, (body, next)) = (issue.first(), self.body(at, issue));
            let is_decided = it.reads().m & !known == 0 && it.reads().a == 0;
            let refuse = |rule: &str| Err(format!("has `{it}`, which {rule}"));
            let repeated = body.fold(0, |set, it| set | it.first().writes().m);
            match it.op() {
                _ if (it.writes().m | repeated) & 1 << Operand::LINK.value() != 0 => {
                    return refuse("overwrites the way back, in $m10");
                }
                Op::Br if it.operands().eq([Operand::LINK]) => continue,
                Op::Br | Op::Exitz | Op::Exitnz | Op::Exitneg | Op::Exitpos | Op::Call => {
                    return refuse("may leave the kernel; return with `br $m10`");
                }
                op if (it.form().branches || op == Op::Rpt) && !is_decided => {
                    return refuse("depends on data or an address, so its cycles are not known");
                }
                op if is_decided
                    && (matches!(op, Op::Setzi | Op::Movz | Op::Brnzdec)
                        || compute(op, 0, 0).is_some()) =>
                {
                    known |= it.writes().m
                }
                _ => known = known & !(it.writes().m | repeated) | ZERO,
            }
            pending.extend(it.target().map(|address| (address as usize / 4, known)));
            pending.extend((it.op() != Op::Bri).then_some((next, known)));
        }
        Ok(())
    }

    /// From its first instruction to the end of its last.
    pub fn turns(&self, widths: &[u32]) -> u64 {
        let (mut registers, mut at, mut turns) = ([0; 16], 0, 0);
        registers[widths.len()..2 * widths.len()].copy_from_slice(widths);
        for _ in 0..MOST_BLOCKS {
            let issue = self.issues[at].expect("every path has been checked");
            let (it, (body, next)) = (issue.first(), self.body(at, issue));
            let mut values = it.operands().map(|operand| value(&registers, operand));
            let [x, y, z] = [(); 3].map(|()| values.next().unwrap_or(0));
            drop(values);
            turns += u64::from(issue.turns())
                + u64::from(x) * body.map(|it| u64::from(it.turns())).sum::<u64>();
            let (result, jumps) = match it.op() {
                Op::Br => return turns,
                Op::Bri => (None, true),
                Op::Brz => (None, x == 0),
                Op::Brnz => (None, x != 0),
                Op::Brneg => (None, (x as i32) < 0),
                Op::Brpos => (None, x as i32 >= 0),
                Op::Brnzdec => (Some(x.saturating_sub(1)), x != 0),
                Op::Setzi => (Some(y), false),
                Op::Movz => (Some(if y == 0 { x } else { z }), false),
                op => (compute(op, y, z), false),
            };
            set_first_operand(&mut registers, it, result);
            at = it.target().filter(|_| jumps).map_or(next, |address| address as usize / 4);
        }
        ENDLESS
    }
}

fn set_first_operand(registers: &mut [u32; 16], it: Instruction, result: Option<u32>) {
    if let (Some(Operand::M(number @ ..15)), Some(result)) = (it.operands().next(), result) {
        registers[usize::from(number)] = result;
    }
}

/// The lines that bring the arguments to `$m0` and on, and call `label`. Each takes a turn.
pub(crate) fn call(arguments: &[Operand], label: &str) -> Vec<String> {
    let places = (0..).map(Operand::M).zip(arguments.iter().copied());
    let (mut moves, mut lines) = (places.filter(|(to, from)| to != from).collect_vec(), Vec::new());
    while let Some(&(first, _)) = moves.first() {
        let (to, from) = match moves.iter().position(|(to, _)| moves.iter().all(|it| it.1 != *to)) {
            Some(free) => moves.remove(free),
            // All that is left is cycles.
            None => {
                moves.iter_mut().filter(|it| it.1 == first).for_each(|it| it.1 = SPARE);
                (SPARE, first)
            }
        };
        lines.push(format!("mov {to}, {from}"));
    }
    lines.push(format!("call {}, {label}", Operand::LINK));
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arguments_reach_their_registers_from_any_others() {
        for sources in std::iter::repeat_n([0, 1, 2, 3, 10, 11], 4).multi_cartesian_product() {
            let mut registers = Vec::from_iter(0..12);
            let lines = call(&sources.iter().map(|&it| Operand::M(it)).collect_vec(), "row");
            for line in &lines[..lines.len() - 1] {
                let (to, from) = line["mov $m".len()..].split_once(", $m").unwrap();
                registers[to.parse::<usize>().unwrap()] = registers[from.parse::<usize>().unwrap()];
            }
            assert_eq!(registers[..4], sources);
        }
    }
}
