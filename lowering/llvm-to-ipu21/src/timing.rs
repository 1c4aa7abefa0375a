//! A vertex's cycles, as a function of its table.
//!
//! This keeps only the instructions that decide where the code branches, and the cost of each
//! edge in the emitted code. To time a call it runs those, and multiplies where a loop's trips
//! are all alike. The engine counts the same cycles one by one.

use crate::Options;
use crate::flow::Flow;
use crate::ir::{self, Arg, Code, End, Entry, Function, Inst, MZERO, Reg, Unit};
use crate::subroutine::Subroutine;
use crate::templates::{LoopTurns, ProductEntry, ProductTurns, Template};
use ipu_isa::{Op, Operand};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};
use std::sync::Arc;
use strum::VariantArray;

/// A routine that goes through more, as a hand-written one may, is given [`ENDLESS`] turns.
pub(crate) const MOST_BLOCKS: usize = 1 << 24;
/// Too many to be run, and few enough to be added up.
pub const ENDLESS: u64 = 1 << 40;

/// The cycles of one vertex.
pub struct Timing {
    routines: Vec<Routine>,
    workers: u64,
    pub(crate) product: Option<ProductTurns>,
}

/// A place among a routine's numbers.
type Slot = usize;

/// What is left of a function.
struct Routine {
    /// What its numbers start as. The first is the worker's.
    numbers: Vec<u32>,
    arguments: Vec<Argument>,
    blocks: Vec<Block>,
    entry_cost: u64,
}

/// A word of the table that a routine reads.
struct Argument {
    slot: Slot,
    word: usize,
    /// If so, that is worker 0's, and the others' follow.
    is_own: bool,
}

enum Step {
    Compute(Op, [Slot; 3]),
    Choose([Slot; 4]),
    Launch(Slot),
    /// A template's loops, with its last trip and the trips of any inner loop.
    Spend(LoopTurns, [Slot; 2]),
    /// With these widths.
    Call(Arc<Subroutine>, Vec<Slot>),
}

struct Block {
    steps: Vec<Step>,
    /// If that is not zero, the second edge is taken.
    tested: Option<Slot>,
    /// Where one less goes.
    counted: Option<Slot>,
    edges: Vec<Edge>,
    /// If it heads a loop whose counter decides nothing else: the counter, and the block that tests it.
    counter: Option<(Slot, usize)>,
}

struct Edge {
    to: usize,
    moves: Vec<(Slot, Slot)>,
    cost: u64,
}

impl Timing {
    /// The costs come later, from the emitted code.
    pub(crate) fn of_control_flow(unit: &Unit, options: Options) -> Result<Self, String> {
        let routine = |function| Slicer::new(function, unit, options).routine();
        let routines = unit.functions.iter().map(routine).collect::<Result<_, _>>()?;
        Ok(Self { routines, workers: options.workers as u64, product: None })
    }

    pub(crate) fn set_costs(
        &mut self,
        function: usize,
        entry_cost: u64,
        cost: impl Fn(usize, usize) -> Result<u64, String>,
    ) -> Result<(), String> {
        self.routines[function].entry_cost = entry_cost;
        for (index, block) in self.routines[function].blocks.iter_mut().enumerate() {
            for (number, edge) in block.edges.iter_mut().enumerate() {
                edge.cost = cost(index, number)?;
            }
        }
        Ok(())
    }

    pub(crate) fn loop_turns(&self) -> Vec<u64> {
        let blocks = self.routines[1..].iter().flat_map(|it| it.blocks.iter().enumerate());
        let edges = blocks.flat_map(|(at, block)| block.edges.iter().filter(move |it| it.to == at));
        edges.map(|edge| edge.cost).collect()
    }

    /// From the vertex's first instruction until its caller can go on. `table` gives the word at a place.
    pub fn cycles(&self, table: &dyn Fn(usize) -> u32) -> u64 {
        let mut known: SmallVec<[(u32, u64); 8]> = SmallVec::new();
        let supervisor = &self.routines[0];
        supervisor.run(&mut supervisor.start(table), &mut |entry| {
            let cycles = known.iter().find(|it| it.0 == entry).map(|it| it.1);
            cycles.unwrap_or_else(|| {
                known.push((entry, self.launch(entry as usize, table)));
                known[known.len() - 1].1
            })
        })
    }

    /// From worker 0's first turn to the end of the last worker's last.
    fn launch(&self, entry: usize, table: &dyn Fn(usize) -> u32) -> u64 {
        let slowest = |turns: &mut dyn FnMut(u64) -> u64| {
            (0..self.workers).map(|worker| worker + self.workers * turns(worker)).max().unwrap_or(0)
        };
        match (self.routines.get(entry), &self.product) {
            (Some(routine), _) => {
                let mut numbers = routine.start(table);
                slowest(&mut |worker| {
                    numbers[0] = worker as u32;
                    for own in routine.arguments.iter().filter(|it| it.is_own) {
                        numbers[own.slot] = table(own.word + worker as usize);
                    }
                    routine.run(&mut numbers, &mut |_| 0)
                })
            }
            (None, Some(product)) => {
                let entry = ProductEntry::VARIANTS[entry - self.routines.len()];
                slowest(&mut product.of_workers(entry, table))
            }
            (None, None) => unreachable!("an entry is a function's or the product's"),
        }
    }
}

