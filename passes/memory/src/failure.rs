//! Why a program does not fit, for people and as JSON.

use crate::problem::{Class, SUPPORT, wide};
use crate::{Options, SupportBytes};
use ipu_alloc::{Answer, Buffer, Cause, Explanation, Problem, Proof};
use ipu_nn::{Error, Location, TensorType};
use ipu_tile::{Action, BufferId, BufferType, Program};
use itertools::Itertools;
use serde::Serialize;
use std::cmp::Reverse;

/// The version of the JSON report.
const REPORT_VERSION: u32 = 1;

const RAISE_BUDGET: &str = "raise --budget to";
/// How many ops are named for their code and exchange programs.
const LISTED_OPS: usize = 5;

#[derive(Clone, Debug, Serialize)]
struct OpSupport {
    op: String,
    bytes: u64,
}

/// What has no room in the best attempt.
#[derive(Clone, Debug, Serialize)]
struct LeftOut {
    /// Its index in the problem.
    index: usize,
    name: String,
    size: u64,
    /// Once there is a program, it is one of its buffers or else support.
    #[serde(skip_serializing_if = "Option::is_none")]
    buffer: Option<BufferId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    support: Option<String>,
}

/// A tile that has no room.
#[derive(Clone, Debug, Serialize)]
pub struct Failure {
    version: u32,
    /// `None` if no tile has room, however the model is cut.
    tile: Option<usize>,
    /// The name of the op that is running at the explanation's step.
    op: Option<String>,
    /// The least that the planner has a plan for, if that is what stands in the way.
    #[serde(skip_serializing_if = "Option::is_none")]
    smallest_budget: Option<u64>,
    /// Those with the most code and exchange programs, if that is much of what a tile holds.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    largest_programs: Vec<OpSupport>,
    /// At the explanation's step, largest first.
    left_out: Vec<LeftOut>,
    #[serde(flatten)]
    explanation: Explanation,
    #[serde(skip)]
    location: Location,
    #[serde(skip)]
    of_code: bool,
    #[serde(skip)]
    is_over_budget: bool,
}

/// `problem` with only the budget's bytes free. The budget counts bytes wherever
/// they lie, so a budget below the tile's memory leaves no place for classes or pins.
pub(crate) fn within_budget(problem: &Problem, options: Options) -> Problem {
    let usable = wide(&options.target.memory.usable);
    if options.budget >= usable.end - usable.start {
        return problem.clone();
    }
    let anywhere = |buffer: &Buffer| Buffer { within: None, pinned: None, ..buffer.clone() };
    let free = usable.start..usable.start + options.budget;
    Problem {
        free: vec![free],
        buffers: problem.buffers.iter().map(anywhere).collect(),
        ..Problem::default()
    }
}

/// The part of `problem` that must lie in executable memory.
pub(crate) fn code_alone(problem: &Problem, options: Options) -> Problem {
    let memory = &options.target.memory;
    let free = wide(&(memory.usable.start..memory.executable.range.end));
    let buffers = problem.buffers[..SUPPORT.len()].iter().filter(|buffer| buffer.within.is_some());
    Problem { free: vec![free], buffers: buffers.cloned().collect(), ..Problem::default() }
}

fn largest_programs(program: &Program, support: &SupportBytes) -> Vec<OpSupport> {
    let steps = program.steps.iter().zip(&support.of_step);
    let named = steps.filter_map(|(step, &bytes)| Some((step.location.label()?, bytes)));
    let ops = named.into_grouping_map().sum().into_iter().filter(|(_, bytes)| *bytes > 0);
    let largest = ops.sorted_by_key(|(op, bytes)| (Reverse(*bytes), op.clone())).take(LISTED_OPS);
    largest.map(|(op, bytes)| OpSupport { op, bytes }).collect()
}

impl Failure {
    pub(crate) fn of_class(
        (program, support): (&Program, &SupportBytes),
        class: &Class,
        problem: &Problem,
        answer: &Answer,
        options: Options,
    ) -> Box<Self> {
        let location = |step: u64| {
            program.steps.get(step as usize).map(|step| step.location.clone()).unwrap_or_default()
        };
        let loads =
            program.steps.iter().filter(|step| matches!(step.action, Action::Preload { .. }));
        let weights =
            loads.flat_map(|step| step.action.writes()).map(|id| &program.buffers[id].ty.tensor);
        // An op may need a weight with far more padding than it is stored with.
        let padded = |weight: &TensorType| {
            let alike = program.buffers.iter().map(|it| &it.ty).filter(|it| it.tensor == *weight);
            let once =
                |ty: &BufferType| ty.bytes_per_tile() * ty.layout.tiles() / ty.layout.copies();
            alike.map(once).max().unwrap_or(0)
        };
        let all = weights
            .clone()
            .map(|it| it.bytes())
            .sum::<usize>()
            .max(weights.unique().map(padded).max().unwrap_or(0));
        let tile = class.tiles.start;
        let fixed = [support.code[tile], (all / options.target.tiles) as u64];
        let mut failure = Self::new(Some(tile), (problem, answer), fixed, location, options);
        let support_bytes: u64 =
            class.problem.buffers[..SUPPORT.len()].iter().map(|it| it.size).sum();
        if failure.of_code || 4 * support_bytes > class.peak {
            failure.largest_programs = largest_programs(program, support);
        }
        for one in &mut failure.left_out {
            one.buffer = one.index.checked_sub(SUPPORT.len()).map(|at| class.buffers[at]);
            // A problem of code alone has fewer kinds of support, and so other indices.
            let mut kinds = SUPPORT.into_iter().zip(&class.problem.buffers);
            one.support = kinds
                .find(|it| one.buffer.is_none() && it.1.name == one.name)
                .map(|it| it.0.to_string());
        }
        failure.is_over_budget = class.peak > options.budget;
        failure
    }

