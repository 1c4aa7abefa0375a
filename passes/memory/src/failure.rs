//! Why a program does not fit, for people and as JSON.

use crate::Options;
use crate::problem::{Class, SUPPORT, wide};
use ipu_alloc::{Answer, Buffer, Cause, Explanation, Problem, Proof};
use ipu_nn::{Error, Location};
use ipu_tile::{Action, Kernel, Program};
use serde::Serialize;

/// The version of the JSON report.
const REPORT_VERSION: u32 = 1;

const RAISE_BUDGET: &str = "raise --budget to";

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

impl Failure {
    pub(crate) fn of_class(
        program: &Program,
        class: &Class,
        problem: &Problem,
        answer: &Answer,
        options: Options,
    ) -> Box<Self> {
        let location = |step: u64| {
            program.steps.get(step as usize).map(|step| step.location.clone()).unwrap_or_default()
        };
        let mut failure = Self::new(Some(class.tiles.start), problem, answer, location, options);
        failure.is_over_budget = class.peak > options.budget;
        let running = program.steps.get(failure.explanation.step as usize).map(|step| &step.action);
        let is_row_kernel =
            |vertex: &usize| matches!(program.vertices[*vertex].kernel, Kernel::Rows(_));
        if matches!(running, Some(Action::Compute { vertex, .. }) if is_row_kernel(vertex))
            && !failure.of_code
        {
            failure
                .explanation
                .advice
                .insert(0, "shorten this op's rows: each must fit on one tile".into());
        }
        failure
    }

    pub(crate) fn new(
        tile: Option<usize>,
        problem: &Problem,
        answer: &Answer,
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
        let all_tiles = options.target.tiles + options.target.spare_tiles;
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
                of_code,
                "compile fewer layers at a time: every op has its own calls and exchange programs"
                    .into(),
            ),
            (
                !of_code && all_tiles > options.target.tiles,
                format!("use more --tiles: there are {all_tiles}"),
            ),
            (true, "use a smaller batch or smaller inputs".into()),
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
        Box::new(Self {
            version: REPORT_VERSION,
            tile,
            op: location.name().map(str::to_owned),
            smallest_budget: None,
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
    pub fn advise(&mut self, remedy: String) {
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
        let message = format!("the model does not fit on {place}: {}", failure.explanation);
        let report = serde_json::to_string(&failure).ok().map(String::into_boxed_str);
        let error = Self::does_not_fit(&failure.location, message.trim_end());
        Self { report, smallest_budget: failure.smallest_budget, ..error }
    }
}