pub(crate) fn compute(op: Op, x: u32, y: u32) -> Option<u32> {
    Some(match op {
        Op::Add => x.wrapping_add(y),
        Op::Sub => x.wrapping_sub(y),
        Op::Mul => x.wrapping_mul(y),
        Op::And => x & y,
        Op::Andc => x & !y,
        Op::Or => x | y,
        Op::Xor => x ^ y,
        Op::Shl => x.wrapping_shl(y),
        Op::Shr => x.wrapping_shr(y),
        Op::Shrs => (x as i32).wrapping_shr(y) as u32,
        Op::Max => (x as i32).max(y as i32) as u32,
        Op::Min => (x as i32).min(y as i32) as u32,
        Op::Cmpeq => (x == y).into(),
        Op::Cmpne => (x != y).into(),
        Op::Cmpult => (x < y).into(),
        Op::Cmpslt => ((x as i32) < y as i32).into(),
        _ => return None,
    })
}

/// For selection, which folds constants.
pub(crate) fn fold(op: Op, x: Arg, y: Arg) -> Option<Arg> {
    compute(op, x.constant()?, y.constant()?).map(ir::imm)
}

impl Routine {
    fn start(&self, table: &dyn Fn(usize) -> u32) -> SmallVec<[u32; 64]> {
        let mut numbers = SmallVec::from_slice(&self.numbers);
        self.arguments
            .iter()
            .filter(|it| !it.is_own)
            .for_each(|it| numbers[it.slot] = table(it.word));
        numbers
    }

    fn run(&self, numbers: &mut [u32], launch: &mut dyn FnMut(u32) -> u64) -> u64 {
        // When each block was last entered, and left.
        let mut times: SmallVec<[(u64, u64); 32]> = smallvec![(0, 0); self.blocks.len()];
        let (mut at, mut time) = (0, self.entry_cost);
        for _ in 0..MOST_BLOCKS {
            let (block, entered) = (&self.blocks[at], time);
            for step in &block.steps {
                match *step {
                    Step::Compute(op, [to, x, y]) => {
                        numbers[to] = compute(op, numbers[x], numbers[y]).unwrap_or(0)
                    }
                    Step::Choose([to, condition, yes, no]) => {
                        numbers[to] = numbers[if numbers[condition] == 0 { no } else { yes }];
                    }
                    Step::Launch(entry) => time += launch(numbers[entry]),
                    Step::Spend(turns, [last, inner]) => {
                        time += turns.of(numbers[last].into(), numbers[inner].into())
                    }
                    Step::Call(ref row, ref widths) => {
                        match row.turns(&Vec::from_iter(widths.iter().map(|&it| numbers[it]))) {
                            ENDLESS => return ENDLESS,
                            turns => time += turns,
                        }
                    }
                }
            }
            times[at] = (entered, time);
            let tested = block.tested.map_or(0, |slot| numbers[slot]);
            block.counted.into_iter().for_each(|slot| numbers[slot] = tested.wrapping_sub(1));
            let Some(mut edge) = block.edges.get(usize::from(tested != 0)) else { return time };
            loop {
                time += edge.cost;
                let header = self.blocks[edge.to].counter.filter(|_| edge.to <= at);
                let changes = |&(to, from): &(Slot, Slot)| {
                    numbers[to] != numbers[from] && header.is_none_or(|it| it.0 != to)
                };
                let Some((counter, test)) = header.filter(|_| !edge.moves.iter().any(changes))
                else {
                    break;
                };
                // The trips that are left are like the last, but the final one ends at its test.
                let (started, left) = (times[edge.to].0, u64::from(numbers[counter]));
                time += (left - 1) * (time - started) + (times[test].1 - started);
                (at, edge) = (test, &self.blocks[test].edges[0]);
            }
            let passed: SmallVec<[u32; 4]> = edge.moves.iter().map(|it| numbers[it.1]).collect();
            edge.moves.iter().zip(passed).for_each(|(&(to, _), value)| numbers[to] = value);
            at = edge.to;
        }
        ENDLESS
    }
}

/// Finds what a function's branches depend on.
struct Slicer<'s> {
    function: &'s Function,
    unit: &'s Unit,
    options: Options,
    slots: FxHashMap<Arg, Slot>,
    numbers: Vec<u32>,
    /// How many kept instructions and edges read each slot.
    readers: Vec<usize>,
}

impl<'s> Slicer<'s> {
    fn new(function: &'s Function, unit: &'s Unit, options: Options) -> Self {
        Self {
            function,
            unit,
            options,
            slots: FxHashMap::default(),
            numbers: vec![0],
            readers: vec![0],
        }
    }

