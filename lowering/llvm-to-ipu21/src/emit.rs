//! Writes a vertex as assembly, and tells its [`Timing`] what each way through it takes.

use crate::ir::{Arg, Bundle, Code, End, Entry, Function, Inst, MZERO, Unit, imm};
use crate::layout::{destination, layout, only_returns};
use crate::templates::{Template, product_workers};
use crate::{Options, Timing, bundle, overflow, subroutine};
use ipu_isa::timing::{JOIN_CYCLES, LAUNCH_CYCLES, Scoreboard, busy_cycles};
use ipu_isa::{Op, Operand, Style, Thread};
use itertools::Itertools;

pub(crate) fn emit(unit: &Unit, options: Options, timing: &mut Timing) -> Result<String, String> {
    let mut text = String::from("    .allow_optimizations\n");
    for (index, function) in unit.functions.iter().enumerate() {
        let order = layout(function);
        let mut placed = vec![None; function.blocks.len()];
        for (at, &block) in order.iter().enumerate() {
            placed[block] = Some(schedule(function, block, order.get(at + 1).copied()));
        }
        let emitter = Emitter { unit, function, placed };
        text += &format!("    .{}\n{}:\n", function.thread, function.name);
        order.iter().for_each(|&block| emitter.write(block, &mut text));
        timing.set_costs(index, emitter.run_from(destination(function, 0))?, |block, edge| {
            emitter.cost(block, edge)
        })?;
    }
    if let Some(op) = unit.product {
        let (assembly, turns) = product_workers(op, &unit.functions[0].name, options.workers);
        text += &assembly;
        timing.product = Some(turns);
    }
    text.extend(unit.row.iter().map(|row| row.listing(&row_label(unit))));
    Ok(text)
}

fn row_label(unit: &Unit) -> String {
    format!("{}.row", unit.functions[0].name)
}

fn call_of_row(arguments: &[Arg], label: &str) -> Vec<String> {
    let register = |arg: &Arg| match *arg {
        Arg::Fixed(operand) => operand,
        _ => unreachable!("every value has its register"),
    };
    subroutine::call(&arguments.iter().map(register).collect_vec(), label)
}

/// A block's final code.
#[derive(Clone)]
struct Placed {
    bundles: Vec<Bundle>,
    /// The edge that the branch among them takes, if there is one.
    branch: Option<usize>,
    /// The edge that is left when that is not taken.
    otherwise: Option<usize>,
    /// Whether that edge needs a jump of its own.
    jumps: bool,
}

fn leave(thread: Thread) -> Inst {
    match thread {
        Thread::Supervisor => Inst::new(Code::Op(Op::Br), &[Arg::Fixed(Operand::LINK)]),
        Thread::Worker => Inst::new(Code::Op(Op::Exitz), &[MZERO]),
    }
}

fn schedule(function: &Function, index: usize, next: Option<usize>) -> Placed {
    let block = &function.blocks[index];
    let falls_to = |edge: usize| Some(destination(function, block.end.edges()[edge].to)) == next;
    let test = |op, tested| Some(Inst::new(Code::Op(op), &[tested, imm(0)]));
    let (last, branch, otherwise) = match block.end {
        End::Return => (Some(leave(function.thread)), None, None),
        End::Stop => (None, None, None),
        End::Jump(_) | End::Repeat { .. } => (None, None, Some(0)),
        End::CountDown { counter, .. } => (test(Op::Brnzdec, counter), Some(1), Some(0)),
        End::Branch(tested, ref edges) if falls_to(0) || edges[1].to <= index => {
            (test(Op::Brnz, tested), Some(1), Some(0))
        }
        End::Branch(tested, _) => (test(Op::Brz, tested), Some(0), Some(1)),
    };
    let insts = block.insts.iter().cloned().chain(last).collect_vec();
    let mut bundles = match function.thread {
        Thread::Supervisor => bundle::for_supervisor(&insts),
        Thread::Worker => bundle::for_worker(&insts),
    };
    if function.records_flags && matches!(block.end, End::Return) {
        // An exit never pairs, so it is the last bundle alone.
        let exit = bundles.len() - 1;
        bundles.splice(exit..exit, overflow::record_flags());
    }
    Placed { bundles, branch, otherwise, jumps: otherwise.is_some_and(|edge| !falls_to(edge)) }
}