    /// Smaller inputs would leave the bytes of `code` and of `weights` much as they are.
    pub(crate) fn new(
        tile: Option<usize>,
        (problem, answer): (&Problem, &Answer),
        [code, weights]: [u64; 2],
        location_of: impl Fn(u64) -> Location,
        options: Options,
    ) -> Box<Self> {
        let mut explanation =
            ipu_alloc::explain(problem, answer).expect("the answer is not a placement");
        let memory = &options.target.memory;
        let of_code = problem
            .buffers
            .iter()
            .all(|buffer| buffer.within == Some(wide(&memory.executable.range)));
        let is_budgeted =
            !of_code && options.budget < memory.usable.len() as u64 && problem.elements.is_empty();
        let fetched = (code + u64::from(memory.fetch_ahead_bytes))
            .next_multiple_of(memory.executable.element_bytes.into());
        let least = fetched + u64::from(memory.stack_bytes);
        let is_too_deep = least + weights > options.budget
            || u64::from(memory.usable.start) + fetched > memory.executable.range.end.into();
        let advice = [
            (
                explanation.cause == Cause::Effort,
                format!(
                    "search for longer, with --effort {}",
                    options.effort.saturating_mul(10).max(10)
                ),
            ),
            (
                is_budgeted,
                format!(
                    "{RAISE_BUDGET} at least {}",
                    options.budget + explanation.bytes_short.unwrap_or(0)
                ),
            ),
            (
                is_too_deep && least < options.budget,
                "compile fewer layers at a time, or narrower ones".into(),
            ),
            (!is_too_deep, "use a smaller batch or smaller inputs".into()),
        ];
        // Against a pin, the allocator's own advice is the better.
        if explanation.cause != Cause::Constraints {
            explanation.advice.clear();
        }
        if !matches!(answer, Answer::Impossible(Proof::Pins { .. })) {
            explanation
                .advice
                .extend(advice.into_iter().filter_map(|(applies, text)| applies.then_some(text)));
        }
        let location = location_of(explanation.step);
        let left_out = explanation.left_out.iter().map(|&index| {
            let Buffer { ref name, size, .. } = problem.buffers[index];
            LeftOut { index, name: name.clone(), size, buffer: None, support: None }
        });
        Box::new(Self {
            version: REPORT_VERSION,
            tile,
            op: location.name().map(str::to_owned),
            smallest_budget: None,
            largest_programs: Vec::new(),
            left_out: left_out.sorted_by_key(|it| (Reverse(it.size), it.index)).collect(),
            explanation,
            location,
            of_code,
            is_over_budget: true,
        })
    }

    /// Whether there are bytes enough, but not where they are needed.
    pub fn is_of_addresses(&self) -> bool {
        !self.of_code && !self.is_over_budget
    }

    /// Puts a remedy ahead of the others.
    fn advise(&mut self, remedy: String) {
        self.explanation.advice.insert(0, remedy);
    }

    /// Records the least budget that works, and puts it first in the advice.
    pub fn set_smallest_budget(&mut self, bytes: u64) {
        self.smallest_budget = Some(bytes);
        self.explanation.advice.retain(|remedy| !remedy.starts_with(RAISE_BUDGET));
        self.advise(format!("{RAISE_BUDGET} {bytes}, the smallest budget that works"));
    }

    /// How many bytes are lacking, or 0 if the allocator gives no figure.
    pub fn bytes_short(&self) -> u64 {
        self.explanation.bytes_short.unwrap_or(0)
    }
}

impl From<Box<Failure>> for Error {
    fn from(failure: Box<Failure>) -> Self {
        let place = match failure.tile {
            Some(tile) if failure.of_code => format!("tile {tile}, in its executable memory"),
            Some(tile) => format!("tile {tile}"),
            None => "any tile, even with every tensor spread evenly".into(),
        };
        let facts = Explanation { advice: Vec::new(), ..failure.explanation.clone() };
        let mut message = format!("the model does not fit on {place}: {facts}");
        if !failure.largest_programs.is_empty() {
            message += "\nops with the most code and exchange programs on a tile:";
        }
        message.extend(
            failure.largest_programs.iter().map(|it| format!("\n    {:>9}  {}", it.bytes, it.op)),
        );
        message.extend(failure.explanation.advice.iter().map(|remedy| format!("\ntry: {remedy}")));
        let report = serde_json::to_string(&failure).ok().map(String::into_boxed_str);
        let error = Self::does_not_fit(&failure.location, message.trim_end());
        Self { report, smallest_budget: failure.smallest_budget, ..error }
    }
}