    fn slot(&mut self, arg: Arg) -> Result<Slot, String> {
        let value = match arg {
            Arg::Entry(Entry::Function(function)) => function as u32,
            Arg::Entry(Entry::Product(entry)) => self.unit.functions.len() as u32 + entry as u32,
            Arg::Fixed(Operand::Imm(value)) => value as u32,
            Arg::Fixed(Operand::MZERO) | Arg::Reg(_) => 0,
            _ => return Err(depends_on_data()),
        };
        let slot = *self.slots.entry(arg).or_insert(self.numbers.len());
        if slot == self.numbers.len() {
            self.numbers.push(value);
            self.readers.push(0);
        }
        self.readers[slot] += 1;
        Ok(slot)
    }

    fn kept(&self, reg: Reg) -> Option<Slot> {
        self.slots.get(&reg.into()).copied()
    }

    /// A value that is passed round a loop may turn out to matter only after its block was seen.
    fn routine(mut self) -> Result<Routine, String> {
        loop {
            let known = self.numbers.len();
            self.readers.fill(0);
            let (mut blocks, mut arguments) = (Vec::new(), Vec::new());
            for block in self.function.blocks.iter().rev() {
                blocks.push(self.block(block, &mut arguments)?);
            }
            blocks.reverse();
            if self.numbers.len() == known {
                for one in Flow::of(self.function).loops {
                    let is_own = |slot| {
                        self.function.blocks[one.header]
                            .parameters
                            .iter()
                            .any(|&it| self.kept(it) == Some(slot))
                    };
                    let mut tests = one.blocks.ones().filter_map(|at| {
                        Some((blocks[at].tested.filter(|_| blocks[at].counted.is_some())?, at))
                    });
                    blocks[one.header].counter =
                        tests.find(|&(slot, _)| is_own(slot) && self.readers[slot] == 1);
                }
                return Ok(Routine { numbers: self.numbers, arguments, blocks, entry_cost: 0 });
            }
        }
    }

    fn block(&mut self, block: &ir::Block, arguments: &mut Vec<Argument>) -> Result<Block, String> {
        let mut edges = Vec::new();
        for edge in block.end.edges() {
            let mut moves = Vec::new();
            for (&parameter, &passed) in
                self.function.blocks[edge.to].parameters.iter().zip(&edge.args)
            {
                if let Some(to) = self.kept(parameter) {
                    moves.push((to, self.slot(passed)?));
                }
            }
            edges.push(Edge { to: edge.to, moves, cost: 0 });
        }
        // A call that traps has no time to give.
        let stops = |edge: &Edge| matches!(self.function.blocks[edge.to].end, End::Stop);
        let tested = match edges.iter().position(stops).filter(|_| edges.len() == 2) {
            Some(trap) => Some(ir::imm(1 - trap as u32)),
            None => block.end.tested(),
        };
        let tested = tested.map(|it| self.slot(it)).transpose()?;
        let mut steps = Vec::new();
        for inst in block.insts.iter().rev() {
            steps.extend(self.step(inst, arguments)?);
        }
        steps.reverse();
        let counted = block.end.writes().and_then(|next| self.kept(next));
        Ok(Block { steps, tested, counted, edges, counter: None })
    }

    fn step(&mut self, inst: &Inst, arguments: &mut Vec<Argument>) -> Result<Option<Step>, String> {
        let (args, result) = (&inst.args, inst.writes().find_map(|reg| self.kept(reg)));
        Ok(Some(match (inst.code, result) {
            (Code::Op(Op::Runall), _) => Step::Launch(self.slot(args[0])?),
            (Code::Template(cast @ Template::WideCast(_)), None) => {
                Step::Spend(cast.loop_turns(), [self.slot(args[2])?, 0])
            }
            (Code::Template(sum @ Template::WideSum(_)), None) => {
                Step::Spend(sum.loop_turns(), [self.slot(args[2])?, self.slot(args[3])?])
            }
            (Code::Template(Template::Row(count)), None) => {
                let widths = args[count / 2..count]
                    .iter()
                    .map(|&it| self.slot(it))
                    .collect::<Result<_, _>>()?;
                Step::Call(
                    self.unit.row.clone().expect("the module declares what it calls"),
                    widths,
                )
            }
            (_, None) => return Ok(None),
            (Code::Op(Op::Get), Some(to)) => Step::Compute(Op::Or, [to, 0, 0]),
            (Code::Op(Op::Setzi), Some(to)) => {
                let value = self.slot(args[1])?;
                Step::Compute(Op::Or, [to, value, value])
            }
            (Code::Op(Op::Ld32), Some(to)) if inst.is_pure() => {
                let word = args[3].constant().ok_or_else(depends_on_data)? as usize;
                match word.checked_sub(self.options.table_words) {
                    Some(constant) => self.numbers[to] = self.unit.constants[constant],
                    None => arguments.push(Argument { slot: to, word, is_own: args[2] != MZERO }),
                }
                return Ok(None);
            }
            (Code::Op(op), Some(to)) if compute(op, 0, 0).is_some() => {
                Step::Compute(op, [to, self.slot(args[1])?, self.slot(args[2])?])
            }
            (Code::Choose, Some(to)) => {
                Step::Choose([to, self.slot(args[1])?, self.slot(args[2])?, self.slot(args[3])?])
            }
            _ => return Err(depends_on_data()),
        }))
    }
}

fn depends_on_data() -> String {
    "branches on data, so its cycles are not known".into()
}
