//! What a command line does with a problem file, short of reading and printing.

use crate::answer::Answer;
use crate::check::{Violation, check};
use crate::explain::{Explanation, explain};
use crate::formats::{Format, ReadError, read, write_csv};
use crate::problem::Problem;
use crate::solve::{minimize, solve};
use serde::Serialize;
use std::fmt;

/// The answers to the problems of one file. It displays as a summary for people.
#[derive(Clone, Debug)]
pub struct Report {
    /// What kind of file it was.
    pub format: Format,
    /// One for each problem.
    pub outcomes: Vec<Outcome>,
}

/// One problem and what became of it.
#[derive(Clone, Debug, Serialize)]
pub struct Outcome {
    /// The tile's number, if the file gives it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tile: Option<u64>,
    /// The problem, cut to the capacity.
    #[serde(skip)]
    pub problem: Problem,
    /// A placement here has passed [`check`].
    #[serde(flatten)]
    pub answer: Answer,
    /// Present unless the answer is a placement.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub explanation: Option<Explanation>,
}

/// Why a file got no answer.
#[derive(Debug, thiserror::Error)]
pub enum FileError {
    /// The file is at fault.
    #[error(transparent)]
    Read(#[from] ReadError),
    /// The allocator is at fault.
    #[error("the allocator made an invalid placement, which is a bug: {0}")]
    Bug(#[from] Violation),
}

/// Reads a file's bytes, then places each problem below the address `capacity` or,
/// without one, as low as it can.
pub fn solve_file(bytes: &[u8], capacity: Option<u64>, effort: u64) -> Result<Report, FileError> {
    let input = read(bytes)?;
    let mut outcomes = Vec::new();
    for (tile, mut problem) in input.problems {
        let answer = if let Some(capacity) = capacity {
            problem.limit_to(capacity);
            solve(&problem, effort)
        } else {
            minimize(&problem, effort)
        };
        let answer = answer.map_err(ReadError::from)?;
        if let Answer::Placed(placement) = &answer {
            check(&problem, &placement.addresses)?;
        }
        outcomes.push(Outcome { tile, explanation: explain(&problem, &answer), problem, answer });
    }
    Ok(Report { format: input.format, outcomes })
}

impl Report {
    /// Whether every problem was placed.
    pub fn is_placed(&self) -> bool {
        self.outcomes.iter().all(|outcome| matches!(outcome.answer, Answer::Placed(_)))
    }

    /// Every answer and explanation, as versioned JSON.
    pub fn to_json(&self) -> String {
        let report = serde_json::json!({ "version": 1, "results": self.outcomes });
        format!("{report:#}\n")
    }

    /// The text of a solution file: CSV for a CSV problem, if it was placed, and
    /// [`Self::to_json`] for any other.
    pub fn solution(&self) -> Option<String> {
        match (self.format, &self.outcomes[..]) {
            (Format::Csv, [Outcome { problem, answer: Answer::Placed(placement), .. }]) => {
                Some(write_csv(problem, &placement.addresses))
            }
            (Format::Csv, _) => None,
            _ => Some(self.to_json()),
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.outcomes.iter().try_for_each(|outcome| writeln!(f, "{outcome}"))
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.tile.iter().try_for_each(|tile| write!(f, "tile {tile}: "))?;
        let Answer::Placed(placement) = &self.answer else {
            return self.explanation.iter().try_for_each(|explanation| explanation.fmt(f));
        };
        let (height, peak) = (placement.height, placement.peak_live_bytes);
        let count = placement.addresses.len();
        write!(f, "placed {count} buffers: height {height}, peak live bytes {peak}")?;
        for (run, pieces) in self.problem.runs.iter().zip(&placement.pieces) {
            if pieces.len() > 1 {
                let name = |position: usize| &self.problem.buffers[run[position]].name;
                write!(f, "\na run of {} is split into {} pieces:", run.len(), pieces.len())?;
                for piece in pieces {
                    let address = placement.addresses[run[piece.start]];
                    write!(f, "\n  {address:#08x} {} from `{}`", piece.len(), name(piece.start))?;
                }
            }
        }
        Ok(())
    }
}