fn turns(bundles: &[Bundle]) -> u64 {
    let of_one = |inst: &Inst| match inst.code {
        Code::Template(Template::Row(count)) => call_of_row(&inst.args[..count], "").len() as u64,
        Code::Template(template) => template.turns(),
        _ => inst.encoded().map_or(1, |it| it.form().turns.into()),
    };
    bundles.iter().filter_map(|it| it.main.iter().chain(&it.aux).map(of_one).max()).sum()
}

struct Emitter<'e> {
    unit: &'e Unit,
    function: &'e Function,
    /// `None` for a block that does nothing.
    placed: Vec<Option<Placed>>,
}

impl Emitter<'_> {
    fn target(&self, block: usize, edge: usize) -> usize {
        destination(self.function, self.function.blocks[block].end.edges()[edge].to)
    }

    fn label(&self, block: usize) -> String {
        format!(".L{}.{}", self.function.name, self.function.blocks[block].name)
    }

    /// From the start of a block until it has branched: a worker's turns, or the supervisor's
    /// cycles without the workers'. A branch ends every stall, so these runs add up exactly.
    fn run_from(&self, mut block: usize) -> Result<u64, String> {
        let (mut bundles, mut repeated) = (Vec::new(), 0);
        loop {
            let placed = self.placed[block].as_ref().expect("it is a destination");
            bundles.extend(placed.bundles.iter().cloned());
            if let End::Repeat { body, overlaps, .. } = &self.function.blocks[block].end {
                repeated += 1 + if *overlaps { 0 } else { turns(body) };
            }
            match (placed.branch, placed.otherwise) {
                (None, Some(edge)) if !placed.jumps => block = self.target(block, edge),
                (branch, _) => {
                    let jump = u64::from(branch.is_none() && placed.jumps) * self.branch_cost();
                    return Ok(jump
                        + match self.function.thread {
                            Thread::Worker => repeated + turns(&bundles),
                            Thread::Supervisor => supervisor_cycles(&bundles)?,
                        });
                }
            }
        }
    }

    fn branch_cost(&self) -> u64 {
        if self.function.thread == Thread::Worker { 1 } else { busy_cycles(Op::Bri) }
    }

    /// What taking an edge adds. The edges are numbered as before loops became `rpt`.
    fn cost(&self, block: usize, edge: usize) -> Result<u64, String> {
        let Some(placed) = &self.placed[block] else { return Ok(0) };
        if let (End::Repeat { body, .. }, 1) = (&self.function.blocks[block].end, edge) {
            return Ok(turns(body));
        }
        let target = self.target(block, edge);
        let jump = self.branch_cost() * u64::from(placed.branch.is_some());
        Ok(match (placed.branch == Some(edge), placed.jumps) {
            (false, true) if only_returns(self.function, target) => jump,
            (false, true) => jump + self.run_from(target)?,
            (false, false) if placed.branch.is_none() => 0,
            _ => self.run_from(target)?,
        })
    }

    fn line(&self, inst: &Inst, block: usize) -> String {
        let style = Style { thread: Some(self.function.thread), ..Style::default() };
        let operand = |position: usize| match inst.args[position] {
            Arg::Fixed(operand) => operand.to_string(),
            Arg::Entry(Entry::Function(function)) => self.unit.functions[function].name.clone(),
            Arg::Entry(Entry::Product(entry)) => format!("{}.{entry}", self.unit.functions[0].name),
            _ => unreachable!("every value has its register"),
        };
        let branch = self.placed[block].as_ref().and_then(|placed| placed.branch);
        match (inst.code, branch, inst.encoded()) {
            (Code::Template(Template::Row(count)), ..) => {
                call_of_row(&inst.args[..count], &row_label(self.unit)).join("\n    ")
            }
            (Code::Template(template), ..) => {
                template.lines(&(0..inst.args.len()).map(operand).collect_vec()).join("\n    ")
            }
            (Code::Op(op @ (Op::Brz | Op::Brnz | Op::Brnzdec)), Some(edge), _) => {
                format!("{op} {}, {}", operand(0), self.label(self.target(block, edge)))
            }
            (Code::Op(Op::Setzi), ..) => format!("setzi {}, {}", operand(0), operand(1)),
            _ if inst.copied().is_some() => format!("mov {}, {}", operand(0), operand(1)),
            (.., encoded) => style.instruction(encoded.expect("it is an instruction")),
        }
    }

    fn write(&self, block: usize, text: &mut String) {
        let placed = self.placed[block].as_ref().expect("it is in the layout");
        let mut lines = Vec::new();
        let show = |Bundle { main, aux }: &Bundle, is_padded: bool| {
            let [main, aux] =
                [main, aux].map(|half| half.as_ref().map(|inst| self.line(inst, block)));
            match (main, aux) {
                (Some(only), None) | (None, Some(only)) if !is_padded => only,
                (main, aux) => {
                    format!(
                        "{{ {}; {} }}",
                        main.unwrap_or("nop".into()),
                        aux.unwrap_or("fnop".into())
                    )
                }
            }
        };
        let mut note = String::new();
        lines.extend(placed.bundles.iter().map(|bundle| show(bundle, false)));
        if let End::Repeat { count: Arg::Fixed(count), body, .. } = &self.function.blocks[block].end
        {
            note = format!(" // loop: {} bundles, {} turns a trip", body.len(), turns(body));
            lines.push(format!("{{ rpt {count}, {}; fnop }}", body.len() - 1));
            lines.extend(body.iter().map(|bundle| format!("  {}", show(bundle, true))));
        } else if placed.branch.is_some_and(|edge| self.target(block, edge) == block)
            && self.function.thread == Thread::Worker
        {
            note = format!(
                " // loop: {} bundles, {} turns a trip",
                lines.len(),
                turns(&placed.bundles)
            );
        }
        if let Some(edge) = placed.otherwise.filter(|_| placed.jumps) {
            lines.push(match self.target(block, edge) {
                target if only_returns(self.function, target) => {
                    self.line(&leave(self.function.thread), block)
                }
                target => format!("bri {}", self.label(target)),
            });
        }
        let is_branched_to = self.placed.iter().enumerate().any(|(from, placed)| {
            let edges = placed
                .iter()
                .flat_map(|it| it.branch.into_iter().chain(it.otherwise.filter(|_| it.jumps)));
            edges.into_iter().any(|edge| self.target(from, edge) == block)
        });
        if is_branched_to || !note.is_empty() {
            *text += &format!("{}:{note}\n", self.label(block));
        }
        text.extend(lines.iter().map(|line| format!("    {line}\n")));
    }
}

fn supervisor_cycles(bundles: &[Bundle]) -> Result<u64, String> {
    let (mut board, mut workers_start) = (Scoreboard::default(), None);
    for inst in bundles.iter().flat_map(|bundle| &bundle.main) {
        let Some(instruction) = inst.encoded() else {
            let Code::Template(template) = inst.code else { unreachable!("all else is encoded") };
            board.wait_until(board.free_at() + template.turns());
            continue;
        };
        let cycle = board.ready_at(instruction);
        board.issue(instruction, cycle);
        match (instruction.op(), workers_start) {
            (Op::Runall, None) => workers_start = Some(cycle + LAUNCH_CYCLES),
            (Op::Sync, Some(start)) => {
                (board, workers_start) = (Scoreboard::default(), None);
                board.wait_until(start + JOIN_CYCLES);
            }
            (_, Some(start)) if cycle >= start => break,
            _ => {}
        }
    }
    match workers_start {
        None => Ok(board.free_at()),
        Some(_) => Err("does too much between starting its workers and waiting for them".into()),
    }
}
