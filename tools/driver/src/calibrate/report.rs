//! The result of a calibration, as text and as JSON.

use crate::calibrate::measurements::Point;
use itertools::Itertools;
use serde::Serialize;
use std::fmt;

/// What a replay tests.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Basis {
    Kernel,
    OlderKernel,
    Barrier,
    PublishedSchedules,
    OurSchedules,
}

pub(crate) struct Replay {
    pub basis: Basis,
    pub cycles: u64,
    /// For a plan, its cycles with no published length in use.
    pub on_our_schedules: Option<u64>,
    pub schedules: Vec<Schedule>,
    /// What the replay assumes or leaves out.
    pub notes: Vec<String>,
}

/// The length of one exchange of a plan, without its barrier.
#[derive(Serialize)]
pub(crate) struct Schedule {
    pub name: String,
    pub published: Option<u64>,
    pub ours: u64,
}

#[derive(Default, Serialize)]
pub(crate) struct Outcome {
    id: String,
    measured: u64,
    simulated: Option<u64>,
    /// Positive where our code is slower than what ran on the card.
    error_percent: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    basis: Option<Basis>,
    #[serde(skip_serializing_if = "Option::is_none")]
    on_our_schedules: Option<u64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    schedules: Vec<Schedule>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    notes: Vec<String>,
}

/// Every point of a file, in its order. It displays as tables.
#[derive(Serialize)]
pub struct Report {
    points: Vec<Outcome>,
}

impl Replay {
    pub fn new(basis: Basis, cycles: u64) -> Self {
        Self { basis, cycles, on_our_schedules: None, schedules: Vec::new(), notes: Vec::new() }
    }
}

impl Basis {
    fn title(self) -> &'static str {
        match self {
            Self::Kernel => "Our kernels against the latest on the card",
            Self::OlderKernel => "Our kernels against older ones",
            Self::Barrier => "Exchanges, from their published schedule lengths",
            Self::PublishedSchedules => "Plans with every schedule length published",
            Self::OurSchedules => "Plans that need our scheduler",
        }
    }
}

impl Outcome {
    pub fn new(point: &Point, replay: Result<Replay, String>) -> Self {
        let measured = point.cycles.get();
        let known = Self { id: point.id.clone(), measured, ..Self::default() };
        match replay {
            Err(reason) => Self { reason: Some(reason), ..known },
            Ok(Replay { basis, cycles, on_our_schedules, schedules, notes }) => Self {
                simulated: Some(cycles),
                error_percent: Some(100.0 * (cycles as f64 - measured as f64) / measured as f64),
                basis: Some(basis),
                on_our_schedules,
                schedules,
                notes,
                ..known
            },
        }
    }

    fn write(&self, f: &mut fmt::Formatter<'_>, width: usize) -> fmt::Result {
        let Self { id, measured, .. } = self;
        let Some((simulated, error)) = self.simulated.zip(self.error_percent) else {
            return writeln!(f, "  {id:width$}  {}", self.reason.as_deref().unwrap_or(""));
        };
        writeln!(f, "  {id:width$} {measured:>9} {simulated:>9} {error:>+6.1}%")?;
        for Schedule { name, published, ours } in &self.schedules {
            if let Some(published) = published {
                writeln!(f, "      {name}: {published} published, {ours} on our scheduler")?;
            }
        }
        if let Some(cycles) = self.on_our_schedules.filter(|&cycles| cycles != simulated) {
            writeln!(f, "      the whole plan on our scheduler: {cycles}")?;
        }
        self.notes.iter().try_for_each(|note| writeln!(f, "      {note}"))
    }
}

impl Report {
    pub(crate) fn new(points: Vec<Outcome>) -> Self {
        Self { points }
    }

    /// Indented, with a final newline.
    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("a report is plain data") + "\n"
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // A longer id pushes its own row out, and no other.
        const WIDEST: usize = 60;
        let width = self.points.iter().map(|point| point.id.len().min(WIDEST)).max().unwrap_or(0);
        let with = |basis| self.points.iter().filter(move |point| point.basis == basis);
        for basis in self.points.iter().filter_map(|point| point.basis).sorted().dedup() {
            let errors = with(Some(basis)).filter_map(|point| point.error_percent);
            let (least, most) = errors.minmax().into_option().unwrap_or_default();
            writeln!(f, "{}: {least:+.1}% to {most:+.1}%", basis.title())?;
            writeln!(f, "  {:width$} {:>9} {:>9} {:>7}", "", "measured", "simulated", "error")?;
            with(Some(basis)).try_for_each(|point| point.write(f, width))?;
            writeln!(f)?;
        }
        let (all, refused) = (self.points.len(), with(None).count());
        if refused > 0 {
            writeln!(f, "Not replayed")?;
            with(None).try_for_each(|point| point.write(f, width))?;
            writeln!(f)?;
        }
        writeln!(f, "{} of {all} points replayed", all - refused)
    }
}
